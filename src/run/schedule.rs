//! The one loop that owns a run: it starts steps, counts them off, and keeps the deadline.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use petgraph::Direction;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::RunOptions;
use super::context::{Finish, StepError};
use crate::error::{Code, Diagnosis, Failure, Report, Stop};
use crate::event::{Event, Tally};
use crate::plan::graph::{Graph, Node, Phase, Step};
use crate::plan::{Change, Wait};

/// How long a run stands still before it looks for the cause, and the least time until it looks again.
const DIAGNOSIS_DELAY: Duration = Duration::from_secs(2);
const DIAGNOSIS_INTERVAL: Duration = Duration::from_secs(5);
/// How long a run that is ending waits for writes in flight, and for its last diagnosis.
const WIND_DOWN: Duration = Duration::from_secs(3);

/// Does the steps that the schedule starts. A number is the index of a change.
pub(crate) trait Worker: Sync {
    fn perform(&self, step: &Step, unblocked: bool) -> impl Future<Output = Result<Finish, StepError>> + Send;
    /// Whether the change has nothing to wait for.
    fn is_settled(&self, index: usize) -> bool;
    /// Counts the change as done, and tells the caller.
    fn conclude(&self, index: usize);
    fn tally(&self) -> Tally;
    /// What the step of this change, or any step, is waiting for.
    fn obstacle(&self, index: Option<usize>) -> Option<(Code, String)>;
    fn diagnose(&self, stuck: Vec<usize>) -> impl Future<Output = Diagnosis> + Send;
    fn emit(&self, event: Event);
}

/// What a schedule is given.
pub(super) struct Work<'a, W> {
    pub worker: &'a W,
    pub changes: &'a [Change],
    pub graph: &'a Graph,
    pub options: &'a RunOptions,
    /// The caller's request to stop.
    pub cancel: &'a CancellationToken,
    /// Set by the schedule once no write may start.
    pub halt: &'a CancellationToken,
}

struct Schedule<'a, W> {
    work: Work<'a, W>,
    /// For each node, how many of its prerequisites are not done.
    unmet: Vec<usize>,
    /// The nodes whose successors have been told.
    released: BTreeSet<Node>,
    active: BTreeSet<Node>,
    futures: FuturesUnordered<BoxFuture<'a, (Node, Result<Finish, StepError>)>>,
    writes_in_flight: usize,
    failures: Vec<Failure>,
    failed: BTreeSet<usize>,
}

impl<W: Worker> Work<'_, W> {
    /// Runs one phase of the graph to its end, or until it fails, stalls or is cancelled.
    pub async fn execute(self, phase: Phase) -> Result<(), Box<Report>> {
        let graph = self.graph;
        let mut schedule = Schedule {
            work: self,
            unmet: graph
                .node_indices()
                .map(|node| graph.neighbors_directed(node, Direction::Incoming).count())
                .collect(),
            released: graph.node_indices().filter(|node| graph[*node].0 != phase).collect(),
            active: BTreeSet::new(),
            futures: FuturesUnordered::new(),
            writes_in_flight: 0,
            failures: Vec::new(),
            failed: BTreeSet::new(),
        };
        schedule.start(graph.externals(Direction::Incoming).filter(|node| graph[*node].0 == phase).collect());
        let Err(stop) = schedule.drive().await else { return Ok(()) };
        schedule.wind_down().await;
        Err(Box::new(schedule.report(stop).await))
    }
}

impl<'a, W: Worker> Schedule<'a, W> {
    async fn drive(&mut self) -> Result<(), Stop> {
        let Work { worker, options, cancel, halt, .. } = self.work;
        let (mut last_progress, mut next_diagnosis) = (Instant::now(), Instant::now() + DIAGNOSIS_DELAY);
        let mut diagnosing: FuturesUnordered<BoxFuture<'a, Diagnosis>> = FuturesUnordered::new();
        let mut told = Diagnosis::default();
        while !self.futures.is_empty() && !halt.is_cancelled() {
            tokio::select! {
                biased;
                () = cancel.cancelled() => return Err(Stop::Cancelled),
                Some((node, outcome)) = self.futures.next() => {
                    self.finish(node, outcome);
                    (last_progress, next_diagnosis) = (Instant::now(), Instant::now() + DIAGNOSIS_DELAY);
                }
                () = sleep(options.timeout.saturating_sub(last_progress.elapsed())) => return Err(Stop::Timeout(options.timeout)),
                Some(diagnosis) = diagnosing.next() => {
                    let news = diagnosis.without(&told);
                    if !news.is_empty() {
                        worker.emit(Event::Diagnosed(news));
                    }
                    // What holds a deletion up shows in its watch, and seldom changes.
                    let is_deleting = self.active_changes().iter().all(|index| self.work.changes[*index].wait == Wait::Gone);
                    let pause = last_progress.elapsed() * if is_deleting { 6 } else { 1 };
                    (told, next_diagnosis) = (diagnosis, Instant::now() + DIAGNOSIS_INTERVAL.max(pause));
                }
                () = sleep_until(next_diagnosis), if diagnosing.is_empty() => diagnosing.push(worker.diagnose(self.active_changes()).boxed()),
            }
        }
        if self.failures.is_empty() { Ok(()) } else { Err(Stop::Failed) }
    }

    fn step(&self, node: Node) -> &'a Step {
        &self.work.graph[node].1
    }

    /// Starts these steps, and those that follow a step which has nothing to do.
    fn start(&mut self, mut nodes: VecDeque<Node>) {
        let (&Work { worker, halt, .. }, writes_before) = (&self.work, self.writes_in_flight);
        let mut due = Vec::new();
        while let Some(node) = nodes.pop_front() {
            match *self.step(node) {
                Step::Gate(_) => nodes.extend(self.release(node)),
                Step::Wait(index) if worker.is_settled(index) => {
                    worker.conclude(index);
                    nodes.extend(self.release(node));
                }
                // A write that lands as the run ends still has its wait ahead, and the report has to say so.
                Step::Wait(_) if halt.is_cancelled() => _ = self.active.insert(node),
                _ if halt.is_cancelled() => {}
                ref step => {
                    self.writes_in_flight += usize::from(matches!(step, Step::Apply(_)));
                    due.push(node);
                }
            }
        }
        // What sets more off goes first, so that the cascades of workloads run beside the other deletions.
        due.sort_by_cached_key(|node| Reverse(self.work.graph.neighbors(*node).count()));
        due.into_iter().for_each(|node| self.launch(node));
        if self.writes_in_flight > writes_before {
            worker.emit(Event::Applying(self.writes_in_flight - writes_before, worker.tally()));
        }
    }

    fn launch(&mut self, node: Node) {
        self.active.insert(node);
        let (worker, step, unblocked) = (self.work.worker, self.step(node), self.released.contains(&node));
        self.futures.push(async move { (node, worker.perform(step, unblocked).await) }.boxed());
    }

    /// The successors for which this was the last prerequisite.
    fn release(&mut self, node: Node) -> VecDeque<Node> {
        if !self.released.insert(node) {
            return VecDeque::new();
        }
        let is_free = |next: &Node| {
            self.unmet[next.index()] -= 1;
            self.unmet[next.index()] == 0
        };
        self.work.graph.neighbors(node).filter(is_free).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn finish(&mut self, node: Node, outcome: Result<Finish, StepError>) {
        let (&Work { worker, changes, options, halt, .. }, step) = (&self.work, self.step(node));
        let is_write = matches!(step, Step::Apply(_));
        self.writes_in_flight -= usize::from(is_write);
        let (code, message) = match outcome {
            Ok(finish) => {
                self.active.remove(&node);
                match (step, finish) {
                    (Step::Apply(index), _) => worker.emit(Event::Applied(changes[*index].clone())),
                    (Step::Wait(index), Finish::Done) => worker.conclude(*index),
                    _ => {}
                }
                let next = self.release(node);
                if finish == Finish::Unblocked {
                    self.launch(node);
                }
                if is_write && self.writes_in_flight == 0 {
                    worker.emit(Event::Awaiting(self.active.len() + 1, worker.tally()));
                }
                return self.start(next);
            }
            Err(StepError::Halted) => return,
            Err(StepError::Api(error)) => (Code::from(&error), error.message),
            Err(StepError::Failed(code, message)) => (code, message),
        };
        self.active.remove(&node);
        self.failed.extend(step.change());
        let failure = self.describe(step, (code, message));
        worker.emit(Event::Failed(failure.clone()));
        self.failures.push(failure);
        let stops =
            if matches!(step, Step::Wait(_)) { options.stop_on_wait_error } else { options.stop_on_write_error };
        if stops {
            halt.cancel();
        }
    }

    /// Lets the writes that are on their way report, so that no failure and no success is missed.
    async fn wind_down(&mut self) {
        self.work.halt.cancel();
        let deadline = Instant::now() + WIND_DOWN;
        while self.writes_in_flight > 0 {
            let Ok(Some((node, outcome))) = timeout_at(deadline, self.futures.next()).await else { break };
            self.finish(node, outcome);
        }
        while let Some(Some((node, outcome))) = self.futures.next().now_or_never() {
            self.finish(node, outcome);
        }
        self.futures.clear();
    }

    fn active_changes(&self) -> Vec<usize> {
        self.active.iter().filter_map(|node| self.step(*node).change()).collect()
    }

    fn describe(&self, step: &Step, (code, message): (Code, String)) -> Failure {
        let changes = self.work.changes;
        let doing = match step {
            Step::Apply(index) | Step::ApplyEarly(index) => changes[*index].action.as_str().to_owned(),
            Step::Wait(index) => format!("waiting on {}", changes[*index].wait.as_str()),
            Step::Check { .. } | Step::Gate(_) => "checking for collateral".to_owned(),
            Step::Restore(index) => format!("restoring the owners and field managers of {}", changes[*index].object),
            Step::EndHooks(_) => "deleting what hooks have made".to_owned(),
            Step::HandOver => "handing over to the garbage collector".to_owned(),
        };
        let hook = step.change().and_then(|index| changes[index].hook.as_ref());
        let doing = hook.map_or(doing, |hook| format!("running the {} hook", hook.event.as_str()));
        Failure { doing, object: step.change().map(|index| changes[index].object.clone()), code, message }
    }

    async fn report(self, stop: Stop) -> Report {
        let Work { worker, changes, graph, .. } = self.work;
        let unfinished = self.active.iter().map(|node| self.step(*node)).map(|step| {
            let silence =
                if matches!(step, Step::Wait(_)) { "written, and not yet seen to finish" } else { "no reply yet" };
            let obstacle = match step {
                Step::EndHooks(hooks) => hooks.iter().find_map(|index| worker.obstacle(Some(*index))),
                _ => worker.obstacle(step.change()),
            };
            self.describe(step, obstacle.unwrap_or((Code::Timeout, silence.to_owned())))
        });
        let never_started =
            graph.node_indices().filter(|node| !self.released.contains(node) && !self.active.contains(node));
        let untouched = never_started.filter_map(|node| match *self.step(node) {
            Step::Apply(index) if !self.failed.contains(&index) && changes[index].cause().is_none() => {
                Some(changes[index].object.clone())
            }
            _ => None,
        });
        let (unfinished, untouched) = (unfinished.collect(), untouched.collect());
        let stuck = self.failed.iter().copied().chain(self.active_changes()).collect();
        let diagnosis = timeout(WIND_DOWN, worker.diagnose(stuck)).await.unwrap_or_default();
        Report { stop, failures: self.failures, unfinished, untouched, diagnosis }
    }
}
