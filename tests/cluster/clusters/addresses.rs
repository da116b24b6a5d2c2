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

#[test]
fn a_member_that_the_input_moves_to_its_other_group_stays() {
    let sandbox = Sandbox::new();
    let _proxy = FaultProxy::in_front_of(&sandbox, SecondGroup);
    sandbox.deploy("shop", rbac("Role", "reader") + rbac("Role", "other"));
    let (uid, identity) =
        (sandbox.kube.uid("Role", "reader"), sandbox.kube.expand("v1;$NS/a.example.com/Role/reader;a.example.com/v1"));
    sandbox.kube.patch("Role", "reader", json!({"metadata": {"annotations": {"kapp.k14s.io/identity": identity}}}));

    sandbox
        .deploy_with(rbac("Role", "reader"), "--dangerous-disable-gk-scoping")
        .succeeds()
        .stdout_has("1 delete, 1 update");

    assert_eq!(sandbox.kube.uid("Role", "reader"), uid);
}

#[test]
fn a_namespace_under_another_kind_still_has_its_contents_shown() {
    let sandbox = Sandbox::new();
    sandbox
        .kube
        .create(crd("$NS.example.com", "Project").with_spec(json!({"scope": "Cluster"})) + namespace("$NS-own"));
    sandbox.kube.await_served("$NS.example.com/v1/Project");
    sandbox.deploy("shop", object("$NS.example.com/v1", "Project", "$NS-own"));
    let labels = sandbox.kube.labels("Namespace", "$NS-own");
    sandbox.kube.patch("$NS.example.com/v1/Project", "$NS-own", json!({"metadata": {"labels": labels}}));
    sandbox.kube.create(object("v1", "Secret", "theirs").in_namespace("$NS-own"));

    sandbox.appctl("delete -a shop -y").fails().stderr_has("secret/theirs");
}
