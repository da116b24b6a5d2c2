//! Carries a plan out: starts each step when its prerequisites are done, waits, and reports. It decides nothing.

mod backup;
mod context;
mod deletion;
mod hooks;
mod remove;
mod schedule;
mod step;
#[cfg(test)]
mod tests;
mod upsert;
mod verify;
mod wait;

use std::time::Duration;

pub(crate) use backup::{check_backup_path, save_export};
pub(crate) use context::Run;
pub(crate) use schedule::Worker;

use crate::plan::DEFAULT_TIMEOUT;

/// How to carry a plan out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunOptions {
    /// The most writes in flight at once.
    pub concurrency: usize,
    /// Give up when no step has finished for this long, or when conflicts have called for new plans for this long.
    pub timeout: Duration,
    /// Give up on one object after waiting this long for it.
    pub object_timeout: Option<Duration>,
    /// Give up on one write after retrying it for this long.
    pub retry_timeout: Duration,
    /// After a failed write, start nothing more.
    pub stop_on_write_error: bool,
    /// After a failed wait, start nothing more.
    pub stop_on_wait_error: bool,
    /// Remove other controllers' finalizers from an object that has been terminating for this long.
    pub force_finalizers_after: Option<Duration>,
    /// Deletions that come first, and within a second of planning, need no second look for collateral.
    pub just_planned: bool,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            concurrency: 96,
            timeout: DEFAULT_TIMEOUT,
            object_timeout: None,
            retry_timeout: DEFAULT_TIMEOUT,
            stop_on_write_error: true,
            stop_on_wait_error: true,
            force_finalizers_after: None,
            just_planned: false,
        }
    }
}
