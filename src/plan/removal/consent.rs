//! Which deletions go ahead: those that nothing holds back, and whose collateral the user has accepted.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::Request;
use crate::object::{Gap, Object, keys, kinds};
use crate::plan::Problem;
use crate::plan::fallout::{Fallout, Link, blind_spots, is_being_emptied};
use crate::rules::{Collateral, annotations};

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

/// Why a target is not deleted after all.
pub(super) struct Reprieve {
    pub reason: String,
    pub leaves_app: bool,
}

pub(super) type Reprieves<'a> = HashMap<&'a str, Reprieve>;

enum Ruling {
    Delete,
    Keep(Reprieve),
    Refuse(Refusal),
}

impl<'a> Request<'a> {
    pub(super) fn declared_reprieves(&self) -> Result<Reprieves<'a>, Vec<Problem>> {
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

    /// Reprieves the roots that have to stay, and refuses those that need consent.
    pub(super) fn judge(
        &self,
        roots: &[&'a Object],
        garbage: &HashSet<&str>,
        fallout: &Fallout<'a>,
        reprieves: &mut Reprieves<'a>,
    ) -> Vec<Refusal> {
        let by_root = |links: &[Link<'a>]| links.iter().map(|link| (link.root.uid(), link.object)).into_group_map();
        let (held, collateral) = (by_root(&fallout.held), by_root(&fallout.collateral));
        let mut refusals = Vec::new();
        // What Kubernetes is already deleting can be neither kept nor refused.
        for root in roots.iter().filter(|root| !is_being_emptied(root) && !garbage.contains(root.uid())) {
            let staying =
                held.get(root.uid()).and_then(|held| held.first().copied()).or_else(|| holder_of(root, self.wanted));
            let objects = collateral.get(root.uid()).into_iter().flatten().filter(|object| !object.is_terminating());
            let at_stake = Refusal {
                holder: (*root).clone(),
                objects: objects.unique_by(|object| object.uid()).map(|object| (*object).clone()).collect(),
                unsearched: blind_spots(&self.survey.gaps, root, roots).into_iter().cloned().collect(),
                needs: None,
                can_keep: !self.is_replaced(root) && !root.is_terminating(),
            };
            match self.rule_on(at_stake, staying) {
                Ruling::Delete => {}
                Ruling::Keep(reprieve) => drop(reprieves.insert(root.uid(), reprieve)),
                Ruling::Refuse(refusal) => refusals.push(refusal),
            }
        }
        refusals
    }

    fn rule_on(&self, at_stake: Refusal, staying: Option<&Object>) -> Ruling {
        let Refusal { holder, objects, unsearched, can_keep, .. } = &at_stake;
        match staying {
            Some(staying) if *can_keep => {
                return Ruling::Keep(Reprieve {
                    reason: format!("{staying} stays, and would go with it"),
                    leaves_app: !self.partial,
                });
            }
            Some(staying) => return Ruling::Refuse(Refusal { objects: vec![staying.clone()], ..at_stake }),
            None if objects.is_empty() && unsearched.is_empty() => return Ruling::Delete,
            None => {}
        }
        let volumes =
            objects.iter().any(|object| object.is(kinds::PVC)) || unsearched.iter().any(|gap| gap.kind.is(kinds::PVC));
        let other_apps = objects.iter().any(|object| self.subject.membership.is_another_apps(object));
        match self.choice(holder) {
            Collateral::Keep if *can_keep => {
                let example =
                    objects.first().map_or_else(|| "what could not be searched".to_owned(), Object::to_string);
                Ruling::Keep(Reprieve { reason: format!("{example} would go with it"), leaves_app: true })
            }
            Collateral::Delete if (self.consent.volumes || !volumes) && (self.consent.other_apps || !other_apps) => {
                Ruling::Delete
            }
            _ => {
                let is_forbidden =
                    matches!(annotations::collateral(holder), Ok(Some(Collateral::Keep | Collateral::Refuse)));
                let needs =
                    (!is_forbidden).then_some(Consent { collateral: Some(Collateral::Delete), volumes, other_apps });
                Ruling::Refuse(Refusal { needs, ..at_stake })
            }
        }
    }

    /// Where flag and annotation disagree, the one that destroys less holds.
    fn choice(&self, root: &Object) -> Collateral {
        match (annotations::collateral(root).ok().flatten(), self.consent.collateral) {
            (Some(Collateral::Keep), _) | (_, Some(Collateral::Keep)) => Collateral::Keep,
            (Some(Collateral::Refuse), _) | (_, Some(Collateral::Refuse)) | (None, None) => Collateral::Refuse,
            _ => Collateral::Delete,
        }
    }
}

/// One of `objects` that lives in this Namespace or is defined by this CRD.
fn holder_of<'a>(container: &Object, objects: &'a [Object]) -> Option<&'a Object> {
    container.is_container().then(|| objects.iter().find(|object| container.contains(object))).flatten()
}
