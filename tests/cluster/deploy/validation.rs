//! The whole input is checked before the first write.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::deploy_manifests::{job, setting};
use crate::support::manifests::{WIDGET, config_map, crd_version, deployment, namespace, service, widget, widget_crd};

#[test]
fn one_invalid_object_keeps_everything_from_being_created_or_pruned() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("old"));

    let input = config_map("good") + config_map("Bad_Name");
    sandbox.deploy_with(input, "").fails().stderr_has("shop.yaml").stderr_has("Bad_Name");

    assert_eq!(sandbox.kube.plain_config_maps(), ["old"]);
}

#[test]
fn an_invalid_update_keeps_valid_ones_from_being_written() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("settings", "old") + service("web"));

    let input = setting("settings", "new") + service("web").with_spec(json!({"ports": [{"port": 70000}]}));
    sandbox.deploy_with(input, "").fails().stderr_has("70000");

    assert_eq!(sandbox.kube.data("settings")["key"], "old");
}

#[test]
fn all_errors_are_reported_together_with_file_line_and_object() {
    let sandbox = Sandbox::new();
    let first = [
        "# Each object is on one line, so that there is no doubt about its position.",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: good}}",
        "---",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: Bad_Name}}",
        "---",
        "{apiVersion: v1, kind: Service, metadata: {name: far-port}, spec: {ports: [{port: 70000}]}}",
    ];
    sandbox.write("in/first.yaml", first.join("\n"));
    sandbox
        .write("in/second.yaml", "# A typo.\n{apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, dtaa: {a: b}}");

    sandbox
        .appctl("deploy -a shop -f in -y")
        .fails()
        .has_line_with(&["first.yaml:4", "Bad_Name"])
        .has_line_with(&["first.yaml:6", "far-port"])
        .has_line_with(&["second.yaml:2", "typo"]);

    sandbox.assert_nothing_deployed();
}

#[test]
fn an_unknown_field_is_an_error_that_names_it() {
    let sandbox = Sandbox::new();

    sandbox.deploy_with(deployment("web").with_spec(json!({"replcas": 3})), "").fails().stderr_has("replcas");
    let mistyped_metadata = config_map("settings").with(json!({"metadata": {"lables": {"a": "b"}}}));
    sandbox.deploy_with(mistyped_metadata, "").fails().stderr_has("lables");

    sandbox.assert_nothing_deployed();
    assert!(!sandbox.kube.exists("Deployment", "web"));
}

#[test]
fn an_unknown_field_in_an_otherwise_unchanged_object_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web"));

    sandbox.deploy_with(deployment("web").with_spec(json!({"replcas": 3})), "").fails().stderr_has("replcas");
}

#[test]
fn an_unknown_field_of_a_custom_resource_is_an_error() {
    let sandbox = Sandbox::new();
    let mut version = crd_version("v1", true, true);
    let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    version["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": {"spec": spec}});
    sandbox.kube.create(widget_crd().with_spec(json!({"versions": [version]})));
    sandbox.kube.await_served(WIDGET);

    sandbox.deploy_with(widget("one").with_spec(json!({"szie": 3})), "").fails().stderr_has("szie");

    assert!(sandbox.kube.list(WIDGET).is_empty());
}

#[test]
fn an_immutable_change_is_found_while_planning() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", job("migrate", "example/app:1"));
    let uid = sandbox.kube.uid("Job", "migrate");

    let input = config_map("new") + job("migrate", "example/app:2");
    sandbox.appctl_on(&input, "diff").fails().stderr_has("migrate").stderr_has("immutable");
    sandbox.deploy_with(&input, "").fails();

    assert_eq!(sandbox.kube.uid("Job", "migrate"), uid);
    assert!(!sandbox.kube.exists("ConfigMap", "new"));
}

#[test]
fn what_depends_on_a_new_namespace_or_crd_is_compared_locally() {
    let sandbox = Sandbox::new();
    let input = namespace("$NS-new") + config_map("inside").in_namespace("$NS-new") + widget_crd() + widget("one");

    sandbox.diff(&input, "").mentions(&["configmap/inside", "widget/one", "compared locally"]);
    assert!(!sandbox.kube.exists("Namespace", "$NS-new"));

    sandbox.deploy("shop", &input);
    sandbox.assert_up_to_date(&input).never_mentions("compared locally");
}

#[test]
fn a_server_warning_is_shown_once_unless_turned_off() {
    const WARNING: &str = "widgets are going out of fashion";
    let sandbox = Sandbox::new();
    let mut version = crd_version("v1", true, true);
    version["deprecated"] = json!(true);
    version["deprecationWarning"] = json!(WARNING);
    sandbox.kube.create(widget_crd().with_spec(json!({"versions": [version]})));
    sandbox.kube.await_served(WIDGET);

    let deployed = sandbox.deploy("shop", widget("one") + widget("two"));
    assert_eq!(deployed.output().matches(WARNING).count(), 1, "{deployed}");

    sandbox.deploy_with(widget("three"), "--warnings=false").succeeds().never_mentions(WARNING);
}
