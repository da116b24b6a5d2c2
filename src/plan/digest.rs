//! A name for a plan that stays the same until something a reviewer would care about changes.

use itertools::Itertools;
use json_patch::PatchOperation;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::fields::Ownership;
use super::{Action, Change, Plan};
use crate::diff::{strip_nested_labels, visible};
use crate::object::Object;
use crate::object::json::{entries, take};
use crate::rules::Rules;
use crate::rules::annotations::{LAST_RENEWED, NONCE};

impl Plan {
    /// Identifies the plan. Status, dependents, generated values and Secret values play no part,
    /// nor does whether the server or appctl made the comparison.
    pub fn digest(&self) -> String {
        let is_churn = |change: &&Change| {
            change.action == Action::Await
                || (change.cause.is_some() && change.object.owners().any(|owner| owner.controller))
                || change.is_dependent()
        };
        let lines = self
            .changes
            .iter()
            .filter(|change| !is_churn(change))
            .map(|change| describe(change, &self.rules).to_string());
        format!("sha256:{}", hex::encode(Sha256::digest(lines.sorted().join("\n"))))
    }
}

fn describe(change: &Change, rules: &Rules) -> Value {
    let uid = change.live.as_ref().map(Object::uid);
    if !matches!(change.action, Action::Create | Action::Update | Action::Replace | Action::Skip) {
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
    let (mut desired, live) = (view(&change.object), change.live.as_ref().map(view).unwrap_or_default());
    let mut overwritten = at_declared_places(&live, &desired);
    for place in rules.masked_paths(&change.object).flat_map(|path| path.locate(change.object.value())) {
        // Which keys change is part of the plan; their values are not.
        let (new, old) =
            (place.get(&desired).cloned().unwrap_or_default(), place.get(&live).cloned().unwrap_or_default());
        let changes: Value = entries(&new).chain(entries(&old)).map(|(key, _)| (key, new[key] != old[key])).collect();
        place.set(&mut desired, json!([new != old, changes]));
        place.remove(&mut overwritten);
    }
    let predicted = change
        .live
        .as_ref()
        .map(|live| view(&Ownership::of(live, &change.object, rules).predict()))
        .unwrap_or_default();
    let patch = json_patch::diff(&live, &predicted);
    let dropped = patch
        .iter()
        .filter(|operation| matches!(operation, PatchOperation::Remove(_)))
        .map(|operation| operation.path().to_string());
    json!([change.action.as_str(), uid, change.adoption.is_some(), desired, overwritten, dropped.collect_vec()])
}

fn at_declared_places(live: &Value, desired: &Value) -> Value {
    match (desired, live) {
        (Value::Object(declared), Value::Object(_)) => {
            declared.iter().map(|(key, child)| (key, at_declared_places(&live[key], child))).collect()
        }
        _ => live.clone(),
    }
}
