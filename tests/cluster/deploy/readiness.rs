//! When built-in kinds count as ready, and what is said when they are not.

use serde_json::{Value, json};

use crate::support::deploy_manifests::{cron_job, job, pod};
use crate::support::deploying::gate;
use crate::support::manifests::{
    Manifest, claim, config_map, crd, dead_api_service, deployment, object, service, workload,
};
use crate::support::operator::FINALIZER;
use crate::support::{Sandbox, eventually};

/// Asserts that a deploy waits for `object` until its one Pod is ready.
#[track_caller]
fn assert_waits_for_its_pod(sandbox: &Sandbox, manifest: Manifest, object: &str) {
    sandbox.keep_pods_pending();
    let mut run = sandbox.deploy_until_waiting(manifest, "", object);
    let pods = sandbox.kube.await_pods(1);
    assert!(run.is_running(), "{}", run.so_far());

    sandbox.kube.make_pod_ready(&pods[0]);

    run.finish().exits_with(0).stdout_has(&format!("ok: reconcile {object} "));
}

#[test]
fn a_pod_is_awaited() {
    assert_waits_for_its_pod(&Sandbox::new(), pod("web", "example/app:1"), "pod/web");
}

#[test]
fn a_deployment_is_awaited() {
    assert_waits_for_its_pod(&Sandbox::new(), deployment("web"), "deployment/web");
}

#[test]
fn a_stateful_set_is_awaited() {
    assert_waits_for_its_pod(&Sandbox::new(), workload("StatefulSet", "web", "example/app:1"), "statefulset/web");
}

#[test]
fn a_load_balancer_is_awaited_until_it_has_an_address() {
    let sandbox = Sandbox::new();

    let run = sandbox.deploy_until_gate(gate(), "");

    sandbox.open_gate(run).stdout_has("ok: reconcile service/gate");
}

#[test]
fn an_update_is_not_ready_just_because_the_old_pods_are() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web"));

    let broken = workload("Deployment", "web", "example/broken:2");
    sandbox.deploy_with(broken, "--wait-timeout 3s").fails().stderr_has("deployment/web");
}

#[test]
fn a_stateful_set_is_ready_once_the_pods_above_its_partition_are_updated() {
    let sandbox = Sandbox::new();
    let spec = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
    let partitioned = |image| workload("StatefulSet", "web", image).with_spec(spec.clone());
    sandbox.deploy("shop", partitioned("example/app:1"));

    sandbox.deploy("shop", partitioned("example/app:2"));

    let images = ["web-0", "web-1"].map(|name| sandbox.kube.spec("Pod", name)["containers"][0]["image"].take());
    assert_eq!(images, ["example/app:1", "example/app:2"]);
}

#[test]
fn a_job_is_awaited_until_it_is_complete() {
    let sandbox = Sandbox::new();

    sandbox.deploy("shop", job("migrate", "example/app:1"));

    assert_eq!(sandbox.kube.get("Job", "migrate")["status"]["succeeded"], 1);
}

#[test]
fn a_job_that_is_removed_as_soon_as_it_finishes_keeps_its_result() {
    let sandbox = Sandbox::new();
    let fleeting = |name, image| job(name, image).with_spec(json!({"ttlSecondsAfterFinished": 0}));

    sandbox.deploy("shop", fleeting("passes", "example/app:1"));
    eventually("the Job is removed", || sandbox.kube.list("Job").is_empty());

    sandbox.deploy_with(fleeting("fails", "example/broken:1"), "").fails().stderr_has("job/fails");
}

#[test]
fn a_failure_ends_the_deploy_without_waiting_for_the_deadline() {
    let failed_pod = pod("doomed", "example/broken:1").with_spec(json!({"restartPolicy": "Never"}));
    let stalled = workload("Deployment", "doomed", "example/broken:1").with_spec(json!({"progressDeadlineSeconds": 2}));

    for (manifest, reason) in [
        (job("doomed", "example/broken:1"), "BackoffLimitExceeded"),
        (failed_pod, "Failed"),
        (stalled, "ImagePullBackOff"),
    ] {
        Sandbox::new().deploy_with(manifest, "").fails().stderr_has("doomed").stderr_has(reason);
    }
}

#[test]
fn other_kinds_are_ready_at_once() {
    let sandbox = Sandbox::new();
    sandbox.keep_pods_pending();
    let backend = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 443}}}});
    let input = service("web")
        + object("v1", "Service", "alias").with_spec(json!({"type": "ExternalName", "externalName": "localhost"}))
        + claim("unbound")
        + object("networking.k8s.io/v1", "Ingress", "unserved").with_spec(backend)
        + workload("ReplicaSet", "pending", "example/app:1")
        + cron_job("yearly", json!({"containers": [{"name": "main", "image": "example/app:1"}]}));

    sandbox.deploy("shop", &input);

    sandbox.assert_up_to_date(&input);
}

#[test]
fn a_crd_whose_names_are_not_accepted_is_not_ready() {
    let sandbox = Sandbox::new();
    let short_named = |kind| crd("$NS.example.com", kind).with_spec(json!({"names": {"shortNames": ["clash"]}}));
    sandbox.deploy("shop", short_named("Widget"));

    let clashing = short_named("Widget") + short_named("Gadget");
    sandbox.deploy_with(clashing, "--wait-timeout 2s").fails().stderr_has("gadgets");
}

#[test]
fn an_api_service_is_ready_only_when_it_is_available() {
    let sandbox = Sandbox::private();
    let dead = dead_api_service("api.example.com");
    let local = dead.clone().with_spec(json!({"service": null}));

    sandbox.deploy_with(dead, "--wait-timeout 2s").fails().stderr_has("v1.api.example.com");

    sandbox.deploy("shop", local);
}

#[test]
fn a_member_that_is_being_deleted_is_never_ready() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));
    sandbox.kube.add_finalizer("ConfigMap", "settings");
    sandbox.kube.delete("ConfigMap", "settings");

    sandbox.deploy_with(config_map("settings"), "--wait-timeout 1s").fails().mentions(&[FINALIZER]);
}

#[test]
fn an_unchanged_but_unready_member_counts_as_a_change_unless_nothing_is_awaited() {
    let sandbox = Sandbox::new();
    let broken = workload("Deployment", "web", "example/broken:1");
    sandbox.deploy_with(&broken, "--wait=false").succeeds();

    sandbox.appctl_on(&broken, "diff --diff-exit-status").run().exits_with(3).stdout_has("Wait to: 1 reconcile");
    sandbox.appctl_on(&broken, "diff --diff-exit-status --wait=false").run().exits_with(2);
}

#[test]
fn a_late_rollout_shows_the_reason_from_its_pods() {
    let waiting = |phase: &str, reason: &str| -> Value {
        json!({"phase": phase, "containerStatuses": [{
            "name": "main", "image": "example/app:1", "imageID": "", "ready": false, "restartCount": 3,
            "state": {"waiting": {"reason": reason}},
        }]})
    };
    let unschedulable = json!({"phase": "Pending", "conditions": [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient cpu"},
    ]});
    let sandbox = Sandbox::new();
    sandbox.keep_pods_pending();
    sandbox.deploy_with(deployment("web"), "--wait=false").succeeds();
    let pods = sandbox.kube.await_pods(1);

    for (status, reason) in [
        (waiting("Pending", "ImagePullBackOff"), "ImagePullBackOff"),
        (unschedulable, "Insufficient cpu"),
        (waiting("Running", "CrashLoopBackOff"), "CrashLoopBackOff"),
    ] {
        sandbox.kube.patch_status("Pod", &pods[0], json!({"conditions": null, "containerStatuses": null}));
        sandbox.kube.patch_status("Pod", &pods[0], status);
        sandbox.deploy_with(deployment("web"), "--wait-timeout 1s").fails().stderr_has(reason);
    }
}

#[test]
fn a_rollout_that_a_quota_stops_says_so() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(object("v1", "ResourceQuota", "no-pods").with_spec(json!({"hard": {"pods": "0"}})));
    eventually("the quota is in force", || sandbox.kube.get("ResourceQuota", "no-pods")["status"]["used"].is_object());

    sandbox.deploy_with(deployment("web"), "--wait-timeout 4s").fails().stderr_has("exceeded quota");
}
