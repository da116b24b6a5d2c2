//! What a run tells its caller as it goes.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use futures::channel::oneshot;

use crate::error::{Diagnosis, Failure};
use crate::object::Object;
use crate::plan::Change;

/// Receives events. It runs on a thread of its own, and has had them all by the time that a verb returns.
pub type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// How many of a plan's changes are done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Written and awaited.
    pub done: usize,
    /// All of them.
    pub total: usize,
}

/// Something that happened.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// Another run, described by the text, holds the app's lock.
    WaitingForLock(String),
    /// The plan is out of date for the reason given, so a new one is being made.
    Replanning(String),
    /// The deploy has failed, and these changes take the app back to this revision.
    RollingBack(u64, Vec<Change>),
    /// The backup is whole, and on disk.
    BackupWritten(PathBuf),
    /// This many changes start together.
    Applying(usize, Tally),
    /// A change has been written.
    Applied(Change),
    /// A write failed for a reason that may pass, and will be tried again.
    Retrying(Change, String),
    /// Only this many waits are under way.
    Awaiting(usize, Tally),
    /// A wait goes on, for a new reason.
    Ongoing(Change, String),
    /// More is known about why waits go on.
    Diagnosed(Diagnosis),
    /// A change is done.
    Done(Change, Tally),
    /// A change failed.
    Failed(Failure),
    /// These finalizers were removed by force.
    Forced(Object, Vec<String>),
    /// A warning from the server, or a departure from the plan that destroys less.
    Warning(String),
    /// A line from a container.
    #[non_exhaustive]
    Log {
        /// The Pod's name.
        pod: String,
        /// The container's name.
        container: String,
        /// The line, without its line break.
        line: String,
    },
    /// Every change is done.
    Completed(Tally),
}

/// The way to a listener. A run only queues its events, so that a slow listener cannot keep it from renewing its lock.
#[derive(Clone, Default)]
pub(crate) struct Events(Option<mpsc::Sender<Message>>);

enum Message {
    Event(Box<Event>),
    /// It is dropped once all that came before it is delivered.
    Flush(oneshot::Sender<()>),
}

impl Events {
    pub fn to(listener: Listener) -> Self {
        let (sender, receiver) = mpsc::channel();
        let deliver = move |message| match message {
            Message::Event(event) => listener(&event),
            Message::Flush(waiting) => drop(waiting),
        };
        Self(std::thread::Builder::new().spawn(|| receiver.into_iter().for_each(deliver)).ok().map(|_| sender))
    }

    pub fn emit(&self, event: Event) {
        self.send(Message::Event(Box::new(event)));
    }

    /// Waits until the listener has had every event so far.
    pub async fn flush(&self) {
        let (waiting, delivered) = oneshot::channel();
        self.send(Message::Flush(waiting));
        let _ = delivered.await;
    }

    fn send(&self, message: Message) {
        // This fails only if the listener has panicked, which must not stop a run half-way.
        let _ = self.0.as_ref().map(|sender| sender.send(message));
    }
}
