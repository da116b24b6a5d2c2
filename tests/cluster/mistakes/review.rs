//! `--expect-plan` approves exactly what was reviewed, and lets the same command run again.

use serde_json::json;

use crate::support::client::text;
use crate::support::deploy_manifests::setting;
use crate::support::deploying::gate;
use crate::support::manifests::{claim, config_map, namespace, object};
use crate::support::storage::{CLAIM, DISK, VOLUME, database, volume};
use crate::support::{Outcome, Sandbox, eventually};

const READ: &str = "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]";

fn expecting(preview: &Outcome) -> String {
    format!("--expect-plan {}", text(&preview.json()["digest"]))
}

fn review_delete(sandbox: &Sandbox) -> String {
    format!("delete -a shop -y {}", expecting(&sandbox.appctl("delete -a shop --diff-run -o json").succeeds()))
}

#[test]
fn the_digest_covers_the_claims_that_go() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", database());
    let reviewed = review_delete(&sandbox);
    sandbox.deploy(
        "shop",
        database().with_spec(json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}})),
    );
    eventually("the claim has its owner", || {
        sandbox.kube.get(CLAIM, "data-db-0")["metadata"]["ownerReferences"].is_array()
    });

    sandbox.appctl_without_writes(&reviewed).exits_with(1).stderr_has("Review it again");
}

#[test]
fn the_digest_covers_the_fate_of_a_volume_for_those_who_can_see_it() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(volume("Retain", "data"));
    sandbox.deploy("shop", claim("data"));
    sandbox.kube.await_bound("data");
    let reviewer = sandbox.user_with_role(READ);
    let unknowing = expecting(&sandbox.appctl_as(&reviewer, "delete -a shop --diff-run -o json").succeeds());
    sandbox.appctl(&format!("delete -a shop --diff-run {unknowing}")).succeeds();

    let reviewed = review_delete(&sandbox);
    sandbox.kube.patch(VOLUME, DISK, json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    sandbox.appctl_without_writes(&reviewed).exits_with(1);
}

#[test]
fn a_digest_holds_for_one_app_on_one_cluster() {
    let (staging, production) = (Sandbox::new(), Sandbox::private());
    let name = staging.kube.expand("$NS");
    production.kube.apply(namespace(&name));
    let there = production.kube.in_namespace(&name);
    eventually("the namespace is filled", || there.exists("ConfigMap", "kube-root-ca.crt"));
    staging.write("shop.yaml", config_map("settings"));
    let reviewer = staging.user_with_role(READ);
    let reviewed = expecting(&staging.appctl_as(&reviewer, "diff -a shop -f shop.yaml -o json").succeeds());

    production
        .deploy_with(config_map("settings"), &format!("-n {name} {reviewed}"))
        .fails()
        .stderr_has("Review it again");
    staging.appctl(&format!("deploy -a other -f shop.yaml -y {reviewed}")).fails();
    staging.deploy_with(config_map("settings"), &reviewed).succeeds();

    assert!(!there.exists("ConfigMap", "settings"));
}

#[test]
fn an_approved_command_resumes_and_then_succeeds_again() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("settings", "old") + config_map("pruned"));
    sandbox.keep_pods_pending();
    let generated = object("v1", "ConfigMap", "").with(json!({"metadata": {"generateName": "run-"}}));
    let input = || setting("settings", "new") + gate() + config_map("every-time").kapp("nonce", "") + generated.clone();
    let reviewed = expecting(&sandbox.diff(input(), "-o json"));
    sandbox.deploy_with(input(), &format!("{reviewed} --wait-timeout 1s")).fails().stderr_has("Timed out");
    sandbox.make_gate_ready();

    sandbox.refuses(input() + config_map("slipped-in"), &reviewed).stderr_has("Review it again");
    for _ in 0..2 {
        sandbox.deploy_with(input(), &reviewed).succeeds();
    }
    sandbox.kube.assert_gone("ConfigMap", "pruned");

    sandbox.deploy("shop", setting("settings", "newer"));
    sandbox.refuses(input(), &reviewed);
}

#[test]
fn an_approved_delete_resumes_and_then_succeeds_again() {
    let sandbox = Sandbox::new();
    sandbox.deploy(
        "shop",
        config_map("plain") + config_map("held").with(json!({"metadata": {"finalizers": ["example.com/hold"]}})),
    );
    let reviewed = review_delete(&sandbox);
    sandbox.appctl(&format!("{reviewed} --wait-timeout 4s")).fails();
    sandbox.kube.patch("ConfigMap", "held", json!({"metadata": {"finalizers": null}}));

    for _ in 0..2 {
        sandbox.appctl(&reviewed).succeeds();
    }
    sandbox.assert_nothing_deployed();

    sandbox.deploy("shop", config_map("plain"));
    sandbox.appctl_without_writes(&reviewed).exits_with(1);
}

#[test]
fn a_new_plan_with_more_collateral_is_shown_again() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", namespace("$NS-own"));
    let outsider = sandbox.kube.create(namespace("$NS-outside"));

    let stopped = sandbox.confirm_after("delete -a shop --collateral=delete", || {
        sandbox.kube.create(config_map("late").in_namespace("$NS-own").owned_by(&outsider, true));
        sandbox.appctl("delete -a shop -y --filter-name none").succeeds();
    });

    stopped.exits_with(1).stdout_has("late");
    sandbox.kube.assert_alive("Namespace", "$NS-own");
}
