//! The flags that get a stuck delete going, and their limits.

use serde_json::json;

use super::OWN;
use crate::support::manifests::{
    CRD, WIDGET, WIDGET_CRD, claim, deployment, namespace, widget, widget_crd, workload, yaml,
};
use crate::support::operator::FINALIZER;
use crate::support::{Sandbox, eventually};

/// The Widget `held` has a finalizer, and the workloads `manager` and `helper` are scaled to zero.
fn app_with_sleeping_controllers() -> Sandbox {
    let sandbox = Sandbox::new();
    let controllers = deployment("manager") + workload("StatefulSet", "helper", "example/helper:1");
    sandbox.deploy("app", controllers.with(json!({"spec": {"replicas": 0}})) + widget_crd() + widget("held"));
    sandbox.kube.add_finalizer(WIDGET, "held");
    sandbox
}

#[test]
fn a_controller_that_is_scaled_to_zero_is_named_but_not_woken() {
    let sandbox = app_with_sleeping_controllers();

    sandbox.appctl("delete -a app -y --wait-timeout 2s").fails().stderr_has("manager").stderr_has("--wake-controllers");

    assert_eq!(sandbox.kube.get("Deployment", "manager")["spec"]["replicas"], 0);
}

#[test]
fn controllers_are_woken_on_request_before_their_objects_are_deleted() {
    let sandbox = app_with_sleeping_controllers();
    let preview = sandbox.appctl_without_writes("delete -a app --diff-run --wake-controllers").exits_with(0);
    assert!(preview.stdout.matches("manager").count() > 1, "the plan shows only its deletion\n{preview}");

    let delete = sandbox.appctl_held_by(WIDGET, "held", "delete -a app -y --wake-controllers");
    assert_eq!(sandbox.kube.get("Deployment", "manager")["status"]["readyReplicas"], 1);
    assert_eq!(sandbox.kube.get("StatefulSet", "helper")["status"]["readyReplicas"], 1);

    sandbox.kube.clear_finalizers(WIDGET, "held");
    delete.finish().exits_with(0);
    assert_eq!(sandbox.kube.names("Pod"), [""; 0]);
}

#[test]
fn finalizers_are_removed_on_request_and_each_is_reported() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd() + widget("held"));
    sandbox.kube.add_finalizer(WIDGET, "held");
    sandbox.kube.add_finalizer(CRD, WIDGET_CRD);

    let outcome = sandbox.delete_app("app", "--force-finalizers-after 1s");

    outcome.has_line_with(&["held", FINALIZER]).has_line_with(&["widgets.", FINALIZER]).mentions(&["leak"]);
    sandbox.kube.assert_gone(CRD, WIDGET_CRD);
}

#[test]
fn finalizers_stay_until_their_time_is_up() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd() + widget("held"));
    sandbox.kube.add_finalizer(WIDGET, "held");

    sandbox.appctl("delete -a app -y --force-finalizers-after 1h --wait-timeout 2s").fails();

    assert_eq!(sandbox.kube.get(WIDGET, "held")["metadata"]["finalizers"], json!([FINALIZER]));
}

#[test]
fn the_protection_of_a_claim_in_use_is_never_removed() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", claim("data"));
    // Only a Pod that has a node counts as using its claims.
    sandbox.kube.create(yaml(
        "{apiVersion: v1, kind: Pod, metadata: {name: stranger}, spec: {
           nodeName: somewhere,
           containers: [{name: main, image: example/app}],
           volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}",
    ));
    eventually("the Pod runs", || sandbox.kube.get("Pod", "stranger")["status"]["phase"] == "Running");

    let outcome = sandbox.appctl("delete -a app -y --force-finalizers-after 100ms --wait-timeout 3s").fails();

    outcome.stderr_has("kubernetes.io/pvc-protection");
    assert!(sandbox.kube.is_terminating("PersistentVolumeClaim", "data"));
}

#[test]
fn the_finalizers_in_the_spec_of_a_namespace_are_never_removed() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace(OWN).with(json!({"spec": {"finalizers": [FINALIZER]}})));

    sandbox.appctl("delete -a app -y --force-finalizers-after 100ms --wait-timeout 3s").fails();

    assert!(sandbox.kube.is_terminating("Namespace", OWN));
    assert_eq!(sandbox.kube.get("Namespace", OWN)["spec"]["finalizers"][0], FINALIZER);
}
