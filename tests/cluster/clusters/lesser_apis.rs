//! An aggregated API or a proxy that lacks a part of what Kubernetes' own storage does.

use bytes::Bytes;
use http::{Method, Request};
use serde_json::{Value, json};

use super::{asks, has_header, sandbox_with_widgets};
use crate::support::fault_proxy::{FaultProxy, Habit, Handling};
use crate::support::manifests::{WIDGET, widget};

/// Takes Widgets through their whole life behind a server with this habit.
fn assert_lifecycle(habit: impl Habit + 'static) {
    let sandbox = sandbox_with_widgets();
    let _proxy = FaultProxy::in_front_of(&sandbox, habit);
    sandbox.kube.create(widget("strangers"));
    sandbox.deploy_with(widget("strangers"), "").fails().stderr_has("--adopt");
    let first = || {
        widget("one").with_spec(json!({"size": 1, "dropped": true})) + widget("pruned") + widget("released").orphaned()
    };

    sandbox.diff(first(), "");
    assert_eq!(sandbox.kube.names(WIDGET), ["strangers"]);
    sandbox.deploy("shop", first());
    sandbox.assert_up_to_date(first());

    sandbox.kube.patch_as("operator", WIDGET, "one", json!({"spec": {"theirs": 1}}));
    let second = || widget("one").with_spec(json!({"size": 2}));
    sandbox.deploy_with(second(), "-c").succeeds().stdout_has("dropped: true");
    assert_eq!(sandbox.kube.spec(WIDGET, "one"), json!({"size": 2, "theirs": 1}));
    sandbox.assert_up_to_date(second());

    let delete = sandbox.appctl_held_by(WIDGET, "one", "delete -a shop -y");
    sandbox.kube.clear_finalizers(WIDGET, "one");
    delete.finish().exits_with(0);
    assert_eq!(sandbox.kube.names(WIDGET), ["released", "strangers"]);
}

/// Refuses the requests for Widgets that `is_lacking` picks.
fn refusing(code: u16, message: &'static str, is_lacking: fn(&Request<Bytes>) -> bool) -> impl Habit {
    move |request: &Request<Bytes>| match asks(request, "/widgets") && is_lacking(request) {
        true => Handling::Refuse(code, message),
        false => Handling::Forward,
    }
}

#[test]
fn a_server_that_does_not_ignore_the_version_of_a_new_object() {
    let has_version =
        |request: &Request<Bytes>| String::from_utf8_lossy(request.body()).contains(r#""resourceVersion":"1""#);
    assert_lifecycle(refusing(500, "resourceVersion should not be set on objects to be created", has_version));
}

#[test]
fn a_server_without_apply() {
    assert_lifecycle(refusing(415, "unknown format", |request| has_header(request, "content-type", "apply")));
}

#[test]
fn a_server_without_dry_runs() {
    assert_lifecycle(refusing(400, "dryRun is not supported yet", |request| asks(request, "dryRun")));
}

#[test]
fn a_server_without_watches() {
    assert_lifecycle(refusing(405, "watch is not supported", |request| asks(request, "watch=")));
}

#[test]
fn a_server_without_lists_of_metadata() {
    assert_lifecycle(refusing(400, "cannot filter this type of list", |request| {
        has_header(request, "accept", "PartialObject")
    }));
}

/// Has no patch or watch, and keeps no UIDs, versions of lists or field managers.
struct Bare;

impl Habit for Bare {
    fn on_request(&self, request: &mut Request<Bytes>) -> Handling {
        refusing(405, "not allowed", |request| request.method() == Method::PATCH || asks(request, "watch="))
            .on_request(request)
    }

    fn on_reply(&self, path: &str, body: &mut Value) {
        let strip =
            |object: &mut Value| json_patch::merge(object, &json!({"metadata": {"uid": null, "managedFields": null}}));
        match body.get_mut("items") {
            _ if !path.contains("/widgets") => {}
            Some(Value::Array(items)) => {
                items.iter_mut().for_each(strip);
                body["metadata"] = json!({});
            }
            _ => strip(body),
        }
    }
}

#[test]
fn a_server_with_only_the_plain_requests() {
    assert_lifecycle(Bare);
}
