//! Waiting for one object to exist, and to be ready.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use super::Run;
use super::context::{Finish, StepError};
use crate::cluster::{Detail, ObjectState, Query};
use crate::error::Code;
use crate::event::Event;
use crate::object::{ApiError, Object, kinds};
use crate::plan::{Action, Change, Wait};
use crate::setting::RETRY_TIMEOUT;
use crate::status::{Readiness, State};

/// How long a controller may go on reporting the failure that an update was meant to mend.
const OLD_FAILURE_GRACE: Duration = Duration::from_secs(5);

impl Run<'_> {
    /// Starts the watches that are sure to be needed.
    pub(super) fn prepare_watches(&self) {
        for change in &self.plan.changes {
            let query = match change.wait {
                Wait::Gone if change.is_cascade() => self.deletion_query(&change.object),
                Wait::Ready if change.object.is_any(kinds::WORKLOADS) => self.readiness_query(&change.object),
                _ => continue,
            };
            query.iter().for_each(|query| self.watches.prepare(query));
        }
    }

    pub(super) async fn wait(&self, index: usize, unblocked: bool) -> Result<Finish, StepError> {
        match self.change(index).wait {
            Wait::Ready => {
                let is_settled = self.progress(index).settled;
                let finish = if is_settled { Finish::Done } else { self.await_ready(index, unblocked).await? };
                if let Some(hook) = self.change(index).hook.as_ref().filter(|_| self.change(index).is_task()) {
                    self.note_success(hook, &hook.token).await;
                }
                Ok(finish)
            }
            Wait::Gone => self.await_gone(index).await.map(|()| Finish::Done),
            Wait::None => Ok(Finish::Done),
        }
    }

    pub(super) fn report_wait(&self, index: usize, message: &str) {
        if self.note(index, Code::Timeout, message) {
            self.store.events.emit(Event::Ongoing(self.change(index).clone(), message.to_owned()));
        }
    }

    pub(super) fn readiness_query(&self, object: &Object) -> Result<Query, ApiError> {
        let query = Query::new(&self.resource(object)?, object.namespace(), Detail::Full);
        let membership = &self.plan.app.membership;
        Ok(if membership.is_labelled(object) && membership.named.is_none() {
            query.labelled(&membership.selector)
        } else {
            query.with_field("metadata.name", object.name())
        })
    }

    async fn await_ready(&self, index: usize, unblocked: bool) -> Result<Finish, StepError> {
        let (written, query) = {
            let progress = self.progress(index);
            (progress.seen.clone().unwrap_or_else(|| self.change(index).object.clone()), progress.query.clone())
        };
        let query = query.map_or_else(|| self.readiness_query(&written), Ok)?;
        let mut tracker = self.watches.track(query, Some(written.id()), Some(&written));
        let change = self.change(index);
        let earlier = change
            .live()
            .filter(|live| matches!(change.action, Action::Update(_)) && live.generation() < written.generation());
        let earlier = earlier.map(|live| Readiness::of(live, &self.plan.rules));
        let mut deadline: Option<(Instant, String)> = None;
        loop {
            let limit: OptionFuture<_> = deadline.as_ref().map(|(time, _)| sleep_until(*time)).into();
            let state = tokio::select! {
                state = tracker.next() => state?,
                Some(()) = limit => return Err(StepError::Failed(Code::Timeout, format!("{}, for too long", deadline.map_or_default(|(_, message)| message)))),
            };
            let object = match state {
                ObjectState::Present(object) if object.uid() == written.uid() => object,
                ObjectState::Absent(last) => return vanished(&written, last.as_ref()),
                ObjectState::Present(_) => return vanished(&written, None),
            };
            if object.is(kinds::JOB) && object.is_terminating() {
                return vanished(&written, Some(&object));
            }
            let mut readiness = change.readiness(&object, &self.plan.rules);
            if readiness.state == State::Failed && earlier.as_ref() == Some(&readiness) {
                readiness = Readiness { state: State::Ongoing, time_limit: Some(OLD_FAILURE_GRACE), ..readiness };
            }
            if readiness.state == State::Ready && Box::pin(self.is_swapping_pods(change)).await {
                readiness = Readiness::ongoing("Waiting for the Pods of the new ordinals");
            }
            self.progress(index).seen = Some(object);
            match readiness.state {
                State::Ready => return Ok(Finish::Done),
                State::Failed => {
                    return Err(StepError::Failed(
                        Code::Failed,
                        format!("Finished unsuccessfully ({})", readiness.message),
                    ));
                }
                State::Ongoing if readiness.unblocks && !unblocked => return Ok(Finish::Unblocked),
                State::Ongoing => self.report_wait(index, &readiness.message),
            }
            let since = deadline.take().map(|(time, _)| time);
            deadline = readiness
                .time_limit
                .and_then(|limit| Some((since.or(Instant::now().checked_add(limit))?, readiness.message)));
        }
    }

    /// After its ordinals have moved, a StatefulSet's first status counts the old Pods as if they were the new ones.
    async fn is_swapping_pods(&self, change: &Change) -> bool {
        let Some([old, new]) = change.swapped_pods() else { return false };
        let is_ready = |pod: &Object| pod.condition("Ready", "True").is_some();
        tokio::try_join!(self.find(&old), self.find(&new))
            .is_ok_and(|(old, new)| old.is_some() || !new.as_ref().is_some_and(is_ready))
    }

    pub(super) fn observe(&self, index: usize, object: Object) {
        let is_ready = self.change(index).readiness(&object, &self.plan.rules).state == State::Ready;
        let mut progress = self.progress(index);
        (progress.settled, progress.seen) = (is_ready, (!is_ready).then_some(object));
    }

    /// Waits for someone else to create the object, and perhaps its kind before that.
    pub(super) async fn await_existence(&self, index: usize) -> Result<(), StepError> {
        let object = &self.change(index).object;
        let find_kind = || async {
            match self.resource(object) {
                Ok(resource) => Ok(resource),
                Err(unknown) => {
                    self.cluster.discover().await?.preferred(object.kind()).cloned().ok_or(StepError::Api(unknown))
                }
            }
        };
        let resource = self.retry(Some(index), find_kind).await?;
        let query = Query::new(&resource, object.namespace(), Detail::Full).with_field("metadata.name", object.name());
        self.progress(index).query = Some(query.clone());
        let mut tracker = self.watches.track(query, Some(object.id()), None);
        let appear = async {
            loop {
                match tracker.next().await? {
                    ObjectState::Present(found) => {
                        self.observe(index, found);
                        return Ok(());
                    }
                    ObjectState::Absent(_) => self.report_wait(index, "External resource doesn't exist"),
                }
            }
        };
        let late = || StepError::Failed(Code::Timeout, format!("it still does not exist ({RETRY_TIMEOUT})"));
        let appear = tokio::time::timeout(self.options.retry_timeout, appear);
        self.halt.run_until_cancelled(appear).await.ok_or(StepError::Halted)?.map_err(|_| late())?
    }
}

/// The end of a wait for an object that is no longer there. Only a Job may remove itself.
fn vanished(written: &Object, last: Option<&Object>) -> Result<Finish, StepError> {
    if let Some(condition) = last.and_then(|job| job.condition("Failed", "True")) {
        return Err(StepError::Failed(Code::Failed, format!("Finished unsuccessfully ({condition})")));
    }
    let completed = last.map_or(written.spec().get("ttlSecondsAfterFinished").is_some(), |job| {
        job.condition("Complete", "True").is_some()
    });
    if written.is(kinds::JOB) && completed {
        return Ok(Finish::Done);
    }
    Err(StepError::Failed(Code::Failed, "it was deleted, or lost the app's label, before it was ready".to_owned()))
}
