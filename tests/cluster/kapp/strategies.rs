//! The annotations that decide whether and how an object is written.

use jiff::Timestamp;
use serde_json::json;

use crate::support::checks::APP_LABEL;
use crate::support::client::text;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{config_map, object};
use crate::support::{Sandbox, eventually};

#[test]
fn a_create_strategy_takes_an_object_that_exists_or_appears_during_the_prompt() {
    for strategy in ["fallback-on-update", "fallback-on-update-or-noop"] {
        let sandbox = Sandbox::new();
        sandbox.kube.create(setting("early", "theirs"));
        let input = (setting("early", "ours") + setting("late", "ours")).kapp("create-strategy", strategy);
        let mut run = sandbox.appctl_on(&input, "deploy").spawn_until_prompt();
        sandbox.kube.create(setting("late", "theirs"));

        run.answer("y");

        run.finish().exits_with(0);
        assert_eq!(sandbox.kube.data("late")["key"], "ours");
        sandbox.assert_up_to_date(&input);
    }
}

#[test]
fn always_replace_replaces_on_any_change_and_only_then() {
    let sandbox = Sandbox::new();
    let version = |value| setting("settings", value).kapp("update-strategy", "always-replace");
    sandbox.deploy("shop", version("old"));
    let uid = sandbox.kube.uid("ConfigMap", "settings");
    sandbox.assert_up_to_date(version("old"));

    let replaced = sandbox.deploy_with(version("new"), "--json").succeeds();

    assert_eq!(replaced.column("op_strategy"), ["always replace"]);
    assert_ne!(sandbox.kube.uid("ConfigMap", "settings"), uid);
    assert_eq!(sandbox.kube.data("settings")["key"], "new");
}

#[test]
fn skip_shows_an_update_without_writing_it() {
    let sandbox = Sandbox::new();
    let version = |value| setting("settings", value).kapp("update-strategy", "skip");
    sandbox.deploy("shop", version("old"));

    let skipped = sandbox.deploy_with(version("new"), "--json").succeeds();

    assert_eq!([skipped.operations(), skipped.column("op_strategy")], [["update settings"], ["skip"]]);
    assert_eq!(sandbox.kube.data("settings")["key"], "old");
}

#[test]
fn the_default_update_strategy_applies_where_there_is_no_annotation() {
    let sandbox = Sandbox::new();
    let version = |value| setting("plain", value) + setting("own", value).kapp("update-strategy", "always-replace");
    sandbox.deploy("shop", version("old"));

    sandbox.deploy_with(version("new"), "--apply-default-update-strategy skip").succeeds();

    assert_eq!(sandbox.kube.data("plain")["key"], "old");
    assert_eq!(sandbox.kube.data("own")["key"], "new");
}

#[test]
fn an_annotation_with_a_bad_value_is_an_error_that_names_it() {
    let sandbox = Sandbox::new();

    for (annotation, value) in [
        ("create-strategy", "whatever"),
        ("update-strategy", "whatever"),
        ("delete-strategy", "whatever"),
        ("nonce", "whatever"),
        ("renew-duration", "whatever"),
        ("num-versions", "0"),
        ("change-group", "two words"),
        ("change-rule", "upsert behind upserting group"),
    ] {
        let input = config_map("settings").kapp("versioned", "").kapp(annotation, value);
        sandbox.deploy_with(input, "").fails().stderr_has("settings").stderr_has(annotation);
    }

    sandbox.assert_nothing_deployed();
}

#[test]
fn delete_reads_the_strategy_from_the_live_object() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("keepsake"));
    let orphan = json!({"metadata": {"annotations": {"kapp.k14s.io/delete-strategy": "orphan"}}});
    sandbox.kube.patch("ConfigMap", "keepsake", orphan);

    sandbox.appctl("delete -a shop -y").succeeds();

    assert_eq!(sandbox.kube.plain_config_maps(), ["keepsake"]);
}

#[test]
fn owned_for_deletion_makes_a_labelled_object_go_with_delete_but_not_with_a_prune() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("member"));
    let label = sandbox.kube.labels("ConfigMap", "member")[APP_LABEL].take();
    let strays = config_map("marked").kapp("owned-for-deletion", "") + config_map("unmarked");
    sandbox.kube.create(strays.labelled(APP_LABEL, text(&label)));

    sandbox.assert_up_to_date(config_map("member"));
    sandbox.appctl("delete -a shop -y").succeeds();

    assert_eq!(sandbox.kube.plain_config_maps(), ["unmarked"]);
}

#[test]
fn a_nonce_makes_every_deploy_an_update() {
    let sandbox = Sandbox::new();
    let deploy_and_read_nonce = || {
        sandbox.deploy("shop", config_map("settings").kapp("nonce", ""));
        text(&sandbox.kube.annotations("ConfigMap", "settings")["kapp.k14s.io/nonce"]).parse::<u64>().unwrap()
    };

    let (first, second) = (deploy_and_read_nonce(), deploy_and_read_nonce());

    assert!(first < second);
}

#[test]
fn renew_duration_forces_an_update_only_once_it_has_passed() {
    let sandbox = Sandbox::new();
    let renewed = |duration| config_map("settings").kapp("renew-duration", duration);
    let stamp = || sandbox.kube.annotations("ConfigMap", "settings")["kapp.k14s.io/last-renewed-time"].take();
    sandbox.deploy("shop", renewed("1h"));
    sandbox.assert_up_to_date(renewed("1h"));
    assert!(stamp().is_null());

    eventually("a deploy renews the object", || {
        sandbox.deploy("shop", renewed("1s"));
        stamp().is_string()
    });

    assert!(text(&stamp()).parse::<Timestamp>().is_ok());
    sandbox.deploy("shop", renewed("1h"));
    sandbox.assert_up_to_date(renewed("1h"));
}

#[test]
fn an_object_that_must_exist_is_awaited_but_never_written_or_deleted() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.deploy_with(setting("theirs", "ignored").kapp("exists", ""), "").spawn();
    run.wait_for("---- applying");
    assert!(!sandbox.kube.exists("ConfigMap", "theirs"));

    let created = sandbox.kube.create(config_map("theirs"));

    run.finish().exits_with(0).stdout_has("1 exists");
    sandbox.appctl("delete -a shop -y").succeeds();
    assert_eq!(sandbox.kube.get("ConfigMap", "theirs"), created);
}

#[test]
fn an_object_that_must_exist_and_never_does_fails_at_the_apply_timeout() {
    let sandbox = Sandbox::new();

    let awaited = object("v1", "ConfigMap", "theirs").kapp("exists", "");
    sandbox.deploy_with(awaited, "--apply-timeout 1s").fails().stderr_has("theirs");
}

#[test]
fn exists_and_noop_may_name_another_apps_member() {
    let sandbox = Sandbox::new();
    sandbox.deploy("rival", config_map("theirs"));
    let before = sandbox.kube.get("ConfigMap", "theirs");

    for annotation in ["exists", "noop"] {
        sandbox.deploy("shop", setting("theirs", "ignored").kapp(annotation, ""));
        assert_eq!(sandbox.kube.get("ConfigMap", "theirs"), before);
    }
}

#[test]
fn noop_neither_writes_nor_prunes_but_a_member_still_goes_with_the_app() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("member", "old"));

    sandbox.deploy("shop", (setting("member", "new") + config_map("absent")).kapp("noop", ""));
    assert_eq!(sandbox.kube.plain_config_maps(), ["member"]);
    assert_eq!(sandbox.kube.data("member")["key"], "old");

    sandbox.appctl("delete -a shop -y").succeeds();
    sandbox.assert_nothing_deployed();
}

#[test]
fn disable_original_costs_nothing_since_no_copy_is_needed_to_drop_a_field() {
    let sandbox = Sandbox::new();
    let input = config_map("settings").kapp("disable-original", "");
    sandbox.deploy("shop", input.clone().labelled("dropped", "soon"));

    sandbox.deploy("shop", &input);

    assert!(sandbox.kube.labels("ConfigMap", "settings")["dropped"].is_null());
    sandbox.assert_up_to_date(&input);
}

#[test]
fn an_image_pull_secret_keeps_what_secretgen_put_in_it_unless_that_rule_is_disabled() {
    const PLACEHOLDER: &str = "e30=";
    const FILLED: &str = "eyJhdXRocyI6e319";
    let sandbox = Sandbox::new();
    let pull_secret = object("v1", "Secret", "pull")
        .annotated("secretgen.carvel.dev/image-pull-secret", "")
        .with(json!({"type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": PLACEHOLDER}}));
    sandbox.deploy("shop", &pull_secret);
    sandbox.kube.patch_as("secretgen", "Secret", "pull", json!({"data": {".dockerconfigjson": FILLED}}));
    sandbox.assert_up_to_date(&pull_secret);

    sandbox.deploy("shop", pull_secret.kapp("disable-default-secretgen-rebase-rules", ""));

    assert_eq!(sandbox.kube.get("Secret", "pull")["data"][".dockerconfigjson"], PLACEHOLDER);
}
