//! A deploy removes what has left the input.

use crate::support::Sandbox;
use crate::support::manifests::{config_map, deployment, secret};

#[test]
fn what_left_the_input_is_gone_with_its_dependents_when_the_deploy_ends() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("stays") + config_map("goes") + deployment("web"));

    sandbox.deploy("app", config_map("stays"));

    sandbox.kube.assert_alive("ConfigMap", "stays");
    sandbox.kube.assert_gone("ConfigMap", "goes");
    sandbox.kube.assert_gone("Deployment", "web");
    assert_eq!(sandbox.kube.names("Pod"), [""; 0]);
}

#[test]
fn a_prune_reaches_a_namespace_that_the_input_no_longer_uses() {
    let sandbox = Sandbox::new();
    let other = sandbox.neighbour();
    sandbox.deploy("app", config_map("settings") + secret("login", "hunter2").in_namespace(&other.namespace));

    sandbox.deploy("app", config_map("settings"));

    other.kube.assert_gone("Secret", "login");
}

#[test]
fn a_prune_leaves_other_apps_and_strangers_alone() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(config_map("stranger"));
    sandbox.deploy("other", config_map("theirs"));
    sandbox.deploy("app", config_map("old"));

    sandbox.deploy("app", config_map("new"));

    sandbox.kube.assert_gone("ConfigMap", "old");
    sandbox.kube.assert_alive("ConfigMap", "stranger");
    sandbox.kube.assert_alive("ConfigMap", "theirs");
}

#[test]
fn a_pruned_orphan_is_released_and_can_be_taken_back() {
    let sandbox = Sandbox::new();
    let both = config_map("settings") + config_map("keepsake").orphaned();
    sandbox.deploy("app", &both);
    let uid = sandbox.kube.uid("ConfigMap", "keepsake");

    sandbox.deploy("app", config_map("settings"));
    sandbox.kube.assert_released("ConfigMap", "keepsake");

    sandbox.deploy("app", &both);
    assert_eq!(sandbox.kube.uid("ConfigMap", "keepsake"), uid);
    sandbox.appctl("inspect -a app").succeeds().stdout_has("keepsake");
}
