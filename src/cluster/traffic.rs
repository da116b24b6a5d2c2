//! How many requests go at once, how fast, and on which connection.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

use super::connections::Lane;
use crate::object::{ApiError, GroupKind};

/// Leaves room among a connection's 100 streams for the lock's renewal.
const MAX_IN_FLIGHT: usize = 96;

/// How long a kind that did not answer is left out of searches that can do without it.
const GRUDGE: Duration = Duration::from_secs(60);

/// What all requests of one client share.
pub(super) struct Traffic {
    slots: Semaphore,
    /// To decode more pages at once than there are cores would only take more memory.
    pub decoders: Semaphore,
    /// For each collection that has answered 429, when to come back. One kind's trouble delays no other.
    resume_at: Mutex<HashMap<String, Instant>>,
    /// The kinds that a search has given up on, with when and why.
    given_up: Mutex<HashMap<GroupKind, (Instant, ApiError)>>,
    /// When the rate limit's bucket will be full again.
    refilled_at: Mutex<Instant>,
    streams_opened: AtomicUsize,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            slots: Semaphore::new(MAX_IN_FLIGHT),
            decoders: Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1),
            resume_at: Mutex::default(),
            given_up: Mutex::default(),
            refilled_at: Mutex::new(Instant::now()),
            streams_opened: AtomicUsize::new(0),
        }
    }
}

impl Traffic {
    pub async fn await_turn(&self, path: &str, rate_limit: Option<(f64, u32)>) -> Option<SemaphorePermit<'_>> {
        let mut slot = self.slots.acquire().await.ok();
        while let Some(time) = self.pause_of(path) {
            drop(slot);
            sleep_until(time).await;
            slot = self.slots.acquire().await.ok();
        }
        let mut turn = Instant::now();
        if let Some((per_second, burst)) = rate_limit {
            let interval = Duration::try_from_secs_f64(per_second.recip()).unwrap_or_default();
            let mut refilled_at = self.refilled_at.lock();
            *refilled_at = Instant::now().max(*refilled_at) + interval;
            turn = turn.max(refilled_at.checked_sub(interval.saturating_mul(burst)).unwrap_or(turn));
        }
        if turn > Instant::now() {
            sleep_until(turn).await;
        }
        slot
    }

    pub fn pause_for(&self, path: &str, pause: Duration) {
        self.resume_at.lock().insert(collection(path), Instant::now() + pause);
    }

    fn pause_of(&self, path: &str) -> Option<Instant> {
        let mut pauses = self.resume_at.lock();
        pauses.retain(|_, time| *time > Instant::now());
        if pauses.is_empty() { None } else { pauses.get(&collection(path)).copied() }
    }

    pub fn give_up_on(&self, kind: &GroupKind, error: &ApiError) {
        self.given_up.lock().insert(kind.clone(), (Instant::now(), error.clone()));
    }

    /// A run searches several times, and should wait for a broken kind only once.
    pub fn reason_to_skip(&self, kind: &GroupKind) -> Option<ApiError> {
        self.given_up.lock().get(kind).filter(|(time, _)| time.elapsed() < GRUDGE).map(|(_, error)| error.clone())
    }

    /// A connection for a new series of long-lived requests.
    pub fn stream_lane(&self) -> Lane {
        Lane::Streams(self.streams_opened.fetch_add(1, Ordering::Relaxed) / MAX_IN_FLIGHT)
    }
}

/// The group, version and plural in a path.
fn collection(path: &str) -> String {
    let segments = path.split('?').next().unwrap_or_default().split('/').collect_vec();
    let (version, rest) = segments.split_at(segments.len().min(if path.starts_with("/api/") { 3 } else { 4 }));
    let plural = if let ["namespaces", _, plural, ..] = rest { Some(plural) } else { rest.first() };
    version.iter().chain(plural).join("/")
}
