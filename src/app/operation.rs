//! A plan together with all that running it takes, and the frame of every run: lock, work, record.

use std::time::Duration;

use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::time::Instant;

use super::delete::Deletion;
use super::deploy::Deployment;
use super::last_run::{AppChange, LastOperation, OperationState, Verb};
use super::lock::Lock;
use super::record::Record;
use super::{App, Error};
use crate::object::{Catalog, Object, kinds};
use crate::plan::fallout::Subject;
use crate::plan::{Action, Change, Consent, Op, Plan, Wait};
use crate::rules::{DiffFilter, Filter};
use crate::run::{Run, RunOptions};

/// What deploy and delete have in common.
#[derive(Clone, Debug)]
pub struct ChangeOptions {
    /// Leaves alone the objects that it rejects.
    pub filter: Filter,
    /// Leaves out the changes that it rejects.
    pub diff_filter: DiffFilter,
    /// What may be destroyed beyond the app's own objects.
    pub consent: Consent,
    /// Wait for objects to be ready or gone. Without it, only the waits that later steps need remain.
    pub wait: bool,
    /// Wait for dependents to be gone. `None` means yes for a delete and no for a prune.
    pub wait_for_dependents: Option<bool>,
    /// Also delete objects that have the app's label and are not members.
    pub delete_labelled: bool,
    /// Go on although an API that serves one of the app's kinds does not answer.
    pub ignore_failing_apis: bool,
    /// If the app has no record, use the one of this name.
    pub previous_name: Option<String>,
}

impl Default for ChangeOptions {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            diff_filter: DiffFilter::default(),
            consent: Consent::default(),
            wait: true,
            wait_for_dependents: None,
            delete_labelled: false,
            ignore_failing_apis: false,
            previous_name: None,
        }
    }
}

impl ChangeOptions {
    pub(super) fn selects_removal(&self, live: &Object) -> bool {
        self.filter.matches(live) && self.diff_filter.matches("delete", None, Some(live))
    }

    pub(super) fn selects(&self, change: &Change) -> bool {
        let op = match change.op() {
            Op::Create => "add",
            Op::Noop => "keep",
            other => other.as_str(),
        };
        self.diff_filter.matches(op, Some(&change.object), change.live.as_ref())
    }
}

/// A planned deploy or delete. Nothing has been written yet.
pub struct Operation {
    pub(super) app: App,
    pub(super) plan: Plan,
    pub(super) catalog: Catalog,
    /// As planning saw it. `None` for a `label:` app, and for a delete without a record.
    pub(super) record: Option<Record>,
    /// When planning last looked at what its deletions would take along.
    pub(super) surveyed: Instant,
    pub(super) job: Job,
}

pub(super) enum Job {
    Deploy(Box<Deployment>),
    Delete(Deletion),
}

impl Operation {
    /// What it will do.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The app that it acts on, which for a delete may be the one under its previous name.
    pub fn app(&self) -> &App {
        &self.app
    }

    /// Whether it is a delete that leaves part of the app, and its record, in place.
    pub fn is_partial_delete(&self) -> bool {
        matches!(&self.job, Job::Delete(deletion) if !deletion.ends)
    }

    /// Whether it is a delete of an app that has neither a record nor objects.
    pub fn finds_nothing(&self) -> bool {
        matches!(self.job, Job::Delete(_))
            && self.record.is_none()
            && self.app.selector.is_none()
            && self.plan.is_empty()
            && !self.is_partial_delete()
    }

    /// Carries the plan out, and nothing that it does not show.
    ///
    /// # Errors
    /// [`Error::Refused`] if the plan has refusals, and [`Error::Overtaken`] if another run came between; nothing has
    /// been changed then. After [`Error::Run`], planning and running again finishes the job.
    pub async fn run(&self, options: &RunOptions) -> Result<(), Error> {
        if !self.plan.refusals.is_empty() {
            return Err(Error::Refused(self.plan.refusals.clone()));
        }
        if self.app.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        match &self.job {
            Job::Deploy(deployment) => Box::pin(self.run_deploy(deployment, options)).await,
            Job::Delete(deletion) => Box::pin(self.run_delete(deletion, options)).await,
        }
    }

    pub(super) fn runner<'a>(&'a self, plan: &'a Plan, options: &'a RunOptions) -> Run<'a> {
        let subject = Subject {
            membership: &plan.membership,
            rules: &plan.rules,
            record: self.record.as_ref().map(|record| &record.id),
            departing: self.record.as_ref().map_or(&[], |record| &record.departing),
            ends: matches!(&self.job, Job::Delete(deletion) if deletion.ends),
        };
        Run::new(&self.app.cluster, &self.catalog, plan, subject, options, &self.app.listener, self.surveyed)
    }

    /// Takes the lock, in the same write that announces the run.
    pub(super) async fn begin(
        &self,
        mut record: Record,
        verb: Verb,
        description: Option<String>,
        patience: Duration,
    ) -> Result<Lock<'_>, Error> {
        record.operation = Some(LastOperation {
            verb,
            state: OperationState::Processing,
            done: 0,
            total: self.plan.changes.len(),
            error: None,
        });
        if let Some(description) = description {
            let namespaces = record.spec.last_change.namespaces.take();
            record.spec.last_change =
                AppChange { started_at: Some(Timestamp::now()), description, namespaces, ..AppChange::default() };
        }
        Lock::acquire(&self.app, record, patience).await
    }

    /// Does the work while the lock is kept, and drops it unfinished if the lock is lost.
    pub(super) async fn while_locked(
        lock: Option<&mut Lock<'_>>,
        run: &Run<'_>,
        work: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let keeping: OptionFuture<_> = lock.map(|lock| lock.keep(|| run.tally())).into();
        tokio::select! {
            biased;
            Some(lost) = keeping => Err(lost),
            outcome = work => outcome,
        }
    }
}

/// Whether the run will have to watch anything.
fn may_watch(plan: &Plan) -> bool {
    plan.changes.iter().any(|change| {
        change.wait != Wait::None && (change.action == Action::Cascade || !change.object.is_any(kinds::INERT))
    })
}

impl App {
    /// Plans again if planning failed while another run was changing the app, whose half-done work may be the cause.
    pub(super) async fn plan_undisturbed<F>(
        &self,
        patience: Option<Duration>,
        plan: impl Fn(Catalog, Option<Record>) -> F,
    ) -> Result<Operation, Error>
    where
        F: Future<Output = Result<Operation, Error>>,
    {
        let mut expired: Option<String> = None;
        loop {
            let (catalog, record) = tokio::try_join!(self.discover(), self.find_settled_record())?;
            let seen = record.clone();
            let error = match plan(catalog, record).await {
                Ok(operation) => {
                    if patience.is_some() && may_watch(&operation.plan) {
                        self.cluster.prepare_to_watch();
                    }
                    return Ok(operation);
                }
                Err(error) => error,
            };
            let (Some(patience), Ok(current)) = (patience, self.find_record().await) else { return Err(error) };
            match current.as_ref().and_then(|record| Some((record.stored.as_ref()?, record.lock()?))) {
                Some((stored, claim)) if expired.as_deref() != Some(claim) => {
                    self.outlast_holder(stored, patience).await?;
                    expired = Some(claim.to_owned());
                }
                _ if current.as_ref().and_then(Record::version) == seen.as_ref().and_then(Record::version) => {
                    return Err(error);
                }
                _ => {}
            }
        }
    }
}
