//! Field sets: trees whose keys are `f:name` for a field, `k:{…}` and `v:…` for a list element, and `.` for the node.

use itertools::Itertools;
use serde_json::Value;

use crate::object::json::{entries, items};

/// What one key of a field set selects.
pub(super) enum Member<'a> {
    Field(&'a str),
    /// The element that has these fields.
    Keyed(Value),
    /// The element that is this value.
    Scalar(Value),
}

impl Member<'_> {
    pub fn is(&self, element: &Value) -> bool {
        match self {
            Self::Field(_) => false,
            Self::Scalar(value) => element == value,
            Self::Keyed(key) => entries(key).all(|(name, value)| match element.get(name) {
                Some(actual) => actual == value,
                // A port's protocol is the one key field that has a default in Kubernetes' own kinds.
                None => name == "protocol" && value == "TCP",
            }),
        }
    }

    /// As a part of a path: `spec`, or `[name=main]`.
    pub fn step(&self) -> String {
        match self {
            Self::Field(name) => (*name).to_owned(),
            Self::Keyed(key) => {
                format!("[{}]", entries(key).map(|(name, value)| format!("{name}={value}")).join(",").replace('"', ""))
            }
            Self::Scalar(value) => format!("[{value}]"),
        }
    }

    pub fn find_mut<'v>(&self, parent: &'v mut Value) -> Option<&'v mut Value> {
        match self {
            Self::Field(name) => parent.get_mut(name),
            _ => parent.as_array_mut()?.iter_mut().find(|element| self.is(element)),
        }
    }

    pub fn find<'v>(&self, parent: &'v Value) -> Option<&'v Value> {
        match self {
            Self::Field(name) => parent.get(name).filter(|value| !value.is_null()),
            _ => items(parent).iter().find(|element| self.is(element)),
        }
    }
}

/// The children of a node: each one's key, what it selects, and its own set.
pub(super) fn members(set: &Value) -> impl Iterator<Item = (&str, Member<'_>, &Value)> {
    entries(set).filter_map(|(key, child)| {
        let member = match key.split_at_checked(2)? {
            ("f:", name) => Member::Field(name),
            ("k:", json) => Member::Keyed(serde_json::from_str(json).ok()?),
            ("v:", json) => Member::Scalar(serde_json::from_str(json).ok()?),
            _ => return None,
        };
        Some((key.as_str(), member, child))
    })
}

/// Whether the node is owned whole: a scalar, an atomic list or map, or an empty one.
pub(super) fn is_leaf(set: &Value) -> bool {
    entries(set).all(|(key, _)| key == ".")
}

pub(super) fn union(sets: impl Iterator<Item = Value>) -> Value {
    sets.filter(Value::is_object).fold(Value::Null, |mut all, set| {
        json_patch::merge(&mut all, &set);
        all
    })
}

/// The part of the set that `value` has.
pub(super) fn restrict(set: &Value, value: &Value) -> Value {
    let kept = members(set).filter_map(|(key, member, child)| Some((key, restrict(child, member.find(value)?))));
    let kept: Vec<(&str, Value)> = kept.collect();
    let node = set.get(".").filter(|_| !kept.is_empty()).map(|node| (".", node.clone()));
    kept.into_iter().chain(node).collect()
}

/// The paths of the set's leaves at which two values differ.
pub(super) fn differing_leaves(set: &Value, before: &Value, after: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for (_, member, child) in members(set) {
        let (Some(before), after) = (member.find(before), member.find(after).unwrap_or(&Value::Null)) else { continue };
        if before == after {
            continue;
        }
        let step = member.step();
        if is_leaf(child) || after.is_null() {
            paths.push(step);
        } else {
            paths.extend(differing_leaves(child, before, after).iter().map(|rest| joined(&step, rest)));
        }
    }
    paths
}

pub(super) fn joined(path: &str, rest: &str) -> String {
    if path.is_empty() || rest.starts_with('[') { format!("{path}{rest}") } else { format!("{path}.{rest}") }
}

/// The part of `value` that the set has.
pub(super) fn project(set: &Value, value: &Value) -> Value {
    let child =
        |test: &dyn Fn(&Member<'_>) -> bool| members(set).find(|(_, member, _)| test(member)).map(|(.., child)| child);
    match value {
        _ if is_leaf(set) => value.clone(),
        Value::Array(list) => {
            list.iter().filter_map(|element| Some(project(child(&|member| member.is(element))?, element))).collect()
        }
        _ => entries(value)
            .filter_map(|(name, field)| Some((name, project(set.get(format!("f:{name}"))?, field))))
            .collect(),
    }
}
