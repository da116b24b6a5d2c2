//! Running a planned deploy: the record, the lock and the history around the runner's work.

use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use crate::app::last_run::{OperationState, Verb, conclude};
use crate::app::operation::Job;
use crate::app::record::Record;
use crate::app::{App, DeployLogs, Error, Operation, history};
use crate::cluster::ApiError;
use crate::object::{Inventory, kinds};
use crate::plan::{Action, Change};
use crate::run::{Event, Run, RunOptions};

/// What a deploy needs beyond its plan.
pub(in crate::app) struct Deployment {
    /// The record as it is to be while the deploy runs.
    pub during: Option<Record>,
    /// The inventory once the deploy has succeeded.
    pub after: Inventory,
    /// The app whose record is to be moved first.
    pub moves_from: Option<App>,
    pub history_limit: usize,
    pub logs: DeployLogs,
}

impl Operation {
    pub(in crate::app) async fn run_deploy(&self, deployment: &Deployment, options: &RunOptions) -> Result<(), Error> {
        let (app, plan) = (&self.app, &self.plan);
        let mut during = deployment.during.clone();
        if let (Some(previous), Some(seen), Some(during)) = (&deployment.moves_from, &self.record, &mut during) {
            let moved = previous.move_record(seen.clone(), app, options.timeout).await?;
            (during.id, during.stored, during.renaming_to) = (moved.id, moved.stored, None);
        }
        if plan.is_empty() && during.as_ref().is_none_or(|during| self.is_recorded(during, &deployment.after)) {
            return Ok(());
        }
        let run = self.runner(plan, options);
        let has_history = !plan.is_empty();
        let mut lock = match during {
            Some(mut record) => {
                self.make_home(&record, &run).await?;
                if has_history {
                    record.spec.last_change_name =
                        if deployment.history_limit == 0 { String::new() } else { history::new_entry_name(app) };
                }
                let description = format!("update: Op: {}", plan.summary().join(" / Wait to: "));
                let description = (has_history || record.spec.last_change.started_at.is_none()).then_some(description);
                Some(self.begin(record, Verb::Deploy, description, options.timeout).await?)
            }
            None => None,
        };

        let announced = lock.as_ref().map(|lock| lock.record.clone()).filter(|_| has_history);
        let warn_of = |outcome: Option<Result<(), ApiError>>| {
            if let Some(Err(error)) = outcome {
                (app.listener)(&Event::Warning(&format!("the app's history was not updated: {error}")));
            }
        };
        let work = async {
            let finished = CancellationToken::new();
            let logs = app.deploy_logs(plan, deployment.logs, &finished).await;
            let execute = async {
                let _on_exit = finished.drop_guard_ref();
                run.execute(&plan.graph, &app.cancel).await
            };
            let opening: OptionFuture<_> =
                announced.as_ref().map(|record| app.open_entry(record, deployment.history_limit)).into();
            let (outcome, opened, ()) = tokio::join!(execute, opening, logs);
            warn_of(opened);
            outcome.map_err(Error::Run)
        };
        let outcome = Self::while_locked(lock.as_mut(), &run, work).await;
        if let Some(mut lock) = lock.filter(|_| !matches!(outcome, Err(Error::LockLost(..)))) {
            if outcome.is_ok() {
                lock.record.set_inventory(deployment.after.clone(), &self.catalog);
            }
            conclude(&mut lock.record, run.tally(), &outcome);
            let (name, change) = (lock.record.spec.last_change_name.clone(), lock.record.spec.last_change.clone());
            let closing: OptionFuture<_> =
                (has_history && !name.is_empty()).then(|| app.close_entry(&name, &change)).into();
            let (released, closed) = tokio::join!(lock.release(), closing);
            warn_of(closed.filter(|_| released.is_ok()));
            outcome.and(released)?;
        } else {
            outcome?;
        }
        if has_history {
            (app.listener)(&Event::Completed(run.tally()));
        }
        Ok(())
    }

    /// Whether the stored record already says all that a deploy without changes would write.
    fn is_recorded(&self, during: &Record, after: &Inventory) -> bool {
        self.record.as_ref().is_some_and(|seen| {
            let has_succeeded = seen
                .operation
                .as_ref()
                .is_some_and(|last| (last.verb, last.state) == (Verb::Deploy, OperationState::Succeeded));
            has_succeeded
                && seen.lock().is_none()
                && (&seen.inventory, &seen.labels, &seen.configs) == (after, &during.labels, &during.configs)
        })
    }

    /// Creates the Namespace that is to hold the record. Its label lets a second run find it if this one dies here.
    async fn make_home(&self, record: &Record, run: &Run<'_>) -> Result<(), Error> {
        let is_home = |change: &&Change| {
            change.action == Action::Create
                && change.object.is(kinds::NAMESPACE)
                && change.object.name() == record.id.namespace
        };
        match self.plan.changes.iter().position(|change| is_home(&change)) {
            Some(index) => run.apply_ahead(index, &self.app.cancel).await.map_err(Error::Run),
            None => Ok(()),
        }
    }

    /// The record's `spec`, as kapp's `--app-metadata-file-output` writes it. A `label:` app has none.
    ///
    /// # Errors
    /// If the record cannot be read.
    pub async fn stored_metadata(&self) -> Result<Option<String>, Error> {
        let record = match (&self.job, self.app.find_record().await?) {
            (_, Some(stored)) => Some(stored),
            (Job::Deploy(deployment), None) => deployment.during.clone(),
            (Job::Delete(_), None) => None,
        };
        Ok(record.and_then(|record| serde_json::to_string(&record.spec).ok()))
    }
}
