//! The part of an object that its author cares about.

use serde_json::Value;

use crate::object::json::{is_empty, take};
use crate::object::{Object, keys};
use crate::rules::Rules;

/// The object without status, server-set metadata, bookkeeping and excluded fields.
pub(crate) fn visible(object: &Object, rules: &Rules) -> Value {
    let mut value = object.value().clone();
    take(&mut value, &["status"]);
    rules.excluded_paths(object).for_each(|path| path.remove(&mut value));
    strip_bookkeeping(&mut value);
    value
}

/// Removes from `metadata` what the server and deploy tools put there.
pub(crate) fn strip_bookkeeping(value: &mut Value) {
    if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
        for section in ["labels", "annotations"] {
            if let Some(Value::Object(map)) = metadata.get_mut(section) {
                map.retain(|key, _| !keys::is_bookkeeping(key));
            }
        }
        metadata.retain(|key, field| !keys::SERVER_METADATA.contains(&key.as_str()) && !is_empty(field));
    }
}

/// Removes the app's labels from templates and selectors, and the maps that held nothing else.
pub(crate) fn strip_nested_labels(value: &mut Value) {
    match value {
        Value::Array(array) => array.iter_mut().for_each(strip_nested_labels),
        Value::Object(map) => map.retain(|key, child| {
            let was_empty = is_empty(child);
            strip_nested_labels(child);
            // Before Kubernetes 1.34, every template comes with this.
            let is_filler = key == "creationTimestamp" && child.is_null();
            !is_filler && key != keys::APP && key != keys::ASSOCIATION && (was_empty || !is_empty(child))
        }),
        _ => {}
    }
}
