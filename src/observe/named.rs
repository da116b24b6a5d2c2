//! Finding the members of a Helm release or of a set of files, which are known by name and not by a label.

use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;

use super::Observer;
use crate::cluster::{Detail, Query, Search};
use crate::error::Error;
use crate::object::{ApiErrorKind, Catalog, Extent, Gap, GroupKind, Inventory, Object, ObjectId, Survey, kinds};
use crate::plan::{DeployOptions, Membership, Named, Release, Request};
use crate::setting::{APP, NAMESPACE};
use crate::store::{Basis, Records, Store, read_release, release_name, release_records};

impl Observer {
    pub(super) async fn load_named(
        store: &Store,
        discover: impl Future<Output = Result<Catalog, Error>>,
    ) -> Result<Self, Error> {
        match &store.basis {
            Basis::Release(name) => {
                let (catalog, (records, revisions)) =
                    tokio::try_join!(discover, read_release(&store.cluster, &store.namespace, name))?;
                let mut release = Release::new(&store.namespace, name, records, revisions, &catalog);
                let kinds = release.kinds();
                let (observer, crds) = tokio::join!(
                    Self::with(store, catalog.clone(), None, &kinds),
                    live_crds(store, &catalog, &release)
                );
                release.crds = crds;
                let release = (!release.records.is_empty()).then(|| Arc::new(release));
                Ok(Self { named: release.as_ref().map(|release| release.membership.clone()), release, ..observer? })
            }
            Basis::Files(input) => {
                let observer = Self::with(store, discover.await?, None, &input.kinds).await?;
                Ok(Self {
                    named: Some(Membership::by_name(Named::of_files(input, &observer.catalog, &store.namespace)?)),
                    ..observer
                })
            }
            Basis::Named | Basis::Label(_) => Self::with(store, discover.await?, None, &[]).await,
        }
    }

    /// Of each kind of the inventory for which `detail` says how: what has the app's label or, where members are known by
    /// name, those in full and otherwise the metadata of all there is.
    pub async fn list_members(
        &self,
        membership: &Membership,
        inventory: &Inventory,
        detail: impl Fn(&GroupKind) -> Option<Detail>,
    ) -> Result<Survey, Error> {
        let Some(named) = &membership.named else {
            return self.list_labelled(&membership.selector, inventory, detail).await;
        };
        let listed = inventory.0.iter().filter(|(kind, _)| detail(kind) == Some(Detail::Metadata));
        let searches = listed.filter_map(|(kind, namespaces)| {
            Some(Search::new(Query::new(self.catalog.preferred(kind)?, "", Detail::Metadata), namespaces))
        });
        let is_wanted = |manifest: &&Object| {
            detail(manifest.kind()) == Some(Detail::Full) && inventory.covers(manifest.kind(), manifest.namespace())
        };
        let get = async |manifest: &Object| {
            let resource = self.catalog.nearest(manifest).filter(|_| !manifest.name().is_empty())?;
            Some((manifest.id().clone(), self.store.cluster.get(resource, manifest.id()).await))
        };
        let (survey, found) = tokio::join!(
            self.search(searches.collect()),
            join_all(named.manifests.values().filter(is_wanted).map(get).collect_vec())
        );
        let mut survey = survey?;
        for (ObjectId { namespace, kind, .. }, outcome) in found.into_iter().flatten() {
            match outcome {
                Ok(object) => survey.objects.extend(object),
                Err(error) if error.is_connection_error() => return Err(self.listing_failed()(error)),
                Err(error) => {
                    let extent = if namespace.is_empty() { Extent::ClusterScope } else { Extent::Namespace(namespace) };
                    survey.gaps.push(Gap {
                        kind,
                        forbidden: error.is(ApiErrorKind::Forbidden),
                        reason: error.message,
                        extent,
                    });
                }
            }
        }
        Ok(survey)
    }

    /// The release that the request is about, and the members of one that it takes over.
    pub(super) async fn release_for(&self, request: &Request) -> Result<(Option<Arc<Release>>, Vec<Object>), Error> {
        match (request, &self.record) {
            (Request::Deploy(_, options), _) if options.from_helm.is_some() => self.release_to_take(options).await,
            (Request::Delete(_), Some(record)) => {
                let Some(namespace) = &record.release_namespace else { return Ok((None, Vec::new())) };
                let release =
                    Release::new(namespace, "", self.taken_records(namespace).await?, Vec::new(), &self.catalog);
                Ok((Some(Arc::new(release)), Vec::new()))
            }
            (Request::Delete(_), None) => Ok((self.release.clone(), Vec::new())),
            (Request::Deploy(..), _) => Ok((None, Vec::new())),
        }
    }

    async fn taken_records(&self, namespace: &str) -> Result<Vec<Object>, Error> {
        let Some(record) = self.record.as_ref().filter(|record| record.release_namespace.is_some()) else {
            return Ok(Vec::new());
        };
        match release_records(
            &self.store.cluster,
            namespace,
            Records::TakenBy(&record.spec.label_value),
            Detail::Metadata,
        )
        .await
        {
            // The sweep around the app then names Secrets as not searched.
            Err(error) if error.is(ApiErrorKind::Forbidden) => Ok(Vec::new()),
            found => {
                found.map_err(Error::while_doing("Listing the records of the Helm release that the app took over"))
            }
        }
    }

    async fn release_to_take(&self, options: &DeployOptions) -> Result<(Option<Arc<Release>>, Vec<Object>), Error> {
        let name = release_name(options.from_helm.as_deref().unwrap_or_default())?;
        let namespace = options.placement.default_namespace.as_deref().unwrap_or(&self.store.namespace);
        if !self.store.is_named() {
            return Err(Error::Usage(format!(
                "{} has no record, so it cannot take a release over: name an app after {APP}",
                self.store.sort()
            )));
        }
        let (records, revisions) = read_release(&self.store.cluster, namespace, name).await?;
        if records.is_empty() {
            return match self.taken_records(namespace).await?.iter().any(|record| record.label("name") == Some(name)) {
                true => Ok((None, Vec::new())),
                false => Err(Error::Usage(format!(
                    "There is no Helm release '{name}' in namespace {namespace}: check its name, and {NAMESPACE}"
                ))),
            };
        }
        let release = Release::new(namespace, name, records, revisions, &self.catalog);
        let inventory = release.membership.named.iter().map(|named| named.inventory()).next().unwrap_or_default();
        let mut found = self.list_members(&release.membership, &inventory, |_| Some(Detail::Full)).await?;
        inventory.tolerate(found.gaps, options.changes.ignore_failing_apis).map_err(Error::Unsearchable)?;
        found.objects.retain(|object| release.membership.is_member(object));
        Ok((Some(Arc::new(release)), found.objects))
    }

    /// One that cannot be looked up counts as known to Helm.
    pub(super) async fn is_release(&self, namespace: &str, name: &str) -> bool {
        if release_name(name).is_err() || namespace.is_empty() {
            return false;
        }
        let records = release_records(&self.store.cluster, namespace, Records::Of(name), Detail::Metadata).await;
        records
            .map_or(true, |records| records.last().is_some_and(|newest| newest.label("status") != Some("uninstalled")))
    }
}

/// They are only listed as kept, so a caller who may not see them loses little.
async fn live_crds(store: &Store, catalog: &Catalog, release: &Release) -> Vec<Object> {
    let names = release.revisions.iter().flat_map(|revision| &revision.crds).collect_vec();
    let Some(resource) = catalog.preferred(&kinds::CRD.into()).filter(|_| !names.is_empty()) else { return Vec::new() };
    let all = store.cluster.list(&Query::new(resource, "", Detail::Metadata)).await.unwrap_or_default().objects;
    all.into_iter().filter(|crd| names.iter().any(|name| *name == crd.name())).collect()
}
