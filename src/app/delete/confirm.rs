//! The proof after a delete that nothing is left.

use std::collections::HashSet;
use std::sync::Arc;

use super::Deletion;
use crate::app::members::tolerate;
use crate::app::{Error, Operation};
use crate::cluster::Detail;
use crate::object::{FieldManager, GroupKind, Inventory, Object, ObjectId, keys, kinds};
use crate::plan::order::Draft;
use crate::plan::removal::Removal;
use crate::plan::{Action, Cause, Change, Wait};
use crate::run::{Code, Failure, Report, Run, RunOptions};

impl Operation {
    /// Looks once more for members that came back, and awaits dependents that appeared after planning.
    pub(super) async fn confirm_gone(
        &self,
        deletion: &Deletion,
        run: &Run<'_>,
        options: &RunOptions,
    ) -> Result<(), Error> {
        let membership = &self.plan.membership;
        let mut places =
            deletion.inventory.clone().merged(&Inventory::of(self.plan.dependents().map(|change| &change.object)));
        for workload in
            self.plan.changes.iter().filter_map(Change::doomed).filter(|object| object.pod_template().is_some())
        {
            [kinds::POD, kinds::REPLICA_SET]
                .into_iter()
                .for_each(|kind| places.add(&kind.into(), workload.namespace()));
        }
        // A caller whose rights came from a Namespace's contents has lost them with it.
        let gone: Vec<&str> = self
            .plan
            .own_changes()
            .filter(|change| change.action == Action::Delete && change.object.is(kinds::NAMESPACE) && !change.is_last())
            .map(|change| change.object.name())
            .collect();
        places.0.values_mut().for_each(|namespaces| namespaces.retain(|namespace| !gone.contains(&namespace.as_str())));
        places.0.retain(|kind, _| self.plan.unsearched.iter().all(|gap| gap.forbidden || !gap.hides_kind(kind)));
        let mut found =
            self.app.list_labelled(&self.catalog, &membership.selector, &places, |_| Some(Detail::Metadata)).await?;
        let is_undefined = |kind: &GroupKind| {
            self.plan.changes.iter().filter_map(Change::doomed).any(|object| {
                object.defined_kind().as_ref() == Some(kind)
                    || (object.is(kinds::API_SERVICE) && object.spec()["group"] == kind.group)
            })
        };
        found.gaps.retain(|gap| !is_undefined(&gap.kind));
        tolerate(found.gaps, &deletion.inventory, false)?;

        let planned: HashSet<&str> = self.plan.changes.iter().map(|change| change.object.uid()).collect();
        let new: Vec<&Object> = found
            .objects
            .iter()
            .filter(|object| !planned.contains(object.uid()) && !deletion.bystanders.contains(object.uid()))
            .collect();
        let removed: HashSet<&ObjectId> = deletion.members.iter().map(Object::id).collect();
        let returned = new
            .iter()
            .filter(|object| membership.is_member(object) && (deletion.ends || removed.contains(object.id())));
        let unawaited: HashSet<&str> = (self.plan.own_changes())
            .filter(|change| change.action == Action::Delete && change.wait == Wait::None)
            .map(|change| change.object.uid())
            .collect();
        let lingering = found
            .objects
            .iter()
            .filter(|object| unawaited.contains(object.uid()) && object.is_terminating())
            .map(lingers);
        let failures: Vec<Failure> = returned.map(|object| recreated(object)).chain(lingering).collect();
        if !failures.is_empty() {
            return Err(Error::Run(Box::new(Report::of(failures))));
        }

        let approved = run.approved();
        let stays = |uid: &str| deletion.bystanders.contains(uid) || (planned.contains(uid) && !approved.contains(uid));
        let is_late = |object: &&&Object| {
            deletion.wait
                && object.owners().any(|owner| owner.controller)
                && object.owners().all(|owner| !stays(owner.uid))
        };
        let late = new.iter().filter(is_late).map(|object| {
            let parent = object.owners().next().map(|owner| owner.uid.to_owned()).unwrap_or_default();
            Change {
                cause: Some(Cause { root: None, collateral: false, parent }),
                ..Change::on_live(Action::Cascade, object)
            }
        });
        let removal = Removal { changes: late.collect(), ..Removal::default() };
        let stragglers = Draft::of_removal(removal, Arc::clone(&self.plan.rules), membership.clone()).order()?;
        self.runner(&stragglers, options).execute(&stragglers.graph, &self.app.cancel).await.map_err(Error::Run)
    }
}

fn lingers(object: &Object) -> Failure {
    let message =
        "it is still terminating, so the app's record stays: run the command again, or drop --wait=false".to_owned();
    Failure { doing: "delete".into(), object: Some(object.clone()), code: Code::Blocked, message }
}

fn recreated(object: &Object) -> Failure {
    let wrote_label = |entry: &&FieldManager| {
        entry.fields()["f:metadata"]["f:annotations"].get(format!("f:{}", keys::IDENTITY)).is_some()
    };
    let manager = object.managers().iter().find(wrote_label).map_or("an unknown field manager", |entry| &entry.manager);
    let message =
        format!("it was created again during the delete, by {manager}: stop that first, and run the command again");
    Failure { doing: "delete".into(), object: Some(object.clone()), code: Code::Blocked, message }
}
