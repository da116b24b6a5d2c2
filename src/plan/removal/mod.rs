//! What a delete, a prune or a replace removes, what stays, and what needs the user's word.

mod access;
mod consent;
mod exemptions;
mod leftovers;

use std::collections::{HashMap, HashSet};
use std::iter::repeat;

use itertools::Itertools;

use self::exemptions::Exemptions;
use super::cascade::{Cascade, Link, OwnerGraph};
use super::order::{may_serve, needs_a_controller};
use super::select::Selection;
use super::snapshot::{ask, gather};
use super::whose::whose;
use super::{
    Action, AppInfo, Cause, Change, Delete, DeleteOptions, Group, Question, Request, Snapshot, Timing, Unplanned,
};
use crate::error::Refusal;
use crate::object::json::text;
use crate::object::{Object, Survey, kinds};
use crate::rules::Consent;
use crate::setting::{DELETE_LABELLED, DELETE_VOLUMES};
use crate::status::blockers::{foreign_finalizers, is_scaled_to_zero};

/// An object that stays.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kept {
    /// The live object.
    pub object: Object,
    /// Why it stays.
    pub reason: String,
}

pub(super) struct Remover<'a> {
    snapshot: &'a Snapshot,
    app: &'a AppInfo,
    survey: &'a Survey,
    input: &'a [Object],
    leaving: &'a [Object],
    excluded: &'a [Object],
    selection: &'a Selection,
    upserts: &'a [Change],
    /// The live objects that are deleted only to be created again.
    replaced: Vec<&'a Object>,
    consent: Consent,
    group: &'a Group,
    /// `None` for a deploy.
    delete: Option<&'a DeleteOptions>,
}

pub(super) struct Removal {
    pub changes: Vec<Change>,
    pub kept: Vec<Kept>,
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<String>,
}

impl<'a> Remover<'a> {
    pub fn new(
        request: &'a Request,
        snapshot: &'a Snapshot,
        survey: &'a Survey,
        selection: &'a Selection,
        upserts: &'a [Change],
    ) -> Self {
        let Selection { input, leaving, excluded, .. } = selection;
        let (consent, delete) = (request.options().consent, request.delete());
        let replaced = upserts.iter().filter_map(Change::deleted).collect();
        Self {
            snapshot,
            app: &snapshot.app,
            survey,
            input,
            leaving,
            excluded,
            selection,
            upserts,
            replaced,
            consent,
            group: &request.options().group,
            delete,
        }
    }

    pub fn plan(&self) -> Result<Removal, Unplanned> {
        let owners = OwnerGraph::new(self.survey).keeping(self.input);
        let mut exemptions = self.exemptions(&owners)?;
        loop {
            let deleted = self.leaving.iter().filter(|target| !exemptions.contains_key(target.uid()));
            let mut roots: Vec<&Object> = deleted.chain(self.replaced.iter().copied()).collect();
            let claims = self.leftover_claims(&roots, &owners);
            exemptions.extend(self.marked(claims.iter().copied())?);
            roots.extend(claims.iter().filter(|claim| self.consent.volumes && !exemptions.contains_key(claim.uid())));
            let garbage = self.garbage(&roots, &owners);
            roots.extend(&garbage);
            let garbage: HashSet<&str> = garbage.into_iter().map(Object::uid).collect();
            let cascade = owners.cascade(&roots, &HashSet::new(), self.app);
            let known = exemptions.len();
            let refusals = self.judge(&roots, &garbage, &cascade, &mut exemptions);
            // An object that stays may in turn keep its own Namespace or CRD.
            if exemptions.len() == known {
                let mut changes = self.changes(&roots, &garbage, &cascade, &exemptions)?;
                let deleted: HashMap<&str, &Object> =
                    changes.iter().filter_map(Change::deleted).map(|one| (one.uid(), one)).collect();
                let mut kept = self.kept(&claims, &owners, &exemptions);
                kept.extend(self.selected_strangers()?);
                kept.retain(|kept| !deleted.contains_key(kept.object.uid()));
                let warnings = self.stranded_conversions(&deleted.into_values().collect_vec());
                self.prepare_delete(&mut changes)?;
                return Ok(Removal { changes, kept, refusals, warnings });
            }
        }
    }

    /// Whether the app goes for good, so that what it leaves behind is its business too.
    fn cleans_up(&self) -> bool {
        self.app.is_being_deleted && self.delete.is_some_and(|delete| !delete.orphan_all)
    }

    /// A delete removes the very things that it depends on: it clears its way first, and keeps its access to the last.
    fn prepare_delete(&self, changes: &mut Vec<Change>) -> Result<(), Unplanned> {
        let Some(options) = self.delete else { return Ok(()) };
        let webhooks = changes.iter_mut().filter(|change| change.is_delete() && change.object.is_any(kinds::WEBHOOKS));
        gather(webhooks.map(|change| {
            if *ask!(self.snapshot, Question::HasDeadBackend(change.object.clone()) => YesOrNo) {
                change.set_timing(Timing::First);
            }
            Ok(())
        }))?;
        if self.app.is_being_deleted {
            let caller = ask!(self.snapshot, Question::Caller => Caller);
            // A forgotten app leaves the records of the release that it took over, so that Helm can have them back.
            let records = self
                .app
                .release_records()
                .iter()
                .filter(|_| !options.orphan_all || self.app.membership.named.is_some());
            changes.extend(
                records.map(|record| Change::new(Action::Delete(Delete { cause: None, timing: Timing::Last }), record)),
            );
            let home = self.app.record.iter().chain(self.app.release_records()).next();
            access::set_aside(changes, caller, home.map(Object::namespace));
        }
        let has_finalizers = |object: &Object| foreign_finalizers(object).next().is_some();
        if options.wake_controllers && changes.iter().filter_map(Change::deleted).any(has_finalizers) {
            let members = self.leaving.iter().chain(self.excluded);
            changes.extend(
                members.filter(|member| is_scaled_to_zero(member)).map(|member| Change::new(Action::Wake, member)),
            );
        }
        Ok(())
    }

    fn is_replaced(&self, object: &Object) -> bool {
        self.replaced.iter().any(|replaced| replaced.uid() == object.uid())
    }

    fn changes(
        &self,
        roots: &[&Object],
        garbage: &HashSet<&str>,
        cascade: &Cascade,
        exemptions: &Exemptions,
    ) -> Result<Vec<Change>, Unplanned> {
        let mut changes = Vec::new();
        let is_garbage = |object: &Object| garbage.contains(object.uid());
        let delete = |cause| Action::Delete(Delete { cause, timing: Timing::Usual });
        for root in roots.iter().filter(|root| !self.is_replaced(root)) {
            changes.push(Change::new(
                if is_garbage(root) { Action::Cascade(Cause::default()) } else { delete(None) },
                root,
            ));
        }
        let links = cascade.dependents.iter().zip(repeat(false)).chain(cascade.collateral.iter().zip(repeat(true)));
        for (link, collateral) in links.unique_by(|(link, _)| link.object.uid()) {
            let goes_early =
                !is_garbage(link.root) && !self.is_replaced(link.root) && goes_before_its_root(link, collateral);
            let root = (!is_garbage(link.root)).then(|| link.root.clone());
            let belongs_to = collateral.then(|| whose(link.object, self.snapshot)).transpose()?;
            let cause = Cause { root, collateral, belongs_to, parent: link.parent.uid().to_owned() };
            changes
                .push(Change::new(if goes_early { delete(Some(cause)) } else { Action::Cascade(cause) }, link.object));
        }
        let mut detached: HashMap<&str, &Object> =
            cascade.detached.iter().map(|link| (link.object.uid(), link.object)).collect();
        let owners_of = |object: &Object| object.owners().map(|owner| owner.uid.to_owned()).collect::<Vec<_>>();
        let is_released = |target: &&Object| exemptions.get(target.uid()).is_some_and(|one| one.leaves_app);
        // Without a label to take off, what stays is left as it is.
        for target in self.leaving.iter().filter(is_released).filter(|_| self.app.membership.named.is_none()) {
            let detach_from = detached.remove(target.uid()).map_or_default(owners_of);
            changes.push(Change::new(Action::Orphan(detach_from), target));
        }
        changes.extend(detached.into_values().map(|object| Change::new(Action::Detach(owners_of(object)), object)));
        Ok(changes)
    }

    fn kept(&self, claims: &[&'a Object], owners: &OwnerGraph<'_>, exemptions: &Exemptions<'_>) -> Vec<Kept> {
        let exempt = self.leaving.iter().chain(claims.iter().copied());
        let exempt = exempt.filter_map(|object| Some((object, exemptions.get(object.uid())?.reason.as_str())));
        let made_by_a_set = format!("a StatefulSet made it; {DELETE_VOLUMES} deletes it");
        let claims = claims.iter().map(|claim| (*claim, made_by_a_set.as_str()));
        let not_deployed =
            format!("it has the app's label, but the app did not deploy it; {DELETE_LABELLED} deletes it");
        let unexplained = (self.labelled_non_members())
            .filter(|object| self.cleans_up() && !owners.has_parent(object))
            .map(|object| (object, not_deployed.as_str()));
        let crds = self.app.release.iter().flat_map(|release| &release.crds).filter(|_| self.delete.is_some());
        let crds = crds.map(|crd| (crd, "it comes from the chart's folder crds/, which Helm never deletes"));
        let membership = &self.app.membership;
        let unmarked = self
            .survey
            .objects
            .iter()
            .filter(|object| membership.manifest_of(object).is_some() && !membership.is_member(object));
        let unmarked = unmarked.map(|object| {
            (object, "a revision names it, but it lacks this release's marks, or another release names it too")
        });
        let staying =
            exempt.chain(claims).chain(crds).chain(unmarked).chain(unexplained).unique_by(|(object, _)| object.uid());
        let sorted = staying.sorted_by_key(|(object, _)| object.sort_key());
        sorted.map(|(object, reason)| Kept { object: object.clone(), reason: reason.to_owned() }).collect()
    }

    /// The members of other apps that the selector of a `label:` app finds too.
    fn selected_strangers(&self) -> Result<Vec<Kept>, Unplanned> {
        let membership = &self.app.membership;
        let is_stranger = |object: &&Object| {
            membership.is_by_selector && membership.selects(object) && membership.is_another_apps(object)
        };
        let keep = |object: &Object| {
            let reason =
                format!("it has the label, but belongs to {}; delete it through that", whose(object, self.snapshot)?);
            Ok(Kept { object: object.clone(), reason })
        };
        gather(self.survey.objects.iter().filter(|_| self.cleans_up()).filter(is_stranger).map(keep))
    }

    /// Warns of CRDs that stay while the Service behind their conversion webhook goes.
    fn stranded_conversions(&self, deleted: &[&Object]) -> Vec<String> {
        let is_deleted = |crd: &Object| deleted.iter().any(|object| object.id() == crd.id());
        let staying =
            self.input.iter().chain(&self.survey.objects).filter(|crd| crd.is(kinds::CRD) && !is_deleted(crd));
        let warn = |crd: &Object| {
            let backend = &crd.spec()["conversion"]["webhook"]["clientConfig"]["service"];
            let is_backend = |service: &&&Object| {
                service.is(kinds::SERVICE)
                    && service.name() == text(&backend["name"])
                    && service.namespace() == text(&backend["namespace"])
            };
            let service = deleted.iter().find(is_backend)?;
            Some(format!(
                "{crd} stays, but its conversion webhook is served by {service}, which goes: its objects may become unreadable"
            ))
        };
        staying.unique_by(|crd| crd.id()).filter_map(warn).collect()
    }
}

/// Whether appctl deletes the object itself, because the controller that must finalize it may go with its root.
fn goes_before_its_root(link: &Link<'_>, is_collateral: bool) -> bool {
    let is_held_by_a_controller = match is_collateral {
        true => needs_a_controller(link.object),
        false => {
            may_serve(link.root)
                && link.parent.uid() == link.root.uid()
                && foreign_finalizers(link.object).next().is_some()
        }
    };
    // A workload would only make its Pod again, and a claim cannot go before the Pods that use it.
    is_held_by_a_controller && !link.root.is_terminating() && !link.object.is_any(&[kinds::POD, kinds::PVC])
}
