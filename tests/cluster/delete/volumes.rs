//! Claims hold data, so they go only when the manifests or the user say so.

use serde_json::json;

use super::{OWN, namespace_app, own_namespace};
use crate::support::checks::objects_in;
use crate::support::manifests::{Manifest, claim};
use crate::support::storage::{CLAIM, database, volume};
use crate::support::{Sandbox, eventually};

/// Deploys `manifests` as `app`, with the volume `$NS-disk` bound to the claim `claim_name`.
fn deployed_with_volume(manifests: Manifest, claim_name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.kube.create(volume("Retain", claim_name));
    sandbox.deploy("app", manifests);
    sandbox.kube.await_bound(claim_name);
    sandbox
}

/// Deletes `app`, and asserts that the claim goes and was shown with its volume and reclaim policy.
#[track_caller]
fn assert_delete_takes_claim(sandbox: &Sandbox, flags: &str, claim_name: &str) {
    sandbox.delete_app("app", flags).has_line_with(&[claim_name, &sandbox.kube.expand("$NS-disk"), "Retain"]);
    sandbox.kube.assert_gone(CLAIM, claim_name);
}

#[test]
fn the_claim_of_a_stateful_set_is_kept_and_listed() {
    let sandbox = deployed_with_volume(database(), "data-db-0");
    assert_eq!(objects_in(&sandbox.delete_plan("app", "")["kept"]), ["PersistentVolumeClaim/data-db-0"]);

    sandbox.delete_app("app", "").mentions(&["data-db-0", "--delete-volumes"]);

    sandbox.kube.assert_gone("StatefulSet", "db");
    sandbox.kube.assert_alive(CLAIM, "data-db-0");
}

#[test]
fn the_claim_of_a_stateful_set_is_deleted_on_request() {
    assert_delete_takes_claim(&deployed_with_volume(database(), "data-db-0"), "--delete-volumes", "data-db-0");
}

#[test]
fn a_claim_that_a_retention_policy_dooms_needs_no_flag() {
    let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
    let sandbox = deployed_with_volume(database().with(policy), "data-db-0");
    eventually("the claim has its owner", || {
        sandbox.kube.get(CLAIM, "data-db-0")["metadata"]["ownerReferences"].is_array()
    });

    assert_delete_takes_claim(&sandbox, "", "data-db-0");
}

#[test]
fn a_claim_that_the_manifests_declare_needs_no_flag() {
    assert_delete_takes_claim(&deployed_with_volume(claim("uploads"), "uploads"), "", "uploads");
}

#[test]
fn a_strangers_claim_in_the_apps_namespace_needs_more_than_the_choice_to_delete_collateral() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", namespace_app());
    own_namespace(&sandbox).create(claim("precious"));

    let refused = sandbox.appctl_without_writes("delete -a app -y --collateral=delete");
    refused.exits_with(1).mentions(&["precious", "--delete-volumes"]);

    sandbox.delete_app("app", "--collateral=delete --delete-volumes");
    sandbox.kube.assert_gone("Namespace", OWN);
}
