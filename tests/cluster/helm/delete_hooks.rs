//! Delete hooks are stored with the revision, and run by the delete.

use super::{failing_task, task};
use crate::support::Sandbox;
use crate::support::checks::assert_in_order;
use crate::support::manifests::{CRD, WIDGET_CRD, config_map, namespace, secret, service_account, widget, widget_crd};

#[test]
fn they_are_previewed_run_in_their_turn_and_leave_nothing() {
    let sandbox = Sandbox::new();
    let inside = config_map("settings")
        + task("drain", "pre-delete")
        + task("sweep", "post-delete")
        + service_account("cleaner").hook("pre-delete,post-delete");
    assert_eq!(sandbox.jobs_of_deploy(namespace("$NS-app") + inside.in_namespace("$NS-app"), ""), [""; 0]);

    let preview = sandbox.appctl_without_writes("delete -a shop --diff-run").exits_with(0);
    preview.has_line_with(&["pre-delete: job/drain"]).has_line_with(&["post-delete: job/sweep"]);
    let (outcome, writes) = sandbox.appctl_audited("delete -a shop -y");
    outcome.exits_with(0);
    let last = sandbox.kube.expand("delete namespaces/$NS-app");
    assert_in_order(&writes, &["create jobs/drain", "delete configmaps/settings", "create jobs/sweep", &last]);
    sandbox.kube.assert_gone("Namespace", "$NS-app");
    sandbox.assert_nothing_deployed();
}

#[test]
fn a_failed_one_stops_the_delete_unless_hooks_are_off() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings") + failing_task("drain", "pre-delete"));

    sandbox.appctl("delete -a shop -y").fails().mentions(&["pre-delete hook", "exit code 1"]);
    sandbox.kube.assert_alive("ConfigMap", "settings");
    assert_eq!(sandbox.jobs_of("delete -a shop -y --hooks=false"), [""; 0]);
    assert_eq!(sandbox.kube.names("Job"), [""; 0]);
    sandbox.assert_nothing_deployed();
}

#[test]
fn a_delete_that_is_run_again_does_not_repeat_them_and_a_partial_one_runs_none() {
    let sandbox = Sandbox::new();
    sandbox.deploy(
        "shop",
        config_map("a") + config_map("held") + task("drain", "pre-delete") + task("sweep", "post-delete"),
    );
    assert_eq!(sandbox.jobs_of("delete -a shop -y --filter-name a"), [""; 0]);

    let mut run = sandbox.appctl_held_by("ConfigMap", "held", "delete -a shop -y");
    run.signal(libc::SIGINT);
    run.finish().exits_with(130);
    sandbox.kube.clear_finalizers("ConfigMap", "held");
    assert_eq!(sandbox.jobs_of("delete -a shop -y"), ["sweep"]);
    assert_eq!([sandbox.kube.names("Job"), sandbox.kube.names("Pod")].concat(), [""; 0]);
}

#[test]
fn a_deploy_says_which_it_cannot_store() {
    let sandbox = Sandbox::new();
    let app = || config_map("a") + task("drain", "pre-delete") + secret("token", "x").hook("pre-delete");
    sandbox.deploy_with(app(), "--revisions-max-to-keep 0").succeeds().has_line_with(&["job/drain", "not stored"]);
    sandbox.deploy("shop", app()).has_line_with(&["secret/token", "not stored"]).never_mentions("job/drain");
}

#[test]
fn a_crd_outlasts_the_hook_of_its_kind() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("a") + widget_crd() + widget("farewell").hook("post-delete"));
    sandbox.delete_app("shop", "").stdout_has("create widget/farewell");
    sandbox.kube.assert_gone(CRD, WIDGET_CRD);
}
