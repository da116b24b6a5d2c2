//! One run at a time: a lock in the record, which every write to the record guards and renews.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::Store;
use super::record::{LOCK, Record, config_maps};
use crate::cluster::{Detail, Guard, Lease, Mode, ObjectState, Query, Retry, Watches};
use crate::error::{Code, Error};
use crate::event::Event;
use crate::object::escape::one_line;
use crate::object::{ApiError, ApiErrorKind, Object, keys, random_suffix};
use crate::setting::NAMESPACE;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// A lock that has not changed for this long belongs to a run that has died. Where writes are slow, it lasts longer.
const LIFETIME: Duration = Duration::from_secs(15);
const LONGEST_LIFETIME: Duration = Duration::from_secs(300);
/// The seconds that are allowed for a login that is about to come between two renewals.
const LOGIN_LATENCY: u64 = 30;
/// A holder that has not renewed stops writing this long before anyone else may begin.
const MARGIN: Duration = Duration::from_secs(2);
/// How long a write to the record or the history is tried again.
const PATIENCE: Duration = Duration::from_secs(9);
/// However old the server says a lock is, a live holder gets the time to renew it.
const LEAST_WAIT: Duration = Duration::from_secs(3);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Claim {
    holder: String,
    id: String,
    renewals: u64,
    /// How many seconds the holder's last renewal took, or its next may take.
    latency: u64,
}

impl Claim {
    /// One renewal may be on its way while the next is due.
    fn lifetime(&self) -> Duration {
        LIFETIME.saturating_add(Duration::from_secs(self.latency).saturating_mul(2)).min(LONGEST_LIFETIME)
    }

    fn on(record: &Object) -> Option<Self> {
        record.annotation(LOCK).map(|claim| serde_json::from_str(claim).unwrap_or_default())
    }
}

pub(crate) struct Lock {
    app: Store,
    pub record: Record,
    claim: Claim,
    /// When the last write that renewed it was sent.
    renewed: Instant,
    lease: Lease,
    journal: Journal,
    notes: mpsc::UnboundedReceiver<Note>,
}

/// The token of a hook that has succeeded, and a sender that is dropped once the record has it.
type Note = (String, oneshot::Sender<()>);

/// The way by which a run gets the success of a hook into the record, which only the lock's holder writes.
#[derive(Clone)]
pub(crate) struct Journal(mpsc::UnboundedSender<Note>);

impl Journal {
    pub async fn note(&self, token: &str) {
        let (sender, written) = oneshot::channel();
        // If the write fails, the lock is lost and the run ends before this goes on.
        let _ = self.0.send((token.to_owned(), sender));
        let _ = written.await;
    }
}

impl Lock {
    /// Writes `record` with the lock in it, provided that no other run has changed it since it was read.
    pub async fn acquire(app: &Store, record: Record, patience: Duration) -> Result<Self, Error> {
        if let Some(stored) = record.stored.as_ref().filter(|_| record.lock().is_some()) {
            app.await_unlocked(stored, patience).await?;
        }
        let claim = Claim { holder: app.holder.clone(), id: random_suffix() + &random_suffix(), ..Claim::default() };
        let (sender, notes) = mpsc::unbounded_channel();
        let mut lock = Self {
            app: app.clone(),
            record,
            claim,
            renewed: Instant::now(),
            lease: Lease::until(Instant::now()),
            journal: Journal(sender),
            notes,
        };
        match lock.store(true).await {
            Err(error) if error.code() == Code::Conflict => Err(Error::Overtaken),
            outcome => outcome.map(|()| lock),
        }
    }

    pub fn journal(&self) -> Journal {
        self.journal.clone()
    }

    /// Does the work while the lock is renewed, with the count of changes that are `done`. While a renewal is late, the
    /// work's writes wait. If the lock is lost, the work is dropped unfinished.
    pub async fn hold<T>(
        &mut self,
        done: impl Fn() -> usize,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let work = self.lease.guard(work);
        tokio::select! {
            biased;
            lost = self.renew(done) => Err(lost),
            outcome = work => outcome,
        }
    }

    /// Ends only when the lock is lost. Safe to cancel.
    async fn renew(&mut self, done: impl Fn() -> usize) -> Error {
        loop {
            let note = tokio::select! {
                () = sleep_until(self.renewed + RENEWAL_INTERVAL) => None,
                note = self.notes.recv() => note,
            };
            if let (Some((token, _)), Some(round)) = (&note, &mut self.record.hooks.round) {
                round.done.insert(token.clone());
            }
            self.record.operation.iter_mut().for_each(|operation| operation.done = done());
            match self.store(true).await {
                Ok(()) => {}
                Err(lost @ Error::LockLost(..)) => return lost,
                Err(error) => return Error::LockLost(error.code(), error.to_string()),
            }
        }
    }

    /// Writes the record one last time, without the lock.
    pub async fn release(mut self) -> Result<(), Error> {
        self.store(false).await
    }

    /// Deletes the record, and the lock with it. One that another run has made since stays.
    pub async fn delete_record(&self) -> Result<(), ApiError> {
        let (Some(stored), resource) = (&self.record.stored, config_maps()) else { return Ok(()) };
        Store::write(ApiErrorKind::Conflict, || self.app.cluster.delete(&resource, stored, Guard::Same(stored))).await
    }

    /// Writes the record, with the lock or without.
    pub async fn store(&mut self, held: bool) -> Result<(), Error> {
        let (app, deadline) = (&self.app.clone(), Instant::now() + PATIENCE + self.claim.lifetime() - LIFETIME);
        let failed = || Error::while_doing(format!("Writing the record of app {app}"));
        loop {
            self.claim.renewals += 1;
            if app.cluster.is_login_due() {
                self.claim.latency = self.claim.latency.max(LOGIN_LATENCY);
            }
            let (sent, claim) = (Instant::now(), held.then(|| json!(self.claim).to_string()));
            let error = match Retry::within(PATIENCE).run(|| self.write(claim.clone()), ApiError::is_transient).await {
                Ok(stored) => {
                    (self.record.stored, self.renewed) = (Some(stored), sent);
                    self.lease.extend(sent + self.claim.lifetime() - MARGIN);
                    self.claim.latency = sent.elapsed().as_secs();
                    return Ok(());
                }
                Err(error) if error.is(ApiErrorKind::NotFound) && self.record.stored.is_none() => {
                    return Err(Error::Usage(format!(
                        "Namespace '{}' does not exist, and has to hold the app's record: create it, add it to the input, or pass another with {NAMESPACE}",
                        app.namespace
                    )));
                }
                Err(error) => error,
            };
            // A pause would only give a busy writer more time to come between.
            if !error.is_stale() || Instant::now() > deadline {
                return Err(failed()(error));
            }
            // An earlier attempt may have landed with its reply lost, or someone may have touched another field.
            let Some(current) = app.cluster.get(&config_maps(), &self.record.id).await.map_err(failed())? else {
                return Err(Error::LockLost(Code::Conflict, "the record was deleted".into()));
            };
            let claim = Claim::on(&current);
            let is_ours = claim.as_ref().is_some_and(|claim| claim.id == self.claim.id);
            let is_as_seen = self.record.stored.as_ref().map(Record::run_state) == Some(Record::run_state(&current));
            let is_meant = || Record::parse(current.clone()).is_ok_and(|record| app.selection.takes_record(&record));
            if is_ours || (is_as_seen && is_meant()) {
                self.record.stored = Some(current);
            } else if !held
                && (claim.is_some() || current.value()["data"]["spec"] == self.record.to_patch(None)["data"]["spec"])
            {
                return Ok(());
            } else {
                return Err(Error::LockLost(Code::Conflict, "another run has changed the record".into()));
            }
        }
    }

    async fn write(&self, claim: Option<String>) -> Result<Object, ApiError> {
        let (cluster, resource) = (&self.app.cluster, config_maps());
        let written = match &self.record.stored {
            Some(stored) => {
                cluster
                    .merge(&resource, stored, self.record.to_patch(claim), Guard::Unchanged(stored), Mode::Urgent)
                    .await
            }
            None => cluster.post(&resource, &self.record.to_object(claim), Mode::Urgent).await,
        };
        written?.object().await
    }
}

impl Store {
    /// Repeats a write through transient failures. An error of the kind `harmless` means that there is nothing to do.
    pub async fn write<T, F>(harmless: ApiErrorKind, attempt: impl FnMut() -> F) -> Result<(), ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        match Retry::within(PATIENCE).run(attempt, ApiError::is_transient).await {
            Err(error) if !error.is(harmless) => Err(error),
            _ => Ok(()),
        }
    }

    /// Waits until the lock on `seen` is freed or has expired. Expiry is timed on this machine's own monotonic clock;
    /// the server's clock can only shorten the wait for a lock that was left long ago.
    pub async fn await_unlocked(&self, seen: &Object, patience: Duration) -> Result<(), Error> {
        let holder = Claim::on(seen).map_or_default(|claim| one_line(&claim.holder).into_owned());
        self.events.emit(Event::WaitingForLock(holder.clone()));
        let ours = seen.managers().iter().filter(|entry| entry.manager == keys::FIELD_MANAGER);
        let age = self.cluster.age_of(ours.filter_map(|entry| entry.time).max());
        let lifetime_on = |record: &Object| Claim::on(record).unwrap_or_default().lifetime();
        let lifetime = lifetime_on(seen);
        let mut expiry =
            Instant::now() + (lifetime + Duration::from_secs(1)).saturating_sub(age).clamp(LEAST_WAIT, lifetime);

        let watches = Watches::new(&self.cluster);
        let query =
            Query::new(&config_maps(), seen.namespace(), Detail::Metadata).with_field("metadata.name", seen.name());
        let mut tracker = watches.track(query, Some(seen.id()), Some(seen));
        let mut last = seen.annotation(LOCK).map(str::to_owned);
        let started = Instant::now();
        loop {
            let state = tokio::select! {
                state = tracker.next() => state.map_err(Error::while_doing("Waiting for the app's lock"))?,
                () = sleep_until(expiry) => return Ok(()),
                () = self.cancel.cancelled() => return Err(Error::Cancelled),
            };
            let ObjectState::Present(record) = state else { return Ok(()) };
            match record.annotation(LOCK) {
                None => return Ok(()),
                Some(claim) if last.as_deref() == Some(claim) => {}
                // Only a holder that is alive can use up the patience, so a killed run never fails the next one.
                Some(_) if started.elapsed() >= patience => return Err(Error::Locked(holder)),
                Some(claim) => (last, expiry) = (Some(claim.to_owned()), Instant::now() + lifetime_on(&record)),
            }
        }
    }
}
