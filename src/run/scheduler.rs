//! The one loop that owns a run: it starts steps, counts them off, and keeps the deadline.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use petgraph::Direction;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::context::Setback;
use super::diagnose::diagnose;
use super::step::Finish;
use super::{Code, Diagnosis, Event, Failure, Report, Run, Stop};
use crate::object::Object;
use crate::plan::Action;
use crate::plan::graph::{Graph, Node, Step};

/// How long a run stands still before it looks for the cause, and how often it looks again.
const DIAGNOSIS_DELAY: Duration = Duration::from_secs(2);
const DIAGNOSIS_INTERVAL: Duration = Duration::from_secs(5);
/// How long a run that is ending waits for writes in flight, and for its last diagnosis.
const WIND_DOWN: Duration = Duration::from_secs(3);

struct Schedule<'r, 'a> {
    run: &'r Run<'a>,
    graph: &'r Graph,
    /// For each node, how many of its prerequisites are not done.
    unmet: Vec<usize>,
    /// The nodes whose successors have been told.
    released: BTreeSet<Node>,
    active: BTreeSet<Node>,
    futures: FuturesUnordered<BoxFuture<'r, (Node, Result<Finish, Setback>)>>,
    writes_in_flight: usize,
    failures: Vec<Failure>,
    failed: BTreeSet<usize>,
}

impl Run<'_> {
    /// Runs the graph to its end, or until it fails, stalls or is cancelled.
    pub async fn execute(&self, graph: &Graph, cancel: &CancellationToken) -> Result<(), Box<Report>> {
        let mut schedule = Schedule {
            run: self,
            graph,
            unmet: graph
                .node_indices()
                .map(|node| graph.neighbors_directed(node, Direction::Incoming).count())
                .collect(),
            released: BTreeSet::new(),
            active: BTreeSet::new(),
            futures: FuturesUnordered::new(),
            writes_in_flight: 0,
            failures: Vec::new(),
            failed: BTreeSet::new(),
        };
        schedule.start(graph.externals(Direction::Incoming).collect());
        let stop = schedule.drive(cancel).await;
        if stop == Stop::Failure && schedule.failures.is_empty() {
            return Ok(());
        }
        schedule.wind_down().await;
        Err(Box::new(schedule.report(stop).await))
    }

    async fn diagnosis(&self, stuck: Vec<usize>) -> Diagnosis {
        let last_seen =
            |index: usize| self.progress(index).seen.clone().unwrap_or_else(|| self.change(index).object.clone());
        let is_woken = |object: &Object| {
            self.plan.changes.iter().any(|change| change.action == Action::Wake && change.object.uid() == object.uid())
        };
        let members: Vec<Object> = self
            .plan
            .own_changes()
            .filter_map(|change| change.doomed())
            .filter(|live| live.spec()["replicas"] == 0 && !is_woken(live))
            .cloned()
            .collect();
        diagnose(self.cluster, self.catalog, &stuck.into_iter().map(last_seen).collect::<Vec<_>>(), &members).await
    }
}

impl<'r> Schedule<'r, '_> {
    /// Returns `Stop::Failure` also when the graph has simply run out.
    async fn drive(&mut self, cancel: &CancellationToken) -> Stop {
        let run = self.run;
        let (mut last_progress, mut next_diagnosis) = (Instant::now(), Instant::now() + DIAGNOSIS_DELAY);
        let mut diagnosing: FuturesUnordered<BoxFuture<'r, Diagnosis>> = FuturesUnordered::new();
        let mut told = Diagnosis::default();
        while !self.futures.is_empty() && !run.halt.is_cancelled() {
            tokio::select! {
                biased;
                () = cancel.cancelled() => return Stop::Cancelled,
                Some((node, outcome)) = self.futures.next() => {
                    self.finish(node, outcome);
                    (last_progress, next_diagnosis) = (Instant::now(), Instant::now() + DIAGNOSIS_DELAY);
                }
                () = sleep(run.options.timeout.saturating_sub(last_progress.elapsed())) => return Stop::Timeout(run.options.timeout),
                Some(diagnosis) = diagnosing.next() => {
                    let news = diagnosis.without(&told);
                    if !news.is_empty() {
                        run.emit(&Event::Diagnosed(&news));
                    }
                    (told, next_diagnosis) = (diagnosis, Instant::now() + DIAGNOSIS_INTERVAL);
                }
                () = sleep_until(next_diagnosis), if diagnosing.is_empty() => diagnosing.push(run.diagnosis(self.active_changes()).boxed()),
            }
        }
        Stop::Failure
    }

    fn start(&mut self, mut nodes: VecDeque<Node>) {
        let writes_before = self.writes_in_flight;
        while let Some(node) = nodes.pop_front() {
            match self.graph[node] {
                Step::Gate(_) => nodes.extend(self.release(node)),
                Step::Wait(index) if self.run.is_settled(index) => {
                    self.conclude(index);
                    nodes.extend(self.release(node));
                }
                // A write that lands as the run ends still has its wait ahead, and the report has to say so.
                Step::Wait(index) if self.run.halt.is_cancelled() => {
                    self.run.note(index, Code::Cancelled, "written, and not yet seen to finish");
                    self.active.insert(node);
                }
                _ if self.run.halt.is_cancelled() => {}
                Step::Apply(_) => {
                    self.writes_in_flight += 1;
                    self.launch(node);
                }
                _ => self.launch(node),
            }
        }
        if self.writes_in_flight > writes_before {
            self.run.emit(&Event::Applying(self.writes_in_flight - writes_before, self.run.tally()));
        }
    }

    fn launch(&mut self, node: Node) {
        self.active.insert(node);
        let (run, step, unblocked) = (self.run, &self.graph[node], self.released.contains(&node));
        self.futures.push(async move { (node, run.perform(step, unblocked).await) }.boxed());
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
        self.graph.neighbors(node).filter(is_free).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn conclude(&self, index: usize) {
        self.run.departed[index].cancel();
        self.run.progress(index).seen = None;
        self.run.done.fetch_add(1, Ordering::Relaxed);
        self.run.emit(&Event::Done(self.run.change(index), self.run.tally()));
    }

    fn finish(&mut self, node: Node, outcome: Result<Finish, Setback>) {
        let (run, step) = (self.run, &self.graph[node]);
        let is_write = matches!(step, Step::Apply(_));
        self.writes_in_flight -= usize::from(is_write);
        let (code, message) = match outcome {
            Ok(finish) => {
                self.active.remove(&node);
                match (step, finish) {
                    (Step::Apply(index), _) => {
                        run.mark_applied(*index);
                        run.emit(&Event::Applied(run.change(*index)));
                    }
                    (Step::Wait(index), Finish::Done) => self.conclude(*index),
                    _ => {}
                }
                let next = self.release(node);
                if finish == Finish::Unblocked {
                    self.launch(node);
                }
                if is_write && self.writes_in_flight == 0 {
                    run.emit(&Event::Awaiting(self.active.len() + 1, run.tally()));
                }
                self.start(next);
                return;
            }
            Err(Setback::Halted) => return,
            Err(setback) => setback.explain(),
        };
        self.active.remove(&node);
        self.failed.extend(change_of(step));
        let failure = self.describe(step, code, message);
        run.emit(&Event::Failed(&failure));
        self.failures.push(failure);
        let is_wait = matches!(step, Step::Wait(_));
        let stops = if is_wait { run.options.stop_on_wait_error } else { run.options.stop_on_write_error };
        if stops {
            run.halt.cancel();
        }
    }

    /// Lets the writes that are on their way report, so that no failure and no success is missed.
    async fn wind_down(&mut self) {
        self.run.halt.cancel();
        let deadline = Instant::now() + WIND_DOWN;
        while self.writes_in_flight > 0 {
            let Ok(Some((node, outcome))) = tokio::time::timeout_at(deadline, self.futures.next()).await else { break };
            self.finish(node, outcome);
        }
        while let Some(Some((node, outcome))) = self.futures.next().now_or_never() {
            self.finish(node, outcome);
        }
        self.futures.clear();
    }

    fn active_changes(&self) -> Vec<usize> {
        self.active.iter().filter_map(|node| change_of(&self.graph[*node])).collect()
    }

    fn describe(&self, step: &Step, code: Code, message: String) -> Failure {
        let doing = match step {
            Step::Apply(index) => self.run.change(*index).action.as_str().to_owned(),
            Step::Wait(index) => format!("waiting on {}", self.run.change(*index).wait.as_str()),
            Step::Check { .. } | Step::Gate(_) => "checking for collateral".to_owned(),
        };
        Failure { doing, object: change_of(step).map(|index| self.run.change(index).object.clone()), code, message }
    }

    async fn report(mut self, stop: Stop) -> Report {
        let run = self.run;
        let trouble = run.watches.trouble().map(|error| (Code::from(&error), error.message));
        let mut unfinished: Vec<Failure> = Vec::new();
        for step in self.active.iter().map(|node| &self.graph[*node]) {
            let obstacle = change_of(step).and_then(|index| run.progress(index).obstacle.clone());
            let (code, message) = trouble.clone().or(obstacle).unwrap_or((Code::Timeout, "no reply yet".to_owned()));
            unfinished.push(self.describe(step, code, message));
        }
        let stuck: Vec<usize> = self.failed.iter().copied().chain(self.active_changes()).collect();
        let diagnosis = timeout(WIND_DOWN, run.diagnosis(stuck)).await.unwrap_or_default();
        let never_started =
            self.graph.node_indices().filter(|node| !self.released.contains(node) && !self.active.contains(node));
        let untouched = never_started.filter_map(|node| match self.graph[node] {
            Step::Apply(index) if !self.failed.contains(&index) && run.change(index).cause.is_none() => {
                Some(run.change(index).object.clone())
            }
            _ => None,
        });
        Report {
            stop,
            untouched: untouched.collect(),
            failures: std::mem::take(&mut self.failures),
            unfinished,
            diagnosis,
        }
    }
}

fn change_of(step: &Step) -> Option<usize> {
    match step {
        Step::Apply(index) | Step::Wait(index) => Some(*index),
        Step::Check { .. } | Step::Gate(_) => None,
    }
}
