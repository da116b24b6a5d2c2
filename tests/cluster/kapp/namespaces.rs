//! The flags that decide which namespaces objects and the record go to.

use crate::support::Sandbox;
use crate::support::deploy_manifests::rbac;
use crate::support::manifests::{ALL_RIGHTS, config_map};

#[test]
fn the_namespace_flag_holds_the_record_and_objects_that_name_none() {
    let (home, away) = (Sandbox::new(), Sandbox::new());

    let input = config_map("unplaced")
        + config_map("placed").in_namespace("$NS")
        + rbac("ClusterRole", "$NS").in_namespace("ignored");
    home.deploy_with(input, &format!("-n {}", away.namespace)).succeeds();

    assert_eq!([home.kube.plain_config_maps(), away.kube.plain_config_maps()], [["placed"], ["unplaced"]]);
    assert!(home.record("shop").is_none() && away.record("shop").is_some());
    assert!(home.kube.exists("ClusterRole", "$NS"));
}

#[test]
fn the_app_namespace_holds_only_the_record_and_history() {
    let (home, away) = (Sandbox::new(), Sandbox::new());
    let flag = format!("--app-namespace {}", away.namespace);

    home.deploy_with(config_map("settings"), &flag).succeeds();

    assert_eq!(home.kube.names("ConfigMap"), ["kube-root-ca.crt", "settings"]);
    assert!(away.record("shop").is_some() && away.kube.history().len() == 1);
    home.appctl(&format!("delete -a shop -y {flag}")).succeeds();
    home.assert_nothing_deployed();
    away.assert_nothing_deployed();
}

#[test]
fn into_ns_moves_every_namespaced_object_but_not_the_record() {
    let (home, away) = (Sandbox::new(), Sandbox::new());

    let input = config_map("unplaced") + config_map("placed").in_namespace("elsewhere");
    home.deploy_with(input, &format!("--into-ns {}", away.namespace)).succeeds();

    assert_eq!(away.kube.plain_config_maps(), ["placed", "unplaced"]);
    assert!(home.record("shop").is_some());
}

#[test]
fn map_ns_moves_each_namespace_and_refuses_one_that_it_lacks() {
    let (home, away) = (Sandbox::new(), Sandbox::new());
    let input = config_map("unplaced") + config_map("placed").in_namespace("elsewhere");

    home.deploy_with(&input, &format!("--map-ns $NS={}", away.namespace)).fails().stderr_has("elsewhere");
    home.deploy_with(&input, &format!("--map-ns $NS={},elsewhere=$NS", away.namespace)).succeeds();

    assert_eq!([home.kube.plain_config_maps(), away.kube.plain_config_maps()], [["placed"], ["unplaced"]]);
}

#[test]
fn map_ns_applies_after_into_ns() {
    let (home, away) = (Sandbox::new(), Sandbox::new());

    home.deploy_with(config_map("settings"), &format!("--map-ns midway={} --into-ns midway", away.namespace))
        .succeeds();

    assert_eq!(away.kube.plain_config_maps(), ["settings"]);
}

#[test]
fn the_allow_check_refuses_other_scopes_until_they_are_allowed() {
    let (home, away) = (Sandbox::new(), Sandbox::new());
    let (far, cluster_wide) = (config_map("far").in_namespace(&away.namespace), rbac("ClusterRole", "$NS-wide"));

    home.deploy_with(&far, "--allow-check").fails().stderr_has("far");
    home.deploy_with(&far, "--allow-check --allow-cluster --allow-ns other").fails().stderr_has("far");
    home.deploy_with(&cluster_wide, "--allow-check --allow-all-ns").fails().stderr_has("-wide");
    home.assert_nothing_deployed();

    home.diff(config_map("near"), "--allow-check");
    home.diff(&far, "--allow-ns other");
    home.diff(&far, "--allow-check --allow-all-ns");
    home.diff(&far, &format!("--allow-check --allow-ns other,{}", away.namespace));
    home.diff(&far, &format!("--allow-check --into-ns {}", away.namespace));
    home.diff(config_map("near"), &format!("--allow-check --map-ns $NS={}", away.namespace));
    home.diff(&cluster_wide, "--allow-check --allow-cluster");
}

#[test]
fn scoping_to_known_namespaces_lists_no_namespaced_kind_across_the_cluster() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_cluster_role(ALL_RIGHTS);
    sandbox.deploy("shop", config_map("settings"));

    sandbox.appctl_as(&user, "delete -a shop -y --dangerous-scope-to-fallback-allowed-namespaces").succeeds();

    sandbox.assert_nothing_deployed();
    let requests = sandbox.requests_by(&user);
    let across = requests
        .iter()
        .find(|request| request["objectRef"]["resource"] == "secrets" && request["objectRef"]["namespace"].is_null());
    assert_eq!(across, None);
}
