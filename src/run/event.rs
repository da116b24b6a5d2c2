//! What a run tells its caller as it goes.

use std::sync::Arc;

use super::{Diagnosis, Failure};
use crate::object::Object;
use crate::plan::Change;

/// Receives events. It runs on the runner's task, so it should return quickly.
pub type Listener = Arc<dyn Fn(&Event<'_>) + Send + Sync>;

/// How many of a plan's changes are done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Written and awaited.
    pub done: usize,
    /// All of them.
    pub total: usize,
}

/// Something that happened.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Another run, described by the text, holds the app's lock.
    WaitingForLock(&'a str),
    /// This many changes start together.
    Applying(usize, Tally),
    /// A change has been written.
    Applied(&'a Change),
    /// A write failed for a reason that may pass, and will be tried again.
    Retrying(&'a Change, &'a str),
    /// Only this many waits are under way.
    Awaiting(usize, Tally),
    /// A wait goes on, for a new reason.
    Ongoing(&'a Change, &'a str),
    /// More is known about why waits go on.
    Diagnosed(&'a Diagnosis),
    /// A change is done.
    Done(&'a Change, Tally),
    /// A change failed.
    Failed(&'a Failure),
    /// These finalizers were removed by force.
    Forced(&'a Object, &'a [String]),
    /// A warning from the server, or a departure from the plan that destroys less.
    Warning(&'a str),
    /// A line from a container.
    Log {
        /// The Pod's name.
        pod: &'a str,
        /// The container's name.
        container: &'a str,
        /// The line, without its line break.
        line: &'a str,
    },
    /// Every change is done.
    Completed(Tally),
}
