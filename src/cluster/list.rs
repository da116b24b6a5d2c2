//! Reading objects: one, a collection, or many collections at once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde::Deserialize;

use super::request::{Call, path};
use super::{Cluster, FEW_NAMESPACES};
use crate::object::{ApiError, ApiErrorKind, Decoded, Extent, Gap, Object, ObjectId, Resource, Selector, Survey};

const PAGE_SIZE: usize = 1000;
/// A list that fails after this long is not tried again in another form, nor soon by an optional search.
const SLOW: Duration = Duration::from_millis(1900);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Detail {
    Full,
    Metadata,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    pub resource: Arc<Resource>,
    /// Empty for all namespaces.
    pub namespace: String,
    pub detail: Detail,
    pub(super) labels: Option<Selector>,
    fields: String,
}

impl Query {
    pub fn new(resource: &Arc<Resource>, namespace: &str, detail: Detail) -> Self {
        let (labels, fields) = Default::default();
        Self { resource: Arc::clone(resource), namespace: namespace.to_owned(), detail, labels, fields }
    }

    pub fn labelled(self, selector: &Selector) -> Self {
        Self { labels: Some(selector.clone()), ..self }
    }

    pub(super) fn in_full(self) -> Self {
        Self { detail: Detail::Full, ..self }
    }

    /// Whether it finds all that `other` does, in as much detail.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let is_wider = |wider| other.labels.as_ref().is_some_and(|labels| labels.implies(wider));
        (&self.resource, &self.namespace, &self.fields) == (&other.resource, &other.namespace, &other.fields)
            && (self.detail == Detail::Full || other.detail == Detail::Metadata)
            && self.labels.iter().all(is_wider)
    }

    pub fn with_field(self, field: &str, value: &str) -> Self {
        let escaped = value.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        Self { fields: format!("{field}={escaped}"), ..self }
    }

    pub(super) fn path(&self, parameters: &[(&str, &str)]) -> String {
        let labels = self.labels.as_ref().map_or_default(Selector::to_string);
        let selectors = [("labelSelector", labels.as_str()), ("fieldSelector", &self.fields)];
        path(&self.resource, &self.namespace, &[], &[&selectors, parameters].concat())
    }

    pub(super) fn object_from(&self, decoded: Decoded) -> Object {
        decoded
            .into_typed(&self.resource.api_version(), &self.resource.kind.kind, self.detail == Detail::Metadata)
            .into_live()
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    pub objects: Vec<Object>,
    pub version: String,
    /// The server has no metadata-only lists, and so sent whole objects.
    pub fell_back: bool,
}

#[derive(Deserialize)]
struct Page {
    kind: String,
    #[serde(default)]
    metadata: k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta,
    items: Option<Vec<Decoded>>,
}

/// A query for one kind in several namespaces. The namespace of the query itself is ignored.
pub(crate) struct Search {
    pub query: Query,
    pub namespaces: BTreeSet<String>,
    /// Also look in all other namespaces, if the caller may.
    pub everywhere: bool,
    /// The kind is not one of the app's, so if it hangs or throttles it soon becomes a gap.
    pub is_optional: bool,
}

impl Search {
    pub fn new(query: Query, namespaces: &BTreeSet<String>) -> Self {
        Self { query, namespaces: namespaces.clone(), everywhere: false, is_optional: false }
    }
}

type Keep<'a> = &'a (dyn Fn(&Object) -> bool + Sync);

impl Cluster {
    /// `None` if the object, or its kind, does not exist.
    pub(crate) async fn get(&self, resource: &Resource, id: &ObjectId) -> Result<Option<Object>, ApiError> {
        match self.call(Call::get(path(resource, &id.namespace, &[&id.name], &[]))).await {
            Ok(reply) => reply.object().await.map(Some),
            Err(error) => error.into_absence(resource).map(|()| None),
        }
    }

    /// `seen` as it is now. `None` if it is gone, even if another object has taken its name.
    pub(crate) async fn reread(&self, resource: &Resource, seen: &Object) -> Result<Option<Object>, ApiError> {
        Ok(self.get(resource, seen.id()).await?.filter(|current| current.uid() == seen.uid()))
    }

    /// A kind that no longer exists has no objects, and an empty version.
    pub(crate) async fn list(&self, query: &Query) -> Result<Listing, ApiError> {
        self.list_keeping(query, false, &|_| true).await
    }

    /// The objects alone, which may come from an earlier list for other apps, if `is_recent` finds them new enough.
    pub(crate) async fn list_shared(
        &self,
        query: &Query,
        is_recent: impl Fn(&[Object]) -> bool,
    ) -> Result<Vec<Object>, ApiError> {
        let shared = self.list_pooled(query, false, &|_| true).await?.objects;
        Ok(if self.1.is_none() || is_recent(&shared) { shared } else { self.list(query).await?.objects })
    }

    async fn list_keeping(&self, query: &Query, is_optional: bool, keep: Keep<'_>) -> Result<Listing, ApiError> {
        let Some(guesses) = &self.2 else { return self.list_at_most(query, is_optional, None, keep).await };
        let (mut objects, rest) = Box::pin(guesses.answer(query, is_optional)).await;
        objects.retain(keep);
        if let Some(rest) = rest {
            objects.append(&mut self.list_at_most(&rest, is_optional, None, keep).await?.objects);
        }
        Ok(Listing { objects, ..Listing::default() })
    }

    /// If there are more objects than `most`, the listing is empty and has no version.
    pub(super) async fn list_at_most(
        &self,
        query: &Query,
        is_optional: bool,
        most: Option<usize>,
        keep: Keep<'_>,
    ) -> Result<Listing, ApiError> {
        let (traffic, kind) = (&self.0.traffic, &query.resource.kind);
        if let Some(error) = traffic.reason_to_skip(kind).filter(|_| is_optional) {
            return Err(error);
        }
        let started = Instant::now();
        let listing = match self.pages(query, is_optional, most, keep).await {
            Err(error)
                if query.detail == Detail::Metadata
                    && (error.is(ApiErrorKind::Invalid)
                        || (error.is(ApiErrorKind::Unavailable) && started.elapsed() < SLOW)) =>
            {
                let whole = Box::pin(self.pages(&query.clone().in_full(), is_optional, most, keep)).await;
                whole.map(|listing| Listing { fell_back: true, ..listing })
            }
            listing => listing,
        };
        listing.inspect_err(|error| {
            if matches!(error.kind, ApiErrorKind::Unavailable | ApiErrorKind::Throttled) && started.elapsed() > SLOW {
                traffic.give_up_on(kind, error);
            }
        })
    }

    async fn pages(
        &self,
        query: &Query,
        is_optional: bool,
        most: Option<usize>,
        keep: Keep<'_>,
    ) -> Result<Listing, ApiError> {
        let accept = match query.detail {
            Detail::Full => "application/json",
            Detail::Metadata => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        };
        let (mut objects, mut token, limit) = (Vec::new(), String::new(), most.unwrap_or(PAGE_SIZE).to_string());
        loop {
            let call =
                Call { accept, is_optional, ..Call::get(query.path(&[("limit", &limit), ("continue", &token)])) };
            let reply = match self.call(call).await {
                Ok(reply) => reply,
                Err(error) => return error.into_absence(&query.resource).map(|()| Listing::default()),
            };
            let _decoder = self.0.traffic.decoders.acquire().await;
            let page: Page = reply.decode().await?;
            if page.kind == "Status" {
                return Err(ApiError::garbled());
            }
            objects.extend(page.items.into_iter().flatten().map(|item| query.object_from(item)).filter(keep));
            token = page.metadata.continue_.unwrap_or_default();
            if token.is_empty() {
                return Ok(Listing {
                    objects,
                    version: page.metadata.resource_version.unwrap_or_default(),
                    fell_back: false,
                });
            } else if most.is_some() {
                return Ok(Listing::default());
            }
        }
    }

    /// Runs all searches at once. A list that fails becomes a gap, unless the cluster itself cannot be used.
    pub(crate) async fn search(&self, searches: Vec<Search>, keep: Keep<'_>) -> Result<Survey, ApiError> {
        let results = join_all(searches.iter().map(|search| self.search_one(search, keep))).await;
        let mut survey = Survey::default();
        for (search, results) in searches.iter().zip(results) {
            for (extent, result) in results {
                match result {
                    Ok(mut listing) => survey.objects.append(&mut listing.objects),
                    Err(error) if error.is_connection_error() => return Err(error),
                    Err(error) => {
                        let (kind, forbidden) = (search.query.resource.kind.clone(), error.is(ApiErrorKind::Forbidden));
                        survey.gaps.push(Gap { kind, reason: error.message, extent, forbidden });
                    }
                }
            }
        }
        survey.keep_one_address();
        Ok(survey)
    }

    /// With a pool, it takes its objects from a wider list that other apps can use too.
    async fn list_pooled(&self, query: &Query, is_optional: bool, keep: Keep<'_>) -> Result<Listing, ApiError> {
        let Some(pool) = &self.1 else { return self.list_keeping(query, is_optional, keep).await };
        let any_value = query.labels.as_ref().and_then(Selector::as_pair).map(|(key, _)| Selector::exists(key));
        let list = async |namespace: &str| {
            let labels = any_value.clone().or_else(|| query.labels.clone());
            let wider = Query { namespace: namespace.to_owned(), labels, ..query.clone() };
            pool.list(format!("{:?} {}", wider.detail, wider.path(&[])), async {
                Ok(self.list_keeping(&wider, is_optional, &|_| true).await?.objects)
            })
            .await
        };
        let all =
            match list(if pool.is_wide && !self.keeps_to_named_namespaces() { "" } else { &query.namespace }).await {
                Err(error) if error.is(ApiErrorKind::Forbidden) => list(&query.namespace).await,
                all => all,
            }?;
        let is_meant = |object: &&Object| {
            ["", object.namespace()].contains(&&*query.namespace)
                && query.labels.iter().all(|selector| selector.matches(object))
                && keep(object)
        };
        Ok(Listing { objects: all.iter().filter(is_meant).cloned().collect(), ..Listing::default() })
    }

    async fn search_one(&self, search: &Search, keep: Keep<'_>) -> Vec<(Extent, Result<Listing, ApiError>)> {
        let list = async |namespace: &str| {
            self.list_pooled(
                &Query { namespace: namespace.to_owned(), ..search.query.clone() },
                search.is_optional,
                keep,
            )
            .await
        };
        if !search.query.resource.namespaced {
            return vec![(Extent::ClusterScope, list("").await)];
        }
        let namespaces: Vec<&String> = search.namespaces.iter().filter(|namespace| !namespace.is_empty()).collect();
        let mut results = Vec::new();
        if search.everywhere || namespaces.len() > FEW_NAMESPACES {
            let across = match self.keeps_to_named_namespaces() {
                true => Err(ApiError::new(ApiErrorKind::Forbidden, "only named namespaces are searched")),
                false => list("").await,
            };
            if !across.as_ref().is_err_and(|error| error.is(ApiErrorKind::Forbidden)) {
                return vec![(Extent::AllNamespaces, across)];
            }
            results.extend(search.everywhere.then_some((Extent::OtherNamespaces, across)));
        }
        let listings = join_all(namespaces.iter().map(|namespace| list(namespace))).await;
        results.extend(namespaces.into_iter().map(|namespace| Extent::Namespace(namespace.clone())).zip(listings));
        results
    }
}
