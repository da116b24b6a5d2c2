//! The second look, just before a deletion, for anything that the approved plan did not show.

use itertools::Itertools;

use super::context::Setback;
use super::surroundings::{Reach, survey};
use super::{Code, Run};
use crate::cluster::{ApiError, ApiErrorKind};
use crate::object::{Inventory, Object, kinds};
use crate::plan::fallout::{World, blind_spots, is_being_emptied};

impl Run<'_> {
    pub(super) async fn recheck(&self, roots: &[usize], contents: bool) -> Result<(), Setback> {
        let is_stale = self.is_survey_stale();
        let needs_a_look = |root: &&Object| !is_being_emptied(root) && (is_stale || (contents && root.is_container()));
        let roots: Vec<&Object> =
            roots.iter().filter_map(|index| self.change(*index).doomed()).filter(needs_a_look).collect();
        if roots.is_empty() {
            return Ok(());
        }
        let reach = if is_stale { Reach::around(&Inventory::of(roots.iter().copied())) } else { Reach::inside(&roots) };
        let mut catalog = self.cluster.discover().await?;
        let is_undiscovered =
            |crd: &&&Object| crd.defined_kind().is_some_and(|kind| catalog.preferred(&kind).is_none());
        roots.iter().filter(is_undiscovered).collect_vec().into_iter().for_each(|crd| catalog.add_definition(crd));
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
        // Dependents come and go, but those that hold data have to have been shown.
        let weighty = fallout.dependents.iter().filter(|link| {
            !approved.contains(link.object.uid()) && (link.object.is(kinds::PVC) || link.object.is_container())
        });
        let unannounced: Vec<String> = (fallout.collateral.iter().chain(&fallout.held).chain(detached).chain(weighty))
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
