//! What leaves the input goes, but only once the rest is ready.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::deploy_manifests::setting;
use crate::support::deploying::gate;
use crate::support::manifests::{config_map, deployment, secret, service, workload};

#[test]
fn nothing_is_pruned_until_the_rest_is_ready() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("old"));

    let run = sandbox.deploy_until_gate(gate(), "");
    assert!(sandbox.kube.exists("ConfigMap", "old"));

    sandbox.open_gate(run);
    assert!(!sandbox.kube.exists("ConfigMap", "old"));
}

#[test]
fn a_renamed_deployment_that_never_gets_ready_leaves_the_old_one() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("old"));

    let broken = workload("Deployment", "new", "example/broken:1");
    sandbox
        .deploy_with(broken, "--wait-timeout 5s")
        .fails()
        .stderr_has("deployment/new")
        .stderr_has("ImagePullBackOff");
    assert_eq!(sandbox.kube.names("Deployment"), ["new", "old"]);

    sandbox.deploy("shop", deployment("new"));
    assert_eq!(sandbox.kube.names("Deployment"), ["new"]);
}

#[test]
fn pruning_first_frees_a_port_for_a_renamed_service() {
    let sandbox = Sandbox::new();
    let exposed = |name, port| service(name).with_spec(json!({"type": "NodePort", "ports": [port]}));
    sandbox.deploy("shop", exposed("old", json!({"port": 80})));
    let port = sandbox.kube.spec("Service", "old")["ports"][0].take();

    sandbox.deploy_with(exposed("new", port.clone()), "--prune=before").succeeds();

    assert_eq!(sandbox.kube.names("Service"), ["new"]);
    assert_eq!(sandbox.kube.spec("Service", "new")["ports"][0], port);
}

#[test]
fn pruning_first_still_waits_for_the_input_to_prove_valid() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("old"));

    sandbox.deploy_with(config_map("Bad_Name"), "--prune=before").fails().stderr_has("Bad_Name");

    assert_eq!(sandbox.kube.plain_config_maps(), ["old"]);
}

#[test]
fn a_kind_that_a_partial_deploy_left_out_is_still_pruned_later() {
    for partial in ["--patch", "--filter-kind ConfigMap"] {
        let sandbox = Sandbox::new();
        sandbox.deploy("shop", setting("settings", "old") + secret("login", "password"));

        sandbox.deploy_with(setting("settings", "new"), partial).succeeds();
        assert_eq!(sandbox.kube.data("settings")["key"], "new", "{partial}");
        assert!(sandbox.kube.exists("Secret", "login"), "{partial}");

        sandbox.deploy("shop", setting("settings", "new"));
        assert!(!sandbox.kube.exists("Secret", "login"), "{partial}");
    }
}

#[test]
fn a_partial_delete_does_not_hide_a_namespace_from_later_prunes() {
    let sandbox = Sandbox::new();
    let elsewhere = sandbox.neighbour();
    sandbox.deploy("shop", config_map("near") + config_map("far").in_namespace(&elsewhere.namespace));
    sandbox.appctl("delete -a shop -y --filter-name near").succeeds();

    sandbox.deploy("shop", config_map("near"));

    elsewhere.assert_nothing_deployed();
}

#[test]
fn an_empty_input_prunes_everything_only_when_allowed() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));

    sandbox.deploy_with("", "").fails();
    sandbox.deploy_with(config_map("settings"), "--filter-kind Secret").fails();
    sandbox.deploy_with("", "--patch").succeeds();
    assert_eq!(sandbox.kube.plain_config_maps(), ["settings"]);

    sandbox.deploy_with("", "--dangerous-allow-empty-list-of-resources").succeeds();
    assert!(sandbox.kube.plain_config_maps().is_empty());
    assert!(sandbox.record("shop").is_some());
}

#[test]
fn a_prune_does_not_take_along_what_the_deploy_writes() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("old"));
    let heir = config_map("new").owned_by(&sandbox.kube.get("ConfigMap", "old"), false);

    sandbox.deploy_with(&heir, "").fails().stderr_has("which this plan deletes").stderr_has("configmap/new");
    assert_eq!(sandbox.kube.plain_config_maps(), ["old"]);

    sandbox.deploy("shop", config_map("new"));
    assert_eq!(sandbox.kube.plain_config_maps(), ["new"]);
}
