//! One manifest as a revision keeps it.

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::object::json::{entries, fingerprint, put, take, to_text};
use crate::object::{GroupKind, Object, ObjectId, keys, kinds};
use crate::rules::annotations::{EXISTS, NOOP, VERSIONED};
use crate::rules::hooks::is_hook;

/// One manifest, in its namespace and without the app's labels.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    #[serde(flatten)]
    pub(super) address: Address,
    /// The version that a versioned object got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) version: Option<u64>,
    /// Whether the app lacks nothing when this does not exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) may_be_absent: bool,
    /// JSON, as text: that takes a tenth of the memory, and most readers need only the address.
    pub(super) manifest: Arc<str>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Address {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
}

impl Address {
    pub(super) fn of(object: &Object) -> Self {
        let ObjectId { namespace, name, kind } = object.id().clone();
        Self { api_version: object.api_version().to_owned(), kind: kind.kind, namespace, name }
    }

    pub(super) fn id(&self) -> ObjectId {
        ObjectId::new(GroupKind::of(&self.api_version, &self.kind), &self.namespace, &self.name)
    }

    pub(super) fn to_object(&self) -> Object {
        let metadata = serde_json::json!({"name": self.name, "namespace": self.namespace});
        Object::new(serde_json::json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata}))
    }
}

impl Entry {
    /// `has_final_name` says that the name of a versioned object holds its version already.
    pub(super) fn of(object: &Object, has_final_name: bool) -> Self {
        let mut object = object.clone();
        if has_values(&object) {
            let keys: Value = entries(&object.value()["data"]).map(|(key, _)| (key, "")).collect();
            object.edit(|value| put(value, &["data"], keys));
        }
        if has_final_name && object.has_annotation(VERSIONED) {
            object.edit(|value| put(value, &["metadata", "annotations", keys::RESTORE], "{}"));
        }
        let address = Address::of(&object);
        if is_hook(&object) && object.metadata()["generateName"].is_string() {
            object.edit(|value| _ = take(value, &["metadata", "name"]));
        }
        Self { address, version: None, may_be_absent: may_be_absent(&object), manifest: to_text(object.value()).into() }
    }

    pub(super) fn live_address(&self) -> Address {
        let name =
            self.version.map_or(self.address.name.clone(), |number| format!("{}-ver-{number}", self.address.name));
        Address { name, ..self.address.clone() }
    }

    pub(super) fn object(&self) -> Object {
        Object::new(serde_json::from_str(&self.manifest).unwrap_or_default())
    }
}

pub(super) fn has_values(object: &Object) -> bool {
    object.is(kinds::SECRET) && object.value()["data"].is_object()
}

pub(super) fn may_be_absent(manifest: &Object) -> bool {
    is_hook(manifest)
        || manifest.has_annotation(EXISTS)
        || manifest.has_annotation(NOOP)
        || (manifest.is(kinds::JOB) && manifest.spec()["ttlSecondsAfterFinished"].is_number())
}

/// Whatever their order.
pub(super) fn fingerprint_of(entries: &[Entry]) -> String {
    let mut parts: Vec<String> = entries.par_iter().map(|entry| fingerprint(&entry.manifest)).collect();
    parts.sort();
    fingerprint(&parts.concat())
}
