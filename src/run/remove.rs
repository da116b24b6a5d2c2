//! Deleting, releasing, detaching, waking and rebinding one object.

use serde_json::{Value, json};

use super::Run;
use super::context::{CONFLICTS_TOLERATED, StepError, guard_for};
use crate::cluster::{DeleteResponse, Guard, Mode};
use crate::error::Code;
use crate::object::json::{items, put, text};
use crate::object::{ApiError, ApiErrorKind, Object, keys, kinds};
use crate::plan::{Action, Change};

impl Run<'_> {
    /// Writes to the object that planning saw, and to no other of its name.
    pub(super) async fn remove(&self, index: usize) -> Result<(), StepError> {
        let change = self.change(index);
        let planned = change.live().unwrap_or(&change.object);
        let mut live = planned.clone();
        for conflicts in 0.. {
            // A patch replaces the whole list of owners, so it may land only on the list that it was made from.
            let guard = guard_for(&live, if change.detached_owners().is_empty() { conflicts } else { 0 });
            match self.remove_as_seen(index, &live, guard).await {
                Err(error) if error.is_unserved() => {
                    // The deploy itself may have retired the version. Only a kind that is gone takes its objects along.
                    let catalog = self.cluster.discover().await?;
                    let resource = catalog.preferred(planned.kind()).cloned();
                    if resource.is_none() && catalog.unavailable_service(&planned.kind().group).is_none() {
                        break;
                    }
                    self.moved.lock().extend(resource.map(|resource| (planned.kind().clone(), resource)));
                    let message = format!("{} is no longer served", planned.api_version());
                    return Err(ApiError::new(ApiErrorKind::Unavailable, message).into());
                }
                Err(error) if error.is_stale() && conflicts < 2 * CONFLICTS_TOLERATED => {}
                outcome => return Ok(outcome?),
            }
            let Some(current) = self.cluster.reread(&*self.resource(planned)?, planned).await? else { break };
            if self.plan.has_changed_hands(planned, &current) && !matches!(change.action, Action::Detach(_)) {
                self.progress(index).spared = true;
                if change.is_delete() {
                    self.warn(format!("{current} is no longer the app's, and stays"));
                }
                break;
            }
            if let Some(conflict) = change.conflict_with(&current) {
                return Err(StepError::Failed(Code::Conflict, format!("{conflict} after the plan was made")));
            }
            self.keep_in_backup(&current).await?;
            live = current;
        }
        self.progress(index).settled = true;
        Ok(())
    }

    async fn remove_as_seen(&self, index: usize, live: &Object, guard: Guard<'_>) -> Result<(), ApiError> {
        let (change, resource) = (self.change(index), &*self.resource(live)?);
        let pending = match self.patch_for(change, live) {
            Some(patch) => {
                let written = self.cluster.merge(resource, live, patch, guard, Mode::Real).await?;
                if matches!(change.action, Action::Wake) { Some(written.object().await?) } else { None }
            }
            // A second delete changes nothing, and the server refuses one for a Namespace that is being emptied.
            None if live.is_terminating() => Some(live.clone()),
            None => match self.cluster.delete(resource, live, guard).await? {
                DeleteResponse::Gone => None,
                DeleteResponse::Pending(object) => Some(object),
            },
        };
        let mut progress = self.progress(index);
        (progress.settled, progress.seen) = (pending.is_none(), pending);
        Ok(())
    }

    /// `None` for a change that deletes.
    fn patch_for(&self, change: &Change, live: &Object) -> Option<Value> {
        let mut patch = match &change.action {
            Action::Orphan(_) => json!({"metadata": {"labels": self.plan.app.membership.release_labels()}}),
            Action::Wake => json!({"spec": {"replicas": 1}}),
            Action::Detach(_) => json!({}),
            Action::Retire => {
                let label = self.plan.app.membership.selector.as_pair().map(|(_, value)| value);
                json!({"metadata": {"labels": {"owner": keys::FIELD_MANAGER, keys::TAKEN_BY: label}}})
            }
            Action::Rebind(claim) => {
                json!({"spec": {"claimRef": {"namespace": claim.namespace, "name": claim.name, "uid": null, "resourceVersion": null}}})
            }
            _ => return None,
        };
        if !change.detached_owners().is_empty() {
            let stays = |owner: &&Value| change.detached_owners().iter().all(|uid| owner["uid"] != *uid);
            let remaining: Value = items(&live.metadata()["ownerReferences"]).iter().filter(stays).cloned().collect();
            put(&mut patch, &["metadata", "ownerReferences"], remaining);
        }
        Some(patch)
    }

    /// If a webhook that the plan deletes anyway is in the way, deletes it ahead of its turn.
    pub(super) async fn clear_own_webhook(&self, error: &ApiError) {
        let Some(name) = error.dead_webhook() else { return };
        let defines_it = |change: &Change| {
            change.is_delete()
                && change.object.is_any(kinds::WEBHOOKS)
                && items(&change.object.value()["webhooks"]).iter().any(|webhook| text(&webhook["name"]) == name)
        };
        for index in (0..self.plan.changes.len()).filter(|index| defines_it(self.change(*index))) {
            // Its own step comes later, and reports any error that lasts.
            if !self.progress(index).settled && self.remove(index).await.is_ok() {
                self.warn(format!(
                    "{} was deleted early, since its webhook does not answer",
                    self.change(index).object
                ));
            }
        }
    }
}
