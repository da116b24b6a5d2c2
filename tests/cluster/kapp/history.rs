//! An app's history, and the `app-change` commands.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::deploy_manifests::{job, setting};
use crate::support::manifests::{Manifest, config_map};

/// Deploys `count` times. The nth deploy creates n objects.
fn deploy_times(sandbox: &Sandbox, count: usize, flags: &str) {
    for round in 1..=count {
        let input: Manifest = (0..round).map(|index| config_map(&format!("made-{round}-{index}"))).collect();
        sandbox.deploy_with(input, flags).succeeds();
    }
}

/// How many objects each listed deploy created.
fn listed(sandbox: &Sandbox, flags: &str) -> Vec<usize> {
    let descriptions =
        sandbox.appctl(&format!("app-change list -a shop --json {flags}")).succeeds().column("description");
    let created = |description: &String| description.strip_prefix("update: Op: ")?.split(' ').next()?.parse().ok();
    descriptions.iter().map(|description| created(description).expect("the description is kapp's")).collect()
}

#[test]
fn only_deploys_with_changes_are_listed_and_the_newest_comes_first() {
    let sandbox = Sandbox::new();
    sandbox.deploy("other", config_map("other"));
    deploy_times(&sandbox, 3, "");

    sandbox.appctl("deploy -a shop -f shop.yaml -y").succeeds();

    assert_eq!(listed(&sandbox, ""), [3, 2, 1]);
}

#[test]
fn a_failed_deploy_is_listed_as_such() {
    let sandbox = Sandbox::new();

    sandbox.deploy_with(job("doomed", "example/broken:1"), "").fails();

    assert_eq!(sandbox.appctl("app-change list -a shop --json").succeeds().column("successful"), ["false"]);
    assert_eq!(sandbox.appctl("list --json").succeeds().column("last_change_successful"), ["false"]);
}

#[test]
fn the_list_can_be_limited_by_date_or_time() {
    let sandbox = Sandbox::new();
    deploy_times(&sandbox, 1, "");

    assert_eq!(listed(&sandbox, "--after 2020-01-01 --before 2999-01-01T00:00:00Z"), [1]);
    assert!(listed(&sandbox, "--before 2020-01-01").is_empty());
    assert!(listed(&sandbox, "--after 2999-01-01T00:00:00Z").is_empty());
    sandbox.appctl("app-change list -a shop --after yesterday").fails().stderr_has("yesterday");
}

#[test]
fn a_deploy_keeps_as_many_entries_as_it_is_told_to() {
    for (limit, expected) in [(2, &[3, 2][..]), (0, &[])] {
        let sandbox = Sandbox::new();

        deploy_times(&sandbox, 3, &format!("--app-changes-max-to-keep {limit}"));

        assert_eq!(listed(&sandbox, ""), expected);
        assert_eq!(sandbox.appctl("list --json").succeeds().column("last_change_successful"), ["true"]);
    }
}

#[test]
fn garbage_collection_keeps_the_newest_entries() {
    let sandbox = Sandbox::new();
    deploy_times(&sandbox, 3, "");

    sandbox.appctl("app-change garbage-collect -a shop --max 1 -y").succeeds();

    assert_eq!(listed(&sandbox, ""), [3]);
}

#[test]
fn a_damaged_entry_stops_no_deploy_or_delete() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("settings", "old"));
    let entry = sandbox.kube.history().remove(0);
    sandbox.kube.patch("ConfigMap", text(&entry["metadata"]["name"]), json!({"data": {"spec": "{"}}));

    sandbox.appctl("app-change list -a shop").succeeds().has_line_with(&[text(&entry["metadata"]["name"])]);
    sandbox.deploy_with(setting("settings", "new"), "--app-changes-max-to-keep 1").succeeds();
    sandbox.appctl("delete -a shop -y").succeeds();

    sandbox.assert_nothing_deployed();
}

#[test]
fn an_app_whose_name_is_too_long_for_a_label_has_history_too() {
    let sandbox = Sandbox::new();
    let app = "long".repeat(20);

    sandbox.deploy(&app, config_map("settings"));

    assert_eq!(sandbox.appctl(&format!("app-change list -a {app} --json")).succeeds().column("successful"), ["true"]);
}
