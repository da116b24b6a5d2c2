//! The rules of "Deleting".

use super::*;
use crate::object::Extent;
use crate::rules::{Collateral, Consent};

fn namespace() -> Object {
    object("Namespace", "n")
}

fn consenting(collateral: Collateral, volumes: bool, other_apps: bool) -> impl FnOnce(&mut DeleteOptions) {
    move |options| options.changes.consent = Consent { collateral: Some(collateral), volumes, other_apps }
}

#[test]
fn members_go_and_take_their_dependents() {
    let (web, set) = (workload("Deployment", "web", ""), object("ReplicaSet", "set"));
    let pods = [set.clone().owned_by(&web, true), object("Pod", "p").owned_by(&set, true)];
    let (world, labelled) = (|| World::with_members(&[config_map("a")]), config_map("x").labelled(keys::APP, "ours"));
    let shared = [config_map("b"), config_map("x").owned_by(&config_map("a"), true).owned_by(&config_map("b"), false)];
    let left = [object("Pod", "p").owned_by(&object("Gadget", "gone"), true)];
    check([
        (
            "controlled",
            World::with_members(&[web]).and(&pods).delete(|_| {}),
            "cascade Pod/p, cascade ReplicaSet/set, delete Deployment/web",
        ),
        (
            "Endpoints",
            World::with_members(&[object("Service", "s")]).and(&[object("Endpoints", "s")]).delete(|_| {}),
            "cascade Endpoints/s, delete Service/s",
        ),
        ("an owner stays", world().and(&shared).delete(|_| {}), "delete ConfigMap/a"),
        (
            "a label proves nothing",
            world().and(std::slice::from_ref(&labelled)).delete(|_| {}),
            "delete ConfigMap/a, keep ConfigMap/x",
        ),
        (
            "owned for deletion",
            world().and(&[kapp(&labelled, "owned-for-deletion", "")]).delete(|_| {}),
            "delete ConfigMap/a, delete ConfigMap/x",
        ),
        (
            "labelled too",
            world().and(&[labelled]).delete(|options| options.changes.delete_labelled = true),
            "delete ConfigMap/a, delete ConfigMap/x",
        ),
        (
            "left by a killed run",
            World { deleted_owners: vec!["Gadget/go".into()], ..world() }.and(&left).delete(|_| {}),
            "cascade Pod/p, delete ConfigMap/a",
        ),
        ("left by someone else", world().and(&left).delete(|_| {}), "delete ConfigMap/a"),
    ]);
}

#[test]
fn what_is_owned_is_a_dependent_unless_it_stands_alone() {
    let (owner, world) = (config_map("a"), || World::with_members(&[config_map("a")]));
    let owned = |kind, controller| object(kind, "x").owned_by(&owner, controller);
    let delete = |object: Object| world().and(&[object]).delete(|_| {});
    let (refused, claim) = ("refuse ConfigMap/a", || world().and(&[owned("PersistentVolumeClaim", true)]));
    let released = owned("Widget", false)
        .labelled("app.kubernetes.io/managed-by", "Helm")
        .annotated("meta.helm.sh/release-name", "r");
    check([
        ("without a controller", delete(owned("Widget", false)), "cascade Widget/x, delete ConfigMap/a"),
        ("a controlled Secret", delete(owned("Secret", true)), "cascade Secret/x, delete ConfigMap/a"),
        ("any other Secret", delete(owned("Secret", false)), refused),
        ("a person's", world().and_by_hand(&owned("Widget", true)).delete(|_| {}), refused),
        ("a release's", delete(released), refused),
        ("another app's", delete(owned("Widget", true).member_of("theirs")), refused),
        ("a claim", claim().delete(|_| {}), refused),
        (
            "a claim with consent",
            claim().delete(|options| options.changes.consent.volumes = true),
            "cascade PersistentVolumeClaim/x!, delete ConfigMap/a",
        ),
    ]);
}

#[test]
fn what_add_ons_derive_goes_with_a_namespace() {
    let delete = |object: Object| World::with_members(&[namespace()]).and(&[object.within("n")]).delete(|_| {});
    let (gone, refused) = ("delete Namespace/n", "refuse Namespace/n");
    check([
        (
            "Rancher",
            delete(object("RoleBinding", "x").labelled("authz.cluster.cattle.io/rtb-owner-updated", "a")),
            gone,
        ),
        ("a trust bundle", delete(config_map("x").labelled("trust.cert-manager.io/bundle", "x")), gone),
        (
            "a generated quota",
            delete(object("ResourceQuota", "x").labelled("generate.kyverno.io/policy-name", "p")),
            gone,
        ),
        ("a generated Secret", delete(object("Secret", "x").labelled("generate.kyverno.io/policy-name", "p")), refused),
    ]);
}

#[test]
fn some_members_are_released() {
    let orphan = kapp(&config_map("a"), "delete-strategy", "orphan");
    let only = |name: &'static str| {
        move |options: &mut DeleteOptions| {
            options.changes.filter = format!(r#"{{"resource": {{"names": ["{name}"]}}}}"#).parse().unwrap()
        }
    };
    let home = |content: Object| World::with_members(&[namespace(), content.within("n")]);
    let owned = || {
        World::with_members(&[config_map("a"), config_map("b")])
            .editing("ConfigMap/b", |live| live.owned_by(&config_map("a"), true))
    };
    let borrowed =
        World::with_members(&[namespace()]).editing("Namespace/n", |live| live.annotated(keys::BORROWED, ""));
    check([
        (
            "strategy",
            World::with_members(std::slice::from_ref(&orphan)).delete(|_| {}),
            "orphan ConfigMap/a, keep ConfigMap/a",
        ),
        (
            "system",
            World::with_members(&[object("Namespace", "kube-system")]).delete(|_| {}),
            "orphan Namespace/kube-system, keep Namespace/kube-system",
        ),
        ("borrowed", borrowed.delete(|_| {}), "orphan Namespace/n, keep Namespace/n"),
        (
            "holds an orphan",
            home(orphan).delete(|_| {}),
            "orphan ConfigMap/a, orphan Namespace/n, keep Namespace/n, keep ConfigMap/a",
        ),
        ("holds what a filter spares", home(config_map("a")).delete(only("n")), "keep Namespace/n"),
        ("loses its owner", owned().delete(only("a")), "delete ConfigMap/a, detach ConfigMap/b"),
        (
            "all",
            World::with_members(&[config_map("a")]).delete(|options| options.orphan_all = true),
            "orphan ConfigMap/a, keep ConfigMap/a",
        ),
    ]);
    assert_eq!(
        [owned().delete(only("a")), owned().delete(|_| {})].map(|plan| plan.unwrap().app.is_being_deleted),
        [false, true]
    );
}

#[test]
fn collateral_needs_a_choice() {
    let holding = |content: Object| World::with_members(&[namespace()]).and(&[content.within("n")]);
    let (plain, claim) = (|| holding(config_map("x")), || holding(object("PersistentVolumeClaim", "x")));
    let theirs = || holding(config_map("x").within("n").member_of("theirs"));
    let marked = |choice| plain().editing("Namespace/n", |live| live.annotated("appctl/collateral", choice));
    let gap = Gap { extent: Extent::Namespace("n".into()), ..Gap::outage(GroupKind::new("", "Secret"), "down".into()) };
    let (refused, kept, deleted) =
        ("refuse Namespace/n", "orphan Namespace/n, keep Namespace/n", "cascade ConfigMap/x!, delete Namespace/n");
    let widgets = World::with_members(&[crd("Widget")]).and(&[object("Widget", "w")]);
    let owner = World::with_members(&[config_map("a")]).and_by_hand(&config_map("x").owned_by(&config_map("a"), false));
    check([
        ("contents", plain().delete(|_| {}), refused),
        ("instances", widgets.delete(|_| {}), "refuse CustomResourceDefinition/widgets.example.com"),
        ("owned", owner.delete(|_| {}), "refuse ConfigMap/a"),
        ("unseen", World { gaps: vec![gap], ..World::with_members(&[namespace()]) }.delete(|_| {}), refused),
        ("keep", plain().delete(consenting(Collateral::Keep, false, false)), kept),
        ("delete", plain().delete(consenting(Collateral::Delete, false, false)), deleted),
        ("a claim", claim().delete(consenting(Collateral::Delete, false, true)), refused),
        (
            "a claim, with consent",
            claim().delete(consenting(Collateral::Delete, true, false)),
            "cascade PersistentVolumeClaim/x!, delete Namespace/n",
        ),
        ("another app's", theirs().delete(consenting(Collateral::Delete, true, false)), refused),
        ("another app's, with consent", theirs().delete(consenting(Collateral::Delete, false, true)), deleted),
        ("annotation", marked("delete").delete(|_| {}), deleted),
        ("the flag destroys less", marked("delete").delete(consenting(Collateral::Keep, false, false)), kept),
        ("the annotation destroys less", marked("refuse").delete(consenting(Collateral::Delete, true, true)), refused),
        (
            "expendable",
            holding(object("Lease", "l")).and(&[config_map("kube-root-ca.crt").within("n")]).delete(|_| {}),
            "delete Namespace/n",
        ),
    ]);
}

#[test]
fn the_claims_of_a_stateful_set_stay_unless_asked_for() {
    let set = workload("StatefulSet", "db", "").with("spec: {volumeClaimTemplates: [{metadata: {name: data}}]}");
    let claim = object("PersistentVolumeClaim", "data-db-0").with("spec: {volumeName: v}");
    let volume = object("PersistentVolume", "v").with("spec: {persistentVolumeReclaimPolicy: Retain}");
    let world = |claim: Object| World::with_members(std::slice::from_ref(&set)).and(&[claim, volume.clone()]);
    let with_volumes = || world(claim.clone()).delete(|options| options.changes.consent.volumes = true);
    check([
        ("default", world(claim.clone()).delete(|_| {}), "delete StatefulSet/db, keep PersistentVolumeClaim/data-db-0"),
        ("asked for", with_volumes(), "delete PersistentVolumeClaim/data-db-0, delete StatefulSet/db"),
        (
            "retention policy",
            world(claim.clone().owned_by(&set, false)).delete(|_| {}),
            "cascade PersistentVolumeClaim/data-db-0, delete StatefulSet/db",
        ),
    ]);
    let plan = with_volumes().unwrap();
    let volume = plan.volume(&plan.changes[0]).unwrap();
    assert_eq!((volume.name.as_deref(), volume.reclaim_policy.as_deref()), (Some("v"), Some("Retain")));
}

#[test]
fn controllers_are_woken_only_on_request_and_for_finalizers() {
    let world = |held: &str| {
        World::with_members(&[
            workload("Deployment", "web", "").with("spec: {replicas: 0}"),
            config_map("a").with(held),
        ])
    };
    let (held, wake) =
        ("metadata: {finalizers: [example.com/hold]}", |options: &mut DeleteOptions| options.wake_controllers = true);
    let plain = "delete ConfigMap/a, delete Deployment/web";
    check([
        ("wake", world(held).delete(wake), "delete ConfigMap/a, delete Deployment/web, wake Deployment/web"),
        ("not asked for", world(held).delete(|_| {}), plain),
        ("no finalizer", world("data: {}").delete(wake), plain),
    ]);
}

#[test]
fn a_second_look_objects_to_what_the_plan_did_not_show() {
    let (web, world) = (workload("Deployment", "web", "").within("n"), || {
        World::with_members(&[namespace(), workload("Deployment", "web", "").within("n")])
    });
    let plan = world().delete(|_| {}).unwrap();
    let surprises = |now: World| {
        let roots = plan.changes.iter().map(|change| &change.object).collect_vec();
        match plan.recheck(&roots, &now.survey(), roots.iter().map(|root| root.uid()).collect()) {
            Ok(()) => String::new(),
            Err(Surprise::Unannounced(objects)) => objects.iter().map(|(object, _)| object.short()).unique().join(", "),
            Err(Surprise::Protected(object) | Surprise::NotRetained(object) | Surprise::Changed(object, _)) => {
                format!("changed {}", object.short())
            }
            Err(Surprise::Unsearchable(gap)) => gap.to_string(),
        }
    };
    let with = |new: Object| surprises(world().and(&[new.within("n")]));
    assert_eq!(surprises(world()), "");
    assert_eq!(with(object("Pod", "p").owned_by(&web, true)), "");
    assert_eq!(with(config_map("x")), "ConfigMap/x");
    assert_eq!(with(object("PersistentVolumeClaim", "x").owned_by(&web, true)), "PersistentVolumeClaim/x");
    assert_eq!(surprises(world().editing("Deployment/web", |live| live.member_of("theirs"))), "Deployment/web");
    assert_eq!(
        surprises(World { gaps: vec![Gap::outage(GroupKind::new("", "Secret"), "down".into())], ..world() }),
        "Secret"
    );
}

#[test]
fn after_a_delete_returned_members_fail_it_and_late_dependents_are_awaited() {
    let web = workload("Deployment", "web", "");
    let plan = World::with_members(std::slice::from_ref(&web)).delete(|_| {}).unwrap();
    let again = web.clone().member_of("ours").with("metadata: {uid: new}").stored("argo");
    let found =
        [again, object("Pod", "late").owned_by(&web, true).stored("kube"), config_map("copy").stored("someone")];

    let failures = plan.remnants(&found);
    assert!(
        failures.len() == 1 && failures[0].message.contains("created again during the delete, by argo"),
        "{failures:?}"
    );
    assert_eq!(outline(plan.late_dependents(&found, &["Deployment/web"].into())), "cascade Pod/late");
    assert_eq!(outline(plan.late_dependents(&found, &[].into())), "", "its owner was spared");
}

#[test]
fn the_inventory_loses_a_kind_only_once_its_objects_are_seen_to_go() {
    let world = World::with_members(&[config_map("a"), object("Secret", "s")]);
    let kinds = |wait| {
        world
            .deploy(&[config_map("a")], |options| options.changes.wait = wait)
            .unwrap()
            .inventory_after
            .kinds()
            .join(" ")
    };
    assert_eq!([kinds(true), kinds(false)], ["ConfigMap", "ConfigMap Secret"]);
}
