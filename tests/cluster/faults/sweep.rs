//! Injects each fault at the requests of a clean run.
//!
//! By default each fault hits one request of each operation. `APPCTL_FAULTS=<number>` seeds another choice, and
//! `APPCTL_FAULTS=all` tries every request.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::{env, fmt};

use fastrand::Rng;
use itertools::{Itertools, iproduct};
use rayon::prelude::*;

use super::trial::{CleanRun, Operation, Trial};
use crate::support::fault_proxy::{Call, Fault, FaultProxy, Verb};
use crate::support::{Sandbox, eventually};

/// A case spends most of its time waiting: 15 s for a killed run's lock, 5 s for a Namespace to go.
const CASES_AT_ONCE: usize = 14;

const FAULTS: [Fault; 9] = [
    Fault::Kill,
    Fault::LostRequest,
    Fault::LostReply,
    Fault::Status(429),
    Fault::Status(500),
    Fault::Status(503),
    Fault::WatchEnds,
    Fault::WatchExpires,
    Fault::WatchGoesSilent,
];

struct Case<'a> {
    clean: &'a CleanRun,
    call: &'a Call,
    fault: Fault,
}

#[test]
fn a_second_run_repairs_a_fault_at_any_request() {
    let cluster = Sandbox::private();
    // One at a time, so that none lists the CRD of another.
    let clean_runs = [
        Operation::Deploy,
        Operation::UpdateAndPrune,
        Operation::Delete,
        Operation::Rollback,
        Operation::RollbackOnFailure,
        Operation::DeployWithHooks,
        Operation::DeleteWithHooks,
    ]
    .map(|operation| CleanRun::of(cluster.neighbour(), operation));
    let wanted = env::var("APPCTL_FAULTS_IN").unwrap_or_default();
    let clean_runs = clean_runs.iter().filter(|clean| format!("{:?}", clean.operation).contains(&wanted));
    let groups = iproduct!(FAULTS, clean_runs).map(|(fault, clean)| Case::all(clean, fault));
    let cases = match env::var("APPCTL_FAULTS").as_deref().unwrap_or("0") {
        "all" => groups.flatten().collect_vec(),
        seed => {
            let mut rng = Rng::with_seed(seed.parse().expect("APPCTL_FAULTS is `all` or a number"));
            groups.filter_map(|group| pick(group, &mut rng)).collect_vec()
        }
    };

    println!("{} cases", cases.len());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(CASES_AT_ONCE).build().unwrap();
    let attempt = |case: &Case<'_>| {
        panic::catch_unwind(AssertUnwindSafe(|| case.run(cluster.neighbour()))).map_err(|_| case.to_string())
    };
    let results: Vec<Result<bool, String>> = pool.install(|| cases.par_iter().with_max_len(1).map(attempt).collect());
    let (reached, failed): (Vec<bool>, Vec<String>) = results.into_iter().partition_result();

    assert!(failed.is_empty(), "{} of {} cases failed:\n{}", failed.len(), cases.len(), failed.join("\n"));
    let injected = reached.into_iter().filter(|&reached| reached).count();
    // Unlike `eprintln!`, this is shown when the test passes.
    writeln!(io::stderr(), "{injected} faults were injected in {} cases", cases.len()).unwrap();
    assert!(injected * 2 > cases.len(), "most requests of the clean runs were not made again");
}

/// Most requests are lists, but writes are where harm is done, so those are picked more often.
fn pick<'a>(mut cases: Vec<Case<'a>>, rng: &mut Rng) -> Option<Case<'a>> {
    let is_write = |case: &Case<'_>| matches!(case.call.verb, Verb::Write(_));
    if cases.iter().any(is_write) && rng.u8(0..4) > 0 {
        cases.retain(is_write);
    }
    rng.choice(cases)
}

impl<'a> Case<'a> {
    fn all(clean: &'a CleanRun, fault: Fault) -> Vec<Self> {
        let needs_watch = matches!(fault, Fault::WatchEnds | Fault::WatchExpires | Fault::WatchGoesSilent);
        let calls = clean.calls.iter().filter(|call| !needs_watch || call.verb == Verb::Watch);
        calls.map(|call| Self { clean, call, fault }).collect()
    }

    /// Returns whether the fault was injected, since timing decides whether some requests are made at all.
    fn run(&self, sandbox: Sandbox) -> bool {
        let call = Call { path: sandbox.kube.expand(&self.call.path), ..self.call.clone() };
        println!("{}: {self}", sandbox.namespace);
        let trial = Trial::prepare(sandbox, self.clean.operation);
        let _operator = trial.start_operator();
        let proxy = FaultProxy::start(trial.sandbox.plane(), Some((call.clone(), self.fault)));

        let mut running = trial.command_through(&proxy, "15s").spawn();
        eventually("the run ends", || proxy.awaits_kill() || !running.is_running());
        let disturbed = if proxy.awaits_kill() { running.kill() } else { running.finish() };
        assert!(disturbed.code.is_some() || proxy.awaits_kill(), "a signal ended the run\n{disturbed}");

        trial.assert_recovers(&disturbed, self.clean);
        trial.remove_crd();
        proxy.calls().contains(&call)
    }
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} with {:?} at {:?}", self.clean.operation, self.fault, self.call)
    }
}
