//! Waiting for one object to be gone.

use std::time::Duration;

use futures::future::{OptionFuture, try_join_all};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::Run;
use super::context::StepError;
use crate::cluster::{DeleteResponse, Detail, Guard, Mode, ObjectState, Query};
use crate::error::Code;
use crate::event::Event;
use crate::object::{ApiError, Object, ObjectId, OwnerRef, kinds};
use crate::plan::Change;
use crate::rules::marks::is_protected;
use crate::status::blockers;

/// The garbage collector's head start. It can take a minute for a new kind, and never comes once the kind is gone.
const COLLECTOR_GRACE: Duration = Duration::from_millis(100);

/// Up to this many cluster-scoped objects of a kind get a watch each, since all others of that kind are strangers.
const FEW_CLUSTER_SCOPED: usize = 4;

impl Run<'_> {
    /// By namespace or by name. Not by label, since an object that loses a label is not gone.
    pub(super) fn deletion_query(&self, object: &Object) -> Result<Query, ApiError> {
        let has_telling_status = object.kind().is_custom() || object.is(kinds::NAMESPACE);
        let detail = if has_telling_status { Detail::Full } else { Detail::Metadata };
        let query = Query::new(&self.resource(object)?, object.namespace(), detail);
        let neighbours = self.deletion_counts.get(&(object.kind(), object.namespace())).copied().unwrap_or(1);
        let is_one_of_few = neighbours <= if object.namespace().is_empty() { FEW_CLUSTER_SCOPED } else { 1 };
        Ok(if is_one_of_few { query.with_field("metadata.name", object.name()) } else { query })
    }

    /// Ends when the UID is gone, or turns out to stay. Once a dependent's parent is gone, it deletes the dependent too.
    pub(super) async fn await_gone(&self, index: usize) -> Result<(), StepError> {
        let change = self.change(index);
        let planned = change.live().unwrap_or(&change.object);
        let index_of = |uid: &str| self.deletions.get(uid).copied();
        let parent = change.cause().filter(|_| change.is_cascade()).map(|cause| index_of(&cause.parent));
        let parent_goes = async {
            if let Some(Some(parent)) = parent {
                self.gone[parent].cancelled().await;
                if self.progress(parent).spared {
                    return false;
                }
            }
            sleep(COLLECTOR_GRACE).await;
            true
        };
        let mut parent_goes = std::pin::pin!(parent_goes);
        let (mut awaits_parent, mut may_collect, mut force_at) = (parent.is_some(), false, None);
        let mut tracker = self.watches.track(self.deletion_query(planned)?, Some(planned.id()), None);
        let mut current: Option<Object> = None;
        loop {
            let force: OptionFuture<_> = force_at.map(sleep_until).into();
            tokio::select! {
                biased;
                state = tracker.next() => match state? {
                    ObjectState::Present(object) if object.uid() == planned.uid() => {
                        force_at = self.report_deletion(index, &object)?.map(|due| force_at.map_or(due, |earlier: Instant| earlier.min(due)));
                        current = Some(object);
                    }
                    _ => return Ok(()),
                },
                is_gone = &mut parent_goes, if awaits_parent => {
                    (awaits_parent, may_collect) = (false, true);
                    if !is_gone {
                        self.progress(index).spared = true;
                        return Ok(());
                    }
                }
                Some(()) = force => {
                    force_at = None;
                    self.retry(Some(index), || self.force_finalizers(planned)).await?;
                }
            }
            if let Some(object) = current.as_ref().filter(|object| may_collect && !object.is_terminating()) {
                match self.retry(Some(index), || self.collect(change, object)).await? {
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
    fn report_deletion(&self, index: usize, object: &Object) -> Result<Option<Instant>, StepError> {
        self.progress(index).seen = Some(object.clone());
        if !object.is_terminating() {
            self.note(index, Code::Timeout, "Waiting for Kubernetes to delete it");
            return Ok(None);
        }
        self.report_wait(index, &blockers::deletion_wait(object));
        let Some(patience) =
            self.options.force_finalizers_after.filter(|_| blockers::foreign_finalizers(object).next().is_some())
        else {
            return blockers::delete_failure(object)
                .map_or(Ok(None), |failure| Err(StepError::Failed(Code::Blocked, failure)));
        };
        // Both times are the server's, cut to whole seconds.
        let age =
            self.cluster.age_of(object.metadata()["deletionTimestamp"].as_str().and_then(|time| time.parse().ok()));
        Ok(Instant::now().checked_add(patience.saturating_sub(age.saturating_sub(Duration::from_secs(1)))))
    }

    async fn force_finalizers(&self, planned: &Object) -> Result<(), StepError> {
        let resource = &*self.resource(planned)?;
        let mut current = self.cluster.reread(resource, planned).await?;
        while let Some(live) = current {
            let forced: Vec<String> = blockers::foreign_finalizers(&live).map(str::to_owned).collect();
            if forced.is_empty() {
                break;
            }
            let remaining: Vec<&str> =
                live.finalizers().filter(|finalizer| forced.iter().all(|other| other != finalizer)).collect();
            let patch = json!({"metadata": {"finalizers": remaining}});
            let Err(error) = self.cluster.merge(resource, &live, patch, Guard::Same(&live), Mode::Real).await else {
                self.store.events.emit(Event::Forced(live, forced));
                break;
            };
            if error.is_stale() {
                break;
            }
            // The server refuses a list that would bring back a finalizer cleared since the read.
            current = self.cluster.reread(resource, planned).await?;
            if current.as_ref().is_some_and(|now| now.finalizers().eq(live.finalizers())) {
                return Err(error.into());
            }
        }
        Ok(())
    }

    /// Does the garbage collector's work on a dependent whose parent is gone.
    async fn collect(&self, change: &Change, object: &Object) -> Result<Collected, StepError> {
        let unplanned = object
            .owners()
            .filter(|owner| self.deletions.get(owner.uid).is_none_or(|index| self.progress(*index).spared));
        let exists = async |owner: OwnerRef<'_>| -> Result<bool, ApiError> {
            // The garbage collector, too, leaves alone what an unknown kind owns, unless appctl deleted that kind.
            let Some(resource) = self.plan.catalog.preferred(&owner.kind) else {
                return Ok(!self.plan.app.has_deleted_owner(owner.uid));
            };
            let found = self.cluster.get(resource, &ObjectId::new(owner.kind, object.namespace(), owner.name)).await?;
            Ok(found.is_some_and(|found| found.uid() == owner.uid))
        };
        if is_protected(object) {
            return Ok(Collected::Pending);
        }
        let was_disowned = change.object.has_owners() && !object.has_owners();
        if was_disowned || try_join_all(unplanned.map(exists)).await?.contains(&true) {
            return Ok(Collected::Owned);
        }
        let mut planned = object.owners().filter_map(|owner| self.deletions.get(owner.uid));
        if !planned.all(|index| self.gone[*index].is_cancelled()) {
            return Ok(Collected::Pending);
        }
        Ok(match self.cluster.delete(&*self.resource(object)?, object, Guard::Unchanged(object)).await {
            Ok(DeleteResponse::Gone) => Collected::Gone,
            Err(error) if error.is_stale() => Collected::Changed,
            Err(error) if error.is_transient() => return Err(error.into()),
            // Without the right to delete it, there is still the garbage collector.
            Ok(DeleteResponse::Pending(_)) | Err(_) => Collected::Pending,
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
