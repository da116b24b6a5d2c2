//! The one planner behind delete, prune and replace: what goes, what stays, and what needs the user's word.

mod consent;
mod leftovers;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use self::consent::Reprieves;
pub use self::consent::{Consent, Refusal};
use super::fallout::{Fallout, Link, Subject, World};
use super::order::{may_serve, needs_a_controller};
use super::{Action, Cause, Change, Problem};
use crate::object::json::text;
use crate::object::{Object, Survey, kinds};
use crate::status::blockers::foreign_finalizers;

/// An object that stays.
#[derive(Clone, Debug)]
pub struct Kept {
    /// The live object.
    pub object: Object,
    /// Why it stays.
    pub reason: String,
}

pub(crate) struct Request<'a> {
    pub subject: Subject<'a>,
    pub survey: &'a Survey,
    /// The objects that leave the app.
    pub targets: &'a [Object],
    /// The live objects that are deleted only to be created again.
    pub replaced: &'a [Object],
    /// The manifests of a deploy, which keep their Namespaces and CRDs.
    pub wanted: &'a [Object],
    pub consent: Consent,
    /// A filter hides some members, so a container that has to stay remains the app's.
    pub partial: bool,
    /// Release everything instead of deleting it.
    pub forget: bool,
}

#[derive(Default)]
pub(crate) struct Removal {
    pub changes: Vec<Change>,
    pub kept: Vec<Kept>,
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<String>,
}

impl<'a> Request<'a> {
    pub fn plan(&self) -> Result<Removal, Vec<Problem>> {
        let world = World::new(self.survey).keeping(self.wanted);
        let mut reprieves = self.declared_reprieves()?;
        loop {
            let deleted = self.targets.iter().filter(|target| !reprieves.contains_key(target.uid()));
            let mut roots: Vec<&Object> = deleted.chain(self.replaced).collect();
            let claims = self.leftover_claims(&roots, &world);
            roots.extend(claims.iter().filter(|claim| self.consent.volumes && !reprieves.contains_key(claim.uid())));
            let garbage = self.garbage(&roots, &world);
            roots.extend(&garbage);
            let garbage: HashSet<&str> = garbage.into_iter().map(Object::uid).collect();
            let fallout = world.fallout(&roots, &HashSet::new(), self.subject);
            let known = reprieves.len();
            let refusals = self.judge(&roots, &garbage, &fallout, &mut reprieves);
            // An object that stays may in turn keep its own Namespace or CRD.
            if reprieves.len() == known {
                let mut removal = Removal { refusals, ..Removal::default() };
                self.add_changes(&mut removal, &roots, &garbage, &fallout, &reprieves);
                self.add_kept(&mut removal, &claims, &world, &reprieves);
                removal.warnings = self.stranded_conversions(&removal);
                return Ok(removal);
            }
        }
    }

    fn is_replaced(&self, object: &Object) -> bool {
        self.replaced.iter().any(|replaced| replaced.uid() == object.uid())
    }

    fn add_changes(
        &self,
        removal: &mut Removal,
        roots: &[&Object],
        garbage: &HashSet<&str>,
        fallout: &Fallout<'_>,
        reprieves: &Reprieves<'_>,
    ) {
        let is_garbage = |object: &Object| garbage.contains(object.uid());
        for root in roots.iter().filter(|root| !self.is_replaced(root)) {
            let cause = is_garbage(root).then(|| Cause { root: None, collateral: false, parent: String::new() });
            removal.changes.push(Change {
                cause,
                ..Change::on_live(if is_garbage(root) { Action::Cascade } else { Action::Delete }, root)
            });
        }
        let links = fallout
            .dependents
            .iter()
            .map(|link| (link, false))
            .chain(fallout.collateral.iter().map(|link| (link, true)));
        for (link, collateral) in links.unique_by(|(link, _)| link.object.uid()) {
            let goes_early =
                !is_garbage(link.root) && !self.is_replaced(link.root) && goes_before_its_root(link, collateral);
            let root = (!is_garbage(link.root)).then(|| link.root.clone());
            let cause = Some(Cause { root, collateral, parent: link.parent.uid().to_owned() });
            removal.changes.push(Change {
                cause,
                ..Change::on_live(if goes_early { Action::Delete } else { Action::Cascade }, link.object)
            });
        }
        let mut detached: HashMap<&str, &Object> =
            fallout.detached.iter().map(|link| (link.object.uid(), link.object)).collect();
        let owners_of = |object: &Object| object.owners().map(|owner| owner.uid.to_owned()).collect::<Vec<_>>();
        for target in
            self.targets.iter().filter(|target| reprieves.get(target.uid()).is_some_and(|reprieve| reprieve.leaves_app))
        {
            let detach_from = detached.remove(target.uid()).map(owners_of).unwrap_or_default();
            removal.changes.push(Change { detach_from, ..Change::on_live(Action::Orphan, target) });
        }
        let detach =
            |object: &Object| Change { detach_from: owners_of(object), ..Change::on_live(Action::Detach, object) };
        removal.changes.extend(detached.into_values().map(detach));
    }

    fn add_kept(&self, removal: &mut Removal, claims: &[&'a Object], world: &World<'_>, reprieves: &Reprieves<'_>) {
        let doomed: HashSet<&str> = removal.changes.iter().filter_map(Change::doomed).map(Object::uid).collect();
        let reprieved = self
            .targets
            .iter()
            .chain(claims.iter().copied())
            .filter_map(|object| Some((object, reprieves.get(object.uid())?.reason.as_str())));
        let claims = claims.iter().map(|claim| (*claim, "a StatefulSet made it; --delete-volumes deletes it"));
        let unexplained = (self.labelled_non_members())
            .filter(|object| self.subject.ends && !self.forget && !world.has_principal(object))
            .map(|object| (object, "it has the app's label, but the app did not deploy it"));
        let staying = reprieved.chain(claims).chain(unexplained).filter(|(object, _)| !doomed.contains(object.uid()));
        let kept = staying
            .unique_by(|(object, _)| object.uid())
            .map(|(object, reason)| Kept { object: object.clone(), reason: reason.to_owned() });
        removal.kept = kept.collect();
    }

    /// Warns of CRDs that stay while the Service behind their conversion webhook goes.
    fn stranded_conversions(&self, removal: &Removal) -> Vec<String> {
        let doomed: Vec<&Object> = removal.changes.iter().filter_map(Change::doomed).collect();
        let is_doomed = |crd: &Object| doomed.iter().any(|object| object.id() == crd.id());
        let staying =
            self.wanted.iter().chain(&self.survey.objects).filter(|crd| crd.is(kinds::CRD) && !is_doomed(crd));
        let warn = |crd: &Object| {
            let backend = &crd.spec()["conversion"]["webhook"]["clientConfig"]["service"];
            let is_backend = |service: &&&Object| {
                service.is(kinds::SERVICE)
                    && service.name() == text(&backend["name"])
                    && service.namespace() == text(&backend["namespace"])
            };
            let service = doomed.iter().find(is_backend)?;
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

#[cfg(test)]
mod tests;
