//! kapp's spelling of flags, and the flags that fit no other topic.

use crate::support::Sandbox;
use crate::support::checks::APP_LABEL;
use crate::support::client::text;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::config_map;

/// Flags of deploy and delete that leave the outcome as it is.
const TUNING: &str = "--wait=true --wait-timeout 1h30m --wait-resource-timeout 0 --wait-check-interval 500ms
    --wait-concurrency 50 --wait-ignored=false --apply-timeout 1.5m --apply-check-interval 1s --apply-concurrency 50
    --apply-ignored=false --diff-against-last-applied=false --diff-anchored --color=false --debug=false
    --kube-api-qps 500 --kube-api-burst 500 --dangerous-ignore-failing-api-services";

#[test]
fn tuning_flags_are_accepted() {
    let sandbox = Sandbox::new();
    let of_deploy = "--sort=false --dangerous-disable-gk-scoping --existing-non-labeled-resources-check-concurrency 10";

    sandbox.deploy_with(config_map("settings"), &format!("{TUNING} {of_deploy}")).succeeds();
    assert_eq!(sandbox.kube.plain_config_maps(), ["settings"]);

    sandbox.appctl(&format!("delete -a shop -y {TUNING}")).succeeds();
    sandbox.assert_nothing_deployed();
}

#[test]
fn lists_repeat_and_split_at_commas_and_global_flags_go_anywhere() {
    let sandbox = Sandbox::new();
    for name in ["a", "b", "c"] {
        sandbox.write(&format!("{name}.yaml"), config_map(name));
    }

    sandbox.appctl("--yes=true deploy --app=shop --file a.yaml,b.yaml -f=c.yaml -cp").succeeds();

    assert_eq!(sandbox.kube.plain_config_maps(), ["a", "b", "c"]);
}

#[test]
fn a_later_flag_overrides_an_earlier_one() {
    let sandbox = Sandbox::new();

    sandbox.appctl_on(config_map("settings"), "deploy -a shop --diff-run -y --diff-run=false").succeeds();

    assert!(sandbox.record("shop").is_some());
}

#[test]
fn the_apply_exit_status_tells_changes_from_none() {
    let sandbox = Sandbox::new();

    sandbox.deploy_with(config_map("settings"), "--apply-exit-status").run().exits_with(3).stderr_has("exit status 3");
    sandbox.deploy_with(config_map("settings"), "--apply-exit-status").run().exits_with(2).stderr_has("exit status 2");
    sandbox.appctl("delete -a shop --diff-run --diff-exit-status").run().exits_with(3);
    sandbox.appctl("delete -a shop -y --apply-exit-status").run().exits_with(3);

    sandbox.appctl("delete -a shop -y --apply-exit-status").succeeds();
    sandbox.appctl("delete -a shop --diff-run --diff-exit-status").succeeds();
}

#[test]
fn apply_ignored_deletes_labelled_objects_that_are_no_members() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("member"));
    let label = sandbox.kube.labels("ConfigMap", "member")[APP_LABEL].take();
    sandbox.kube.create(config_map("stray").labelled(APP_LABEL, text(&label)));

    sandbox.appctl("delete -a shop -y --apply-ignored").succeeds();

    sandbox.assert_nothing_deployed();
}

#[test]
fn skipping_the_check_for_existing_objects_overwrites_none() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(setting("settings", "theirs"));

    let flag = "--existing-non-labeled-resources-check=false";
    sandbox.deploy_with(setting("settings", "ours"), flag).fails().stderr_has("settings");

    assert_eq!(sandbox.kube.data("settings")["key"], "theirs");
}

#[test]
fn identical_duplicates_merge() {
    let sandbox = Sandbox::new();

    let merged = sandbox.deploy_with(setting("twice", "one") + setting("twice", "one"), "--json").succeeds();
    assert_eq!(merged.operations(), ["create twice"]);
}

#[test]
fn an_object_with_a_generated_name_is_made_anew_by_each_deploy() {
    let sandbox = Sandbox::new();
    let input = "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: run-}}";
    sandbox.deploy("shop", input);
    let first = sandbox.kube.plain_config_maps();

    sandbox.deploy("shop", input);

    assert!(first.len() == 1 && first[0].starts_with("run-"), "{first:?}");
    assert!(sandbox.kube.plain_config_maps().iter().any(|name| *name != first[0]));
}
