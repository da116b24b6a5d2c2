//! Errors and help are short, and say what may have been meant.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::deploy_manifests::job;
use crate::support::manifests::{Manifest, config_map};

fn many() -> Manifest {
    (0..40).map(|number| config_map(&format!("map-{number}"))).collect()
}

#[test]
fn an_immutable_field_is_named_without_its_value() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", job("seed", "example/app:1"));

    let failure = sandbox.deploy_with(job("seed", "example/app:2"), "").fails();
    assert!(failure.stderr.len() < 300, "{failure}");
    failure.has_line_with(&["shop.yaml", "job/seed", "spec.template: field is immutable", "fallback-on-replace"]);
}

#[test]
fn repeats_are_said_once() {
    let sandbox = Sandbox::new();
    let failure = sandbox.deploy_with(many().with(json!({"dta": {"a": "b"}})), "").fails().mentions(&[
        "shop.yaml",
        "map-0",
        "30 more",
    ]);
    assert_eq!(failure.stderr.matches("--validate").count(), 1, "{failure}");
}

#[test]
fn an_ownership_error_suggests_the_name_and_the_narrow_override_once() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", many());
    let flag = "--dangerous-ownership-override-allowed-apps shop";

    let failure = sandbox.appctl("deploy -a shpo -f shop.yaml -y").fails();
    assert_eq!(["Did you mean app 'shop'", flag].map(|text| failure.stderr.matches(text).count()), [1, 1], "{failure}");
    assert!(failure.stderr.lines().count() < 20, "{failure}");
    sandbox.appctl("deploy -a cart -f shop.yaml -y").fails().never_mentions("Did you mean");
    sandbox.appctl(&format!("deploy -a cart -f shop.yaml -y {flag}")).succeeds();
}

#[test]
fn an_absent_app_is_success_and_names_what_may_have_been_meant() {
    let sandbox = Sandbox::new();
    let other = sandbox.neighbour();
    let name = format!("basket-{}", sandbox.namespace);
    sandbox.deploy("checkout", config_map("a"));
    other.deploy(&name, config_map("a"));
    let labels =
        json!({"metadata": {"labels": {"owner": "helm", "name": "mailer", "version": "1", "status": "deployed"}}});
    sandbox.kube.create(config_map("sh.helm.release.v1.mailer.v1").with(labels));

    sandbox.appctl("delete -a chekout -y").succeeds().mentions(&["does not exist", "app 'checkout'"]);
    sandbox.appctl(&format!("delete -a {name} -y")).succeeds().has_line_with(&["did you mean", &other.namespace]);
    sandbox.appctl("delete -a mailer -y").succeeds().stdout_has("helm:mailer");
    sandbox.appctl("delete -a unrelated -y").succeeds().never_mentions("did you mean");
    sandbox.appctl("inspect -a chekout").fails().stderr_has("app 'checkout'");
    sandbox.kube.assert_alive("ConfigMap", "a");
}

#[test]
fn a_delete_by_label_says_what_it_left_and_why() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("member").labelled("team", "$NS"));
    sandbox.kube.create(config_map("stranger").labelled("team", "$NS"));

    let outcome = sandbox.appctl("delete -a label:team=$NS -y").succeeds();
    outcome
        .has_line_with(&["configmap/member", "app 'shop'"])
        .has_line_with(&["configmap/stranger", "--apply-ignored"]);
    assert_eq!(sandbox.kube.plain_config_maps(), ["member", "stranger"]);
}

#[test]
fn two_apps_are_an_error_and_an_unknown_command_gets_a_useful_guess() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("a"));

    sandbox.appctl("delete -a cart --app=shop -y").fails().mentions(&["'cart'", "'shop'"]);
    sandbox.appctl("inspect -a shop -ashop").succeeds();
    sandbox.appctl("status -a shop").fails().stderr_has("did you mean 'inspect' or 'why'?");
    sandbox.appctl("delte").fails().stderr_has("did you mean 'delete'?");
}

#[test]
fn help_leads_with_examples_and_the_usual_flags() {
    let sandbox = Sandbox::new();
    let help = sandbox.appctl("deploy --help").succeeds().prints_in_order("Examples:", "-a, --app");
    assert!(help.stdout.lines().count() < 90, "{help}");
    help.prints_in_order("--diff-run", "--diff-mask")
        .stdout_has("appctl help deploy")
        .never_mentions("Hide Secret values");
    sandbox.appctl("help deploy").succeeds().stdout_has("Hide Secret values");
}
