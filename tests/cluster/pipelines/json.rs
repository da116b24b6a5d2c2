//! `-o json` prints one typed document on stdout.

use serde_json::{Value, json};

use crate::support::checks::objects_in;
use crate::support::client::{items, text};
use crate::support::deploy_manifests::{job, setting};
use crate::support::manifests::{config_map, deployment};
use crate::support::{Outcome, Sandbox};

#[track_caller]
fn document(outcome: &Outcome) -> Value {
    let document = outcome.json();
    assert!(document["apiVersion"] == "appctl/v1" && document["kind"].is_string(), "{outcome}");
    document
}

#[test]
fn each_report_has_a_kind_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));

    for (command, kind) in [
        ("list", "AppList"),
        ("inspect -a shop", "Inspection"),
        ("why -a shop", "Diagnosis"),
        ("app-change list -a shop", "History"),
        ("diff -a shop -f shop.yaml", "Plan"),
        ("deploy -a shop -f shop.yaml --diff-run", "Plan"),
        ("delete -a shop --diff-run", "Plan"),
    ] {
        let outcome = sandbox.appctl(&format!("{command} -o json")).succeeds();
        assert_eq!(document(&outcome)["kind"], kind, "{outcome}");
    }
}

#[test]
fn every_other_command_prints_one_document_too() {
    let sandbox = Sandbox::new();
    sandbox.write("shop.yaml", config_map("settings"));
    sandbox.write("group/one/app.yaml", config_map("one"));
    sandbox.write("group/two/app.yaml", config_map("two"));

    for command in [
        "deploy -a shop -f shop.yaml -y -c",
        "label -a shop",
        "logs -a shop",
        "app-change garbage-collect -a shop -y",
        "rename -a shop --new-name store -y",
        "delete -a store -y",
        "delete -a absent -y",
        "app-group deploy -g group -d group -y",
        "app-group delete -g group -y",
        "deploy-config",
        "version",
    ] {
        let outcome = sandbox.appctl(&format!("{command} -o json")).succeeds();
        assert!(document(&outcome)["error"].is_null(), "{outcome}");
    }
}

#[test]
fn a_plan_lists_its_changes_with_their_diffs() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("updated", "old") + config_map("deleted") + config_map("orphaned").orphaned());

    let plan = document(&sandbox.diff(setting("updated", "new") + config_map("created"), "-o json"));

    assert!(!text(&plan["digest"]).is_empty());
    let change = |name: &str| items(&plan["changes"]).iter().find(|change| change["object"]["name"] == name).cloned();
    let [created, updated, deleted, orphaned] =
        ["created", "updated", "deleted", "orphaned"].map(|name| change(name).unwrap_or_default());
    assert_eq!(
        [&created, &updated, &deleted, &orphaned].map(|it| &it["action"]),
        ["create", "update", "delete", "orphan"]
    );
    let identity = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": sandbox.namespace, "name": "updated"});
    assert_eq!(updated["object"], identity);
    assert!(updated["diff"].to_string().contains("key: new"), "{updated}");
}

#[test]
fn a_refused_plan_lists_dependents_and_collateral_beside_the_error() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web"));
    sandbox.kube.create_by_hand(config_map("strangers").owned_by(&sandbox.kube.get("Deployment", "web"), false));

    let plan = document(&sandbox.appctl("delete -a shop --diff-run -o json").fails());

    assert_eq!(objects_in(&plan["changes"]), ["Deployment/web"]);
    assert!(objects_in(&plan["dependents"]).contains(&format!("Pod/{}", sandbox.kube.names("Pod")[0])), "{plan}");
    assert_eq!(objects_in(&plan["collateral"]), ["ConfigMap/strangers"]);
    assert!(plan["error"]["code"].is_string(), "{plan}");
}

#[test]
fn a_failure_at_any_stage_is_one_document_with_a_code_and_a_message() {
    let sandbox = Sandbox::new();

    for (outcome, cause) in [
        (sandbox.appctl("deploy -a shop -f absent.yaml -y -o json").fails(), "absent.yaml"),
        (sandbox.appctl("inspect -a absent -o json").fails(), "absent"),
        (sandbox.deploy_with(config_map("Bad_Name"), "-o json").fails(), "Bad_Name"),
        (sandbox.appctl_on(config_map("settings"), "deploy -o json").fails(), "-y"),
        (sandbox.deploy_with(job("doomed", "example/broken:1"), "-o json").fails(), "doomed"),
    ] {
        let error = &document(&outcome)["error"];
        assert!(error["code"].is_string() && text(&error["message"]).contains(cause), "{outcome}");
    }
}

#[test]
fn an_exit_status_that_reports_changes_is_no_error() {
    let sandbox = Sandbox::new();

    let outcome = sandbox.appctl_on(config_map("settings"), "diff --diff-exit-status -o json").run().exits_with(3);

    assert!(document(&outcome)["error"].is_null(), "{outcome}");
}
