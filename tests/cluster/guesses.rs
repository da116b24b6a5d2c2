//! The lists that go out before the record is read save a round trip, and never change a plan.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::command::Outcome;
use crate::support::fault_proxy::{FaultProxy, Handling};
use crate::support::manifests::{ALL_RIGHTS, Manifest, config_map, deployment, secret, service, service_account};

const RECORD: &str = "/app.apps.k14s.io";

/// Runs `command` with slow reads of `path`, and the `other` one after its first lists.
fn overtaken(sandbox: &Sandbox, path: &'static str, command: &str, other: &str) -> Outcome {
    std::fs::copy(sandbox.path("kubeconfig"), sandbox.path("direct")).unwrap();
    let _proxy = FaultProxy::in_front_of(sandbox, move |request: &Request<Bytes>| {
        let is_slow = request.method() == Method::GET && request.uri().path().ends_with(path);
        if is_slow { Handling::Delay(Duration::from_secs(8)) } else { Handling::Forward }
    });
    // A request is logged once it has been answered.
    let mut run = sandbox.appctl(command).arg("--debug").spawn();
    run.wait_for(if command.starts_with("delete") { "/secrets?" } else { "/configmaps?labelSelector=appctl" });
    let (program, arguments) = other.split_once(' ').unwrap();
    let arguments = format!("{arguments} --kubeconfig direct");
    if program == "appctl" { sandbox.appctl(&arguments) } else { sandbox.kubectl(&arguments) }.succeeds();
    run.finish()
}

#[test]
fn a_small_apps_previews_make_no_list_that_waits_for_the_record() {
    let sandbox = Sandbox::private();
    sandbox.write("app.yaml", config_map("a") + secret("a", "password") + service("a") + deployment("a"));
    sandbox.appctl("deploy -a app -f app.yaml -y").succeeds();
    let label = sandbox.app_label("app");
    let value = label.rsplit('=').next().unwrap();

    for command in ["deploy -a app -f app.yaml -y", "diff -a app -f app.yaml", "delete -a app --diff-run"] {
        let user = sandbox.user_with_cluster_role(ALL_RIGHTS);
        sandbox.appctl_as(&user, command).succeeds();
        let requests = sandbox.requests_by(&user);
        let late = requests.iter().map(|event| text(&event["requestURI"])).filter(|uri| uri.contains(value));
        assert!(!requests.is_empty());
        assert_eq!(late.collect_vec(), [""; 0], "{command}");
    }
}

#[test]
fn a_member_without_the_digest_is_found_among_few_neighbours_and_among_many() {
    for neighbours in [1, 30] {
        let sandbox = Sandbox::new();
        sandbox.deploy("other", (0..neighbours).map(|index| config_map(&format!("o-{index}"))).collect::<Manifest>());
        sandbox.deploy("app", config_map("a") + config_map("z-kept") + config_map("z-pruned"));
        for name in ["z-kept", "z-pruned"] {
            sandbox.kube.patch("ConfigMap", name, json!({"metadata": {"labels": {"appctl/app": null}}}));
        }
        let uid = sandbox.kube.uid("ConfigMap", "z-kept");

        sandbox.deploy("app", config_map("a") + config_map("z-kept"));

        sandbox.kube.assert_gone("ConfigMap", "z-pruned");
        assert_eq!(sandbox.kube.uid("ConfigMap", "z-kept"), uid);
        sandbox.delete_app("app", "");
        sandbox.kube.assert_gone("ConfigMap", "z-kept");
        sandbox.kube.assert_alive("ConfigMap", "o-0");
    }
}

#[test]
fn a_list_from_before_the_records_last_write_is_made_again() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("a"));
    sandbox.write("more.yaml", config_map("a") + config_map("added"));

    overtaken(&sandbox, RECORD, "diff -a app -f app.yaml", "appctl deploy -a app -f more.yaml -y")
        .has_line_with(&["added", "delete"]);
}

#[test]
fn a_deploy_creates_what_a_delete_took_after_the_first_list() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("a"));

    overtaken(&sandbox, RECORD, "deploy -a app -f app.yaml -y", "appctl delete -a app -y").exits_with(0);

    sandbox.kube.assert_alive("ConfigMap", "a");
}

#[test]
fn a_look_that_waited_for_discovery_does_not_pass_for_a_fresh_one() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("a"));
    let owner =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": sandbox.kube.uid("ConfigMap", "a")});
    sandbox.write("late.yaml", secret("late", "password").with(json!({"metadata": {"ownerReferences": [owner]}})));

    overtaken(&sandbox, "/apis", "delete -a app -y", "kubectl create -f late.yaml")
        .exits_with(1)
        .mentions(&["the plan did not show", "secret/late"]);

    sandbox.kube.assert_alive("Secret", "late");
}

#[test]
fn a_look_that_waited_for_a_silent_kind_does_not_pass_for_a_fresh_one() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("a"));
    sandbox.write("late.yaml", secret("late", "password").owned_by(&sandbox.kube.get("ConfigMap", "a"), false));

    overtaken(&sandbox, "/podtemplates", "delete -a app -y", "kubectl create -f late.yaml")
        .exits_with(1)
        .mentions(&["the plan did not show", "secret/late"]);

    sandbox.kube.assert_alive("Secret", "late");
}

#[test]
fn a_look_that_waited_for_a_slow_kind_does_not_pass_for_a_fresh_one() {
    // With a digest, many apps are planned for twice, and the second time from the lists of the first.
    for command in ["delete -a app -y", "delete --older-than 1ms -y", "delete --older-than 1ms -y --expect-plan DIGEST"]
    {
        let sandbox = Sandbox::new();
        sandbox.deploy("app", config_map("a"));
        let plan = sandbox.appctl("delete --older-than 1ms --diff-run -o json").succeeds().json();
        let command = &command.replace("DIGEST", text(&plan["digest"]));
        let late = secret("late", "password").owned_by(&sandbox.kube.get("ConfigMap", "a"), false);
        sandbox.write("late.yaml", late);

        // A search waits for claims as long as it takes.
        overtaken(&sandbox, "/persistentvolumeclaims", command, "kubectl create -f late.yaml")
            .exits_with(1)
            .mentions(&["the plan did not show", "secret/late"]);

        sandbox.kube.assert_alive("Secret", "late");
    }
}

/// It takes far longer to parse than a handshake does.
fn large_config_map() -> Manifest {
    let data: Value = (0..30_000).map(|index| (format!("k{index}"), "v")).collect();
    config_map("large").with(json!({"data": data}))
}

#[test]
fn lists_that_go_out_while_a_large_file_is_read_miss_no_kind_and_no_member() {
    let sandbox = Sandbox::private();
    sandbox.deploy("app", large_config_map() + secret("pruned", "password") + service("unstamped"));
    sandbox.kube.patch("Service", "unstamped", json!({"metadata": {"labels": {"appctl/app": null}}}));
    let (user, label) = (sandbox.user_with_cluster_role(ALL_RIGHTS), sandbox.app_label("app"));
    let value = label.rsplit('=').next().unwrap();
    sandbox.write("app.yaml", large_config_map() + service_account("new"));

    sandbox.appctl_as(&user, "diff -a app -f app.yaml").succeeds().mentions(&["1 create, 2 delete, 0 update"]);

    let requests = sandbox.requests_by(&user);
    let lists = requests.iter().map(|event| text(&event["requestURI"])).filter(|uri| uri.contains("/configmaps?label"));
    assert_eq!(lists.map(|uri| uri.contains(value)).collect_vec(), [true], "one list, by the app's own label");
    sandbox.appctl("deploy -a app -f app.yaml -y").succeeds();
    sandbox.kube.assert_gone("Secret", "pruned");
    sandbox.kube.assert_gone("Service", "unstamped");
    sandbox.kube.assert_alive("ServiceAccount", "new");
}

#[test]
fn nothing_is_listed_while_a_pipe_is_still_open() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", large_config_map() + config_map("a"));
    sandbox.write("large.yaml", large_config_map());
    let mut run = sandbox.appctl("deploy -a app -f large.yaml -f - -y").spawn();
    run.wait_for("Target cluster");
    std::thread::sleep(Duration::from_secs(1));

    sandbox.kubectl("delete configmap a").succeeds();
    run.answer(&config_map("a").to_string());
    run.finish().exits_with(0);

    sandbox.kube.assert_alive("ConfigMap", "a");
}

#[test]
fn the_early_look_at_the_record_is_not_waited_for() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", large_config_map());
    let is_first = AtomicBool::new(true);
    let _proxy = FaultProxy::in_front_of(&sandbox, move |request: &Request<Bytes>| {
        let hangs = request.uri().path().ends_with(RECORD) && is_first.swap(false, Ordering::Relaxed);
        if hangs { Handling::Delay(Duration::from_secs(600)) } else { Handling::Forward }
    });

    let preview = sandbox.appctl("diff -a app -f app.yaml --request-timeout 10m --diff-exit-status");

    preview.run().exits_with(2);
}
