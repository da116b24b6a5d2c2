//! `--expect-plan` goes ahead only with the plan that was reviewed.

use serde_json::json;

use crate::support::client::text;
use crate::support::deploy_manifests::{job, setting};
use crate::support::manifests::{Manifest, WIDGET, config_map, deployment, secret, service, widget, widget_crd};
use crate::support::{Outcome, Sandbox, eventually};

/// The flag that expects the plan which `preview` printed.
fn expecting(preview: &Outcome) -> String {
    format!("--expect-plan {}", text(&preview.json()["digest"]))
}

fn review_deploy(sandbox: &Sandbox, manifests: Manifest) -> String {
    expecting(&sandbox.diff(manifests, "-o json"))
}

fn review_delete(sandbox: &Sandbox) -> String {
    format!("delete -a shop -y {}", expecting(&sandbox.appctl("delete -a shop --diff-run -o json").succeeds()))
}

/// The app's label, a Service's address, a Job's selector and a nonce all differ from one preview to the next.
#[test]
fn a_reviewed_first_deploy_goes_ahead_despite_generated_values() {
    let sandbox = Sandbox::new();
    let input =
        deployment("web") + service("web") + job("migrate", "example/app:1") + config_map("settings").kapp("nonce", "");
    let reviewed = review_deploy(&sandbox, input.clone());

    sandbox.deploy_with(input, &reviewed).succeeds();

    assert!(sandbox.kube.exists("Deployment", "web"));
}

#[test]
fn a_deploy_of_other_content_than_was_reviewed_is_refused() {
    let sandbox = Sandbox::new();
    let reviewed = review_deploy(&sandbox, setting("settings", "reviewed"));

    sandbox.deploy_with(setting("settings", "slipped-in"), &reviewed).fails();

    sandbox.assert_nothing_deployed();
}

#[test]
fn a_deploy_is_refused_when_drift_has_changed_what_it_would_overwrite() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("settings", "old"));
    let reviewed = review_deploy(&sandbox, setting("settings", "new"));
    sandbox.kube.patch("ConfigMap", "settings", json!({"data": {"key": "hotfix"}}));

    sandbox.deploy_with(setting("settings", "new"), &reviewed).fails();

    assert_eq!(sandbox.kube.data("settings")["key"], "hotfix");
}

#[test]
fn the_digest_ignores_status() {
    let sandbox = Sandbox::new();
    let sized = |size: u32| widget_crd() + widget("one").with_spec(json!({"size": size}));
    sandbox.deploy("shop", sized(1));
    let reviewed = review_deploy(&sandbox, sized(2));
    sandbox.kube.patch_status(WIDGET, "one", json!({"visitors": 7}));

    sandbox.deploy_with(sized(2), &reviewed).succeeds();

    assert_eq!(sandbox.kube.spec(WIDGET, "one")["size"], 2);
}

/// A digest is public, and must not help anyone to guess a value.
#[test]
fn the_digest_ignores_the_values_of_a_secret_but_not_its_keys() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", secret("login", "old"));
    let reviewed = review_deploy(&sandbox, secret("login", "new"));

    assert_eq!(review_deploy(&sandbox, secret("login", "another")), reviewed);
    assert_ne!(review_deploy(&sandbox, secret("login", "new").with(json!({"stringData": {"user": "x"}}))), reviewed);
}

#[test]
fn a_reviewed_delete_goes_ahead_although_pods_came_and_went() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web"));
    let reviewed = review_delete(&sandbox);
    let old_pods = sandbox.kube.await_pods(1);
    sandbox.kube.delete("Pod", &old_pods[0]);
    eventually("the Pod is replaced", || sandbox.kube.await_pods(1) != old_pods);

    sandbox.appctl(&reviewed).succeeds();

    assert!(!sandbox.kube.exists("Deployment", "web"));
}

#[test]
fn a_delete_is_refused_when_the_app_has_grown_since_the_review() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("first"));
    let reviewed = review_delete(&sandbox);
    sandbox.deploy("shop", config_map("first") + config_map("second"));

    sandbox.appctl(&reviewed).fails();

    assert_eq!(sandbox.kube.plain_config_maps(), ["first", "second"]);
}

#[test]
fn a_delete_is_refused_when_it_has_gained_collateral_since_the_review() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("owner"));
    let reviewed = expecting(&sandbox.appctl("delete -a shop --collateral=delete --diff-run -o json").succeeds());
    sandbox.kube.create_by_hand(config_map("strangers").owned_by(&sandbox.kube.get("ConfigMap", "owner"), false));

    sandbox.appctl(&format!("delete -a shop --collateral=delete -y {reviewed}")).fails();

    assert_eq!(sandbox.kube.plain_config_maps(), ["owner", "strangers"]);
}
