//! Where to look for objects, and what a search found and missed.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;

use itertools::Itertools;

use super::{GroupKind, Object, keys};

/// Kinds, each with the namespaces that hold objects of it. `""` stands for the cluster scope.
/// The kind Namespace also lists its objects' names, since a delete has to look inside them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory(pub BTreeMap<GroupKind, BTreeSet<String>>);

impl Inventory {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut inventory = Self::default();
        for object in objects {
            inventory.add(object.kind(), object.namespace());
            if object.is_namespace() {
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

    /// Fails with the gaps that hide a part of the inventory. Otherwise returns all of them, each once.
    pub fn tolerate(
        &self,
        gaps: impl IntoIterator<Item = Gap>,
        ignore_failing_apis: bool,
    ) -> Result<Vec<Gap>, Vec<Gap>> {
        let is_fatal = |gap: &Gap| {
            let hides_members = match &gap.extent {
                Extent::Namespace(namespace) => self.covers(&gap.kind, namespace),
                Extent::ClusterScope | Extent::AllNamespaces => self.0.contains_key(&gap.kind),
                Extent::OtherNamespaces => false,
            };
            hides_members && (gap.forbidden || !ignore_failing_apis)
        };
        let (fatal, tolerated): (Vec<Gap>, _) = gaps.into_iter().unique_by(ToString::to_string).partition(is_fatal);
        if fatal.is_empty() { Ok(tolerated) } else { Err(fatal) }
    }
}

/// Where to look for what a deletion could take along, labelled or not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reach {
    /// Every kind, in these namespaces.
    pub namespaces: BTreeSet<String>,
    /// These kinds, in every namespace.
    pub kinds: BTreeSet<GroupKind>,
    /// Every kind in every namespace, since a cluster-scoped object can own anything.
    pub everywhere: bool,
    /// The app's own cluster-scoped objects, of any kind.
    pub labelled: bool,
}

impl Reach {
    /// All that objects of these kinds and places can take with them.
    pub fn around(inventory: &Inventory) -> Self {
        let mut namespaces = inventory.namespaces();
        Self { everywhere: namespaces.remove(""), namespaces, ..Self::default() }
    }

    /// The contents of these Namespaces and CRDs.
    pub fn inside(containers: &[&Object]) -> Self {
        let namespaces = containers.iter().filter(|object| object.is_namespace());
        Self {
            namespaces: namespaces.map(|namespace| namespace.name().to_owned()).collect(),
            kinds: containers.iter().filter_map(|crd| crd.defined_kind()).collect(),
            ..Self::default()
        }
    }
}

/// A place that could not be searched.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gap {
    /// The kind. Its `kind` is empty where a whole API group does not answer.
    pub kind: GroupKind,
    /// Why the search failed.
    pub reason: String,
    pub(crate) extent: Extent,
    /// The server refused, as opposed to failing.
    pub(crate) forbidden: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Extent {
    ClusterScope,
    AllNamespaces,
    Namespace(String),
    /// The namespaces that the search did not name.
    OtherNamespaces,
}

impl Gap {
    pub(crate) fn outage(kind: GroupKind, reason: String) -> Self {
        Self { kind, reason, extent: Extent::AllNamespaces, forbidden: false }
    }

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

/// What a search found, and where it could not look.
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
    /// Some servers show one object under several groups, or in several namespaces. The address that its identity names
    /// counts, and failing that the one in Kubernetes' own group.
    pub fn keep_one_address(&mut self) {
        let rank = |object: &Object| (object.identified_version().is_none(), object.kind().is_custom());
        let mut best: HashMap<(&str, &str), usize> = HashMap::with_capacity(self.objects.len());
        for (index, object) in self.objects.iter().enumerate() {
            let known = best.entry((object.uid(), object.name())).or_insert(index);
            if *known != index && rank(object) < rank(&self.objects[*known]) {
                *known = index;
            }
        }
        if best.len() < self.objects.len() {
            self.objects = best.into_values().sorted().map(|index| self.objects[index].clone()).collect();
        }
    }

    /// As it will be once the objects of these UIDs are gone.
    pub fn without(&self, gone: &HashSet<&str>) -> Cow<'_, Self> {
        let mut survey = Cow::Borrowed(self);
        if !gone.is_empty() {
            let goes_with_its_record = |object: &Object| {
                object.label(keys::REVISION_OF).is_some() && object.owners().any(|owner| gone.contains(owner.uid))
            };
            survey.to_mut().objects.retain(|object| !gone.contains(object.uid()) && !goes_with_its_record(object));
        }
        survey
    }

    /// Adds objects, which replace those of the same UID.
    pub fn refine(&mut self, better: Vec<Object>) {
        let uids: HashSet<&str> = better.iter().map(Object::uid).collect();
        self.objects.retain(|object| !uids.contains(object.uid()));
        self.objects.extend(better);
    }
}
