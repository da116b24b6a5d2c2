//! Someone else's broken API, or slow webhook, does not stop a run.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};

use super::{asks, sandbox_with_widgets};
use crate::support::Sandbox;
use crate::support::fault_proxy::{FaultProxy, Handling};
use crate::support::manifests::{config_map, secret, widget};

#[test]
fn a_kind_that_hangs_or_throttles_is_not_searched_and_is_asked_for_only_once() {
    let troubles: [fn() -> Handling; 2] =
        [|| Handling::Delay(Duration::from_secs(600)), || Handling::Refuse(429, "storage is (re)initializing")];
    for trouble in troubles {
        let sandbox = sandbox_with_widgets();
        sandbox.deploy("shop", config_map("held") + secret("second-wave", "x"));
        sandbox.deploy("other", widget("one"));
        let group = sandbox.kube.expand("$NS.example.com");
        let proxy =
            FaultProxy::in_front_of(
                &sandbox,
                move |request: &Request<Bytes>| if asks(request, &group) { trouble() } else { Handling::Forward },
            );
        let lists =
            || proxy.calls().iter().filter(|call| call.path.contains(&sandbox.kube.expand("$NS.example.com"))).count();

        let delete = sandbox.appctl_held_by("ConfigMap", "held", "delete -a shop -y");
        let before = lists();
        sandbox.kube.clear_finalizers("ConfigMap", "held");

        delete.finish().exits_with(0).has_line_with(&["Not searched", "Widget"]);
        assert_eq!(lists(), before);
        sandbox.appctl("delete -a other -y --request-timeout 1s").fails();
        assert!(sandbox.record("other").is_some());
    }
}

#[test]
fn slow_writes_do_not_cost_the_lock_or_let_another_run_in() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("held"));
    let slow_webhook =
        |request: &Request<Bytes>| match request.method() == Method::PATCH && asks(request, "apps.k14s.io") {
            true => Handling::Delay(Duration::from_secs(14)),
            false => Handling::Forward,
        };
    let _proxy = FaultProxy::in_front_of(&sandbox, slow_webhook);

    let delete = sandbox.appctl_held_by("ConfigMap", "held", "delete -a shop -y");
    sandbox.deploy_with(config_map("intruder"), "--wait-timeout 1s").fails().stderr_has("lock");
    sandbox.kube.clear_finalizers("ConfigMap", "held");

    delete.finish().exits_with(0);
    sandbox.assert_nothing_deployed();
}

#[test]
fn secrets_that_are_throttled_for_a_while_are_still_searched() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("owner"));
    sandbox.kube.create(secret("theirs", "x").owned_by(&sandbox.kube.get("ConfigMap", "owner"), false));
    let until = std::time::Instant::now() + Duration::from_secs(11);
    let _proxy = FaultProxy::in_front_of(&sandbox, move |request: &Request<Bytes>| {
        match asks(request, "/secrets") && std::time::Instant::now() < until {
            true => Handling::Refuse(429, "too many requests"),
            false => Handling::Forward,
        }
    });

    sandbox.appctl("delete -a shop -y").fails().stderr_has("secret/theirs");

    sandbox.kube.assert_alive("Secret", "theirs");
}
