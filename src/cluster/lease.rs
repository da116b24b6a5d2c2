//! Holds a run's writes back while its lock may have expired.

use tokio::sync::watch;
use tokio::time::Instant;

tokio::task_local! {
    /// A client serves many runs at once, so the lease goes with the run's task.
    static VALID_UNTIL: watch::Receiver<Instant>;
}

/// Until when nobody else can have taken a lock.
pub(crate) struct Lease(watch::Sender<Instant>);

impl Lease {
    pub fn until(time: Instant) -> Self {
        Self(watch::Sender::new(time))
    }

    pub fn extend(&self, time: Instant) {
        self.0.send_replace(time);
    }

    /// Each write that `work` makes is sent only while the lease is valid, and otherwise waits until it is extended.
    pub fn guard<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        VALID_UNTIL.scope(self.0.subscribe(), work)
    }

    pub(super) async fn await_valid() {
        if let Ok(mut lease) = VALID_UNTIL.try_with(Clone::clone) {
            let _ = lease.wait_for(|time| *time > Instant::now()).await;
        }
    }
}
