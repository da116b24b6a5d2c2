//! Reading and changing JSON of unknown shape without panics.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

/// The string, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The elements of an array, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a map, or none.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Whether the value is null, an empty array or an empty map.
pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(array) => array.is_empty(),
        Value::Object(map) => map.is_empty(),
        _ => false,
    }
}

/// Sets the value at a path of keys, making maps on the way.
pub fn put(root: &mut Value, path: &[&str], new: impl Into<Value>) {
    let slot = path.iter().fold(root, |value, key| {
        if !value.is_object() {
            *value = Value::Object(Map::new());
        }
        &mut value[*key]
    });
    *slot = new.into();
}

/// Removes the value at a path of keys.
pub fn take(root: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    parents.iter().try_fold(root, |value, key| value.get_mut(*key))?.as_object_mut()?.remove(*last)
}

/// As compact JSON. `Value::to_string` gives the same, by way of a formatter.
pub fn to_text(value: &Value) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// The SHA-256 of a text, cut to 128 bits, in hex.
pub fn fingerprint(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
