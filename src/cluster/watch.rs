//! Following objects: one list and one watch for each kind, shared by all who wait on it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{Stream, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};

use super::connections::Lane;
use super::list::Listing;
use super::request::Call;
use super::{Cluster, Detail, FEW_NAMESPACES, Query, Retry};
use crate::object::{ApiError, ApiErrorKind, Decoded, Object, ObjectId};
use crate::rules::annotations::PROTECT;

/// A watch can stall without ending, so the server is asked to end it. Each lasts three times as long as the one before.
const FIRST_LENGTH: Duration = Duration::from_secs(10);
const LONGEST_LENGTH: Duration = Duration::from_secs(270);
/// A watch that has not ended this long after it should have is taken as stalled.
const OVERTIME: Duration = Duration::from_secs(2);

pub(crate) enum ObjectState {
    Present(Object),
    /// With its final state, if a watch of whole objects reported the deletion.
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
    listeners: HashMap<Option<ObjectId>, Vec<Weak<Notify>>>,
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
        // Without a label, the whole cluster would be far more than the run needs.
        if may_widen
            && query.labels.is_some()
            && !registry.feeds.contains_key(query)
            && !self.cluster.keeps_to_named_namespaces()
        {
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
        self.feed.state().listeners.entry(self.id.clone()).or_default().push(Arc::downgrade(&self.wake));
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

    fn is_followed(&self) -> bool {
        self.state().listeners.values().flatten().any(|listener| listener.strong_count() > 0)
    }

    fn reset(&self, listing: Result<Listing, ApiError>) {
        let mut state = self.state();
        match listing {
            Ok(listing) => {
                // A list without a version cannot be told to be out of date.
                state.version = state.version.max(Some(listing.version.parse().unwrap_or(u64::MAX)));
                state.objects = listing.objects.into_iter().map(|object| (object.id().clone(), slim(object))).collect();
                state.trouble = None;
            }
            Err(error) => state.trouble = Some(error),
        }
        state.listeners.values().flatten().filter_map(Weak::upgrade).for_each(|listener| listener.notify_one());
    }

    fn record(&self, object: Object, is_deleted: bool) {
        let (mut state, id) = (self.state(), object.id().clone());
        state.version = state.version.max(Some(version_of(object.resource_version())));
        if is_deleted {
            state.objects.remove(&id);
            if !object.is_metadata_only() && state.listeners.contains_key(&Some(id.clone())) {
                state.deleted.insert(id.clone(), object);
            }
        } else {
            state.objects.insert(id.clone(), slim(object));
        }
        let listeners = [Some(id), None].into_iter().filter_map(|key| state.listeners.get(&key));
        listeners.flatten().filter_map(Weak::upgrade).for_each(|listener| listener.notify_one());
    }
}

/// Field sets are a third of an object's metadata. A wait asks them only who has added a finalizer or a protection.
fn slim(object: Object) -> Object {
    let needs_them =
        !object.is_metadata_only() || object.finalizers().next().is_some() || object.has_annotation(PROTECT);
    if needs_them { object } else { object.without_field_sets() }
}

/// A server whose versions are not numbers gets 0 for all, and so is believed at once.
fn version_of(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(0)
}

/// Lists once, and then watches on from the last version seen. Where there is no watch, what remains is polling.
async fn follow(cluster: Cluster, query: Query, feed: Arc<Feed>) {
    let lane = cluster.0.traffic.stream_lane();
    let mut follower = Follower { cluster, query, feed, lane, version: String::new(), length: FIRST_LENGTH };
    let (mut retry, mut can_watch) = (Retry::within(Duration::MAX), true);
    loop {
        if follower.version.is_empty() && !follower.list().await {
            return;
        }
        if can_watch && !follower.version.is_empty() {
            let started = Instant::now();
            match follower.watch().await {
                Err(error) if error.is(ApiErrorKind::Throttled) => sleep(error.retry_after.unwrap_or_default()).await,
                // The list that follows tells the waiters what is wrong.
                Err(error) => {
                    (can_watch, follower.version) = (error.is_transient() || error.is_connection_error(), String::new())
                }
                Ok(()) if started.elapsed() > Duration::from_secs(1) => retry = Retry::within(Duration::MAX),
                // A server that ends each watch at once would otherwise never tell anything.
                Ok(()) => follower.version.clear(),
            }
        } else {
            follower.version.clear();
        }
        retry.pause().await;
        while !follower.feed.is_followed() {
            sleep(Duration::from_millis(100)).await;
        }
    }
}

struct Follower {
    cluster: Cluster,
    query: Query,
    feed: Arc<Feed>,
    lane: Lane,
    /// Where the next watch begins. Empty if a list has to come first.
    version: String,
    /// After how long the server is to end the next watch.
    length: Duration,
}

impl Follower {
    /// Returns whether it is worth going on.
    async fn list(&mut self) -> bool {
        let listing = self.cluster.list(&self.query).await;
        if let Ok(listing) = &listing {
            self.version.clone_from(&listing.version);
            if listing.fell_back {
                self.query = self.query.clone().in_full();
            }
        }
        let is_refused = listing.as_ref().is_err_and(|error| !error.is_transient());
        self.feed.reset(listing);
        !is_refused
    }

    async fn watch(&mut self) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct WatchEvent {
            #[serde(rename = "type")]
            what: String,
            object: Decoded,
        }
        let accept = match self.query.detail {
            Detail::Full => "application/json",
            Detail::Metadata => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
        };
        let (limit, started) = (self.length, Instant::now());
        let seconds = limit.as_secs().to_string();
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
            ("resourceVersion", &self.version),
        ];
        let call = Call { accept, ..Call::get(self.query.path(&parameters)) };
        let (deadline, mut first_line) = (started + limit + OVERTIME, None);
        let mut lines = match timeout_at(deadline, self.cluster.lines(&call, self.lane)).await {
            Ok(lines) => lines?,
            Err(_) => return Err(ApiError::new(ApiErrorKind::Unavailable, "the watch did not start")),
        };
        loop {
            let line = match timeout_at(deadline, lines.next()).await {
                Ok(Some(line)) => line,
                Ok(None) => break,
                // The watch has stalled, so only a list tells anything.
                Err(_) => break self.version.clear(),
            };
            first_line.get_or_insert_with(Instant::now);
            let Ok(WatchEvent { what, object }) = serde_json::from_slice(&line) else { break self.version.clear() };
            let object = self.query.object_from(object);
            object.resource_version().clone_into(&mut self.version);
            match what.as_str() {
                "ADDED" | "MODIFIED" | "DELETED" => self.feed.record(object, what == "DELETED"),
                "BOOKMARK" => {}
                _ => return Err(ApiError::new(ApiErrorKind::Unavailable, "the watch has expired")),
            }
        }
        // A proxy that holds a reply back until it is whole lets a change through only when the watch ends.
        let is_held_back = first_line.is_some_and(|time| time >= started + limit);
        if started.elapsed() >= limit && !is_held_back {
            self.length = (limit * 3).min(LONGEST_LENGTH);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::slim;
    use crate::object::from_yaml;
    use crate::rules::marks::is_protected;

    #[test]
    fn a_protection_that_a_controller_copied_is_still_known_as_a_copy() {
        let set = from_yaml(
            "{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: web, annotations: {appctl/protect: 'true'},
              ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: a, controller: true}],
              managedFields: [{manager: kube-controller-manager,
                               fieldsV1: {'f:metadata': {'f:annotations': {'f:appctl/protect': {}}}}}]}}",
        );

        assert!(is_protected(&set.clone().without_field_sets()));
        assert!(!is_protected(&slim(set.into_metadata())));
    }
}
