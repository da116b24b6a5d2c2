//! The Config sections that act on fields: rebase, exclusion and mask rules, with every form of path.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::deploy_manifests::{config, config_map_of, setting};
use crate::support::manifests::{Manifest, WIDGET, config_map, widget, widget_crd};

/// A Config whose `section` has these rules, each for every object.
fn rules(section: &str, rules: &[&str]) -> Manifest {
    let rules: Vec<String> =
        rules.iter().map(|rule| format!("{{{rule}, resourceMatchers: [{{allMatcher: {{}}}}]}}")).collect();
    config(&format!("{section}: [{}]", rules.join(", ")))
}

/// Deploys a Widget with the spec `old`, then one with `new` under the rebase rules, and returns the spec that results.
#[track_caller]
fn rebased(rebase_rules: &[&str], old: Value, new: Value) -> Value {
    let sandbox = Sandbox::new();
    let input = |spec| rules("rebaseRules", rebase_rules) + widget_crd() + widget("one").with_spec(spec);
    sandbox.deploy("shop", input(old.clone()));
    assert_eq!(sandbox.kube.spec(WIDGET, "one"), old, "rebase rules do not apply to a create");

    sandbox.deploy("shop", input(new.clone()));

    sandbox.assert_up_to_date(input(new));
    sandbox.kube.spec(WIDGET, "one")
}

#[test]
fn copy_takes_the_first_source_that_has_the_path() {
    let copies = [
        "paths: [[spec, a], [spec, b]], type: copy, sources: [existing, new]",
        "paths: [[spec, c], [spec, d]], type: copy, sources: [new, existing]",
    ];

    let spec =
        rebased(&copies, json!({"a": "old", "c": "old", "d": "old"}), json!({"a": "new", "b": "new", "c": "new"}));

    assert_eq!(spec, json!({"a": "old", "b": "new", "c": "new", "d": "old"}));
}

#[test]
fn remove_drops_a_field_and_rules_run_in_order() {
    let in_order = [
        "path: [spec, a], type: remove",
        "path: [spec, b], type: remove",
        "path: [spec, b], type: copy, sources: [existing]",
    ];

    assert_eq!(
        rebased(&in_order, json!({"a": "old", "b": "old"}), json!({"a": "new", "b": "new"})),
        json!({"b": "old"})
    );
}

#[test]
fn a_path_can_step_into_one_element_or_pair_all_by_position() {
    let copies = [
        "path: [spec, parts, {index: 1}, one], type: copy, sources: [existing]",
        "path: [spec, parts, {allIndexes: true}, all], type: copy, sources: [existing, new]",
    ];
    let part = |one: &str, all: &str| json!({"one": one, "all": all});

    let spec = rebased(
        &copies,
        json!({"parts": [part("old", "first"), part("old", "second")]}),
        json!({"parts": [part("new", "new"), part("new", "new"), part("new", "new")]}),
    );

    assert_eq!(spec["parts"], json!([part("new", "first"), part("old", "second"), part("new", "new")]));
}

#[test]
fn a_path_can_match_keys_by_a_regular_expression() {
    let copy = ["path: [spec, {regex: '^keep-'}], type: copy, sources: [existing]"];

    let spec =
        rebased(&copy, json!({"keep-a": "old", "keep-b": "old", "c": "old"}), json!({"keep-a": "new", "c": "new"}));

    assert_eq!(spec, json!({"keep-a": "old", "keep-b": "old", "c": "new"}));
}

#[test]
fn a_field_where_the_live_value_wins_is_no_drift() {
    let sandbox = Sandbox::new();
    let input =
        rules("rebaseRules", &["path: [data, key], type: copy, sources: [existing, new]"]) + config_map("settings");
    sandbox.deploy("shop", &input);

    sandbox.kube.patch("ConfigMap", "settings", json!({"data": {"key": "theirs"}}));

    sandbox.assert_up_to_date(&input);
}

#[test]
fn a_field_that_is_excluded_from_the_diff_is_neither_compared_nor_written() {
    let sandbox = Sandbox::new();
    let input = |ignored: &str| {
        rules("diffAgainstExistingFieldExclusionRules", &["path: [data, ignored]"])
            + config_map("settings").with(json!({"data": {"ignored": ignored}}))
    };
    sandbox.deploy("shop", input("old"));
    assert_eq!(sandbox.kube.data("settings"), json!({"key": "value"}));

    sandbox.assert_up_to_date(input("new"));
}

#[test]
fn status_in_a_manifest_is_neither_compared_nor_written() {
    let sandbox = Sandbox::new();
    let input = widget_crd() + widget("one").with(json!({"status": {"visitors": 1}}));
    sandbox.deploy("shop", &input);

    sandbox.kube.patch_status(WIDGET, "one", json!({"visitors": 7}));

    sandbox.assert_up_to_date(&input);
}

#[test]
fn a_field_that_is_excluded_from_the_last_applied_copy_may_change_freely() {
    let sandbox = Sandbox::new();
    let excluded = rules("diffAgainstLastAppliedFieldExclusionRules", &["path: [metadata, annotations, seen]"]);
    let input = excluded + config_map("settings");
    sandbox.deploy("shop", &input);

    sandbox.kube.patch("ConfigMap", "settings", json!({"metadata": {"annotations": {"seen": "often"}}}));

    sandbox.assert_up_to_date(&input);
}

#[test]
fn masked_values_that_are_equal_share_a_number() {
    let sandbox = Sandbox::new();
    let input = config_map_of("settings", json!({"a": "hidden-one", "b": "hidden-two", "c": "hidden-one"}));

    let preview = sandbox.diff(rules("diffMaskRules", &["path: [data]"]) + input, "").never_mentions("hidden-");

    let number = |key: &str| preview.stdout.split(&format!(" {key}: <-- value not shown (#")).nth(1)?.split(')').next();
    assert!(number("a").is_some() && number("a") == number("c") && number("a") != number("b"), "{preview}");
}

#[test]
fn delete_remembers_the_masks_that_config_gave() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", rules("diffMaskRules", &["path: [data]"]) + setting("settings", "hidden-one"));

    sandbox
        .appctl("delete -a shop --diff-run -c")
        .succeeds()
        .stdout_has("value not shown")
        .never_mentions("hidden-one");
}
