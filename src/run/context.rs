//! What the steps of one run share, and how a write is retried.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Code, Event, Listener, RunOptions, Tally};
use crate::cluster::{ApiError, ApiErrorKind, Backoff, Cluster, Query, Watches};
use crate::object::{Catalog, GroupKind, Object, Resource};
use crate::plan::fallout::Subject;
use crate::plan::{Change, Plan};

/// How long the look that planning took can stand in for a second one.
const SURVEY_LIFETIME: Duration = Duration::from_secs(1);

/// Why a step ended without success.
#[derive(Debug)]
pub(super) enum Setback {
    Api(ApiError),
    Failed(Code, String),
    /// The run is ending, so the step did not try.
    Halted,
}

impl Setback {
    pub fn explain(self) -> (Code, String) {
        match self {
            Self::Api(error) => (Code::from(&error), error.message),
            Self::Failed(code, message) => (code, message),
            Self::Halted => (Code::Cancelled, "interrupted".to_owned()),
        }
    }
}

impl From<ApiError> for Setback {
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

pub(crate) struct Run<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) catalog: &'a Catalog,
    pub(super) plan: &'a Plan,
    pub(super) subject: Subject<'a>,
    pub(super) options: &'a RunOptions,
    listener: &'a Listener,
    pub(super) watches: Watches,
    /// Once set, no write starts.
    pub(super) halt: CancellationToken,
    writers: Semaphore,
    progress: Vec<Mutex<Progress>>,
    /// Set when the change's object is gone, or spared.
    pub(super) departed: Vec<CancellationToken>,
    /// The change that ends each doomed UID.
    pub(super) doomed: HashMap<&'a str, usize>,
    pub(super) done: AtomicUsize,
    /// When planning looked for collateral. `None` once a change has been made, which may itself bring some about.
    surveyed: Mutex<Option<Instant>>,
    /// The kinds whose planned version is no longer served.
    pub(super) moved: Mutex<HashMap<GroupKind, Arc<Resource>>>,
    warned: Mutex<HashSet<String>>,
}

impl<'a> Run<'a> {
    pub fn new(
        cluster: &'a Cluster,
        catalog: &'a Catalog,
        plan: &'a Plan,
        subject: Subject<'a>,
        options: &'a RunOptions,
        listener: &'a Listener,
        surveyed: Instant,
    ) -> Self {
        let run = Self {
            cluster,
            catalog,
            plan,
            subject,
            options,
            listener,
            watches: Watches::new(cluster),
            halt: CancellationToken::new(),
            writers: Semaphore::new(options.concurrency.clamp(1, Semaphore::MAX_PERMITS)),
            progress: plan.changes.iter().map(|_| Mutex::default()).collect(),
            departed: plan.changes.iter().map(|_| CancellationToken::new()).collect(),
            doomed: plan
                .changes
                .iter()
                .enumerate()
                .filter_map(|(index, change)| Some((change.doomed()?.uid(), index)))
                .collect(),
            done: AtomicUsize::new(0),
            surveyed: Mutex::new(options.just_planned.then_some(surveyed)),
            moved: Mutex::default(),
            warned: Mutex::new(plan.warnings.iter().cloned().collect()),
        };
        run.prepare_watches();
        run
    }

    pub fn tally(&self) -> Tally {
        Tally { done: self.done.load(Ordering::Relaxed), total: self.plan.changes.len() }
    }

    /// The UIDs that the plan deletes, less those that turned out to be someone else's.
    pub fn approved(&self) -> HashSet<&'a str> {
        self.doomed.iter().filter(|(_, index)| !self.progress(**index).spared).map(|(uid, _)| *uid).collect()
    }

    /// Whether the server has accepted the deletion of this planned object.
    pub fn has_deleted(&self, object: &Object) -> bool {
        self.doomed.get(object.uid()).is_some_and(|index| self.progress(*index).applied)
    }

    pub(super) fn is_survey_stale(&self) -> bool {
        let surveyed = *self.surveyed.lock().unwrap_or_else(PoisonError::into_inner);
        surveyed.is_none_or(|time| time.elapsed() > SURVEY_LIFETIME)
    }

    pub(super) fn mark_applied(&self, index: usize) {
        *self.surveyed.lock().unwrap_or_else(PoisonError::into_inner) = None;
        let mut progress = self.progress(index);
        (progress.applied, progress.obstacle) = (true, None);
    }

    pub(super) fn change(&self, index: usize) -> &'a Change {
        &self.plan.changes[index]
    }

    pub(super) fn progress(&self, index: usize) -> MutexGuard<'_, Progress> {
        self.progress[index].lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn emit(&self, event: &Event<'_>) {
        (self.listener)(event);
    }

    pub(super) fn warn(&self, warning: String) {
        if self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.clone()) {
            self.emit(&Event::Warning(&warning));
        }
    }

    pub(super) fn resource(&self, object: &Object) -> Result<Arc<Resource>, ApiError> {
        let moved = self.moved.lock().unwrap_or_else(PoisonError::into_inner);
        let resource = moved
            .get(object.kind())
            .or(self.catalog.resource_of(object))
            .or(self.catalog.preferred(object.kind()))
            .cloned();
        resource.ok_or_else(|| {
            ApiError::new(ApiErrorKind::Unavailable, format!("the cluster does not serve {} yet", object.kind()))
        })
    }

    /// Notes what a step is held up by. Returns whether that is news.
    pub(super) fn note(&self, index: usize, code: Code, message: &str) -> bool {
        let obstacle = Some((code, message.to_owned()));
        std::mem::replace(&mut self.progress(index).obstacle, obstacle.clone()) != obstacle
    }

    /// Repeats `attempt` while it fails for a passing reason, up to the deadline. Each attempt counts as one write.
    pub(super) async fn persist<T, F>(&self, index: Option<usize>, mut attempt: impl FnMut() -> F) -> Result<T, Setback>
    where
        F: Future<Output = Result<T, Setback>>,
    {
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let turn = self.writers.acquire().await;
            if self.halt.is_cancelled() {
                return Err(Setback::Halted);
            }
            // Boxed here, so that the thousands of steps that only queue stay small.
            let error = match Box::pin(attempt()).await {
                Err(Setback::Api(error)) if error.is_passing() && started.elapsed() < self.options.retry_timeout => {
                    error
                }
                outcome => return outcome,
            };
            drop(turn);
            if let Some(index) = index.filter(|index| self.note(*index, Code::from(&error), &error.message)) {
                self.emit(&Event::Retrying(self.change(index), &error.message));
            }
            Box::pin(self.clear_own_webhook(&error)).await;
            self.halt.run_until_cancelled(backoff.pause()).await;
        }
    }
}
