//! An object is replaced only where a strategy asks for it, and never by one that cannot be created.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::client::items;
use crate::support::deploy_manifests::{job, setting};
use crate::support::manifests::{Manifest, service, workload};
use crate::support::operator::FINALIZER;

fn replaceable(manifest: Manifest) -> Manifest {
    manifest.kapp("update-strategy", "fallback-on-replace")
}

/// The server words its refusal differently for each of these.
fn immutable_objects(version: &str) -> Manifest {
    let headless = if version == "1" { json!({}) } else { json!({"clusterIP": "None"}) };
    replaceable(
        job("subject", &format!("example/app:{version}"))
            + setting("subject", version).with(json!({"immutable": true}))
            + service("subject").with_spec(headless)
            + workload("StatefulSet", "subject", "example/app:1")
                .with_spec(json!({"serviceName": format!("v{version}")})),
    )
}

#[test]
fn a_change_to_an_immutable_field_is_planned_and_made_as_a_replace() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", immutable_objects("1"));
    let uids = || ["Job", "ConfigMap", "Service", "StatefulSet"].map(|kind| sandbox.kube.uid(kind, "subject"));
    let before = uids();

    let plan = sandbox.diff(immutable_objects("2"), "-o json").json();
    assert_eq!(items(&plan["changes"]).iter().filter(|change| change["action"] == "replace").count(), 4, "{plan}");
    sandbox.deploy("shop", immutable_objects("2")).has_line_with(&["subject", "Job", "replace"]);

    assert!(uids().iter().all(|uid| !before.contains(uid)));
    sandbox.assert_up_to_date(immutable_objects("2"));
}

#[test]
fn a_change_that_can_be_made_in_place_is_no_replace() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", replaceable(setting("settings", "old")));
    let uid = sandbox.kube.uid("ConfigMap", "settings");

    sandbox.deploy("shop", replaceable(setting("settings", "new")));

    assert_eq!(sandbox.kube.uid("ConfigMap", "settings"), uid);
    assert_eq!(sandbox.kube.data("settings")["key"], "new");
}

#[test]
fn an_invalid_manifest_never_costs_the_object_that_it_would_replace() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", replaceable(service("web")));
    let uid = sandbox.kube.uid("Service", "web");

    let invalid = replaceable(service("web")).with_spec(json!({"ports": [{"port": 70000}]}));
    let also_immutable = invalid.clone().with_spec(json!({"clusterIP": "None"}));
    let always_replaced = invalid.clone().kapp("update-strategy", "always-replace");
    for input in [invalid, also_immutable, always_replaced] {
        sandbox.deploy_with(input, "").fails().stderr_has("70000");
        assert_eq!(sandbox.kube.uid("Service", "web"), uid);
    }
}

#[test]
fn a_replace_that_a_finalizer_holds_ends_at_the_deadline() {
    let sandbox = Sandbox::new();
    let version = |value| setting("settings", value).kapp("update-strategy", "always-replace");
    sandbox.deploy("shop", version("old"));
    sandbox.kube.add_finalizer("ConfigMap", "settings");

    sandbox.deploy_with(version("new"), "--wait-timeout 2s").fails().mentions(&["settings", FINALIZER]);

    sandbox.kube.clear_finalizers("ConfigMap", "settings");
    sandbox.deploy("shop", version("new"));
    assert_eq!(sandbox.kube.data("settings")["key"], "new");
}
