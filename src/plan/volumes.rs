//! How workloads and PersistentVolumeClaims belong together.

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
    let pod = if workload.is(kinds::POD) { Some(workload.value()) } else { workload.pod_template() };
    let mounts = |pod: &serde_json::Value| {
        items(&pod["spec"]["volumes"]).iter().any(|volume| volume["persistentVolumeClaim"]["claimName"] == claim.name())
    };
    is_made_by(claim, workload) || (claim.namespace() == workload.namespace() && pod.is_some_and(mounts))
}
