//! `-a label:key=value`: an app that is only a label, with no record.

use crate::support::Sandbox;
use crate::support::manifests::{Manifest, config_map, deployment};

fn deploy_by_label(sandbox: &Sandbox, manifests: Manifest) {
    sandbox.write("app.yaml", manifests);
    sandbox.appctl("deploy -a label:team=$NS -f app.yaml -y").succeeds();
}

#[test]
fn a_label_app_is_deployed_inspected_pruned_and_deleted_without_a_record() {
    let sandbox = Sandbox::new();
    deploy_by_label(&sandbox, deployment("web") + config_map("settings"));
    assert_eq!(sandbox.kube.get("ConfigMap", "settings")["metadata"]["labels"]["team"], sandbox.namespace);
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt", "settings"]);

    sandbox.appctl("diff -a label:team=$NS -f app.yaml --diff-exit-status").run().exits_with(2);
    sandbox.appctl("inspect -a label:team=$NS").succeeds().mentions(&["web", "settings"]);

    deploy_by_label(&sandbox, deployment("web"));
    sandbox.kube.assert_gone("ConfigMap", "settings");

    sandbox.appctl("delete -a label:team=$NS -y").succeeds();
    assert_eq!(sandbox.kube.labelled(&sandbox.kube.expand("team=$NS")), [""; 0]);
}

#[test]
fn an_orphan_of_a_label_app_loses_that_label() {
    let sandbox = Sandbox::new();
    deploy_by_label(&sandbox, config_map("keepsake").orphaned() + config_map("settings"));

    sandbox.appctl("delete -a label:team=$NS -y").succeeds();

    sandbox.kube.assert_gone("ConfigMap", "settings");
    let labels = &sandbox.kube.get("ConfigMap", "keepsake")["metadata"]["labels"];
    assert!(labels["team"].is_null(), "{labels}");
    assert_eq!(labels["kapp.k14s.io/orphaned"], "");
}

#[test]
fn a_label_app_leaves_the_members_of_a_named_app_alone() {
    let sandbox = Sandbox::new();
    sandbox.deploy("named", config_map("theirs").labelled("team", "$NS"));
    let theirs = sandbox.kube.get("ConfigMap", "theirs");
    deploy_by_label(&sandbox, config_map("ours"));

    sandbox.appctl("delete -a label:team=$NS -y").succeeds();

    sandbox.kube.assert_gone("ConfigMap", "ours");
    assert_eq!(sandbox.kube.get("ConfigMap", "theirs"), theirs);
}

#[test]
fn a_selector_that_names_an_app_reaches_its_members() {
    let sandbox = Sandbox::new();
    sandbox.deploy("named", config_map("settings"));

    sandbox.appctl(&format!("delete -a label:{} -y", sandbox.app_label("named"))).succeeds();

    sandbox.kube.assert_gone("ConfigMap", "settings");
}

#[test]
fn a_deploy_needs_a_selector_of_exactly_one_label() {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", config_map("settings"));

    for selector in ["team=$NS,tier=web", "$NS"] {
        let outcome = sandbox.appctl_without_writes(&format!("deploy -a label:{selector} -f app.yaml -y"));
        outcome.exits_with(1).stderr_has("label");
    }
}
