//! What a hook takes beyond its write and its wait: the note of its success, and the deletion that its policy asks for.

use itertools::Itertools;
use tokio::time::Instant;

use super::Run;
use super::context::StepError;
use crate::cluster::{DeleteResponse, Guard, ObjectState};
use crate::error::{Code, Error, Report};
use crate::object::{ApiErrorKind, Inventory, Object, Reach, keys};
use crate::plan::cascade::deleted_owners;
use crate::plan::graph::Phase;
use crate::plan::volumes::bound_to;
use crate::plan::{Change, Hook};
use crate::rules::HookEvent;
use crate::status::blockers::{self, foreign_finalizers};
use crate::store::{Journal, ReleaseProgress, Store};

impl Run<'_> {
    pub fn keep_journal_in(&self, journal: Option<Journal>) {
        *self.journal.lock() = journal;
    }

    /// Ends once a later run would know of it. A `label:` app has only the hook's own object to go by.
    pub(super) async fn note_success(&self, hook: &Hook, token: &str) {
        self.succeeded.lock().insert(token.to_owned());
        let journal = self.journal.lock().clone();
        match journal {
            Some(journal) if hook.event != HookEvent::SyncFail => journal.note(token).await,
            _ => self.save_release_progress().await,
        }
    }

    /// A release has no lock, at whose taking an app notes this.
    pub async fn note_departures(&self) {
        let mut dependents = self.plan.changes.iter().filter(|change| change.cause().is_some());
        if dependents.any(|change| foreign_finalizers(&change.object).next().is_some()) {
            self.save_release_progress().await;
        }
    }

    async fn save_release_progress(&self) {
        let app = &self.plan.app;
        let Some(newest) = app.release_records().last().filter(|_| app.membership.named.is_some()) else { return };
        let done = &ReleaseProgress::on(newest).done | &self.succeeded.lock();
        let progress = ReleaseProgress { done, departing: deleted_owners(self.plan) };
        if let Err(error) = Store::write(ApiErrorKind::NotFound, || progress.save(self.cluster, newest)).await {
            self.warn(format!("if this run is interrupted, the next may run a hook again: {error}"));
        }
    }

    pub(super) async fn end_hooks(&self, hooks: &[usize]) -> Result<(), StepError> {
        let hook_of = |index: &usize| self.change(*index).hook.as_ref();
        if let Some(hook) = hooks.iter().rev().find_map(hook_of) {
            self.note_success(hook, &hook.event_token).await;
        }
        let going = hooks.iter().rev().filter(|index| hook_of(index).is_some_and(|hook| hook.goes_on_success));
        let going = going.copied().collect_vec();
        self.retry(None, || self.discard(&going)).await
    }

    /// Deletes what the policies of a failed event say, and then runs the hooks that are for a failure.
    pub async fn after_failure(&self, report: &Report) {
        if matches!(report.code(), Code::Cancelled | Code::Conflict) {
            return;
        }
        let is_going = |(index, change): &(usize, &Change)| {
            let is_open =
                |hook: &&Hook| self.progress(*index).applied && !self.succeeded.lock().contains(&hook.event_token);
            let has_succeeded = |hook: &Hook| !change.is_task() || self.succeeded.lock().contains(&hook.token);
            change
                .hook
                .as_ref()
                .filter(is_open)
                .is_some_and(|hook| if has_succeeded(hook) { hook.goes_on_success } else { hook.goes_on_failure })
        };
        let going = self.plan.changes.iter().enumerate().filter(is_going).map(|(index, _)| index).collect_vec();
        let run = Run::new(self.store, self.plan, self.options, Instant::now());
        let cause = match tokio::time::timeout(self.options.timeout, run.discard(&going)).await {
            Ok(Err(StepError::Api(error))) => Some(error.message),
            Ok(_) => None,
            Err(_) => {
                let obstacle = going.iter().find_map(|index| run.progress(*index).obstacle.take());
                Some(obstacle.map_or("no reply came in time".into(), |(_, reason)| reason))
            }
        };
        cause.into_iter().for_each(|cause| self.warn(format!("what the failed hooks made was not deleted: {cause}")));
        if self.plan.changes.iter().any(Change::is_for_failure)
            && let Err(report) = run.execute(Phase::Failure).await
        {
            self.warn(format!("a sync-fail hook failed: {}", Error::from(report).summary()));
        }
    }

    /// Deletes the objects that these hooks have made, in turn. One stays that would take more than its dependents along.
    pub(super) async fn discard(&self, hooks: &[usize]) -> Result<(), StepError> {
        if hooks.is_empty() {
            return Ok(());
        }
        let (membership, reach) = (
            &self.plan.app.membership,
            Reach::around(&Inventory::of(hooks.iter().map(|index| &self.change(*index).object))),
        );
        let survey = self.observer().surroundings(membership, reach).await?;
        for &index in hooks {
            let hook = self.change(index);
            let resource = &*self.resource(&hook.object)?;
            let is_made = |live: &Object| {
                live.has_annotation(keys::HOOK_RUN)
                    && (membership.is_member(live)
                        || live.annotation(keys::HOOK_RUN) == hook.object.annotation(keys::HOOK_RUN))
            };
            let Some(live) = self.cluster.get(resource, hook.object.id()).await?.filter(is_made) else { continue };
            let volumes = bound_to(&self.plan.going_with(&live, &survey));
            if self.plan.would_take_more(&live, &survey) || self.recheck_storage(&[], volumes).await?.is_err() {
                self.warn(format!(
                    "the hook {live} stays, since it or its volume is protected, or more would go with it than the plan showed"
                ));
                continue;
            }
            if let DeleteResponse::Pending(_) = self.cluster.delete(resource, &live, Guard::Same(&live)).await? {
                let mut tracker = self.watches.track(self.deletion_query(&live)?, Some(live.id()), None);
                while let ObjectState::Present(current) = tracker.next().await?
                    && current.uid() == live.uid()
                {
                    self.report_wait(
                        index,
                        &format!("{current} is still there. {}", blockers::deletion_wait(&current)),
                    );
                }
                self.progress(index).obstacle = None;
            }
            self.discarded.lock().insert(live.uid().to_owned());
        }
        Ok(())
    }
}
