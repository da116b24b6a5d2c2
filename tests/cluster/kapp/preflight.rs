//! Preflight checks stop a deploy before the prompt.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::command::PROMPT;
use crate::support::deploy_manifests::{config, rbac};
use crate::support::manifests::{CRD, Manifest, WIDGET_CRD, config_map, crd_version, secret, widget_crd};

const CHECK_PERMISSIONS: &str = "deploy -a shop -f shop.yaml --preflight PermissionValidation";

/// May read everything, and write ConfigMaps and RBAC.
const LIMITED: &str = "[
    {apiGroups: ['', rbac.authorization.k8s.io], resources: [configmaps, roles, rolebindings],
     verbs: [create, patch, update, delete]},
    {apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]";

fn role(name: &str, verb: &str) -> Manifest {
    rbac("Role", name).with(json!({"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": [verb]}]}))
}

#[test]
fn permission_validation_names_a_missing_right_before_anything_is_written() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_role(LIMITED);
    sandbox.write("shop.yaml", config_map("settings") + secret("login", "password"));

    let refused = sandbox.appctl_as(&user, CHECK_PERMISSIONS).stdin("y\n").fails();

    refused.stderr_has("create").stderr_has("secret").never_mentions(PROMPT);
    sandbox.assert_nothing_deployed();
}

#[test]
fn permission_validation_covers_prunes() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_role(LIMITED);
    sandbox.deploy("shop", secret("login", "password"));
    sandbox.write("shop.yaml", config_map("settings"));

    sandbox.appctl_as(&user, CHECK_PERMISSIONS).stdin("y\n").fails().stderr_has("delete").stderr_has("secret");

    assert!(sandbox.kube.plain_config_maps().is_empty());
}

#[test]
fn permission_validation_refuses_only_a_role_that_grants_more_than_the_user_has() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_role(LIMITED);

    sandbox.write("shop.yaml", config_map("settings") + role("greedy", "delete"));
    sandbox.appctl_as(&user, CHECK_PERMISSIONS).stdin("y\n").fails().stderr_has("greedy").never_mentions(PROMPT);
    sandbox.assert_nothing_deployed();

    sandbox.write("shop.yaml", role("modest", "get"));
    sandbox.appctl_as(&user, CHECK_PERMISSIONS).stdin("y\n").succeeds();
}

/// The server itself refuses these changes as updates, so only a replace shows what the check adds.
fn replaced_crd(spec: serde_json::Value) -> Manifest {
    widget_crd().with_spec(spec).kapp("update-strategy", "always-replace")
}

#[test]
fn crd_upgrade_safety_refuses_a_new_scope_or_the_loss_of_a_stored_version() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", widget_crd());
    let uid = sandbox.kube.uid(CRD, WIDGET_CRD);

    for (spec, named) in
        [(json!({"scope": "Cluster"}), "scope"), (json!({"versions": [crd_version("v2", true, true)]}), "stored")]
    {
        sandbox
            .deploy_with(replaced_crd(spec), "--preflight CRDUpgradeSafety")
            .fails()
            .stderr_has("widgets")
            .stderr_has(named);
    }
    let added =
        widget_crd().with_spec(json!({"versions": [crd_version("v1", true, false), crd_version("v2", true, true)]}));
    sandbox.deploy_with(added, "--preflight CRDUpgradeSafety,PermissionValidation").succeeds();

    assert_eq!(sandbox.kube.uid(CRD, WIDGET_CRD), uid);
}

#[test]
fn config_enables_checks_unless_the_flag_is_given() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", widget_crd());
    let input =
        config("preflightRules: [{name: CRDUpgradeSafety, config: {}}]") + replaced_crd(json!({"scope": "Cluster"}));

    sandbox.deploy_with(&input, "").fails().stderr_has("scope");
    sandbox.deploy_with(&input, "--preflight PermissionValidation").succeeds();

    assert_eq!(sandbox.kube.spec(CRD, WIDGET_CRD)["scope"], "Cluster");
}

#[test]
fn an_unknown_check_is_an_error() {
    let sandbox = Sandbox::new();

    sandbox.deploy_with(config_map("settings"), "--preflight Spelling").fails().stderr_has("Spelling");
    sandbox
        .deploy_with(config("preflightRules: [{name: Spelling}]") + config_map("settings"), "")
        .fails()
        .stderr_has("Spelling");
}
