//! How many requests go at once, how fast, and on which connection.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

use super::connections::Lane;

/// Leaves room among a connection's 100 streams for the lock's renewal.
const MAX_IN_FLIGHT: usize = 96;

/// What all requests of one client share.
pub(super) struct Traffic {
    slots: Semaphore,
    /// When the server last asked us to come back.
    resume_at: Mutex<Instant>,
    /// When the rate limit's bucket will be full again.
    refilled_at: Mutex<Instant>,
    streams_opened: AtomicUsize,
}

impl Default for Traffic {
    fn default() -> Self {
        Self {
            slots: Semaphore::new(MAX_IN_FLIGHT),
            resume_at: Mutex::new(Instant::now()),
            refilled_at: Mutex::new(Instant::now()),
            streams_opened: AtomicUsize::new(0),
        }
    }
}

impl Traffic {
    pub async fn await_turn(&self, rate_limit: Option<(f64, u32)>) -> Option<SemaphorePermit<'_>> {
        let slot = self.slots.acquire().await.ok();
        let mut turn = *self.resume_at.lock();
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

    pub fn pause_for(&self, pause: Duration) {
        *self.resume_at.lock() = Instant::now() + pause;
    }

    /// A connection for a new series of long-lived requests.
    pub fn stream_lane(&self) -> Lane {
        Lane::Streams(self.streams_opened.fetch_add(1, Ordering::Relaxed) / MAX_IN_FLIGHT)
    }
}
