//! `app-group` deploys one app for each folder.

use std::fs;

use crate::support::Sandbox;
use crate::support::manifests::config_map;

const DEPLOY: &str = "app-group deploy -g shop -d apps -y";

/// A sandbox with the group `shop` of the folders `cart` and `web`, beside the app `shop-unrelated`.
fn sandbox_with_group() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop-unrelated", config_map("unrelated"));
    sandbox.write("apps/cart/app.yaml", config_map("cart"));
    sandbox.write("apps/web/app.yaml", config_map("web"));
    sandbox.write("apps/README.md", "Not an app.");
    sandbox.appctl(DEPLOY).succeeds();
    sandbox
}

#[test]
fn each_folder_becomes_an_app_whose_record_names_the_group() {
    let sandbox = sandbox_with_group();

    sandbox.appctl(DEPLOY).succeeds();

    let in_group = sandbox.appctl("list --json --filter-labels kapp.k14s.io/app-group=shop").succeeds();
    assert_eq!(in_group.column("name"), ["shop-cart", "shop-web"]);
    assert_eq!(sandbox.kube.plain_config_maps(), ["cart", "unrelated", "web"]);
}

#[test]
fn an_app_whose_folder_is_gone_is_deleted_but_not_by_a_preview() {
    let sandbox = sandbox_with_group();
    fs::remove_dir_all(sandbox.path("apps/cart")).unwrap();

    sandbox.appctl(DEPLOY).arg("--diff-run").succeeds().mentions(&["cart"]);
    assert!(sandbox.kube.exists("ConfigMap", "cart"));

    sandbox.appctl(&format!("{DEPLOY} --delete-wait-timeout 1m --delete-apply-concurrency 2")).succeeds();
    assert_eq!(sandbox.kube.plain_config_maps(), ["unrelated", "web"]);
    assert!(sandbox.record("shop-cart").is_none());
}

#[test]
fn a_folder_that_cannot_be_read_deletes_nothing() {
    let sandbox = sandbox_with_group();

    sandbox.appctl("app-group deploy -g shop -d mistyped -y").fails().stderr_has("mistyped");

    assert_eq!(sandbox.kube.plain_config_maps(), ["cart", "unrelated", "web"]);
}

#[test]
fn delete_removes_the_apps_of_the_group_and_no_others() {
    let sandbox = sandbox_with_group();

    sandbox.appctl("app-group delete -g shop -y").succeeds();

    assert_eq!(sandbox.appctl("list --json").succeeds().column("name"), ["shop-unrelated"]);
    assert_eq!(sandbox.kube.plain_config_maps(), ["unrelated"]);
}
