//! One run at a time: a lock in the record, which every write to the record guards and renews.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::record::{LOCK, Record, config_maps};
use super::{App, Error};
use crate::cluster::{ApiError, ApiErrorKind, Backoff, Detail, Guard, Mode, Query, Sighting, Watches};
use crate::object::{Object, random_suffix};
use crate::run::{Code, Event, Tally};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// A lock that has not changed for this long belongs to a run that has died.
const LIFETIME: Duration = Duration::from_secs(15);
/// A holder that cannot renew stops this soon, before anyone else may begin.
const GIVE_UP_AFTER: Duration = Duration::from_secs(13);
/// However old the server says a lock is, a live holder gets the time to renew it.
const LEAST_WAIT: Duration = Duration::from_secs(3);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Claim {
    holder: String,
    id: String,
    renewals: u64,
}

impl Claim {
    fn on(record: &Object) -> Option<Self> {
        record.annotation(LOCK).map(|claim| serde_json::from_str(claim).unwrap_or_default())
    }
}

pub(super) struct Lock<'a> {
    app: &'a App,
    pub record: Record,
    claim: Claim,
    /// When the last write that renewed it was sent.
    renewed: Instant,
}

impl<'a> Lock<'a> {
    /// Writes `record` with the lock in it, provided that the stored record is still as planning saw it.
    pub async fn acquire(app: &'a App, record: Record, patience: Duration) -> Result<Self, Error> {
        if let Some(stored) = record.stored.as_ref().filter(|_| record.lock().is_some()) {
            app.outlast_holder(stored, patience).await?;
        }
        let claim = Claim { holder: app.holder.clone(), id: random_suffix() + &random_suffix(), renewals: 0 };
        let mut lock = Self { app, record, claim, renewed: Instant::now() };
        match lock.store(true).await {
            Err(Error::LockLost(Code::Conflict, _)) => Err(Error::Overtaken),
            outcome => outcome.map(|()| lock),
        }
    }

    /// Renews the lock, with the run's progress, until it is lost. Safe to cancel.
    pub async fn keep(&mut self, tally: impl Fn() -> Tally) -> Error {
        loop {
            sleep(RENEWAL_INTERVAL).await;
            self.record.operation.iter_mut().for_each(|operation| operation.done = tally().done);
            let renewal = async {
                if self.renewed.elapsed() < GIVE_UP_AFTER {
                    timeout_at(self.renewed + GIVE_UP_AFTER, self.store(true)).await.ok()
                } else {
                    None
                }
            };
            match renewal.await {
                Some(Ok(())) => {}
                Some(Err(lost @ Error::LockLost(..))) => return lost,
                Some(Err(error)) => return Error::LockLost(error.code(), error.to_string()),
                None => {
                    return Error::LockLost(
                        Code::Unreachable,
                        format!(
                            "cannot reach the cluster at {}, or log in to it, in time to renew it",
                            self.app.cluster.server()
                        ),
                    );
                }
            }
        }
    }

    /// Writes the record one last time, without the lock.
    pub async fn release(mut self) -> Result<(), Error> {
        self.store(false).await
    }

    /// Deletes the record, and the lock with it.
    pub async fn delete_record(&self) -> Result<(), ApiError> {
        let Some(stored) = &self.record.stored else { return Ok(()) };
        let resource = config_maps();
        match retrying(|| self.app.cluster.delete(&resource, stored, Guard::Same(stored))).await {
            Err(error) if !error.is(ApiErrorKind::Conflict) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn store(&mut self, held: bool) -> Result<(), Error> {
        let app = self.app;
        let failed = || Error::while_doing(format!("Writing the record of app {app}"));
        loop {
            self.claim.renewals += 1;
            let (sent, claim) = (Instant::now(), held.then(|| json!(self.claim).to_string()));
            let error = match retrying(|| self.write(claim.clone())).await {
                Ok(stored) => {
                    (self.record.stored, self.renewed) = (Some(stored), sent);
                    return Ok(());
                }
                Err(error) if error.is(ApiErrorKind::NotFound) && self.record.stored.is_none() => {
                    let hint = format!(
                        "Namespace '{}' does not exist, and has to hold the app's record: create it, add it to the input, or pass another with -n",
                        app.namespace
                    );
                    return Err(Error::Usage(hint));
                }
                Err(error) if matches!(error.kind, ApiErrorKind::Conflict | ApiErrorKind::NotFound) => error,
                Err(error) => return Err(failed()(error)),
            };
            // An earlier attempt may have landed with its reply lost, or someone may have touched another field.
            let current = app.cluster.get(&config_maps(), &self.record.id).await.map_err(failed())?;
            let claim = current.as_ref().and_then(Claim::on);
            let is_ours = claim.as_ref().is_some_and(|claim| claim.id == self.claim.id);
            let is_as_sent =
                |current: &Object| current.value()["data"]["spec"] == self.record.to_patch(None)["data"]["spec"];
            match current {
                Some(current) if is_ours && self.renewed.elapsed() < 2 * LIFETIME => self.record.stored = Some(current),
                Some(_) if is_ours => return Err(failed()(error)),
                Some(current) if !held && (claim.is_some() || is_as_sent(&current)) => return Ok(()),
                Some(_) => return Err(Error::LockLost(Code::Conflict, "another run has changed the record".into())),
                None => return Err(Error::LockLost(Code::Conflict, "the record was deleted".into())),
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
            None => cluster.create(&resource, &self.record.to_object(claim), Mode::Urgent).await,
        };
        written?.object().await
    }
}

/// Repeats a write to a record or to history while it fails for a passing reason, for as long as a lock lasts.
pub(super) async fn retrying<T, F: Future<Output = Result<T, ApiError>>>(
    attempt: impl Fn() -> F,
) -> Result<T, ApiError> {
    let (started, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        match attempt().await {
            Err(error) if error.is_passing() && started.elapsed() + RENEWAL_INTERVAL * 2 < GIVE_UP_AFTER => {
                backoff.pause().await
            }
            outcome => return outcome,
        }
    }
}

impl App {
    /// Waits until the lock on `seen` is freed or has expired. Expiry is timed on this machine's own monotonic clock;
    /// the server's clock can only shorten the wait for a lock that was left long ago.
    pub(super) async fn outlast_holder(&self, seen: &Object, patience: Duration) -> Result<(), Error> {
        let holder = Claim::on(seen).map(|claim| claim.holder).unwrap_or_default();
        (self.listener)(&Event::WaitingForLock(&holder));
        let written = seen.managers().iter().filter_map(|entry| entry.time).max();
        let age = written
            .and_then(|written| Duration::try_from(self.cluster.server_time().duration_since(written)).ok())
            .unwrap_or_default();
        let mut expiry =
            Instant::now() + (LIFETIME + Duration::from_secs(1)).saturating_sub(age).clamp(LEAST_WAIT, LIFETIME);

        let watches = Watches::new(&self.cluster);
        let query =
            Query::new(&config_maps(), seen.namespace(), Detail::Metadata).with_field("metadata.name", seen.name());
        let mut tracker = watches.track(query, Some(seen.id()), Some(seen));
        let mut last = seen.annotation(LOCK).map(str::to_owned);
        let started = Instant::now();
        loop {
            let sighting = tokio::select! {
                sighting = tracker.next() => sighting.map_err(Error::while_doing("Waiting for the app's lock"))?,
                () = sleep_until(expiry) => return Ok(()),
                () = self.cancel.cancelled() => return Err(Error::Cancelled),
            };
            let Sighting::Present(record) = sighting else { return Ok(()) };
            match record.annotation(LOCK) {
                None => return Ok(()),
                Some(claim) if last.as_deref() == Some(claim) => {}
                // Only a holder that is alive can use up the patience, so a killed run never fails the next one.
                Some(_) if started.elapsed() >= patience => return Err(Error::Locked(holder)),
                Some(claim) => (last, expiry) = (Some(claim.to_owned()), Instant::now() + LIFETIME),
            }
        }
    }
}
