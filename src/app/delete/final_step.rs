//! The end of a delete: the record, its Namespace and the caller's own access, in a step that needs none of them.

use futures::future::OptionFuture;
use serde_json::{Value, json};

use crate::app::lock::{Lock, retrying};
use crate::app::record::config_maps;
use crate::app::{Error, Operation};
use crate::cluster::{ApiError, Guard, Mode};
use crate::object::json::items;
use crate::object::{Object, kinds};
use crate::plan::Timing;
use crate::run::Run;

impl Operation {
    /// The lock is no longer renewed, since it goes with the record.
    pub(super) async fn take_final_step(&self, lock: Option<&Lock<'_>>, run: &Run<'_>) -> Result<(), Error> {
        let record = lock.and_then(|lock| lock.record.stored.as_ref());
        run.execute(&self.plan.final_check, &self.app.cancel).await.map_err(Error::Run)?;

        // An anchor owns the rest, so that Kubernetes finishes where the caller no longer can.
        let handed_over: Vec<(&Object, &Object)> = (self.with_timing(Timing::Last).chain(record))
            .filter_map(|object| Some((object, self.anchor_of(object).filter(|anchor| !anchor.is(kinds::NAMESPACE))?)))
            .collect();
        let hand_over_and_delete = async {
            for (object, anchor) in &handed_over {
                let doing = format!("Making {anchor} the owner of {object}");
                self.set_anchor(object, anchor, true).await.map_err(Error::while_doing(doing))?;
            }
            run.execute(&self.plan.final_graph, &self.app.cancel).await.map_err(Error::Run)
        };
        if let Err(error) = hand_over_and_delete.await {
            // What stays after all must not go with the anchor on some later day.
            for (object, anchor) in handed_over.iter().filter(|(_, anchor)| !run.has_deleted(anchor)) {
                let _ = self.set_anchor(object, anchor, false).await;
            }
            return Err(error);
        }

        let goes_with_anchor = record.and_then(|record| self.anchor_of(record)).is_some();
        match OptionFuture::from(lock.map(Lock::delete_record)).await {
            Some(Err(error)) if !(goes_with_anchor && error.is_lack_of_access()) => {
                Err(Error::while_doing(format!("Deleting the record of app {}", self.app))(error))
            }
            _ => Ok(()),
        }
    }

    fn with_timing(&self, timing: Timing) -> impl Iterator<Item = &Object> {
        self.plan.changes.iter().filter(move |change| change.timing == timing).map(|change| &change.object)
    }

    fn anchor_of(&self, object: &Object) -> Option<&Object> {
        self.with_timing(Timing::Anchor).find(|anchor| match anchor.is(kinds::NAMESPACE) {
            true => anchor.contains(object),
            false => anchor.namespace().is_empty() || anchor.namespace() == object.namespace(),
        })
    }

    async fn set_anchor(&self, object: &Object, anchor: &Object, owns: bool) -> Result<(), ApiError> {
        let resource = self.catalog.preferred(object.kind()).cloned().unwrap_or_else(config_maps);
        let reference = json!({"apiVersion": anchor.api_version(), "kind": anchor.kind().kind, "name": anchor.name(), "uid": anchor.uid()});
        let others = items(&object.metadata()["ownerReferences"]).iter().filter(|owner| owner["uid"] != anchor.uid());
        let patch = json!({"metadata": {"ownerReferences": others.cloned().chain(owns.then_some(reference)).collect::<Value>()}});
        retrying(|| self.app.cluster.merge(&resource, object, patch.clone(), Guard::Same(object), Mode::Real))
            .await
            .map(drop)
    }
}
