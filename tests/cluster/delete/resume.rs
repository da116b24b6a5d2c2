//! Whatever stopped a delete, the same command finishes the job.

use serde_json::json;

use crate::support::manifests::{
    CRD, WIDGET, WIDGET_CRD, config_map, crd_version, deployment, secret, widget, widget_crd,
};
use crate::support::{Sandbox, eventually};

#[test]
fn a_killed_delete_is_finished_by_the_next_once_its_lock_has_expired() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd() + widget("held") + deployment("web"));
    let label = sandbox.app_label("app");
    sandbox.appctl_held_by(WIDGET, "held", "delete -a app -y").kill();
    assert!(sandbox.lock("app").is_some());
    sandbox.kube.clear_finalizers(WIDGET, "held");

    sandbox.delete_app("app", "");

    assert_eq!(sandbox.kube.labelled(&label), [""; 0]);
}

#[test]
fn ctrl_c_frees_the_lock_and_says_what_remains() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("held") + secret("not-reached", "hunter2"));
    let mut delete = sandbox.appctl_held_by("ConfigMap", "held", "delete -a app -y");

    delete.signal(libc::SIGINT);

    delete.finish().exits_with(130).stderr_has("held");
    assert_eq!(sandbox.lock("app"), None);
    assert_eq!(sandbox.last_operation("app")["state"], "failed");
    sandbox.kube.assert_alive("Secret", "not-reached");

    sandbox.kube.clear_finalizers("ConfigMap", "held");
    sandbox.delete_app("app", "");
    sandbox.kube.assert_gone("Secret", "not-reached");
}

#[test]
fn ctrl_c_at_the_prompt_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));
    let before = sandbox.kube.list("ConfigMap");
    let mut delete = sandbox.appctl("delete -a app").spawn_until_prompt();

    delete.signal(libc::SIGINT);

    // Stdin stays open until it has ended, so that it is not the end of input that stops it.
    eventually("appctl has ended", || !delete.is_running());
    delete.finish().exits_with(130);
    assert_eq!(sandbox.kube.list("ConfigMap"), before);
}

#[test]
fn a_delete_that_timed_out_is_finished_by_the_next() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("held") + secret("login", "hunter2"));
    sandbox.kube.add_finalizer("ConfigMap", "held");
    sandbox.appctl("delete -a app -y --wait-timeout 4s").fails();

    let mut again = sandbox.appctl("delete -a app -y").spawn();
    again.wait_until("it has taken the lock", || sandbox.lock("app").is_some());
    sandbox.kube.clear_finalizers("ConfigMap", "held");

    again.finish().exits_with(0);
    sandbox.kube.assert_gone("Secret", "login");
}

#[test]
fn members_whose_crd_was_removed_count_as_gone() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", widget_crd() + widget("one") + config_map("settings"));
    sandbox.kube.delete(CRD, WIDGET_CRD);
    eventually("the CRD is gone", || !sandbox.kube.exists(CRD, WIDGET_CRD));

    sandbox.delete_app("app", "");

    sandbox.kube.assert_gone("ConfigMap", "settings");
}

#[test]
fn a_member_whose_version_is_no_longer_served_is_found_under_another() {
    const WIDGET_V2: &str = "$NS.example.com/v2/Widget";
    let sandbox = Sandbox::new();
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    sandbox.deploy("app", widget("one"));
    let versions = [crd_version("v1", false, false), crd_version("v2", true, true)];
    sandbox.kube.patch(CRD, WIDGET_CRD, json!({"spec": {"versions": versions}}));
    eventually("only v2 is served", || sandbox.kube.exists(WIDGET_V2, "one") && !sandbox.kube.exists(WIDGET, "one"));

    sandbox.delete_app("app", "");

    assert_eq!(sandbox.kube.names(WIDGET_V2), [""; 0]);
}
