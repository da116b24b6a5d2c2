//! A rollback is a deploy of a stored revision.

use serde_json::json;

use super::failing;
use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::deploy_manifests::{deployment_with, setting};
use crate::support::manifests::{
    ALL_RIGHTS, CRD, WIDGET, WIDGET_CRD, claim, config_map, crd_version, secret, widget, widget_crd,
};
use crate::support::storage::{CLAIM, volume};

#[test]
fn history_says_who_did_what_and_why() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_role(ALL_RIGHTS);
    sandbox.deploy("shop", setting("a", "1") + secret("login", "first-password"));
    sandbox.deploy("shop", secret("login", "first-password") + setting("a", "1"));
    sandbox.write("shop.yaml", setting("a", "2") + secret("login", "second-password"));
    sandbox.appctl_as(&user, "deploy -a shop -f shop.yaml -y --message").arg("fix \u{1b}[2J it").succeeds();

    let history = sandbox.appctl("history -a shop").succeeds().never_mentions("\u{1b}");
    history.has_line_with(&["2", &user.name, "succeeded", "update configmap/a", "fix "]);
    assert_eq!(sandbox.outcomes(), ["1 succeeded", "2 succeeded"]);
    let second = sandbox.appctl("history -a shop --revision 2").succeeds().has_line_with(&["+", "key: \"2\""]);
    second.has_line_with(&["+", "password: <-- value not shown"]).never_mentions("c2Vjb25k");
    sandbox.appctl("history -a shop --revision 1").succeeds().has_line_with(&["+", "key: \"1\""]);
    sandbox.appctl("history -a shop --revision 7").fails().stderr_has("choose one of 1, 2");
    assert_eq!(sandbox.kube.history().len(), 2);
}

#[test]
fn it_returns_to_the_last_success_however_many_deploys_have_failed() {
    let sandbox = Sandbox::new();
    let good = || setting("a", "2") + config_map("pruned");
    sandbox.deploy("shop", setting("a", "1"));
    sandbox.deploy("shop", good());
    for value in ["3", "4"] {
        sandbox.deploy_with(setting("a", value) + failing(), "--prune=before").fails();
    }

    sandbox.roll_back("").succeeds().stdout_has("revision 2");

    sandbox.assert_up_to_date(good());
    assert_eq!(sandbox.outcomes(), ["1 succeeded", "2 succeeded", "3 failed", "4 failed", "5 succeeded"]);
    sandbox.roll_back("--to 1").succeeds();
    sandbox.assert_up_to_date(setting("a", "1"));
}

#[test]
fn it_has_the_preview_the_prompt_and_the_digest_of_a_deploy() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1"));
    sandbox.roll_back("").fails().stderr_has("no earlier successful revision");
    sandbox.deploy("shop", setting("a", "2"));

    let plan = sandbox.appctl_without_writes("rollback -a shop --diff-run -o json").exits_with(0).json();
    sandbox.appctl("rollback -a shop").stdin("n\n").fails();
    sandbox.roll_back("--expect-plan sha256:other").fails();
    assert_eq!(sandbox.kube.data("a")["key"], "2");

    sandbox.roll_back(&format!("--expect-plan {}", text(&plan["digest"]))).succeeds();
    assert_eq!((&plan["rollbackTo"], &sandbox.kube.data("a")["key"]), (&json!(1), &json!("1")));
}

#[test]
fn a_rollback_that_was_interrupted_keeps_its_target() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1"));
    sandbox.deploy("shop", setting("a", "2") + config_map("held"));
    let mut run = sandbox.appctl_held_by("ConfigMap", "held", "rollback -a shop -y");
    run.signal(libc::SIGINT);
    run.finish().exits_with(130);
    sandbox.kube.clear_finalizers("ConfigMap", "held");

    sandbox.roll_back("").succeeds();

    sandbox.assert_up_to_date(setting("a", "1"));
    assert_eq!(sandbox.outcomes()[2..], ["3 interrupted", "4 succeeded"]);
}

#[test]
fn versioned_objects_go_back_with_their_references() {
    let sandbox = Sandbox::new();
    let app = |value: &str| {
        let from = json!({"envFrom": [{"configMapRef": {"name": "a"}}, {"secretRef": {"name": "login"}}]});
        (setting("a", value) + secret("login", value)).kapp("versioned", "") + deployment_with("web", from)
    };
    ["1", "2", "3"].iter().for_each(|value| drop(sandbox.deploy("shop", app(value))));

    sandbox.roll_back("--to 1").succeeds();

    sandbox.assert_up_to_date(app("1"));
    assert_eq!(sandbox.kube.password("login-ver-4"), "1");
    sandbox.appctl("drift -a shop --diff-exit-status").run().exits_with(2);
}

#[test]
fn a_newer_claim_needs_consent_or_can_be_left() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1"));
    sandbox.deploy("shop", setting("a", "2") + claim("data"));

    sandbox.roll_back("").fails().mentions(&["--delete-volumes", "--except persistentvolumeclaim/data"]);
    sandbox.roll_back("--except persistentvolumeclaim/data").succeeds();

    sandbox.assert_up_to_date(setting("a", "1") + claim("data"));
}

#[test]
fn what_cannot_go_back_is_found_first_and_can_be_left_out() {
    let sandbox = Sandbox::new();
    let sized = |size: &str| {
        claim("data").with_spec(json!({"storageClassName": "$NS", "resources": {"requests": {"storage": size}}}))
    };
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "$NS"}, "provisioner": "example.com/none", "allowVolumeExpansion": true});
    sandbox.kube.create(class);
    sandbox.kube.create(volume("Retain", "data").with_spec(json!({"storageClassName": "$NS"})));
    sandbox.deploy("shop", setting("a", "1") + sized("1Gi") + widget_crd());
    sandbox.kube.await_bound("data");
    let versions = json!({"versions": [crd_version("v1", true, false), crd_version("v2", true, true)]});
    sandbox.deploy("shop", setting("a", "2") + sized("2Gi") + widget_crd().with_spec(versions));

    let refusal = sandbox.appctl_without_writes("rollback -a shop -y").exits_with(1);
    refusal.mentions(&[
        "--except persistentvolumeclaim/data",
        "storedVersions",
        "--except customresourcedefinition/widgets",
    ]);

    sandbox.roll_back(&format!("--except {CLAIM}/data,{CRD}/{WIDGET_CRD}")).succeeds();
    assert_eq!(sandbox.kube.data("a")["key"], "1");
}

#[test]
fn an_api_that_is_gone_can_be_left_out() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    sandbox.deploy("shop", setting("a", "1") + widget("one"));
    sandbox.deploy("shop", setting("a", "2"));
    sandbox.kube.delete(CRD, WIDGET_CRD);
    crate::support::eventually("the kind is gone", || {
        !sandbox.kubectl("api-resources").run().stdout.contains(&sandbox.namespace)
    });

    sandbox.roll_back("").fails().mentions(&["revision 1", "--except widget/one"]);
    sandbox.roll_back("--except widget/one").succeeds();

    assert_eq!(sandbox.kube.data("a")["key"], "1");
}

#[test]
fn a_failed_deploy_is_rolled_back_and_keeps_new_data_and_what_it_adopted() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1") + secret("login", "old"));
    sandbox.kube.create(config_map("theirs"));
    let bad = setting("a", "2")
        + secret("login", "new")
        + claim("data")
        + config_map("theirs")
        + config_map("new")
        + failing();

    let outcome = sandbox.deploy_with(bad, "--rollback-on-failure --adopt --delete-volumes").fails();

    outcome.stderr_has("pod/failing").stderr_has("Rolled back to revision 1");
    assert_eq!(sandbox.kube.plain_config_maps(), ["a", "theirs"]);
    assert_eq!((sandbox.kube.password("login"), sandbox.lock("shop")), ("old".into(), None));
    sandbox.kube.assert_alive(CLAIM, "data");
    assert_eq!(sandbox.outcomes(), ["1 succeeded", "2 failed", "3 succeeded"]);
}

#[test]
fn a_timeout_is_rolled_back_too_and_a_first_deploy_is_left_as_it_is() {
    let sandbox = Sandbox::new();
    let web = |image: &str| deployment_with("web", json!({"image": image}));

    sandbox
        .deploy_with(web("example/broken:1"), "--rollback-on-failure --wait-timeout 1s")
        .fails()
        .stderr_has("left as it is");
    assert_eq!(sandbox.lock("shop"), None);
    sandbox.deploy("shop", web("example/app:1"));
    sandbox
        .deploy_with(web("example/broken:2"), "--rollback-on-failure --wait-timeout 8s")
        .fails()
        .mentions(&["Timed out", "Rolled back"]);

    sandbox.assert_up_to_date(web("example/app:1"));
}

#[test]
fn a_failure_is_not_rolled_back_over_a_change_that_kept_no_revision() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1"));
    sandbox.deploy_with(setting("a", "1") + config_map("later"), "--revisions-max-to-keep 0").succeeds();

    for _ in 0..2 {
        let bad = setting("a", "2") + config_map("later") + failing();
        sandbox.deploy_with(bad, "--rollback-on-failure").fails().has_line_with(&["left as it is", "out of date"]);
        sandbox.kube.assert_alive("ConfigMap", "later");
    }
    sandbox.roll_back("--diff-run").succeeds().stdout_has("revision 1 is out of date");
}

#[test]
fn the_rollback_of_a_filtered_deploy_keeps_to_its_filter() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1") + setting("b", "1"));
    sandbox.kube.patch("ConfigMap", "b", json!({"data": {"key": "by hand"}}));

    let bad = setting("a", "2") + setting("b", "1") + failing();
    sandbox.deploy_with(bad, "--rollback-on-failure --filter-name a,failing").fails().stderr_has("Rolled back");
    assert_eq!([sandbox.kube.data("a"), sandbox.kube.data("b")], [json!({"key": "1"}), json!({"key": "by hand"})]);
}

#[test]
fn a_patch_after_a_failure_does_not_make_that_a_success() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "1"));
    sandbox.deploy_with(setting("a", "bad") + failing(), "").fails();
    sandbox.deploy_with(config_map("b"), "--patch").succeeds();

    sandbox.roll_back("--to 3").succeeds();
    sandbox.assert_up_to_date(setting("a", "1") + config_map("b"));
}

#[test]
fn a_named_target_that_failed_is_not_the_next_default() {
    let sandbox = Sandbox::new();
    sandbox.deploy_with(setting("a", "1") + failing(), "").fails();
    sandbox.deploy("shop", setting("a", "2"));
    sandbox.roll_back("--to 1").fails();

    sandbox.roll_back("--except cm/a").fails().stderr_has("names no object");
    sandbox.roll_back("").succeeds();
    sandbox.assert_up_to_date(setting("a", "2"));
}
