//! A Helm release, and the objects that some files name: apps that appctl did not deploy.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Input, Membership, Named};
use crate::error::Error;
use crate::manifest::{Document, Origin};
use crate::object::json::{put, take};
use crate::object::{Catalog, GroupKind, Inventory, Object, keys};
use crate::rules::annotations::{EXISTS, NOOP};
use crate::rules::hooks::{is_delete_hook, is_hook};

/// The kinds that have left the group `extensions`, with their new API version.
const MOVED: &[(&str, &str)] = &[
    ("Deployment", "apps/v1"),
    ("DaemonSet", "apps/v1"),
    ("ReplicaSet", "apps/v1"),
    ("Ingress", "networking.k8s.io/v1"),
    ("NetworkPolicy", "networking.k8s.io/v1"),
];
/// One stored revision of a release. The user's values are never read.
#[derive(Debug, Default)]
pub(crate) struct ReleaseRevision {
    pub number: u64,
    pub status: String,
    /// The manifests of its objects and hooks.
    pub objects: Vec<Object>,
    /// The names of the CRDs in the chart's folder `crds/`.
    pub crds: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Release {
    pub namespace: String,
    pub name: String,
    /// The metadata of its Secrets or ConfigMaps, and what they hold. Oldest first.
    pub records: Vec<Object>,
    pub revisions: Vec<ReleaseRevision>,
    pub membership: Membership,
    /// The CRDs from `crds/` that exist.
    pub crds: Vec<Object>,
}

/// Gives a manifest the namespace that it has in the cluster, if its kind has one.
fn place(object: &mut Object, catalog: &Catalog, namespace: &str) {
    if let Some((_, version)) = MOVED.iter().find(|(kind, _)| object.is(("extensions", kind))) {
        object.edit(|value| put(value, &["apiVersion"], *version));
    }
    match catalog.preferred(object.kind()).is_none_or(|resource| resource.namespaced) {
        true if object.namespace().is_empty() => object.edit(|value| put(value, &["metadata", "namespace"], namespace)),
        true => {}
        false => object.edit(|value| _ = take(value, &["metadata", "namespace"])),
    }
}

impl Named {
    pub fn of_files(input: &Input, catalog: &Catalog, namespace: &str) -> Result<Self, Error> {
        Error::check(input.problems.clone())?;
        let objects = input.objects().into_iter().map(|(object, _)| object);
        let objects = objects
            .filter(|object| !object.has_annotation(EXISTS) && !object.has_annotation(NOOP))
            .update(|object| place(object, catalog, namespace));
        Ok(Self { manifests: objects.map(|object| (object.id().clone(), object)).collect(), release: None })
    }

    pub fn inventory(&self) -> Inventory {
        Inventory::of(self.manifests.values())
    }
}

impl Release {
    /// Without `revisions`, it is only its records.
    pub fn new(
        namespace: &str,
        name: &str,
        records: Vec<Object>,
        mut revisions: Vec<ReleaseRevision>,
        catalog: &Catalog,
    ) -> Self {
        revisions
            .iter_mut()
            .flat_map(|revision| &mut revision.objects)
            .for_each(|object| place(object, catalog, namespace));
        let objects = revisions.iter().flat_map(|revision| &revision.objects);
        let manifests: HashMap<_, _> = objects.map(|object| (object.id().clone(), object.clone())).collect();
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        let membership = Membership::by_name(Named { manifests, release: Some((namespace.clone(), name.clone())) });
        Self { namespace, name, records, revisions, membership, crds: Vec::new() }
    }

    pub fn kinds(&self) -> Vec<GroupKind> {
        self.revisions.iter().flat_map(|revision| &revision.objects).map(Object::kind).unique().cloned().collect()
    }

    /// The delete hooks of the newest revision, whatever came of that.
    pub fn delete_hooks(&self) -> Option<Input> {
        let newest = self.revisions.last().filter(|revision| revision.status != "uninstalled")?;
        let hooks = newest.objects.iter().filter(|object| is_delete_hook(object)).cloned().collect_vec();
        (!hooks.is_empty()).then(|| input_of(newest, hooks))
    }

    /// A revision's manifests, with the marks that Helm adds as it applies them.
    pub fn as_applied(&self, revision: &ReleaseRevision) -> Input {
        let mark = |object: &mut Object| {
            object.edit(|value| {
                put(value, &["metadata", "labels", keys::MANAGED_BY], "Helm");
                put(value, &["metadata", "annotations", keys::RELEASE_NAME], self.name.as_str());
                put(value, &["metadata", "annotations", keys::RELEASE_NAMESPACE], self.namespace.as_str());
            })
        };
        input_of(revision, revision.objects.iter().filter(|object| !is_hook(object)).cloned().update(mark).collect())
    }
}

impl ReleaseRevision {
    pub fn to_input(&self) -> Input {
        input_of(self, self.objects.clone())
    }
}

fn input_of(revision: &ReleaseRevision, objects: Vec<Object>) -> Input {
    let origin = Origin { file: format!("Helm's revision {}", revision.number).into(), line: 0 };
    objects.iter().map(|object| Document { value: object.value().clone(), origin: origin.clone() }).collect_vec().into()
}
