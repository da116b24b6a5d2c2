//! A manifest in the form in which it is applied.

use serde_json::Value;

use super::secret;
use crate::diff::{strip_bookkeeping, strip_nested_labels};
use crate::object::json::{entries, is_empty, items, take};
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
        if is_secret {
            outcome = secret::normalise(value);
        }
        take(value, &["metadata", "annotations", "deployment.kubernetes.io/revision"]);
        strip_bookkeeping(value);
        excluded.iter().for_each(|path| path.remove(value));
        if exported_member {
            strip_nested_labels(value);
        }
        if aggregated {
            take(value, &["rules"]);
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
