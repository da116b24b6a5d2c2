//! One object that is served at several addresses.

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use super::sandbox_with_widgets;
use crate::support::Sandbox;
use crate::support::deploy_manifests::rbac;
use crate::support::fault_proxy::{FaultProxy, Habit, Handling};
use crate::support::manifests::{WIDGET, crd, namespace, object, widget};

/// Serves Roles again in a group that sorts first, as OpenShift does.
struct SecondGroup;

impl Habit for SecondGroup {
    fn on_request(&self, request: &mut Request<Bytes>) -> Handling {
        *request.uri_mut() =
            request.uri().to_string().replace("a.example.com", "rbac.authorization.k8s.io").parse().unwrap();
        Handling::Forward
    }

    fn on_reply(&self, path: &str, body: &mut Value) {
        if path == "/apis" {
            let roles = json!({"resource": "roles", "responseKind": {"kind": "Role"}, "scope": "Namespaced", "verbs": ["list", "delete"]});
            let group =
                json!({"metadata": {"name": "a.example.com"}, "versions": [{"version": "v1", "resources": [roles]}]});
            body["items"].as_array_mut().unwrap().push(group);
        }
    }
}

#[test]
fn an_object_in_two_groups_is_deleted_under_the_one_that_it_was_deployed_in() {
    let sandbox = Sandbox::new();
    let _proxy = FaultProxy::in_front_of(&sandbox, SecondGroup);
    sandbox.deploy("shop", rbac("Role", "reader"));
    assert_eq!(sandbox.appctl("inspect -a shop --json").succeeds().column("name"), ["reader"]);

    sandbox.delete_app("shop", "").never_mentions("a.example.com");

    sandbox.kube.assert_gone("Role", "reader");
}

/// Shows the Widgets of this namespace in its `-own` namespace too, as kapp-controller does with global packages.
struct GlobalNamespace(String);

impl Habit for GlobalNamespace {
    fn on_request(&self, request: &mut Request<Bytes>) -> Handling {
        *request.uri_mut() = request.uri().to_string().replace("-own/widgets", "/widgets").parse().unwrap();
        Handling::Forward
    }

    fn on_reply(&self, path: &str, body: &mut Value) {
        for item in body["items"].as_array_mut().filter(|_| path.ends_with("-own/widgets")).into_iter().flatten() {
            item["metadata"]["namespace"] = json!(format!("{}-own", self.0));
        }
    }
}

#[test]
fn an_object_that_is_shown_in_another_namespace_is_not_in_it() {
    let sandbox = sandbox_with_widgets();
    let _proxy = FaultProxy::in_front_of(&sandbox, GlobalNamespace(sandbox.namespace.clone()));
    sandbox.kube.create(widget("strangers"));
    sandbox.deploy("global", widget("packaged"));
    sandbox.deploy("shop", namespace("$NS-own"));

    sandbox.delete_app("shop", "");

    assert_eq!(sandbox.kube.names(WIDGET), ["packaged", "strangers"]);
}

#[test]
fn the_resource_in_which_an_api_stores_a_member_is_not_collateral() {
    let sandbox = sandbox_with_widgets();
    sandbox.kube.create(crd("crd.$NS.example.com", "Widget"));
    sandbox.kube.await_served("crd.$NS.example.com/v1/Widget");
    sandbox.deploy("shop", namespace("$NS-own") + widget("policy").in_namespace("$NS-own"));
    let stored = |name| object("crd.$NS.example.com/v1", "Widget", name).in_namespace("$NS-own");

    sandbox.kube.create(stored("default.policy"));
    sandbox.appctl("delete -a shop --diff-run").succeeds();

    sandbox.kube.create(stored("strangers"));
    sandbox.appctl("delete -a shop --diff-run").fails().stderr_has("widget/strangers");
}
