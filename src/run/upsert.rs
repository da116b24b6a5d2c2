//! Creating and updating one object.

use super::conflict::{CONFLICTS_TOLERATED, guard_for, is_stale};
use super::context::Setback;
use super::{Code, Run};
use crate::cluster::{ApiError, ApiErrorKind, Backoff, Guard, Mode};
use crate::object::{Object, keys, kinds};
use crate::plan::fields::Ownership;
use crate::plan::upsert::still_holds;
use crate::plan::{Action, Change, Wait};
use crate::rules::Rules;

/// With the pauses between them, these take a little over a second.
const LAG_ATTEMPTS: usize = 7;

/// The server takes a moment to honour a CRD or a binding that this run has written.
fn may_be_lag(change: &Change, error: &ApiError) -> bool {
    change.compared_locally.is_some()
        && match error.kind {
            ApiErrorKind::NotFound | ApiErrorKind::Invalid => change.object.kind().is_custom(),
            kind => kind == ApiErrorKind::Forbidden,
        }
}

fn overtaken(what: &str) -> Setback {
    Setback::Failed(Code::Conflict, format!("it was {what} after the plan was made"))
}

impl Run<'_> {
    pub(super) async fn create(&self, index: usize) -> Result<(), Setback> {
        let change = self.change(index);
        if change.live.is_some() {
            Box::pin(self.make_room(index)).await?;
        }
        // A Job that deletes itself leaves no trace of how it ended, so its watch has to be running first.
        if change.object.is(kinds::JOB) && change.wait == Wait::Ready {
            Box::pin(async {
                self.watches.track(self.readiness_query(&change.object)?, Some(change.object.id()), None).next().await
            })
            .await?;
        }
        self.persist(Some(index), || self.create_once(index)).await
    }

    async fn make_room(&self, index: usize) -> Result<(), Setback> {
        if self.change(index).action == Action::Replace {
            self.persist(Some(index), || self.remove(index)).await?;
        }
        if self.progress(index).spared {
            return Err(overtaken("taken over"));
        }
        if !std::mem::take(&mut self.progress(index).settled) {
            self.halt.run_until_cancelled(self.await_gone(index)).await.ok_or(Setback::Halted)??;
        }
        self.departed[index].cancel();
        Ok(())
    }

    async fn create_once(&self, index: usize) -> Result<(), Setback> {
        let (change, membership) = (self.change(index), self.subject.membership);
        let resource = &*self.resource(&change.object)?;
        let error = match self.write(index, Guard::Absent).await {
            Err(error) if error.is(ApiErrorKind::Conflict) => error,
            outcome => return outcome.map_err(Setback::Api),
        };
        let Some(existing) = self.cluster.get(resource, change.object.id()).await? else {
            return Err(ApiError::new(ApiErrorKind::Unavailable, error.message).into());
        };
        // A member is our own earlier attempt, whose reply was lost. Kubernetes fills a new Namespace by itself.
        let is_free = !membership.is_another_apps(&existing)
            && existing.label(keys::APP).is_none_or(|_| membership.is_labelled(&existing));
        let was_just_made = Rules::is_provided(&existing);
        if membership.is_member(&existing) || (is_free && (change.directives.create.is_some() || was_just_made)) {
            return Ok(self.prepare_and_write(index, existing, CONFLICTS_TOLERATED).await?);
        }
        Err(overtaken("created by someone else"))
    }

    pub(super) async fn update(&self, index: usize) -> Result<(), Setback> {
        let change = self.change(index);
        let planned = change.live.as_ref().unwrap_or(&change.object);
        let mut live = planned.clone();
        for conflicts in 0.. {
            match self.prepare_and_write(index, live, conflicts).await {
                Err(error) if is_stale(&error) && conflicts < 2 * CONFLICTS_TOLERATED => {}
                outcome => return outcome.map_err(|error| error.about(planned).into()),
            }
            let current = self.cluster.reread(&*self.resource(&change.object)?, planned).await?;
            live = current.filter(|current| !current.is_terminating()).ok_or_else(|| overtaken("deleted"))?;
            let has_same_owner =
                [keys::APP, keys::APP_DIGEST].iter().all(|label| live.label(label) == planned.label(label));
            if !(self.subject.membership.is_member(&live) || (change.adoption.is_some() && has_same_owner)) {
                return Err(overtaken("taken over"));
            }
            if !still_holds(change, &live, self.subject.rules) {
                return Err(overtaken("changed"));
            }
        }
        Ok(())
    }

    async fn prepare_and_write(&self, index: usize, mut live: Object, conflicts: usize) -> Result<(), ApiError> {
        let desired = &self.change(index).object;
        if let Some(patch) = Ownership::of(&live, desired, self.subject.rules).preparation() {
            live = self
                .cluster
                .merge(&*self.resource(desired)?, &live, patch, guard_for(&live, conflicts), Mode::Real)
                .await?
                .object()
                .await?;
        }
        self.write(index, guard_for(&live, conflicts)).await
    }

    async fn write(&self, index: usize, guard: Guard<'_>) -> Result<(), ApiError> {
        let change = self.change(index);
        let (mut backoff, mut attempts) = (Backoff::default(), 0);
        let mut written = loop {
            attempts += 1;
            match self.cluster.apply(&*self.resource(&change.object)?, &change.object, guard, Mode::Real).await {
                Err(error) if attempts < LAG_ATTEMPTS && may_be_lag(change, &error) => backoff.pause().await,
                outcome => break outcome?,
            }
        };
        std::mem::take(&mut written.warnings).into_iter().for_each(|warning| self.warn(warning));
        if change.wait == Wait::Ready {
            self.observe(index, written.object().await?);
        }
        Ok(())
    }
}
