//! The record tells how the last operation went, and an app can be deleted without it.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::manifests::{ALL_RIGHTS, config_map, deployment, object, secret};

const RECORD: &str = "app.apps.k14s.io";

#[test]
fn the_record_follows_a_deploy_and_then_a_delete() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("held") + config_map("settings"));
    let deployed = sandbox.last_operation("app");
    assert_eq!([&deployed["type"], &deployed["state"]], ["deploy", "succeeded"]);
    assert_eq!([&deployed["done"], &deployed["total"]], [2, 2]);

    let _delete = sandbox.appctl_held_by("ConfigMap", "held", "delete -a app -y");

    let deleting = sandbox.last_operation("app");
    assert_eq!([&deleting["type"], &deleting["state"]], ["delete", "processing"]);
    assert_eq!([&deleting["done"], &deleting["total"]], [0, 2]);
}

#[test]
fn list_and_inspect_show_a_failed_delete() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("held"));
    sandbox.kube.add_finalizer("ConfigMap", "held");

    sandbox.appctl("delete -a app -y --wait-timeout 4s").fails();

    let operation = sandbox.last_operation("app");
    assert_eq!([&operation["type"], &operation["state"], &operation["error"]["code"]], ["delete", "failed", "timeout"]);
    for command in ["list --tty", "inspect -a app --tty", "list -o json", "inspect -a app -o json"] {
        sandbox.appctl(command).succeeds().mentions(&["delete", "failed", "timeout"]);
    }
}

#[test]
fn a_refused_request_is_recorded_as_forbidden() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", secret("login", "hunter2"));
    let user = sandbox.user_with_role(
        "[{apiGroups: [''], resources: [configmaps], verbs: ['*']},
          {apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]",
    );

    sandbox.appctl_as(&user, "delete -a app -y").fails().stderr_has("login");

    assert_eq!(sandbox.last_operation("app")["error"]["code"], "forbidden");
}

#[test]
fn the_leftovers_of_a_lost_record_are_shown_and_deleted() {
    let sandbox = Sandbox::new();
    let namesake = sandbox.neighbour();
    namesake.deploy("app", config_map("settings"));
    sandbox.deploy("app", deployment("web") + config_map("settings"));
    let label = sandbox.app_label("app");
    sandbox.kube.delete("ConfigMap", RECORD);

    sandbox.appctl_without_writes("delete -a app --diff-run").exits_with(0).mentions(&["web", "settings"]);
    sandbox.delete_app("app", "");

    assert_eq!(sandbox.kube.labelled(&label), [""; 0]);
    namesake.kube.assert_alive("ConfigMap", "settings");
}

#[test]
fn leftovers_that_an_unseen_record_might_claim_are_listed_but_not_deleted() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));
    sandbox.kube.delete("ConfigMap", RECORD);
    let user = sandbox.user_with_role(ALL_RIGHTS);

    sandbox.appctl_as(&user, "delete -a app -y").fails().mentions(&["settings"]);

    assert_eq!(sandbox.writes_by(&user), [""; 0]);
}

#[test]
fn the_old_name_of_a_renamed_app_does_not_reach_it() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));
    sandbox.appctl("rename -a app --new-name renamed -y").succeeds();

    sandbox.appctl_without_writes("delete -a app -y").exits_with(0);

    sandbox.delete_app("renamed", "");
    sandbox.kube.assert_gone("ConfigMap", "settings");
}

#[test]
fn the_old_name_does_not_reach_an_app_whose_record_another_tool_moved() {
    let sandbox = Sandbox::new();
    let elsewhere = sandbox.neighbour();
    sandbox.deploy("app", config_map("settings"));
    let record = sandbox.record("app").unwrap();
    elsewhere
        .kube
        .create(object("v1", "ConfigMap", "moved").marked_like(&record).with(json!({"data": record["data"]})));
    sandbox.kube.delete("ConfigMap", RECORD);

    sandbox.appctl_without_writes("delete -a app -y").exits_with(0);

    elsewhere.appctl("delete -a moved -y").succeeds();
    sandbox.kube.assert_gone("ConfigMap", "settings");
}
