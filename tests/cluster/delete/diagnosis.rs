//! No wait is a mystery.

use serde_json::{Value, json};

use super::{OWN, namespace_app, own_namespace};
use crate::support::manifests::{WIDGET, config_map, dead_webhook, deployment, secret, widget, widget_crd};
use crate::support::operator::{FINALIZER, OPERATOR};
use crate::support::{Sandbox, eventually};

fn widget_app() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd() + widget("held"));
    sandbox
}

/// Writes a condition of the Widget `held` for its current generation.
fn report(sandbox: &Sandbox, mut condition: Value) {
    let generation = sandbox.kube.get(WIDGET, "held")["metadata"]["generation"].take();
    condition["observedGeneration"] = generation.clone();
    sandbox.kube.patch_status(WIDGET, "held", json!({"observedGeneration": generation, "conditions": [condition]}));
}

fn delete_failed(message: &str) -> Value {
    json!({"type": "DeleteFailed", "status": "True", "message": message})
}

#[test]
fn the_deadline_names_a_stuck_pod_its_finalizer_and_who_added_that() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", deployment("web"));
    let pod = &sandbox.kube.names("Pod")[0];
    sandbox.kube.add_finalizer("Pod", pod);

    let outcome = sandbox.appctl("delete -a app -y --wait-timeout 3s").fails();

    outcome.stderr_has(pod).stderr_has(FINALIZER).stderr_has(OPERATOR);
    assert!(sandbox.record("app").is_some());
    assert_eq!(sandbox.kube.get("Pod", pod)["metadata"]["finalizers"], json!([FINALIZER]));
}

#[test]
fn a_wait_reports_failing_conditions_as_they_change() {
    let sandbox = widget_app();
    let mut delete = sandbox.appctl_held_by(WIDGET, "held", "delete -a app -y");

    for message in ["the bucket is not empty", "the credentials have expired"] {
        report(&sandbox, json!({"type": "Ready", "status": "False", "message": message}));
        delete.wait_for(message);
    }

    sandbox.kube.clear_finalizers(WIDGET, "held");
    delete.finish().exits_with(0);
}

#[test]
fn a_member_that_reports_a_failed_delete_ends_the_wait() {
    let sandbox = widget_app();
    let delete = sandbox.appctl_held_by(WIDGET, "held", "delete -a app -y");

    report(&sandbox, delete_failed("the bucket is not empty"));

    delete.finish().exits_with(1).stderr_has("held").stderr_has("the bucket is not empty");
    assert!(sandbox.record("app").is_some());
}

#[test]
fn a_failed_delete_of_an_earlier_generation_is_ignored() {
    let sandbox = widget_app();
    report(&sandbox, delete_failed("long ago"));
    sandbox.kube.patch(WIDGET, "held", json!({"spec": {"repaired": true}}));

    let mut delete = sandbox.appctl_held_by(WIDGET, "held", "delete -a app -y");
    delete.wait_for(FINALIZER);
    sandbox.kube.clear_finalizers(WIDGET, "held");

    delete.finish().exits_with(0);
}

#[test]
fn someone_elses_blocking_webhook_is_named_and_not_touched() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", secret("guarded", "hunter2"));
    let webhook = sandbox.kube.create(dead_webhook("policy", "DELETE", "secrets"));
    sandbox.kube.await_delete_refused("Secret", "guarded");

    sandbox.appctl("delete -a app -y --wait-timeout 2s").fails().stderr_has("policy.example.com");

    assert_eq!(sandbox.kube.get("ValidatingWebhookConfiguration", "$NS-policy"), webhook);
    assert!(sandbox.record("app").is_some());
}

#[test]
fn why_explains_a_delete_that_is_under_way_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd() + widget("held") + deployment("sleeper").with(json!({"spec": {"replicas": 0}})));
    let _delete = sandbox.appctl_held_by(WIDGET, "held", "delete -a app -y");
    report(&sandbox, json!({"type": "Ready", "status": "False", "message": "the bucket is not empty"}));

    let why = sandbox.appctl_without_writes("why -a app").exits_with(0);

    why.mentions(&["held", FINALIZER, OPERATOR, "the bucket is not empty", "sleeper"]);
}

#[test]
fn why_shows_the_conditions_of_a_terminating_namespace() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app());
    let own = own_namespace(&sandbox);
    own.create(config_map("theirs"));
    own.add_finalizer("ConfigMap", "theirs");
    sandbox.kube.delete("Namespace", OWN);
    eventually("the Namespace says what holds it", || {
        sandbox.kube.get("Namespace", OWN)["status"].to_string().contains(FINALIZER)
    });

    sandbox.appctl("why -a app").succeeds().mentions(&[&sandbox.kube.expand(OWN), FINALIZER]);

    own.clear_finalizers("ConfigMap", "theirs");
}

#[test]
fn why_blames_nothing_in_a_healthy_app() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));

    let why = sandbox.appctl("why -a app -o json").succeeds().never_mentions("settings");

    assert_eq!(why.json()["kind"], "Diagnosis");
}
