//! Live fields that have to go although appctl does not own them, so that an apply would leave them.

use serde_json::{Value, json};

use crate::object::json::{entries, text};
use crate::object::{Object, kinds};
use crate::rules::Rules;

/// The merge patch that removes them, or null.
pub(super) fn patch(live: &Object, desired: &Object, rules: &Rules) -> Value {
    let mut cleared = live.clone();
    for place in
        rules.removed_paths(desired).flat_map(|path| path.locate(live.value())).collect::<Vec<_>>().iter().rev()
    {
        if place.get(live.value()).is_some() && place.get(desired.value()).is_none() {
            cleared.edit(|value| place.remove(value));
        }
    }
    // The server's default `rollingUpdate` has no owner, and is invalid beside the other strategies.
    for (kind, field, other) in
        [(kinds::DEPLOYMENT, "strategy", "Recreate"), (kinds::STATEFUL_SET, "updateStrategy", "OnDelete")]
    {
        if live.is(kind)
            && text(&desired.spec()[field]["type"]) == other
            && live.spec()[field]["rollingUpdate"].is_object()
        {
            cleared.edit(|value| {
                json_patch::merge(value, &json!({"spec": {field: {"type": other, "rollingUpdate": null}}}))
            });
        }
    }
    if std::ptr::eq(cleared.value(), live.value()) { Value::Null } else { merge_patch(live.value(), cleared.value()) }
}

fn merge_patch(before: &Value, after: &Value) -> Value {
    if !before.is_object() || !after.is_object() {
        return after.clone();
    }
    entries(before)
        .filter(|(key, old)| after[key] != **old)
        .map(|(key, old)| (key, merge_patch(old, &after[key])))
        .collect()
}
