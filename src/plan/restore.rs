//! What a backup knows about an object beyond its manifest.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::object::json::{items, put, text};
use crate::object::{Catalog, GroupKind, Object, ObjectId, keys};

/// The annotation `appctl/restore` in a backup.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Restore {
    /// An apply makes every field appctl's, and the next deploy would then remove those that controllers had filled in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub managed_fields: Vec<Value>,
    /// Those to other objects of the backup have no UID, since these come back with new ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<Value>,
    /// The delete left a part of the app, which the backup lacks.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// It is a volume that outlived the claim in its `claimRef`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub rebind: bool,
}

impl Restore {
    pub fn of(manifest: &Value) -> Result<Option<Self>, String> {
        let annotation = manifest["metadata"]["annotations"][keys::RESTORE].as_str().filter(|json| !json.is_empty());
        let damaged =
            |_| format!("annotation {} is not as the backup had it: put it back, or remove it", keys::RESTORE);
        annotation.map(|json| serde_json::from_str(json).map_err(damaged)).transpose()
    }

    pub fn owner_ids<'a>(&'a self, object: &'a Object, catalog: &'a Catalog) -> impl Iterator<Item = ObjectId> + 'a {
        self.owner_references.iter().filter_map(|owner| {
            let resource = catalog.preferred(&kind_of(owner))?;
            Some(ObjectId::new(
                kind_of(owner),
                if resource.namespaced { object.namespace() } else { "" },
                text(&owner["name"]),
            ))
        })
    }

    /// The merge patch that completes `live`. A reference to an owner that is not among `owners` would get it deleted.
    pub fn patch(&self, live: &Object, owners: &[Object]) -> Value {
        let mut references = items(&live.metadata()["ownerReferences"]).to_vec();
        for saved in &self.owner_references {
            let is_meant = |owner: &&Object| {
                (owner.kind(), owner.name()) == (&kind_of(saved), text(&saved["name"]))
                    && saved["uid"].as_str().is_none_or(|uid| uid == owner.uid())
                    && !owner.is_terminating()
            };
            let Some(owner) = owners.iter().find(is_meant) else { continue };
            let has_rival = |known: &Value| {
                known["uid"] == owner.uid() || (known["controller"] == true && saved["controller"] == true)
            };
            if !references.iter().any(has_rival) {
                let mut reference = saved.clone();
                put(&mut reference, &["uid"], owner.uid());
                references.push(reference);
            }
        }
        let key = |entry: &Value| ["manager", "operation", "subresource"].map(|field| entry[field].clone());
        let since = live.managers().iter().map(|entry| json!(entry));
        let since = since.filter(|entry| self.managed_fields.iter().all(|saved| key(saved) != key(entry)));
        let entries: Value = self.managed_fields.iter().cloned().chain(since).collect();
        json!({"metadata": {"annotations": {keys::RESTORE: null}, "managedFields": entries, "ownerReferences": references}})
    }
}

fn kind_of(reference: &Value) -> GroupKind {
    GroupKind::of(text(&reference["apiVersion"]), text(&reference["kind"]))
}
