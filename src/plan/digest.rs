//! What "the plan showed" means: for the digest, for a plan that is made again, and for the look before a deletion.

use std::collections::BTreeSet;

use itertools::Itertools;
use json_patch::PatchOperation;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::fields::Ownership;
use super::{Action, Change, Plan};
use crate::diff::{strip_nested_labels, visible};
use crate::object::json::{entries, take};
use crate::object::{Object, kinds};
use crate::rules::Rules;
use crate::rules::annotations::{LAST_RENEWED, NONCE};

/// Dependents come and go, so they need no approval of their own, unless they hold data or other objects.
pub(super) fn must_be_shown(dependent: &Object) -> bool {
    dependent.is(kinds::PVC) || dependent.is_container()
}

impl Plan {
    /// Identifies the plan. Status, generated values, Secret values and dependents that hold nothing play no part,
    /// nor does whether the server or appctl made the comparison.
    pub fn digest(&self) -> String {
        format!("sha256:{}", hex::encode(Sha256::digest(self.shown().iter().join("\n"))))
    }

    /// Whether approving `approved` covers this plan too. If that `has_started`, this one may be what remains of it.
    pub(crate) fn is_covered_by(&self, approved: &Self, has_started: bool) -> bool {
        let (shown, known) = (self.shown(), approved.shown());
        self.refusals.is_empty()
            && self.app.is_being_deleted == approved.app.is_being_deleted
            && if has_started { shown.is_subset(&known) } else { shown == known }
    }

    /// A line for each change that a reviewer approves.
    fn shown(&self) -> BTreeSet<String> {
        let counts = |change: &&Change| match change.cause() {
            None => !matches!(change.action, Action::Await(_)),
            Some(cause) => {
                must_be_shown(&change.object)
                    || (cause.collateral && change.object.owners().all(|owner| !owner.controller))
            }
        };
        self.changes.iter().filter(counts).map(|change| describe(change, &self.rules).to_string()).collect()
    }
}

fn describe(change: &Change, rules: &Rules) -> Value {
    let uid = change.live().map(Object::uid);
    if change.update().is_none() && !matches!(change.action, Action::Create(_)) {
        return json!([change.action.as_str(), change.object.id().key(), uid]);
    }
    let view = |object: &Object| {
        let mut view = visible(object, rules);
        strip_nested_labels(&mut view);
        for generated in [NONCE, LAST_RENEWED] {
            take(&mut view, &["metadata", "annotations", generated]);
        }
        if view["metadata"]["generateName"].is_string() {
            take(&mut view, &["metadata", "name"]);
        }
        view
    };
    let (mut desired, live) = (view(&change.object), change.live().map(view).unwrap_or_default());
    let mut overwritten = at_declared_places(&live, &desired);
    for place in change.masks.iter().flat_map(|path| path.locate(change.object.value())) {
        // Which keys change is part of the plan; their values are not.
        let (new, old) =
            (place.get(&desired).cloned().unwrap_or_default(), place.get(&live).cloned().unwrap_or_default());
        let changes: Value = entries(&new).chain(entries(&old)).map(|(key, _)| (key, new[key] != old[key])).collect();
        place.set(&mut desired, json!([new != old, changes]));
        place.remove(&mut overwritten);
    }
    let predicted =
        change.live().map(|live| view(&Ownership::of(live, &change.object, rules).predict())).unwrap_or_default();
    let patch = json_patch::diff(&live, &predicted);
    let dropped = patch.iter().filter(|operation| matches!(operation, PatchOperation::Remove(_)));
    let dropped = dropped.map(|operation| operation.path().to_string()).collect_vec();
    json!([change.action.as_str(), uid, change.adoption().is_some(), desired, overwritten, dropped])
}

fn at_declared_places(live: &Value, desired: &Value) -> Value {
    match (desired, live) {
        (Value::Object(declared), Value::Object(_)) => {
            declared.iter().map(|(key, child)| (key, at_declared_places(&live[key], child))).collect()
        }
        _ => live.clone(),
    }
}
