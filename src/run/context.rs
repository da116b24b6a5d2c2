//! What the steps of one run share, and how a write is retried.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::RunOptions;
use crate::cluster::{Cluster, Guard, Mode, Query, Retry, Watches};
use crate::error::Code;
use crate::event::Event;
use crate::object::{ApiError, ApiErrorKind, GroupKind, Object, ObjectId, Resource};
use crate::observe::Observer;
use crate::plan::backup::Backup;
use crate::plan::{Change, Plan};
use crate::store::{Journal, Store};

/// After this many conflicts an object counts as ever changing, and only its UID guards the write.
pub(super) const CONFLICTS_TOLERATED: usize = 3;

/// How long a write that needs an exact guard is tried again on an object that keeps changing.
const CONFLICT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn guard_for(live: &Object, conflicts: usize) -> Guard<'_> {
    if conflicts < CONFLICTS_TOLERATED { Guard::Unchanged(live) } else { Guard::Same(live) }
}

/// How long the look that planning took can stand in for a second one.
const SURVEY_LIFETIME: Duration = Duration::from_secs(1);

/// How far a step got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finish {
    Done,
    /// What follows may start, while the wait goes on.
    Unblocked,
}

/// Why a step ended without success.
#[derive(Debug)]
pub(crate) enum StepError {
    Api(ApiError),
    Failed(Code, String),
    /// The run is ending, so the step did not try.
    Halted,
}

impl From<ApiError> for StepError {
    fn from(error: ApiError) -> Self {
        Self::Api(error)
    }
}

/// What is known about one change so far.
#[derive(Default)]
pub(super) struct Progress {
    /// The object as last seen, while its wait still needs it.
    pub seen: Option<Object>,
    /// Its write has been made.
    pub applied: bool,
    /// There is nothing left to wait for.
    pub settled: bool,
    /// It was to be deleted, and stays after all.
    pub spared: bool,
    /// What the step is waiting for or retrying.
    pub obstacle: Option<(Code, String)>,
    /// Where to follow an object that does not have the app's label.
    pub query: Option<Query>,
}

pub(super) struct BackupFile<'a> {
    pub path: PathBuf,
    pub contents: Backup<'a>,
    pub is_saved: bool,
}

pub(crate) struct Run<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) store: &'a Store,
    pub(super) plan: &'a Plan,
    pub(super) options: &'a RunOptions,
    pub(super) watches: Watches,
    /// Once set, no write starts.
    pub(super) halt: CancellationToken,
    writers: Semaphore,
    progress: Vec<Mutex<Progress>>,
    /// Set when the change's object is gone, or spared.
    pub(super) gone: Vec<CancellationToken>,
    /// The change that deletes each UID.
    pub(super) deletions: HashMap<&'a str, usize>,
    /// How many objects of each kind the plan deletes in each namespace.
    pub(super) deletion_counts: HashMap<(&'a GroupKind, &'a str), usize>,
    pub(super) done: AtomicUsize,
    /// When planning looked for collateral. `None` once a change has been made, which may itself bring some about.
    surveyed: Mutex<Option<Instant>>,
    /// The kinds whose planned version is no longer served.
    pub(super) moved: Mutex<HashMap<GroupKind, Arc<Resource>>>,
    pub(super) backup: Mutex<Option<BackupFile<'a>>>,
    pub(super) journal: Mutex<Option<Journal>>,
    /// The tokens of the hooks that have succeeded, and the UIDs of those that have been deleted since.
    pub(super) succeeded: Mutex<BTreeSet<String>>,
    pub(super) discarded: Mutex<HashSet<String>>,
    warned: Mutex<HashSet<String>>,
}

impl<'a> Run<'a> {
    pub fn new(store: &'a Store, plan: &'a Plan, options: &'a RunOptions, surveyed: Instant) -> Self {
        let deletions =
            plan.changes.iter().zip(0..).filter_map(|(change, index)| Some((change.deleted()?.uid(), index)));
        let run = Self {
            cluster: &store.cluster,
            store,
            plan,
            options,
            watches: Watches::new(&store.cluster),
            halt: CancellationToken::new(),
            writers: Semaphore::new(options.concurrency.clamp(1, Semaphore::MAX_PERMITS)),
            progress: plan.changes.iter().map(|_| Mutex::default()).collect(),
            gone: plan.changes.iter().map(|_| CancellationToken::new()).collect(),
            deletions: deletions.collect(),
            deletion_counts: plan
                .changes
                .iter()
                .filter_map(Change::deleted)
                .counts_by(|one| (one.kind(), one.namespace())),
            done: AtomicUsize::new(0),
            surveyed: Mutex::new(options.just_planned.then_some(surveyed)),
            moved: Mutex::default(),
            backup: Mutex::default(),
            journal: Mutex::default(),
            succeeded: Mutex::default(),
            discarded: Mutex::default(),
            warned: Mutex::new(plan.warnings.iter().cloned().collect()),
        };
        run.prepare_watches();
        run
    }

    /// The UIDs that the plan deletes, less those that turned out to be someone else's.
    pub(super) fn approved(&self) -> HashSet<&'a str> {
        self.deletions.iter().filter(|(_, index)| !self.progress(**index).spared).map(|(uid, _)| *uid).collect()
    }

    pub(super) async fn find(&self, id: &ObjectId) -> Result<Option<Object>, ApiError> {
        let Some(resource) = self.plan.catalog.preferred(&id.kind) else { return Ok(None) };
        self.cluster.get(resource, id).await
    }

    pub(super) fn is_survey_stale(&self) -> bool {
        self.surveyed.lock().is_none_or(|time| time.elapsed() > SURVEY_LIFETIME)
    }

    pub(super) fn mark_applied(&self, index: usize) {
        *self.surveyed.lock() = None;
        let mut progress = self.progress(index);
        (progress.applied, progress.obstacle) = (true, None);
    }

    pub(super) fn change(&self, index: usize) -> &'a Change {
        &self.plan.changes[index]
    }

    pub(super) fn progress(&self, index: usize) -> MutexGuard<'_, Progress> {
        self.progress[index].lock()
    }

    pub(super) fn observer(&self) -> Observer {
        Observer::new(self.store, self.plan.catalog.clone(), &self.plan.inventory)
    }

    pub(super) fn warn(&self, warning: String) {
        if self.warned.lock().insert(warning.clone()) {
            self.store.events.emit(Event::Warning(warning));
        }
    }

    pub(super) fn resource(&self, object: &Object) -> Result<Arc<Resource>, ApiError> {
        let resource = self.moved.lock().get(object.kind()).or(self.plan.catalog.nearest(object)).cloned();
        resource.ok_or_else(|| {
            ApiError::new(ApiErrorKind::Unavailable, format!("the cluster does not serve {} yet", object.kind()))
        })
    }

    /// Reads the object, and merges into that very state of it what `patch` makes of that, if anything.
    pub(super) async fn amend(
        &self,
        object: &Object,
        patch: impl Fn(&Object) -> Option<Value>,
    ) -> Result<(), ApiError> {
        let resource = &*self.resource(object)?;
        let attempt = || async {
            let Some(live) = self.cluster.get(resource, object.id()).await? else { return Ok(()) };
            let Some(patch) = patch(&live) else { return Ok(()) };
            self.cluster.merge(resource, &live, patch, Guard::Unchanged(&live), Mode::Real).await.map(drop)
        };
        Retry::within(CONFLICT_PATIENCE).run(attempt, ApiError::is_stale).await
    }

    /// Notes what a step is held up by. Returns whether that is news.
    pub(super) fn note(&self, index: usize, code: Code, message: &str) -> bool {
        let obstacle = Some((code, message.to_owned()));
        std::mem::replace(&mut self.progress(index).obstacle, obstacle.clone()) != obstacle
    }

    /// Repeats `attempt` while it fails with a transient error, up to the deadline. Each attempt counts as one write.
    pub(super) async fn retry<T, F>(&self, index: Option<usize>, attempt: impl Fn() -> F) -> Result<T, StepError>
    where
        F: Future<Output = Result<T, StepError>>,
    {
        let is_transient = |error: &StepError| matches!(error, StepError::Api(error) if error.is_transient());
        let attempt = || async {
            let turn = self.writers.acquire().await;
            if self.halt.is_cancelled() {
                return Err(StepError::Halted);
            }
            // Boxed here, so that the thousands of steps that only queue stay small.
            let outcome = Box::pin(attempt()).await;
            drop(turn);
            if let Err(StepError::Api(error)) = &outcome
                && error.is_transient()
            {
                match index {
                    Some(index) if self.note(index, error.into(), &error.message) => {
                        self.store.events.emit(Event::Retrying(self.change(index).clone(), error.message.clone()));
                    }
                    Some(_) => {}
                    None => self.warn(format!("trying again after: {}", error.message)),
                }
                Box::pin(self.clear_own_webhook(error)).await;
            }
            outcome
        };
        Retry::within(self.options.retry_timeout).run(attempt, is_transient).await
    }
}
