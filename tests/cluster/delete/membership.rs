//! A delete takes members and their dependents, and nothing that merely looks like them.

use super::{OWN, namespace_app, own_namespace};
use crate::support::Sandbox;
use crate::support::checks::objects_in;
use crate::support::manifests::{WIDGET, config_map, deployment, secret, widget, widget_crd};

#[test]
fn members_that_vanish_or_are_replaced_while_the_prompt_is_open_count_as_gone() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("vanishes") + config_map("replaced") + config_map("untouched"));
    let mut delete = sandbox.appctl("delete -a app").spawn_until_prompt();

    sandbox.kube.delete("ConfigMap", "vanishes");
    sandbox.kube.delete("ConfigMap", "replaced");
    let stranger = sandbox.kube.create(config_map("replaced"));
    delete.answer("y");

    delete.finish().exits_with(0);
    assert_eq!(sandbox.kube.get("ConfigMap", "replaced"), stranger);
    sandbox.kube.assert_gone("ConfigMap", "untouched");
}

#[test]
fn a_wait_ends_when_a_stranger_reuses_the_name() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("reused"));
    let mut delete = sandbox.appctl_held_by("ConfigMap", "reused", "delete -a app -y");

    delete.while_stopped(|| {
        sandbox.kube.clear_finalizers("ConfigMap", "reused");
        sandbox.kube.create(config_map("reused"));
    });

    delete.finish().exits_with(0);
    sandbox.kube.assert_alive("ConfigMap", "reused");
}

#[test]
fn a_copy_of_a_members_labels_and_annotations_is_neither_deleted_nor_awaited() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("original"));
    let copy = sandbox.kube.create(config_map("copy").marked_like(&sandbox.kube.get("ConfigMap", "original")));

    sandbox.delete_app("app", "");

    sandbox.kube.assert_gone("ConfigMap", "original");
    assert_eq!(sandbox.kube.get("ConfigMap", "copy"), copy);
}

#[test]
fn a_member_that_another_app_takes_while_the_prompt_is_open_stays() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("taken") + config_map("settings"));
    sandbox.write("other.yaml", config_map("taken"));
    let mut delete = sandbox.appctl("delete -a app").spawn_until_prompt();

    sandbox.appctl("deploy -a other -f other.yaml -y --dangerous-override-ownership-of-existing-resources").succeeds();
    let taken = sandbox.kube.get("ConfigMap", "taken");
    delete.answer("y");

    delete.finish().exits_with(0);
    assert_eq!(sandbox.kube.get("ConfigMap", "taken"), taken);
    sandbox.kube.assert_gone("ConfigMap", "settings");
}

#[test]
fn a_member_that_is_recreated_fails_the_delete_and_names_who_did_it() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("phoenix"));
    let original = sandbox.kube.get("ConfigMap", "phoenix");
    let mut delete = sandbox.appctl_held_by("ConfigMap", "phoenix", "delete -a app -y");

    delete.while_stopped(|| {
        sandbox.kube.clear_finalizers("ConfigMap", "phoenix");
        sandbox.kube.create_as("eager-reconciler", config_map("phoenix").marked_like(&original));
    });

    delete.finish().exits_with(1).stderr_has("phoenix").stderr_has("eager-reconciler");
    assert!(sandbox.record("app").is_some());
}

#[test]
fn the_unlabelled_children_of_an_operator_are_dependents() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app() + widget_crd() + widget("parent").in_namespace(OWN));
    let own = own_namespace(&sandbox);
    let parent = own.get(&sandbox.kube.expand(WIDGET), "parent");
    let child = own.create(config_map("child").owned_by(&parent, true));
    own.create(secret("grandchild", "hunter2").owned_by(&child, true));

    let plan = sandbox.delete_plan("app", "");
    assert_eq!(objects_in(&plan["dependents"]), ["ConfigMap/child", "Secret/grandchild"]);
    assert_eq!(objects_in(&plan["collateral"]), [""; 0]);

    sandbox.delete_app("app", "");
    sandbox.kube.assert_gone("Namespace", OWN);
}

#[test]
fn a_filtered_delete_keeps_the_other_members_and_the_record() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", deployment("web") + config_map("settings"));

    sandbox.appctl("delete -a app -y --filter-kind Deployment").succeeds();
    assert_eq!(sandbox.kube.names("Pod"), [""; 0]);
    sandbox.kube.assert_alive("ConfigMap", "settings");
    assert!(sandbox.record("app").is_some());

    sandbox.delete_app("app", "");
    sandbox.kube.assert_gone("ConfigMap", "settings");
}
