//! What appctl stores is what kapp expects to find.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::checks::APP_LABEL;
use crate::support::client::text;
use crate::support::deploy_manifests::rbac;
use crate::support::deploying::gate;
use crate::support::kapp_sample::{V1, V2, association, relocated};
use crate::support::lookups::stored_spec;
use crate::support::manifests::{config_map, deployment};

fn record_spec(sandbox: &Sandbox) -> Value {
    stored_spec(&sandbox.record("shop").expect("the app has a record"))
}

#[test]
fn the_record_has_kapps_label_annotation_and_spec() {
    let sandbox = Sandbox::new();

    sandbox.deploy("shop", relocated(V1));

    let (record, spec) = (sandbox.record("shop").unwrap(), record_spec(&sandbox));
    assert_eq!(record["metadata"]["labels"]["kapp.k14s.io/is-app"], "");
    assert_eq!(record["metadata"]["annotations"]["kapp.k14s.io/app-changes-use-app-label"], "");
    assert_eq!(record["data"].as_object().map(serde_json::Map::len), Some(1), "kapp drops other keys");
    assert_eq!(spec["labelKey"], APP_LABEL);
    assert!(text(&spec["labelValue"]).parse::<u64>().is_ok(), "{spec}");
    let group_version = |group| json!({"Group": group, "Version": "v1"});
    assert_eq!(spec["usedGVs"], json!(["apps", "rbac.authorization.k8s.io", ""].map(group_version)));
    let kinds = [
        ("", "ConfigMap"),
        ("", "Secret"),
        ("", "Service"),
        ("apps", "Deployment"),
        ("rbac.authorization.k8s.io", "ClusterRole"),
    ];
    assert_eq!(spec["usedGKs"], json!(kinds.map(|(group, kind)| json!({"Group": group, "Kind": kind}))));
}

#[test]
fn a_history_entry_has_kapps_labels_and_is_the_records_last_change() {
    let sandbox = Sandbox::new();

    sandbox.deploy("shop", relocated(V1));

    let (spec, history) = (record_spec(&sandbox), sandbox.kube.history());
    let [entry] = &history[..] else { panic!("expected one entry: {history:?}") };
    assert_eq!(entry["metadata"]["name"], spec["lastChangeName"]);
    assert!(text(&spec["lastChangeName"]).starts_with("shop-change-"), "{spec}");
    assert_eq!(entry["metadata"]["labels"]["kapp.k14s.io/app-change-app"], "shop");
    assert_eq!(entry["metadata"]["labels"]["kapp.k14s.io/app-change-app-label"], spec["labelValue"]);
    let change = stored_spec(entry);
    assert_eq!(change, spec["lastChange"]);
    assert_eq!(change["successful"], true);
    assert_eq!(change["namespaces"], json!(["(cluster)", sandbox.namespace]));
    let time = |field: &str| text(&change[field]).parse::<Timestamp>().unwrap();
    assert!(time("startedAt") <= time("finishedAt"), "{change}");
}

#[test]
fn a_running_deploy_is_recorded_as_unfinished_with_its_kinds() {
    let sandbox = Sandbox::new();

    let run = sandbox.deploy_until_gate(gate(), "");

    let spec = record_spec(&sandbox);
    assert_eq!(spec["lastChange"]["finishedAt"], "0001-01-01T00:00:00Z");
    assert!(spec["lastChange"]["successful"].is_null(), "{spec}");
    assert_eq!(spec["usedGKs"], json!([{"Group": "", "Kind": "Service"}]));
    sandbox.open_gate(run);
}

#[test]
fn a_kind_is_forgotten_once_it_has_been_pruned() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", relocated(V1));

    sandbox.deploy("shop", relocated(V2));

    assert!(!record_spec(&sandbox)["usedGKs"].to_string().contains("ClusterRole"));
}

#[test]
fn members_have_kapps_labels_and_identity_but_no_copy_of_themselves() {
    let sandbox = Sandbox::new();
    let versioned = config_map("settings").kapp("versioned", "");

    sandbox.deploy("shop", deployment("web") + rbac("ClusterRole", "$NS") + versioned);

    for (kind, name, key, api_version) in [
        ("Deployment", "web", "$NS/apps/Deployment/web", "apps/v1"),
        ("ClusterRole", "$NS", "/rbac.authorization.k8s.io/ClusterRole/$NS", "rbac.authorization.k8s.io/v1"),
        ("ConfigMap", "settings-ver-1", "$NS//ConfigMap/settings-ver-1", "v1"),
    ] {
        let key = sandbox.kube.expand(key);
        let (labels, annotations) = (sandbox.kube.labels(kind, name), sandbox.kube.annotations(kind, name));
        assert_eq!(labels[APP_LABEL], record_spec(&sandbox)["labelValue"]);
        assert_eq!(labels["kapp.k14s.io/association"], association(key.trim_end_matches("-ver-1")));
        assert_eq!(annotations["kapp.k14s.io/identity"], format!("v1;{key};{api_version}"));
        assert!(!annotations.to_string().contains("kapp.k14s.io/original"), "{annotations}");
    }
}

#[test]
fn a_config_map_may_have_the_name_of_its_app() {
    let sandbox = Sandbox::new();

    sandbox.deploy("shop", config_map("shop"));

    assert_eq!(sandbox.kube.data("shop"), json!({"key": "value"}));
    sandbox.assert_up_to_date(config_map("shop"));
    sandbox.appctl("delete -a shop -y").succeeds();
    sandbox.assert_nothing_deployed();
}

#[test]
fn the_records_spec_can_be_written_to_a_file() {
    let sandbox = Sandbox::new();

    sandbox.deploy_with(config_map("settings"), "--app-metadata-file-output spec.json").succeeds();

    let written: Value = serde_json::from_slice(&std::fs::read(sandbox.path("spec.json")).unwrap()).unwrap();
    assert_eq!(written["labelValue"], record_spec(&sandbox)["labelValue"]);
    assert_eq!(written["usedGKs"], json!([{"Group": "", "Kind": "ConfigMap"}]));
}
