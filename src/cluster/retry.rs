//! The one policy for trying again: pauses that grow, with jitter, up to a limit of time or of attempts.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Pauses double up to this, and then grow with the time that has passed, so that a long outage costs few requests.
const STEADY_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Retry {
    first_failure: Option<Instant>,
    limit: Duration,
    attempts_left: usize,
    next_pause: Duration,
}

impl Retry {
    /// Tries again until failures have gone on for `limit`.
    pub fn within(limit: Duration) -> Self {
        Self { first_failure: None, limit, attempts_left: usize::MAX, next_pause: FIRST_PAUSE }
    }

    pub fn attempts(self, attempts: usize) -> Self {
        Self { attempts_left: attempts, ..self }
    }

    pub fn first_pause(self, next_pause: Duration) -> Self {
        Self { next_pause, ..self }
    }

    /// Call it after a failed attempt. It pauses and returns `true` if there may be another.
    pub async fn pause(&mut self) -> bool {
        self.attempts_left = self.attempts_left.saturating_sub(1);
        let elapsed = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        if self.attempts_left == 0 || elapsed >= self.limit {
            return false;
        }
        // Without jitter, the requests that failed together would all come back together.
        sleep(self.next_pause.mul_f64(0.75 + fastrand::f64() / 2.0).min(self.limit - elapsed)).await;
        self.next_pause =
            (self.next_pause * 2).min((elapsed / 4).clamp(STEADY_PAUSE, LONGEST_PAUSE)).max(self.next_pause);
        true
    }

    /// Repeats `attempt` while it fails with a transient error. Any other error ends it at once.
    pub async fn run<T, E, F: Future<Output = Result<T, E>>>(
        mut self,
        mut attempt: impl FnMut() -> F,
        is_transient: impl Fn(&E) -> bool,
    ) -> Result<T, E> {
        loop {
            let error = match attempt().await {
                Err(error) if is_transient(&error) => error,
                outcome => return outcome,
            };
            if !self.pause().await {
                return Err(error);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// When each attempt began, if all fail with this sort of error.
    async fn attempts(retry: Retry, is_transient: bool) -> Vec<Duration> {
        let (started, mut times) = (Instant::now(), Vec::new());
        let fail = || {
            times.push(started.elapsed());
            async { Err::<(), _>(is_transient) }
        };
        assert_eq!(retry.run(fail, |is_transient| *is_transient).await, Err(is_transient));
        times
    }

    #[tokio::test(start_paused = true)]
    async fn a_permanent_error_is_never_retried() {
        assert_eq!(attempts(Retry::within(Duration::MAX), false).await.len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn either_limit_ends_it() {
        assert_eq!(attempts(Retry::within(Duration::MAX).attempts(4), true).await.len(), 4);
        let last = attempts(Retry::within(Duration::from_secs(10)), true).await.pop().unwrap();
        assert!((10_000..11_300).contains(&last.as_millis()), "{last:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_grow_with_the_outage_and_vary() {
        let times = attempts(Retry::within(Duration::from_secs(600)), true).await;
        let pauses = times.iter().tuple_windows().map(|(one, next)| (*next - *one).as_millis()).collect_vec();
        let before = |seconds| times.iter().filter(|time| time.as_secs() < seconds).count();
        assert!(pauses[0] <= 26 && before(4) >= 8 && before(300) < 45, "{pauses:?}");
        assert!(
            pauses.iter().all(|pause| *pause < 38_000) && !pauses.iter().rev().skip(1).take(5).all_equal(),
            "{pauses:?}"
        );
    }
}
