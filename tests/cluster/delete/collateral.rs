//! What a delete, prune or replace would destroy besides the app is refused until the user chooses.

use serde_json::json;

use super::{OWN, namespace_app, own_namespace};
use crate::support::Sandbox;
use crate::support::checks::objects_in;
use crate::support::manifests::{
    CRD, Manifest, WIDGET, WIDGET_CRD, config_map, namespace, object, secret, service_account, widget, widget_crd, yaml,
};

/// `app` owns a CRD, the Widget `ours` and a ConfigMap. Someone else made the Widget `theirs`.
fn crd_with_a_strangers_instance(crd: Manifest) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", crd + widget("ours") + config_map("settings"));
    sandbox.kube.create(widget("theirs"));
    sandbox
}

/// `app` owns a Namespace, in which someone else made the ConfigMap `theirs`.
fn namespace_with_a_strangers_object(app: Manifest) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", app);
    own_namespace(&sandbox).create(config_map("theirs"));
    sandbox
}

/// Someone else's ConfigMap `theirs` lists the member `owner` as an owner, but not as its controller.
fn member_that_owns_a_strangers_object() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", service_account("owner") + config_map("settings"));
    sandbox.kube.create_by_hand(config_map("theirs").owned_by(&sandbox.kube.get("ServiceAccount", "owner"), false));
    sandbox
}

#[test]
fn a_strangers_instance_of_the_apps_crd_is_refused_with_a_command_for_each_choice() {
    let sandbox = crd_with_a_strangers_instance(widget_crd());

    for flags in ["-y", "-y --collateral=refuse", "--diff-run"] {
        sandbox
            .appctl_without_writes(&format!("delete -a app {flags}"))
            .exits_with(1)
            .mentions(&["theirs"])
            .has_line_with(&["appctl delete", "-a app", "--collateral=keep"])
            .has_line_with(&["appctl delete", "-a app", "--collateral=delete"]);
    }
}

#[test]
fn keep_releases_the_crd_and_deletes_the_rest() {
    let sandbox = crd_with_a_strangers_instance(widget_crd());

    sandbox.delete_app("app", "--collateral=keep");

    sandbox.kube.assert_released(CRD, WIDGET_CRD);
    assert_eq!(sandbox.kube.names(WIDGET), ["theirs"]);
    sandbox.kube.assert_gone("ConfigMap", "settings");
}

#[test]
fn delete_shows_the_strangers_instance_and_takes_it_with_the_crd() {
    let sandbox = crd_with_a_strangers_instance(widget_crd());
    assert_eq!(objects_in(&sandbox.delete_plan("app", "--collateral=delete")["collateral"]), ["Widget/theirs"]);

    sandbox.delete_app("app", "--collateral=delete").stdout_has("theirs");

    sandbox.kube.assert_gone(CRD, WIDGET_CRD);
}

#[test]
fn a_strangers_object_in_the_apps_namespace_is_refused_until_its_deletion_is_chosen() {
    let sandbox = namespace_with_a_strangers_object(namespace_app());

    sandbox.appctl_without_writes("delete -a app -y").exits_with(1).mentions(&["theirs"]);

    sandbox.delete_app("app", "--collateral=delete");
    sandbox.kube.assert_gone("Namespace", OWN);
}

#[test]
fn an_annotation_chooses_to_keep_for_good() {
    let sandbox = namespace_with_a_strangers_object(
        namespace(OWN).annotated("appctl/collateral", "keep") + config_map("inside").in_namespace(OWN),
    );

    sandbox.delete_app("app", "");

    sandbox.kube.assert_released("Namespace", OWN);
    own_namespace(&sandbox).assert_alive("ConfigMap", "theirs");
    own_namespace(&sandbox).assert_gone("ConfigMap", "inside");
}

#[test]
fn an_annotation_chooses_to_delete_for_good() {
    let sandbox = crd_with_a_strangers_instance(widget_crd().annotated("appctl/collateral", "delete"));

    sandbox.delete_app("app", "").stdout_has("theirs");

    sandbox.kube.assert_gone(CRD, WIDGET_CRD);
}

#[test]
fn a_mistyped_annotation_is_an_error() {
    let sandbox = crd_with_a_strangers_instance(widget_crd());
    sandbox.kube.patch(CRD, WIDGET_CRD, json!({"metadata": {"annotations": {"appctl/collateral": "kepe"}}}));

    sandbox.appctl_without_writes("delete -a app -y --collateral=delete").exits_with(1).stderr_has("kepe");
}

#[test]
fn events_leases_and_what_every_namespace_holds_are_expendable() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app());
    let event = object("v1", "Event", "something-happened").with(json!({"involvedObject": {"namespace": "$NS"}}));
    let lease = object("coordination.k8s.io/v1", "Lease", "leader");
    own_namespace(&sandbox).create(event + lease + config_map("istio-ca-root-cert"));

    assert_eq!(objects_in(&sandbox.delete_plan("app", "")["collateral"]), [""; 0]);
}

#[test]
fn the_config_of_the_last_deploy_can_declare_more_objects_expendable() {
    let config = yaml(
        "apiVersion: kapp.k14s.io/v1alpha1
kind: Config
expendableResources:
- resourceMatchers:
  - apiVersionKindMatcher: {apiVersion: v1, kind: ConfigMap}",
    );
    let sandbox = namespace_with_a_strangers_object(namespace_app() + config);
    own_namespace(&sandbox).create(secret("precious", "hunter2"));

    let refused = sandbox.appctl("delete -a app --diff-run -o json").fails().json();
    assert_eq!(objects_in(&refused["collateral"]), ["Secret/precious"]);

    own_namespace(&sandbox).delete("Secret", "precious");
    sandbox.appctl("delete -a app --diff-run").succeeds();
}

#[test]
fn collateral_that_appears_while_the_prompt_is_open_is_not_destroyed() {
    // Approval covers what the plan showed, not whatever comes later.
    for choice in ["refuse", "delete"] {
        let sandbox = Sandbox::new();
        sandbox.deploy("app", namespace_app());
        let mut delete = sandbox.appctl(&format!("delete -a app --collateral={choice}")).spawn_until_prompt();

        own_namespace(&sandbox).create(config_map("latecomer"));
        delete.answer("y");

        delete.finish().exits_with(1).mentions(&["latecomer"]);
        sandbox.kube.assert_alive("Namespace", OWN);
        assert!(sandbox.record("app").is_some());
    }
}

#[test]
fn an_instance_that_appears_during_the_delete_keeps_its_crd() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd() + widget("ours"));
    let delete = sandbox.appctl_held_by(WIDGET, "ours", "delete -a app -y");

    sandbox.kube.create(widget("latecomer"));
    sandbox.kube.clear_finalizers(WIDGET, "ours");

    delete.finish().exits_with(1).mentions(&["latecomer"]);
    sandbox.kube.assert_alive(WIDGET, "latecomer");
}

#[test]
fn another_apps_members_need_the_ownership_override_as_well() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd());
    sandbox.deploy("other", widget("theirs"));
    let flag = "--dangerous-override-ownership-of-existing-resources";

    sandbox.appctl_without_writes("delete -a app -y --collateral=delete").exits_with(1).mentions(&["theirs", flag]);

    sandbox.delete_app("app", &format!("--collateral=delete {flag}"));
    sandbox.kube.assert_gone(CRD, WIDGET_CRD);
}

#[test]
fn a_namespace_whose_contents_cannot_be_listed_is_not_taken_for_empty() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app());
    let user =
        sandbox.user_with_cluster_role("[{apiGroups: [''], resources: [namespaces, configmaps, pods], verbs: ['*']}]");

    sandbox.appctl_as(&user, "delete -a app -y").fails().mentions(&["--collateral"]);

    assert_eq!(sandbox.writes_by(&user), [""; 0]);
}

#[test]
fn an_object_that_merely_lists_a_member_as_an_owner_is_refused_until_its_deletion_is_chosen() {
    let sandbox = member_that_owns_a_strangers_object();

    sandbox.appctl_without_writes("delete -a app -y").exits_with(1).mentions(&["theirs"]);

    sandbox.delete_app("app", "--collateral=delete");
    sandbox.kube.assert_gone("ConfigMap", "theirs");
}

#[test]
fn keep_releases_the_owner_of_a_strangers_object() {
    let sandbox = member_that_owns_a_strangers_object();

    sandbox.delete_app("app", "--collateral=keep");

    sandbox.kube.assert_released("ServiceAccount", "owner");
    sandbox.kube.assert_alive("ConfigMap", "theirs");
    sandbox.kube.assert_gone("ConfigMap", "settings");
}

#[test]
fn a_prune_is_guarded_like_a_delete() {
    let sandbox = crd_with_a_strangers_instance(widget_crd());
    sandbox.write("app.yaml", config_map("settings"));

    sandbox.appctl_without_writes("deploy -a app -f app.yaml -y").exits_with(1).mentions(&["theirs"]);

    sandbox.appctl("deploy -a app -f app.yaml -y --collateral=keep").succeeds();
    assert_eq!(sandbox.kube.names(WIDGET), ["theirs"]);
}

#[test]
fn a_replace_is_guarded_like_a_delete() {
    let sandbox = member_that_owns_a_strangers_object();
    let replaced = service_account("owner").annotated("kapp.k14s.io/update-strategy", "always-replace");
    sandbox.write("app.yaml", replaced + config_map("settings"));

    sandbox.appctl_without_writes("deploy -a app -f app.yaml -y").exits_with(1).mentions(&["theirs"]);
}

#[test]
fn a_namespace_that_leaves_the_input_stays_while_members_are_wanted_in_it() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app());

    sandbox.deploy("app", config_map("inside").in_namespace(OWN));

    sandbox.kube.assert_alive("Namespace", OWN);
    own_namespace(&sandbox).assert_alive("ConfigMap", "inside");
}

#[test]
fn a_member_that_is_filtered_out_keeps_its_namespace() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app());

    sandbox.appctl("delete -a app -y --filter-kind Namespace --collateral=delete").succeeds();

    sandbox.kube.assert_alive("Namespace", OWN);
    own_namespace(&sandbox).assert_alive("ConfigMap", "inside");
}
