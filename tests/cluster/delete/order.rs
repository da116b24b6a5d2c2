//! What a finalizer's controller may need outlives the objects that wait for it.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::checks::assert_in_order;
use crate::support::manifests::{
    ALL_RIGHTS, CRD, Manifest, WIDGET, WIDGET_CRD, access, claim, config_map, crd, crd_version, dead_webhook,
    deployment, object, secret, service, service_account, widget, widget_crd,
};
use crate::support::operator::FINALIZER;

const GROUP: &str = "kapp.k14s.io/change-group";
const RULE: &str = "kapp.k14s.io/change-rule";

/// The kinds of [`credentials`].
const CREDENTIAL_KINDS: [&str; 4] = ["ServiceAccount", "Role", "RoleBinding", "Secret"];

/// What a controller signs in with, all named `operator`.
fn credentials() -> Manifest {
    service_account("operator") + access("Role", "operator", "operator", ALL_RIGHTS) + secret("operator", "hunter2")
}

#[test]
fn an_operator_stays_until_its_custom_resources_are_gone() {
    let sandbox = Sandbox::new();
    let operator = credentials() + deployment("operator") + service("operator") + config_map("operator");
    sandbox.deploy("app", operator + widget_crd() + widget("held"));

    let mut delete = sandbox.appctl_held_by(WIDGET, "held", "delete -a app -y");
    delete.wait_for(FINALIZER);
    for kind in CREDENTIAL_KINDS.into_iter().chain(["Deployment", "Service", "ConfigMap"]) {
        sandbox.kube.assert_alive(kind, "operator");
    }
    sandbox.kube.assert_alive(CRD, WIDGET_CRD);

    sandbox.kube.clear_finalizers(WIDGET, "held");
    delete.finish().exits_with(0);
    sandbox.kube.assert_gone("Deployment", "operator");
    sandbox.kube.assert_gone(CRD, WIDGET_CRD);
}

#[test]
fn an_operator_stays_until_approved_collateral_is_gone() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", deployment("operator") + widget_crd());
    sandbox.kube.create(widget("theirs"));

    let mut delete = sandbox.appctl_held_by(WIDGET, "theirs", "delete -a app -y --collateral=delete");
    delete.wait_for(FINALIZER);
    sandbox.kube.assert_alive("Deployment", "operator");

    sandbox.kube.clear_finalizers(WIDGET, "theirs");
    delete.finish().exits_with(0);
}

#[test]
fn a_workload_that_holds_a_doomed_claim_does_not_wait_for_it() {
    let sandbox = Sandbox::new();
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    sandbox.deploy(
        "app",
        claim("data") + deployment("db").with(json!({"spec": {"template": {"spec": {"volumes": volumes}}}})),
    );

    let mut delete = sandbox.appctl_held_by("PersistentVolumeClaim", "data", "delete -a app -y");
    delete.wait_until("the workload is gone", || !sandbox.kube.exists("Deployment", "db"));

    sandbox.kube.clear_finalizers("PersistentVolumeClaim", "data");
    delete.finish().exits_with(0);
}

#[test]
fn a_package_install_keeps_its_credentials_until_it_is_gone() {
    const INSTALL: &str = "packaging.carvel.dev/v1alpha1/PackageInstall";
    // The group is not unique to this test.
    let sandbox = Sandbox::private();
    let versions = json!({"spec": {"versions": [crd_version("v1alpha1", true, true)]}});
    sandbox.kube.create(crd("packaging.carvel.dev", "PackageInstall").with(versions));
    sandbox.kube.await_served(INSTALL);
    let install = object("packaging.carvel.dev/v1alpha1", "PackageInstall", "held");
    sandbox.write("app.yaml", credentials() + install.with(json!({"spec": {"serviceAccountName": "operator"}})));
    sandbox.write("pruned.yaml", config_map("settings"));

    for removal in ["delete -a app -y", "deploy -a app -f pruned.yaml -y"] {
        sandbox.appctl("deploy -a app -f app.yaml -y --wait=false").succeeds();
        let mut running = sandbox.appctl_held_by(INSTALL, "held", removal);
        running.wait_for(FINALIZER);
        CREDENTIAL_KINDS.iter().for_each(|kind| sandbox.kube.assert_alive(kind, "operator"));

        sandbox.kube.clear_finalizers(INSTALL, "held");
        running.finish().exits_with(0);
        CREDENTIAL_KINDS.iter().for_each(|kind| sandbox.kube.assert_gone(kind, "operator"));
    }
}

#[test]
fn the_apps_own_dead_webhook_does_not_block_its_delete() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("guarded") + service("guard") + dead_webhook("guard", "DELETE", "configmaps"));
    sandbox.kube.await_delete_refused("ConfigMap", "guarded");
    // A finalizer puts it in the first wave, ahead of where a live webhook would go.
    let delete = sandbox.appctl_held_by("ConfigMap", "guarded", "delete -a app -y");

    sandbox.kube.clear_finalizers("ConfigMap", "guarded");

    delete.finish().exits_with(0);
    sandbox.kube.assert_gone("ValidatingWebhookConfiguration", "$NS-guard");
    assert_eq!(sandbox.record("app"), None);
}

#[test]
fn change_rules_order_deploys_and_deletes() {
    let sandbox = Sandbox::new();
    let step = |name: &str, previous: &str| {
        config_map(name)
            .annotated(GROUP, name)
            .annotated(&format!("{RULE}.up"), &format!("upsert after upserting {previous}"))
            .annotated(&format!("{RULE}.down"), &format!("delete before deleting {previous}"))
    };
    sandbox.write("app.yaml", step("a", "c") + step("b", "unknown") + step("c", "b"));
    let user = sandbox.user_with_cluster_role(ALL_RIGHTS);

    sandbox.appctl_as(&user, "deploy -a app -f app.yaml -y").succeeds();
    sandbox.appctl_as(&user, "delete -a app -y").succeeds();

    let writes = sandbox.writes_by(&user);
    assert_in_order(&writes, &["patch configmaps/b", "patch configmaps/c", "patch configmaps/a"]);
    assert_in_order(&writes, &["delete configmaps/a", "delete configmaps/c", "delete configmaps/b"]);
}

#[test]
fn a_change_rule_can_stop_a_reconciler_before_its_custom_resources() {
    let sandbox = Sandbox::new();
    let reconciler = deployment("reconciler").annotated(RULE, "delete before deleting widgets");
    sandbox.deploy("app", reconciler + widget_crd() + widget("held").annotated(GROUP, "widgets"));

    let delete = sandbox.appctl_held_by(WIDGET, "held", "delete -a app -y");
    sandbox.kube.assert_gone("Deployment", "reconciler");

    sandbox.kube.clear_finalizers(WIDGET, "held");
    delete.finish().exits_with(0);
}

#[test]
fn a_cycle_of_change_rules_is_printed_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let cycle = |rule: &str| {
        let link = |name: &str, other: &str| {
            config_map(name).annotated(GROUP, name).annotated(RULE, &format!("{rule} {other}"))
        };
        link("chicken", "egg") + link("egg", "chicken")
    };
    let assert_refused = |args: &str| {
        sandbox.appctl_without_writes(args).exits_with(1).stderr_has("cycle").stderr_has("chicken").stderr_has("egg");
    };

    sandbox.write("cycle.yaml", cycle("upsert after upserting"));
    assert_refused("deploy -a app -f cycle.yaml -y");

    sandbox.deploy("app", config_map("chicken") + config_map("egg"));
    sandbox.kube.apply(cycle("delete after deleting"));
    assert_refused("delete -a app -y");
}

#[test]
fn what_has_dependents_goes_first_so_that_they_go_beside_the_rest() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("a") + config_map("b") + deployment("web"));

    let (outcome, writes) = sandbox.appctl_audited("delete -a shop -y --apply-concurrency 1");

    outcome.exits_with(0);
    assert_eq!(writes[..3], ["delete deployments/web", "delete configmaps/a", "delete configmaps/b"]);
}
