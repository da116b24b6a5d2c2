//! One run at a time changes an app.

use serde_json::json;

use crate::support::command::PROMPT;
use crate::support::manifests::{config_map, secret};
use crate::support::{Running, Sandbox, eventually};

/// A delete of `app` that holds the lock until the finalizer of the ConfigMap `held` is cleared.
fn delete_in_progress(sandbox: &Sandbox) -> Running {
    sandbox.deploy("app", config_map("held") + secret("not-reached", "hunter2"));
    sandbox.appctl_held_by("ConfigMap", "held", "delete -a app -y")
}

#[test]
fn the_lock_is_taken_only_after_approval_and_is_renewed() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("held"));
    sandbox.kube.add_finalizer("ConfigMap", "held");

    let mut delete = sandbox.appctl("delete -a app").spawn_until_prompt();
    assert_eq!(sandbox.lock("app"), None);

    delete.answer("y");
    delete.wait_until("the lock is taken", || sandbox.lock("app").is_some());
    let first = sandbox.lock("app");
    delete.wait_until("the lock is renewed", || sandbox.lock("app") != first);
    assert!(sandbox.lock("app").is_some());
}

#[test]
fn a_second_run_gives_up_at_its_deadline_without_a_write() {
    let sandbox = Sandbox::new();
    let _first = delete_in_progress(&sandbox);
    sandbox.write("next.yaml", config_map("next"));

    let second = sandbox.appctl_without_writes("deploy -a app -f next.yaml -y --wait-timeout 2s");

    second.exits_with(1).stderr_has("lock");
}

#[test]
fn a_second_run_goes_ahead_when_the_first_has_ended() {
    let sandbox = Sandbox::new();
    let first = delete_in_progress(&sandbox);
    sandbox.write("next.yaml", config_map("next"));
    let mut second = sandbox.appctl("deploy -a app -f next.yaml -y").spawn();
    second.wait_for("lock");
    sandbox.kube.assert_gone("ConfigMap", "next");

    sandbox.kube.clear_finalizers("ConfigMap", "held");

    first.finish().exits_with(0);
    second.finish().exits_with(0);
    sandbox.appctl("inspect -a app").succeeds().stdout_has("next").never_mentions("not-reached");
}

#[test]
fn a_preview_does_not_wait_for_the_lock() {
    let sandbox = Sandbox::new();
    let _first = delete_in_progress(&sandbox);

    sandbox.appctl("delete -a app --diff-run").succeeds().stdout_has("not-reached");
}

#[test]
fn a_run_that_loses_the_lock_stops() {
    let sandbox = Sandbox::new();
    let delete = delete_in_progress(&sandbox);

    sandbox.kube.patch("ConfigMap", "app.apps.k14s.io", json!({"metadata": {"annotations": {"appctl/lock": null}}}));

    delete.finish().exits_with(1).stderr_has("lock");
    sandbox.kube.assert_alive("Secret", "not-reached");
}

#[test]
fn a_plan_that_was_overtaken_is_shown_again() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));
    let mut delete = sandbox.appctl("delete -a app").spawn_until_prompt();
    sandbox.deploy("app", config_map("settings") + secret("latecomer", "hunter2"));

    delete.answer("y");
    eventually("it asks again or ends", || delete.so_far().stdout.matches(PROMPT).count() == 2 || !delete.is_running());
    delete.so_far().stdout_has("latecomer");
    sandbox.kube.assert_alive("ConfigMap", "settings");
    sandbox.kube.assert_alive("Secret", "latecomer");

    delete.answer("y");
    delete.finish().exits_with(0);
    sandbox.kube.assert_gone("Secret", "latecomer");
}
