//! A Secret's manifest, checked before anyone sees it. Only `data` is masked, so a value anywhere else would be shown,
//! in the diff or in the server's complaint. No message here quotes what may be a misplaced value.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::object::json::{entries, items, put, take, text};
use crate::object::{Object, is_qualified_name, keys};
use crate::setting::VALIDATE;

const SECTIONS: [&str; 2] = ["data", "stringData"];
const FIELDS: &[&str] = &["apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData"];
const METADATA: &[&str] =
    &["name", "generateName", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
const OWNER: &[&str] = &["apiVersion", "kind", "name", "uid", "controller", "blockOwnerDeletion"];

/// Also turns `stringData` into `data`. The server tracks no ownership between the two, so removed keys would stay.
pub(super) fn normalise(secret: &mut Value) -> Result<(), String> {
    check_layout(secret)?;
    for section in SECTIONS {
        if !secret[section].is_object() && !secret[section].is_null() {
            return Err(format!("{section} must be a map of keys to strings"));
        } else if entries(&secret[section]).any(|(key, _)| !is_key(key)) {
            return Err(format!(
                "{section} has a key with characters other than letters, digits, '-', '_' and '.': write each entry as key: value"
            ));
        } else if let Some((key, _)) =
            entries(&secret[section]).find(|(_, value)| !value.is_string() && !value.is_null())
        {
            return Err(format!("{section}.{key} is not a string: quote it"));
        }
    }
    for (key, value) in secret.get_mut("data").and_then(Value::as_object_mut).into_iter().flatten() {
        let unwrapped = text(value).replace(['\r', '\n'], "");
        BASE64_STANDARD
            .decode(&unwrapped)
            .map_err(|_| format!("data.{key} is not base64: encode it, or move it to stringData"))?;
        *value = unwrapped.into();
    }
    for (key, value) in entries(&take(secret, &["stringData"]).unwrap_or_default()) {
        put(secret, &["data", key], BASE64_STANDARD.encode(text(value)));
    }
    Ok(())
}

/// Returns whether there were any.
pub(super) fn drop_unknown_fields(secret: &mut Object) -> bool {
    let before = secret.clone();
    secret.edit(|value| {
        value.as_object_mut().into_iter().for_each(|map| map.retain(|key, _| FIELDS.contains(&key.as_str())));
        let metadata = value.get_mut("metadata").and_then(Value::as_object_mut);
        metadata.into_iter().for_each(|map| map.retain(|key, _| is_metadata(key)));
    });
    *secret != before
}

fn is_metadata(key: &str) -> bool {
    METADATA.contains(&key) || keys::SERVER_METADATA.contains(&key)
}

/// Whether its name and namespace can be shown. A line that is indented too far becomes a part of the one above.
pub(super) fn has_plain_name(secret: &Value) -> bool {
    ["name", "generateName", "namespace"].iter().all(|field| is_word(&secret["metadata"][field]))
}

fn check_layout(secret: &Value) -> Result<(), String> {
    let metadata = &secret["metadata"];
    let unknown = |map: &Value, place: &str, is_known: &dyn Fn(&str) -> bool| match entries(map)
        .find(|(key, _)| !is_known(key))
    {
        // A key without a value may be the rest of one.
        Some((key, value)) if is_key(key) && !value.is_null() => Err(format!(
            "a Secret has no field '{place}{key}': put values under data or stringData, at the top level, or pass {VALIDATE}"
        )),
        Some(_) => {
            Err("a Secret has no field where one of its keys stands: check its braces and indentation".to_owned())
        }
        None => Ok(()),
    };
    unknown(secret, "", &|key| FIELDS.contains(&key))?;
    unknown(metadata, "metadata.", &is_metadata)?;
    let is_list = |list: &Value, is_item: &dyn Fn(&Value) -> bool| {
        (list.is_null() || list.is_array()) && items(list).iter().all(is_item)
    };
    let is_owner = |owner: &Value| {
        owner.is_object()
            && entries(owner).all(|(key, value)| {
                OWNER.contains(&key.as_str())
                    && (value.is_boolean() || is_word(value) || (key == "name" && value.is_string()))
            })
    };
    let is_map = |map: &Value| {
        (map.is_null() || map.is_object())
            && entries(map).all(|(key, value)| {
                is_qualified_name(key) && !SECTIONS.contains(&key.as_str()) && (value.is_string() || value.is_null())
            })
    };
    let places = [
        ("type", is_word(&secret["type"])),
        ("immutable", secret["immutable"].is_null() || secret["immutable"].is_boolean()),
        (
            "metadata.labels",
            is_map(&metadata["labels"]) && entries(&metadata["labels"]).all(|(_, value)| is_word(value)),
        ),
        ("metadata.annotations", is_map(&metadata["annotations"])),
        ("metadata.finalizers", is_list(&metadata["finalizers"], &|name| is_qualified_name(text(name)))),
        ("metadata.ownerReferences", is_list(&metadata["ownerReferences"], &is_owner)),
    ];
    match places.iter().find(|(_, is_sound)| !is_sound) {
        Some((place, _)) => Err(format!(
            "{place} holds what does not belong there: check its indentation, and put values under data or stringData"
        )),
        None => Ok(()),
    }
}

fn is_word(value: &Value) -> bool {
    value.is_null()
        || value
            .as_str()
            .is_some_and(|word| !word.contains(|character: char| character.is_whitespace() || ":=".contains(character)))
}

fn is_key(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}
