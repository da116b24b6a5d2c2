//! Looks at the cluster again, before a deletion and after a delete, and lets the plan judge what is there.

use itertools::Itertools;

use super::Run;
use super::context::StepError;
use crate::cluster::Detail;
use crate::error::{Code, Error, Report};
use crate::object::{ApiError, ApiErrorKind, Inventory, Object, Reach};
use crate::observe::Observer;
use crate::plan::Surprise;
use crate::plan::cascade::is_being_emptied;
use crate::plan::graph::Phase;

impl Run<'_> {
    /// With `contents`, it looks inside Namespaces and CRDs even if planning has only just done so.
    pub(super) async fn recheck(&self, roots: &[usize], contents: bool) -> Result<(), StepError> {
        let is_stale = self.is_survey_stale();
        let needs_a_look = |root: &&Object| !is_being_emptied(root) && (is_stale || (contents && root.is_container()));
        let roots = roots.iter().filter_map(|index| self.change(*index).deleted()).filter(needs_a_look).collect_vec();
        if roots.is_empty() {
            return Ok(());
        }
        let reach = if is_stale { Reach::around(&Inventory::of(roots.iter().copied())) } else { Reach::inside(&roots) };
        let mut catalog = self.cluster.discover().await?;
        for crd in &roots {
            if crd.defined_kind().is_some_and(|kind| catalog.preferred(&kind).is_none()) {
                catalog.add_definition(crd);
            }
        }
        let survey = Observer::new(self.store, catalog).surroundings(&self.plan.app.membership, reach).await?;
        self.plan.recheck(&roots, &survey, self.approved()).map_err(|surprise| match surprise {
            Surprise::Unannounced(objects) => {
                let lines = objects.iter().map(|(object, root)| format!("\n    {object}, with {root}")).join("");
                let message = format!(
                    "the plan did not show these, which would be destroyed; run the command again to see them:{lines}"
                );
                StepError::Failed(Code::Blocked, message)
            }
            Surprise::Unsearchable(gap) => {
                let kind = if gap.forbidden { ApiErrorKind::Forbidden } else { ApiErrorKind::Unavailable };
                ApiError::new(kind, format!("cannot list {gap}: {}", gap.reason)).into()
            }
        })
    }

    /// Fails if members came back, and awaits the dependents that appeared after planning.
    pub async fn verify_gone(&self) -> Result<(), Error> {
        let (plan, places) = (self.plan, self.plan.places_to_verify());
        let found =
            self.observer().list_labelled(&plan.app.membership.selector, &places, |_| Some(Detail::Metadata)).await?;
        let gaps = found.gaps.into_iter().filter(|gap| !plan.removes_kind(&gap.kind));
        plan.inventory.tolerate(gaps, false).map_err(Error::Unsearchable)?;
        let failures = plan.remnants(&found.objects);
        if !failures.is_empty() {
            return Err(Box::new(Report::of(failures)).into());
        }
        let late = plan.late_dependents(&found.objects, &self.approved())?;
        Ok(Run::new(self.store, &late, self.options, tokio::time::Instant::now()).execute(Phase::Main).await?)
    }
}
