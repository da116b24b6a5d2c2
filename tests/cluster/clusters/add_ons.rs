//! What add-ons put beside a workload, or into a namespace.

use serde_json::json;

use super::sandbox_with_widgets;
use crate::support::Sandbox;
use crate::support::manifests::{WIDGET, config_map, deployment, namespace, widget};

#[test]
fn what_an_agent_ties_to_each_pod_goes_with_it_even_if_it_is_new() {
    let sandbox = sandbox_with_widgets();
    sandbox.deploy("shop", deployment("web"));
    let pod = sandbox.kube.get("Pod", &sandbox.kube.await_pods(1)[0]);
    sandbox.kube.create_as("agent", widget("early").owned_by(&pod, false));
    sandbox.kubectl("label pods --all debugging=yes").succeeds();

    let mut delete = sandbox.appctl("delete -a shop").spawn_until_prompt();
    sandbox.kube.create_as("agent", widget("late").owned_by(&pod, false));
    delete.answer("y");

    delete.finish().exits_with(0).stdout_has("1 Widget");
    sandbox.kube.assert_gone(WIDGET, "early");
}

#[test]
fn what_a_person_wrote_is_collateral_even_under_a_controller() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("owner"));
    sandbox.kube.create_as("operator", config_map("made").owned_by(&sandbox.kube.get("ConfigMap", "owner"), true));
    sandbox.appctl("delete -a shop --diff-run").succeeds();

    sandbox.kube.patch_as("kubectl-edit", "ConfigMap", "made", json!({"data": {"note": "the only copy"}}));

    sandbox.appctl_without_writes("delete -a shop -y").exits_with(1).stderr_has("configmap/made");
}

#[test]
fn a_refusal_prints_the_config_that_settles_it() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", namespace("$NS-own"));
    sandbox.kube.create(config_map("injected").in_namespace("$NS-own"));
    sandbox.kube.create(config_map("roots").in_namespace("$NS-own").labelled("trust.cert-manager.io/bundle", "roots"));

    let refused = sandbox.appctl("delete -a shop -y").fails().never_mentions("roots");

    let (_, config) = refused.stderr.split_once("deploy this with the app:\n").unwrap();
    sandbox.deploy("shop", format!("{}---\n{config}", namespace("$NS-own")));
    sandbox.delete_app("shop", "");
    sandbox.kube.assert_gone("Namespace", "$NS-own");
}
