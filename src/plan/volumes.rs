//! How workloads and PersistentVolumeClaims belong together.

use std::collections::{HashMap, HashSet};

use super::effects::reclaim_policy;
use super::snapshot::gather;
use super::{Change, Plan, Snapshot, Unplanned, Volume};
use crate::object::json::{items, text};
use crate::object::{Object, ObjectId, kinds};

/// Whether the StatefulSet made this claim from one of its templates.
pub(crate) fn is_made_by(claim: &Object, set: &Object) -> bool {
    claim.is(kinds::PVC)
        && set.is(kinds::STATEFUL_SET)
        && claim.namespace() == set.namespace()
        && items(&set.spec()["volumeClaimTemplates"]).iter().any(|template| {
            let prefix = format!("{}-{}-", text(&template["metadata"]["name"]), set.name());
            claim.name().strip_prefix(&prefix).is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        })
}

/// Whether the Pods of this workload keep the claim from being deleted.
pub(crate) fn is_held_by(claim: &Object, workload: &Object) -> bool {
    let mounts = |pod: &serde_json::Value| {
        items(&pod["spec"]["volumes"]).iter().any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim.name())
    };
    is_made_by(claim, workload) || (claim.namespace() == workload.namespace() && workload.pod().is_some_and(mounts))
}

impl Volume {
    /// Whether its data outlives the claim for certain.
    pub fn is_retained(&self) -> bool {
        self.reclaim_policy.as_deref() == Some("Retain")
    }
}

/// The storage of each claim or volume that goes, by that object's UID, with the policy that it has by then.
pub(super) fn behind(changes: &[Change], snapshot: &Snapshot) -> Result<HashMap<String, Volume>, Unplanned> {
    let updated = changes.iter().filter_map(Change::applied_update).map(|update| &update.after);
    let updated: HashMap<&str, &Object> =
        updated.filter(|one| one.is(kinds::PV)).map(|one| (one.name(), one)).collect();
    let describe = |object: &Object| {
        let name = if object.is(kinds::PV) { Some(object.name()) } else { object.spec()["volumeName"].as_str() };
        let volume = match name.map(|name| (name, updated.get(name))) {
            Some((_, Some(planned))) => Some(*planned),
            _ if object.is(kinds::PV) => Some(object),
            Some((name, None)) => snapshot.try_get(kinds::PV, name)?.flatten(),
            None => None,
        };
        let reclaim_policy = volume.map(|volume| reclaim_policy(volume).to_owned());
        Ok((object.uid().to_owned(), Volume { name: name.map(str::to_owned), reclaim_policy, object: volume.cloned() }))
    };
    let storage = changes.iter().filter_map(Change::deleted).filter(|object| object.is_any(kinds::STORAGE));
    Ok(gather(storage.map(describe))?.into_iter().collect())
}

impl Plan {
    /// The volumes that the plan shows as retained.
    pub(crate) fn retained_volumes(&self) -> HashSet<ObjectId> {
        let names = self.volumes.values().filter(|volume| volume.is_retained()).flat_map(|volume| &volume.name);
        names.map(|name| ObjectId::new(kinds::PV, "", name)).collect()
    }

    /// The claims among `current` that the plan deletes.
    pub(crate) fn claims_among(&self, current: &[Object]) -> Vec<Object> {
        current.iter().filter(|one| one.is(kinds::PVC) && self.volumes.contains_key(one.uid())).cloned().collect()
    }
}

/// The volumes that the claims among these objects are bound to.
pub(crate) fn bound_to(objects: &[Object]) -> HashSet<ObjectId> {
    let claims = objects.iter().filter(|object| object.is(kinds::PVC));
    claims.filter_map(|claim| Some(ObjectId::new(kinds::PV, "", claim.spec()["volumeName"].as_str()?))).collect()
}
