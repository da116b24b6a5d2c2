//! Change groups and rules, as annotations and as Config.

use crate::support::Sandbox;
use crate::support::deploy_manifests::config;
use crate::support::deploying::gate;
use crate::support::manifests::{Manifest, config_map, object, service, widget_crd};

/// Asserts that a deploy of `manifests` creates the ConfigMap `held` only once the gate is ready.
#[track_caller]
fn assert_held_by_the_gate(manifests: Manifest) {
    let sandbox = Sandbox::new();
    let run = sandbox.deploy_until_gate(manifests, "");
    assert!(!sandbox.kube.exists("ConfigMap", "held"));

    sandbox.open_gate(run).prints_in_order("ok: reconcile service/gate", "create configmap/held");
}

#[test]
fn after_means_applied_and_awaited() {
    let held = config_map("held").kapp("change-rule", "upsert after upserting example.com/first");

    assert_held_by_the_gate(gate().kapp("change-group", "example.com/first") + held);
}

#[test]
fn before_orders_the_other_side_and_a_suffix_allows_several_of_each() {
    let rules = gate()
        .kapp("change-rule.one", "upsert before upserting last")
        .kapp("change-rule.two", "upsert after upserting unknown");

    assert_held_by_the_gate(
        rules + config_map("held").kapp("change-group.one", "other").kapp("change-group.two", "last"),
    );
}

#[test]
fn placeholders_stand_for_the_objects_own_identity() {
    let group = gate().kapp("change-group", "example.com/{kind}-{namespace}-{name}");
    let held = config_map("held").kapp("change-rule", "upsert after upserting example.com/Service-{namespace}-gate");

    assert_held_by_the_gate(group + held);
}

#[test]
fn a_crd_has_placeholders_for_what_it_defines_and_a_default_group() {
    let crd = widget_crd()
        .kapp("change-group", "{api-group}/{crd-kind}.{crd-group}")
        .kapp("change-rule", "upsert after upserting first");

    for group in ["apiextensions.k8s.io/Widget.$NS.example.com", "change-groups.kapp.k14s.io/crds"] {
        let held = config_map("held").kapp("change-rule", &format!("upsert after upserting {group}"));
        assert_held_by_the_gate(gate().kapp("change-group", "first") + crd.clone() + held);
    }
}

#[test]
fn an_unknown_or_empty_placeholder_is_an_error() {
    let sandbox = Sandbox::new();

    for placeholder in ["{colour}", "{api-group}", "{crd-kind}"] {
        let input = config_map("settings").kapp("change-group", &format!("group-{placeholder}"));
        sandbox.deploy_with(input, "").fails().stderr_has(placeholder);
    }
}

#[test]
fn a_cycle_is_an_error_that_names_its_objects() {
    let sandbox = Sandbox::new();
    let after = |name: &str, other: &str| {
        config_map(name).kapp("change-group", name).kapp("change-rule", &format!("upsert after upserting {other}"))
    };

    sandbox
        .deploy_with(after("hen", "egg") + after("egg", "hen"), "")
        .fails()
        .stderr_has("configmap/hen")
        .stderr_has("configmap/egg");
    sandbox.assert_nothing_deployed();

    // An unchanged object joins no ordering, and so closes no cycle.
    sandbox.deploy("shop", after("hen", "egg"));
    sandbox.deploy("shop", after("hen", "egg") + after("egg", "hen"));
}

#[test]
fn a_rule_can_put_a_prune_ahead_of_an_upsert() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("old").kapp("change-group", "old"));

    sandbox
        .deploy("shop", config_map("new").kapp("change-rule", "upsert after deleting old"))
        .prints_in_order("ok: delete configmap/old", "create configmap/new");
}

#[test]
fn an_object_can_opt_out_of_the_default_order() {
    let sandbox = Sandbox::new();
    let awaited = object("v1", "ConfigMap", "awaited").kapp("exists", "");
    let eager = service("eager").kapp("disable-default-change-group-and-rules", "");

    let mut run = sandbox.deploy_with(awaited + eager + service("patient"), "").spawn();
    run.wait_for("ok: reconcile service/eager");
    assert_eq!(sandbox.kube.names("Service"), ["eager"]);

    sandbox.kube.create(config_map("awaited"));
    run.finish().exits_with(0);
}

/// Puts Services in the group `services`, and gives ConfigMaps `rule`.
fn bindings(rule: &str, ignore_if_cyclical: bool) -> Manifest {
    config(&format!(
        "changeGroupBindings:
- name: services
  resourceMatchers: [{{apiVersionKindMatcher: {{apiVersion: v1, kind: Service}}}}]
changeRuleBindings:
- rules: [{rule}]
  ignoreIfCyclical: {ignore_if_cyclical}
  resourceMatchers: [{{apiVersionKindMatcher: {{apiVersion: v1, kind: ConfigMap}}}}]"
    ))
}

#[test]
fn config_binds_groups_and_rules_to_objects() {
    assert_held_by_the_gate(bindings("upsert after upserting services", false) + gate() + config_map("held"));
}

#[test]
fn a_binding_that_closes_a_cycle_is_dropped_only_if_it_says_so() {
    let sandbox = Sandbox::new();
    let input = |ignore_if_cyclical| {
        bindings("upsert after upserting services", ignore_if_cyclical)
            + config_map("first").kapp("change-rule", "upsert before upserting services")
            + service("second")
    };

    sandbox.deploy_with(input(false), "").fails().stderr_has("first").stderr_has("second");
    sandbox.deploy("shop", input(true)).prints_in_order("ok: reconcile configmap/first", "create service/second");
}

#[test]
fn delete_remembers_the_order_that_config_gave() {
    for (rule, earlier, later) in [
        ("delete after deleting services", "ok: delete service/web", "delete configmap/settings"),
        ("delete before deleting services", "ok: delete configmap/settings", "delete service/web"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.deploy("shop", bindings(rule, false) + config_map("settings") + service("web"));

        sandbox.appctl("delete -a shop -y").succeeds().prints_in_order(earlier, later);
    }
}
