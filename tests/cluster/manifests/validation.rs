//! Validation has a way round, and comes before the first write.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::{Method, Request};
use serde_json::{Value, json};

use super::typed_widgets;
use crate::support::fault_proxy::{FaultProxy, Handling};
use crate::support::manifests::{CRD, Manifest, WIDGET, WIDGET_CRD, config_map, deployment, secret, widget, yaml};
use crate::support::{Sandbox, eventually};

fn misplaced() -> Manifest {
    deployment("web").with_spec(json!({"strategy": {"maxSurge": 1}}))
}

#[test]
fn an_unknown_field_is_refused_warned_of_or_ignored() {
    let sandbox = Sandbox::new();

    sandbox.deploy_with(misplaced(), "").fails().stderr_has("maxSurge").stderr_has("--validate=warn");
    sandbox.assert_nothing_deployed();
    sandbox.diff(misplaced(), "--validate=ignore").never_mentions("Warning");
    sandbox.deploy_with(misplaced(), "--validate=warn").succeeds().has_line_with(&[
        "Warning",
        "deployment/web",
        "maxSurge",
    ]);

    sandbox.appctl_on(misplaced(), "diff --validate=warn --diff-exit-status").run().exits_with(2);
    sandbox.deploy_with(misplaced().with_spec(json!({"replicas": 2})), "--validate=warn").succeeds();
    assert_eq!(sandbox.kube.spec("Deployment", "web")["replicas"], 2);
}

#[test]
fn in_an_app_that_kapp_made_it_is_only_a_warning() {
    let sandbox = Sandbox::new();
    let spec = json!({"labelKey": "kapp.k14s.io/app", "labelValue": "1700000000000000001"}).to_string();
    sandbox.kube.create(
        config_map("shop").labelled("kapp.k14s.io/is-app", "").with(json!({"data": {"key": null, "spec": spec}})),
    );

    sandbox.deploy_with(misplaced(), "--validate=strict").fails();
    sandbox.deploy("shop", misplaced()).has_line_with(&["Warning", "maxSurge"]);

    sandbox.assert_up_to_date(misplaced());
}

#[test]
fn an_unknown_field_of_a_secret_is_left_out_unseen() {
    let sandbox = Sandbox::new();
    let input = secret("login", "x").with(json!({"password": "hunter2"}));

    sandbox.deploy_with(input, "--validate=warn -c").succeeds().stdout_has("unknown fields").never_mentions("hunter2");

    assert_eq!(sandbox.kube.password("login"), "x");
}

#[test]
fn a_null_label_or_annotation_is_empty() {
    let sandbox = Sandbox::new();
    let input =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {version: }, annotations: {path: null}}}";

    sandbox.deploy("shop", input);

    assert_eq!(sandbox.kube.labels("ConfigMap", "a")["version"], "");
    assert_eq!(sandbox.kube.annotations("ConfigMap", "a")["path"], "");
    sandbox.assert_up_to_date(input);
}

#[test]
fn a_denied_dry_run_is_noted_after_a_change_rule_and_otherwise_has_a_way_round() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(yaml(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
            matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]},
            validations: [{expression: '!request.dryRun'}]}}\n---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS}, spec: {
            policyName: $NS, validationActions: [Deny],
            matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}}",
    ));
    eventually("the policy is in force", || {
        sandbox.kubectl("create secret generic a --dry-run=server").run().code == Some(1)
    });

    sandbox.deploy_with(secret("first", "x"), "").fails().stderr_has("--server-dry-run=false");
    sandbox.deploy_with(secret("first", "x"), "--server-dry-run=false").succeeds().stdout_has("compared locally");
    let ordered = config_map("limits").kapp("change-group", "limits")
        + secret("second", "x").kapp("change-rule", "upsert after upserting limits");
    sandbox.deploy("shop", ordered).stdout_has("compared locally");

    assert_eq!(sandbox.kube.plain_secrets(), ["second"]);
}

#[test]
fn a_write_outlasts_admission_that_has_yet_to_see_the_change_before_it() {
    let (sandbox, has_caught_up) = (Sandbox::new(), AtomicBool::new(false));
    let _proxy = FaultProxy::in_front_of(&sandbox, move |request: &Request<Bytes>| {
        let is_judged = request.method() == Method::PATCH && request.uri().path().ends_with("/secrets/second");
        let is_dry_run = request.uri().query().is_some_and(|query| query.contains("dryRun"));
        match is_judged && (is_dry_run || !has_caught_up.swap(true, Ordering::Relaxed)) {
            true => Handling::Refuse(422, "ValidatingAdmissionPolicy 'limits' denied request: too large"),
            false => Handling::Forward,
        }
    });
    let ordered = config_map("limits").kapp("change-group", "limits")
        + secret("second", "x").kapp("change-rule", "upsert after upserting limits");

    sandbox.deploy("shop", ordered).stdout_has("compared locally");

    assert_eq!(sandbox.kube.plain_secrets(), ["second"]);
}

#[test]
fn a_custom_resource_is_checked_against_the_crd_in_the_input() {
    let sandbox = Sandbox::new();
    let properties = json!({"size": {"type": "integer", "minimum": 1}, "mode": {"type": "string", "enum": ["a", "b"]}});
    let app =
        |spec: Value| config_map("first") + typed_widgets(&["v1"], properties.clone()) + widget("one").with_spec(spec);

    for (spec, complaint) in [
        (json!({"sise": 1}), "spec.sise"),
        (json!({"size": "1"}), "spec.size must be of type integer"),
        (json!({"size": 0}), "minimum"),
        (json!({"mode": "c"}), "must be one of"),
    ] {
        sandbox.deploy_with(app(spec), "").fails().stderr_has("widget/one").stderr_has(complaint);
        sandbox.assert_nothing_deployed();
        sandbox.kube.assert_gone(CRD, WIDGET_CRD);
    }

    sandbox.deploy_with(app(json!({"size": 1, "sise": 1})), "--validate=warn").succeeds();
    assert_eq!(sandbox.kube.spec(WIDGET, "one"), json!({"size": 1}));
}
