//! The API server dies and comes back in the middle of a run.

use super::trial::{CleanRun, Operation, Trial};
use crate::support::Sandbox;

#[test]
fn a_prune_and_a_delete_recover_from_a_restart_of_the_api_server() {
    let cluster = Sandbox::private();
    let clean_runs =
        [Operation::UpdateAndPrune, Operation::Delete].map(|operation| CleanRun::of(cluster.neighbour(), operation));
    let under_way = clean_runs.each_ref().map(|clean| {
        let trial = Trial::prepare(cluster.neighbour(), clean.operation);
        let mut running = trial.command("30s").spawn();
        running.wait_until("a finalizer holds the run up", || trial.waits_for_operator());
        (clean, trial, running)
    });

    cluster.plane().start_api_server().unwrap();

    let _operators = under_way.each_ref().map(|(_, trial, _)| trial.start_operator());
    for (clean, trial, running) in under_way {
        let disturbed = running.finish();
        assert!(disturbed.code.is_some(), "a signal ended the run\n{disturbed}");
        trial.assert_recovers(&disturbed, clean);
    }
}
