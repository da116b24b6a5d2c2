//! Live objects as manifests that can be deployed again.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use serde_json::{Value, json};

use super::fields::Ownership;
use super::restore::Restore;
use super::{Action, Change, Plan};
use crate::diff::{strip_bookkeeping, strip_nested_labels, to_yaml};
use crate::object::json::{items, put, take};
use crate::object::{Inventory, Object, ObjectId, has_field, keys, kinds};
use crate::rules::annotations::{NONCE, NOOP};
use crate::setting::RESTORE;

/// Annotations that tie an object to the cluster that it is in.
const BOUND_ANNOTATIONS: &[&str] = &[
    "deployment.kubernetes.io/revision",
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
];

const JOB_LABELS: &[&str] =
    &["controller-uid", "batch.kubernetes.io/controller-uid", "job-name", "batch.kubernetes.io/job-name"];

/// The members that a delete removes. Formats as their manifests, followed by the `Config` that the app remembers.
pub(crate) struct Backup<'a> {
    plan: &'a Plan,
    /// By UID.
    members: HashMap<&'a str, &'a Object>,
    /// The volumes that may outlive their claims, with those claims.
    volumes: HashMap<&'a str, &'a Object>,
    /// The UIDs of members that the run itself changes before they go.
    touched: HashSet<&'a str>,
    documents: BTreeMap<ObjectId, String>,
}

impl<'a> Backup<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let members = plan.leaving.iter().filter(|object| plan.app.membership.is_member(object));
        let retained = |change: &'a Change| {
            let volume = plan.volume(change).filter(|_| change.object.is(kinds::PVC))?;
            let may_stay = volume.is_retained() || volume.reclaim_policy.is_none();
            Some((volume.name.as_deref().filter(|_| may_stay)?, &change.object))
        };
        let woken =
            plan.changes.iter().filter(|change| matches!(change.action, Action::Wake)).map(|change| &change.object);
        let mut backup = Self {
            plan,
            members: members.clone().map(|member| (member.uid(), member)).collect(),
            volumes: plan.changes.iter().filter_map(retained).collect(),
            touched: woken.map(Object::uid).collect(),
            documents: BTreeMap::new(),
        };
        for (name, claim) in &backup.volumes {
            let spec = json!({"claimRef": {"namespace": claim.namespace(), "name": claim.name()}});
            let restore = Restore { rebind: true, partial: !plan.app.is_being_deleted, ..Restore::default() };
            let metadata = json!({"name": name, "annotations": {NOOP: "", keys::RESTORE: json!(restore).to_string()}});
            let document = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec});
            backup.documents.insert(ObjectId::new(kinds::PV, "", name), to_yaml(&document));
        }
        for member in members {
            backup.documents.insert(member.id().clone(), backup.document(member));
        }
        backup
    }

    pub fn places(&self) -> Inventory {
        Inventory::of(self.members.values().copied())
    }

    /// Takes in a later state of an object. Returns whether that changes the backup.
    pub fn update(&mut self, current: &Object) -> bool {
        let Some(planned) = self.members.get(current.uid()) else { return false };
        let mut current = current.clone();
        if self.touched.contains(current.uid()) {
            current.edit(|value| put(value, &["spec", "replicas"], planned.spec()["replicas"].clone()));
        }
        let document = self.document(&current);
        self.documents.insert(current.id().clone(), document.clone()) != Some(document)
    }

    fn document(&self, live: &Object) -> String {
        let ownership = Ownership::of(live, live, &self.plan.rules);
        let mut managed_fields = ownership.entries();
        managed_fields.retain(|entry| entry["subresource"] != "status");
        managed_fields.iter_mut().for_each(|entry| _ = take(entry, &["time"]));
        // The reference to an anchor is the run's own doing.
        let anchor = self.plan.anchor_of(live).map(Object::uid);
        let mut owner_references = items(&live.metadata()["ownerReferences"]).to_vec();
        let planned = self.members.get(live.uid()).into_iter().flat_map(|planned| planned.owners());
        let planned: Vec<&str> = planned.map(|owner| owner.uid).collect();
        owner_references
            .retain(|owner| owner["uid"].as_str() != anchor || anchor.is_some_and(|uid| planned.contains(&uid)));
        for owner in owner_references
            .iter_mut()
            .filter(|owner| owner["uid"].as_str().is_some_and(|uid| self.members.contains_key(uid)))
        {
            take(owner, &["uid"]);
        }
        let is_deleted = || self.plan.changes.iter().filter_map(Change::deleted).any(|gone| gone.uid() == live.uid());
        let rebind = live.is(kinds::PV) && self.volumes.contains_key(live.name()) && !is_deleted();
        let restore = Restore { managed_fields, owner_references, partial: !self.plan.app.is_being_deleted, rebind };

        let keeps_volume = live.spec()["volumeName"].as_str().is_some_and(|name| self.volumes.contains_key(name));
        let mut value = clean(live, ownership.declared(), keeps_volume);
        put(&mut value, &["metadata", "annotations", keys::RESTORE], json!(restore).to_string());
        to_yaml(&value)
    }
}

impl fmt::Display for Backup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&file(self.documents.values(), self.plan.rules.remembered()))
    }
}

/// The text of a backup or an export.
pub(super) fn file(documents: impl Iterator<Item = impl fmt::Display>, configs: &[Value]) -> String {
    let documents = documents
        .map(|document| format!("---\n{document}"))
        .chain(configs.iter().map(|config| format!("---\n{}", to_yaml(config))));
    format!(
        "# Restore with: {RESTORE}\n# Holds Secret values. The contents of volumes are not in it.\n{}",
        documents.collect::<String>()
    )
}

/// Leaves out what ties the object to this life of it, unless its own manifest `declared` that.
fn clean(live: &Object, declared: &Value, keeps_volume: bool) -> Value {
    let mut value = live.value().clone();
    let is_declared = |name: &&str| declared["f:metadata"]["f:finalizers"].get(format!("v:{}", json!(name))).is_some();
    put(&mut value, &["metadata", "finalizers"], live.finalizers().filter(is_declared).collect::<Value>());
    for path in [
        &["status"][..],
        &["metadata", "ownerReferences"],
        &["metadata", "generateName"],
        &["metadata", "annotations", NONCE],
    ] {
        take(&mut value, path);
    }
    let mut remove = |path: &[&str]| _ = (!has_field(declared, path)).then(|| take(&mut value, path));
    BOUND_ANNOTATIONS.iter().for_each(|key| remove(&["metadata", "annotations", key]));
    match (live.kind().group.as_str(), live.kind().kind.as_str()) {
        kinds::SERVICE if live.spec()["clusterIP"] != "None" => {
            ["clusterIP", "clusterIPs"].iter().for_each(|field| remove(&["spec", field]))
        }
        kinds::JOB if live.spec()["manualSelector"] != true => {
            take(&mut value, &["spec", "selector"]);
            for label in JOB_LABELS {
                take(&mut value, &["metadata", "labels", label]);
                take(&mut value, &["spec", "template", "metadata", "labels", label]);
            }
        }
        kinds::NAMESPACE => remove(&["spec"]),
        kinds::POD => remove(&["spec", "nodeName"]),
        kinds::PVC if !keeps_volume && live.has_annotation("pv.kubernetes.io/bound-by-controller") => {
            remove(&["spec", "volumeName"])
        }
        kinds::PV => {
            ["uid", "resourceVersion"].iter().for_each(|field| _ = take(&mut value, &["spec", "claimRef", field]))
        }
        kinds::SECRET if live.value()["type"] == keys::TOKEN_TYPE => {
            take(&mut value, &["data"]);
            take(&mut value, &["metadata", "annotations", keys::ACCOUNT_UID]);
        }
        _ => {}
    }
    strip_nested_labels(&mut value);
    strip_bookkeeping(&mut value);
    value
}
