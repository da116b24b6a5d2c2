//! A wait, its timeout and `why` say why a workload is not ready.

use serde_json::json;

use super::{STAY, running};
use crate::support::Sandbox;
use crate::support::manifests::{Manifest, claim, secret};

/// Asserts that each of `causes` shows while the deploy waits, when it is interrupted, and in `why`.
#[track_caller]
fn assert_explained(manifests: Manifest, causes: &[&str]) {
    let sandbox = Sandbox::on_node();
    let mut run = sandbox.deploy_with(manifests, "").spawn();
    causes.iter().for_each(|cause| run.wait_for(cause));

    run.signal(libc::SIGINT);

    let report = run.finish().exits_with(130);
    assert!(causes.iter().all(|cause| report.stderr.contains(cause)), "{report}");
    sandbox.appctl("why -a shop").succeeds().mentions(causes);
    sandbox.delete_app("shop", "");
}

/// Without a probe, a container counts as ready if the kubelet happens to look before it has crashed.
fn never_ready() -> serde_json::Value {
    json!({"initialDelaySeconds": 99, "exec": {"command": ["true"]}})
}

fn web(pod: serde_json::Value) -> Manifest {
    running("Deployment", "web", STAY, json!({})).with_pod_spec(pod)
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_failing_probe_is_named_with_its_output() {
    let probe =
        json!({"readinessProbe": {"periodSeconds": 1, "exec": {"command": ["sh", "-c", "echo no database; exit 1"]}}});
    assert_explained(running("Deployment", "web", STAY, probe), &["Readiness probe failed", "no database"]);
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_mount_that_fails_is_named() {
    let mounting = running("Deployment", "web", STAY, json!({"volumeMounts": [{"name": "a", "mountPath": "/a"}]}));
    let volumes = json!({"volumes": [{"name": "a", "secret": {"secretName": "absent"}}]});
    assert_explained(mounting.with_pod_spec(volumes), &["FailedMount", "\"absent\" not found"]);
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_pod_that_cannot_be_scheduled_says_what_it_lacks() {
    let volumes = json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]});
    let unprovided = claim("data").with_spec(json!({"storageClassName": "absent"}));
    assert_explained(web(volumes) + unprovided, &["Unschedulable", "\"absent\" not found"]);
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_pod_that_admission_refuses_is_explained_by_its_replica_set() {
    assert_explained(web(json!({"priorityClassName": "absent"})), &["event FailedCreate", "no PriorityClass"]);
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_crash_shows_the_last_lines_of_the_log() {
    assert_explained(
        running("StatefulSet", "db", "echo cannot open the journal; exit 7", json!({"readinessProbe": never_ready()})),
        &["exit code 7", "main | cannot open the journal"],
    );
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_crash_within_min_ready_seconds_is_not_a_success() {
    let sandbox = Sandbox::on_node();
    let crashing = running("StatefulSet", "db", "sleep 3; exit 7", json!({})).with_spec(json!({"minReadySeconds": 99}));
    let mut run = sandbox.deploy_with(crashing, "").spawn();
    run.wait_for("minReadySeconds");
    run.wait_for("exit code 7");

    run.signal(libc::SIGINT);

    run.finish().exits_with(130);
    sandbox.delete_app("shop", "");
}

#[test]
#[ignore = "needs tests/with-node"]
fn a_probe_that_ends_its_container_is_named() {
    let probe = json!({"livenessProbe": {"periodSeconds": 1, "failureThreshold": 1, "exec": {"command": ["false"]}}, "readinessProbe": never_ready()});
    assert_explained(
        running("Deployment", "web", "trap 'exit 1' TERM; sleep 999 & wait", probe),
        &["Liveness probe failed"],
    );
}

#[test]
#[ignore = "needs tests/with-node"]
fn the_log_of_a_crash_shows_no_value_of_a_secret() {
    let crashing = running(
        "Deployment",
        "web",
        "echo cannot reach u:$password@db; exit 1",
        json!({"envFrom": [{"secretRef": {"name": "login"}}], "readinessProbe": never_ready()}),
    );
    assert_explained(crashing + secret("login", "hunter2hunter2"), &["cannot reach u:(value not shown)@db"]);
}
