//! Which deletions go ahead: those that nothing holds back, and whose collateral the user has accepted.

use std::collections::HashSet;

use itertools::Itertools;

use super::Remover;
use super::exemptions::{Exemption, Exemptions};
use crate::error::{Ground, Refusal};
use crate::object::{Object, kinds};
use crate::plan::cascade::{Cascade, Link, hiding_gaps, is_being_emptied};
use crate::rules::{Collateral, Consent, annotations};

enum Ruling {
    Delete,
    Keep(Exemption),
    Refuse(Refusal),
}

impl<'a> Remover<'a> {
    /// Exempts the roots that have to stay, and refuses those that need consent.
    pub(super) fn judge(
        &self,
        roots: &[&'a Object],
        garbage: &HashSet<&str>,
        cascade: &Cascade<'a>,
        exemptions: &mut Exemptions<'a>,
    ) -> Vec<Refusal> {
        let by_root = |links: &[Link<'a>]| links.iter().map(|link| (link.root.uid(), link.object)).into_group_map();
        let (held, collateral) = (by_root(&cascade.held), by_root(&cascade.collateral));
        let mut refusals = Vec::new();
        // What Kubernetes is already deleting can be neither kept nor refused.
        for root in roots.iter().filter(|root| !is_being_emptied(root) && !garbage.contains(root.uid())) {
            let staying = held
                .get(root.uid())
                .and_then(|held| held.first().copied())
                .or_else(|| holder_of(root, self.input))
                .or_else(|| holder_of(root, &self.selection.siblings));
            let objects = collateral.get(root.uid()).into_iter().flatten().filter(|object| !object.is_terminating());
            let at_stake = Refusal {
                ground: Ground::Collateral,
                holder: (*root).clone(),
                objects: objects.unique_by(|object| object.uid()).map(|object| (*object).clone()).collect(),
                unsearched: hiding_gaps(&self.survey.gaps, root, roots).into_iter().cloned().collect(),
                needs: None,
                can_keep: !self.is_replaced(root) && !root.is_terminating(),
            };
            match self.rule_on(at_stake, staying) {
                Ruling::Delete => {}
                Ruling::Keep(exemption) => drop(exemptions.insert(root.uid(), exemption)),
                Ruling::Refuse(refusal) => refusals.push(refusal),
            }
        }
        refusals
    }

    fn rule_on(&self, at_stake: Refusal, staying: Option<&Object>) -> Ruling {
        let Refusal { holder, objects, unsearched, can_keep, .. } = &at_stake;
        match staying {
            Some(staying) if *can_keep => {
                return Ruling::Keep(Exemption {
                    reason: format!("{staying} stays, and would go with it"),
                    leaves_app: self.excluded.is_empty(),
                });
            }
            Some(staying) => return Ruling::Refuse(Refusal { objects: vec![staying.clone()], ..at_stake }),
            None if objects.is_empty() && unsearched.is_empty() => return Ruling::Delete,
            None => {}
        }
        let volumes = objects.iter().any(|object| object.is_any(kinds::STORAGE))
            || unsearched.iter().any(|gap| gap.kind.is(kinds::PVC));
        let other_apps = objects
            .iter()
            .any(|object| self.app.membership.is_another_apps(object) || object.recorded_release().is_some());
        // The claims that an operator made for the app are its data, and nobody else's.
        let is_apps_data = !other_apps
            && unsearched.is_empty()
            && !holder.is_container()
            && objects
                .iter()
                .all(|object| object.is_any(kinds::STORAGE) && object.owners().any(|owner| owner.controller));
        match self.choice(holder).unwrap_or(if is_apps_data { Collateral::Delete } else { Collateral::Refuse }) {
            Collateral::Keep if *can_keep => {
                let example =
                    objects.first().map_or_else(|| "what could not be searched".to_owned(), Object::to_string);
                Ruling::Keep(Exemption { reason: format!("{example} would go with it"), leaves_app: true })
            }
            Collateral::Delete if (self.consent.volumes || !volumes) && (self.consent.other_apps || !other_apps) => {
                Ruling::Delete
            }
            _ => {
                let is_forbidden =
                    matches!(annotations::collateral(holder), Ok(Some(Collateral::Keep | Collateral::Refuse)));
                let is_only_data = is_apps_data && self.choice(holder) != Some(Collateral::Refuse);
                let collateral = (!is_only_data).then_some(Collateral::Delete);
                let needs = (!is_forbidden).then_some(Consent { collateral, volumes, other_apps });
                Ruling::Refuse(Refusal {
                    needs,
                    ground: if is_only_data { Ground::Data } else { Ground::Collateral },
                    ..at_stake
                })
            }
        }
    }

    /// Where flag and annotation disagree, the one that destroys less holds.
    fn choice(&self, root: &Object) -> Option<Collateral> {
        let stated = [annotations::collateral(root).ok().flatten(), self.consent.collateral];
        [Collateral::Keep, Collateral::Refuse, Collateral::Delete]
            .into_iter()
            .find(|choice| stated.contains(&Some(*choice)))
    }
}

/// One of `objects` that lives in this Namespace or is defined by this CRD.
fn holder_of<'a>(container: &Object, objects: &'a [Object]) -> Option<&'a Object> {
    container.is_container().then(|| objects.iter().find(|object| container.contains(object))).flatten()
}
