//! Finding an app's objects: where its record says they are, or anywhere when it cannot say.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::record::{Record, all_records};
use super::{App, Error};
use crate::cluster::{ApiErrorKind, Detail, Query, Search};
use crate::object::{Catalog, Extent, Gap, GroupKind, Inventory, Object, Resource, Selector, Survey, keys, kinds};
use crate::plan::Membership;
use crate::rules::annotations::OWNED_FOR_DELETION;
use crate::run::surroundings::unavailable_groups;

/// What is known about an app before its objects are listed.
pub(super) struct Whereabouts {
    pub membership: Membership,
    /// Where its members are or may be. A failure to list any of this is fatal.
    pub inventory: Inventory,
    /// What a search beyond the inventory missed.
    pub gaps: Vec<Gap>,
}

impl App {
    pub(super) async fn discover(&self) -> Result<Catalog, Error> {
        self.cluster.discover().await.map_err(Error::while_doing("Discovering the cluster's kinds"))
    }

    /// `None` for a named app without a record.
    pub(super) async fn locate(
        &self,
        catalog: &Catalog,
        record: Option<&Record>,
        likely: &BTreeSet<String>,
    ) -> Result<Option<Whereabouts>, Error> {
        let (membership, inventory) = match (record, &self.selector) {
            (Some(record), _) => (record.membership(self), record.inventory.clone()),
            (None, Some(selector)) => (Membership::by_selector(selector.clone()), Inventory::default()),
            (None, None) => return Ok(None),
        };
        if record.is_some_and(|record| record.inventory_is_complete) {
            return Ok(Some(Whereabouts { membership, inventory, gaps: Vec::new() }));
        }
        let namespaces =
            inventory.namespaces().into_iter().chain(likely.iter().cloned()).chain([self.namespace.clone()]).collect();
        let mut found =
            self.search_kinds(catalog.searchable().collect(), &membership.selector, &namespaces, true).await?;
        self.search_each_namespace(catalog, &membership.selector, &namespaces, &mut found).await?;
        // kapp's record does not say which kind is in which namespace, so a place that was seen to be empty is dropped.
        let mut located = Inventory::of(
            found
                .objects
                .iter()
                .filter(|object| membership.is_member(object) || object.has_annotation(OWNED_FOR_DELETION)),
        );
        found.gaps.extend(unavailable_groups(catalog));
        for (kind, namespaces) in &inventory.0 {
            let is_unseen = |namespace: &&String| {
                catalog.preferred(kind).is_none()
                    || found.gaps.iter().any(|gap| {
                        gap.hides_kind(kind) && (gap.extent == Extent::ClusterScope || gap.hides_contents_of(namespace))
                    })
            };
            namespaces.iter().filter(is_unseen).for_each(|namespace| located.add(kind, namespace));
        }
        // Objects that an interrupted delete left behind have no member to lead to them.
        let reached = located.namespaces();
        located =
            located.merged(&Inventory::of(found.objects.iter().filter(|object| !reached.contains(object.namespace()))));
        Ok(Some(Whereabouts { membership, inventory: located, gaps: found.gaps }))
    }

    pub(super) async fn search_kinds(
        &self,
        resources: Vec<&Arc<Resource>>,
        selector: &Selector,
        namespaces: &BTreeSet<String>,
        everywhere: bool,
    ) -> Result<Survey, Error> {
        let search = |resource| Search {
            query: Query::new(resource, "", Detail::Metadata).labelled(selector),
            namespaces: namespaces.clone(),
            everywhere,
        };
        self.search(resources.into_iter().map(search).collect()).await
    }

    /// For a caller who may list namespaces, but has rights only inside some of them.
    async fn search_each_namespace(
        &self,
        catalog: &Catalog,
        selector: &Selector,
        searched: &BTreeSet<String>,
        found: &mut Survey,
    ) -> Result<(), Error> {
        let refused: Vec<&Arc<Resource>> = found
            .gaps
            .iter()
            .filter(|gap| gap.extent == Extent::OtherNamespaces)
            .filter_map(|gap| catalog.preferred(&gap.kind))
            .collect();
        let Some(resource) = catalog
            .preferred(&kinds::NAMESPACE.into())
            .filter(|_| !refused.is_empty() && !self.cluster.keeps_to_named_namespaces())
        else {
            return Ok(());
        };
        let all = self.cluster.list(&Query::new(resource, "", Detail::Metadata)).await.unwrap_or_default().objects;
        let others = all.iter().map(Object::name).filter(|name| !searched.contains(*name));
        let searches = others.cartesian_product(&refused).map(|(namespace, resource)| Search {
            query: Query::new(resource, "", Detail::Metadata).labelled(selector),
            namespaces: BTreeSet::from([namespace.to_owned()]),
            everywhere: false,
        });
        found.objects.extend(self.search(searches.collect()).await?.objects);
        Ok(())
    }

    pub(super) async fn search(&self, searches: Vec<Search>) -> Result<Survey, Error> {
        self.cluster
            .search(searches, &|_| true)
            .await
            .map_err(Error::while_doing(format!("Listing the objects of app {self}")))
    }

    /// Lists by the app's label each kind of the inventory for which `detail` says how.
    pub(super) async fn list_labelled(
        &self,
        catalog: &Catalog,
        selector: &Selector,
        inventory: &Inventory,
        detail: impl Fn(&GroupKind) -> Option<Detail>,
    ) -> Result<Survey, Error> {
        let searches = inventory.0.iter().filter_map(|(kind, namespaces)| {
            let query = Query::new(catalog.preferred(kind)?, "", detail(kind)?).labelled(selector);
            Some(Search { query, namespaces: namespaces.clone(), everywhere: false })
        });
        self.search(searches.collect()).await
    }

    /// The members of an app whose record is gone, by the label that is derived from its name.
    /// Those that another record claims belong to an app that was renamed.
    pub(super) async fn find_lost(
        &self,
        resources: Vec<&Arc<Resource>>,
        namespaces: &BTreeSet<String>,
        everywhere: bool,
    ) -> Result<Survey, Error> {
        let selector = Selector::equal(keys::APP_DIGEST, &Membership::digest_of(&self.namespace, &self.name));
        let mut lost = self.search_kinds(resources, &selector, namespaces, everywhere).await?;
        lost.objects.retain(|object| object.identified_version().is_some() && object.label(keys::APP).is_some());
        if lost.objects.is_empty() {
            return Ok(lost);
        }
        let records = match all_records(&self.cluster, "").await {
            Ok(records) => records,
            Err(error) if error.is(ApiErrorKind::Forbidden) => {
                let found = lost.objects.iter().map(|object| format!("\n- {object}")).join("");
                return Err(Error::Record(format!(
                    "App {self} has no record, but these objects were deployed under its name:{found}\nWhether they now belong to a renamed app \
                     cannot be checked without the right to list ConfigMaps in all namespaces. Ask for that right, or select them with -a label:{}={}",
                    keys::APP,
                    lost.objects[0].label(keys::APP).unwrap_or_default(),
                )));
            }
            Err(error) => return Err(Error::while_doing("Listing app records")(error)),
        };
        let claimed: HashSet<String> =
            records.into_iter().filter_map(|record| Record::label_value_of(&record)).collect();
        lost.objects.retain(|object| !claimed.contains(object.label(keys::APP).unwrap_or_default()));
        Ok(lost)
    }

    /// Adds to the catalog the recorded kinds that discovery misses, and returns those that exist but cannot be read.
    pub(super) async fn complete_catalog(
        &self,
        catalog: &mut Catalog,
        kinds: Vec<&GroupKind>,
    ) -> Result<Vec<Gap>, Error> {
        let definitions = self
            .cluster
            .undiscovered_definitions(catalog, &kinds)
            .await
            .map_err(Error::while_doing("Looking for CRDs"))?;
        definitions
            .iter()
            .filter(|crd| crd.condition("Established", "True").is_some())
            .for_each(|crd| catalog.add_definition(crd));
        let unreadable = |kind: &GroupKind| {
            let has_stored = |crd: &&Object| {
                crd.defined_kind().as_ref() == Some(kind) && crd.condition("Established", "True").is_some()
            };
            let reason = match catalog.unavailable_service(&kind.group) {
                Some(service) => format!(
                    "APIService {service} is unavailable; repair it, or pass --dangerous-ignore-failing-api-services"
                ),
                None => format!("{} serves no version; serve one", definitions.iter().find(has_stored)?),
            };
            Some(Gap { kind: kind.clone(), reason, extent: Extent::AllNamespaces, forbidden: false })
        };
        Ok(kinds.into_iter().filter(|kind| catalog.preferred(kind).is_none()).filter_map(unreadable).collect())
    }
}

/// Fails if a gap hides a part of the inventory. Returns the other gaps, each once.
pub(super) fn tolerate(gaps: Vec<Gap>, inventory: &Inventory, ignore_failing_apis: bool) -> Result<Vec<Gap>, Error> {
    let is_fatal = |gap: &Gap| {
        let hides_members = match &gap.extent {
            Extent::Namespace(namespace) => inventory.covers(&gap.kind, namespace),
            Extent::ClusterScope | Extent::AllNamespaces => inventory.0.contains_key(&gap.kind),
            Extent::OtherNamespaces => false,
        };
        hides_members && (gap.forbidden || !ignore_failing_apis)
    };
    let (fatal, tolerated): (Vec<Gap>, Vec<Gap>) = gaps.into_iter().unique_by(ToString::to_string).partition(is_fatal);
    if fatal.is_empty() { Ok(tolerated) } else { Err(Error::Unsearchable(fatal)) }
}
