//! `appctl/protect`, and the marks of other tools.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{config_map, deployment, namespace, object};

const PROTECT: &str = "appctl/protect";
const EVERY_FLAG: &str =
    "--delete-volumes --collateral=delete --dangerous-override-ownership-of-existing-resources --apply-ignored";

fn protect(sandbox: &Sandbox, name: &str) {
    sandbox.kube.patch("ConfigMap", name, json!({"metadata": {"annotations": {PROTECT: "true"}}}));
}

#[test]
fn a_protected_member_stays_until_its_annotation_is_removed() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", (config_map("settings") + deployment("web")).annotated(PROTECT, "true"));
    let replaced = setting("settings", "new").kapp("update-strategy", "always-replace");

    sandbox.refuses(config_map("other"), EVERY_FLAG).mentions(&[PROTECT, "configmap/settings"]);
    sandbox.refuses(replaced + deployment("web"), EVERY_FLAG).stderr_has(PROTECT);
    sandbox.appctl_without_writes(&format!("delete -a shop -y {EVERY_FLAG}")).exits_with(1).stderr_has(PROTECT);

    // The Deployment's ReplicaSet keeps its copy of the annotation.
    sandbox.deploy("shop", config_map("settings") + deployment("web"));
    sandbox.delete_app("shop", "");
    sandbox.kube.assert_gone("Deployment", "web");
}

#[test]
fn no_cascade_takes_a_protected_object() {
    let sandbox = Sandbox::new();
    sandbox.deploy("owner", config_map("owner"));
    sandbox.deploy("space", namespace("$NS-own"));
    sandbox.deploy("record", config_map("plain"));
    sandbox
        .kube
        .create(config_map("child").owned_by(&sandbox.kube.get("ConfigMap", "owner"), true).annotated(PROTECT, "true"));
    sandbox
        .kube
        .create(object("coordination.k8s.io/v1", "Lease", "leader").in_namespace("$NS-own").annotated(PROTECT, "true"));
    protect(&sandbox, "record.apps.k14s.io");

    for (app, named) in [("owner", "configmap/child"), ("space", "lease/leader"), ("record", "record.apps.k14s.io")] {
        sandbox
            .appctl_without_writes(&format!("delete -a {app} -y {EVERY_FLAG}"))
            .exits_with(1)
            .stderr_has(PROTECT)
            .stderr_has(named);
    }
}

#[test]
fn a_mark_that_is_added_during_the_prompt_counts() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("owner"));
    sandbox.kube.create(config_map("child").owned_by(&sandbox.kube.get("ConfigMap", "owner"), true));
    sandbox.confirm_after("delete -a shop", || protect(&sandbox, "child")).exits_with(1);
    sandbox.kube.assert_alive("ConfigMap", "owner");

    sandbox.deploy("other", config_map("settings"));
    let keep = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    sandbox.confirm_after("delete -a other", || drop(sandbox.kube.patch("ConfigMap", "settings", keep))).exits_with(1);
    sandbox.kube.assert_alive("ConfigMap", "settings");
}

#[test]
fn the_mark_of_another_tool_releases_the_object_in_its_scope() {
    let sandbox = Sandbox::new();
    let argo = |name, option| config_map(name).annotated("argocd.argoproj.io/sync-options", option);
    let helm = |name| config_map(name).annotated("helm.sh/resource-policy", "keep");
    let staying = || argo("deleted", "Prune=false") + argo("undeleted", "Replace=true, Delete=false");
    let leaving = helm("helm")
        + helm("overruled").kapp("delete-strategy", "")
        + argo("unpruned", "Prune=false")
        + argo("pruned", "Delete=false");
    sandbox.deploy("shop", staying() + leaving);

    sandbox.deploy("shop", staying()).has_line_with(&["configmap/helm", "helm.sh/resource-policy: keep"]);
    sandbox.delete_app("shop", "").has_line_with(&["configmap/undeleted", "Delete=false"]);

    assert_eq!(sandbox.kube.plain_config_maps(), ["helm", "undeleted", "unpruned"]);
    sandbox.kube.assert_released("ConfigMap", "helm");
}

#[test]
fn a_misspelt_annotation_gets_a_warning() {
    let sandbox = Sandbox::new();
    let input = config_map("settings").kapp("delete-stratgy", "orphan").annotated("appctl/protected", "true");

    sandbox.deploy("shop", input).has_line_with(&["delete-stratgy", "kapp.k14s.io/delete-strategy?"]);

    sandbox.appctl("delete -a shop --diff-run").succeeds().has_line_with(&["appctl/protected", "appctl/protect?"]);
}

#[test]
fn protection_outlives_an_adoption_and_a_rename() {
    let sandbox = Sandbox::new();
    sandbox.write("applied.yaml", config_map("settings").annotated(PROTECT, "true"));
    sandbox.kubectl("apply -f applied.yaml").succeeds();
    sandbox.deploy_with(setting("settings", "new"), "--adopt").succeeds();
    sandbox.appctl_without_writes("delete -a shop -y").exits_with(1).stderr_has("configmap/settings");

    sandbox.deploy("old", config_map("plain"));
    protect(&sandbox, "old.apps.k14s.io");
    sandbox.appctl("rename -a old --new-name new -y").succeeds();
    sandbox.appctl_without_writes("delete -a new -y").exits_with(1).stderr_has(PROTECT);
}
