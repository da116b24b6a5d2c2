//! Waiting for one object to be ready, or to be gone.

use std::time::Duration;

use futures::future::{OptionFuture, try_join_all};
use jiff::Timestamp;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::context::Setback;
use super::scheduler::Finish;
use super::upsert::is_stale;
use super::{Code, Event, Run};
use crate::cluster::{ApiError, Deletion, Detail, Guard, Mode, Query, Sighting};
use crate::object::{Object, ObjectId, kinds};
use crate::plan::{Action, Change, Wait};
use crate::status::{Readiness, State, blockers};

/// The garbage collector's head start. It can take a minute for a new kind, and never comes once the kind is gone.
const COLLECTOR_GRACE: Duration = Duration::from_millis(100);

/// How long a controller may go on reporting the failure that an update was meant to mend.
const OLD_FAILURE_GRACE: Duration = Duration::from_secs(5);

impl Run<'_> {
    /// Starts the watches that are sure to be needed.
    pub(super) fn prepare_watches(&self) {
        for change in &self.plan.changes {
            let query = match change.wait {
                Wait::Gone if change.action == Action::Cascade => self.departure_query(&change.object),
                Wait::Ready if change.object.is_any(kinds::WORKLOADS) => self.readiness_query(&change.object),
                _ => continue,
            };
            query.iter().for_each(|query| self.watches.prepare(query));
        }
    }

    pub(super) fn is_settled(&self, index: usize) -> bool {
        self.change(index).wait == Wait::None || self.progress(index).settled
    }

    pub(super) async fn wait(&self, index: usize, unblocked: bool) -> Result<Finish, Setback> {
        match self.change(index).wait {
            Wait::Ready => self.await_ready(index, unblocked).await,
            Wait::Gone => self.await_gone(index).await.map(|()| Finish::Done),
            Wait::None => Ok(Finish::Done),
        }
    }

    pub(super) fn report_wait(&self, index: usize, message: &str) {
        if self.note(index, Code::Timeout, message) {
            self.emit(&Event::Ongoing(self.change(index), message));
        }
    }

    pub(super) fn readiness_query(&self, object: &Object) -> Result<Query, ApiError> {
        let query = Query::new(&self.resource(object)?, object.namespace(), Detail::Full);
        let membership = self.subject.membership;
        Ok(if membership.is_labelled(object) {
            query.labelled(&membership.selector)
        } else {
            query.with_field("metadata.name", object.name())
        })
    }

    /// Without a selector, since an object that loses a label is not gone.
    fn departure_query(&self, object: &Object) -> Result<Query, ApiError> {
        let has_telling_status = object.kind().is_custom() || object.is(kinds::NAMESPACE);
        Ok(Query::new(
            &self.resource(object)?,
            object.namespace(),
            if has_telling_status { Detail::Full } else { Detail::Metadata },
        ))
    }

    async fn await_ready(&self, index: usize, unblocked: bool) -> Result<Finish, Setback> {
        let (written, query) = {
            let progress = self.progress(index);
            (progress.seen.clone().unwrap_or_else(|| self.change(index).object.clone()), progress.query.clone())
        };
        let query = query.map_or_else(|| self.readiness_query(&written), Ok)?;
        let mut tracker = self.watches.track(query, Some(written.id()), Some(&written));
        let change = self.change(index);
        let earlier = change
            .live
            .as_ref()
            .filter(|live| change.action == Action::Update && live.generation() < written.generation());
        let earlier = earlier.map(|live| Readiness::of(live, self.subject.rules));
        let mut deadline: Option<(Instant, String)> = None;
        loop {
            let limit: OptionFuture<_> = deadline.as_ref().map(|(time, _)| sleep_until(*time)).into();
            let sighting = tokio::select! {
                sighting = tracker.next() => sighting?,
                Some(()) = limit => return Err(Setback::Failed(Code::Timeout, format!("{}, for too long", deadline.map(|(_, message)| message).unwrap_or_default()))),
            };
            let object = match sighting {
                Sighting::Present(object) if object.uid() == written.uid() => object,
                Sighting::Absent(last) => return vanished(&written, last.as_ref()),
                Sighting::Present(_) => return vanished(&written, None),
            };
            if object.is(kinds::JOB) && object.is_terminating() {
                return vanished(&written, Some(&object));
            }
            let mut readiness = Readiness::of(&object, self.subject.rules);
            if readiness.state == State::Failed && earlier.as_ref() == Some(&readiness) {
                readiness = Readiness { state: State::Ongoing, time_limit: Some(OLD_FAILURE_GRACE), ..readiness };
            }
            self.progress(index).seen = Some(object);
            match readiness.state {
                State::Ready => return Ok(Finish::Done),
                State::Failed => {
                    return Err(Setback::Failed(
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

    pub(super) async fn await_gone(&self, index: usize) -> Result<(), Setback> {
        let change = self.change(index);
        let planned = change.live.as_ref().unwrap_or(&change.object);
        let index_of = |uid: &str| self.doomed.get(uid).copied();
        let parent =
            change.cause.as_ref().filter(|_| change.action == Action::Cascade).map(|cause| index_of(&cause.parent));
        let parent_departs = async {
            if let Some(Some(parent)) = parent {
                self.departed[parent].cancelled().await;
                if self.progress(parent).spared {
                    return false;
                }
            }
            sleep(COLLECTOR_GRACE).await;
            true
        };
        let mut parent_departs = std::pin::pin!(parent_departs);
        let (mut awaits_parent, mut may_collect, mut force_at) = (parent.is_some(), false, None);
        let mut tracker = self.watches.track(self.departure_query(planned)?, Some(planned.id()), None);
        let mut current: Option<Object> = None;
        loop {
            let force: OptionFuture<_> = force_at.map(sleep_until).into();
            tokio::select! {
                biased;
                sighting = tracker.next() => match sighting? {
                    Sighting::Present(object) if object.uid() == planned.uid() => {
                        force_at = self.follow_departure(index, &object)?.map(|due| force_at.map_or(due, |earlier: Instant| earlier.min(due)));
                        current = Some(object);
                    }
                    _ => return Ok(()),
                },
                is_gone = &mut parent_departs, if awaits_parent => {
                    (awaits_parent, may_collect) = (false, true);
                    if !is_gone {
                        self.progress(index).spared = true;
                        return Ok(());
                    }
                }
                Some(()) = force => {
                    force_at = None;
                    self.persist(Some(index), || self.force_finalizers(planned)).await?;
                }
            }
            if let Some(object) = current.as_ref().filter(|object| may_collect && !object.is_terminating()) {
                match self.persist(Some(index), || self.collect(change, object)).await? {
                    Collected::Gone => return Ok(()),
                    Collected::Owned => {
                        self.progress(index).spared = true;
                        return Ok(());
                    }
                    Collected::Pending => may_collect = false,
                    Collected::Changed => current = None,
                }
            }
        }
    }

    /// Reports on an object that is still there. Returns when its finalizers are due to be forced.
    fn follow_departure(&self, index: usize, object: &Object) -> Result<Option<Instant>, Setback> {
        self.progress(index).seen = Some(object.clone());
        if !object.is_terminating() {
            self.note(index, Code::Timeout, "Waiting for Kubernetes to delete it");
            return Ok(None);
        }
        let reasons = blockers::holding_back(object);
        self.report_wait(
            index,
            &if reasons.is_empty() {
                blockers::deleting_message(object)
            } else {
                format!("Waiting on {}", reasons.join("; "))
            },
        );
        let Some(patience) =
            self.options.force_finalizers_after.filter(|_| blockers::foreign_finalizers(object).next().is_some())
        else {
            return blockers::delete_failure(object)
                .map_or(Ok(None), |failure| Err(Setback::Failed(Code::Blocked, failure)));
        };
        // Both times are the server's, cut to whole seconds.
        let since: Option<Timestamp> =
            object.metadata()["deletionTimestamp"].as_str().and_then(|time| time.parse().ok());
        let age = since
            .and_then(|since| Duration::try_from(self.cluster.server_time().duration_since(since)).ok())
            .unwrap_or_default();
        Ok(Instant::now().checked_add(patience.saturating_sub(age.saturating_sub(Duration::from_secs(1)))))
    }

    async fn force_finalizers(&self, planned: &Object) -> Result<(), Setback> {
        let resource = &*self.resource(planned)?;
        let Some(live) = self.cluster.get(resource, planned.id()).await?.filter(|live| live.uid() == planned.uid())
        else {
            return Ok(());
        };
        let forced: Vec<String> = blockers::foreign_finalizers(&live).map(str::to_owned).collect();
        if forced.is_empty() {
            return Ok(());
        }
        let remaining: Vec<&str> =
            live.finalizers().filter(|finalizer| forced.iter().all(|other| other != finalizer)).collect();
        match self
            .cluster
            .merge(resource, &live, json!({"metadata": {"finalizers": remaining}}), Guard::Same(&live), Mode::Real)
            .await
        {
            Ok(_) => self.emit(&Event::Forced(&live, &forced)),
            Err(error) if is_stale(&error) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Does the garbage collector's work on a dependent whose parent is gone.
    async fn collect(&self, change: &Change, object: &Object) -> Result<Collected, Setback> {
        let unplanned =
            object.owners().filter(|owner| self.doomed.get(owner.uid).is_none_or(|index| self.progress(*index).spared));
        let exists = async |owner: crate::object::OwnerRef<'_>| -> Result<bool, ApiError> {
            // The garbage collector, too, leaves alone what an unknown kind owns, unless appctl deleted that kind.
            let Some(resource) = self.catalog.preferred(&owner.kind) else {
                return Ok(!self.subject.has_seen_off(owner.uid));
            };
            let found = self.cluster.get(resource, &ObjectId::new(owner.kind, object.namespace(), owner.name)).await?;
            Ok(found.is_some_and(|found| found.uid() == owner.uid))
        };
        let was_disowned = change.object.has_owners() && !object.has_owners();
        if was_disowned || try_join_all(unplanned.map(exists)).await?.contains(&true) {
            return Ok(Collected::Owned);
        }
        let owners_are_gone = object
            .owners()
            .filter_map(|owner| self.doomed.get(owner.uid))
            .all(|index| self.departed[*index].is_cancelled());
        if !owners_are_gone {
            return Ok(Collected::Pending);
        }
        Ok(match self.cluster.delete(&*self.resource(object)?, object, Guard::Unchanged(object)).await {
            Ok(Deletion::Gone) => Collected::Gone,
            Err(error) if is_stale(&error) => Collected::Changed,
            Err(error) if error.is_passing() => return Err(error.into()),
            // Without the right to delete it, there is still the garbage collector.
            Ok(Deletion::Pending(_)) | Err(_) => Collected::Pending,
        })
    }
}

enum Collected {
    Gone,
    /// It has found another owner, or has been freed of its own, and stays.
    Owned,
    Pending,
    Changed,
}

/// The end of a wait for an object that is no longer there. Only a Job may remove itself.
fn vanished(written: &Object, last: Option<&Object>) -> Result<Finish, Setback> {
    if let Some(condition) = last.and_then(|job| job.condition("Failed", "True")) {
        return Err(Setback::Failed(Code::Failed, format!("Finished unsuccessfully ({condition})")));
    }
    let completed = last.map_or(written.spec().get("ttlSecondsAfterFinished").is_some(), |job| {
        job.condition("Complete", "True").is_some()
    });
    if written.is(kinds::JOB) && completed {
        return Ok(Finish::Done);
    }
    Err(Setback::Failed(Code::Failed, "it was deleted, or lost the app's label, before it was ready".to_owned()))
}
