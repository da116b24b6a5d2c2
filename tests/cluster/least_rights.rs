//! The Roles in `test-fixtures/rbac` are enough, in one namespace and without `watch`.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::control_plane::User;
use crate::support::manifests::{Manifest, access, config_map, deployment, secret};

const PREVIEW: &str = include_str!("../../test-fixtures/rbac/preview.yaml");
const DEPLOY: &str = include_str!("../../test-fixtures/rbac/deploy.yaml");
const DELETE: &str = include_str!("../../test-fixtures/rbac/delete.yaml");

fn user_with(sandbox: &Sandbox, role: &str) -> User {
    let role: Value = serde_saphyr::from_str(role).unwrap();
    sandbox.user_with_role(&role["rules"].to_string())
}

fn first_version() -> Manifest {
    config_map("settings") + deployment("web") + deployment("dropped")
}

fn second_version() -> Manifest {
    config_map("settings").with(json!({"data": {"key": "changed"}}))
        + deployment("web").with(json!({"spec": {"replicas": 2}}))
        + deployment("added")
}

#[test]
fn the_preview_role_can_preview_but_not_deploy() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", first_version());
    sandbox.write("app.yaml", second_version());
    let user = user_with(&sandbox, PREVIEW);

    sandbox.appctl_as(&user, "diff -a app -f app.yaml").succeeds().mentions(&["changed", "added", "dropped"]);
    sandbox.appctl_as(&user, "delete -a app --diff-run").succeeds().mentions(&["settings", "web", "dropped"]);
    sandbox.appctl_as(&user, "deploy -a app -f app.yaml -y").fails().mentions(&[&user.name]);

    assert_eq!(sandbox.kube.names("Deployment"), ["dropped", "web"]);
    assert_eq!(sandbox.kube.get("ConfigMap", "settings")["data"]["key"], "value");
}

#[test]
fn the_deploy_role_can_create_update_prune_and_trim_history() {
    let sandbox = Sandbox::new();
    let user = user_with(&sandbox, DEPLOY);

    for version in [first_version(), second_version()] {
        sandbox.write("app.yaml", version);
        sandbox.appctl_as(&user, "deploy -a app -f app.yaml -y --app-changes-max-to-keep 1").succeeds();
    }

    assert_eq!(sandbox.kube.names("Deployment"), ["added", "web"]);
    assert_eq!(sandbox.kube.get("Deployment", "web")["status"]["readyReplicas"], 2);
    assert_eq!(sandbox.kube.get("ConfigMap", "settings")["data"]["key"], "changed");
    assert_eq!(sandbox.kube.names("ConfigMap").iter().filter(|name| name.starts_with("app-change-")).count(), 1);
}

#[test]
fn the_delete_role_can_delete_and_orphan() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", first_version() + deployment("kept").orphaned());
    let user = user_with(&sandbox, DELETE);

    sandbox.appctl_as(&user, "delete -a app -y").succeeds();

    assert_eq!(sandbox.kube.names("Deployment"), ["kept"]);
    sandbox.kube.assert_released("Deployment", "kept");
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
}

#[test]
fn a_missing_right_stops_the_deploy_before_any_write_unless_the_input_grants_it_to_the_caller() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_role(
        "[{apiGroups: ['', rbac.authorization.k8s.io], resources: [configmaps, roles, rolebindings], verbs: ['*']},
          {apiGroups: [''], resources: [secrets], verbs: [get, list]}]",
    );
    let deploy_granting_to = |subject: &str| {
        let grant = access("Role", "writer", subject, "[{apiGroups: [''], resources: [secrets], verbs: ['*']}]");
        sandbox.write("app.yaml", grant + secret("login", "password"));
        sandbox.appctl_as(&user, "deploy -a app -f app.yaml -y")
    };

    deploy_granting_to("someone-else").fails().stderr_has("secret/login").stderr_has("forbidden");
    assert_eq!(sandbox.writes_by(&user), [""; 0]);

    deploy_granting_to(&user.name).succeeds();
    assert_eq!(sandbox.kube.password("login"), "password");
}
