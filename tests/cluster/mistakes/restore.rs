//! A backup restores what was deleted.

use serde_json::json;

use crate::support::deploy_manifests::{job, setting};
use crate::support::manifests::{ALL_RIGHTS, Manifest, claim, config_map, deployment, object, secret, service};
use crate::support::storage::{CLAIM, DISK, VOLUME, database, volume};
use crate::support::{Sandbox, eventually};

const BACKUP: &str = "--backup backup.yaml";
const RESTORE: &str = "deploy -a shop -f backup.yaml -y";

#[test]
fn a_backup_holds_each_object_as_it_was_when_it_went() {
    let sandbox = Sandbox::new();
    let held = config_map("held").with(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    sandbox.deploy("shop", secret("early", "old") + secret("late", "old") + held);
    let rotate = |name| sandbox.kube.patch("Secret", name, json!({"stringData": {"password": "new"}}));

    let mut run = sandbox.appctl(&format!("delete -a shop {BACKUP}")).spawn_until_prompt();
    rotate("early");
    run.answer("y");
    eventually("the first wave has begun", || sandbox.kube.is_terminating("ConfigMap", "held"));
    rotate("late");
    sandbox.kube.patch("ConfigMap", "held", json!({"metadata": {"finalizers": null}}));
    run.finish().exits_with(0);
    sandbox.appctl(RESTORE).succeeds();

    assert_eq!(["early", "late"].map(|name| sandbox.kube.password(name)), ["new", "new"]);
    assert_eq!(sandbox.kube.get("ConfigMap", "held")["metadata"]["finalizers"], json!(["example.com/hold"]));
}

#[test]
fn after_a_restore_the_apps_own_manifests_change_nothing() {
    let sandbox = Sandbox::new();
    let web = deployment("web").with_pod_spec(json!({"volumes": [{"name": "a", "configMap": {"name": "versioned"}}]}));
    let input = |settings: Manifest| {
        object("v1", "Secret", "login")
            + web.clone()
            + service("web")
            + job("migrate", "example/app:1")
            + claim("data")
            + config_map("versioned").kapp("versioned", "")
            + settings
    };
    sandbox.deploy("shop", input(setting("settings", "old")));
    sandbox.kube.patch_as("operator", "Secret", "login", json!({"stringData": {"password": "generated"}}));
    sandbox.kubectl("scale deployment web --replicas 2").succeeds();

    sandbox.delete_app("shop", BACKUP);
    sandbox.appctl(RESTORE).succeeds();

    sandbox.appctl(&format!("{RESTORE} --apply-exit-status")).run().exits_with(2);
    sandbox.assert_up_to_date(input(setting("settings", "old")));
    sandbox.deploy("shop", input(object("v1", "ConfigMap", "settings")));
    assert_eq!(sandbox.kube.password("login"), "generated");
    assert_eq!(sandbox.kube.spec("Deployment", "web")["replicas"], 2);
    assert!(sandbox.kube.data("settings").is_null());
}

#[test]
fn references_to_owners_come_back_if_the_owners_do() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", ["owner", "a", "b", "c"].map(config_map).into_iter().collect::<Manifest>());
    sandbox.kube.create(config_map("outside") + config_map("gone"));
    for (child, owner) in [("a", "owner"), ("b", "outside"), ("c", "gone")] {
        let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": sandbox.kube.uid("ConfigMap", owner)});
        sandbox.kube.patch("ConfigMap", child, json!({"metadata": {"ownerReferences": [reference]}}));
    }
    sandbox.delete_app("shop", BACKUP);
    sandbox.kube.delete("ConfigMap", "gone");

    sandbox.appctl(RESTORE).succeeds();

    let owner_of = |name| sandbox.kube.get("ConfigMap", name)["metadata"]["ownerReferences"][0]["uid"].clone();
    assert_eq!(owner_of("a"), sandbox.kube.uid("ConfigMap", "owner"));
    assert_eq!(owner_of("b"), sandbox.kube.uid("ConfigMap", "outside"));
    assert!(owner_of("c").is_null());
}

fn deleted_with_retained_volume(input: Manifest, claim: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.kube.create(volume("Retain", claim));
    sandbox.deploy("shop", input);
    sandbox.kube.await_bound(claim);
    sandbox.delete_app("shop", &format!("{BACKUP} --delete-volumes"));
    sandbox
}

#[test]
fn a_retained_volume_is_bound_again() {
    for (input, claim) in [(claim("data"), "data"), (database(), "data-db-0")] {
        let sandbox = deleted_with_retained_volume(input.clone(), claim);

        sandbox.appctl(RESTORE).succeeds().stdout_has("rebind");

        assert_eq!(sandbox.kube.await_bound(claim), sandbox.kube.expand(DISK));
        sandbox.appctl(RESTORE).succeeds().never_mentions("rebind");
        sandbox.assert_up_to_date(input);
        sandbox.delete_app("shop", "");
        sandbox.kube.assert_alive(VOLUME, DISK);
    }
}

#[test]
fn a_restore_that_cannot_bind_the_volume_stops_and_says_how() {
    let sandbox = deleted_with_retained_volume(claim("data"), "data");
    let user = sandbox.user_with_role(ALL_RIGHTS);
    sandbox.appctl_as(&user, RESTORE).fails().mentions(&[&sandbox.kube.expand(DISK), "spec.claimRef.uid"]);

    sandbox.kube.patch(VOLUME, DISK, json!({"spec": {"claimRef": {"name": "another", "uid": null}}}));
    sandbox.appctl_without_writes(RESTORE).exits_with(1).stderr_has("belongs to another claim");

    sandbox.kube.assert_gone(CLAIM, "data");
}

#[test]
fn a_partial_backup_prunes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings") + secret("login", "x"));
    sandbox.appctl(&format!("delete -a shop -y --filter-kind ConfigMap {BACKUP}")).succeeds();

    sandbox.appctl(RESTORE).succeeds();

    sandbox.assert_up_to_date(config_map("settings") + secret("login", "x"));
}

#[test]
fn a_backup_that_cannot_be_written_leaves_the_record_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));

    sandbox.appctl_without_writes("delete -a shop -y --backup missing/backup.yaml").exits_with(1);
}
