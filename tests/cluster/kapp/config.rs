//! How Config is supplied and checked.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::deploy_manifests::{config, config_map_of};
use crate::support::manifests::{config_map, service};

#[test]
fn a_config_document_is_consumed_and_several_add_up() {
    let sandbox = Sandbox::new();
    let input =
        config("additionalLabels: {team: blue}") + config_map("settings") + config("additionalLabels: {tier: front}");

    assert_eq!(sandbox.deploy_with(input, "--json").succeeds().operations(), ["create settings"]);

    let labels = sandbox.kube.labels("ConfigMap", "settings");
    assert_eq!([&labels["team"], &labels["tier"]], ["blue", "front"]);
}

#[test]
fn a_labelled_config_map_supplies_config_and_is_applied_too() {
    let sandbox = Sandbox::new();
    let carrier = config_map_of("carrier", json!({"config.yml": config("additionalLabels: {team: blue}").to_string()}));

    sandbox.deploy("shop", carrier.labelled("kapp.k14s.io/config", "") + config_map("settings"));

    assert_eq!(sandbox.kube.plain_config_maps(), ["carrier", "settings"]);
    assert_eq!(sandbox.kube.labels("ConfigMap", "settings")["team"], "blue");
}

#[test]
fn field_names_ignore_case() {
    let sandbox = Sandbox::new();
    let rules = config(
        "{AdditionalLabels: {Team: blue}, DIFFMASKRULES: [{Path: [data], resourcematchers: [{AllMatcher: {}}]}]}",
    );

    sandbox.deploy_with(rules + config_map("settings"), "-c").succeeds().stdout_has("key: <-- value not shown");

    assert_eq!(sandbox.kube.labels("ConfigMap", "settings")["Team"], "blue");
}

#[test]
fn the_minimum_version_is_compared_with_the_kapp_that_appctl_stands_in_for() {
    let sandbox = Sandbox::new();
    let requiring = |version| config(&format!("minimumRequiredVersion: '{version}'")) + config_map("settings");

    sandbox.deploy_with(requiring("99.0.0"), "").fails().stderr_has("99.0.0");
    sandbox.deploy_with(requiring("v0.9.0"), "").fails().stderr_has("v0.9.0");
    sandbox.assert_nothing_deployed();

    sandbox.deploy("shop", requiring("0.60.0"));
}

#[test]
fn an_unknown_field_is_ignored_with_a_warning() {
    let sandbox = Sandbox::new();

    sandbox
        .deploy("shop", config("rebaseRuels: []") + config_map("settings"))
        .has_line_with(&["Warning", "rebaseRuels"]);

    assert!(sandbox.kube.exists("ConfigMap", "settings"));
}

#[test]
fn a_rule_that_cannot_be_followed_is_an_error_that_names_it() {
    let sandbox = Sandbox::new();

    for (sections, named) in [
        ("rebaseRules: [{path: [data], type: merge}]", &["rebaseRules", "merge"][..]),
        ("rebaseRules: [{path: [data], type: copy, sources: [elsewhere]}]", &["rebaseRules", "elsewhere"]),
        ("rebaseRules: [{path: [data, {regex: '('}], type: remove}]", &["rebaseRules"]),
        ("diffMaskRules: [{path: [data], resourceMatchers: [{kindMatcher: {}}]}]", &["kindMatcher"]),
        ("rebaseRules: [{ytt: {overlayContractV1: {overlay.yml: x}}}]", &["rebaseRules", "ytt", "path"]),
        ("waitRules: [{ytt: {funcContractV1: {resource.star: x}}}]", &["waitRules", "ytt", "conditionMatchers"]),
    ] {
        sandbox
            .deploy_with(config(sections) + config_map("settings"), "")
            .fails()
            .stderr_has("shop.yaml")
            .mentions(named);
    }

    sandbox.assert_nothing_deployed();
}

#[test]
fn the_default_config_can_be_printed_and_deployed() {
    let sandbox = Sandbox::new();

    let printed = sandbox.appctl("deploy-config").succeeds().mentions(&["kind: Config", "templateRules:"]);

    sandbox.deploy("shop", format!("{}\n{}", printed.stdout, config_map("settings")));
    assert_eq!(sandbox.kube.plain_config_maps(), ["settings"]);
}

#[test]
fn a_rule_that_copies_all_annotations_hides_no_dropped_field() {
    let sandbox = Sandbox::new();
    let app = |selector: Value| {
        let rule = "{path: [metadata, annotations], type: copy, sources: [existing, new], resourceMatchers: [{allMatcher: {}}]}";
        let service = service("web").with(json!({"spec": {"selector": selector}}));
        config(&format!("rebaseRules: [{rule}]")) + service
    };
    sandbox.deploy("shop", app(json!({"tier": "web", "track": "stable"})));

    sandbox.deploy("shop", app(json!({"tier": "web"})));

    let selector = &sandbox.kube.get("Service", "web")["spec"]["selector"];
    assert_eq!((selector["tier"].as_str(), selector.get("track")), (Some("web"), None));
}
