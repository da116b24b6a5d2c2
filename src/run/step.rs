//! Performs the steps of the graph on the cluster.

use std::sync::atomic::Ordering;

use futures::future::OptionFuture;
use itertools::Itertools;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Run;
use super::context::{Finish, StepError};
use super::schedule::{Work, Worker};
use crate::error::{Code, Diagnosis, Report};
use crate::event::{Event, Tally};
use crate::object::json::items;
use crate::object::{ApiErrorKind, Object};
use crate::plan::graph::{Phase, Step};
use crate::plan::{Action, Change, Timing, Wait};
use crate::store::Store;

impl Worker for Run<'_> {
    async fn perform(&self, step: &Step, unblocked: bool) -> Result<Finish, StepError> {
        match step {
            Step::Apply(index) if self.progress(*index).applied => {}
            Step::Apply(index) | Step::ApplyEarly(index) => {
                self.apply(*index).await?;
                self.mark_applied(*index);
            }
            Step::Wait(index) => {
                let limit: OptionFuture<_> = self.options.object_timeout.map(sleep).into();
                return tokio::select! {
                    finish = Box::pin(self.wait(*index, unblocked)) => self.forgive_lost_access(*index, finish),
                    Some(()) = limit => {
                        let limit = kube::core::Duration::from(self.options.object_timeout.unwrap_or_default());
                        let reason = self.progress(*index).obstacle.take().map_or_default(|(_, reason)| reason);
                        Err(StepError::Failed(Code::Timeout, format!("Resource timed out waiting after {limit}: {reason}")))
                    }
                };
            }
            Step::Check { roots, contents } => self.retry(None, || self.recheck(roots, *contents)).await?,
            Step::EndHooks(hooks) => Box::pin(self.end_hooks(hooks)).await?,
            Step::Restore(index) => self.retry(None, || self.restore(*index)).await?,
            Step::HandOver => {
                for (object, anchor) in self.plan.handed_over() {
                    Box::pin(self.set_owner(object, anchor, true)).await?;
                }
            }
            Step::Gate(_) => {}
        }
        Ok(Finish::Done)
    }

    fn is_settled(&self, index: usize) -> bool {
        self.change(index).wait == Wait::None || (self.progress(index).settled && !self.change(index).is_task())
    }

    fn conclude(&self, index: usize) {
        self.gone[index].cancel();
        self.progress(index).seen = None;
        self.progress(index).obstacle = None;
        self.done.fetch_add(1, Ordering::Relaxed);
        self.emit(Event::Done(self.change(index).clone(), self.tally()));
    }

    fn tally(&self) -> Tally {
        Tally { done: self.done.load(Ordering::Relaxed), total: self.plan.changes.len() }
    }

    fn obstacle(&self, index: Option<usize>) -> Option<(Code, String)> {
        let trouble = self.watches.trouble().map(|error| (Code::from(&error), error.message));
        trouble.or_else(|| self.progress(index?).obstacle.clone())
    }

    async fn diagnose(&self, stuck: Vec<usize>) -> Diagnosis {
        let last_seen =
            |index: usize| self.progress(index).seen.clone().unwrap_or_else(|| self.change(index).object.clone());
        let woken = self.plan.changes.iter().filter(|change| matches!(change.action, Action::Wake)).collect_vec();
        let members = self.plan.own_changes().filter_map(Change::deleted);
        let members =
            members.filter(|member| woken.iter().all(|change| change.object != **member)).cloned().collect_vec();
        self.observer().diagnose(&stuck.into_iter().map(last_seen).collect_vec(), &members).await
    }

    fn emit(&self, event: Event) {
        self.store.events.emit(event);
    }
}

impl Run<'_> {
    pub async fn execute(&self, phase: Phase) -> Result<(), Box<Report>> {
        let Self { store, plan, options, halt, .. } = self;
        let work =
            Work { worker: self, changes: &plan.changes, graph: &plan.graph, options, cancel: &store.cancel, halt };
        let outcome = work.execute(phase).await;
        if outcome.is_err() && phase == Phase::Final {
            self.take_back().await;
        }
        outcome
    }

    async fn apply(&self, index: usize) -> Result<(), StepError> {
        let change = self.change(index);
        match &change.action {
            Action::Create(_) | Action::Replace(_) => self.create(index).await,
            Action::Update(_) => {
                // Not at each try: one whose reply was lost would pass for somebody else's change.
                if !change.effects().is_empty() {
                    self.retry(Some(index), || self.recheck_effects(change)).await?;
                }
                self.retry(Some(index), || self.update(index)).await
            }
            Action::Exists => Box::pin(self.await_existence(index)).await,
            Action::Delete(_)
            | Action::Orphan(_)
            | Action::Detach(_)
            | Action::Wake
            | Action::Rebind(_)
            | Action::Retire => {
                let outcome = self.retry(Some(index), || self.remove(index)).await.map(|()| Finish::Done);
                if change.timing() == Timing::Anchor { outcome } else { self.forgive_lost_access(index, outcome) }
                    .map(drop)
            }
            Action::Skip(_) | Action::Await(_) | Action::Cascade(_) => {
                self.progress(index).seen = change.live().cloned();
                Ok(())
            }
        }
    }

    /// The final phase may take the caller's rights, and leaves what remains to the garbage collector.
    fn forgive_lost_access(&self, index: usize, outcome: Result<Finish, StepError>) -> Result<Finish, StepError> {
        let root = self.change(index).root().and_then(|root| self.deletions.get(root.uid()));
        match outcome {
            Err(StepError::Api(error)) if error.is_access_error() && self.change(*root.unwrap_or(&index)).is_last() => {
                self.progress(index).settled = true;
                self.warn(
                    "the caller's own access is gone, so Kubernetes removes what remains of it unobserved".into(),
                );
                Ok(Finish::Done)
            }
            outcome => outcome,
        }
    }

    /// Undoes the hand-over to anchors that stay after all, lest their deletion take the rest along on some later day.
    async fn take_back(&self) {
        let stays =
            |anchor: &Object| self.deletions.get(anchor.uid()).is_none_or(|index| !self.progress(*index).applied);
        for (object, anchor) in self.plan.handed_over().into_iter().filter(|(_, anchor)| stays(anchor)) {
            let _ = self.set_owner(object, anchor, false).await;
        }
    }

    async fn set_owner(&self, object: &Object, anchor: &Object, owns: bool) -> Result<(), StepError> {
        let reference = json!({"apiVersion": anchor.api_version(), "kind": anchor.kind().kind, "name": anchor.name(), "uid": anchor.uid()});
        let patch = |live: &Object| {
            let others = items(&live.metadata()["ownerReferences"]).iter().filter(|owner| owner["uid"] != anchor.uid());
            let owners: Value = others.chain(owns.then_some(&reference)).cloned().collect();
            (live.uid() == object.uid()).then(|| json!({"metadata": {"ownerReferences": owners}}))
        };
        let failed =
            |error| StepError::Failed(Code::from(&error), format!("making {anchor} the owner of {object}: {error}"));
        Store::write(ApiErrorKind::NotFound, || self.amend(object, patch)).await.map_err(failed)
    }
}
