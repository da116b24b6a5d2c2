//! Performs one step of the graph.

use futures::future::OptionFuture;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::context::Setback;
use super::{Code, Failure, Report, Run};
use crate::plan::graph::Step;
use crate::plan::{Action, Timing};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Finish {
    Done,
    /// What follows may start, while the wait goes on.
    Unblocked,
}

impl Run<'_> {
    /// Makes one write before the graph is run, whose own step then has nothing left to do.
    pub async fn apply_ahead(&self, index: usize, cancel: &CancellationToken) -> Result<(), Box<Report>> {
        let (code, message) = match cancel.run_until_cancelled(timeout(self.options.timeout, self.apply(index))).await {
            Some(Ok(Ok(()))) => {
                self.mark_applied(index);
                return Ok(());
            }
            Some(Ok(Err(setback))) => setback.explain(),
            Some(Err(_)) => self.progress(index).obstacle.take().unwrap_or((Code::Timeout, "timed out".to_owned())),
            None => Setback::Halted.explain(),
        };
        let change = self.change(index);
        Err(Box::new(Report::of(vec![Failure {
            doing: change.action.as_str().to_owned(),
            object: Some(change.object.clone()),
            code,
            message,
        }])))
    }

    pub(super) async fn perform(&self, step: &Step, unblocked: bool) -> Result<Finish, Setback> {
        match step {
            Step::Apply(index) if self.progress(*index).applied => Ok(Finish::Done),
            Step::Apply(index) => self.apply(*index).await.map(|()| Finish::Done),
            Step::Wait(index) => {
                let limit: OptionFuture<_> = self.options.object_timeout.map(sleep).into();
                tokio::select! {
                    finish = Box::pin(self.wait(*index, unblocked)) => self.forgive_lost_access(*index, finish),
                    Some(()) = limit => {
                        let limit = kube::core::Duration::from(self.options.object_timeout.unwrap_or_default());
                        let reason = self.progress(*index).obstacle.take().map(|(_, reason)| reason).unwrap_or_default();
                        Err(Setback::Failed(Code::Timeout, format!("Resource timed out waiting after {limit}: {reason}")))
                    }
                }
            }
            Step::Check { roots, contents } => {
                self.persist(None, || self.recheck(roots, *contents)).await.map(|()| Finish::Done)
            }
            Step::Gate(_) => Ok(Finish::Done),
        }
    }

    async fn apply(&self, index: usize) -> Result<(), Setback> {
        match self.change(index).action {
            Action::Create | Action::Replace => self.create(index).await,
            Action::Update => self.persist(Some(index), || self.update(index)).await,
            Action::Exists => Box::pin(self.await_existence(index)).await,
            Action::Delete | Action::Orphan | Action::Detach | Action::Wake => {
                let outcome = self.persist(Some(index), || self.remove(index)).await.map(|()| Finish::Done);
                let is_anchor = self.change(index).timing == Timing::Anchor;
                if is_anchor { outcome } else { self.forgive_lost_access(index, outcome) }.map(drop)
            }
            Action::Skip | Action::Await | Action::Cascade => {
                self.progress(index).seen.clone_from(&self.change(index).live);
                Ok(())
            }
        }
    }

    /// The final step may take the caller's rights, and leaves what remains to the garbage collector.
    fn forgive_lost_access(&self, index: usize, outcome: Result<Finish, Setback>) -> Result<Finish, Setback> {
        let change = self.change(index);
        let root = change.cause.as_ref().and_then(|cause| self.doomed.get(cause.root.as_ref()?.uid()));
        match outcome {
            Err(Setback::Api(error)) if error.is_lack_of_access() && self.change(*root.unwrap_or(&index)).is_last() => {
                self.progress(index).settled = true;
                self.warn(
                    "the caller's own access is gone, so Kubernetes removes what remains of it unobserved".to_owned(),
                );
                Ok(Finish::Done)
            }
            outcome => outcome,
        }
    }
}
