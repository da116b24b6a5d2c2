//! The proof that an apply would change nothing, which saves its dry run.

use itertools::EitherOrBoth::{Both, Left, Right};
use itertools::Itertools;
use kube_quantity::ParsedQuantity;
use serde_json::Value;

use super::set::{is_leaf, members};
use crate::object::json::{entries, is_empty, items};
use crate::object::keys;

const STRING_MAPS: &[&str] = &["annotations", "labels", "matchLabels", "nodeSelector"];

#[derive(Clone, Copy)]
pub(super) struct Proof<'a> {
    /// It takes the manifest's fingerprint, and most proofs can do without.
    pub same_input: &'a dyn Fn() -> bool,
    pub is_built_in: bool,
    /// A controller writes this custom resource, and may drop the empty values that its own types do not keep.
    pub has_operator: bool,
}

impl Proof<'_> {
    /// Whether every declared value is live, and nothing that was declared before has been dropped.
    pub fn object_holds(self, desired: &Value, live: &Value, declared: &Value) -> bool {
        // No manager owns the identity, and bookkeeping causes no write by itself.
        let is_ignored = |name: &str| ["apiVersion", "kind", "metadata"].contains(&name);
        let (metadata, live_metadata, declared_metadata) =
            (&desired["metadata"], &live["metadata"], &declared["f:metadata"]);
        let is_label_section = |name: &str| ["labels", "annotations"].contains(&name);
        let of_metadata = Self { is_built_in: true, ..self };
        let section_holds = |section: &str| {
            let declared = &declared_metadata[format!("f:{section}")];
            of_metadata.map_holds(&metadata[section], &live_metadata[section], declared, &keys::is_bookkeeping)
        };
        self.map_holds(desired, live, declared, &is_ignored)
            && of_metadata.map_holds(metadata, live_metadata, declared_metadata, &is_label_section)
            && section_holds("labels")
            && section_holds("annotations")
    }

    fn map_holds(self, desired: &Value, live: &Value, declared: &Value, is_ignored: &dyn Fn(&str) -> bool) -> bool {
        // Both are in the order of their names. A key that is no field's sorts first, and matches none.
        let owned = members(declared).map(|(key, _, child)| (key.strip_prefix("f:"), child));
        let mut pairs = entries(desired).merge_join_by(owned, |(name, _), (owned, _)| Some(name.as_str()).cmp(owned));
        pairs.all(|pair| match pair {
            Right((dropped, _)) => dropped.is_some_and(is_ignored),
            Left((name, _)) | Both((name, _), _) if is_ignored(name) => true,
            Both((name, value), (_, child)) => self.holds(value, &live[name], child),
            Left((name, value)) => match live.get(name) {
                Some(live) => value == live,
                None => self.may_be_dropped(name, value) && (self.same_input)(),
            },
        })
    }

    /// Whether a value that nobody owns can be absent although no person removed it. Other empty maps can mean much, as
    /// `emptyDir` and `selector` do.
    fn may_be_dropped(self, name: &str, value: &Value) -> bool {
        let means_nothing = value.is_null() || (self.is_built_in && value.is_array()) || STRING_MAPS.contains(&name);
        is_empty(value) && (means_nothing || self.has_operator)
    }

    /// An atomic value may hold defaults that look just like dropped fields. Only `same_input` tells them apart.
    fn holds(self, desired: &Value, live: &Value, declared: &Value) -> bool {
        if is_leaf(declared) {
            return desired == live || ((self.same_input)() && is_stored_as(desired, live, self.is_built_in));
        }
        match desired {
            Value::Object(_) => self.map_holds(desired, live, declared, &|_| false),
            Value::Array(elements) => {
                let owned: Vec<_> = members(declared).collect();
                // Each search goes on from the last match, so the order has to agree too.
                let mut remaining = items(live).iter();
                owned.len() == elements.len()
                    && elements.iter().all(|element| {
                        let Some((_, member, child)) = owned.iter().find(|(_, member, _)| member.is(element)) else {
                            return false;
                        };
                        remaining.find(|live| member.is(live)).is_some_and(|live| self.holds(element, live, child))
                    })
            }
            _ => false,
        }
    }
}

/// Whether `live` is `desired` after defaulting, and after the server `normalises` quantities and drops zero values.
///
/// It does that to its own kinds only. In a custom resource, a map whose keys others have taken looks like an atomic one.
pub(super) fn is_stored_as(desired: &Value, live: &Value, normalises: bool) -> bool {
    let all_fields = || entries(desired).all(|(name, value)| is_stored_as(value, &live[name], normalises));
    match (desired, live) {
        (Value::Object(_), Value::Object(_)) => all_fields(),
        (Value::Array(wanted), Value::Array(stored)) => {
            wanted.len() == stored.len()
                && wanted.iter().zip(stored).all(|(wanted, stored)| is_stored_as(wanted, stored, normalises))
        }
        _ if !normalises => desired == live,
        (Value::Object(_), Value::Null) => all_fields(),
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
