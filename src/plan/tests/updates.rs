//! Holds a deploy to promises 1 and 7, against a model of what Kubernetes deletes after updates and removals.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;
use crate::object::json::text;
use crate::object::kinds;

/// One state of a StatefulSet, a declared claim and its volume. `None` is an object that is not in the input.
#[derive(Clone, Debug)]
struct Release {
    /// The first ordinal, the replicas, and whether claims are deleted when scaled and when deleted.
    set: Option<(u64, u64, bool, bool)>,
    /// The UID of the claim's owner, if it has one.
    claim: Option<Option<&'static str>>,
    is_retained: Option<bool>,
    has_owner: bool,
    replaces: bool,
}

fn any_release() -> impl Strategy<Value = Release> {
    let set = prop::option::weighted(0.8, (0..2u64, 0..4u64, any::<bool>(), any::<bool>()));
    let owners = vec![None, None, None, Some("ConfigMap/owner"), Some("gone")];
    let claim = prop::option::weighted(0.7, prop::sample::select(owners));
    (set, claim, prop::option::weighted(0.8, any::<bool>()), any::<bool>(), prop::bool::weighted(0.25)).prop_map(
        |(set, claim, is_retained, has_owner, replaces)| Release { set, claim, is_retained, has_owner, replaces },
    )
}

fn manifests(release: &Release) -> Vec<Object> {
    let policy = |deletes: bool| if deletes { "Delete" } else { "Retain" };
    let set = release.set.map(|(start, replicas, when_scaled, when_deleted)| {
        workload("StatefulSet", "db", "").merged(&json!({"spec": {
            "ordinals": {"start": start},
            "replicas": replicas,
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": policy(when_scaled), "whenDeleted": policy(when_deleted)},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
        }}))
    });
    let claim = release.claim.map(|owner| {
        let owners = owner.map(|uid| json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]));
        object("PersistentVolumeClaim", "uploads")
            .merged(&json!({"metadata": {"ownerReferences": owners}, "spec": {"volumeName": "disk"}}))
    });
    let volume = release.is_retained.map(|is_retained| {
        object("PersistentVolume", "disk")
            .merged(&json!({"spec": {"persistentVolumeReclaimPolicy": policy(!is_retained)}}))
    });
    let strategy = if release.replaces { "always-replace" } else { "" };
    let storage = [set, claim, volume].into_iter().flatten().map(|object| kapp(&object, "update-strategy", strategy));
    storage.chain(release.has_owner.then(|| config_map("owner"))).chain([config_map("always")]).collect()
}

/// The cluster some time after `release`, with the live object at `protected` annotated.
fn world_after(release: &Release, protected: usize) -> World {
    let mut world = World::with_members(&manifests(&Release { claim: release.claim.map(|_| None), ..release.clone() }));
    if let Some((start, replicas, _, when_deleted)) = release.set {
        let claims =
            (start..start + replicas).map(|ordinal| object("PersistentVolumeClaim", &format!("data-db-{ordinal}")));
        let claims =
            claims.map(|claim| if when_deleted { claim.owned_by(&object("StatefulSet", "db"), true) } else { claim });
        world = world.and(&claims.collect_vec());
    }
    if release.is_retained == Some(true) && release.claim.is_none() {
        world = world.editing("PersistentVolume/disk", |volume| volume.with("status: {phase: Released}"));
    }
    match world.objects.get(protected).map(Object::short) {
        Some(name) => world.editing(&name, |object| object.annotated("appctl/protect", "true")),
        None => world,
    }
}

/// The UIDs that are gone once the plan's own writes are made and the controllers have done their work.
fn destroyed(world: &World, plan: &Plan) -> BTreeSet<String> {
    let own = || plan.changes.iter().filter(|change| !change.is_cascade());
    let mut gone: BTreeSet<String> = own().filter_map(Change::deleted).map(|object| object.uid().to_owned()).collect();
    for before in &world.objects {
        let update = own().filter_map(Change::applied_update).find(|update| update.before.id() == before.id());
        let after = update.map_or(before, |update| &update.after);
        let is_dead = |uid: &str| gone.contains(uid) || world.objects.iter().all(|object| object.uid() != uid);
        let lost_its_owners = after.has_owners() && after.owners().all(|owner| is_dead(owner.uid));
        let is_reclaimed =
            before.status()["phase"] == "Released" && after.spec()["persistentVolumeReclaimPolicy"] == "Delete";
        gone.extend((lost_its_owners || is_reclaimed).then(|| before.uid().to_owned()));
        if after.spec()["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete" {
            let pods = |set: &Object| {
                let start = set.spec()["ordinals"]["start"].as_u64().unwrap();
                start..start + set.spec()["replicas"].as_u64().unwrap()
            };
            let condemned = pods(before).filter(|ordinal| !pods(after).contains(ordinal));
            gone.extend(condemned.map(|ordinal| format!("PersistentVolumeClaim/data-db-{ordinal}")));
        }
    }
    gone
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn a_deploy_destroys_only_what_it_shows_and_data_only_with_consent(
        old in any_release(), new in any_release(), protected in 0..20usize, has_consent: bool,
    ) {
        let world = world_after(&old, protected);
        let plan = world.deploy(&manifests(&new), |options| options.changes.consent.volumes = has_consent);
        let is_dangling = new.claim.flatten().is_some_and(|uid| uid == "gone" || !(old.has_owner && new.has_owner));
        prop_assert_eq!(plan.is_err(), is_dangling);
        let Ok(plan) = plan else { return Ok(()) };

        let gone = destroyed(&world, &plan);
        let shown: BTreeSet<String> = plan.changes.iter().filter_map(Change::deleted).map(|object| object.uid().to_owned()).collect();
        prop_assert_eq!(&gone, &shown);
        let lost = world.objects.iter().filter(|object| gone.contains(object.uid())).collect_vec();
        let policy = plan.changes.iter().filter_map(Change::applied_update).map(|update| &update.after).chain(&world.objects)
            .find(|object| object.is(kinds::PV)).map(|volume| text(&volume.spec()["persistentVolumeReclaimPolicy"]));
        let needs_consent = |object: &&Object| match object.name() {
            "uploads" | "disk" => policy != Some("Retain"),
            // A retention policy is consent, unless the manifest that replaces the StatefulSet no longer has it.
            name if name.starts_with("data-") => new.replaces && new.set.is_some_and(|(.., when_deleted)| !when_deleted) && object.has_owners(),
            _ => false,
        };
        let must_refuse = lost.iter().any(|object| object.has_annotation("appctl/protect")) || (!has_consent && lost.iter().any(needs_consent));
        prop_assert_eq!(!plan.refusals.is_empty(), must_refuse, "{:?}", plan.refusals);
    }
}
