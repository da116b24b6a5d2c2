//! What "the plan showed" means: for the digest, for a plan that is made again, and for the look before a deletion.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use json_patch::PatchOperation;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::dependents::stands_alone;
use super::fields::Ownership;
use super::{Action, Change, Plan};
use crate::diff::{DiffOptions, strip_nested_labels, visible};
use crate::object::json::{entries, take};
use crate::object::{Object, kinds};
use crate::rules::Rules;
use crate::rules::annotations::{LAST_RENEWED, NONCE};
use crate::rules::marks::is_protected;

/// Dependents come and go, so they need no approval of their own, unless they hold data or other objects, or are
/// protected.
pub(super) fn must_be_shown(dependent: &Object) -> bool {
    dependent.is_any(kinds::STORAGE) || dependent.is_container() || is_protected(dependent)
}

impl Plan {
    /// Identifies the plan, its app and its cluster. Status, generated values, Secret values and dependents that hold
    /// nothing play no part, nor does whether the server or appctl made the comparison.
    pub fn digest(&self) -> String {
        digest(self.app.clusters.first().map_or("", String::as_str), &self.shown(true))
    }

    /// Whether approving `approved` covers this plan too. If that `has_started`, this one may be what remains of it.
    pub(crate) fn is_covered_by(&self, approved: &Self, has_started: bool) -> bool {
        let known = approved.shown(true);
        let updates: HashMap<&str, &Change> = approved
            .changes
            .iter()
            .filter_map(|change| Some((change.applied_update()?.before.uid(), change)))
            .collect();
        // A rebase rule puts live values into the manifest, so that it can differ where the diff does not.
        let looks_the_same = |change: &Change| {
            let diff = |change: &Change| {
                (
                    change.adoption().cloned(),
                    change.diff(&self.rules, DiffOptions { context: Some(0), mask: false }).to_string(),
                )
            };
            change
                .applied_update()
                .and_then(|update| updates.get(update.before.uid()))
                .is_some_and(|earlier| diff(earlier) == diff(change))
        };
        self.refusals.is_empty()
            && known.contains(&self.heading())
            && (has_started || self.counted().count() == approved.counted().count())
            && self.counted().all(|change| known.contains(&self.describe(change, true)) || looks_the_same(change))
    }

    /// A line for the app, and for each change that a reviewer approves. Not every reviewer `sees_volumes`.
    pub(super) fn shown(&self, sees_volumes: bool) -> BTreeSet<String> {
        self.counted().map(|change| self.describe(change, sees_volumes)).chain([self.heading()]).collect()
    }

    pub(super) fn heading(&self) -> String {
        json!([self.app.membership.digest, self.app.is_being_deleted]).to_string()
    }

    /// What collateral owns comes and goes as a dependent does.
    pub(super) fn counted(&self) -> impl Iterator<Item = &Change> {
        let deleted: HashSet<&str> = self.changes.iter().filter_map(Change::deleted).map(Object::uid).collect();
        self.changes.iter().filter(move |change| match change.cause() {
            None => !matches!(change.action, Action::Await(_)),
            Some(cause) => {
                let follows = change.object.owners().any(|owner| deleted.contains(owner.uid))
                    && !stands_alone(&change.object, &self.app.membership);
                must_be_shown(&change.object) || (cause.collateral && !follows)
            }
        })
    }

    pub(super) fn describe(&self, change: &Change, sees_volumes: bool) -> String {
        let volume = self.volume(change).map(|volume| json!([volume.name, sees_volumes && volume.is_retained()]));
        let line = match &change.action {
            Action::Create(_) => json!(["create", written(change, None, &self.rules)]),
            Action::Update(update) | Action::Replace(update) | Action::Skip(update) => {
                let (before, is_adopted) = (&update.before, update.adoption.is_some());
                json!([
                    change.action.as_str(),
                    before.uid(),
                    is_adopted,
                    written(change, Some(before), &self.rules),
                    volume
                ])
            }
            // Who deletes an object depends on how far an earlier run came.
            Action::Cascade(_) | Action::Delete(_) => {
                json!(["delete", change.object.id().key(), change.object.uid(), volume])
            }
            other => json!([other.as_str(), change.object.id().key(), change.live().map(Object::uid)]),
        };
        line.to_string()
    }
}

/// One digest for the plans of several apps, in any order.
pub(crate) fn digest_of_all<'a>(plans: impl Iterator<Item = &'a Plan>) -> String {
    digest("", &plans.map(Plan::digest).collect())
}

pub(super) fn digest(cluster: &str, shown: &BTreeSet<String>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(format!("{cluster}\n{}", shown.iter().join("\n")))))
}

/// The object without what differs from one plan to the next by design.
pub(super) fn steady(object: &Object, rules: &Rules) -> Value {
    let mut view = visible(object, rules);
    strip_nested_labels(&mut view);
    for generated in [NONCE, LAST_RENEWED] {
        take(&mut view, &["metadata", "annotations", generated]);
    }
    if view["metadata"]["generateName"].is_string() {
        take(&mut view, &["metadata", "name"]);
    }
    view
}

/// What the change sets, what that overwrites, and what it drops.
fn written(change: &Change, before: Option<&Object>, rules: &Rules) -> Value {
    let view = |object: &Object| steady(object, rules);
    let (mut desired, live) = (view(&change.object), before.map_or_default(view));
    let mut overwritten = at_declared_places(&live, &desired);
    let plain = desired.clone();
    for place in change.masks.iter().flat_map(|path| path.locate(change.object.value())) {
        // Which keys change is part of the plan; their values are not.
        let (new, old) =
            (place.get(&plain).cloned().unwrap_or_default(), place.get(&live).cloned().unwrap_or_default());
        let changes: Value = entries(&new).chain(entries(&old)).map(|(key, _)| (key, new[key] != old[key])).collect();
        place.set(&mut desired, json!([new != old, changes]));
        place.remove(&mut overwritten);
    }
    let predicted = before.map_or_default(|live| view(&Ownership::of(live, &change.object, rules).predict()));
    let patch = json_patch::diff(&live, &predicted);
    let dropped = patch.iter().filter(|operation| matches!(operation, PatchOperation::Remove(_)));
    json!([desired, overwritten, dropped.map(|operation| operation.path().to_string()).collect_vec()])
}

fn at_declared_places(live: &Value, desired: &Value) -> Value {
    match (desired, live) {
        (Value::Object(declared), Value::Object(_)) => {
            declared.iter().map(|(key, child)| (key, at_declared_places(&live[key], child))).collect()
        }
        _ => live.clone(),
    }
}
