//! The proof that an apply would change nothing, which saves its dry run.

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::Itertools;
use kube_quantity::ParsedQuantity;
use serde_json::Value;

use super::set::{is_leaf, members};
use crate::object::json::{entries, is_empty, items};
use crate::object::keys;

/// It takes the manifest's fingerprint, and most proofs can do without.
type Lazy<'a> = &'a dyn Fn() -> bool;

/// Whether every declared value is live, and nothing that was declared before has been dropped.
pub(super) fn object_holds(desired: &Value, live: &Value, declared: &Value, same_input: Lazy<'_>) -> bool {
    // No manager owns the identity, and bookkeeping causes no write by itself.
    let is_ignored = |name: &str| ["apiVersion", "kind", "metadata"].contains(&name);
    let (metadata, live_metadata, declared_metadata) =
        (&desired["metadata"], &live["metadata"], &declared["f:metadata"]);
    let is_label_section = |name: &str| ["labels", "annotations"].contains(&name);
    let section_holds = |section: &str| {
        let declared = &declared_metadata[format!("f:{section}")];
        map_holds(&metadata[section], &live_metadata[section], declared, same_input, &keys::is_bookkeeping)
    };
    map_holds(desired, live, declared, same_input, &is_ignored)
        && map_holds(metadata, live_metadata, declared_metadata, same_input, &is_label_section)
        && section_holds("labels")
        && section_holds("annotations")
}

fn map_holds(
    desired: &Value,
    live: &Value,
    declared: &Value,
    same_input: Lazy<'_>,
    is_ignored: &dyn Fn(&str) -> bool,
) -> bool {
    // Both are in the order of their names. A key that is no field's sorts first, and matches none.
    let owned = members(declared).map(|(key, _, child)| (key.strip_prefix("f:"), child));
    entries(desired).merge_join_by(owned, |(name, _), (owned, _)| Some(name.as_str()).cmp(owned)).all(|pair| match pair
    {
        Right((dropped, _)) => dropped.is_some_and(is_ignored),
        Left((name, _)) | Both((name, _), _) if is_ignored(name) => true,
        Both((name, value), (_, child)) => holds(value, &live[name], child, same_input),
        Left((name, value)) => *value == live[name] || (is_empty(value) && is_empty(&live[name]) && same_input()),
    })
}

/// An atomic value may hold defaults that look just like dropped fields. Only `same_input` tells them apart.
fn holds(desired: &Value, live: &Value, declared: &Value, same_input: Lazy<'_>) -> bool {
    if is_leaf(declared) {
        return desired == live || (same_input() && is_stored_as(desired, live));
    }
    match desired {
        Value::Object(_) => map_holds(desired, live, declared, same_input, &|_| false),
        Value::Array(elements) => {
            let owned: Vec<_> = members(declared).collect();
            // Each search goes on from the last match, so the order has to agree too.
            let mut remaining = items(live).iter();
            owned.len() == elements.len()
                && elements.iter().all(|element| {
                    let Some((_, member, child)) = owned.iter().find(|(_, member, _)| member.is(element)) else {
                        return false;
                    };
                    remaining.find(|live| member.is(live)).is_some_and(|live| holds(element, live, child, same_input))
                })
        }
        _ => false,
    }
}

/// Whether `live` is `desired` after defaulting, normalising and dropping zero values.
pub(super) fn is_stored_as(desired: &Value, live: &Value) -> bool {
    match (desired, live) {
        (Value::Object(_), Value::Object(_) | Value::Null) => {
            entries(desired).all(|(name, value)| is_stored_as(value, &live[name]))
        }
        (Value::Array(wanted), Value::Array(stored)) => {
            wanted.len() == stored.len()
                && wanted.iter().zip(stored).all(|(wanted, stored)| is_stored_as(wanted, stored))
        }
        (_, Value::Null) => is_zero(desired),
        _ => desired == live || is_same_quantity(desired, live),
    }
}

pub(super) fn is_zero(value: &Value) -> bool {
    is_empty(value) || *value == false || *value == 0 || *value == ""
}

pub(super) fn is_same_quantity(one: &Value, other: &Value) -> bool {
    // The parser's arithmetic overflows on numbers far beyond any resource.
    const LONGEST: usize = 12;
    let parse = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        (text.len() <= LONGEST && !text.contains(['e', 'E']))
            .then(|| ParsedQuantity::try_from(text).ok())
            .flatten()?
            .to_bytes_f64()
    };
    parse(one).is_some_and(|amount| Some(amount) == parse(other))
}
