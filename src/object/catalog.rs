//! The kinds that a cluster serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::json::{items, text};
use super::{Gap, GroupKind, Object, kinds};

/// One served version of a kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Resource {
    pub kind: GroupKind,
    pub version: String,
    pub plural: String,
    pub namespaced: bool,
    /// Its objects can be listed and deleted, so a delete has to look at them.
    pub stored: bool,
    /// It has every verb, as kinds in Kubernetes' own storage do. Nothing is assumed about how others treat an apply.
    pub is_complete: bool,
}

impl Resource {
    pub fn api_version(&self) -> String {
        match self.kind.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// A namespaced kind of the core group, which needs no discovery.
    pub fn core(kind: kinds::Kind, plural: &str) -> Arc<Self> {
        let (kind, version, plural) = (kind.into(), "v1".into(), plural.into());
        Arc::new(Self { kind, version, plural, namespaced: true, stored: true, is_complete: true })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    /// The preferred version comes first.
    kinds: BTreeMap<GroupKind, Vec<Arc<Resource>>>,
    /// The group and version of each APIService that does not answer.
    pub unavailable: Vec<(String, String)>,
}

impl Catalog {
    pub fn add(&mut self, resource: Resource) {
        let versions = self.kinds.entry(resource.kind.clone()).or_default();
        if versions.iter().all(|known| known.version != resource.version) {
            versions.push(Arc::new(resource));
        }
    }

    /// Adds what a CRD serves, or will serve once it is applied.
    pub fn add_definition(&mut self, crd: &Object) {
        let Some(kind) = crd.defined_kind() else { return };
        for version in items(&crd.spec()["versions"]).iter().filter(|version| version["served"] == true) {
            self.add(Resource {
                kind: kind.clone(),
                version: text(&version["name"]).to_owned(),
                plural: text(&crd.spec()["names"]["plural"]).to_owned(),
                namespaced: crd.spec()["scope"] == "Namespaced",
                stored: true,
                is_complete: true,
            });
        }
    }

    pub fn versions(&self, kind: &GroupKind) -> &[Arc<Resource>] {
        self.kinds.get(kind).map_or(&[], Vec::as_slice)
    }

    pub fn preferred(&self, kind: &GroupKind) -> Option<&Arc<Resource>> {
        self.versions(kind).first()
    }

    /// The resource of exactly the object's API version.
    pub fn resource_of(&self, object: &Object) -> Option<&Arc<Resource>> {
        self.versions(object.kind()).iter().find(|resource| resource.version == object.version())
    }

    /// The same, or else the preferred version.
    pub fn nearest(&self, object: &Object) -> Option<&Arc<Resource>> {
        self.resource_of(object).or_else(|| self.preferred(object.kind()))
    }

    /// Every kind that a delete looks at, in its preferred version.
    pub fn searchable(&self) -> impl Iterator<Item = &Arc<Resource>> {
        let preferred = self.kinds.values().filter_map(|versions| versions.first());
        preferred.filter(|resource| resource.stored && !resource.kind.is_any(kinds::UNSEARCHED))
    }

    /// The API groups that may store objects and do not answer.
    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        let storing = self.unavailable.iter().filter(|(group, _)| !kinds::METRICS_GROUPS.contains(&group.as_str()));
        storing.map(|(group, version)| {
            Gap::outage(GroupKind::new(group, ""), format!("APIService {version}.{group} is unavailable"))
        })
    }

    /// The name of the group's APIService that does not answer.
    pub fn unavailable_service(&self, group: &str) -> Option<String> {
        self.unavailable.iter().find(|(name, _)| name == group).map(|(name, version)| format!("{version}.{name}"))
    }
}
