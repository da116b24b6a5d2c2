//! The waves of a delete. Whatever may serve a controller stays until nothing needs one.

use std::collections::{HashMap, HashSet};

use super::root_uid;
use crate::object::{Object, kinds};
use crate::plan::{Action, Change, Timing, volumes};
use crate::status::blockers::foreign_finalizers;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
pub(super) enum Tier {
    #[strum(serialize = "dead webhooks and sleeping controllers")]
    Obstacles,
    #[strum(serialize = "custom resources and objects with finalizers")]
    Finalized,
    #[strum(serialize = "CRDs, APIServices and webhooks")]
    Extensions,
    #[strum(serialize = "workloads and configuration")]
    Rest,
    Namespaces,
}

/// Whether some controller may have to act before the object can go.
pub(in crate::plan) fn needs_a_controller(object: &Object) -> bool {
    object.kind().is_custom() || foreign_finalizers(object).next().is_some()
}

/// Whether the object may be, or be used by, a controller.
pub(in crate::plan) fn may_serve(object: &Object) -> bool {
    object.pod_template().is_some() || object.is(kinds::SERVICE) || object.is_any(kinds::METADATA_ONLY)
}

/// The tier of each change. `None` for those that delete nothing themselves.
pub(super) fn assign(changes: &[Change]) -> Vec<Option<Tier>> {
    let needy = changes.iter().filter(|change| change.is_dependent() && needs_a_controller(&change.object));
    let with_needy_dependents: HashSet<&str> = needy.filter_map(root_uid).collect();
    let mut tiers: Vec<Option<Tier>> = changes.iter().map(|change| own_tier(change, &with_needy_dependents)).collect();

    // A volume cannot go before its claim, nor a claim while Pods use it. So if one goes early, they all do.
    let early = changes.iter().zip(&tiers).filter(|(_, tier)| **tier == Some(Tier::Finalized));
    let early: HashMap<&str, &Object> = early.map(|(change, _)| (change.object.uid(), &change.object)).collect();
    let is_early = |claim: &&Change| {
        let backs_it = |volume: &&Object| volume.is(kinds::PV) && claim.object.spec()["volumeName"] == volume.name();
        early.contains_key(claim.object.uid())
            || early.values().any(backs_it)
            || root_uid(claim).is_some_and(|root| early.contains_key(root))
    };
    let claims: Vec<&Change> = changes.iter().filter(|change| change.object.is(kinds::PVC)).filter(is_early).collect();
    for (Change { object, .. }, tier) in changes.iter().zip(&mut tiers).filter(|(_, tier)| **tier == Some(Tier::Rest)) {
        if claims.iter().any(|claim| claim.object.uid() == object.uid() || volumes::is_held_by(&claim.object, object)) {
            *tier = Some(Tier::Finalized);
        }
    }
    tiers
}

fn own_tier(change: &Change, with_needy_dependents: &HashSet<&str>) -> Option<Tier> {
    let object = &change.object;
    let is_extension = object.is_any(&[kinds::CRD, kinds::API_SERVICE])
        || object.is_any(kinds::WEBHOOKS)
        || object.is_any(kinds::POLICY_BINDINGS);
    Some(match change.action {
        Action::Wake => Tier::Obstacles,
        Action::Cascade(_) if change.root().is_none() && needs_a_controller(object) => Tier::Finalized,
        Action::Delete(_) if change.timing() == Timing::First => Tier::Obstacles,
        Action::Delete(_) if object.is_namespace() => Tier::Namespaces,
        Action::Delete(_) if is_extension => Tier::Extensions,
        Action::Delete(_)
            if needs_a_controller(object) || (!may_serve(object) && with_needy_dependents.contains(object.uid())) =>
        {
            Tier::Finalized
        }
        Action::Delete(_) => Tier::Rest,
        _ => return None,
    })
}
