//! When custom resources count as ready, with no configuration.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::manifests::{WIDGET, crd, crd_version, object, widget, widget_crd};

fn condition(kind: &str, status: &str) -> Value {
    json!({"type": kind, "status": status, "reason": "Testing", "message": "as the operator sees it"})
}

/// A sandbox in which the app is the Widget `one`, with this status.
fn sandbox_with_widget(status: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", widget_crd() + widget("one"));
    sandbox.kube.patch_status(WIDGET, "one", status);
    sandbox
}

#[test]
fn the_usual_conditions_decide() {
    let sandbox = sandbox_with_widget(json!({}));

    for (conditions, state) in [
        (vec![], "ok"),
        (vec![condition("Ready", "True")], "ok"),
        (vec![condition("Unheard", "False")], "ok"),
        (vec![condition("Reconciling", "False"), condition("Stalled", "False")], "ok"),
        (vec![condition("Ready", "False")], "ongoing"),
        (vec![condition("Ready", "Unknown")], "ongoing"),
        (vec![condition("Reconciling", "True")], "ongoing"),
        (vec![condition("Stalled", "True")], "fail"),
    ] {
        sandbox.kube.patch_status(WIDGET, "one", json!({"conditions": conditions}));
        let inspected = sandbox.appctl("inspect -a shop --json --filter-kind Widget").succeeds();
        assert_eq!(inspected.column("reconcile_state"), [state], "{conditions:?}");
    }
}

#[test]
fn a_deploy_waits_for_ready_and_shows_why() {
    let sandbox = sandbox_with_widget(json!({"conditions": [condition("Ready", "False")]}));
    let mut run = sandbox.deploy_until_waiting(widget_crd() + widget("one"), "", "widget/one");
    run.wait_for("as the operator sees it");

    sandbox.kube.patch_status(WIDGET, "one", json!({"conditions": [condition("Ready", "True")]}));

    run.finish().exits_with(0);
}

#[test]
fn a_status_of_an_earlier_generation_counts_for_nothing() {
    for earlier in [condition("Ready", "True"), condition("Stalled", "True")] {
        let sandbox = sandbox_with_widget(json!({"observedGeneration": 1, "conditions": [earlier]}));
        let resized = widget_crd() + widget("one").with_spec(json!({"size": 2}));
        let run = sandbox.deploy_until_waiting(resized, "", "widget/one");

        let current = json!({"observedGeneration": 2, "conditions": [condition("Ready", "True")]});
        sandbox.kube.patch_status(WIDGET, "one", current);

        run.finish().exits_with(0);
    }
}

#[test]
fn a_stalled_resource_fails_the_deploy_with_its_message() {
    let sandbox = sandbox_with_widget(json!({"conditions": [condition("Reconciling", "True")]}));
    let run = sandbox.deploy_until_waiting(widget_crd() + widget("one"), "", "widget/one");

    sandbox.kube.patch_status(WIDGET, "one", json!({"conditions": [condition("Stalled", "True")]}));

    run.finish().exits_with(1).stderr_has("widget/one").stderr_has("as the operator sees it");
}

#[test]
fn a_package_repository_is_awaited_until_its_controller_has_reconciled_it() {
    const KIND: &str = "packaging.carvel.dev/v1alpha1/PackageRepository";
    let sandbox = Sandbox::new();
    let versions = [crd_version("v1alpha1", true, true)];
    sandbox.kube.apply(crd("packaging.carvel.dev", "PackageRepository").with_spec(json!({"versions": versions})));
    sandbox.kube.await_served(KIND);

    for (name, outcome, code) in [("good", "ReconcileSucceeded", 0), ("bad", "ReconcileFailed", 1)] {
        let repository = object("packaging.carvel.dev/v1alpha1", "PackageRepository", name);
        let run = sandbox.deploy_until_waiting(repository, "", &format!("packagerepository/{name}"));

        sandbox.kube.patch_status(
            KIND,
            name,
            json!({"observedGeneration": 1, "conditions": [condition(outcome, "True")]}),
        );

        run.finish().exits_with(code);
    }
}
