//! Reads the cluster: builds the planner's snapshot, answers its questions, and finds out why objects are stuck.

mod answers;
mod diagnose;
mod identity;
mod likely;
mod lineage;
mod members;
mod named;
mod rollout;
mod snapshot;
mod surroundings;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use tokio::time::Instant;

#[cfg(feature = "cli")]
pub(crate) use self::likely::look_ahead;
pub(crate) use self::lineage::{Lineage, pod_queries};
pub(crate) use self::members::SearchScope;
use crate::cluster::Guesses;
use crate::error::Error;
use crate::object::json::items;
use crate::object::{ApiError, ApiErrorKind, Catalog, Gap, GroupKind, Inventory, Object, ObjectId, kinds};
use crate::plan::{Manifest, Membership, Release, Request};
use crate::rules::{Reporting, Rules};
use crate::setting::IGNORE_FAILING_APIS;
use crate::store::{Basis, Record, Revisions, Store};

/// Reads on behalf of one app. It never writes.
pub(crate) struct Observer {
    pub store: Store,
    pub catalog: Catalog,
    pub record: Option<Record>,
    /// For a release or a set of files that names any.
    pub named: Option<Membership>,
    /// The release that the app is.
    pub release: Option<Arc<Release>>,
    /// Set once they have been listed.
    pub revisions: Option<Result<Revisions, ApiError>>,
    /// The app's kinds that exist and cannot be read.
    pub gaps: Vec<Gap>,
    /// Those that may no longer exist. Only a delete has to know.
    unknown: Vec<Gap>,
    /// The kinds that a search waits for as long as it takes.
    own_kinds: HashSet<GroupKind>,
    /// What a digest knows the cluster by.
    clusters: Vec<String>,
    /// For the snapshot, and no later look.
    guesses: Option<Guesses>,
    /// Nothing that it has seen is older than this.
    pub began: Instant,
    /// By UID, objects from an earlier look. A sweep takes those that have not changed, and so holds no second copy.
    pub known: HashMap<String, Object>,
}

impl Observer {
    /// For a run, which has its catalog already and needs no record.
    pub fn new(store: &Store, catalog: Catalog, inventory: &Inventory) -> Self {
        let own_kinds = inventory.kinds().cloned().collect();
        Self {
            store: store.clone(),
            catalog,
            record: None,
            named: None,
            release: None,
            revisions: None,
            gaps: Vec::new(),
            unknown: Vec::new(),
            clusters: Vec::new(),
            guesses: None,
            began: Instant::now(),
            known: HashMap::new(),
            own_kinds,
        }
    }

    /// What every verb reads first: the catalog and the record.
    pub async fn load(store: &Store) -> Result<Self, Error> {
        Self::load_either(store, None, &[]).await
    }

    /// The same for a plan. What else that is likely to need is asked for at once.
    pub async fn load_for(store: &Store, request: &Request) -> Result<Self, Error> {
        let guesses = likely::guess(store, request);
        let kinds = if let Request::Deploy(input, _) = request { input.kinds() } else { Vec::new() };
        let options = request.options();
        let (observer, clusters) = tokio::try_join!(
            Self::load_either(store, options.previous_name.as_deref(), &kinds),
            identity::cluster_ids(store, !options.expected_digests.is_empty()).map(Ok),
        )?;
        Ok(Self { clusters, began: store.cluster.departure_of(&guesses), guesses: Some(guesses), ..observer })
    }

    /// Without a record it takes that of `previous_name`. `kinds` are those that the app is about to have.
    async fn load_either(store: &Store, previous_name: Option<&str>, kinds: &[GroupKind]) -> Result<Self, Error> {
        let discover =
            async { store.cluster.discover().await.map_err(Error::while_doing("Discovering the cluster's kinds")) };
        if matches!(store.basis, Basis::Release(_) | Basis::Files(_)) {
            return Box::pin(Self::load_named(store, discover)).await;
        }
        let (catalog, mut record) = tokio::try_join!(discover, store.find_record())?;
        if let (None, Some(name)) = (&record, previous_name) {
            record = store.sibling(name, &store.namespace)?.find_record().await?;
        }

        Self::with(store, catalog, record, kinds).await
    }

    /// For a caller who has read the catalog and the record already.
    pub async fn with(
        store: &Store,
        mut catalog: Catalog,
        record: Option<Record>,
        kinds: &[GroupKind],
    ) -> Result<Self, Error> {
        let kinds =
            kinds.iter().chain(record.iter().flat_map(|record| record.inventory.kinds())).unique().collect_vec();
        let own_kinds = kinds.iter().copied().cloned().collect();
        let crds = store.cluster.undiscovered_definitions(&catalog, &kinds).await;
        let is_forbidden = crds.as_ref().is_err_and(|error| error.is(ApiErrorKind::Forbidden));
        let mut crds = if is_forbidden { Vec::new() } else { crds.map_err(Error::while_doing("Looking for CRDs"))? };
        crds.retain(|crd| crd.condition("Established", "True").is_some());
        crds.iter().for_each(|crd| catalog.add_definition(crd));
        let gap = |kind: &GroupKind| {
            let reason = match catalog.unavailable_service(&kind.group) {
                Some(service) => {
                    format!("APIService {service} is unavailable; repair it, or pass {IGNORE_FAILING_APIS}")
                }
                None => format!(
                    "{} serves no version; serve one",
                    crds.iter().find(|crd| crd.defined_kind().as_ref() == Some(kind))?
                ),
            };
            Some(Gap::outage(kind.clone(), reason))
        };
        let gaps: Vec<Gap> =
            kinds.into_iter().filter(|kind| catalog.preferred(kind).is_none()).filter_map(gap).collect();
        let is_unknown = |kind: &&GroupKind| {
            is_forbidden
                && kind.is_custom()
                && catalog.preferred(kind).is_none()
                && gaps.iter().all(|gap| gap.kind != **kind)
        };
        let reason = format!(
            "it is not served, and without the right to list CRDs there is no telling whether its objects are gone; if its CRD was deleted, pass {IGNORE_FAILING_APIS}"
        );
        let unknown = record.iter().flat_map(|record| record.inventory.kinds()).filter(is_unknown);
        let unknown = unknown.map(|kind| Gap::outage(kind.clone(), reason.clone())).collect();
        Ok(Self { record, gaps, unknown, own_kinds, ..Self::new(store, catalog, &Inventory::default()) })
    }

    /// Which of these kinds promise a report on readiness. The input's own CRDs count over those that are live.
    pub async fn reporting(store: &Store, catalog: &Catalog, places: &Inventory, input: &[Manifest]) -> Reporting {
        let ask = async |(kind, namespaces): (&GroupKind, &BTreeSet<String>)| {
            let (resource, namespace) = (catalog.preferred(kind).filter(|_| kind.is_custom())?, namespaces.first()?);
            let mut columns = store.cluster.columns(resource, namespace).await;
            let id = ObjectId::new(kinds::CRD, "", &format!("{}.{}", resource.plural, kind.group));
            if Reporting::is_unclear(&columns)
                && let Some(crds) = catalog.preferred(&id.kind)
                && let Ok(Some(crd)) = store.cluster.get(crds, &id).await
            {
                columns = columns_of(&crd);
            }
            Some((kind.clone(), columns))
        };
        let mut reporting = Reporting::at(Timestamp::now());
        join_all(places.0.iter().map(ask).collect_vec())
            .await
            .iter()
            .flatten()
            .for_each(|(kind, columns)| reporting.learn(kind, columns));
        for (kind, crd) in input.iter().filter_map(|one| Some((one.object.defined_kind()?, &one.object))) {
            reporting.learn(&kind, &columns_of(crd));
        }
        reporting
    }

    /// The rules that the record remembers.
    pub fn rules(&self) -> Result<Rules, Error> {
        match &self.store.basis {
            Basis::Files(input) => Ok(Rules::clone(&input.rules)),
            _ => self.record.as_ref().map_or_else(|| Ok(Rules::built_in()), Record::rules),
        }
    }
}

fn columns_of(crd: &Object) -> serde_json::Value {
    items(&crd.spec()["versions"])
        .iter()
        .flat_map(|version| items(&version["additionalPrinterColumns"]))
        .cloned()
        .collect()
}
