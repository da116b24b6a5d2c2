//! Where to look for objects, and what a search found and missed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;

use super::{GroupKind, Object, kinds};

/// Kinds, each with the namespaces that hold objects of it. `""` stands for the cluster scope.
/// The kind Namespace also lists its objects' names, since a delete has to look inside them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory(pub BTreeMap<GroupKind, BTreeSet<String>>);

impl Inventory {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut inventory = Self::default();
        for object in objects {
            inventory.add(object.kind(), object.namespace());
            if object.is(kinds::NAMESPACE) {
                inventory.add(object.kind(), object.name());
            }
        }
        inventory
    }

    pub fn add(&mut self, kind: &GroupKind, namespace: &str) {
        if !self.covers(kind, namespace) {
            self.0.entry(kind.clone()).or_default().insert(namespace.to_owned());
        }
    }

    pub fn covers(&self, kind: &GroupKind, namespace: &str) -> bool {
        self.0.get(kind).is_some_and(|namespaces| namespaces.contains(namespace))
    }

    pub fn merged(mut self, other: &Self) -> Self {
        for (kind, namespaces) in &other.0 {
            self.0.entry(kind.clone()).or_default().extend(namespaces.iter().cloned());
        }
        self
    }

    pub fn kinds(&self) -> impl Iterator<Item = &GroupKind> {
        self.0.keys()
    }

    pub fn namespaces(&self) -> BTreeSet<String> {
        self.0.values().flatten().cloned().collect()
    }
}

/// A place that could not be searched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    /// The kind. Its `kind` is empty where a whole API group does not answer.
    pub kind: GroupKind,
    /// Why the search failed.
    pub reason: String,
    pub(crate) extent: Extent,
    /// The server refused, as opposed to failing.
    pub(crate) forbidden: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    ClusterScope,
    AllNamespaces,
    Namespace(String),
    /// The namespaces that the search did not name.
    OtherNamespaces,
}

impl Gap {
    pub(crate) fn hides_contents_of(&self, namespace: &str) -> bool {
        self.extent == Extent::AllNamespaces || matches!(&self.extent, Extent::Namespace(name) if name == namespace)
    }

    pub(crate) fn hides_kind(&self, kind: &GroupKind) -> bool {
        self.kind.group == kind.group && (self.kind.kind.is_empty() || self.kind.kind == kind.kind)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind.kind.is_empty() {
            return write!(f, "API group {}", self.kind.group);
        }
        match &self.extent {
            Extent::Namespace(namespace) => write!(f, "{} in namespace {namespace}", self.kind),
            Extent::OtherNamespaces => write!(f, "{} in other namespaces", self.kind),
            Extent::ClusterScope | Extent::AllNamespaces => write!(f, "{}", self.kind),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Survey {
    pub objects: Vec<Object>,
    pub gaps: Vec<Gap>,
    /// Kinds of which an object that is not in `objects` does not exist.
    pub complete: HashSet<GroupKind>,
    /// The namespaces in which that holds.
    pub namespaces: BTreeSet<String>,
}

impl Survey {
    /// Adds objects, which replace those of the same UID.
    pub fn refine(&mut self, better: Vec<Object>) {
        let uids: HashSet<&str> = better.iter().map(Object::uid).collect();
        self.objects.retain(|object| !uids.contains(object.uid()));
        self.objects.extend(better);
    }
}
