//! Renaming an app, by `rename` and by `--prev-app`.

use crate::support::Sandbox;
use crate::support::manifests::config_map;

/// A sandbox that holds `app` with the ConfigMap `settings`, and the app's label.
fn sandbox_with(app: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.deploy(app, config_map("settings"));
    let label = sandbox.app_label(app);
    (sandbox, label)
}

fn apps(sandbox: &Sandbox) -> Vec<String> {
    sandbox.appctl("list --json").succeeds().column("name")
}

#[test]
fn a_renamed_app_keeps_its_label_members_and_history() {
    let (sandbox, label) = sandbox_with("old");

    sandbox.appctl("rename -a old --new-name shop -y").succeeds();

    assert_eq!(apps(&sandbox), ["shop"]);
    assert_eq!(sandbox.app_label("shop"), label);
    sandbox.assert_up_to_date(config_map("settings"));
    assert_eq!(sandbox.appctl("app-change list -a shop --json").succeeds().column("successful"), ["true"]);
}

#[test]
fn a_record_can_move_to_another_namespace() {
    let (sandbox, label) = sandbox_with("shop");
    let away = sandbox.neighbour();

    sandbox.appctl(&format!("rename -a shop --new-namespace {} -y", away.namespace)).succeeds();

    assert!(sandbox.record("shop").is_none());
    assert_eq!(away.app_label("shop"), label);
    away.appctl("delete -a shop -y").succeeds();
    assert!(sandbox.kube.plain_config_maps().is_empty());
}

#[test]
fn rename_changes_nothing_if_it_is_declined_or_the_name_is_taken_or_missing() {
    let (sandbox, label) = sandbox_with("shop");
    sandbox.deploy("taken", config_map("other"));

    sandbox.appctl("rename -a shop --new-name store").stdin("n\n").fails();
    sandbox.appctl("rename -a shop --new-name taken -y").fails().stderr_has("taken");
    sandbox.appctl("rename -a shop -y").fails().stderr_has("--new-name");
    sandbox.appctl("rename -a absent --new-name store -y").fails().stderr_has("absent");

    assert_eq!(apps(&sandbox), ["shop", "taken"]);
    assert_eq!(sandbox.app_label("shop"), label);
}

#[test]
fn a_deploy_renames_the_previous_app_even_if_nothing_else_changes() {
    let (sandbox, label) = sandbox_with("old");

    sandbox.diff(config_map("settings"), "--prev-app old");
    assert_eq!(apps(&sandbox), ["old"]);

    sandbox.deploy_with(config_map("settings"), "--prev-app old").succeeds();
    assert_eq!(apps(&sandbox), ["shop"]);
    assert_eq!(sandbox.app_label("shop"), label);
}

#[test]
fn the_previous_app_is_left_alone_when_the_app_exists() {
    let (sandbox, _) = sandbox_with("old");
    sandbox.deploy("shop", config_map("other"));

    sandbox.deploy_with(config_map("another"), "--prev-app old").succeeds();
    sandbox.appctl("delete -a shop --prev-app old -y").succeeds();

    assert_eq!(apps(&sandbox), ["old"]);
    assert_eq!(sandbox.kube.plain_config_maps(), ["settings"]);
}

#[test]
fn delete_falls_back_to_the_previous_app() {
    let (sandbox, _) = sandbox_with("old");

    sandbox.appctl("delete -a shop --prev-app old -y").succeeds();

    sandbox.assert_nothing_deployed();
}

#[test]
fn the_suffix_of_a_records_name_is_no_part_of_the_apps() {
    let (sandbox, label) = sandbox_with("shop");

    assert_eq!(sandbox.appctl("label -a shop.apps.k14s.io").succeeds().stdout, label);
}
