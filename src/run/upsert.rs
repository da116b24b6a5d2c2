//! Creating and updating one object.

use std::time::Duration;

use super::Run;
use super::context::{CONFLICTS_TOLERATED, StepError};
use crate::cluster::{Edit, Mode, Retry};
use crate::error::Code;
use crate::object::{ApiError, ApiErrorKind, Object, keys, kinds};
use crate::plan::{Action, Wait};

/// How long the server may take to honour a CRD, a binding or a limit that this run has written.
const LAG: Duration = Duration::from_millis(1200);

fn overtaken(what: &str) -> StepError {
    StepError::Failed(Code::Conflict, format!("it was {what} after the plan was made"))
}

impl Run<'_> {
    pub(super) async fn create(&self, index: usize) -> Result<(), StepError> {
        let change = self.change(index);
        if change.live().is_some() {
            Box::pin(self.make_room(index)).await?;
        }
        if change.is_task() && change.hook.as_ref().is_some_and(|hook| hook.is_repeat) {
            Box::pin(self.retry(Some(index), || self.discard(std::slice::from_ref(&index)))).await?;
        }
        // A Job that deletes itself leaves no trace of how it ended, so its watch has to be running first.
        if change.object.is(kinds::JOB) && change.wait == Wait::Ready {
            Box::pin(async {
                self.watches.track(self.readiness_query(&change.object)?, Some(change.object.id()), None).next().await
            })
            .await?;
        }
        self.retry(Some(index), || self.create_once(index)).await
    }

    async fn make_room(&self, index: usize) -> Result<(), StepError> {
        if matches!(self.change(index).action, Action::Replace(_)) {
            self.retry(Some(index), || self.remove(index)).await?;
        }
        if self.progress(index).spared {
            return Err(overtaken("taken over"));
        }
        if !std::mem::take(&mut self.progress(index).settled) {
            self.halt.run_until_cancelled(self.await_gone(index)).await.ok_or(StepError::Halted)??;
        }
        self.gone[index].cancel();
        Ok(())
    }

    async fn create_once(&self, index: usize) -> Result<(), StepError> {
        let change = self.change(index);
        let resource = &*self.resource(&change.object)?;
        let error = match self.write(index, None, 0).await {
            Err(error) if error.is(ApiErrorKind::Conflict) => error,
            outcome => return outcome.map_err(StepError::Api),
        };
        let Some(existing) = self.cluster.get(resource, change.object.id()).await? else {
            return Err(ApiError::new(ApiErrorKind::Unavailable, error.message).into());
        };
        if change.is_task() && existing.annotation(keys::HOOK_RUN) != change.object.annotation(keys::HOOK_RUN) {
            return Err(StepError::Failed(
                Code::Blocked,
                "an earlier run of it is still there: delete that, and run the command again".into(),
            ));
        }
        if self.plan.may_overwrite(change, &existing) {
            return Ok(self.write(index, Some(&existing), CONFLICTS_TOLERATED).await?);
        }
        Err(overtaken("created by someone else"))
    }

    pub(super) async fn update(&self, index: usize) -> Result<(), StepError> {
        let change = self.change(index);
        let planned = change.live().unwrap_or(&change.object);
        let mut live = planned.clone();
        for conflicts in 0.. {
            match self.write(index, Some(&live), conflicts).await {
                Err(error) if error.is_stale() && conflicts < 2 * CONFLICTS_TOLERATED => {}
                outcome => return Ok(outcome?),
            }
            let current = self.cluster.reread(&*self.resource(&change.object)?, planned).await?;
            if let Some(conflict) = self.plan.update_conflict(change, current.as_ref()) {
                return Err(overtaken(conflict));
            }
            live = current.unwrap_or_else(|| planned.clone());
        }
        Ok(())
    }

    /// Gives an object from a backup its owners, and its fields their managers.
    pub(super) async fn restore(&self, index: usize) -> Result<(), StepError> {
        let (change, mut owners) = (self.change(index), Vec::new());
        let Some(restore) = &change.restore else { return Ok(()) };
        for id in restore.owner_ids(&change.object, &self.plan.catalog) {
            let Some(resource) = self.plan.catalog.preferred(&id.kind) else { continue };
            match self.cluster.get(resource, &id).await {
                Err(error) if error.is(ApiErrorKind::Forbidden) => {
                    self.warn(format!("{} lacks an owner: {error}", change.object))
                }
                found => owners.extend(found?),
            }
        }
        Ok(self.amend(&change.object, |live| Some(restore.patch(live, &owners))).await?)
    }

    /// Without `live`, it creates the object.
    async fn write(&self, index: usize, live: Option<&Object>, conflicts: usize) -> Result<(), ApiError> {
        let change = self.change(index);
        let (resource, is_exact) = (&*self.resource(&change.object)?, conflicts < CONFLICTS_TOLERATED);
        let rules = &*self.plan.rules;
        let apply = || async {
            match live {
                Some(live) => {
                    // The places that planning found may have shifted in a spec that has changed.
                    let update = change.update().filter(|update| update.before.spec() == live.spec());
                    let dropped = update.map_or(&[][..], |update| &update.dropped);
                    self.cluster
                        .update(Edit { resource, desired: &change.object, live, rules, dropped }, is_exact)
                        .await
                }
                None => self.cluster.create(resource, &change.object, rules, Mode::Real).await,
            }
        };
        let mut written = Retry::within(LAG).run(apply, |error| self.plan.may_be_lag(change, error)).await?;
        std::mem::take(&mut written.warnings).into_iter().for_each(|warning| self.warn(warning));
        if change.wait == Wait::Ready {
            self.observe(index, written.object().await?);
        }
        Ok(())
    }
}
