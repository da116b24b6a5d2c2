//! Which kinds the cluster serves, in two requests however many there are.

use serde::Deserialize;

use super::request::Call;
use super::{Cluster, Detail, Query};
use crate::object::{ApiError, ApiErrorKind, Catalog, GroupKind, Object, Resource, kinds};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupList {
    kind: String,
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    resources: Vec<Entry>,
    freshness: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    resource: String,
    response_kind: Option<Named>,
    scope: String,
    verbs: Option<Vec<String>>,
}

impl Cluster {
    pub(crate) async fn discover(&self) -> Result<Catalog, ApiError> {
        match &self.1 {
            Some(pool) => pool.catalog(self.fetch_catalog()).await.map(|catalog| Catalog::clone(&catalog)),
            None => self.fetch_catalog().await,
        }
    }

    async fn fetch_catalog(&self) -> Result<Catalog, ApiError> {
        let fetch = async |path: &str| {
            self.call(Call { accept: AGGREGATED, ..Call::get(path.into()) }).await?.decode::<GroupList>().await
        };
        let (core, named) = tokio::try_join!(fetch("/api"), fetch("/apis"))?;
        if core.kind.is_empty() || named.kind.is_empty() {
            return Err(ApiError::garbled());
        } else if [&core, &named].iter().any(|list| list.kind != "APIGroupDiscoveryList") {
            return Err(ApiError::new(
                ApiErrorKind::Invalid,
                "the server lacks aggregated discovery: appctl needs Kubernetes 1.30 or later",
            ));
        }
        let mut catalog = Catalog::default();
        for Group { metadata: Named { name: group, .. }, versions } in core.items.into_iter().chain(named.items) {
            for Version { version, resources, freshness } in versions {
                if freshness == "Stale" {
                    catalog.unavailable.push((group.clone(), version));
                    continue;
                }
                for Entry { resource, response_kind, scope, verbs } in resources {
                    let Some(kind) = response_kind.filter(|named| !named.kind.is_empty()) else { continue };
                    let has = |wanted: &[&str]| wanted.iter().all(|verb| verbs.iter().flatten().any(|has| has == verb));
                    let is_built_in = kinds::BUILT_IN_GROUPS.contains(&group.as_str());
                    catalog.add(Resource {
                        kind: GroupKind::new(&group, &kind.kind),
                        version: version.clone(),
                        plural: resource,
                        namespaced: scope == "Namespaced",
                        stored: has(&["list", "delete"]),
                        is_complete: has(&["patch", "watch"]) && (is_built_in || has(&["deletecollection"])),
                    });
                }
            }
        }
        Ok(catalog)
    }

    /// The CRDs of those of `wanted` that discovery does not show. It lags behind a new CRD, and omits one
    /// that serves no version.
    pub(crate) async fn undiscovered_definitions(
        &self,
        catalog: &Catalog,
        wanted: &[&GroupKind],
    ) -> Result<Vec<Object>, ApiError> {
        let missing: Vec<_> =
            wanted.iter().filter(|kind| kind.is_custom() && catalog.preferred(kind).is_none()).collect();
        let Some(crds) = catalog.preferred(&kinds::CRD.into()).filter(|_| !missing.is_empty()) else {
            return Ok(Vec::new());
        };
        let all = self.list(&Query::new(crds, "", Detail::Metadata)).await?.objects;
        let in_group = |crd: &&Object| {
            crd.name().split_once('.').is_some_and(|(_, group)| missing.iter().any(|kind| kind.group == group))
        };
        let found =
            futures::future::try_join_all(all.iter().filter(in_group).map(|crd| self.get(crds, crd.id()))).await?;
        let defines_missing =
            |crd: &Object| crd.defined_kind().is_some_and(|kind| missing.iter().any(|missing| ***missing == kind));
        Ok(found.into_iter().flatten().filter(defines_missing).collect())
    }
}
