//! The second look, just before a deletion, for anything that the approved plan did not show.

use itertools::Itertools;

use super::context::Setback;
use super::surroundings::{Reach, survey};
use super::{Code, Run};
use crate::cluster::{ApiError, ApiErrorKind};
use crate::object::{Inventory, Object};
use crate::plan::fallout::{World, blind_spots};
use crate::plan::graph::CheckScope;

impl Run<'_> {
    pub(super) async fn recheck(&self, roots: &[usize], scope: CheckScope) -> Result<(), Setback> {
        let roots: Vec<&Object> = roots
            .iter()
            .filter_map(|index| self.change(*index).doomed())
            .filter(|root| !root.is_terminating())
            .collect();
        if roots.is_empty() {
            return Ok(());
        }
        let reach = if scope == CheckScope::Contents {
            Reach::inside(&roots)
        } else {
            Reach::around(&Inventory::of(roots.iter().copied()))
        };
        let mut catalog = self.cluster.discover().await?;
        roots.iter().for_each(|root| catalog.add_definition(root));
        let survey = survey(self.cluster, &catalog, self.subject.membership, reach).await?;

        let is_planned_to_detach = |object: &Object| {
            self.plan.changes.iter().any(|change| !change.detach_from.is_empty() && change.object.uid() == object.uid())
        };
        let mut approved = self.approved();
        // A member that another app has taken is spared by its own step, but not by its Namespace's.
        for object in survey.objects.iter().filter(|object| self.subject.membership.is_another_apps(object)) {
            if self
                .doomed
                .get(object.uid())
                .is_some_and(|index| !self.subject.membership.is_another_apps(&self.change(*index).object))
            {
                approved.remove(object.uid());
            }
        }
        let roots: Vec<&Object> = roots.into_iter().filter(|root| approved.contains(root.uid())).collect();
        let fallout = World::new(&survey).fallout(&roots, &approved, self.subject);
        let detached = fallout.detached.iter().filter(|link| !is_planned_to_detach(link.object));
        let unannounced: Vec<String> = (fallout.collateral.iter().chain(&fallout.held).chain(detached))
            .filter(|link| !link.object.is_terminating() && roots.iter().any(|root| root.uid() == link.root.uid()))
            .map(|link| format!("\n    {}, with {}", link.object, link.root))
            .unique()
            .collect();
        if !unannounced.is_empty() {
            let message = format!(
                "the plan did not show these, which would be destroyed; run the command again to see them:{}",
                unannounced.concat()
            );
            return Err(Setback::Failed(Code::Blocked, message));
        }

        let doomed: Vec<&Object> = self.plan.changes.iter().filter_map(|change| change.doomed()).collect();
        let mut gaps = roots.iter().flat_map(|root| blind_spots(&survey.gaps, root, &doomed));
        match gaps.find(|gap| self.plan.unsearched.iter().all(|known| known.kind != gap.kind)) {
            Some(gap) => {
                let kind = if gap.forbidden { ApiErrorKind::Forbidden } else { ApiErrorKind::Unavailable };
                Err(ApiError::new(kind, format!("cannot list {gap}: {}", gap.reason)).into())
            }
            None => Ok(()),
        }
    }
}
