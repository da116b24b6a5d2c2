//! A diff shows what will change, and nothing else.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::deploy_manifests::{deployment_with, setting};
use crate::support::manifests::{config_map, deployment, service, workload};

const NO_NUMBERS: &str = "--diff-line-numbers=false";

#[test]
fn an_update_shows_neither_server_defaults_nor_bookkeeping() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web") + service("web"));

    let preview = sandbox.diff(workload("Deployment", "web", "example/app:2") + service("web"), NO_NUMBERS);

    let changed = preview.changed_lines();
    assert_eq!(changed.len(), 2, "{preview}");
    assert!(changed[0].ends_with("image: example/app:1") && changed[1].ends_with("image: example/app:2"), "{preview}");
    preview.never_mentions("service/web");
}

#[test]
fn bookkeeping_stays_out_of_creates_updates_and_deletes() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", service("updated") + service("deleted"));

    let input = service("updated").labelled("tier", "front") + deployment("created");
    let mut preview = sandbox.diff(input, "--diff-context=-1");

    preview =
        preview.mentions(&["@@ create deployment/created", "@@ update service/updated", "@@ delete service/deleted"]);
    for noise in ["kapp.k14s.io/", "appctl/", "managedFields", "resourceVersion"] {
        preview = preview.never_mentions(noise);
    }
}

#[test]
fn values_that_the_server_normalises_are_no_change() {
    let sandbox = Sandbox::new();
    let requesting = |requests| deployment_with("web", json!({"env": [], "resources": {"requests": requests}}));
    let input = requesting(json!({"cpu": 0.5, "memory": "1024Mi"}));
    sandbox.deploy("shop", &input);

    sandbox.assert_up_to_date(&input);
    sandbox.assert_up_to_date(requesting(json!({"cpu": "500m", "memory": "1Gi"})));
}

#[test]
fn drift_in_a_declared_field_shows_with_its_manager_and_is_put_right() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("settings", "declared"));
    let drift = json!({"data": {"key": "drifted", "extra": "theirs"}});
    sandbox.kube.patch_as("hotfix-tool", "ConfigMap", "settings", drift);

    let preview = sandbox.diff(setting("settings", "declared"), NO_NUMBERS).mentions(&["hotfix-tool"]);
    assert_eq!(preview.changed_lines(), ["- key: drifted", "+ key: declared"]);

    sandbox.deploy("shop", setting("settings", "declared"));
    assert_eq!(sandbox.kube.data("settings"), json!({"key": "declared", "extra": "theirs"}));
}

#[test]
fn a_declared_field_that_someone_removed_comes_back() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));
    sandbox.kube.patch("ConfigMap", "settings", json!({"data": {"key": null}}));

    sandbox.diff(config_map("settings"), NO_NUMBERS).has_line_with(&["+", "key: value"]);
    sandbox.deploy("shop", config_map("settings"));

    assert_eq!(sandbox.kube.data("settings")["key"], "value");
}

#[test]
fn only_a_change_to_the_pod_template_is_marked_as_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web"));
    let new_image = workload("Deployment", "web", "example/app:2");
    let scaled = deployment("web").with_spec(json!({"replicas": 2}));

    sandbox.diff(&new_image, "").mentions(&["restarts Pods"]);
    assert_eq!(sandbox.diff(&new_image, "-o json").json()["changes"][0]["restartsPods"], true);
    sandbox.diff(&scaled, "").mentions(&["replicas: 2"]).never_mentions("restarts Pods");
}

#[test]
fn a_value_of_many_lines_is_compared_line_by_line() {
    let sandbox = Sandbox::new();
    // A trailing space makes many YAML writers fall back to one quoted line.
    let before: String = (1..=30).map(|number| format!("option{number} = on\n")).chain(["end \n".into()]).collect();
    let after = before.replace("option15 = on", "option15 = off");
    sandbox.deploy("shop", setting("settings", &before));

    let preview = sandbox.diff(setting("settings", &after), NO_NUMBERS);

    assert_eq!(preview.changed_lines(), ["- option15 = on", "+ option15 = off"]);
    preview.mentions(&["option14"]).never_mentions("option30");
}

#[test]
fn a_read_only_user_gets_a_diff_that_is_marked_as_local() {
    let sandbox = Sandbox::new();
    let reader = sandbox.user_with_role("[{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]");
    let preview = |flags: &str| sandbox.appctl_as(&reader, &format!("diff -a shop -f shop.yaml {flags}"));
    sandbox.deploy("shop", setting("settings", "old").labelled("dropped", "soon") + deployment("web"));
    preview("--diff-exit-status").run().exits_with(2);

    sandbox.write("shop.yaml", setting("settings", "new") + deployment("web"));

    preview(NO_NUMBERS)
        .succeeds()
        .mentions(&["compared locally"])
        .has_line_with(&["- ", "key: old"])
        .has_line_with(&["+ ", "key: new"])
        .has_line_with(&["- ", "dropped: soon"])
        .never_mentions("deployment/web");
    assert_eq!(preview("-o json").succeeds().json()["changes"][0]["comparedLocally"], true);
}

#[test]
fn a_preview_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("updated", "old") + config_map("pruned"));
    let before = sandbox.kube.list("ConfigMap");

    sandbox.diff(setting("updated", "new") + config_map("created") + service("new-kind"), "");

    assert_eq!(sandbox.kube.list("ConfigMap"), before);
    assert!(sandbox.kube.list("Service").is_empty());
}
