//! Where the app's labels go, by default and by Config.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::checks::APP_LABEL;
use crate::support::deploy_manifests::{config, cron_job, job};
use crate::support::manifests::{
    WIDGET, claim_spec, config_map, deployment, object, service, widget, widget_crd, workload,
};

const NARROW: &str = "--default-label-scoping-rules=true";

fn has_app_label(labels: &Value) -> bool {
    labels[APP_LABEL].is_string()
}

#[test]
fn pod_and_claim_templates_get_the_apps_labels() {
    let sandbox = Sandbox::new();
    let claim = json!({
        "metadata": {"name": "data", "labels": {"for": "data"}},
        "spec": claim_spec(),
    });
    let input = deployment("web")
        + workload("DaemonSet", "web", "example/app:1")
        + workload("StatefulSet", "web", "example/app:1")
            .with_spec(json!({"replicas": 0, "volumeClaimTemplates": [claim]}))
        + job("web", "example/app:1")
        + cron_job("web", json!({"containers": [{"name": "main", "image": "example/app:1"}]}));

    sandbox.deploy_with(&input, "--wait=false").succeeds();

    for (kind, template) in [
        ("Deployment", "/template"),
        ("DaemonSet", "/template"),
        ("StatefulSet", "/template"),
        ("StatefulSet", "/volumeClaimTemplates/0"),
        ("Job", "/template"),
        ("CronJob", "/jobTemplate/spec/template"),
    ] {
        let spec = sandbox.kube.spec(kind, "web");
        let (own, nested) = (sandbox.kube.labels(kind, "web"), &spec.pointer(template).unwrap()["metadata"]["labels"]);
        for label in [APP_LABEL, "kapp.k14s.io/association"] {
            assert!(own[label].is_string() && nested[label] == own[label], "{kind} {template}: {nested}");
        }
    }
    sandbox.appctl_on(&input, "diff --wait=false --diff-exit-status").run().exits_with(2);
}

#[test]
fn an_annotation_keeps_the_labels_out_of_templates() {
    let sandbox = Sandbox::new();

    sandbox.deploy("shop", deployment("web").kapp("disable-default-ownership-label-rules", ""));

    assert!(has_app_label(&sandbox.kube.labels("Deployment", "web")));
    assert_eq!(sandbox.kube.pod_template("web")["metadata"]["labels"], json!({"app": "web"}));
}

#[test]
fn selectors_are_narrowed_on_request_unless_absent_or_annotated() {
    let sandbox = Sandbox::new();
    let input = deployment("web")
        + service("web")
        + object("v1", "Service", "no-selector").with_spec(json!({"ports": [{"port": 80}]}))
        + service("no-defaults").kapp("disable-default-label-scoping-rules", "")
        + service("no-scoping").kapp("disable-label-scoping", "");

    sandbox.deploy_with(input, NARROW).succeeds();

    assert!(has_app_label(&sandbox.kube.spec("Deployment", "web")["selector"]["matchLabels"]));
    let narrowed = |name| has_app_label(&sandbox.kube.spec("Service", name)["selector"]);
    assert_eq!(["web", "no-selector", "no-defaults", "no-scoping"].map(narrowed), [true, false, false, false]);
}

#[test]
fn an_immutable_selector_stays_as_it_is_whichever_way_the_flag_turns() {
    for (first, second) in [("", NARROW), (NARROW, "--default-label-scoping-rules=false")] {
        let sandbox = Sandbox::new();
        sandbox.deploy_with(deployment("web"), first).succeeds();
        let before = sandbox.kube.spec("Deployment", "web");

        sandbox.deploy_with(deployment("web").labelled("tier", "front"), second).succeeds();

        assert_eq!(sandbox.kube.spec("Deployment", "web"), before);
    }
}

#[test]
fn a_selector_is_not_narrowed_so_that_it_loses_adopted_pods() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(deployment("web") + service("web"));
    sandbox.kube.await_pods(1);

    sandbox.deploy_with(deployment("web") + service("web"), &format!("--adopt {NARROW}")).succeeds();

    assert_eq!(sandbox.kube.spec("Service", "web")["selector"], json!({"app": "web"}));
}

#[test]
fn additional_labels_go_wherever_the_apps_labels_do() {
    let sandbox = Sandbox::new();

    sandbox.deploy("shop", config("additionalLabels: {team: blue}") + deployment("web"));

    assert_eq!(sandbox.kube.labels("Deployment", "web")["team"], "blue");
    assert_eq!(sandbox.kube.pod_template("web")["metadata"]["labels"]["team"], "blue");
    assert!(sandbox.kube.spec("Deployment", "web")["selector"]["matchLabels"]["team"].is_null());
}

#[test]
fn an_ownership_rule_creates_missing_maps_unless_its_path_has_an_array_step() {
    let sandbox = Sandbox::new();
    let rules = config(
        "ownershipLabelRules:
         - {path: [spec, pod, labels], resourceMatchers: [{customResourceMatcher: {}}]}
         - {path: [spec, parts, {allIndexes: true}, labels], resourceMatchers: [{customResourceMatcher: {}}]}
         - {path: [spec, absent, {index: 0}, labels], resourceMatchers: [{customResourceMatcher: {}}]}",
    );

    sandbox.deploy("shop", rules + widget_crd() + widget("one").with_spec(json!({"parts": [{"labels": {"a": "b"}}]})));

    let spec = sandbox.kube.spec(WIDGET, "one");
    assert!(has_app_label(&spec["pod"]["labels"]) && has_app_label(&spec["parts"][0]["labels"]), "{spec}");
    assert!(spec["absent"].is_null(), "{spec}");
}

#[test]
fn a_scoping_rule_that_is_marked_as_a_default_obeys_the_flag() {
    let rules = config(
        "labelScopingRules:
         - {path: [spec, always], resourceMatchers: [{customResourceMatcher: {}}]}
         - {path: [spec, absent], resourceMatchers: [{customResourceMatcher: {}}]}
         - {path: [spec, usually], isDefault: true, resourceMatchers: [{customResourceMatcher: {}}]}",
    );
    let input = rules + widget_crd() + widget("one").with_spec(json!({"always": {"a": "b"}, "usually": {"a": "b"}}));

    for defaults in [true, false] {
        let sandbox = Sandbox::new();
        sandbox.deploy_with(&input, &format!("--default-label-scoping-rules={defaults}")).succeeds();

        let spec = sandbox.kube.spec(WIDGET, "one");
        assert_eq!(["always", "absent", "usually"].map(|field| has_app_label(&spec[field])), [true, false, defaults]);
    }
}

#[test]
fn the_labels_flag_labels_the_record_for_good() {
    let sandbox = Sandbox::new();
    sandbox.deploy("other", config_map("other"));

    sandbox.deploy_with(config_map("settings"), "--labels team=blue,tier=front").succeeds();
    sandbox.deploy_with(config_map("settings"), "--labels kapp.k14s.io/is-app=no").fails().stderr_has("is-app");

    assert!(sandbox.kube.labels("ConfigMap", "settings")["team"].is_null());
    assert_eq!(sandbox.appctl("list --json --filter-labels team=blue").succeeds().column("name"), ["shop"]);
    assert_eq!(sandbox.appctl("list --json --filter-labels !tier").succeeds().column("name"), ["other"]);
}
