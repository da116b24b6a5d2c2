//! A plan that can be run, and the loop that plans again when the cluster has moved on.

use futures::future::OptionFuture;
use tokio::time::Instant;

use super::App;
use super::rollback::{rollback_after, spare_refused, with_way_round};
use super::transaction::Transaction;
use crate::cluster::Retry;
use crate::error::Error;
use crate::event::Event;
use crate::object::{ApiError, is_label, kinds};
use crate::observe::Observer;
use crate::plan::{Change, Plan, Planner, Question, Request, Wait};
use crate::run::RunOptions;
use crate::setting::{BACKUP, FROM_HELM, MESSAGE};
use crate::store::{Basis, Lock, Record, Revisions, Store};

/// How often a run starts over because objects changed under it. Queueing behind other runs does not count.
const RESTARTS: usize = 3;
/// It is stored in an annotation.
const LONGEST_MESSAGE: usize = 10_000;

/// A planned deploy or delete. Nothing has been written yet.
pub struct Operation {
    app: App,
    request: Request,
    pub(super) plan: Plan,
    /// As planning saw it. `None` for a `label:` app, and for a delete without a record.
    record: Option<Record>,
    revisions: Result<Revisions, ApiError>,
    /// When planning began to look at what its deletions would take along.
    pub(super) surveyed: Instant,
    /// What is left of the time and the restarts for planning again, if this plan comes of that.
    replans: Option<(Retry, usize)>,
}

impl Operation {
    /// Plans again if planning failed while another run was changing the app, whose half-done work may be the cause.
    pub(super) async fn plan_for(app: &App, request: Request) -> Result<Self, Error> {
        let store = &app.0;
        let patience = request.deploy().filter(|options| !options.preview).map(|options| options.lock_timeout);
        let (mut retry, mut expired) = (Retry::within(patience.unwrap_or_default()), None);
        let outcome = loop {
            let observer = Observer::load_for(store, &request).await?;
            let own = observer.record.as_ref().filter(|record| record.app_name() == store.name);
            let seen = own.and_then(|record| record.stored.clone());
            let error = match Box::pin(Self::plan_once(app, &request, observer)).await {
                Ok(operation) => break Ok(operation),
                Err(error) => error,
            };
            let (Some(patience), Ok(current)) = (patience, store.find_record().await) else { break Err(error) };
            let lock = current.as_ref().and_then(Record::lock).map(str::to_owned);
            let current = current.and_then(|record| record.stored);
            if let Some(locked) = current.as_ref().filter(|_| lock.is_some() && lock != expired) {
                store.await_unlocked(locked, patience).await?;
                expired = lock;
            } else if current.as_ref().map(Record::run_state) == seen.as_ref().map(Record::run_state) {
                break Err(error);
            }
            if !retry.pause().await {
                break Err(error);
            }
        };
        store.events.flush().await;
        outcome
    }

    /// Observes, and then answers the planner until it has a plan.
    pub(super) async fn plan_once(app: &App, request: &Request, mut observer: Observer) -> Result<Self, Error> {
        let app = App(store_to_act_on(&app.0, request, observer.record.as_ref())?);
        observer.store = app.0.clone();
        let (recalled, warnings) = app.recall(request, &mut observer).await?.unzip();
        let mut planner = observer.planner(recalled.as_ref().unwrap_or(request)).await?;
        // A deploy that needs a dry run is about to make a revision, which names the caller.
        let revises = observer.record.is_some()
            && request.deploy().is_some_and(|options| !options.preview && options.revision_limit > 0);
        let planned =
            observer.serve(&mut planner, Vec::from_iter(revises.then_some(Question::Caller)), Planner::plan).await;
        planner.discard();
        let mut plan = planned.map_err(|error| {
            if recalled.is_some() && request.deploy().is_some() { with_way_round(error) } else { error }
        })?;
        plan.warnings.extend(warnings.into_iter().flatten().chain(label_changes(request, observer.record.as_ref())));
        let needs_watch = |change: &Change| {
            change.wait != Wait::None && (change.is_cascade() || !change.object.is_any(kinds::METADATA_ONLY))
        };
        if request.deploy().is_some_and(|options| !options.preview) && plan.changes.iter().any(needs_watch) {
            app.0.cluster.prepare_to_watch();
        }
        let surveyed = observer.began;
        let (record, revisions) = (observer.record, observer.revisions.unwrap_or(Ok(Revisions::default())));
        let mut operation = Self { app, request: request.clone(), plan, record, revisions, surveyed, replans: None };
        if operation.finds_nothing() {
            operation.plan.warnings.extend(operation.app.lookalikes().await);
        }
        match request.delete().and_then(|options| options.backup.as_ref()) {
            Some(path) if !operation.finds_nothing() && path.symlink_metadata().is_ok() => Err(Error::Usage(format!(
                "The backup {} already exists: name another file, or drop {BACKUP} to finish an earlier delete",
                path.display()
            ))),
            _ => Ok(operation),
        }
    }

    /// The same for `app`, which has a listener now.
    #[cfg(feature = "cli")]
    pub(super) fn reporting_to(self, app: App) -> Self {
        Self { app, ..self }
    }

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
        self.request.delete().is_some() && !self.plan.app.is_being_deleted
    }

    /// Whether it is a delete of an app that has neither a record nor objects.
    pub fn finds_nothing(&self) -> bool {
        self.plan.app.is_being_deleted
            && self.plan.is_empty()
            && (self.app.is_unknown(&self.plan.app) || self.is_of_files())
    }

    pub(crate) fn is_of_files(&self) -> bool {
        matches!(self.app.0.basis, Basis::Files(_))
    }

    /// Carries the plan out, and nothing that it does not show. After a conflict it plans again, and goes on if the new
    /// plan is the same.
    ///
    /// # Errors
    /// Those of [`Plan::check`], and [`Error::Overtaken`] if the new plan differs. After any error,
    /// planning and running again finishes the job.
    pub async fn run(&self, options: &RunOptions) -> Result<(), Error> {
        self.run_or_replan(options).await?.map_or(Ok(()), |_| Err(Error::Overtaken))
    }

    /// As [`run`](Self::run), but returns a new plan that differs, for the caller to look at and run in the same way.
    /// All of them share one deadline, which is [`RunOptions::timeout`] from the first conflict.
    ///
    /// # Errors
    /// As [`run`](Self::run), where [`Error::Locked`] can also mean that other runs came between until the deadline.
    pub async fn run_or_replan(&self, options: &RunOptions) -> Result<Option<Self>, Error> {
        let outcome = Box::pin(self.run_while_approved(options)).await;
        self.app.0.events.flush().await;
        outcome
    }

    async fn run_while_approved(&self, options: &RunOptions) -> Result<Option<Self>, Error> {
        self.plan.check()?;
        let store = &self.app.0;
        let (mut retry, mut restarts) = self.replans.unwrap_or((Retry::within(options.timeout), RESTARTS));
        let (mut latest, mut has_started) = (None, false);
        loop {
            let error = match latest.as_ref().unwrap_or(self).run_once(options).await {
                Err(error) if error.calls_for_new_plan() => error,
                outcome => return outcome.map(|()| None),
            };
            let cause = match &error {
                Error::Overtaken => "Another run changed the app",
                // The backup is of the plan that it was written for.
                _ if restarts == 0 || self.request.delete().is_some_and(|options| options.backup.is_some()) => {
                    return Err(error);
                }
                _ => {
                    (restarts, has_started) = (restarts - 1, true);
                    "An object changed after the plan was made"
                }
            };
            if !retry.pause().await {
                return Err(if matches!(error, Error::Overtaken) {
                    Error::Locked("one run after another".into())
                } else {
                    error
                });
            }
            store.events.emit(Event::Replanning(cause.to_owned()));
            let next = store.cancel.run_until_cancelled(Self::plan_for(&self.app, self.request.clone())).await;
            let next = Self { replans: Some((retry, restarts)), ..next.unwrap_or(Err(Error::Cancelled))? };
            if !next.plan.is_covered_by(&self.plan, has_started) {
                return Ok(Some(next));
            }
            latest = Some(next);
        }
    }

    async fn run_once(&self, options: &RunOptions) -> Result<(), Error> {
        let mut lock = None;
        match (self.transaction().run(&mut lock, options).await, lock) {
            (Err(failure), Some(lock)) => Err(Box::pin(self.roll_back(failure, lock, options)).await),
            (outcome, _) => outcome,
        }
    }

    /// Goes back to the last successful revision, under the lock of the deploy that failed.
    async fn roll_back(&self, failure: Error, mut lock: Lock, options: &RunOptions) -> Error {
        let (store, mut request) = (&self.app.0, rollback_after(&self.request, &self.plan));
        let plan = async {
            loop {
                let rollback = Self::plan_once(&self.app, &request, Observer::load_for(store, &request).await?).await?;
                if !spare_refused(&mut request, &rollback.plan) {
                    return rollback.plan.check().map(|()| rollback);
                }
            }
        };
        let planned = lock
            .hold(|| 0, async { store.cancel.run_until_cancelled(plan).await.unwrap_or(Err(Error::Cancelled)) })
            .await;
        let mut lock = Some(lock);
        let rollback = async {
            let rollback = planned?;
            let (number, spared) = (
                rollback.plan.rollback_to.unwrap_or_default(),
                request.deploy().into_iter().flat_map(|options| &options.except),
            );
            store.events.emit(Event::RollingBack(number, rollback.plan.changes.clone()));
            let spared =
                spared.map(|name| format!("{name} is left as it is, since going back could lose what was not shown"));
            rollback
                .plan
                .warnings
                .iter()
                .cloned()
                .chain(spared)
                .for_each(|warning| store.events.emit(Event::Warning(warning)));
            rollback.transaction().run(&mut lock, options).await.map(|()| number)
        };
        let rollback = rollback.await.map_err(Box::new);
        let _ = OptionFuture::from(lock.map(Lock::release)).await;
        Error::RolledBack { failure: Box::new(failure), rollback }
    }

    pub(super) fn transaction(&self) -> Transaction<'_> {
        let Self { app, request, plan, record, revisions, surveyed, .. } = self;
        Transaction { app, request, plan, record: record.as_ref(), revisions: revisions.as_ref(), surveyed: *surveyed }
    }

    /// The record's `spec`, as kapp's metadata file has it. A `label:` app has none.
    ///
    /// # Errors
    /// If the record cannot be read.
    pub async fn stored_metadata(&self) -> Result<Option<String>, Error> {
        let planned = || self.transaction().announced_record().filter(|_| self.request.deploy().is_some());
        Ok(self.app.stored_metadata().await?.or_else(|| serde_json::to_string(&planned()?.spec).ok()))
    }
}

/// Labels decide which deletes of many apps take this one.
fn label_changes(request: &Request, record: Option<&Record>) -> Vec<String> {
    let Some((options, stored)) = request.deploy().zip(record.and_then(|record| record.stored.as_ref())) else {
        return Vec::new();
    };
    let describe = |(key, value): (&String, &String)| match stored.label(key) {
        None => Some(format!("the app gets the label {key}={value}")),
        Some(old) => (old != value).then(|| format!("the app's label {key} changes from '{old}' to '{value}'")),
    };
    options.record_labels.iter().filter_map(describe).collect()
}

/// A deploy moves the record of the previous name to its own, where a delete acts on that app as it is.
fn store_to_act_on(store: &Store, request: &Request, record: Option<&Record>) -> Result<Store, Error> {
    let store = match (request, record) {
        (Request::Delete(_), Some(record)) => store.sibling(record.app_name(), &store.namespace)?,
        (Request::Deploy(_, options), _)
            if matches!(store.basis, Basis::Release(_) | Basis::Files(_)) && options.recalls.is_none() =>
        {
            return Err(Error::Usage(format!(
                "{} cannot be deployed to. To take a release over, name an app and pass {FROM_HELM} RELEASE",
                store.sort()
            )));
        }
        (Request::Deploy(..), _) if matches!(&store.basis, Basis::Label(selector) if selector.as_pair().is_none()) => {
            return Err(Error::Usage(format!(
                "Deploying to '{}' needs exactly one label, as in label:key=value",
                store.name
            )));
        }
        (Request::Deploy(_, options), _) if !store.is_named() && !options.message.is_empty() => {
            return Err(Error::Usage(format!("A label: app has no revisions to keep {MESSAGE} in: name an app")));
        }
        (Request::Deploy(_, options), _) if options.message.chars().count() > LONGEST_MESSAGE => {
            return Err(Error::Usage(format!("{MESSAGE} has more than {LONGEST_MESSAGE} characters: shorten it")));
        }
        _ => store.clone(),
    };
    let mut labels = request.deploy().into_iter().flat_map(|options| &options.record_labels);
    if let Some((key, value)) = labels.find(|(key, value)| !is_label(key, value)) {
        return Err(Error::Usage(format!(
            "'{key}={value}' cannot be a label of the app: use up to 63 letters, digits, '-', '_' and '.' on each side"
        )));
    }
    if record.is_some_and(|record| !store.selection.takes_record(record)) {
        return Err(Error::NotSelected);
    }
    match record.filter(|record| record.app_name() == store.name).and_then(|record| record.renaming_to.as_ref()) {
        Some(target) => {
            Err(Error::Record(format!("App {store} is being renamed to {target}: run the rename again to finish it")))
        }
        None => Ok(store),
    }
}
