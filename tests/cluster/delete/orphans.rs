//! Members that are released instead of deleted.

use serde_json::json;

use super::{OWN, namespace_app, own_namespace};
use crate::support::Sandbox;
use crate::support::manifests::{
    CRD, Manifest, WIDGET, WIDGET_CRD, config_map, deployment, namespace, service_account, widget, widget_crd,
};

#[test]
fn an_orphan_stays_without_the_label_of_the_app() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("keepsake").orphaned() + config_map("settings"));

    sandbox.delete_app("app", "").has_line_with(&["keepsake", "orphan"]);

    sandbox.kube.assert_gone("ConfigMap", "settings");
    sandbox.kube.assert_released("ConfigMap", "keepsake");
    let keepsake = sandbox.kube.get("ConfigMap", "keepsake");
    assert_eq!(keepsake["metadata"]["labels"]["kapp.k14s.io/orphaned"], "");
    assert_eq!(keepsake["data"], json!({"key": "value"}));
}

#[test]
fn a_mistyped_strategy_on_a_live_member_stops_the_whole_delete() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("keepsake") + config_map("settings"));
    let mistyped = json!({"metadata": {"annotations": {"kapp.k14s.io/delete-strategy": "orphaned"}}});
    sandbox.kube.patch("ConfigMap", "keepsake", mistyped);

    sandbox.appctl_without_writes("delete -a app -y").exits_with(1).stderr_has("keepsake").stderr_has("orphaned");
}

#[test]
fn system_namespaces_are_released() {
    let sandbox = Sandbox::private();
    let system = ["default", "kube-system", "kube-public", "kube-node-lease"];
    sandbox.deploy("app", system.map(namespace).into_iter().collect::<Manifest>());

    sandbox.delete_app("app", "");

    for name in system {
        sandbox.kube.assert_released("Namespace", name);
    }
}

#[test]
fn a_namespace_that_existed_before_the_app_is_released() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(namespace(OWN));
    sandbox.deploy("app", namespace_app());

    sandbox.delete_app("app", "");

    sandbox.kube.assert_released("Namespace", OWN);
    own_namespace(&sandbox).assert_gone("ConfigMap", "inside");
}

#[test]
fn an_orphan_keeps_its_namespace_and_its_crd() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app() + widget_crd() + widget("keepsake").in_namespace(OWN).orphaned());

    sandbox.delete_app("app", "");

    let own = own_namespace(&sandbox);
    own.assert_gone("ConfigMap", "inside");
    own.assert_released(&sandbox.kube.expand(WIDGET), "keepsake");
    sandbox.kube.assert_released("Namespace", OWN);
    sandbox.kube.assert_released(CRD, WIDGET_CRD);
}

#[test]
fn an_orphan_is_detached_from_an_owner_that_is_deleted() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", service_account("owner") + config_map("keepsake").orphaned());
    sandbox.kube.apply(config_map("keepsake").owned_by(&sandbox.kube.get("ServiceAccount", "owner"), true));

    sandbox.delete_app("app", "");

    sandbox.kube.assert_gone("ServiceAccount", "owner");
    sandbox.kube.assert_released("ConfigMap", "keepsake");
    assert_eq!(sandbox.kube.get("ConfigMap", "keepsake")["metadata"]["ownerReferences"], json!(null));
}

#[test]
fn an_orphaned_deployment_keeps_its_pods() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", deployment("web").orphaned());
    let (pods, template) =
        (sandbox.kube.names("Pod"), sandbox.kube.get("Deployment", "web")["spec"]["template"].take());

    sandbox.delete_app("app", "");

    sandbox.kube.assert_released("Deployment", "web");
    assert_eq!(sandbox.kube.get("Deployment", "web")["spec"]["template"], template);
    assert_eq!(sandbox.kube.names("Pod"), pods);
}

#[test]
fn noop_forgets_the_app_and_leaves_everything_running() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app() + deployment("web"));
    let pods = sandbox.kube.names("Pod");

    sandbox.delete_app("app", "--noop");

    sandbox.kube.assert_released("Namespace", OWN);
    sandbox.kube.assert_released("Deployment", "web");
    own_namespace(&sandbox).assert_released("ConfigMap", "inside");
    assert_eq!(sandbox.kube.names("Pod"), pods);
    // Nor does a later delete take them for the leftovers of a lost record.
    sandbox.appctl_without_writes("delete -a app -y").exits_with(0);
}
