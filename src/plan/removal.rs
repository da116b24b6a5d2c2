//! The one planner behind delete, prune and replace: what goes, what stays, and what needs the user's word.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::fallout::{Fallout, Link, Subject, World, blind_spots};
use super::{Action, Cause, Change, Problem, tiers, volumes};
use crate::object::json::text;
use crate::object::{Gap, Object, Survey, keys, kinds};
use crate::rules::Collateral;
use crate::rules::annotations;

const SYSTEM_NAMESPACES: &[&str] = &["default", "kube-system", "kube-public", "kube-node-lease"];

/// What the user allows a delete, prune or replace to destroy beyond the app's own objects.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent {
    /// `None` leaves it to the `appctl/collateral` annotation, and refuses without one.
    pub collateral: Option<Collateral>,
    /// Delete the claims that StatefulSets made, and allow claims among the collateral.
    pub volumes: bool,
    /// Take or destroy objects of other apps.
    pub other_apps: bool,
}

/// An object that stays.
#[derive(Clone, Debug)]
pub struct Kept {
    /// The live object.
    pub object: Object,
    /// Why it stays.
    pub reason: String,
}

/// A deletion that may not go ahead, for what it would take with it.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The Namespace, CRD or owner.
    pub holder: Object,
    /// What would go with it.
    pub objects: Vec<Object>,
    /// Where more might be.
    pub unsearched: Vec<Gap>,
    /// The least consent with which it would be deleted. `None` if no flag can allow that.
    pub needs: Option<Consent>,
    /// Whether [`Collateral::Keep`] is a way out.
    pub can_keep: bool,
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

/// Why a target is not deleted after all.
struct Reprieve {
    reason: String,
    leaves_app: bool,
}

type Reprieves<'a> = HashMap<&'a str, Reprieve>;

impl<'a> Request<'a> {
    pub fn plan(&self) -> Result<Removal, Vec<Problem>> {
        let world = World::new(self.survey);
        let mut reprieves = self.declared_reprieves()?;
        let garbage = self.garbage(&world);
        loop {
            let deleted = self.targets.iter().filter(|target| !reprieves.contains_key(target.uid()));
            let mut roots: Vec<&Object> = deleted.chain(self.replaced).collect();
            let claims = self.leftover_claims(&roots, &world);
            roots.extend(claims.iter().filter(|claim| self.consent.volumes && !reprieves.contains_key(claim.uid())));
            roots.extend(&garbage);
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

    fn declared_reprieves(&self) -> Result<Reprieves<'a>, Vec<Problem>> {
        let reason_for = |target: &Object| -> Result<Option<&str>, String> {
            annotations::collateral(target)?;
            Ok(if annotations::delete_strategy(target)?.is_some() {
                Some("its delete strategy is orphan")
            } else if target.is(kinds::NAMESPACE) && SYSTEM_NAMESPACES.contains(&target.name()) {
                Some("it is a system Namespace")
            } else {
                target.has_annotation(keys::BORROWED).then_some("it existed before the app")
            })
        };
        let (reasons, problems): (Vec<_>, Vec<_>) = (self.targets.iter())
            .map(|target| match reason_for(target) {
                _ if self.forget => Ok((target, Some("the app is only forgotten"))),
                Ok(reason) => Ok((target, reason)),
                Err(message) => Err(Problem::about(target, message)),
            })
            .partition_result();
        let release = |reason: &str| Reprieve { reason: reason.to_owned(), leaves_app: true };
        let reprieves = reasons.into_iter().filter_map(|(target, reason)| Some((target.uid(), release(reason?))));
        if problems.is_empty() { Ok(reprieves.collect()) } else { Err(problems) }
    }

    fn labelled_non_members(&self) -> impl Iterator<Item = &'a Object> {
        let membership = self.subject.membership;
        let targets: HashSet<&str> = self.targets.iter().map(Object::uid).collect();
        (self.survey.objects.iter()).filter(move |object| {
            membership.is_labelled(object) && !membership.is_member(object) && !targets.contains(object.uid())
        })
    }

    /// What an earlier, interrupted delete left for the garbage collector.
    fn garbage(&self, world: &World<'a>) -> Vec<&'a Object> {
        self.labelled_non_members()
            .filter(|object| self.subject.ends && !self.forget && world.is_garbage(object))
            .collect()
    }

    /// The claims that nothing will use or remove once the StatefulSets among `roots` are gone.
    fn leftover_claims(&self, roots: &[&Object], world: &World<'a>) -> Vec<&'a Object> {
        let membership = self.subject.membership;
        let is_set = |object: &&Object| object.is(kinds::STATEFUL_SET);
        let ending: HashSet<&str> = roots.iter().copied().filter(is_set).map(Object::uid).collect();
        let sets: Vec<&Object> = self.survey.objects.iter().filter(is_set).collect();
        let is_leftover = |claim: &&Object| match sets.iter().find(|set| volumes::is_made_by(claim, set)) {
            Some(set) => ending.contains(set.uid()) && self.replaced.iter().all(|replaced| replaced.uid() != set.uid()),
            None => {
                self.subject.ends
                    && !self.forget
                    && membership.is_labelled(claim)
                    && !claim.has_annotation(keys::IDENTITY)
            }
        };
        (world.survey.objects.iter())
            .filter(|claim| claim.is(kinds::PVC) && !claim.has_owners() && claim.identified_version().is_none())
            .filter(|claim| self.targets.iter().all(|target| target.uid() != claim.uid()))
            .filter(is_leftover)
            .collect()
    }

    /// Reprieves the roots that have to stay, and refuses those that need consent.
    fn judge(
        &self,
        roots: &[&'a Object],
        garbage: &[&Object],
        fallout: &Fallout<'a>,
        reprieves: &mut Reprieves<'a>,
    ) -> Vec<Refusal> {
        let by_root = |links: &[Link<'a>]| links.iter().map(|link| (link.root.uid(), link.object)).into_group_map();
        let (held, collateral) = (by_root(&fallout.held), by_root(&fallout.collateral));
        let mut refusals = Vec::new();
        // What is already being deleted can be neither kept nor refused.
        for root in
            roots.iter().filter(|root| !root.is_terminating() && garbage.iter().all(|other| other.uid() != root.uid()))
        {
            let can_keep = self.replaced.iter().all(|replaced| replaced.uid() != root.uid());
            let staying =
                held.get(root.uid()).and_then(|held| held.first().copied()).or_else(|| holder_of(root, self.wanted));
            let objects: Vec<Object> = collateral
                .get(root.uid())
                .into_iter()
                .flatten()
                .filter(|object| !object.is_terminating())
                .map(|object| (*object).clone())
                .collect();
            let unsearched: Vec<Gap> = blind_spots(&self.survey.gaps, root, roots).into_iter().cloned().collect();
            let mut keep =
                |reason: String, leaves_app: bool| drop(reprieves.insert(root.uid(), Reprieve { reason, leaves_app }));
            match (staying, self.choice(root)) {
                (Some(staying), _) if can_keep => keep(format!("{staying} stays, and would go with it"), !self.partial),
                (Some(staying), _) => {
                    refusals.push(Refusal {
                        holder: (*root).clone(),
                        objects: vec![staying.clone()],
                        unsearched,
                        needs: None,
                        can_keep,
                    });
                }
                _ if objects.is_empty() && unsearched.is_empty() => {}
                (_, Collateral::Keep) if can_keep => {
                    let example =
                        objects.first().map_or_else(|| "what could not be searched".to_owned(), Object::to_string);
                    keep(format!("{example} would go with it"), true);
                }
                (_, choice) => {
                    let claims = objects.iter().any(|object| object.is(kinds::PVC))
                        || unsearched.iter().any(|gap| gap.kind.is(kinds::PVC));
                    let other_apps = objects.iter().any(|object| self.subject.membership.is_another_apps(object));
                    if choice != Collateral::Delete
                        || (claims && !self.consent.volumes)
                        || (other_apps && !self.consent.other_apps)
                    {
                        let forbidden = annotations::collateral(root)
                            .is_ok_and(|choice| choice.is_some_and(|choice| choice != Collateral::Delete));
                        let needs = (!forbidden).then_some(Consent {
                            collateral: Some(Collateral::Delete),
                            volumes: claims,
                            other_apps,
                        });
                        refusals.push(Refusal {
                            holder: (*root).clone(),
                            objects: objects.into_iter().unique_by(|object| object.uid().to_owned()).collect(),
                            unsearched,
                            needs,
                            can_keep,
                        });
                    }
                }
            }
        }
        refusals
    }

    /// Where flag and annotation disagree, the one that destroys less holds.
    fn choice(&self, root: &Object) -> Collateral {
        match (annotations::collateral(root).ok().flatten(), self.consent.collateral) {
            (Some(Collateral::Keep), _) | (_, Some(Collateral::Keep)) => Collateral::Keep,
            (Some(Collateral::Refuse), _) | (_, Some(Collateral::Refuse)) | (None, None) => Collateral::Refuse,
            _ => Collateral::Delete,
        }
    }

    fn add_changes(
        &self,
        removal: &mut Removal,
        roots: &[&Object],
        garbage: &[&Object],
        fallout: &Fallout<'_>,
        reprieves: &Reprieves<'_>,
    ) {
        let is_garbage = |object: &Object| garbage.iter().any(|other| other.uid() == object.uid());
        for root in roots.iter().filter(|root| self.replaced.iter().all(|replaced| replaced.uid() != root.uid())) {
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
            // A claim cannot go before the Pods that use it, which may be collateral too.
            let goes_early = collateral && tiers::needs_a_controller(link.object) && !link.object.is(kinds::PVC);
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

/// One of `objects` that lives in this Namespace or is defined by this CRD.
fn holder_of<'a>(container: &Object, objects: &'a [Object]) -> Option<&'a Object> {
    match container.defined_kind() {
        Some(kind) => objects.iter().find(|object| *object.kind() == kind),
        None if container.is(kinds::NAMESPACE) => objects.iter().find(|object| object.namespace() == container.name()),
        None => None,
    }
}

#[cfg(test)]
mod tests;
