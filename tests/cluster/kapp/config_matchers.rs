//! Each matcher picks the objects that it does in kapp.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::deploy_manifests::{config, config_map_of, rbac};
use crate::support::manifests::{config_map, widget, widget_crd};

const ALL: &[&str] = &["full", "empty", "role", "widget"];

/// The objects that `matchers` picks, as a mask rule reveals them.
fn matched(sandbox: &Sandbox, matchers: &str) -> Vec<&'static str> {
    let objects = [
        config_map("full").annotated("one", "").annotated("two", ""),
        config_map_of("empty", json!({})).annotated("one", ""),
        rbac("ClusterRole", "$NS"),
        widget("widget"),
    ];
    let rule = config(&format!("diffMaskRules: [{{path: [metadata, annotations], resourceMatchers: [{matchers}]}}]"));
    let marked =
        objects.into_iter().zip(ALL).map(|(object, name)| object.annotated("mark", &format!("mark-of-{name}")));

    let preview = sandbox.diff(rule + widget_crd() + marked.collect(), "");

    ALL.iter().copied().filter(|name| !preview.stdout.contains(&format!("mark-of-{name}"))).collect()
}

#[test]
fn each_matcher_picks_its_objects() {
    let sandbox = Sandbox::new();

    for (matchers, expected) in [
        ("", &[][..]),
        ("{allMatcher: {}}", ALL),
        ("{apiVersionKindMatcher: {apiVersion: v1, kind: ConfigMap}}", &["full", "empty"]),
        ("{apiVersionKindMatcher: {apiVersion: v2, kind: ConfigMap}}", &[]),
        ("{apiGroupKindMatcher: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole}}", &["role"]),
        ("{apiGroupKindMatcher: {apiGroup: '', kind: ConfigMap}}", &["full", "empty"]),
        ("{kindNamespaceNameMatcher: {kind: ConfigMap, namespace: $NS, name: full}}", &["full"]),
        ("{kindNamespaceNameMatcher: {kind: ClusterRole, name: $NS}}", &["role"]),
        ("{hasAnnotationMatcher: {keys: [one]}}", &["full", "empty"]),
        ("{hasAnnotationMatcher: {keys: [one, two]}}", &["full"]),
        ("{hasNamespaceMatcher: {}}", &["full", "empty", "widget"]),
        ("{hasNamespaceMatcher: {names: [other, $NS]}}", &["full", "empty", "widget"]),
        ("{hasNamespaceMatcher: {names: [other]}}", &[]),
        ("{emptyFieldMatcher: {path: [data]}}", &["empty", "role", "widget"]),
        ("{customResourceMatcher: {}}", &["widget"]),
    ] {
        assert_eq!(matched(&sandbox, matchers), expected, "{matchers}");
    }
}

#[test]
fn matchers_combine() {
    let sandbox = Sandbox::new();
    let (custom, annotated) = ("{customResourceMatcher: {}}", "{hasAnnotationMatcher: {keys: [one]}}");
    let no_data = "{emptyFieldMatcher: {path: [data]}}";

    for (matchers, expected) in [
        (format!("{custom}, {annotated}"), &["full", "empty", "widget"][..]),
        (format!("{{anyMatcher: {{matchers: [{custom}, {annotated}]}}}}"), &["full", "empty", "widget"]),
        (format!("{{andMatcher: {{matchers: [{no_data}, {annotated}]}}}}"), &["empty"]),
        (format!("{{notMatcher: {{matcher: {annotated}}}}}"), &["role", "widget"]),
    ] {
        assert_eq!(matched(&sandbox, &matchers), expected, "{matchers}");
    }
}
