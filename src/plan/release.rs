//! A Helm release, and the objects that some files name: apps that appctl did not deploy.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::{Input, Membership, Named};
use crate::error::Error;
use crate::manifest::{Document, Origin};
use crate::object::json::{items, put, take};
use crate::object::{Catalog, GroupKind, Inventory, Object, ObjectId, keys};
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
    /// The kind and name of each hook that has succeeded.
    pub succeeded: Vec<(String, String)>,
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
        Ok(Self { manifests: objects.map(|object| (object.id().clone(), object)).collect(), ..Self::default() })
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
        let membership = Membership::by_name(Named {
            manifests,
            release: Some((namespace.clone(), name.clone())),
            ..Named::default()
        });
        Self { namespace, name, records, revisions, membership, crds: Vec::new() }
    }

    /// Gives up these hooks, since nothing on their objects says whose they are.
    pub fn cede(&mut self, contested: HashSet<ObjectId>) {
        if let Some(named) = self.membership.named.as_mut().and_then(Arc::get_mut) {
            named.contested = contested;
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.revisions.iter().flat_map(|revision| &revision.objects)
    }

    fn is_uninstalled(&self) -> bool {
        self.revisions.last().is_some_and(|newest| newest.status == "uninstalled")
    }

    /// Whether an install or an upgrade has succeeded, and has not been undone.
    pub fn is_installed(&self) -> bool {
        !self.is_uninstalled()
            && self.revisions.iter().any(|revision| !["failed", "pending-install"].contains(&&*revision.status))
    }

    pub fn has_run(&self, hook: &Object) -> bool {
        let mut succeeded = self.revisions.iter().flat_map(|revision| &revision.succeeded);
        !self.is_uninstalled() && succeeded.any(|(kind, name)| *kind == hook.kind().kind && name == hook.name())
    }

    /// Whether a CRD comes from `crds/`. Helm stores nothing of subcharts, so one of theirs is known by being Helm's work,
    /// without any release's marks, in a group that this release uses.
    pub fn has_brought(&self, crd: &Object) -> bool {
        let group = crd.name().split_once('.').unwrap_or_default().1;
        let uses_it = |object: &Object| {
            object.kind().group == group
                || items(&object.value()["rules"])
                    .iter()
                    .any(|rule| items(&rule["apiGroups"]).iter().any(|one| one == group))
        };
        let is_helms = crd.release().is_none() && crd.managers().iter().any(|entry| entry.manager == "helm");
        self.revisions.iter().any(|revision| revision.crds.iter().any(|name| name == crd.name()))
            || (is_helms && self.objects().any(uses_it))
    }

    pub fn kinds(&self) -> Vec<GroupKind> {
        self.objects().map(Object::kind).unique().cloned().collect()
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
