//! Which fields of a live object differ from its manifest, and who set them.

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Ownership;
use super::removals::FREE_FORM;
use super::set::{self, Member, is_leaf, joined, members};
use crate::object::json::{entries, items};
use crate::object::{FieldManager, Object, keys};
use crate::rules::{Location, marks};

/// What kubectl writes in passing. It changes nothing about an app, and to remove the first would restart Pods.
const TRACES: &[&str] = &["kubectl.kubernetes.io/restartedAt", "kubernetes.io/change-cause"];

/// A field of a live object that is not as its manifest has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Drift {
    /// Such as `spec.template.spec.containers[name=main].image`.
    pub path: String,
    /// How it differs.
    pub kind: DriftKind,
    /// The field manager that set it. Empty if there is none, as for a field that was removed.
    pub manager: String,
    /// When that manager last changed the object.
    pub time: Option<Timestamp>,
}

/// The sort of a [`Drift`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[non_exhaustive]
pub enum DriftKind {
    /// It has another value.
    #[display("changed")]
    Changed,
    /// A person set it, and the manifest does not have it.
    #[display("added")]
    Added,
    /// Only the manifest has it.
    #[display("removed")]
    Removed,
}

impl Drift {
    fn new(path: String, kind: DriftKind, entry: Option<&FieldManager>) -> Self {
        Self {
            path,
            kind,
            manager: entry.map_or_default(|entry| entry.manager.clone()),
            time: entry.and_then(|entry| entry.time),
        }
    }
}

impl Ownership<'_> {
    /// The fields that the managers who `count` have set, and that differ in `predicted`.
    pub fn changed_by(&self, counts: impl Fn(&FieldManager) -> bool, predicted: &Object) -> Vec<Drift> {
        let additions = self.additions();
        let is_changed = |path: &String| {
            let is_inside = |addition: &Drift| {
                path.strip_prefix(&addition.path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            };
            let holds =
                |addition: &Drift| addition.path.strip_prefix(path).is_some_and(|rest| rest.starts_with(['.', '[']));
            !path.starts_with("status")
                && !path.splitn(3, '.').last().is_some_and(keys::is_bookkeeping)
                && !additions.iter().any(|one| is_inside(one) || holds(one))
        };
        let of_manager = |entry| {
            let paths = set::differing_leaves(&FieldManager::fields(entry), self.live.value(), predicted.value());
            paths.into_iter().filter(is_changed).map(move |path| Drift::new(path, DriftKind::Changed, Some(entry)))
        };
        self.others().filter(|entry| counts(entry)).flat_map(of_manager).collect()
    }

    /// The fields that differ between two views of the object, and that nobody else has set.
    pub fn unattributed(&self, live: &Value, expected: &Value) -> Vec<Drift> {
        let mut found = Vec::new();
        unowned_differences(live, expected, self.others_fields(), "", &mut found);
        found
    }

    /// What people have added with kubectl, and a deploy leaves.
    pub fn additions(&self) -> Vec<Drift> {
        if !self.others().any(FieldManager::is_by_hand) {
            return Vec::new();
        }
        self.added_to(&self.without_dropped()).into_iter().map(|(_, drift)| drift).collect()
    }

    /// Each with its place in `value`, in the order of those.
    pub(super) fn added_to(&self, value: &Value) -> Vec<(Location, Drift)> {
        let mut found = Vec::new();
        for entry in self.others().filter(|entry| entry.is_by_hand() && !self.desired.has_annotation(keys::BORROWED)) {
            let mut note =
                |place: Location, path: String| found.push((place, Drift::new(path, DriftKind::Added, Some(entry))));
            undeclared(value, self.desired.value(), &entry.fields(), (&Location::default(), ""), &mut note);
        }
        found.retain(|(place, _)| !self.tolerated.iter().any(|other| place.dotted().starts_with(&other.dotted())));
        found.into_iter().sorted_by(|one, other| one.0.cmp(&other.0)).dedup_by(|one, other| one.0 == other.0).collect()
    }
}

/// Notes the outermost fields of the set `edited` that `value` has and `desired` lacks.
fn undeclared(
    value: &Value,
    desired: &Value,
    edited: &Value,
    at: (&Location, &str),
    note: &mut impl FnMut(Location, String),
) {
    for (_, member, child) in members(edited) {
        let Some(inner) = member.find(value) else { continue };
        let (place, is_shared) = match member {
            // A mark that keeps the object is meant to outlast deploys.
            Member::Field(name)
                if keys::is_bookkeeping(name) || TRACES.contains(&name) || marks::keys().any(|key| key == name) =>
            {
                continue;
            }
            Member::Field("status") if at.1.is_empty() => continue,
            // A count is scaling, whichever command set it.
            Member::Field("replicas") if at.1 == "spec" => continue,
            Member::Field(name) => (at.0.key(name), inner.is_array() || FREE_FORM.contains(&name)),
            _ => (at.0.index(items(value).iter().position(|element| member.is(element)).unwrap_or_default()), false),
        };
        let (path, wanted) = (joined(at.1, &member.step()), member.find(desired));
        // A list, or a map of the user's own keys, may also hold what others have set.
        let is_whole = if child.get(".").is_some() { !is_shared && !holds_a_trace(child) } else { is_leaf(child) };
        match wanted {
            None if is_whole => note(place, path),
            _ => undeclared(inner, wanted.unwrap_or(&Value::Null), child, (&place, &path), note),
        }
    }
}

fn holds_a_trace(set: &Value) -> bool {
    TRACES.iter().any(|name| set["f:annotations"].get(format!("f:{name}")).is_some())
}

fn unowned_differences(live: &Value, expected: &Value, others: &Value, path: &str, found: &mut Vec<Drift>) {
    if live == expected || (others.is_object() && is_leaf(others) && others.get(".").is_none()) {
        return;
    }
    let elements = || items(live).iter().chain(items(expected));
    let children = match (live, expected) {
        (Value::Object(_), Value::Object(_) | Value::Null) => entries(live)
            .chain(entries(expected))
            .map(|(name, _)| name)
            .unique()
            .map(|name| Member::Field(name))
            .collect_vec(),
        (Value::Array(_), Value::Array(_) | Value::Null) if elements().all(|element| element["name"].is_string()) => {
            elements()
                .map(|element| &element["name"])
                .unique()
                .map(|name| Member::Keyed(json!({"name": name})))
                .collect()
        }
        _ if others.is_object() => return,
        _ => {
            return found.push(Drift::new(
                path.to_owned(),
                if live.is_null() { DriftKind::Removed } else { DriftKind::Changed },
                None,
            ));
        }
    };
    for member in children {
        let [inner, wanted] = [live, expected].map(|value| member.find(value).unwrap_or(&Value::Null));
        let owned = match member {
            Member::Field(name) => &others[format!("f:{name}")],
            _ => members(others).find(|(_, other, _)| other.is(inner)).map_or(&Value::Null, |(.., child)| child),
        };
        // What someone else has added as a whole comes with defaults that nobody owns.
        if !(wanted.is_null() && owned.get(".").is_some()) {
            unowned_differences(inner, wanted, owned, &joined(path, &member.step()), found);
        }
    }
}
