//! `app-group` plans the whole group before it writes.

use std::fs;

use crate::support::Sandbox;
use crate::support::client::{items, text};
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{WIDGET, claim, config_map, namespace, widget, widget_crd};
use crate::support::storage::CLAIM;

const DEPLOY: &str = "app-group deploy -g shop -d apps -y";

fn sandbox_with_claim_in_a() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("apps/a/app.yaml", config_map("a"));
    sandbox.write("apps/a/data.yaml", claim("data") + namespace("$NS-own"));
    sandbox.write("apps/b/app.yaml", config_map("b"));
    sandbox.appctl(DEPLOY).succeeds();
    sandbox
}

#[test]
fn an_object_that_moves_between_folders_keeps_its_uid() {
    let sandbox = sandbox_with_claim_in_a();
    let uid = sandbox.kube.uid(CLAIM, "data");

    for (from, to) in [("a/data.yaml", "b/data.yaml"), ("b/data.yaml", "a/data.yaml"), ("a", "c")] {
        fs::rename(sandbox.path("apps").join(from), sandbox.path("apps").join(to)).unwrap();
        sandbox.appctl(DEPLOY).arg("--diff-run").succeeds();
        sandbox.appctl(DEPLOY).succeeds();
        assert_eq!(sandbox.kube.uid(CLAIM, "data"), uid);
        sandbox.appctl(&format!("{DEPLOY} --diff-run --diff-exit-status")).run().exits_with(2);
    }

    sandbox.delete_app("shop-c", "");
    sandbox.kube.assert_gone(CLAIM, "data");
    sandbox.kube.assert_gone("Namespace", "$NS-own");
}

#[test]
fn a_fault_in_a_later_folder_stops_the_run_before_any_write() {
    let sandbox = sandbox_with_claim_in_a();
    sandbox.write("apps/0/app.yaml", config_map("first"));

    sandbox.write("apps/b/app.yaml", config_map("Bad_Name"));
    sandbox.appctl_without_writes(DEPLOY).exits_with(1).stderr_has("Bad_Name");
    sandbox.write("apps/b/app.yaml", config_map("b") + claim("data"));
    sandbox.appctl_without_writes(DEPLOY).exits_with(1).stderr_has("also in the input of app shop-a");
    sandbox.write("apps/b/app.yaml", config_map("b"));
    fs::remove_file(sandbox.path("apps/a/data.yaml")).unwrap();
    sandbox.appctl_without_writes(DEPLOY).exits_with(1).stderr_has("--delete-volumes");
}

#[test]
fn a_folder_may_count_on_an_earlier_one_and_each_plan_has_its_digest() {
    let sandbox = Sandbox::new();
    sandbox.write("apps/a/app.yaml", namespace("$NS-own") + widget_crd());
    sandbox.write("apps/b/app.yaml", widget("one") + config_map("inside").in_namespace("$NS-own"));
    let preview = sandbox.appctl(&format!("{DEPLOY} --diff-run -o json")).succeeds().json();
    let digests: Vec<&str> = items(&preview["plans"]).iter().map(|plan| text(&plan["digest"])).collect();

    sandbox.appctl_without_writes(&format!("{DEPLOY} --expect-plan {}", digests[0])).exits_with(1);
    sandbox.appctl(&format!("{DEPLOY} --expect-plan {}", digests.join(","))).succeeds();

    sandbox.kube.assert_alive(WIDGET, "one");
}

#[test]
fn the_delete_of_an_app_whose_folder_is_gone_is_a_prune() {
    let sandbox = sandbox_with_claim_in_a();
    fs::remove_dir_all(sandbox.path("apps/a")).unwrap();

    sandbox.appctl_without_writes(DEPLOY).exits_with(1).stderr_has("--delete-volumes");

    sandbox.appctl(DEPLOY).arg("--delete-volumes").succeeds();
    sandbox.kube.assert_gone(CLAIM, "data");
}

#[test]
fn a_delete_counts_on_the_deletes_before_it() {
    let sandbox = Sandbox::new();
    sandbox.write("apps/infra/app.yaml", namespace("$NS-own"));
    sandbox.appctl(DEPLOY).succeeds();
    sandbox.write("apps/app/app.yaml", config_map("inside").in_namespace("$NS-own"));
    sandbox.appctl(DEPLOY).succeeds();

    sandbox.appctl("app-group delete -g shop -y").succeeds();

    sandbox.kube.assert_gone("Namespace", "$NS-own");
}

#[test]
fn a_folder_may_need_a_kind_that_an_earlier_ones_operator_installs() {
    let sandbox = Sandbox::new();
    sandbox.write("apps/a/app.yaml", config_map("installed").kapp("exists", ""));
    sandbox.write("apps/b/app.yaml", widget("one"));

    let mut run = sandbox.appctl(DEPLOY).spawn();
    run.wait_for("doesn't exist");
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    sandbox.kube.create(config_map("installed"));

    run.finish().exits_with(0);
    sandbox.kube.assert_alive(WIDGET, "one");
}

#[test]
fn a_reviewed_rename_of_a_folder_keeps_the_current_version() {
    let sandbox = Sandbox::new();
    for value in ["1", "2"] {
        sandbox.write("apps/a/app.yaml", setting("settings", value).kapp("versioned", ""));
        sandbox.appctl(DEPLOY).succeeds();
    }
    let uid = sandbox.kube.uid("ConfigMap", "settings-ver-2");
    fs::rename(sandbox.path("apps/a"), sandbox.path("apps/b")).unwrap();
    let preview = sandbox.appctl(&format!("{DEPLOY} --diff-run -o json")).succeeds().json();
    let digests: Vec<&str> = items(&preview["plans"]).iter().map(|plan| text(&plan["digest"])).collect();

    sandbox.appctl(&format!("{DEPLOY} --expect-plan {}", digests.join(","))).succeeds();

    assert_eq!(sandbox.kube.plain_config_maps(), ["settings-ver-2"]);
    assert_eq!(sandbox.kube.uid("ConfigMap", "settings-ver-2"), uid);
}
