//! The flags that shape tables, diffs and `--json`.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::client::{items, text};
use crate::support::deploy_manifests::config_map_of;
use crate::support::manifests::{config_map, deployment};

#[test]
fn columns_are_chosen_by_key_and_hidden_ones_too() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));

    assert_eq!(sandbox.appctl("inspect -a shop --column name,kind").succeeds().stdout, "settings\tConfigMap\t\n");
    assert_eq!(sandbox.appctl("list --column label").succeeds().stdout.trim_end(), sandbox.app_label("shop"));
    let as_json = sandbox.appctl("list --json --column name --column last_change_successful").succeeds().json();
    assert_eq!(as_json["Tables"][0]["Rows"], json!([{"name": "shop", "last_change_successful": "true"}]));
    sandbox.appctl("list --column colour").fails().stderr_has("colour");
}

#[test]
fn deploy_is_decorated_by_default_and_other_commands_only_on_request() {
    let sandbox = Sandbox::new();

    sandbox.diff(config_map("settings"), "").mentions(&["Target cluster", "Namespace  Name", "Succeeded"]);
    let bare = sandbox.deploy_with(config_map("settings"), "--tty=false").succeeds();
    bare.stdout_has("\tsettings\tConfigMap\t").never_mentions("Namespace").never_mentions("Succeeded");

    sandbox.appctl("inspect -a shop").succeeds().never_mentions("Target cluster");
    sandbox.appctl("inspect -a shop --tty").succeeds().mentions(&["Target cluster", "1 resources", "Succeeded"]);
}

#[test]
fn the_context_of_a_diff_is_two_lines_or_as_many_as_asked() {
    let sandbox = Sandbox::new();
    let numbered = |middle: &str| {
        let data: Value = (1..=9).map(|key| (format!("key{key}"), if key == 5 { middle } else { "same" })).collect();
        config_map_of("settings", data)
    };
    sandbox.deploy("shop", numbered("old"));

    for (flags, unchanged_lines) in
        [("", 4), ("--diff-context 0", 0), ("--diff-context 3", 6), ("--diff-context -1", 8)]
    {
        let preview = sandbox.diff(numbered("new"), flags);
        assert_eq!(preview.stdout.matches(": same").count(), unchanged_lines, "{preview}");
    }
}

#[test]
fn an_error_is_among_the_lines_of_json_output() {
    let sandbox = Sandbox::new();

    for (failed, cause) in [
        (sandbox.appctl("inspect -a absent --json").fails(), "absent"),
        (sandbox.deploy_with(config_map("Bad_Name"), "--json").fails(), "Bad_Name"),
        (sandbox.appctl_on(config_map("settings"), "deploy --json").fails(), "-y"),
    ] {
        let reports_it = |line: &Value| text(line).starts_with("appctl: Error: ") && text(line).contains(cause);
        assert!(items(&failed.json()["Lines"]).iter().any(reports_it), "{failed}");
    }

    sandbox.assert_nothing_deployed();
}

#[test]
fn the_yaml_of_changes_has_the_deletions() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("stays") + config_map("goes"));

    sandbox.diff(config_map("stays"), "--diff-changes-yaml").stdout_has("# delete: configmap/goes");
}

#[test]
fn the_metadata_file_is_written_after_a_failed_deploy() {
    let sandbox = Sandbox::new();
    sandbox.keep_pods_pending();

    sandbox.deploy_with(deployment("web"), "--wait-timeout 1s --app-metadata-file-output meta.json").fails();

    assert!(std::fs::read_to_string(sandbox.path("meta.json")).unwrap().contains(r#""Kind":"Deployment""#));
}

#[test]
fn a_file_for_the_graph_is_refused_by_name() {
    let sandbox = Sandbox::new();

    sandbox
        .deploy_with(config_map("a"), "--change-graph-file-output g")
        .fails()
        .has_line_with(&["--change-graph-file-output", "--graph"]);
}

#[test]
fn a_renewed_version_shows_its_time_in_the_diff() {
    let sandbox = Sandbox::new();
    let renewing = config_map("a").kapp("versioned", "").kapp("renew-duration", "1s");
    sandbox.deploy("shop", &renewing);
    std::thread::sleep(std::time::Duration::from_secs(2));

    sandbox.diff(renewing, "").stdout_has("a-ver-2").has_line_with(&["+", "last-renewed-time"]);
}
