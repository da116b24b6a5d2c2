//! Deploying an app in the right order, waiting for it, and deleting it.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::checks::APP_LABEL;
use crate::support::client::text;
use crate::support::manifests::{
    CRD, WIDGET, WIDGET_CRD, config_map, deployment, namespace, secret, service, service_account, widget, widget_crd,
    yaml,
};

#[test]
fn an_app_deploys_previews_as_unchanged_and_deletes_with_nothing_left() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", deployment("web") + service("web") + config_map("settings") + secret("login", "hunter2"));
    let label = sandbox.app_label("app");
    assert_eq!(sandbox.kube.get("Deployment", "web")["status"]["readyReplicas"], 1);

    sandbox.appctl("deploy -a app -f app.yaml --diff-run --diff-exit-status").run().exits_with(2);

    sandbox.delete_app("app", "");
    for kind in ["Deployment", "ReplicaSet", "Pod", "Service", "Endpoints", "Secret"] {
        assert_eq!(sandbox.kube.names(kind), [""; 0], "{kind}");
    }
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
    assert_eq!(sandbox.kube.labelled(&label), [""; 0]);

    sandbox.appctl_without_writes("delete -a app -y").exits_with(0).mentions(&["does not exist"]);
}

#[test]
fn members_carry_the_label_of_their_app_and_their_own_identity() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));

    let metadata = &sandbox.kube.get("ConfigMap", "settings")["metadata"];
    assert_eq!(format!("{APP_LABEL}={}", text(&metadata["labels"][APP_LABEL])), sandbox.app_label("app"));
    assert_eq!(metadata["annotations"]["kapp.k14s.io/identity"], sandbox.kube.expand("v1;$NS//ConfigMap/settings;v1"));
    assert_eq!(metadata["managedFields"][0]["manager"], "appctl");
    assert_eq!(metadata["managedFields"][0]["operation"], "Apply");
}

#[test]
fn a_changed_object_is_updated_in_place_and_an_unchanged_one_is_not_written() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("changed") + config_map("same"));
    let (uid, same) = (sandbox.kube.uid("ConfigMap", "changed"), sandbox.kube.get("ConfigMap", "same"));

    sandbox.deploy("app", config_map("changed").with(json!({"data": {"key": null, "new": "1"}})) + config_map("same"));

    assert_eq!(sandbox.kube.get("ConfigMap", "changed")["data"], json!({"new": "1"}));
    assert_eq!(sandbox.kube.uid("ConfigMap", "changed"), uid);
    assert_eq!(sandbox.kube.get("ConfigMap", "same"), same);
}

#[test]
fn objects_are_applied_after_what_they_need_whatever_the_order_of_the_input() {
    let sandbox = Sandbox::new();
    let pod = yaml(
        "{apiVersion: v1, kind: Pod, metadata: {name: worker},
          spec: {serviceAccountName: runner, containers: [{name: main, image: example/app}]}}",
    );
    let contents = pod + widget("one") + service_account("runner");

    sandbox.deploy("app", contents.in_namespace("$NS-own") + widget_crd() + namespace("$NS-own"));

    let own = sandbox.kube.in_namespace(&sandbox.kube.expand("$NS-own"));
    assert_eq!(own.get("Pod", "worker")["status"]["phase"], "Running");
    own.assert_alive(&sandbox.kube.expand(WIDGET), "one");
    sandbox.kube.assert_alive(CRD, WIDGET_CRD);
}

#[test]
fn a_deploy_waits_until_its_workload_is_ready() {
    let sandbox = Sandbox::new();
    sandbox.keep_pods_pending();
    sandbox.write("app.yaml", deployment("web"));

    let mut deploy = sandbox.appctl("deploy -a app -f app.yaml -y").spawn();
    deploy.wait_until("the Pod exists", || !sandbox.kube.names("Pod").is_empty());
    assert_eq!(sandbox.last_operation("app")["state"], "processing");

    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    sandbox.kube.patch_status("Pod", &sandbox.kube.names("Pod")[0], ready);
    deploy.finish().exits_with(0);
    assert_eq!(sandbox.kube.get("Deployment", "web")["status"]["readyReplicas"], 1);
}

#[test]
fn every_workload_that_misses_the_deadline_is_reported() {
    let sandbox = Sandbox::new();
    sandbox.keep_pods_pending();
    sandbox.write("app.yaml", deployment("frontend") + deployment("backend"));

    sandbox
        .appctl("deploy -a app -f app.yaml -y --wait-timeout 2s")
        .fails()
        .stderr_has("frontend")
        .stderr_has("backend");
}

#[test]
fn a_deploy_without_waiting_succeeds_while_its_workload_is_unready() {
    let sandbox = Sandbox::new();
    sandbox.keep_pods_pending();
    sandbox.write("app.yaml", deployment("web"));

    sandbox.appctl("deploy -a app -f app.yaml -y --wait=false").succeeds();

    sandbox.kube.assert_alive("Deployment", "web");
}

#[test]
fn a_pipe_gets_plain_lines_of_progress() {
    let sandbox = Sandbox::new();

    let outcome = sandbox.deploy("app", deployment("web"));

    outcome.has_line_with(&["ok", "deployment/web"]).never_mentions("\x1b").never_mentions("\r");
}

#[test]
fn the_namespace_that_holds_the_record_is_created_first_and_deleted_last() {
    let sandbox = Sandbox::new();
    let new = sandbox.kube.in_namespace(&sandbox.kube.expand("$NS-new"));
    sandbox.write("app.yaml", config_map("settings") + namespace("$NS-new"));

    sandbox.appctl("deploy -a app -n $NS-new -f app.yaml -y").succeeds();
    new.add_finalizer("ConfigMap", "settings");

    let mut delete = sandbox.appctl("delete -a app -n $NS-new -y").spawn();
    delete.wait_until("the member is terminating", || new.is_terminating("ConfigMap", "settings"));
    new.assert_alive("ConfigMap", "app.apps.k14s.io");
    sandbox.kube.assert_alive("Namespace", "$NS-new");

    new.clear_finalizers("ConfigMap", "settings");
    delete.finish().exits_with(0);
    sandbox.kube.assert_gone("Namespace", "$NS-new");
    sandbox.appctl("delete -a app -n $NS-new -y").succeeds();
}
