//! A custom resource whose kind promises a report on its readiness, and what `inspect` lists.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::manifests::{ALL_RIGHTS, Manifest, WIDGET, config_map, crd_version, widget, widget_crd};

fn crd_with_column(column: Value) -> Manifest {
    let mut version = crd_version("v1", true, true);
    version["additionalPrinterColumns"] = json!([column]);
    widget_crd().with_spec(json!({"versions": [version]}))
}

fn ready_column() -> Value {
    json!({"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"})
}

fn report(sandbox: &Sandbox, condition: &str) {
    sandbox.kube.patch_status(WIDGET, "one", json!({"conditions": [{"type": condition, "status": "True"}]}));
}

#[test]
fn a_new_resource_waits_for_the_ready_condition_that_its_crd_advertises() {
    let sandbox = Sandbox::new();
    let input = || crd_with_column(ready_column()) + widget("one");

    for _ in 0..2 {
        sandbox.deploy_with(input(), "--wait-timeout 2s").fails().stderr_has("its controller to report");
        report(&sandbox, "Synced");
    }
    sandbox.appctl("why -a shop").succeeds().stdout_has("its controller to report");

    report(&sandbox, "Ready");
    sandbox.assert_up_to_date(input());
}

#[test]
fn a_caller_who_cannot_read_the_crd_goes_by_its_columns() {
    let mut described = ready_column();
    described["description"] = json!("Whether it is ready");
    let counted = json!({"name": "Ready", "type": "integer", "jsonPath": ".status.readyInstances"});
    for (column, waits) in [(ready_column(), true), (described, true), (counted, false)] {
        let sandbox = Sandbox::new();
        sandbox.kube.create(crd_with_column(column));
        sandbox.kube.await_served(WIDGET);
        sandbox.write("shop.yaml", widget("one"));

        let deploy =
            sandbox.appctl_as(&sandbox.user_with_role(ALL_RIGHTS), "deploy -a shop -f shop.yaml -y --wait-timeout 2s");

        deploy.run().exits_with(i32::from(waits));
    }
}

#[test]
fn inspect_by_label_lists_all_that_has_the_label() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("member").labelled("team", "$NS"));
    sandbox.kube.create(config_map("strangers").labelled("team", "$NS"));

    assert_eq!(sandbox.appctl("inspect -a label:team=$NS --json").succeeds().column("name"), ["member", "strangers"]);
}
