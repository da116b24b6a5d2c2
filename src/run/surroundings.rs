//! Looks at everything that a deletion could reach, labelled or not.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use crate::cluster::{ApiError, Cluster, Detail, Query, Search};
use crate::object::{Catalog, Extent, Gap, GroupKind, Inventory, Object, Resource, Survey, kinds};
use crate::plan::Membership;

/// Where to look.
#[derive(Default)]
pub(crate) struct Reach {
    /// Every kind, in these namespaces.
    namespaces: BTreeSet<String>,
    /// These kinds, in every namespace.
    kinds: BTreeSet<GroupKind>,
    /// Every kind in every namespace, since a cluster-scoped object can own anything.
    everywhere: bool,
    /// The app's own cluster-scoped objects, of any kind.
    labelled: bool,
}

impl Reach {
    /// All that objects of these kinds and places can take with them.
    pub fn around(inventory: &Inventory) -> Self {
        let mut namespaces = inventory.namespaces();
        Self { everywhere: namespaces.remove(""), namespaces, ..Self::default() }
    }

    /// The contents of these Namespaces and CRDs.
    pub fn inside(containers: &[&Object]) -> Self {
        let namespaces =
            containers.iter().filter(|object| object.is(kinds::NAMESPACE)).map(|namespace| namespace.name().to_owned());
        Self {
            namespaces: namespaces.collect(),
            kinds: containers.iter().filter_map(|crd| crd.defined_kind()).collect(),
            ..Self::default()
        }
    }

    pub fn with_labelled(self) -> Self {
        Self { labelled: true, ..self }
    }

    /// The search for one kind, and whether it finds every object of that kind within reach.
    fn search(&self, resource: &std::sync::Arc<Resource>, membership: &Membership) -> Option<(Search, bool)> {
        // Which claim belongs to which StatefulSet, and to which volume, is in the specs.
        let detail =
            if resource.kind.is_any(&[kinds::PVC, kinds::STATEFUL_SET]) { Detail::Full } else { Detail::Metadata };
        let (query, everywhere) =
            (Query::new(resource, "", detail), self.everywhere || self.kinds.contains(&resource.kind));
        let is_complete = everywhere || (resource.namespaced && !self.namespaces.is_empty());
        let query = if is_complete {
            query
        } else {
            (self.labelled && !resource.namespaced).then(|| query.labelled(&membership.selector))?
        };
        Some((Search { query, namespaces: self.namespaces.clone(), everywhere }, is_complete))
    }
}

pub(crate) async fn survey(
    cluster: &Cluster,
    catalog: &Catalog,
    membership: &Membership,
    mut reach: Reach,
) -> Result<Survey, ApiError> {
    let mut survey = sweep(cluster, catalog, membership, &reach).await?;
    // A Namespace or CRD that has an owner can go with it, and then so do its contents.
    let owned = |kind| survey.objects.iter().filter(move |object| object.is(kind) && object.has_owners());
    let known = reach.namespaces.len();
    reach.namespaces.extend(owned(kinds::NAMESPACE).map(|namespace| namespace.name().to_owned()));
    let definitions = catalog
        .preferred(&kinds::CRD.into())
        .into_iter()
        .flat_map(|crds| owned(kinds::CRD).map(|crd| cluster.get(crds, crd.id())));
    let definitions = try_join_all(definitions).await?;
    if reach.namespaces.len() > known {
        survey = sweep(cluster, catalog, membership, &reach).await?;
    }
    survey.refine(definitions.into_iter().flatten().collect());
    Ok(survey)
}

async fn sweep(
    cluster: &Cluster,
    catalog: &Catalog,
    membership: &Membership,
    reach: &Reach,
) -> Result<Survey, ApiError> {
    let (searches, complete): (Vec<Search>, Vec<bool>) =
        catalog.searchable().filter_map(|resource| reach.search(resource, membership)).unzip();
    let complete: BTreeSet<GroupKind> = searches
        .iter()
        .zip(complete)
        .filter(|(_, complete)| *complete)
        .map(|(search, _)| search.query.resource.kind.clone())
        .collect();
    let could_be_reached = |object: &Object| {
        object.namespace().is_empty()
            || reach.namespaces.contains(object.namespace())
            || object.has_owners()
            || object.kind().is_custom()
            || membership.is_labelled(object)
    };
    let mut survey = cluster.search(searches, &could_be_reached).await?;
    let has_gap =
        |kind: &GroupKind| survey.gaps.iter().any(|gap| gap.kind == *kind && gap.extent != Extent::OtherNamespaces);
    survey.complete = complete.into_iter().filter(|kind| !has_gap(kind)).collect();
    survey.gaps.extend(unavailable_groups(catalog));
    survey.namespaces.clone_from(&reach.namespaces);
    Ok(survey)
}

/// The API groups that may store objects and do not answer.
pub(crate) fn unavailable_groups(catalog: &Catalog) -> impl Iterator<Item = Gap> {
    catalog.unavailable.iter().filter(|(group, _)| !kinds::METRICS_GROUPS.contains(&group.as_str())).map(
        |(group, version)| Gap {
            kind: GroupKind::new(group, ""),
            reason: format!("APIService {version}.{group} is unavailable"),
            extent: Extent::AllNamespaces,
            forbidden: false,
        },
    )
}
