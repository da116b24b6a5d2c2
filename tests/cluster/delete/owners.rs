//! Objects that are tied to the app by ownerReferences alone, in the less usual ways.

use serde_json::{Value, json};

use super::{OWN, namespace_app, own_namespace};
use crate::support::Sandbox;
use crate::support::deploy_manifests::rbac;
use crate::support::manifests::{
    Manifest, WIDGET, claim, claim_spec, config_map, crd_version, deployment, object, secret, service_account, widget,
    widget_crd,
};

const DELETE: &str = "delete -a app -y";

fn held(manifest: Manifest) -> Manifest {
    manifest.with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))
}

fn reference(owner: &Value, controller: bool) -> Value {
    let metadata = &owner["metadata"];
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": controller})
}

#[test]
fn an_owner_of_an_unknown_kind_does_not_make_an_object_garbage() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app());
    let owner =
        json!({"apiVersion": "gone.example.com/v1", "kind": "Database", "metadata": {"name": "db", "uid": "1"}});
    own_namespace(&sandbox).create(claim("data").owned_by(&owner, true));

    sandbox.appctl(DELETE).fails().mentions(&["persistentvolumeclaim/data", "--delete-volumes"]);

    sandbox.kube.assert_alive("Namespace", OWN);
}

#[test]
fn accounts_with_openshifts_names_are_expendable_only_on_openshift() {
    let sandbox = Sandbox::private();
    sandbox.deploy("app", namespace_app());
    own_namespace(&sandbox).create(service_account("deployer"));

    sandbox.appctl("delete -a app --diff-run").fails().mentions(&["serviceaccount/deployer"]);

    own_namespace(&sandbox).create(config_map("openshift-service-ca.crt"));
    sandbox.appctl("delete -a app --diff-run").succeeds();
}

#[test]
fn a_second_run_still_awaits_an_unlabelled_dependent_whose_owner_is_gone() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd() + widget("owner") + deployment("operator"));
    sandbox.kube.create(held(config_map("child")).owned_by(&sandbox.kube.get(WIDGET, "owner"), true));
    let impatient = format!("{DELETE} --wait-timeout 4s");
    sandbox.appctl(&impatient).fails();
    sandbox.kube.assert_gone(WIDGET, "owner");

    sandbox.appctl("why -a app").succeeds().mentions(&["configmap/child", "example.com/hold"]);
    sandbox.appctl(&impatient).fails().stderr_has("configmap/child");
    sandbox.kube.assert_alive("Deployment", "operator");

    sandbox.delete_app("app", "--force-finalizers-after 0s");
    sandbox.kube.assert_gone("ConfigMap", "child");
}

#[test]
fn an_owner_that_is_already_terminating_still_needs_consent_for_its_collateral() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", held(config_map("owner")));
    sandbox.kube.create_by_hand(held(config_map("strangers")).owned_by(&sandbox.kube.get("ConfigMap", "owner"), false));
    sandbox.kube.delete("ConfigMap", "owner");

    sandbox.appctl(&format!("{DELETE} --collateral=keep")).fails().stderr_has("configmap/strangers");

    sandbox.kube.assert_alive("ConfigMap", "strangers");
}

#[test]
fn collateral_that_appears_during_an_earlier_wave_stops_the_next() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", held(config_map("slow")) + config_map("owner"));
    let mut run = sandbox.appctl(DELETE).spawn();
    run.wait_for("ongoing: delete configmap/slow");

    sandbox.kube.create_by_hand(config_map("strangers").owned_by(&sandbox.kube.get("ConfigMap", "owner"), false));
    sandbox.kube.clear_finalizers("ConfigMap", "slow");

    run.finish().exits_with(1).stderr_has("configmap/strangers");
    sandbox.kube.assert_alive("ConfigMap", "owner");
}

#[test]
fn a_claim_that_becomes_a_dependent_at_the_prompt_is_not_destroyed_unseen() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("owner"));
    let mut run = sandbox.appctl("delete -a app").spawn_until_prompt();
    sandbox.kube.create(claim("data").owned_by(&sandbox.kube.get("ConfigMap", "owner"), true));

    run.answer("y");

    run.finish().exits_with(1).stderr_has("persistentvolumeclaim/data");
    sandbox.kube.assert_alive("PersistentVolumeClaim", "data");
}

#[test]
fn a_second_look_follows_owners_through_dependents_that_have_not_changed() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("owner"));
    let child = sandbox.kube.create(config_map("child").owned_by(&sandbox.kube.get("ConfigMap", "owner"), true));
    let mut run = sandbox.appctl("delete -a app").spawn_until_prompt();
    sandbox.kube.create(claim("data").owned_by(&child, true));

    run.answer("y");

    run.finish().exits_with(1).stderr_has("persistentvolumeclaim/data");
    sandbox.kube.assert_alive("ConfigMap", "owner");
    sandbox.kube.assert_alive("PersistentVolumeClaim", "data");
}

#[test]
fn the_operator_stays_until_a_dependent_of_its_configuration_is_finalized() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", deployment("operator") + config_map("settings"));
    sandbox.kube.create(held(secret("child", "x")).owned_by(&sandbox.kube.get("ConfigMap", "settings"), true));

    let mut run = sandbox.appctl(DELETE).spawn();
    run.wait_for("ongoing: delete secret/child");
    sandbox.kube.assert_alive("Deployment", "operator");

    sandbox.kube.clear_finalizers("Secret", "child");
    run.finish().exits_with(0);
}

#[test]
fn a_dependent_with_owners_in_two_waves_holds_up_neither() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", held(config_map("early")) + rbac("Role", "late"));
    let owners =
        [reference(&sandbox.kube.get("ConfigMap", "early"), true), reference(&sandbox.kube.get("Role", "late"), false)];
    sandbox.kube.create(secret("shared", "x").with(json!({"metadata": {"ownerReferences": owners}})));

    sandbox.delete_app("app", "--force-finalizers-after 0s --wait-timeout 10s");

    sandbox.kube.assert_gone("Secret", "shared");
}

#[test]
fn a_volume_with_a_finalizer_does_not_wait_in_vain_for_its_claim() {
    let sandbox = Sandbox::new();
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": claim_spec()["accessModes"], "hostPath": {"path": "/data"}, "storageClassName": "$NS"});
    let bound = claim("data").with_spec(json!({"volumeName": "$NS", "storageClassName": "$NS"}));
    sandbox.deploy("app", held(object("v1", "PersistentVolume", "$NS").with_spec(spec)) + bound);

    sandbox.delete_app("app", "--force-finalizers-after 0s --wait-timeout 20s");

    sandbox.kube.assert_gone("PersistentVolume", "$NS");
}

#[test]
fn an_object_of_the_input_outlives_the_pruned_object_that_owned_it() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("maker"));
    let uid = sandbox.kube.create(config_map("made").owned_by(&sandbox.kube.get("ConfigMap", "maker"), true))["metadata"]["uid"].clone();

    sandbox.deploy_with(config_map("made"), "--adopt").succeeds();

    sandbox.kube.assert_gone("ConfigMap", "maker");
    let made = sandbox.kube.get("ConfigMap", "made");
    assert_eq!((&made["metadata"]["uid"], made["metadata"].get("ownerReferences")), (&uid, None));
}

#[test]
fn an_instance_is_pruned_although_the_same_deploy_retires_its_version() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", widget_crd() + widget("old"));
    let versions = [crd_version("v1", false, false), crd_version("v2", true, true)];

    sandbox.deploy("shop", widget_crd().with_spec(json!({"versions": versions})));

    sandbox.kubectl("get widgets.v2.$NS.example.com -o name").succeeds().never_mentions("old");
}

#[test]
fn without_waiting_the_record_stays_while_a_member_does() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", held(config_map("slow")));

    sandbox.appctl(&format!("{DELETE} --wait=false")).fails().stderr_has("configmap/slow");
    assert!(sandbox.record("app").is_some());

    sandbox.kube.clear_finalizers("ConfigMap", "slow");
    sandbox.delete_app("app", "--wait=false");
    assert!(sandbox.record("app").is_none());
}

#[test]
fn collateral_that_appears_while_an_external_object_is_awaited_stops_the_prune() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("owner"));
    let mut run = sandbox.deploy_with(config_map("awaited").kapp("exists", ""), "").spawn();
    run.wait_for("ongoing: reconcile configmap/awaited");

    sandbox.kube.create_by_hand(config_map("strangers").owned_by(&sandbox.kube.get("ConfigMap", "owner"), false));
    sandbox.kube.create(config_map("awaited"));

    run.finish().exits_with(1).stderr_has("configmap/strangers");
    sandbox.kube.assert_alive("ConfigMap", "owner");
}
