//! The frame of every run: take the lock, do the work, and note in the record how it ended.

use futures::FutureExt;
use futures::future::{OptionFuture, join};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::App;
use super::revising::Reviser;
use crate::error::{Code, Error};
use crate::event::Event;
use crate::object::{ApiError, keys};
use crate::plan::cascade::deleted_owners;
use crate::plan::graph::Phase;
use crate::plan::{DeleteOptions, DeployOptions, Plan, Request};
use crate::run::{Run, RunOptions, Worker, check_backup_path};
use crate::store::{Lock, OperationState, Record, RevisionMarks, Revisions, SUFFIX, Verb};

pub(super) struct Transaction<'a> {
    pub app: &'a App,
    pub request: &'a Request,
    pub plan: &'a Plan,
    /// As planning saw it.
    pub record: Option<&'a Record>,
    pub revisions: Result<&'a Revisions, &'a ApiError>,
    pub surveyed: Instant,
}

impl Transaction<'_> {
    /// Takes the lock, unless `held` has it. A deploy that fails and is to be rolled back leaves the lock in `held`.
    pub async fn run(&self, held: &mut Option<Lock>, options: &RunOptions) -> Result<(), Error> {
        let (store, plan) = (&self.app.0, self.plan);
        if store.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let backup = self.request.delete().and_then(|options| options.backup.as_deref());
        backup.map(check_backup_path).transpose()?;
        let mut record = self.announced_record();
        if let (Some(seen), Some(record)) = (self.record.filter(|seen| self.has_to_move(seen)), &mut record) {
            let from = App(store.sibling(seen.app_name(), &store.namespace)?);
            let moved = Box::pin(from.move_record(seen.clone(), self.app, options.timeout)).await?;
            (record.id, record.stored, record.renaming_to) = (moved.id, moved.stored, None);
        }
        let reviser = self
            .record
            .zip(self.request.deploy())
            .map(|(seen, deploy)| Reviser::new(store, plan, deploy, seen, self.revisions));
        let is_recorded = record.as_ref().is_none_or(|record| self.is_recorded(record))
            && !reviser.as_ref().is_some_and(Reviser::has_work);
        if plan.is_empty() && backup.is_none() && is_recorded {
            self.warn_of(OptionFuture::from(record.as_ref().map(|record| store.note_deploy(record))).await);
            return Ok(());
        }

        let run = Run::new(store, plan, options, self.surveyed);
        run.execute(Phase::BeforeLock).await?;
        let mut lock = match (record.map(|record| self.begun(record, reviser.as_ref())), held.take()) {
            (Some(record), Some(mut lock)) => {
                lock.record = Record { stored: lock.record.stored.take(), ..record };
                lock.store(true).await.map(|()| Some(lock))?
            }
            (Some(record), None) => Some(Lock::acquire(store, record, options.timeout).await?),
            (None, _) => None,
        };
        run.keep_journal_in(lock.as_ref().map(Lock::journal));
        let locked = lock.as_ref().map(|lock| lock.record.clone());
        let work = async {
            match self.request {
                Request::Deploy(_, deploy) => {
                    Box::pin(self.deploy(&run, deploy, locked.as_ref().zip(reviser.as_ref()))).await
                }
                Request::Delete(delete) => Box::pin(self.delete(&run, delete)).await,
            }
        };
        let mut outcome = match &mut lock {
            Some(lock) => lock.hold(|| run.tally().done, work).await,
            None => work.await,
        };
        if outcome.is_ok() && plan.app.is_being_deleted {
            outcome = self.delete_the_rest(&run, lock.as_ref()).await;
        }
        let keeps_record = match &outcome {
            Ok(()) => !plan.app.is_being_deleted,
            Err(error) => !matches!(error, Error::LockLost(..)),
        };
        let rolls_back = self.request.deploy().is_some_and(|deploy| deploy.rollback_on_failure)
            && matches!(&outcome, Err(error @ Error::Run(_)) if !error.calls_for_new_plan() && error.code() != Code::Cancelled);
        if let Some(mut lock) = lock.filter(|_| keeps_record) {
            let noted =
                self.conclude(&mut lock, reviser.as_ref(), run.tally().done, outcome.as_ref().err(), rolls_back).await;
            *held = (rolls_back && noted.is_ok()).then_some(lock);
            outcome = outcome.and(noted);
        } else if rolls_back {
            let rollback = store.demand(None).map(|_| 0).map_err(Box::new);
            outcome = outcome.map_err(|failure| Error::RolledBack { failure: Box::new(failure), rollback });
        }
        if outcome.is_ok() && (self.request.delete().is_some() || !plan.is_empty()) {
            store.events.emit(Event::Completed(run.tally()));
        }
        outcome
    }

    /// The record as it has to be before the first write, so that a second run can finish the job.
    pub fn announced_record(&self) -> Option<Record> {
        let (mut record, plan) = (self.record?.clone(), self.plan);
        record.set_inventory(plan.inventory.clone(), &plan.catalog);
        record.approval = plan.approval();
        record.deleted_owners = self.request.delete().map_or_default(|_| deleted_owners(plan));
        if self.request.delete().is_some() && !plan.hook_runs().is_empty() {
            record.hooks = plan.hooks.during.clone();
        }
        if let Some(options) = self.request.deploy() {
            record.hooks = plan.hooks.during.clone();
            if let Some(release) = &plan.app.release {
                (record.release_namespace, record.taking_over) =
                    (Some(release.namespace.clone()), Some(release.name.clone()));
            }
            record.labels.extend(options.record_labels.clone());
            record.configs = plan.rules.remembered_after(&record.configs, options.prune.is_some());
        }
        Some(record)
    }

    fn has_to_move(&self, record: &Record) -> bool {
        let migrates = self.request.deploy().is_some_and(|options| options.migrate_record);
        record.app_name() != self.app.name() || (migrates && !record.id.name.ends_with(SUFFIX))
    }

    /// Whether the stored record already says all that a deploy without changes would write.
    fn is_recorded(&self, announced: &Record) -> bool {
        let (Some(seen @ Record { stored: Some(stored), operation: Some(last), .. }), Some(_)) =
            (self.record, self.request.deploy())
        else {
            return false;
        };
        (last.verb, last.state) == (Verb::Deploy, OperationState::Succeeded)
            && seen.lock().is_none()
            && !seen.is_restored
            && seen.hooks == self.plan.hooks.after
            && (&seen.inventory, &seen.configs) == (&self.plan.inventory_after, &announced.configs)
            && announced.labels.iter().all(|(key, value)| stored.label(key) == Some(value))
    }

    /// Only a deploy that changes something gets an entry in the history.
    fn history_limit(&self) -> Option<usize> {
        self.request.deploy().filter(|_| !self.plan.is_empty()).map(|options| options.history_limit)
    }

    fn begun(&self, mut record: Record, reviser: Option<&Reviser<'_>>) -> Record {
        record.revisions =
            reviser.map_or(RevisionMarks { current: None, returning_to: None, ..record.revisions }, Reviser::announced);
        if let Some(limit) = self.history_limit() {
            record.spec.last_change_name = if limit == 0 { String::new() } else { self.app.0.new_entry_name() };
        }
        let is_news = !self.plan.is_empty() || record.spec.last_change.started_at.is_none();
        let (verb, description) = match self.request {
            Request::Deploy(..) => {
                (Verb::Deploy, is_news.then(|| format!("update: Op: {}", self.plan.summary().join(" / Wait to: "))))
            }
            Request::Delete(_) => (Verb::Delete, Some("delete".to_owned())),
        };
        record.begin(verb, self.plan.changes.len(), description);
        record
    }

    async fn deploy(
        &self,
        run: &Run<'_>,
        options: &DeployOptions,
        stores: Option<(&Record, &Reviser<'_>)>,
    ) -> Result<(), Error> {
        OptionFuture::from(stores.map(|(record, reviser)| reviser.copy_values(record))).await;
        let finished = CancellationToken::new();
        let logs = self.app.deploy_logs(self.plan, options.logs, &finished).await;
        let execute = async {
            let _on_exit = finished.drop_guard_ref();
            let outcome = run.execute(Phase::Main).await;
            if let Err(report) = &outcome {
                Box::pin(run.after_failure(report)).await;
            }
            outcome
        };
        let opening = stores.zip(self.history_limit()).map(|((record, _), limit)| self.app.0.open_entry(record, limit));
        let storing = OptionFuture::from(stores.map(|(record, reviser)| reviser.store(record)));
        let (outcome, opened, _, ()) = tokio::join!(execute, OptionFuture::from(opening), storing, logs);
        self.warn_of(opened);
        Ok(outcome?)
    }

    async fn delete(&self, run: &Run<'_>, options: &DeleteOptions) -> Result<(), Error> {
        let (store, plan) = (&self.app.0, self.plan);
        if let Some(path) = &options.backup {
            run.back_up(path).await?;
            store.events.emit(Event::BackupWritten(path.clone()));
        }
        run.note_departures().await;
        // A lost record leaves its history behind, under the label that the members have.
        let label = plan.app.membership.selector.as_pair().filter(|_| store.is_named());
        let mut lost = label.map(|(_, value)| Record::new(store, value.to_owned()));
        lost.iter_mut().for_each(|lost| {
            lost.revisions.namespaces =
                plan.inventory.namespaces().into_iter().filter(|name| !name.is_empty()).collect()
        });
        let record = self.record.or(lost.as_ref()).filter(|_| plan.app.is_being_deleted);
        let listing = record.map(|record| join(store.history(record), store.revisions(record)));
        let (outcome, listed) = tokio::join!(run.execute(Phase::Main), OptionFuture::from(listing));
        if let Err(report) = outcome {
            Box::pin(run.after_failure(&report)).await;
            return Err(report.into());
        }
        let (history, revisions) = listed.unzip();
        let history = history.transpose().map_err(Error::while_doing("Listing the app's history"))?.unwrap_or_default();
        let forget = async {
            let secrets = revisions.transpose()?.unwrap_or_default().secrets;
            store.delete_secrets(&secrets.iter().collect::<Vec<_>>()).await
        };
        // Kubernetes takes those beside the record along with it.
        let is_all_beside_it =
            record.is_some_and(|record| record.revisions.namespaces.iter().all(|name| *name == store.namespace));
        let forget = forget.map(|outcome| match outcome {
            Err(error) if error.is_access_error() && is_all_beside_it => Ok(()),
            Err(error) if error.is_access_error() => {
                store
                    .events
                    .emit(Event::Warning(format!("Secrets with the label {} may be left: {error}", keys::REVISION_OF)));
                Ok(())
            }
            outcome => outcome.map_err(Error::while_doing("Deleting the app's revisions")),
        });
        tokio::try_join!(run.verify_gone(), self.app.delete_history(&history), forget).map(drop)
    }

    async fn delete_the_rest(&self, run: &Run<'_>, lock: Option<&Lock>) -> Result<(), Error> {
        run.execute(Phase::Final).await?;
        run.verify_release_gone().await?;
        let goes_with_anchor =
            self.plan.app.record.as_ref().is_some_and(|record| self.plan.anchor_of(record).is_some());
        match OptionFuture::from(lock.map(Lock::delete_record)).await {
            Some(Err(error)) if !(goes_with_anchor && error.is_access_error()) => {
                Err(Error::while_doing(format!("Deleting the record of app {}", self.app))(error))
            }
            _ => Ok(()),
        }
    }

    async fn conclude(
        &self,
        lock: &mut Lock,
        reviser: Option<&Reviser<'_>>,
        done: usize,
        error: Option<&Error>,
        keeps_lock: bool,
    ) -> Result<(), Error> {
        let revision =
            OptionFuture::from(reviser.map(|reviser| reviser.conclude(&mut lock.record, error))).await.flatten();
        let marks = lock.record.revisions.clone();
        if error.is_none() && self.request.deploy().is_some() {
            lock.record.hooks = self.plan.hooks.after.clone();
            lock.record.taking_over.take_if(|_| self.plan.rollback_to.is_none());
            lock.record.set_inventory(self.plan.inventory_after.clone(), &self.plan.catalog);
        }
        lock.record.conclude(done, error);
        let spec = lock.record.spec.clone();
        let has_entry = self.history_limit().is_some_and(|limit| limit > 0);
        let closing = has_entry.then(|| self.app.0.close_entry(&spec.last_change_name, &spec.last_change));
        let trimming = OptionFuture::from(reviser.map(|reviser| reviser.close(revision.as_ref(), &marks)));
        let (released, closed, trimmed) = tokio::join!(lock.store(keeps_lock), OptionFuture::from(closing), trimming);
        if released.is_ok() {
            let dropped = OptionFuture::from(reviser.map(|reviser| reviser.drop_outdated_copies(&marks))).await;
            [closed, trimmed, dropped].into_iter().for_each(|outcome| self.warn_of(outcome));
        }
        released
    }

    fn warn_of(&self, history: Option<Result<(), ApiError>>) {
        if let Some(Err(error)) = history {
            self.app.0.events.emit(Event::Warning(format!("the app's history was not updated: {error}")));
        }
    }
}
