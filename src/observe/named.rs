//! Finding the members of a Helm release or of a set of files, which are known by name and not by a label.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;

use super::Observer;
use crate::cluster::{Detail, Query, Search};
use crate::error::Error;
use crate::object::{ApiErrorKind, Catalog, Extent, Gap, GroupKind, Inventory, Object, ObjectId, Survey, kinds};
use crate::plan::{DeployOptions, Membership, Named, Release, Request};
use crate::rules::hooks::is_hook;
use crate::setting::{APP, NAMESPACE};
use crate::store::{Basis, Record, Records, Store, live_releases, read_release, release_name, release_records};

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
                let (observer, contested, crds) = tokio::join!(
                    Self::with(store, catalog.clone(), None, &kinds),
                    contested_hooks(store, &catalog, &release),
                    live_crds(store, &catalog, &release)
                );
                release.cede(contested);
                release.crds = crds;
                let release = (!release.records.is_empty()).then(|| Arc::new(release));
                Ok(Self { named: release.as_ref().map(|release| release.membership.clone()), release, ..observer? })
            }
            Basis::Files(input) => {
                let observer = Self::with(store, discover.await?, None, &input.kinds()).await?;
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
            (Request::Deploy(_, options), _) if let Some(name) = &options.from_helm => {
                let namespace = options.placement.default_namespace.as_deref().unwrap_or(&self.store.namespace);
                self.release_to_take(namespace, release_name(name)?, options).await
            }
            // Until a takeover has finished, Helm can still uninstall the app. So the next deploy goes on with it.
            (
                Request::Deploy(_, options),
                Some(Record { taking_over: Some(name), release_namespace: Some(namespace), .. }),
            ) if options.recalls.is_none() => self.release_to_take(namespace, name, options).await,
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

    async fn release_to_take(
        &self,
        namespace: &str,
        name: &str,
        options: &DeployOptions,
    ) -> Result<(Option<Arc<Release>>, Vec<Object>), Error> {
        if !self.store.is_named() {
            return Err(Error::Usage(format!(
                "{} has no record, so it cannot take a release over: name an app after {APP}",
                self.store.sort()
            )));
        }
        let (records, revisions) = read_release(&self.store.cluster, namespace, name).await?;
        if records.is_empty() {
            let is_done = self.taken_records(namespace).await?.iter().any(|record| record.label("name") == Some(name));
            return match is_done || options.from_helm.is_none() {
                true => Ok((None, Vec::new())),
                false => Err(Error::Usage(format!(
                    "There is no Helm release '{name}' in namespace {namespace}: check its name, and {NAMESPACE}"
                ))),
            };
        }
        let mut release = Release::new(namespace, name, records, revisions, &self.catalog);
        release.cede(contested_hooks(&self.store, &self.catalog, &release).await);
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
    let Some(resource) = catalog.preferred(&kinds::CRD.into()) else { return Vec::new() };
    let all = store.cluster.list(&Query::new(resource, "", Detail::Metadata)).await.unwrap_or_default().objects;
    all.into_iter().filter(|crd| release.has_brought(crd)).collect()
}

/// The hooks of this release that exist, and that another one names too.
async fn contested_hooks(store: &Store, catalog: &Catalog, release: &Release) -> HashSet<ObjectId> {
    let find = async |hook: &Object| {
        store.cluster.get(catalog.nearest(hook)?, hook.id()).await.ok()?.map(|live| live.id().clone())
    };
    let hooks =
        release.objects().filter(|object| is_hook(object) && !object.name().is_empty()).unique_by(|hook| hook.id());
    let live = join_all(hooks.map(find).collect_vec()).await.into_iter().flatten().collect_vec();
    releases_naming(store, catalog, &live, Some(release)).await.into_keys().collect()
}

/// For each of these hook objects that a live release names, its namespace and name.
pub(super) async fn releases_naming(
    store: &Store,
    catalog: &Catalog,
    hooks: &[ObjectId],
    except: Option<&Release>,
) -> HashMap<ObjectId, (String, String)> {
    let Some(first) = hooks.first() else { return HashMap::new() };
    let home = except.map_or(&first.namespace, |release| &release.namespace);
    let is_other = |record: &Object| {
        except.is_none_or(|own| (record.namespace(), record.label("name")) != (&own.namespace, Some(&own.name)))
    };
    let widest = if hooks.iter().all(|id| id.namespace == *home) { home } else { "" };
    let found = match live_releases(&store.cluster, widest, is_other).await {
        Err(_) if widest != home => live_releases(&store.cluster, home, is_other).await,
        found => found,
    };
    let claims = found.into_iter().flatten().flat_map(|(record, revision)| {
        let other = Release::new(
            record.namespace(),
            record.label("name").unwrap_or_default(),
            Vec::new(),
            vec![revision],
            catalog,
        );
        let named = hooks.iter().filter(|id| other.objects().any(|object| object.id() == *id));
        named.map(|id| (id.clone(), (other.namespace.clone(), other.name.clone()))).collect_vec()
    });
    claims.collect()
}
