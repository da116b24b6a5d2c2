//! Live objects as manifests that can be deployed again.

use itertools::Itertools;
use serde_json::Value;

use crate::diff::{strip_bookkeeping, strip_nested_labels, to_yaml};
use crate::object::json::take;
use crate::object::{Object, kinds};
use crate::rules::annotations::{KEEP_ORIGINAL, NONCE, VERSIONED};
use crate::setting::RESTORE;

/// Annotations that tie an object to the cluster that it is in.
const BOUND_ANNOTATIONS: &[&str] = &[
    "deployment.kubernetes.io/revision",
    "kubernetes.io/service-account.uid",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
];

const JOB_LABELS: &[&str] =
    &["controller-uid", "batch.kubernetes.io/controller-uid", "job-name", "batch.kubernetes.io/job-name"];

/// The members, followed by the `Config` documents that the app remembers.
pub(crate) fn manifests(members: &[Object], configs: &[Value]) -> String {
    let documents = members.iter().sorted_by_key(|member| member.id()).map(clean).chain(configs.iter().cloned());
    let body = documents.map(|document| format!("---\n{}", to_yaml(&document))).join("");
    format!("# Restore with: {RESTORE}\n# Holds Secret values. The contents of volumes are not in it.\n{body}")
}

fn clean(live: &Object) -> Value {
    let mut value = live.value().clone();
    let mut remove = |path: &[&str]| drop(take(&mut value, path));
    remove(&["status"]);
    ["ownerReferences", "finalizers", "generateName"].iter().for_each(|field| remove(&["metadata", field]));
    // The names already carry their versions, and the references to them do too.
    BOUND_ANNOTATIONS
        .iter()
        .chain(&[VERSIONED, KEEP_ORIGINAL, NONCE])
        .for_each(|key| remove(&["metadata", "annotations", key]));
    let was_bound_for_it = live.has_annotation("pv.kubernetes.io/bound-by-controller");
    match (live.kind().group.as_str(), live.kind().kind.as_str()) {
        kinds::SERVICE if live.spec()["clusterIP"] != "None" => {
            ["clusterIP", "clusterIPs"].iter().for_each(|field| remove(&["spec", field]))
        }
        kinds::JOB if live.spec()["manualSelector"] != true => {
            remove(&["spec", "selector"]);
            for label in JOB_LABELS {
                remove(&["metadata", "labels", label]);
                remove(&["spec", "template", "metadata", "labels", label]);
            }
        }
        kinds::NAMESPACE => remove(&["spec"]),
        kinds::POD => remove(&["spec", "nodeName"]),
        kinds::PVC if was_bound_for_it => remove(&["spec", "volumeName"]),
        kinds::PV => ["uid", "resourceVersion"].iter().for_each(|field| remove(&["spec", "claimRef", field])),
        kinds::SECRET if live.value()["type"] == "kubernetes.io/service-account-token" => remove(&["data"]),
        _ => {}
    }
    strip_nested_labels(&mut value);
    strip_bookkeeping(&mut value);
    value
}
