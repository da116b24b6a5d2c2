//! What a release has stored opens in every later one, and what a later one stores is not misread.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::manifests::config_map;

const FORMAT_1: &str = include_str!("../../test-fixtures/format-1/stored.yaml");

#[test]
fn an_app_in_format_1_opens_whole() {
    let sandbox = Sandbox::private();
    let kube = sandbox.kube.in_namespace("default");
    kube.create(FORMAT_1);

    let apps = sandbox.appctl("list -n default -o json").succeeds().json();
    assert_eq!(apps["apps"][0]["lastOperation"]["error"]["code"], "timeout");
    let preview = sandbox.appctl("delete -a shop -n default --diff-run -c").succeeds();
    preview.stdout_has("value not shown").never_mentions("masked-by-the-remembered-rule");

    kube.delete("ConfigMap", "shop.apps.k14s.io");
    sandbox.appctl("delete -a shop -n default -y").succeeds();
    kube.assert_gone("ConfigMap", "settings");
}

#[test]
fn revisions_in_format_1_open_whole() {
    let sandbox = Sandbox::private();
    let kube = sandbox.kube.in_namespace("default");
    kube.create_as("appctl", include_str!("../../test-fixtures/format-1/revisions.yaml"));
    let appctl = |args: &str| sandbox.appctl(&format!("{args} -a shop -n default"));

    appctl("history --revision 2")
        .succeeds()
        .has_line_with(&["succeeded", "second"])
        .has_line_with(&["+", "mode: new"]);
    appctl("drift --diff-exit-status").run().exits_with(2);
    appctl("rollback -y").succeeds();
    assert_eq!((kube.data("settings"), kube.password("login")), (json!({"mode": "old"}), "example-old".into()));
    appctl("delete -y").succeeds().has_line_with(&["pre-delete: configmap/farewell"]);
    assert_eq!(kube.names("Secret"), [""; 0]);
}

#[test]
fn a_backup_of_the_first_release_is_restored() {
    let sandbox = Sandbox::new();

    sandbox.deploy_with(include_str!("../../test-fixtures/format-1/backup.yaml"), "--into-ns $NS").succeeds();
    sandbox.deploy("shop", include_str!("../../test-fixtures/format-1/backed-up-app.yaml"));

    assert_eq!(sandbox.kube.plain_config_maps(), ["settings-ver-1"]);
    assert_eq!(sandbox.kube.password("login"), "example");
}

#[test]
fn a_record_of_a_later_format_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));
    let later = json!({"metadata": {"annotations": {"appctl/state": r#"{"format":2}"#}}});
    sandbox.kube.patch("ConfigMap", "shop.apps.k14s.io", later);

    sandbox.appctl("delete -a shop -y").fails().stderr_has("upgrade appctl");

    sandbox.kube.assert_alive("ConfigMap", "settings");
}
