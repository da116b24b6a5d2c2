//! The annotations and flags that change what a deploy waits for.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::deploy_manifests::{job, pod};
use crate::support::deploying::gate;
use crate::support::manifests::{config_map, deployment, workload};

#[test]
fn disable_wait_skips_the_wait_for_that_object() {
    let sandbox = Sandbox::new();
    let broken = workload("Deployment", "web", "example/broken:1").kapp("disable-wait", "");

    sandbox.deploy("shop", &broken);

    sandbox.assert_up_to_date(&broken);
}

#[test]
fn disable_associated_resources_wait_leaves_children_out_of_the_progress() {
    let sandbox = Sandbox::new();
    let broken = workload("Deployment", "web", "example/broken:1").kapp("disable-associated-resources-wait", "");

    let late = sandbox.deploy_with(broken, "--wait-timeout 2s").fails();

    late.stdout_has("ongoing: reconcile deployment/web").never_mentions("waiting on pod/");
}

#[test]
fn a_minimum_of_available_replicas_ends_the_wait_early() {
    for (minimum, needed) in [("1", 1), ("70%", 2), ("1%", 1)] {
        let sandbox = Sandbox::new();
        sandbox.keep_pods_pending();
        let input = deployment("web")
            .with_spec(json!({"replicas": 3}))
            .kapp("apps-v1-deployment-wait-minimum-replicas-available", minimum);
        let mut run = sandbox.deploy_until_waiting(input, "", "deployment/web");

        for name in &sandbox.kube.await_pods(3)[..needed] {
            assert!(run.is_running(), "{}", run.so_far());
            sandbox.kube.make_pod_ready(name);
        }

        run.finish().exits_with(0);
    }
}

#[test]
fn replicas_of_an_earlier_revision_do_not_count_towards_the_minimum() {
    let sandbox = Sandbox::new();
    let version =
        |image| workload("Deployment", "web", image).kapp("apps-v1-deployment-wait-minimum-replicas-available", "1");
    sandbox.deploy("shop", version("example/app:1"));

    sandbox.deploy_with(version("example/broken:2"), "--wait-timeout 2s").fails().stderr_has("deployment/web");
}

#[test]
fn a_timeout_for_each_object_ends_the_wait() {
    let sandbox = Sandbox::new();

    sandbox
        .deploy_with(pod("web", "example/broken:1"), "--wait-resource-timeout 1s500ms")
        .fails()
        .stderr_has("pod/web");
}

#[test]
fn a_failure_ends_the_run_while_others_are_still_awaited() {
    let sandbox = Sandbox::new();

    let input = job("doomed", "example/broken:1") + pod("never-ready", "example/broken:1");
    sandbox.deploy_with(input, "").fails().stderr_has("job/doomed");
}

#[test]
fn without_an_early_exit_unblocked_work_finishes_and_blocked_work_never_starts() {
    let sandbox = Sandbox::new();
    let after = |group: &str| {
        config_map(&format!("after-{group}")).kapp("change-rule", &format!("upsert after upserting {group}"))
    };
    let input = gate().kapp("change-group", "gate").kapp("disable-default-change-group-and-rules", "")
        + pod("doomed", "example/app:1")
            .kapp("change-group", "doomed")
            .kapp("disable-default-change-group-and-rules", "")
        + after("gate")
        + after("doomed");
    let mut run = sandbox.deploy_until_gate(input, "--exit-early-on-wait-error=false");
    sandbox.kube.await_pods(1);
    sandbox.kube.patch_status("Pod", "doomed", json!({"phase": "Failed"}));
    run.wait_for("fail: reconcile pod/doomed");

    sandbox.make_gate_ready();

    run.finish().exits_with(1).stderr_has("pod/doomed");
    assert_eq!(sandbox.kube.plain_config_maps(), ["after-gate"]);
}

#[test]
fn without_an_early_exit_every_failed_write_is_reported() {
    let sandbox = Sandbox::new();
    let taken = config_map("taken-one") + config_map("taken-two");
    let flags = "deploy --exit-early-on-apply-error=false --apply-concurrency 1";
    let mut run = sandbox.appctl_on(taken.clone() + config_map("untouched"), flags).spawn_until_prompt();
    sandbox.kube.create(taken);

    run.answer("y");

    run.finish().exits_with(1).stderr_has("taken-one").stderr_has("taken-two");
    assert!(sandbox.kube.exists("ConfigMap", "untouched"));
}
