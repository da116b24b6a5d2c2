//! Wait rules say when a custom resource is ready.

use serde_json::{Value, json};

use crate::support::deploy_manifests::config;
use crate::support::manifests::{Manifest, WIDGET, config_map, widget, widget_crd};
use crate::support::{Running, Sandbox};

/// The Widget `one`, under a wait rule that has `options` too.
fn ruled_widget(options: &str) -> Manifest {
    let rule = config(&format!(
        "waitRules:
- resourceMatchers: [{{customResourceMatcher: {{}}}}]
  {options}
  conditionMatchers:
  - {{type: Built, status: 'True', success: true}}
  - {{type: Tested, status: 'True', success: true, supportsObservedGeneration: true}}
  - {{type: Broken, status: 'True', failure: true}}
  - {{type: Usable, status: 'True', unblockChanges: true}}"
    ));
    rule + widget_crd() + widget("one").kapp("change-group", "widget")
}

fn start(sandbox: &Sandbox, manifests: Manifest) -> Running {
    sandbox.deploy_until_waiting(manifests, "", "widget/one")
}

fn holding(kinds: &[&str]) -> Value {
    json!({"conditions": kinds.iter().map(|kind| json!({"type": kind, "status": "True"})).collect::<Value>()})
}

#[test]
fn a_success_condition_ends_the_wait() {
    let sandbox = Sandbox::new();
    let run = start(&sandbox, ruled_widget(""));

    sandbox.kube.patch_status(WIDGET, "one", holding(&["Built"]));

    run.finish().exits_with(0);
}

#[test]
fn a_failure_condition_wins_over_success() {
    let sandbox = Sandbox::new();
    let run = start(&sandbox, ruled_widget(""));

    sandbox.kube.patch_status(WIDGET, "one", holding(&["Built", "Broken"]));

    run.finish().exits_with(1).stderr_has("widget/one").stderr_has("Broken");
}

#[test]
fn an_unblocking_condition_frees_what_follows_while_the_wait_goes_on() {
    let sandbox = Sandbox::new();
    let mut run =
        start(&sandbox, ruled_widget("") + config_map("next").kapp("change-rule", "upsert after upserting widget"));
    assert!(!sandbox.kube.exists("ConfigMap", "next"));

    sandbox.kube.patch_status(WIDGET, "one", holding(&["Usable"]));
    run.wait_for("ok: reconcile configmap/next");
    sandbox.kube.patch_status(WIDGET, "one", holding(&["Broken"]));

    run.finish().exits_with(1).stderr_has("Broken");
}

#[test]
fn a_rule_or_a_condition_can_demand_the_current_generation() {
    let of_rule =
        |generation: u32| json!({"observedGeneration": generation, "conditions": holding(&["Built"])["conditions"]});
    let of_condition =
        |seen: u32| json!({"conditions": [{"type": "Tested", "status": "True", "observedGeneration": seen}]});

    for (options, stale, current) in
        [("supportsObservedGeneration: true", of_rule(0), of_rule(1)), ("", of_condition(0), of_condition(1))]
    {
        let sandbox = Sandbox::new();
        sandbox.deploy_with(ruled_widget(options), "--wait=false").succeeds();
        sandbox.kube.patch_status(WIDGET, "one", stale);
        let run = start(&sandbox, ruled_widget(options));

        sandbox.kube.patch_status(WIDGET, "one", current);

        run.finish().exits_with(0);
    }
}

#[test]
fn delete_remembers_the_wait_rules_that_config_gave() {
    let sandbox = Sandbox::new();
    sandbox.deploy_with(ruled_widget(""), "--wait=false").succeeds();
    sandbox.kube.patch_status(WIDGET, "one", holding(&["Broken"]));

    let preview = sandbox.appctl("delete -a shop --diff-run --json --filter-kind Widget").succeeds();

    assert_eq!(preview.column("reconcile_state"), ["fail"]);
}
