//! Following objects: one list and one watch for each kind, shared by all who wait on it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::connections::Lane;
use super::list::{FEW_NAMESPACES, Listing};
use super::request::Call;
use super::{Cluster, Detail, Query, Retry};
use crate::object::{ApiError, ApiErrorKind, Decoded, Object, ObjectId};

/// A watch can stall without ending, so one that is quiet for this long is checked by a new list.
const QUIET_LIMIT: Duration = Duration::from_secs(10);

pub(crate) enum ObjectState {
    Present(Object),
    /// With its final state, if the watch reported the deletion.
    Absent(Option<Object>),
}

/// The watches of one run. They end when it is dropped.
pub(crate) struct Watches {
    cluster: Cluster,
    registry: Mutex<Registry>,
}

#[derive(Default)]
struct Registry {
    feeds: HashMap<Query, Arc<Feed>>,
    /// The namespaces followed so far, under the query for all of them.
    spread: HashMap<Query, HashSet<String>>,
    tasks: JoinSet<()>,
}

#[derive(Default)]
struct Feed(Mutex<FeedState>);

#[derive(Default)]
struct FeedState {
    /// The resourceVersion that `objects` reflects. `None` before the first list.
    version: Option<u64>,
    objects: HashMap<ObjectId, Object>,
    deleted: HashMap<ObjectId, Object>,
    /// Why the last list failed.
    trouble: Option<ApiError>,
    /// Under `None`, those who follow every object.
    listeners: HashMap<Option<ObjectId>, Vec<Arc<Notify>>>,
}

impl Watches {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), registry: Mutex::default() }
    }

    /// Follows one object, from the state that `since` has. Without an id, follows all that the query finds.
    pub fn track(&self, query: Query, id: Option<&ObjectId>, since: Option<&Object>) -> Tracker<'_> {
        let (feed, since) = (self.feed(&query, true), since.map_or(0, |object| version_of(object.resource_version())));
        let tracker = Tracker { watches: self, feed, query, id: id.cloned(), since, wake: Arc::default() };
        tracker.listen();
        tracker
    }

    /// All that the query finds: at once, and then whenever that may have changed.
    pub fn follow_all(&self, query: Query) -> impl Stream<Item = Result<Vec<Object>, ApiError>> {
        futures::stream::unfold(self.track(query, None, None), |mut tracker| async {
            let objects = tracker.changed().await.map(|()| tracker.feed.state().objects.values().cloned().collect());
            Some((objects, tracker))
        })
    }

    /// Starts following early, to have the list behind us when the wait begins.
    pub fn prepare(&self, query: &Query) {
        self.feed(query, true);
    }

    /// Why some kind cannot be followed at the moment.
    pub fn trouble(&self) -> Option<ApiError> {
        let registry = self.registry.lock();
        registry.feeds.values().find_map(|feed| feed.state().trouble.clone().filter(ApiError::is_transient))
    }

    fn feed(&self, query: &Query, may_widen: bool) -> Arc<Feed> {
        let registry = &mut *self.registry.lock();
        let mut chosen = query.clone();
        if may_widen && !registry.feeds.contains_key(query) && !self.cluster.keeps_to_named_namespaces() {
            let mut wide = query.clone();
            wide.namespace.clear();
            let namespaces = registry.spread.entry(wide.clone()).or_default();
            namespaces.insert(query.namespace.clone());
            if namespaces.len() > FEW_NAMESPACES {
                chosen = wide;
            }
        }
        let feed = registry.feeds.entry(chosen).or_insert_with_key(|query| {
            let feed = Arc::new(Feed::default());
            registry.tasks.spawn(follow(self.cluster.clone(), query.clone(), Arc::clone(&feed)));
            feed
        });
        Arc::clone(feed)
    }
}

pub(crate) struct Tracker<'a> {
    watches: &'a Watches,
    feed: Arc<Feed>,
    query: Query,
    id: Option<ObjectId>,
    since: u64,
    wake: Arc<Notify>,
}

impl Tracker<'_> {
    fn listen(&self) {
        self.feed.state().listeners.entry(self.id.clone()).or_default().push(Arc::clone(&self.wake));
        self.wake.notify_one();
    }

    /// The object's state: at once the first time, and then whenever it may have changed. Safe to cancel.
    pub async fn next(&mut self) -> Result<ObjectState, ApiError> {
        self.changed().await?;
        let state = self.feed.state();
        let find = |among: &HashMap<ObjectId, Object>| among.get(self.id.as_ref()?).cloned();
        Ok(find(&state.objects).map_or_else(|| ObjectState::Absent(find(&state.deleted)), ObjectState::Present))
    }

    async fn changed(&mut self) -> Result<(), ApiError> {
        loop {
            self.wake.notified().await;
            let (version, refusal) = {
                let state = self.feed.state();
                (state.version, state.trouble.clone().filter(|error| !error.is_transient()))
            };
            if let Some(error) = refusal {
                // The caller may have rights in this namespace without having them in all.
                let narrow = self.watches.feed(&self.query, false);
                if Arc::ptr_eq(&narrow, &self.feed) {
                    return Err(error);
                }
                self.feed = narrow;
                self.listen();
            } else if version >= Some(self.since) {
                return Ok(());
            }
        }
    }
}

impl Feed {
    fn state(&self) -> MutexGuard<'_, FeedState> {
        self.0.lock()
    }

    fn reset(&self, listing: Result<Listing, ApiError>) {
        let mut state = self.state();
        match listing {
            Ok(listing) => {
                state.version = state.version.max(Some(version_of(&listing.version)));
                state.objects = listing.objects.into_iter().map(|object| (object.id().clone(), object)).collect();
                state.trouble = None;
            }
            Err(error) => state.trouble = Some(error),
        }
        state.listeners.values().flatten().for_each(|listener| listener.notify_one());
    }

    fn record(&self, object: Object, is_deleted: bool) {
        let (mut state, id) = (self.state(), object.id().clone());
        state.version = state.version.max(Some(version_of(object.resource_version())));
        if is_deleted {
            state.objects.remove(&id);
            if state.listeners.contains_key(&Some(id.clone())) {
                state.deleted.insert(id.clone(), object);
            }
        } else {
            state.objects.insert(id.clone(), object);
        }
        let listeners = [Some(id), None].into_iter().filter_map(|key| state.listeners.get(&key));
        listeners.flatten().for_each(|listener| listener.notify_one());
    }
}

/// A server whose versions are not numbers gets 0 for all, and so is believed at once.
fn version_of(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(0)
}

/// Lists and watches in turn. Where the watch is refused, what remains is polling with backoff.
async fn follow(cluster: Cluster, query: Query, feed: Arc<Feed>) {
    let (lane, mut retry, mut watch_from) =
        (cluster.0.traffic.stream_lane(), Retry::within(Duration::MAX), Some(Instant::now()));
    loop {
        let listing = cluster.list(&query).await;
        let version = listing.as_ref().map(|listing| listing.version.clone()).unwrap_or_default();
        let is_refused = listing.as_ref().is_err_and(|error| !error.is_transient());
        feed.reset(listing);
        if is_refused {
            return;
        }
        if !version.is_empty() && watch_from.is_some_and(|time| time <= Instant::now()) {
            let started = Instant::now();
            match watch(&cluster, &query, &version, lane, &feed).await {
                Err(error) if error.is(ApiErrorKind::Forbidden) => watch_from = None,
                Err(error) => watch_from = Some(Instant::now() + error.retry_after.unwrap_or_default()),
                Ok(()) if started.elapsed() > Duration::from_secs(1) => retry = Retry::within(Duration::MAX),
                Ok(()) => {}
            }
        }
        retry.pause().await;
    }
}

async fn watch(cluster: &Cluster, query: &Query, version: &str, lane: Lane, feed: &Feed) -> Result<(), ApiError> {
    #[derive(Deserialize)]
    struct WatchEvent {
        #[serde(rename = "type")]
        what: String,
        object: Decoded,
    }
    let accept = match query.detail {
        Detail::Full => "application/json",
        Detail::Metadata => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
    };
    let call = Call { accept, ..Call::get(query.path(&[("watch", "true"), ("resourceVersion", version)])) };
    let Ok(lines) = timeout(QUIET_LIMIT, cluster.lines(&call, lane)).await else { return Ok(()) };
    let mut lines = lines?;
    while let Ok(Some(line)) = timeout(QUIET_LIMIT, lines.next()).await {
        match serde_json::from_slice(&line) {
            Ok(WatchEvent { what, object }) if ["ADDED", "MODIFIED", "DELETED"].contains(&what.as_str()) => {
                feed.record(query.object_from(object), what == "DELETED");
            }
            _ => break,
        }
    }
    Ok(())
}
