//! What people have changed since the last revision.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use serde_json::json;

use crate::support::Sandbox;
use crate::support::client::{items, text};
use crate::support::deploy_manifests::{config_map_of, deployment_with, setting};
use crate::support::fault_proxy::{FaultProxy, Handling};
use crate::support::manifests::{Manifest, config_map, secret};

fn app() -> Manifest {
    deployment_with("web", json!({"env": [{"name": "MODE", "value": "a"}], "resources": {"limits": {"cpu": 0.5}}}))
        .with_spec(json!({"replicas": 2}))
        + config_map_of("settings", json!({"a": "1", "b": "1"})).kapp("nonce", "")
        + secret("login", "first-password")
        + config_map("gone")
}

/// `<name> <kind of drift> <path> <manager>` for each finding.
fn findings(sandbox: &Sandbox) -> Vec<String> {
    let report = sandbox.appctl_without_writes("drift -a shop -o json").exits_with(0).never_mentions("c2Vjb25k").json();
    let mut lines = Vec::new();
    for one in items(&report["apps"][0]["objects"]) {
        let name = text(&one["object"]["name"]);
        lines.extend((one["missing"] == true).then(|| format!("{name} missing")));
        for field in items(&one["fields"]) {
            assert_eq!(field["manager"].is_string(), field["time"].is_string());
            lines.push(format!(
                "{name} {} {} {}",
                text(&field["kind"]),
                text(&field["path"]),
                field["manager"].as_str().unwrap_or("-")
            ));
        }
    }
    lines
}

#[test]
fn it_names_what_is_missing_changed_or_added_and_not_what_controllers_set() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", app());
    for command in
        ["scale deploy/web --replicas 3", "rollout restart deploy/web", "annotate cm settings appctl/protect=true"]
    {
        sandbox.kubectl(command).succeeds();
    }
    sandbox.kube.patch_as("some-operator", "ConfigMap", "settings", json!({"data": {"theirs": "1"}}));
    sandbox.appctl("drift -a shop --diff-exit-status").run().exits_with(2);

    for command in [
        "set env deploy/web DISABLE_AUTH=true",
        "set image deploy/web main=example/app:2",
        "delete cm gone",
        "label secret login team=a",
    ] {
        sandbox.kubectl(command).succeeds();
    }
    sandbox.kube.patch_as("kubectl-edit", "ConfigMap", "settings", json!({"data": {"b": null}}));
    sandbox.kube.patch_as("kubectl-patch", "Secret", "login", json!({"stringData": {"password": "second-password"}}));

    assert_eq!(
        findings(&sandbox),
        [
            "gone missing",
            "login changed data.password kubectl-patch",
            "login added metadata.labels.team kubectl-label",
            "settings removed data.b -",
            "web added spec.template.spec.containers[name=main].env[name=DISABLE_AUTH] kubectl-set",
            "web changed spec.template.spec.containers[name=main].image kubectl-set",
        ]
    );
    sandbox
        .appctl("drift -a shop -c --diff-exit-status")
        .run()
        .exits_with(3)
        .has_line_with(&["+", "example/app:2"])
        .never_mentions("c2Vjb25k");
    let reader = sandbox.user_with_role("[{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]");
    assert_eq!(sandbox.appctl_as(&reader, "drift -a shop --json").succeeds().column("drift").len(), 6);
    for command in ["why", "inspect"] {
        sandbox.appctl(&format!("{command} -a shop")).succeeds().mentions(&["configmap/gone", "issing"]);
    }
}

#[test]
fn additions_are_noted_and_kept_until_they_are_reverted() {
    let sandbox = Sandbox::new();
    let app = || deployment_with("web", json!({})) + secret("login", "x");
    sandbox.deploy("shop", app());
    for command in [
        "set env deploy/web DISABLE_AUTH=true",
        "annotate secret login appctl/protect=true",
        "rollout restart deploy/web",
    ] {
        sandbox.kubectl(command).succeeds();
    }
    sandbox.kube.patch_as("kubectl-edit", "Secret", "login", json!({"stringData": {"only-copy": "hunter2"}}));
    sandbox.kube.patch_as("some-operator", "Secret", "login", json!({"stringData": {"theirs": "1"}}));

    let noted = sandbox.deploy("shop", app()).has_line_with(&[
        "deployment/web",
        "DISABLE_AUTH",
        "kubectl-set",
        "--revert-drift",
    ]);
    noted.has_line_with(&["secret/login", "data.only-copy"]).stdout_has("0 update");
    sandbox
        .deploy_with(app(), "--revert-drift -c")
        .succeeds()
        .stdout_has("2 update")
        .has_line_with(&["-", "DISABLE_AUTH"]);

    let (template, login) = (sandbox.kube.pod_template("web"), sandbox.kube.get("Secret", "login"));
    assert!(
        template["spec"]["containers"][0]["env"].is_null() && template["metadata"]["annotations"].is_object(),
        "{template}"
    );
    assert!(
        login["data"]["only-copy"].is_null()
            && login["data"]["theirs"].is_string()
            && login["metadata"]["annotations"]["appctl/protect"] == "true"
    );
    assert_eq!(findings(&sandbox), [""; 0]);
    sandbox.appctl_on(app(), "diff --revert-drift --diff-exit-status").run().exits_with(2);
}

#[test]
fn all_apps_are_looked_at_in_one_run() {
    let sandbox = Sandbox::private();
    let other = sandbox.neighbour();
    sandbox.deploy("shop", config_map("a"));
    other.deploy("blog", config_map("b"));
    other.write("old.yaml", config_map("c"));
    other.appctl("deploy -a old -f old.yaml -y --revisions-max-to-keep 0").succeeds();
    other.kube.delete("ConfigMap", "b");

    let outcome = sandbox.appctl("drift -A --diff-exit-status").run().exits_with(3);

    outcome.has_line_with(&["blog", "missing"]).has_line_with(&["'old'", "no revision"]).never_mentions("shop");
    other.appctl("drift -a old").fails().stderr_has("no revision");
}

#[test]
fn reverting_leaves_a_count_and_takes_back_a_member_that_lost_its_label() {
    let sandbox = Sandbox::new();
    let app = || crate::support::manifests::deployment("web") + crate::support::manifests::config_map("a");
    sandbox.deploy("shop", app());
    sandbox.kube.patch_as("kubectl-edit", "Deployment", "web", json!({"spec": {"replicas": 3}}));
    sandbox.kube.patch_as("k9s", "ConfigMap", "a", json!({"data": {"debug": "on"}}));
    sandbox.appctl("drift -a shop").succeeds().has_line_with(&["data.debug", "k9s"]).never_mentions("replicas");
    sandbox.kube.patch("ConfigMap", "a", json!({"metadata": {"labels": {"kapp.k14s.io/app": null}}}));

    sandbox.deploy_with(app(), "--revert-drift").succeeds();
    assert_eq!(sandbox.kube.spec("Deployment", "web")["replicas"], 3);
    sandbox.appctl("drift -a shop --diff-exit-status").run().exits_with(2);
}

#[test]
fn a_revision_that_is_newer_than_the_shared_list_is_found() {
    let sandbox = Sandbox::private();
    sandbox.deploy("early", config_map("a"));
    sandbox.deploy("late", setting("b", "1"));
    sandbox.write("late.yaml", setting("b", "2"));
    std::fs::copy(sandbox.path("kubeconfig"), sandbox.path("direct")).unwrap();
    let proxy = FaultProxy::in_front_of(&sandbox, |request: &Request<Bytes>| {
        let is_slow = request.uri().path().ends_with("/late.apps.k14s.io");
        if is_slow { Handling::Delay(Duration::from_secs(8)) } else { Handling::Forward }
    });
    let mut run = sandbox.appctl("drift -A --diff-exit-status").spawn();
    run.wait_until("it has read a revision", || proxy.calls().iter().any(|call| call.path.contains("/secrets/")));

    sandbox.appctl("deploy -a late -f late.yaml -y --kubeconfig direct").succeeds();

    run.finish().exits_with(2).never_mentions("out of date");
}
