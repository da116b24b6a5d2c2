//! Lists that go out before the record and the catalog are known, and so save a round trip if they turn out to be wanted.
//!
//! A guess answers a query only if it holds all that the query would find. A wrong one costs its request, and no more.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::list::Listing;
use super::{Cluster, Detail, Query};
use crate::object::{Object, Selector, keys, kinds};

/// A guess that also finds other apps' objects is given up beyond this many.
const MOST_SHARED: usize = 20;

struct Guess {
    query: Query,
    is_optional: bool,
    /// `None` if it failed, or was cut short.
    reply: Shared<BoxFuture<'static, Option<Arc<Listing>>>>,
}

/// Dropping them ends their requests.
pub(crate) struct Guesses {
    all: Vec<Guess>,
    pub digest: String,
    /// The app's label, if an early look at the record has told it.
    pub label: Option<Selector>,
    made: Instant,
    /// The resourceVersion of the record. An older list may lack what the run that wrote the record did.
    earliest: Option<u64>,
}

/// What has the digest, and all else.
pub(crate) fn halves(digest: &str) -> [Selector; 2] {
    [Selector::equal, Selector::unequal].map(|make| make(keys::APP_DIGEST, digest))
}

impl Cluster {
    /// Sends those of these queries that are new, unless requests are scarce or shared.
    pub(crate) fn guess(&self, guesses: &mut Guesses, queries: Vec<Query>) {
        if self.0.options.rate_limit.is_some() || self.1.is_some() {
            return;
        }
        let [stamp, unstamped] = halves(&guesses.digest);
        let own = guesses.label.as_ref().unwrap_or(&stamp);
        for query in queries {
            if guesses.all.iter().any(|guess| guess.query == query) {
                continue;
            }
            let (cluster, sent) = (self.clone(), query.clone());
            let is_own_kind = query.labels.iter().any(|labels| labels.implies(own) || labels.implies(&unstamped));
            let is_optional = !is_own_kind && !query.resource.kind.is_any(kinds::ALWAYS_SEARCHED);
            let most = query.labels.iter().any(|labels| labels != own).then_some(MOST_SHARED);
            let task = tokio::spawn(async move { cluster.list_at_most(&sent, is_optional, most, &|_| true).await });
            let reply = AbortOnDropHandle::new(task).map(|listing| listing.ok()?.ok().map(Arc::new));
            guesses.all.push(Guess { query, is_optional, reply: reply.boxed().shared() });
        }
    }

    /// How long the handshakes took, once they are over. It never ends if they fail.
    #[cfg(feature = "cli")]
    pub(crate) async fn connected(&self) -> std::time::Duration {
        self.0.transport.handshake.wait().await.took
    }

    /// When they went out, which may have had to wait for the handshakes.
    pub(crate) fn departure_of(&self, guesses: &Guesses) -> Instant {
        self.0.transport.handshake.get().map_or(guesses.made, |first| guesses.made.max(first.ended.into()))
    }

    /// The same connection, whose lists are answered by the guesses where they can be.
    pub(crate) fn with_guesses(&self, guesses: Guesses, record: Option<&Object>) -> Self {
        let earliest = record.map(|record| record.resource_version().parse().unwrap_or(u64::MAX));
        Self(Arc::clone(&self.0), self.1.clone(), Some(Arc::new(Guesses { earliest, ..guesses })))
    }
}

impl Guesses {
    /// For the app with this `appctl/app` label.
    pub fn new(digest: String, label: Option<Selector>) -> Self {
        Self { all: Vec::new(), digest, label, made: Instant::now(), earliest: None }
    }

    /// The objects of `query` that the guesses have, and the query for the rest if there may be any.
    pub(super) async fn answer(&self, query: &Query, is_optional: bool) -> (Vec<Object>, Option<Query>) {
        if let Some(objects) = self.whole(query, is_optional).await {
            return (objects, None);
        }
        // What appctl wrote has the app's digest. What else has the app's label is seldom anything.
        let narrowed =
            |selector: Selector| query.labels.clone().map(|labels| query.clone().labelled(&labels.and(selector)));
        if let [Some(stamped), Some(rest)] = halves(&self.digest).map(narrowed)
            && let Some(objects) = self.whole(&stamped, is_optional).await
        {
            let mut look = rest.clone();
            look.detail = Detail::Metadata;
            let is_empty = self.whole(&look, is_optional).await.is_some_and(|others| others.is_empty());
            return (objects, (!is_empty).then_some(rest));
        }
        (Vec::new(), Some(query.clone()))
    }

    async fn whole(&self, query: &Query, is_optional: bool) -> Option<Vec<Object>> {
        // A caller who will not wait long does not wait for a guess that may take long.
        let guess = self.all.iter().find(|guess| guess.query.covers(query) && (guess.is_optional || !is_optional))?;
        let listing = guess.reply.clone().await?;
        let found = listing.objects.iter().filter(|object| query.labels.iter().all(|labels| labels.matches(object)));
        let is_current = match (listing.version.parse::<u64>(), self.earliest) {
            (Ok(version), Some(earliest)) => version >= earliest,
            // What it shows may have gone since, along with the record.
            (version, _) => version.is_ok() && found.clone().next().is_none(),
        };
        let is_cut = query.detail != guess.query.detail;
        is_current.then(|| found.map(|one| if is_cut { one.clone().into_metadata() } else { one.clone() }).collect())
    }
}
