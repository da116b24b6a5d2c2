//! How workloads and PersistentVolumeClaims belong together.

use std::collections::HashMap;

use super::snapshot::gather;
use super::{Change, Snapshot, Unplanned, Volume};
use crate::object::json::{items, text};
use crate::object::{Object, kinds};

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

/// The volume behind each claim that goes, by the claim's UID.
pub(super) fn behind(changes: &[Change], snapshot: &Snapshot) -> Result<HashMap<String, Volume>, Unplanned> {
    let describe = |claim: &Object| {
        let name = claim.spec()["volumeName"].as_str();
        let volume = name.map(|name| snapshot.try_get(kinds::PV, name)).transpose()?.flatten().flatten();
        let reclaim_policy = volume.map(|volume| text(&volume.spec()["persistentVolumeReclaimPolicy"]).to_owned());
        Ok((claim.uid().to_owned(), Volume { name: name.map(str::to_owned), reclaim_policy }))
    };
    let claims = changes.iter().filter_map(Change::deleted).filter(|object| object.is(kinds::PVC));
    Ok(gather(claims.map(describe))?.into_iter().collect())
}
