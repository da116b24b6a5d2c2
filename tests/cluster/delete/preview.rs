//! The preview of a delete is the whole truth, and stays readable.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::checks::objects_in;
use crate::support::manifests::{
    Manifest, config_map, crd_version, deployment, service, service_account, widget, widget_crd,
};

fn thousand_config_maps() -> Manifest {
    (0..1000).map(|number| config_map(&format!("item-{number}"))).collect()
}

#[test]
fn a_preview_shows_members_and_what_goes_with_them() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", deployment("web") + service("web"));
    let pod = &sandbox.kube.names("Pod")[0];

    let plan = sandbox.delete_plan("app", "");
    assert_eq!(objects_in(&plan["changes"]), ["Deployment/web", "Service/web"]);
    let dependents = objects_in(&plan["dependents"]);
    assert!(dependents.contains(&format!("Pod/{pod}")) && dependents.contains(&"Endpoints/web".into()), "{plan:#}");

    let text = sandbox.appctl_without_writes("delete -a app --diff-run").exits_with(0);
    text.has_line_with(&["web", "Deployment", "delete"]).mentions(&["Pod", "ReplicaSet"]);
}

#[test]
fn a_preview_warns_when_a_kept_crd_loses_its_conversion_webhook() {
    let sandbox = Sandbox::new();
    let crd = widget_crd().orphaned().with(json!({"spec": {
        "versions": [crd_version("v1", true, true), crd_version("v1beta1", true, false)],
        "conversion": {"strategy": "Webhook", "webhook": {
            "conversionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": "$NS", "name": "converter"}},
        }},
    }}));
    sandbox.deploy("app", crd + service("converter"));

    let preview = sandbox.appctl("delete -a app --diff-run").succeeds();

    preview.has_line_with(&["conversion", "converter", "widgets"]);
}

#[test]
fn the_order_can_be_printed_as_a_graph() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd() + widget("gizmo") + deployment("operator"));

    for (format, syntax) in [("dot", ["digraph", "->"]), ("mermaid", ["flowchart", "-->"])] {
        let graph = sandbox.appctl_without_writes(&format!("delete -a app --diff-run --graph={format}"));
        graph.exits_with(0).mentions(&syntax).mentions(&["gizmo", "operator"]);
    }
}

#[test]
fn a_thousand_members_take_a_line_each_and_do_not_swell_the_record() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", thousand_config_maps());

    let preview = sandbox.appctl("delete -a app --diff-run").succeeds().stdout_has("1000 delete");
    assert!(preview.stdout.lines().count() < 1030, "{preview}");
    assert!(sandbox.record("app").unwrap().to_string().len() < 8192);

    sandbox.delete_app("app", "");
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
}

#[test]
fn a_thousand_dependents_are_summed_up_under_their_owner() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", service_account("owner"));
    sandbox.kube.create(thousand_config_maps().owned_by(&sandbox.kube.get("ServiceAccount", "owner"), true));

    let preview = sandbox.appctl("delete -a app --diff-run").succeeds().has_line_with(&["1000", "ConfigMap"]);
    assert!(preview.stdout.lines().count() < 60, "{preview}");
    assert_eq!(objects_in(&sandbox.delete_plan("app", "")["dependents"]).len(), 1000);

    sandbox.delete_app("app", "");
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
}
