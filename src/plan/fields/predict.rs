//! Server-side apply, done locally. The field sets stand in for the schema.

use serde_json::{Map, Value};

use super::removals::FREE_FORM;
use super::set::{Member, is_leaf, members};
use super::unchanged::{is_same_quantity, is_stored_as, is_zero};
use crate::object::json::{entries, is_empty, items};
use crate::object::{Object, kinds};

/// Keys that the server fills in inside atomic values of Kubernetes' own kinds, with their defaults.
const DEFAULTS_IN_ATOMS: &[(&str, &str)] = &[
    ("protocol", "TCP"),
    ("apiVersion", "v1"),
    ("kind", "PersistentVolumeClaim"),
    ("scope", "*"),
    ("apiGroup", "rbac.authorization.k8s.io"),
    ("volumeMode", "Filesystem"),
    ("divisor", "0"),
];

/// Fields that are quantities, or maps of them.
const QUANTITIES: &[&str] = &["sizeLimit", "limits", "requests", "hard", "capacity"];

/// The field sets at one node. A set that lacks the node is null.
#[derive(Clone, Copy)]
pub(super) struct Sets<'a> {
    pub declared: &'a Value,
    pub others: &'a Value,
    pub all: &'a Value,
}

impl Sets<'_> {
    fn child(self, key: &str) -> Self {
        Self { declared: &self.declared[key], others: &self.others[key], all: &self.all[key] }
    }
}

pub(super) fn apply(desired: &Object, live: &Value, sets: Sets<'_>, same_input: bool) -> Value {
    let is_built_in = !desired.kind().is_custom();
    let has_quantities = is_built_in && !desired.is_any(&[kinds::CONFIG_MAP, kinds::SECRET]);
    let place = Place {
        same_input,
        is_built_in,
        has_quantities,
        in_quantities: false,
        in_free_form: false,
        is_never_atomic: true,
    };
    merge(desired.value(), live, sets, place)
}

#[derive(Clone, Copy)]
struct Place {
    same_input: bool,
    /// The server drops what is empty and fills in well-known defaults. A custom resource is stored as it is.
    is_built_in: bool,
    /// The server normalises quantities in this kind.
    has_quantities: bool,
    in_quantities: bool,
    /// The keys are the user's own, so none is a default.
    in_free_form: bool,
    /// The object itself, or its metadata. Their field sets are empty where the server could not work them out.
    is_never_atomic: bool,
}

impl Place {
    fn enter(self, name: &str) -> Self {
        let in_quantities = self.in_quantities || (self.has_quantities && QUANTITIES.contains(&name));
        Self { in_quantities, in_free_form: FREE_FORM.contains(&name), is_never_atomic: name == "metadata", ..self }
    }
}

fn merge(desired: &Value, live: &Value, sets: Sets<'_>, place: Place) -> Value {
    let owned_whole = sets.all.is_object() && is_leaf(sets.all) && !place.is_never_atomic;
    // What is still declared has not been edited, so a webhook or an aggregated API respelled it. Only a free-form map stays
    // declared when its last key is removed.
    let normalises = place.is_built_in || !live.as_object().is_some_and(Map::is_empty);
    match (desired, live) {
        (Value::Object(_), Value::Object(_)) if !owned_whole => merge_map(desired, live, sets, place),
        (Value::Array(_), Value::Array(_)) if !is_leaf(sets.all) => merge_list(desired, live, sets, place),
        _ if sets.declared.is_object() && place.same_input && is_stored_as(desired, live, normalises) => live.clone(),
        // There is no telling whether it was removed or never stored, and a guess must not make each deploy a change.
        (_, Value::Null) if !place.is_built_in && place.same_input && is_empty(desired) => Value::Null,
        _ if !place.is_built_in => desired.clone(),
        _ if sets.declared.is_object() && live.is_null() && is_zero(desired) => Value::Null,
        _ if is_alike(desired, live, place) => live.clone(),
        _ => desired.clone(),
    }
}

fn merge_map(desired: &Value, live: &Value, sets: Sets<'_>, place: Place) -> Value {
    let undeclared = entries(live).filter(|(name, _)| desired.get(name).is_none());
    let kept =
        undeclared.filter_map(|(name, value)| Some((name, release(value, sets.child(&format!("f:{name}")), place)?)));
    let merged = entries(desired).filter_map(|(name, value)| {
        let merged = merge(value, &live[name], sets.child(&format!("f:{name}")), place.enter(name));
        let may_store_null = !place.is_built_in && !place.same_input;
        (!merged.is_null() || live.get(name).is_some() || may_store_null).then_some((name, merged))
    });
    kept.chain(merged).collect()
}

fn merge_list(desired: &Value, live: &Value, sets: Sets<'_>, place: Place) -> Value {
    let known: Vec<(&str, Member<'_>, &Value)> = members(sets.all).collect();
    let member_of = |element: &Value| known.iter().find(|(_, member, _)| member.is(element));
    let mut merged = items(desired).iter().map(|element| {
        let existing = member_of(element).and_then(|(key, member, _)| Some((key, member.find(live)?)));
        existing.map_or_else(|| element.clone(), |(key, live)| merge(element, live, sets.child(key), place))
    });
    // Other managers' elements keep their places; ours fill the rest, in the manifest's order.
    let mut list: Vec<Value> = Vec::new();
    for element in items(live) {
        match member_of(element) {
            // Owning a field of an element does not keep the element.
            Some((key, member @ Member::Keyed(_), _))
                if member.find(desired).is_none()
                    && sets.declared[key].is_object()
                    && sets.others[key]["."].is_null() => {}
            Some((key, member, _)) if member.find(desired).is_none() => {
                list.extend(release(element, sets.child(key), place))
            }
            None if !items(desired).contains(element) => list.push(element.clone()),
            _ => list.extend(merged.next()),
        }
    }
    list.into_iter().chain(merged).collect()
}

/// What remains of a value that the manifest does not declare.
fn release(live: &Value, sets: Sets<'_>, place: Place) -> Option<Value> {
    match live {
        _ if sets.declared.is_null() => Some(live.clone()),
        _ if sets.others.is_null() => None,
        Value::Object(_) => Some(merge_map(&Value::Null, live, sets, place)),
        Value::Array(_) => Some(merge_list(&Value::Null, live, sets, place)),
        _ => Some(live.clone()),
    }
}

/// Whether the two differ only by well-known defaults and spellings.
fn is_alike(desired: &Value, live: &Value, place: Place) -> bool {
    match (desired, live) {
        (Value::Object(_), Value::Object(_)) => {
            let is_default = |name: &str, value: &Value| {
                value.is_null()
                    || (name == "status" && value["phase"] == "Pending")
                    || value.as_str().is_some_and(|text| DEFAULTS_IN_ATOMS.contains(&(name, text)))
            };
            entries(desired).all(|(name, value)| is_alike(value, &live[name], place.enter(name)))
                && entries(live).all(|(name, value)| {
                    desired.get(name).is_some() || (!place.in_free_form && is_default(name, value))
                })
        }
        (Value::Array(wanted), Value::Array(stored)) => {
            wanted.len() == stored.len()
                && wanted.iter().zip(stored).all(|(wanted, stored)| is_alike(wanted, stored, place))
        }
        (Value::Array(wanted), Value::Null) => wanted.is_empty(),
        _ => desired == live || (place.in_quantities && is_same_quantity(desired, live)),
    }
}
