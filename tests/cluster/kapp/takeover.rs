//! An app that kapp deployed goes on working.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::checks::APP_LABEL;
use crate::support::kapp_sample::{self, V1, V2, relocated};
use crate::support::lookups::stored_spec;
use crate::support::manifests::{config_map, service, yaml};

/// A sandbox that holds the sample app, and the value of the app's label.
fn deployed_by_kapp() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    let label_value = kapp_sample::install(&sandbox);
    (sandbox, label_value)
}

#[test]
fn the_same_input_is_no_change_and_writes_no_member() {
    let (sandbox, _) = deployed_by_kapp();
    let members = || {
        [("ConfigMap", "keepsake"), ("Secret", "login"), ("Service", "web"), ("Deployment", "web")]
            .map(|(kind, name)| sandbox.kube.get(kind, name))
    };
    let before = members();

    sandbox.assert_up_to_date(relocated(V1));
    sandbox.deploy("shop", relocated(V1));

    assert_eq!(members(), before);
    sandbox.appctl("history -a shop").succeeds().has_line_with(&["1", "succeeded", "no changes"]);
}

#[test]
fn list_label_and_history_read_what_kapp_stored() {
    let (sandbox, label_value) = deployed_by_kapp();

    let apps = sandbox.appctl("list --json").succeeds();
    assert_eq!([apps.column("name"), apps.column("last_change_successful")], [["shop"], ["true"]]);
    assert_eq!(sandbox.appctl("label -a shop").succeeds().stdout, format!("{APP_LABEL}={label_value}"));
    assert_eq!(sandbox.appctl("app-change list -a shop --json").succeeds().column("name"), ["shop-change-cdw8m"]);
}

#[test]
fn the_next_version_updates_prunes_and_drops_fields_as_kapp_would() {
    let (sandbox, label_value) = deployed_by_kapp();

    let preview = sandbox.diff(relocated(V2), "--diff-line-numbers=false");
    assert!(preview.changed_lines().contains(&"- spare: goes in v2".into()), "{preview}");
    preview.never_mentions("kapp.k14s.io/original");
    sandbox.deploy("shop", relocated(V2)).stdout_has("1 create, 1 delete, 3 update");

    assert_eq!(sandbox.kube.data("keepsake"), json!({"note": "stays"}));
    assert_eq!(sandbox.kube.password("login"), "example-two");
    assert_eq!(sandbox.kube.plain_config_maps(), ["keepsake", "settings-ver-1", "settings-ver-2"]);
    assert!(!sandbox.kube.exists("ClusterRole", "$NS-reader"));
    assert_eq!(sandbox.kube.spec("Deployment", "web")["selector"]["matchLabels"][APP_LABEL], label_value);
    sandbox.assert_up_to_date(relocated(V2));
}

#[test]
fn the_record_keeps_its_name_label_and_history() {
    let (sandbox, label_value) = deployed_by_kapp();

    sandbox.deploy("shop", relocated(V2));

    assert!(sandbox.record("shop").is_none());
    assert_eq!(stored_spec(&sandbox.kube.get("ConfigMap", "shop"))["labelValue"], label_value);
    assert_eq!(sandbox.kube.history().len(), 2);
}

#[test]
fn an_update_beside_the_pod_template_restarts_nothing_and_keeps_autoscaled_replicas() {
    let (sandbox, _) = deployed_by_kapp();
    sandbox.kube.patch_as("autoscaler", "Deployment", "web", json!({"spec": {"replicas": 2}}));
    let state =
        || (sandbox.kube.spec("Deployment", "web"), sandbox.kube.spec("Service", "web"), sandbox.kube.await_pods(2));
    let before = state();
    let relabelled = relocated(V1).replace("  name: web\n", "  name: web\n  labels: {tier: front}\n");

    sandbox.deploy("shop", relabelled).stdout_has("2 update").never_mentions("restarts Pods");

    assert_eq!(sandbox.kube.labels("Deployment", "web")["tier"], "front");
    assert_eq!(state(), before);
}

#[test]
fn a_deployment_can_switch_to_the_recreate_strategy() {
    let (sandbox, _) = deployed_by_kapp();

    sandbox.deploy("shop", relocated(V1).replace("  template:\n", "  strategy: {type: Recreate}\n  template:\n"));

    assert_eq!(sandbox.kube.spec("Deployment", "web")["strategy"], json!({"type": "Recreate"}));
}

#[test]
fn the_copy_that_kapp_made_of_a_secret_is_never_shown_and_goes_at_the_first_update() {
    let (sandbox, _) = deployed_by_kapp();
    let renamed_key = relocated(V1).replace("password: example-one", "token: example-two");

    sandbox.appctl("inspect -a shop --raw").succeeds().never_mentions("example-one");
    sandbox.appctl("delete -a shop --diff-run -c").succeeds().never_mentions("example-one");
    sandbox.deploy_with(renamed_key, "-c --diff-context=-1").succeeds().never_mentions("example-one");

    let stored = sandbox.kube.get("Secret", "login");
    assert!(stored["data"]["password"].is_null() && stored["data"]["token"].is_string(), "{stored}");
    assert!(!stored["metadata"].to_string().contains("kapp.k14s.io/original"), "{stored}");
}

#[test]
fn a_new_service_in_kapps_app_is_narrowed_as_kapp_would() {
    let (sandbox, label_value) = deployed_by_kapp();
    let second = service("second").with_spec(json!({"selector": {"app": null, "run": "web"}}));

    sandbox.deploy("shop", yaml(&relocated(V1)) + second);

    assert_eq!(sandbox.kube.spec("Service", "second")["selector"], json!({"run": "web", APP_LABEL: label_value}));
}

#[test]
fn a_kind_that_kapp_forgot_to_record_is_pruned_at_the_first_deploy() {
    let (sandbox, _) = deployed_by_kapp();
    let mut spec = stored_spec(&sandbox.kube.get("ConfigMap", "shop"));
    spec["usedGKs"] = json!([{"Group": "", "Kind": "ConfigMap"}]);
    sandbox.kube.patch("ConfigMap", "shop", json!({"data": {"spec": spec.to_string()}}));

    sandbox.deploy("shop", config_map("settings"));

    assert!(!sandbox.kube.exists("Secret", "login") && !sandbox.kube.exists("ClusterRole", "$NS-reader"));
}

#[test]
fn history_is_found_by_name_in_an_app_from_an_early_kapp() {
    let (sandbox, _) = deployed_by_kapp();
    sandbox.kube.patch("ConfigMap", "shop", json!({"metadata": {"annotations": null}}));
    let unlabelled = json!({"metadata": {"labels": {"kapp.k14s.io/app-change-app-label": null}}});
    sandbox.kube.patch("ConfigMap", "shop-change-cdw8m", unlabelled);

    assert_eq!(sandbox.appctl("app-change list -a shop --json").succeeds().column("name"), ["shop-change-cdw8m"]);
}

#[test]
fn the_variable_for_long_record_names_keeps_the_app_whole() {
    let (sandbox, label_value) = deployed_by_kapp();

    sandbox.deploy_with(relocated(V2), "").env("KAPP_FQ_CONFIGMAP_NAMES", "True").succeeds();

    assert_eq!(sandbox.appctl("list --json").succeeds().column("name"), ["shop"]);
    sandbox.appctl("label -a shop").succeeds().stdout_has(&label_value);
}

#[test]
fn delete_leaves_only_the_orphan() {
    let (sandbox, label_value) = deployed_by_kapp();

    sandbox.appctl("delete -a shop -y").succeeds();

    assert_eq!(sandbox.kube.labelled(&format!("{APP_LABEL}={label_value}")), [""; 0]);
    assert_eq!(sandbox.kube.names("ConfigMap"), ["keepsake", "kube-root-ca.crt"]);
    assert_eq!(sandbox.kube.labels("ConfigMap", "keepsake")["kapp.k14s.io/orphaned"], "");
}
