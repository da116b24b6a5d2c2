//! A manifest in the form in which it is applied.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::diff::{strip_bookkeeping, strip_nested_labels};
use crate::object::json::{entries, is_empty, items, put, take, text};
use crate::object::{Object, keys, kinds};
use crate::rules::Rules;

pub(super) fn normalise(object: &mut Object, rules: &Rules) -> Result<(), String> {
    let exported_member = object.has_annotation(keys::IDENTITY);
    // In a custom resource or a schema, null can mean something.
    let keeps_nulls = object.kind().is_custom() || object.is(kinds::CRD);
    let aggregated = object.is(kinds::CLUSTER_ROLE) && object.value()["aggregationRule"].is_object();
    let (is_secret, is_config_map) = (object.is(kinds::SECRET), object.is(kinds::CONFIG_MAP));
    let excluded: Vec<_> = rules.excluded_paths(object).cloned().collect();
    let mut outcome = Ok(());
    object.edit(|value| {
        take(value, &["status"]);
        take(value, &["metadata", "annotations", "deployment.kubernetes.io/revision"]);
        strip_bookkeeping(value);
        excluded.iter().for_each(|path| path.remove(value));
        if exported_member {
            strip_nested_labels(value);
        }
        if aggregated {
            take(value, &["rules"]);
        }
        if is_secret {
            outcome = encode_string_data(value);
        }
        match value.get_mut("metadata") {
            Some(metadata) if keeps_nulls => drop_nulls(metadata),
            _ => drop_nulls(value),
        }
        if let (Value::Object(map), true) = (value, is_secret || is_config_map) {
            map.retain(|_, section| !is_empty(section));
        }
    });
    outcome
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(array) => array.iter_mut().for_each(drop_nulls),
        Value::Object(map) => map.retain(|key, child| {
            // An entry such as `key:` in a map of strings is an empty string to the server.
            if let (Value::Object(strings), "data" | "labels" | "annotations") = (&mut *child, key.as_str()) {
                strings.values_mut().filter(|entry| entry.is_null()).for_each(|entry| *entry = "".into());
            }
            drop_nulls(child);
            !child.is_null()
        }),
        _ => {}
    }
}

/// The server tracks no ownership from `stringData` to `data`, so removed keys would stay.
/// Fields and types are checked here because the server's message, or an unmasked diff, would show the value.
fn encode_string_data(secret: &mut Value) -> Result<(), String> {
    const FIELDS: &[&str] = &["apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData"];
    if let Some((unknown, _)) = entries(secret).find(|(field, _)| !FIELDS.contains(&field.as_str())) {
        return Err(format!("a Secret has no field '{unknown}': put values under data or stringData"));
    }
    for section in ["data", "stringData"] {
        if !secret[section].is_object() && !secret[section].is_null() {
            return Err(format!("{section} must be a map of keys to strings"));
        }
        if let Some((key, _)) = entries(&secret[section]).find(|(_, value)| !value.is_string() && !value.is_null()) {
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

pub(crate) fn has_nulls(value: &Value) -> bool {
    value.is_null() || items(value).iter().any(has_nulls) || entries(value).any(|(_, child)| has_nulls(child))
}

/// A create drops the nulls that the CRD does not allow, as templates often leave them. An apply refuses them.
pub(crate) fn drop_unallowed_nulls(object: &mut Object, crd: &Object) {
    fn walk(value: &mut Value, schema: &Value) {
        match value {
            Value::Array(array) => array.iter_mut().for_each(|element| walk(element, &schema["items"])),
            Value::Object(map) => map.retain(|key, child| {
                let schema = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
                walk(child, schema);
                !child.is_null() || !schema.is_object() || schema["nullable"] == true
            }),
            _ => {}
        }
    }
    if let Some(version) = items(&crd.spec()["versions"]).iter().find(|version| version["name"] == object.version()) {
        object.edit(|value| walk(value, &version["schema"]["openAPIV3Schema"]));
    }
}
