//! Claims, volumes and StatefulSets.

use serde_json::json;

use super::client::text;
use super::manifests::{Manifest, claim_spec, object, workload};
use super::{Client, eventually};

pub const CLAIM: &str = "PersistentVolumeClaim";
pub const VOLUME: &str = "PersistentVolume";
/// The name of [`volume`].
pub const DISK: &str = "$NS-disk";

/// A StatefulSet whose controller makes the claim `data-db-0`.
pub fn database() -> Manifest {
    workload("StatefulSet", "db", "example/db:1")
        .with(json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}]}}))
}

/// A volume that is set aside for this claim of the sandbox. No driver serves it, so it outlives its reclaim policy.
pub fn volume(reclaim_policy: &str, claim: &str) -> Manifest {
    object("v1", VOLUME, DISK).with(json!({"spec": {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "persistentVolumeReclaimPolicy": reclaim_policy,
        "csi": {"driver": "disks.example.com", "volumeHandle": "$NS"},
        "claimRef": {"namespace": "$NS", "name": claim},
    }}))
}

impl Client {
    /// Returns the name of its volume.
    #[track_caller]
    pub fn await_bound(&self, claim: &str) -> String {
        eventually("the claim is bound", || {
            self.find(CLAIM, claim).is_some_and(|claim| claim["status"]["phase"] == "Bound")
        });
        text(&self.spec(CLAIM, claim)["volumeName"]).to_owned()
    }
}
