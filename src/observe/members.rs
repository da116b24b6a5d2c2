//! Finding an app's objects: where its record says they are, or anywhere when it cannot say.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;

use super::Observer;
use crate::cluster::{Detail, Query, Search};
use crate::error::{Error, bullets};
use crate::object::{
    ApiError, ApiErrorKind, Extent, Gap, GroupKind, Inventory, Object, Resource, Selector, Survey, keys, kinds,
};
use crate::plan::Membership;
use crate::rules::annotations::OWNED_FOR_DELETION;
use crate::setting::APP;
use crate::store::{Basis, Record, all_records};

/// How to recognise an app's objects, and where to list them.
pub(crate) struct SearchScope {
    pub membership: Membership,
    /// Where its members are or may be. A failure to list any of this is fatal.
    pub inventory: Inventory,
    /// What a search beyond the inventory missed.
    pub gaps: Vec<Gap>,
}

impl Observer {
    /// `None` for a named app or a release without a record.
    pub async fn scope(&self, likely: &BTreeSet<String>) -> Result<Option<SearchScope>, Error> {
        let record = self.record.as_ref();
        if let Some((membership, named)) =
            self.named.as_ref().and_then(|membership| Some((membership.clone(), membership.named.as_ref()?)))
        {
            return Ok(Some(SearchScope { membership, inventory: named.inventory(), gaps: Vec::new() }));
        }
        let (membership, inventory) = match (record, &self.store.basis) {
            (Some(record), _) => (record.membership(&self.store), record.inventory.clone()),
            (None, Basis::Label(selector)) => (Membership::by_selector(selector.clone()), Inventory::default()),
            (None, _) => return Ok(None),
        };
        if record.is_some_and(|record| record.inventory_is_complete) {
            return Ok(Some(SearchScope { membership, inventory, gaps: Vec::new() }));
        }
        let mut namespaces = &inventory.namespaces() | likely;
        namespaces.insert(self.store.namespace.clone());
        let mut found =
            self.search_kinds(self.catalog.searchable().collect(), &membership.selector, &namespaces, true).await?;
        self.search_each_namespace(&membership.selector, &namespaces, &mut found).await?;
        // kapp's record does not say which kind is in which namespace, so a place that was seen to be empty is dropped.
        let is_ours = |object: &&Object| membership.is_member(object) || object.has_annotation(OWNED_FOR_DELETION);
        let mut located = Inventory::of(found.objects.iter().filter(is_ours));
        found.gaps.extend(self.catalog.gaps());
        for (kind, namespaces) in &inventory.0 {
            let is_unseen = |namespace: &&String| {
                self.catalog.preferred(kind).is_none()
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
        Ok(Some(SearchScope { membership, inventory: located, gaps: found.gaps }))
    }

    pub async fn search_kinds(
        &self,
        resources: Vec<&Arc<Resource>>,
        selector: &Selector,
        namespaces: &BTreeSet<String>,
        everywhere: bool,
    ) -> Result<Survey, Error> {
        let search = |resource| Search {
            everywhere,
            is_optional: true,
            ..Search::new(Query::new(resource, "", Detail::Metadata).labelled(selector), namespaces)
        };
        self.search(resources.into_iter().map(search).collect()).await
    }

    /// For a caller who may list namespaces, but has rights only inside some of them.
    async fn search_each_namespace(
        &self,
        selector: &Selector,
        searched: &BTreeSet<String>,
        found: &mut Survey,
    ) -> Result<(), Error> {
        let refused = found.gaps.iter().filter(|gap| gap.extent == Extent::OtherNamespaces);
        let refused = refused.filter_map(|gap| self.catalog.preferred(&gap.kind)).collect_vec();
        let is_of_use = !refused.is_empty() && !self.store.cluster.keeps_to_named_namespaces();
        let Some(resource) = self.catalog.preferred(&kinds::NAMESPACE.into()).filter(|_| is_of_use) else {
            return Ok(());
        };
        let all =
            self.store.cluster.list(&Query::new(resource, "", Detail::Metadata)).await.unwrap_or_default().objects;
        let others = all.iter().map(Object::name).filter(|name| !searched.contains(*name));
        let searches = others.cartesian_product(&refused).map(|(namespace, resource)| {
            Search::new(Query::new(resource, "", Detail::Metadata).labelled(selector), &[namespace.to_owned()].into())
        });
        found.objects.extend(self.search(searches.collect()).await?.objects);
        Ok(())
    }

    pub async fn search(&self, searches: Vec<Search>) -> Result<Survey, Error> {
        self.search_keeping(searches, &|_| true).await.map_err(self.listing_failed())
    }

    pub(super) async fn search_keeping(
        &self,
        mut searches: Vec<Search>,
        keep: &(dyn Fn(&Object) -> bool + Sync),
    ) -> Result<Survey, ApiError> {
        for search in &mut searches {
            let kind = &search.query.resource.kind;
            search.is_optional &= !self.own_kinds.contains(kind) && !kind.is_any(kinds::ALWAYS_SEARCHED);
        }
        let mut survey = self.store.cluster.search(searches, keep).await?;
        // An object that was met only at another address may be a mirror, or a copy. Its UID tells which.
        let original = async |shown: &Object| {
            let id = shown
                .identified_as()
                .filter(|id| id != shown.id() && id.name == shown.name() && id.kind.kind == shown.kind().kind)?;
            let found = self.store.cluster.get(self.catalog.preferred(&id.kind)?, &id).await;
            found.ok().flatten().filter(|original| original.uid() == shown.uid())
        };
        let custom =
            survey.objects.iter().filter(|object| object.kind().is_custom() && object.has_annotation(keys::IDENTITY));
        let misplaced = custom.filter(|object| object.identified_version().is_none()).collect_vec();
        let originals = join_all(misplaced.into_iter().map(original).collect_vec()).await;
        survey.refine(originals.into_iter().flatten().collect());
        Ok(survey)
    }

    pub(super) fn listing_failed(&self) -> impl FnOnce(ApiError) -> Error {
        Error::while_doing(format!("Listing the objects of app {}", self.store))
    }

    /// Lists by the app's label each kind of the inventory for which `detail` says how.
    pub async fn list_labelled(
        &self,
        selector: &Selector,
        inventory: &Inventory,
        detail: impl Fn(&GroupKind) -> Option<Detail>,
    ) -> Result<Survey, Error> {
        let searches = inventory.0.iter().filter_map(|(kind, namespaces)| {
            let query = Query::new(self.catalog.preferred(kind)?, "", detail(kind)?).labelled(selector);
            Some(Search::new(query, namespaces))
        });
        self.search(searches.collect()).await
    }

    /// The members of an app whose record is gone, by the label that is derived from its name.
    /// Those that another record claims belong to an app that was renamed.
    pub async fn find_lost(
        &self,
        resources: Vec<&Arc<Resource>>,
        namespaces: &BTreeSet<String>,
        everywhere: bool,
    ) -> Result<Survey, Error> {
        let selector = Selector::equal(keys::APP_DIGEST, &self.store.digest());
        let mut lost = self.search_kinds(resources, &selector, namespaces, everywhere).await?;
        let known = self.record.as_ref().map(|record| &*record.spec.label_value);
        lost.objects.retain(|object| {
            object.identified_version().is_some() && object.label(keys::APP).is_some_and(|value| Some(value) != known)
        });
        if lost.objects.is_empty() {
            return Ok(lost);
        }
        let records = match all_records(&self.store.cluster, "").await {
            Ok(records) => records,
            Err(error) if error.is(ApiErrorKind::Forbidden) => {
                let found = bullets(&lost.objects);
                return Err(Error::Record(format!(
                    "App {} has no record, but these objects were deployed under its name:{found}\nWhether they now belong to a renamed app \
                     cannot be checked without the right to list ConfigMaps in all namespaces. Ask for that right, or select them with {APP} label:{}={}",
                    self.store,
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
}
