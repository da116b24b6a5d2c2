//! Objects that exist already are taken only when the user says so, and without a restart.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::control_plane::program;
use crate::support::deploy_manifests::{config_map_of, setting};
use crate::support::manifests::{config_map, deployment, service, workload};

const OVERRIDE: &str = "--dangerous-override-ownership-of-existing-resources";

#[test]
fn an_object_that_belongs_to_no_app_is_refused_without_adopt() {
    let sandbox = Sandbox::new();
    let before = sandbox.kube.create(setting("settings", "theirs"));

    sandbox.deploy_with(setting("settings", "ours") + config_map("new"), "").fails().mentions(&["settings", "--adopt"]);

    assert_eq!(sandbox.kube.get("ConfigMap", "settings"), before);
    assert_eq!(sandbox.kube.plain_config_maps(), ["settings"]);
    assert!(sandbox.record("shop").is_none());
}

#[test]
fn an_adopted_object_is_shown_as_such_and_becomes_a_member_even_if_it_is_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(config_map("settings"));

    sandbox.deploy_with(config_map("settings"), "--adopt").succeeds().has_line_with(&["settings", "adopt"]);

    sandbox.assert_up_to_date(config_map("settings"));
    sandbox.appctl("delete -a shop -y").succeeds();
    sandbox.assert_nothing_deployed();
}

#[test]
fn adopting_from_kubectl_restarts_nothing_and_drops_what_the_manifest_drops() {
    let sandbox = Sandbox::new();
    sandbox.write("old.yaml", deployment("web") + config_map_of("settings", json!({"kept": "1", "dropped": "2"})));
    sandbox.kubectl("apply --validate=false -f old.yaml").succeeds();
    sandbox.kube.patch_as("autoscaler", "Deployment", "web", json!({"spec": {"replicas": 2}}));
    let (template, pods) = (sandbox.kube.pod_template("web"), sandbox.kube.await_pods(2));

    let input = deployment("web") + config_map_of("settings", json!({"kept": "1"}));
    let adopted = sandbox.deploy_with(&input, "--adopt -c --diff-line-numbers=false").succeeds();

    adopted.has_line_with(&["- ", "dropped"]).never_mentions("restarts Pods");
    assert_eq!(sandbox.kube.data("settings"), json!({"kept": "1"}));
    assert_eq!((sandbox.kube.pod_template("web"), sandbox.kube.names("Pod")), (template, pods));
    assert_eq!(sandbox.kube.spec("Deployment", "web")["replicas"], 2);
    sandbox.assert_up_to_date(&input);
}

#[test]
fn adopting_what_helm_has_forgotten_restarts_nothing() {
    let sandbox = Sandbox::new();
    let helm = |args| sandbox.command(program("helm").expect("helm is installed"), args).succeeds();
    sandbox.write("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    sandbox.write("chart/templates/all.yaml", deployment("web") + service("web") + config_map("settings"));
    helm("install shop ./chart --disable-openapi-validation");
    let (template, pods) = (sandbox.kube.pod_template("web"), sandbox.kube.await_pods(1));
    let rendered = helm("template shop ./chart").stdout;
    sandbox.kube.delete("Secret", "sh.helm.release.v1.shop.v1");

    sandbox.deploy_with(&rendered, "").fails().mentions(&["--adopt"]);
    sandbox.deploy_with(&rendered, "--adopt").succeeds().never_mentions("restarts Pods");

    assert_eq!((sandbox.kube.pod_template("web"), sandbox.kube.names("Pod")), (template, pods));
    assert_eq!(sandbox.kube.spec("Service", "web")["selector"], json!({"app": "web"}));
    sandbox.assert_up_to_date(&rendered);

    sandbox.deploy("shop", rendered.replace("example/app:1", "example/app:2"));
    assert_eq!(sandbox.kube.pod_template("web")["spec"]["containers"][0]["image"], "example/app:2");
    sandbox.appctl("delete -a shop -y").succeeds();
    assert!(sandbox.kube.list("Pod").is_empty());
}

#[test]
fn another_apps_member_is_refused_even_with_adopt() {
    let sandbox = Sandbox::new();
    sandbox.deploy("rival", setting("settings", "theirs"));

    sandbox
        .deploy_with(setting("settings", "ours"), "--adopt")
        .fails()
        .mentions(&["settings", "--dangerous-ownership-override-allowed-apps rival"]);

    assert_eq!(sandbox.kube.data("settings")["key"], "theirs");
}

#[test]
fn the_override_moves_members_between_apps_without_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.deploy("rival", deployment("web"));
    sandbox.kube.create(config_map("unowned"));
    let (template, pods) = (sandbox.kube.pod_template("web"), sandbox.kube.names("Pod"));

    let input = deployment("web") + config_map("unowned");
    sandbox.deploy_with(&input, OVERRIDE).succeeds().mentions(&["rival"]).has_line_with(&["unowned", "adopt"]);
    sandbox.appctl("delete -a rival -y").succeeds();

    assert_eq!((sandbox.kube.pod_template("web"), sandbox.kube.names("Pod")), (template, pods));
    sandbox.assert_up_to_date(&input);
}

#[test]
fn a_record_can_never_be_taken() {
    let sandbox = Sandbox::new();
    sandbox.deploy("rival", config_map("settings"));
    let record = sandbox.record("rival");

    sandbox.deploy_with(config_map("rival.apps.k14s.io"), OVERRIDE).fails().mentions(&["rival.apps.k14s.io"]);

    assert_eq!(sandbox.record("rival"), record);
}

#[test]
fn an_object_that_a_stranger_creates_during_the_prompt_is_not_overwritten() {
    let sandbox = Sandbox::new();
    let mut run = sandbox.appctl_on(setting("settings", "ours"), "deploy").spawn_until_prompt();
    let strangers = sandbox.kube.create(setting("settings", "theirs"));

    run.answer("y");

    run.finish().exits_with(1).stderr_has("settings");
    assert_eq!(sandbox.kube.get("ConfigMap", "settings"), strangers);
}

#[test]
fn a_member_that_another_app_takes_during_the_prompt_is_not_updated() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web"));
    let mut run = sandbox.appctl_on(workload("Deployment", "web", "example/app:2"), "deploy").spawn_until_prompt();
    sandbox.write("rival.yaml", deployment("web"));
    sandbox.appctl("deploy -a rival -f rival.yaml -y").arg(OVERRIDE).succeeds();

    run.answer("y");

    run.finish().exits_with(1).stderr_has("web");
    assert_eq!(sandbox.kube.pod_template("web")["spec"]["containers"][0]["image"], "example/app:1");
}
