//! The waves of a delete. Whatever may serve a controller stays until nothing needs one.

use std::collections::HashSet;

use crate::object::{Object, kinds};
use crate::plan::{Action, Change, Timing, volumes};
use crate::status::blockers::foreign_finalizers;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tier {
    Obstacles,
    Finalized,
    Extensions,
    Rest,
    Namespaces,
}

impl Tier {
    pub const ALL: [Self; 5] = [Self::Obstacles, Self::Finalized, Self::Extensions, Self::Rest, Self::Namespaces];

    pub fn title(self) -> &'static str {
        match self {
            Self::Obstacles => "dead webhooks and sleeping controllers",
            Self::Finalized => "custom resources and objects with finalizers",
            Self::Extensions => "CRDs, APIServices and webhooks",
            Self::Rest => "workloads and configuration",
            Self::Namespaces => "Namespaces",
        }
    }
}

/// Whether some controller may have to act before the object can go.
pub(in crate::plan) fn needs_a_controller(object: &Object) -> bool {
    object.kind().is_custom() || foreign_finalizers(object).next().is_some()
}

/// Whether the object may be, or be used by, a controller.
pub(in crate::plan) fn may_serve(object: &Object) -> bool {
    object.pod_template().is_some() || object.is(kinds::SERVICE) || object.is_any(kinds::INERT)
}

/// The tier of each change. `None` for those that delete nothing themselves.
pub(super) fn assign(changes: &[Change]) -> Vec<Option<Tier>> {
    let root_of = |change: &Change| Some(change.cause.as_ref()?.root.as_ref()?.uid().to_owned());
    let with_needy_dependents: HashSet<String> = changes
        .iter()
        .filter(|change| change.is_dependent() && needs_a_controller(&change.object))
        .filter_map(root_of)
        .collect();
    let mut tiers: Vec<Option<Tier>> = changes.iter().map(|change| own_tier(change, &with_needy_dependents)).collect();

    let early: HashSet<&str> = changes
        .iter()
        .zip(&tiers)
        .filter(|(_, tier)| **tier == Some(Tier::Finalized))
        .map(|(change, _)| change.object.uid())
        .collect();
    let early_volumes: Vec<&str> = changes
        .iter()
        .map(|change| &change.object)
        .filter(|object| object.is(kinds::PV) && early.contains(object.uid()))
        .map(Object::name)
        .collect();
    let early_claims: Vec<&Object> = (changes.iter())
        .filter(|change| change.object.is(kinds::PVC))
        .filter(|claim| {
            early.contains(claim.object.uid())
                || early_volumes.iter().any(|volume| claim.object.spec()["volumeName"] == *volume)
                || root_of(claim).is_some_and(|root| early.contains(root.as_str()))
        })
        .map(|claim| &claim.object)
        .collect();
    for (change, tier) in changes.iter().zip(&mut tiers).filter(|(_, tier)| **tier == Some(Tier::Rest)) {
        if early_claims
            .iter()
            .any(|claim| claim.uid() == change.object.uid() || volumes::is_held_by(claim, &change.object))
        {
            *tier = Some(Tier::Finalized);
        }
    }
    tiers
}

fn own_tier(change: &Change, with_needy_dependents: &HashSet<String>) -> Option<Tier> {
    let object = &change.object;
    let is_extension = object.is_any(&[kinds::CRD, kinds::API_SERVICE])
        || object.is_any(kinds::WEBHOOKS)
        || object.is_any(kinds::POLICY_BINDINGS);
    Some(match change.action {
        Action::Wake => Tier::Obstacles,
        Action::Cascade
            if change.cause.as_ref().is_some_and(|cause| cause.root.is_none()) && needs_a_controller(object) =>
        {
            Tier::Finalized
        }
        Action::Delete if change.timing == Timing::First => Tier::Obstacles,
        Action::Delete if object.is(kinds::NAMESPACE) => Tier::Namespaces,
        Action::Delete if is_extension => Tier::Extensions,
        Action::Delete
            if needs_a_controller(object) || (!may_serve(object) && with_needy_dependents.contains(object.uid())) =>
        {
            Tier::Finalized
        }
        Action::Delete => Tier::Rest,
        _ => return None,
    })
}
