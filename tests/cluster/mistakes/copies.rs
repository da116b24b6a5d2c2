//! A label, a record or an annotation that was copied, or is out of date, makes nothing the app's.

use serde_json::{Value, json};

use crate::support::client::text;
use crate::support::manifests::{
    ALL_RIGHTS, Manifest, WIDGET, WIDGET_CRD, claim, config_map, crd_version, namespace, secret, service_account,
    widget, widget_crd,
};
use crate::support::storage::{CLAIM, database};
use crate::support::{Sandbox, eventually};

const RECORD: &str = "shop.apps.k14s.io";

/// As `kubectl get | kubectl create` carries it.
fn exported(object: &Value) -> Value {
    let metadata = ["name", "labels", "annotations"].iter().map(|field| (*field, object["metadata"][field].clone()));
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata.collect::<Value>(), "data": object["data"]})
}

#[test]
fn a_copy_of_a_record_and_its_original_leave_each_others_objects_alone() {
    let (original, input) = (Sandbox::new(), config_map("settings") + claim("data"));
    let copy = original.neighbour();
    original.deploy("shop", input.clone());
    let clone_record = || copy.kube.create(exported(&original.kube.get("ConfigMap", RECORD)));

    clone_record();
    copy.delete_app("shop", "--apply-ignored --delete-volumes");
    clone_record();
    copy.deploy("shop", input.clone());
    original.assert_up_to_date(input.clone());
    original.deploy_with(input.clone(), "--dangerous-disable-gk-scoping").succeeds();
    original.kube.assert_alive(CLAIM, "data");

    original.delete_app("shop", "");
    copy.assert_up_to_date(input);
}

#[test]
fn a_copy_under_another_name_leaves_the_original_and_its_history() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("settings"));
    let mut copy = exported(&sandbox.kube.get("ConfigMap", RECORD));
    copy["metadata"]["name"] = json!("twin.apps.k14s.io");
    sandbox.kube.create(copy);

    sandbox.delete_app("twin", "");

    sandbox.kube.assert_alive("ConfigMap", "settings");
    assert_eq!(sandbox.kube.history().len(), 1);
}

#[test]
fn a_record_from_an_old_export_hides_no_member() {
    let sandbox = Sandbox::new();
    let far = sandbox.neighbour();
    sandbox.deploy("shop", config_map("near"));
    let old = exported(&sandbox.kube.get("ConfigMap", RECORD));
    sandbox.write("old.json", &old);
    sandbox.deploy("shop", config_map("near") + config_map("far").in_namespace(&far.kube.expand("$NS")));
    sandbox.kubectl("replace -f old.json").succeeds();

    sandbox.delete_app("shop", "");
    far.kube.assert_gone("ConfigMap", "far");

    // The export is now of an earlier app of that name.
    sandbox.deploy("shop", config_map("near"));
    sandbox.kubectl("replace -f old.json").succeeds();
    sandbox
        .appctl_without_writes("delete -a shop -y")
        .exits_with(1)
        .mentions(&["configmap/near", "Delete the ConfigMap"]);
}

#[test]
fn label_apps_whose_labels_overlap_keep_to_their_own() {
    let sandbox = Sandbox::new();
    let [team, tier] = ["team", "tier"].map(|key| sandbox.kube.expand(&format!("label:{key}=$NS")));
    sandbox.deploy(&team, config_map("both").labelled("tier", "$NS"));

    sandbox.deploy(&tier, config_map("web"));
    sandbox.delete_app(&tier, "--apply-ignored");
    assert_eq!(sandbox.kube.plain_config_maps(), ["both"]);

    sandbox.delete_app(&sandbox.kube.expand("label:team=$NS,tier"), "");
    assert!(sandbox.kube.plain_config_maps().is_empty());
}

#[test]
fn the_pods_and_claims_of_a_stateful_set_follow_it_to_another_app() {
    let sandbox = Sandbox::new();
    sandbox.deploy("old", database() + config_map("settings"));
    sandbox.deploy_with(database(), "--dangerous-override-ownership-of-existing-resources").succeeds();
    let pod = sandbox.kube.uid("Pod", "db-0");

    sandbox.delete_app("old", "--apply-ignored --delete-volumes").has_line_with(&["data-db-0", "statefulset/db"]);

    assert_eq!(sandbox.kube.uid("Pod", "db-0"), pod);
    sandbox.kube.assert_alive(CLAIM, "data-db-0");
}

#[test]
fn only_a_token_goes_with_its_service_account() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", service_account("robot"));
    let uid = sandbox.kube.uid("ServiceAccount", "robot");
    let of_robot = |name| {
        secret(name, "x")
            .annotated("kubernetes.io/service-account.name", "robot")
            .annotated("kubernetes.io/service-account.uid", &uid)
    };
    sandbox
        .kube
        .create(of_robot("opaque") + of_robot("token").with(json!({"type": "kubernetes.io/service-account-token"})));

    sandbox.delete_app("shop", "").stdout_has("token").never_mentions("opaque");

    assert_eq!(sandbox.kube.names("Secret"), ["opaque"]);
}

#[test]
fn a_borrowed_namespace_keeps_its_labels() {
    const LEVEL: &str = "pod-security.kubernetes.io/enforce";
    let sandbox = Sandbox::new();
    sandbox.write("applied.yaml", namespace("$NS-applied").labelled(LEVEL, "restricted"));
    sandbox.kubectl("apply -f applied.yaml").succeeds();
    sandbox.kube.create_as("kubectl-create", namespace("$NS-created").labelled(LEVEL, "restricted"));
    sandbox.deploy("earlier", namespace("$NS-released").labelled(LEVEL, "restricted").orphaned());
    sandbox.delete_app("earlier", "");
    let names = ["$NS-applied", "$NS-created", "$NS-released"];

    for team in ["a", "b"] {
        sandbox.deploy("shop", names.iter().map(|name| namespace(name).labelled("team", team)).collect::<Manifest>());
    }
    sandbox.delete_app("shop", "");

    for name in names {
        assert_eq!(text(&sandbox.kube.labels("Namespace", name)[LEVEL]), "restricted", "{name}");
    }
}

#[test]
fn a_namespace_that_the_app_takes_back_is_its_own_again() {
    let (sandbox, inside) = (Sandbox::new(), || config_map("inside").in_namespace("$NS-own"));
    for input in [namespace("$NS-own") + inside(), inside(), namespace("$NS-own") + inside()] {
        sandbox.deploy("shop", input);
    }

    sandbox.delete_app("shop", "");

    sandbox.kube.assert_gone("Namespace", "$NS-own");
}

#[test]
fn an_owner_that_is_added_during_the_prompt_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map("owner") + config_map("kept").orphaned());
    let own = |owners: &[&str]| {
        let reference = |name: &&str| json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": sandbox.kube.uid("ConfigMap", name)});
        sandbox.kube.patch(
            "ConfigMap",
            "kept",
            json!({"metadata": {"ownerReferences": owners.iter().map(reference).collect::<Value>()}}),
        );
    };
    sandbox.kube.create(config_map("late"));
    own(&["owner"]);

    sandbox.confirm_after("delete -a shop", || own(&["owner", "late"])).exits_with(0);

    assert_eq!(sandbox.kube.get("ConfigMap", "kept")["metadata"]["ownerReferences"][0]["name"], "late");
}

#[test]
fn a_kind_that_is_not_served_is_not_taken_as_gone_by_a_caller_who_cannot_list_crds() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    let user = sandbox.user_with_role(ALL_RIGHTS);
    sandbox.deploy("shop", widget("one"));
    sandbox.kube.patch(
        "CustomResourceDefinition",
        WIDGET_CRD,
        json!({"spec": {"versions": [crd_version("v1", false, true)]}}),
    );
    eventually("discovery drops the kind", || {
        sandbox.appctl("delete -a shop --diff-run").run().output().contains("serves no version")
    });

    sandbox.appctl_as(&user, "delete -a shop -y").fails().mentions(&["Widget", "right to list CRDs"]);

    assert!(sandbox.record("shop").is_some());
}
