//! A deploy shows the data that it destroys, and needs consent for it.

use serde_json::json;

use crate::support::checks::objects_in;
use crate::support::deploying::gate;
use crate::support::manifests::{Manifest, claim, config_map};
use crate::support::storage::{CLAIM, DISK, VOLUME, database, volume};
use crate::support::{Sandbox, eventually};

const PROTECT: (&str, &str) = ("appctl/protect", "true");

fn annotate(sandbox: &Sandbox, kind: &str, name: &str, (key, value): (&str, &str)) {
    sandbox.kube.patch(kind, name, json!({"metadata": {"annotations": {key: value}}}));
}

/// Gives a claim that exists a volume that goes with it.
fn bind(sandbox: &Sandbox, claim: &str) {
    sandbox.kube.create(volume("Delete", claim));
    // The controller looks at an unchanged claim only every 15 s.
    eventually("the volume is there", || sandbox.kube.get(VOLUME, DISK)["status"]["phase"] != "Pending");
    annotate(sandbox, CLAIM, claim, ("example.com/touched", "true"));
    sandbox.kube.await_bound(claim);
}

fn scaling_database(replicas: u32, when_scaled: &str) -> Manifest {
    database().with_spec(json!({
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled},
    }))
}

fn sandbox_with_pods(replicas: u32, when_scaled: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", scaling_database(replicas, when_scaled));
    sandbox.kube.await_pods(replicas as usize);
    sandbox
}

#[test]
fn a_scale_down_shows_the_claims_that_its_planned_policy_deletes() {
    let sandbox = sandbox_with_pods(3, "Retain");
    let shown = |input| objects_in(&sandbox.diff(input, "-o json").json()["dependents"]);
    assert!(shown(scaling_database(1, "Retain")).is_empty());
    assert_eq!(shown(scaling_database(1, "Delete")), [format!("{CLAIM}/data-db-1"), format!("{CLAIM}/data-db-2")]);

    sandbox.deploy("shop", scaling_database(1, "Delete")).mentions(&["data-db-1", "data-db-2"]);

    eventually("the claims go", || sandbox.kube.names(CLAIM) == ["data-db-0"]);
}

#[test]
fn a_scale_down_spares_a_claim_or_volume_that_is_protected_during_the_prompt() {
    for (kind, name) in [(CLAIM, "data-db-1"), (VOLUME, DISK)] {
        let sandbox = sandbox_with_pods(2, "Delete");
        bind(&sandbox, "data-db-1");
        sandbox.write("shop.yaml", scaling_database(1, "Delete"));

        sandbox
            .confirm_after("deploy -a shop -f shop.yaml", || annotate(&sandbox, kind, name, PROTECT))
            .exits_with(1)
            .mentions(&[&sandbox.kube.expand(name), "was protected after the plan"]);

        assert_eq!(sandbox.kube.spec("StatefulSet", "db")["replicas"], 2);
    }
}

#[test]
fn a_scale_down_spares_a_claim_that_its_plan_did_not_show() {
    let sandbox = sandbox_with_pods(2, "Delete");
    sandbox.write("shop.yaml", scaling_database(1, "Delete"));
    let shown = sandbox.kube.uid(CLAIM, "data-db-1");
    let replace = || {
        sandbox.kube.delete(CLAIM, "data-db-1");
        sandbox.kube.delete("Pod", "db-1");
        eventually("there is a new claim", || {
            sandbox.kube.find(CLAIM, "data-db-1").is_some_and(|claim| claim["metadata"]["uid"] != shown)
        });
    };

    sandbox
        .confirm_after("deploy -a shop -f shop.yaml", replace)
        .exits_with(1)
        .mentions(&["the plan did not show", "data-db-1"]);

    assert_eq!(sandbox.kube.spec("StatefulSet", "db")["replicas"], 2);
}

#[test]
fn a_volume_that_is_protected_during_the_prompt_keeps_its_claim() {
    let commands = ["delete -a shop", "deploy -a shop -f less.yaml --delete-volumes"];
    for (command, is_bound) in itertools::iproduct!(commands, [true, false]) {
        let sandbox = Sandbox::new();
        let bind = || bind(&sandbox, "data");
        sandbox.deploy("shop", claim("data") + config_map("settings"));
        sandbox.write("less.yaml", config_map("settings"));
        is_bound.then(bind);

        let stopped = sandbox.confirm_after(command, || {
            (!is_bound).then(bind);
            annotate(&sandbox, VOLUME, DISK, PROTECT);
        });

        stopped.exits_with(1).mentions(&[&sandbox.kube.expand(DISK), "was protected after the plan"]);
        sandbox.kube.assert_alive(CLAIM, "data");
    }
}

#[test]
fn a_volume_that_the_deploy_has_updated_is_judged_as_it_is_when_its_claim_goes() {
    let deleting = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    let protecting = json!({"metadata": {"annotations": {PROTECT.0: PROTECT.1}}});
    for (before, after, flags, meanwhile) in [
        (volume("Retain", "data"), volume("Retain", "data").annotated("note", "new"), "", &deleting),
        (volume("Delete", "data"), volume("Retain", "data"), "", &deleting),
        (
            volume("Delete", "data").annotated(PROTECT.0, PROTECT.1),
            volume("Delete", "data"),
            "--delete-volumes",
            &protecting,
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.deploy("shop", &before);
        sandbox.deploy("shop", before + claim("data"));
        sandbox.kube.await_bound("data");
        let mut run = sandbox.deploy_until_gate(after + gate(), flags);
        run.wait_for("update persistentvolume/");

        sandbox.kube.patch(VOLUME, DISK, meanwhile.clone());
        sandbox.make_gate_ready();

        run.finish().exits_with(1).stderr_has("after the plan was made");
        sandbox.kube.assert_alive(CLAIM, "data");
    }
}

#[test]
fn a_hooks_claim_stays_if_its_volume_is_protected() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(volume("Delete", "data").annotated(PROTECT.0, PROTECT.1));
    let data = claim("data").with_spec(json!({"volumeName": DISK})).hook("pre-install").hook_policy("hook-succeeded");

    sandbox
        .deploy_with(data + config_map("settings"), "--delete-volumes")
        .succeeds()
        .mentions(&["its volume is protected"]);

    sandbox.kube.assert_alive(CLAIM, "data");
}

#[test]
fn a_claim_that_is_marked_to_stay_during_the_prompt_keeps_its_stateful_set() {
    let sandbox = Sandbox::new();
    sandbox.deploy(
        "shop",
        database().with_spec(json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}})),
    );
    let keep = || annotate(&sandbox, CLAIM, "data-db-0", ("helm.sh/resource-policy", "keep"));

    sandbox.confirm_after("delete -a shop", keep).exits_with(1).mentions(&["data-db-0", "after the plan was made"]);

    sandbox.kube.assert_alive("StatefulSet", "db");
    sandbox.kube.assert_alive(CLAIM, "data-db-0");
}

#[test]
fn a_scale_down_is_shown_again_if_it_has_come_to_delete_more() {
    let sandbox = sandbox_with_pods(2, "Delete");
    sandbox.write("shop.yaml", scaling_database(1, "Delete"));

    let stopped = sandbox.confirm_after("deploy -a shop -f shop.yaml", || {
        sandbox.kube.patch("StatefulSet", "db", json!({"spec": {"replicas": 3}}));
        sandbox.kube.await_pods(3);
    });

    stopped.exits_with(1).stdout_has("data-db-2");
    assert_eq!(sandbox.kube.spec("StatefulSet", "db")["replicas"], 3);
}

#[test]
fn a_scale_down_does_not_take_a_protected_claim() {
    let sandbox = sandbox_with_pods(2, "Delete");
    sandbox.kube.patch(CLAIM, "data-db-1", json!({"metadata": {"annotations": {"appctl/protect": "true"}}}));

    sandbox.refuses(scaling_database(1, "Delete"), "--delete-volumes").mentions(&["appctl/protect", "data-db-1"]);
}

#[test]
fn a_reference_to_an_owner_that_is_gone_is_refused() {
    let sandbox = Sandbox::new();
    let gone = sandbox.kube.create(config_map("owner"));
    sandbox.kube.delete("ConfigMap", "owner");
    let namesake = sandbox.kube.create(config_map("owner"));
    sandbox.deploy("shop", claim("data"));

    sandbox
        .refuses(claim("data").owned_by(&gone, false), "--delete-volumes")
        .mentions(&["shop.yaml", "does not exist"]);
    sandbox.refuses(claim("data") + config_map("new").owned_by(&gone, true), "").stderr_has("configmap/new");

    sandbox.deploy("shop", claim("data").owned_by(&namesake, false));
    sandbox.kube.assert_alive(CLAIM, "data");
}

#[test]
fn a_prune_or_replace_of_a_claim_needs_consent() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings") + claim("data"));
    let changed = || claim("data").with_spec(json!({"accessModes": ["ReadWriteMany"]}));
    let replaced = || config_map("settings") + changed().kapp("update-strategy", "fallback-on-replace");

    sandbox.refuses(config_map("settings") + changed(), "").has_line_with(&["fallback-on-replace", "its data is lost"]);
    sandbox.refuses(replaced(), "").mentions(&["persistentvolumeclaim/data", "--delete-volumes"]);
    sandbox.refuses(config_map("other"), "--collateral=delete").stderr_has("--delete-volumes");

    let uid = sandbox.kube.uid(CLAIM, "data");
    sandbox.deploy_with(replaced(), "--delete-volumes").succeeds();
    assert_ne!(sandbox.kube.uid(CLAIM, "data"), uid);
    sandbox.deploy_with(config_map("settings"), "--delete-volumes").succeeds();
    sandbox.kube.assert_gone(CLAIM, "data");
}

#[test]
fn a_claim_is_judged_on_the_policy_that_its_volume_will_have() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", volume("Retain", "data") + claim("data"));
    sandbox.kube.await_bound("data");

    sandbox.refuses(volume("Delete", "data"), "").has_line_with(&["Delete", "its data is destroyed"]);
    sandbox.deploy("shop", volume("Delete", "data") + claim("data")).stdout_has("changes from Retain to Delete");
    sandbox
        .deploy_with(volume("Retain", "data"), "--prune=before")
        .succeeds()
        .prints_in_order("ok: reconcile persistentvolume/", "ok: delete");
    sandbox.kube.assert_gone(CLAIM, "data");

    eventually("the volume is released", || sandbox.kube.get(VOLUME, DISK)["status"]["phase"] == "Released");
    sandbox.refuses(volume("Delete", "data"), "").stderr_has("--delete-volumes");
}

#[test]
fn a_claim_stays_if_its_volume_stops_being_retained_after_the_plan() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(volume("Retain", "data"));
    sandbox.deploy("shop", config_map("settings") + claim("data"));
    sandbox.kube.await_bound("data");
    sandbox.write("shop.yaml", config_map("settings"));

    let stopped = sandbox.confirm_after("deploy -a shop -f shop.yaml", || {
        sandbox.kube.patch(VOLUME, DISK, json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}));
    });

    stopped.exits_with(1).stderr_has("Retain");
    sandbox.kube.assert_alive(CLAIM, "data");
}

#[test]
fn a_protected_volume_keeps_its_claim() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(volume("Delete", "data").annotated("appctl/protect", "true"));
    sandbox.deploy("shop", claim("data"));
    sandbox.kube.await_bound("data");

    sandbox.appctl_without_writes("delete -a shop -y").exits_with(1).mentions(&["appctl/protect", "persistentvolume/"]);
}

#[test]
fn a_slip_in_the_claim_of_a_bound_volume_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", volume("Delete", "data") + claim("data"));
    sandbox.kube.await_bound("data");

    sandbox.refuses(volume("Delete", "dtaa") + claim("data"), "").mentions(&["spec.claimRef", "dtaa"]);
}
