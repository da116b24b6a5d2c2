//! Looks at the cluster again, before a deletion and after a delete, and lets the plan judge what is there.

use std::collections::HashSet;

use futures::future::try_join_all;
use itertools::Itertools;

use super::Run;
use super::context::StepError;
use crate::cluster::Detail;
use crate::error::{Code, ERRORS_SHOWN, Error, Report, abridged};
use crate::object::{ApiError, ApiErrorKind, Inventory, Object, ObjectId, Reach};
use crate::observe::Observer;
use crate::plan::cascade::is_being_emptied;
use crate::plan::graph::Phase;
use crate::plan::volumes::bound_to;
use crate::plan::{Change, Plan, Surprise};
use crate::store::{Basis, Records, release_records};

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
        let mut observer = Observer::new(self.store, catalog, &self.plan.inventory);
        let planned = self.plan.changes.iter().filter_map(Change::deleted);
        observer.known = planned.map(|object| (object.uid().to_owned(), object.clone())).collect();
        let survey = observer.surroundings(&self.plan.app.membership, reach).await?;
        self.plan.recheck(&roots, &survey, self.approved())?;
        let volumes = &self.plan.retained_volumes() | &bound_to(&self.plan.claims_among(&survey.objects));
        Ok(self.recheck_storage(&survey.objects, volumes).await??)
    }

    /// Looks at what an update makes Kubernetes delete. The update's own guard covers only the object that it writes.
    pub(super) async fn recheck_effects(&self, change: &Change) -> Result<(), StepError> {
        let found = try_join_all(change.effects().iter().map(|id| self.find(id))).await?;
        let found = found.into_iter().flatten().collect_vec();
        Plan::recheck_effects(&change.object, &found, &self.approved())?;
        Ok(self.recheck_storage(&found, bound_to(&found)).await??)
    }

    /// Reads the `volumes`, and has the plan judge them along with `current`.
    pub(super) async fn recheck_storage(
        &self,
        current: &[Object],
        volumes: HashSet<ObjectId>,
    ) -> Result<Result<(), Surprise>, ApiError> {
        let changes = self.plan.changes.iter().enumerate();
        let pending =
            changes.filter(|(index, change)| volumes.contains(change.object.id()) && !self.progress(*index).applied);
        let pending = pending.filter_map(|(_, change)| change.applied_update()).collect_vec();
        let retained = self.plan.retained_volumes();
        let read = async |id: &ObjectId| match self.find(id).await {
            // Planning does without it too, and then does not count on it.
            Err(error) if error.is(ApiErrorKind::Forbidden) && !retained.contains(id) => Ok(None),
            found => found,
        };
        let volumes = try_join_all(volumes.iter().map(read).collect_vec()).await?;
        Ok(self.plan.recheck_storage(current, &volumes.into_iter().flatten().collect_vec(), &pending))
    }

    /// Fails if Helm has stored a new revision of a release that was to be gone.
    pub async fn verify_release_gone(&self) -> Result<(), Error> {
        let Basis::Release(name) = &self.store.basis else { return Ok(()) };
        match release_records(self.cluster, &self.store.namespace, Records::Of(name), Detail::Metadata).await {
            Ok(left) if left.iter().any(|record| !self.deletions.contains_key(record.uid())) => Err(Error::Overtaken),
            Err(error) if !error.is_access_error() => {
                Err(Error::while_doing("Looking for records of the release")(error))
            }
            _ => Ok(()),
        }
    }

    /// Fails if members came back, and awaits the dependents that appeared after planning.
    pub async fn verify_gone(&self) -> Result<(), Error> {
        let (plan, places) = (self.plan, self.plan.places_to_verify());
        let mut found = self.observer().list_members(&plan.app.membership, &places, |_| Some(Detail::Metadata)).await?;
        let has_lost_its_owner = |object: &Object| {
            object
                .owners()
                .any(|owner| self.deletions.contains_key(owner.uid) || self.discarded.lock().contains(owner.uid))
        };
        found.objects.retain(|object| plan.app.membership.selects(object) || has_lost_its_owner(object));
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

impl From<Surprise> for StepError {
    fn from(surprise: Surprise) -> Self {
        let changed =
            |what| Self::Failed(Code::Blocked, format!("{what} after the plan was made: run the command again"));
        match surprise {
            Surprise::Protected(object) => changed(format!("{object} was protected")),
            Surprise::Changed(object, conflict) => changed(format!("{object}: {conflict}")),
            Surprise::NotRetained(volume) => changed(format!("{volume} lost its reclaim policy Retain")),
            Surprise::Unannounced(objects) => {
                let lines = objects.iter().map(|(object, root)| format!("{object}, with {root}"));
                let lines = abridged(lines, ERRORS_SHOWN).map(|line| format!("\n    {line}")).join("");
                let message = format!(
                    "the plan did not show these, which would be destroyed; run the command again to see them:{lines}"
                );
                Self::Failed(Code::Blocked, message)
            }
            Surprise::Unsearchable(gap) => {
                let kind = if gap.forbidden { ApiErrorKind::Forbidden } else { ApiErrorKind::Unavailable };
                ApiError::new(kind, format!("cannot list {gap}: {}", gap.reason)).into()
            }
        }
    }
}
