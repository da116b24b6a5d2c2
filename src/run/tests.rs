//! The schedule, with a worker that follows a script on a paused clock.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::RunOptions;
use super::context::{Finish, StepError};
use super::schedule::{Work, Worker};
use crate::error::{Code, Diagnosis, Failure, Report, Stop};
use crate::event::{Event, Tally};
use crate::plan::Plan;
use crate::plan::graph::{Phase, Step};
use crate::plan::tests::{World, object};

const NEVER: u64 = 100_000;

/// Steps are named `write a` and `wait a`. Each takes a second, unless the script says otherwise.
struct Script {
    plan: Plan,
    options: RunOptions,
    seconds: HashMap<&'static str, u64>,
    failing: Vec<&'static str>,
    /// Lets what follows start after its first second, and then goes on.
    unblocking: &'static str,
    cancel_after: u64,
    began: Instant,
    /// `<second> <step>` for each step that starts.
    started: Mutex<Vec<String>>,
    done: Mutex<Vec<String>>,
    diagnoses: Mutex<usize>,
}

impl Script {
    /// A deploy of ConfigMaps, each with the names of those that it comes after.
    fn new(objects: &[(&str, &[&str])]) -> Self {
        let manifest = |(name, earlier): &(&str, &[&str])| {
            let rule = |other| (format!("kapp.k14s.io/change-rule.{other}"), format!("upsert after upserting {other}"));
            let start = object("ConfigMap", name).annotated("kapp.k14s.io/change-group", name);
            earlier.iter().map(rule).fold(start, |manifest, (key, rule)| manifest.annotated(&key, &rule))
        };
        Self::of(World::default().deploy(&objects.iter().map(manifest).collect_vec(), |_| {}).unwrap())
    }

    fn of(plan: Plan) -> Self {
        let (options, seconds, failing, started, done, diagnoses) = Default::default();
        let began = Instant::now();
        Self { plan, options, seconds, failing, unblocking: "", cancel_after: NEVER, began, started, done, diagnoses }
    }

    async fn run(&self, phase: Phase) -> Result<(), Box<Report>> {
        let (cancel, halt) = (&CancellationToken::new(), &CancellationToken::new());
        let (Plan { changes, graph, .. }, options) = (&self.plan, &self.options);
        let interrupt = async {
            sleep(Duration::from_millis(self.cancel_after * 1000 + 500)).await;
            cancel.cancel();
            std::future::pending().await
        };
        tokio::select! {
            outcome = Work { worker: self, changes, graph, options, cancel, halt }.execute(phase) => outcome,
            never = interrupt => never,
        }
    }

    fn writes(&self) -> Vec<String> {
        self.started.lock().iter().filter(|step| step.contains("write")).cloned().sorted().collect()
    }
}

impl Worker for Script {
    async fn perform(&self, step: &Step, unblocked: bool) -> Result<Finish, StepError> {
        let name = match *step {
            Step::Apply(index) | Step::ApplyEarly(index) => format!("write {}", self.plan.changes[index].object.name()),
            Step::Wait(index) => format!("wait {}", self.plan.changes[index].object.name()),
            _ => "check".to_owned(),
        };
        self.started.lock().push(format!("{} {name}", self.began.elapsed().as_secs()));
        let unblocks = name == self.unblocking && !unblocked;
        sleep(Duration::from_secs(self.seconds.get(&*name).copied().filter(|_| !unblocks).unwrap_or(1))).await;
        match self.failing.contains(&&*name) {
            true => Err(StepError::Failed(Code::Failed, "scripted".into())),
            false => Ok(if unblocks { Finish::Unblocked } else { Finish::Done }),
        }
    }

    fn is_settled(&self, _: usize) -> bool {
        false
    }

    fn conclude(&self, index: usize) {
        self.done.lock().push(self.plan.changes[index].object.name().to_owned());
    }

    fn tally(&self) -> Tally {
        Tally::default()
    }

    fn obstacle(&self, _: Option<usize>) -> Option<(Code, String)> {
        None
    }

    async fn diagnose(&self, _: Vec<usize>) -> Diagnosis {
        *self.diagnoses.lock() += 1;
        Diagnosis::default()
    }

    fn emit(&self, _: Event) {}
}

/// The failed steps, the unfinished ones, and the objects whose turn never came.
fn summary(report: &Report) -> [String; 3] {
    let step = |step: &Failure| format!("{} {}", step.doing, step.object.as_ref().unwrap().name());
    let steps = |steps: &[Failure]| steps.iter().map(step).join(", ");
    [steps(&report.failures), steps(&report.unfinished), report.untouched.iter().map(|one| one.name()).join(", ")]
}

#[tokio::test(start_paused = true)]
async fn a_step_starts_as_soon_as_its_own_prerequisites_are_done() {
    let mut script = Script::new(&[("a", &[]), ("b", &["a"]), ("slow", &[]), ("z", &["b", "slow"])]);
    script.seconds.insert("wait slow", 6);

    script.run(Phase::Main).await.unwrap();

    assert_eq!(script.writes(), ["0 write a", "0 write slow", "2 write b", "7 write z"]);
    assert_eq!(*script.done.lock(), ["a", "b", "slow", "z"]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_can_let_others_start_and_is_still_seen_to_its_end() {
    let mut script = Script::new(&[("a", &[]), ("b", &["a"])]);
    (script.unblocking, script.seconds) = ("wait a", [("wait a", 9)].into());

    script.run(Phase::Main).await.unwrap();

    assert_eq!(script.writes(), ["0 write a", "2 write b"]);
    assert_eq!(*script.done.lock(), ["b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_starts_nothing_more_and_hears_out_the_writes_in_flight() {
    let mut script = Script::new(&[("a", &[]), ("b", &["a"]), ("c", &[]), ("d", &[]), ("e", &["c"])]);
    (script.failing, script.seconds) = (vec!["write a", "write d"], [("write c", 2), ("write d", 3)].into());

    let report = script.run(Phase::Main).await.unwrap_err();

    assert_eq!(script.writes(), ["0 write a", "0 write c", "0 write d"]);
    assert_eq!(summary(&report), ["create a, create d", "waiting on reconcile c", "b, e"]);
    assert_eq!((report.stop, report.code()), (Stop::Failed, Code::Failed));
}

#[tokio::test(start_paused = true)]
async fn on_request_a_failure_holds_back_only_what_depends_on_it() {
    for failing in ["write a", "wait a"] {
        let mut script = Script::new(&[("a", &[]), ("b", &["a"]), ("c", &[]), ("d", &["c"])]);
        (script.options.stop_on_write_error, script.options.stop_on_wait_error) =
            (failing == "wait a", failing == "write a");
        (script.failing, script.seconds) = (vec![failing], [("write c", 5)].into());

        let report = script.run(Phase::Main).await.unwrap_err();

        assert_eq!(*script.done.lock(), ["c", "d"], "{failing}");
        assert_eq!(summary(&report)[1..], ["", "b"], "{failing}");
    }
}

#[tokio::test(start_paused = true)]
async fn cancelling_lets_writes_land_for_a_moment_and_says_what_remains() {
    let mut script = Script::new(&[("a", &[]), ("b", &["a"]), ("hung", &[])]);
    (script.cancel_after, script.seconds) = (0, [("write hung", NEVER)].into());

    let report = script.run(Phase::Main).await.unwrap_err();

    assert_eq!(summary(&report), ["", "waiting on reconcile a, create hung", "b"]);
    assert_eq!((report.stop, report.code(), script.began.elapsed().as_secs()), (Stop::Cancelled, Code::Cancelled, 3));
}

#[tokio::test(start_paused = true)]
async fn the_deadline_counts_from_the_last_step_that_finished() {
    let mut script = Script::new(&[("a", &[]), ("b", &["a"]), ("c", &["b"])]);
    (script.options.timeout, script.seconds) = (Duration::from_secs(10), [("wait a", 8), ("wait b", NEVER)].into());

    let report = script.run(Phase::Main).await.unwrap_err();

    assert_eq!(summary(&report), ["", "waiting on reconcile b", "c"]);
    assert_eq!((report.code(), script.began.elapsed().as_secs()), (Code::Timeout, 20));
    assert!(*script.diagnoses.lock() > 2, "a run that stands still looks for the cause");
}

#[tokio::test(start_paused = true)]
async fn a_phase_runs_none_of_the_next() {
    let world = World::with_members(&[object("Namespace", "default-of-app"), object("ConfigMap", "a")]);
    let script = Script::of(world.with_record_in("default-of-app").delete(|_| {}).unwrap());

    script.run(Phase::Main).await.unwrap();
    assert_eq!(*script.done.lock(), ["a"]);

    script.run(Phase::Final).await.unwrap();
    assert_eq!(script.started.lock()[3..], ["3 check", "4 write default-of-app", "5 wait default-of-app"]);
}
