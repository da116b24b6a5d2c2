//! Checks a custom resource against a CRD that the server does not have yet. It leaves out CEL rules and formats.

use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

use crate::object::Object;
use crate::object::json::{entries, items, text};

/// What is wrong, each with its path. No value is quoted.
#[derive(Default)]
pub(super) struct Faults {
    pub invalid: Vec<String>,
    pub missing: Vec<String>,
    pub unknown: Vec<String>,
}

/// As on the server, what has not changed since `live` passes.
pub(super) fn check(object: &Object, live: Option<&Object>, crd: &Object) -> Faults {
    let mut faults = Faults::default();
    if let Some(version) = items(&crd.spec()["versions"]).iter().find(|version| version["name"] == object.version()) {
        faults.walk(
            object.value(),
            live.map_or(&Value::Null, Object::value),
            &version["schema"]["openAPIV3Schema"],
            "",
        );
    }
    faults
}

impl Faults {
    fn walk(&mut self, value: &Value, old: &Value, schema: &Value, path: &str) {
        if value.is_null() || !schema.is_object() {
            return;
        }
        let is_new = value != old;
        self.invalid.extend(fault_of(value, schema).filter(|_| is_new).map(|fault| format!("{path} {fault}")));
        let is_absent = |name: &&str| {
            value[name].is_null()
                && schema["properties"][name].get("default").is_none()
                && !(path.is_empty() && *name == "status")
        };
        let missing = items(&schema["required"])
            .iter()
            .map(text)
            .filter(is_absent)
            .filter(|name| is_new && value.is_object() && value.get(name).is_none());
        self.missing.extend(missing.map(|name| format!("{path}.{name} is required")));
        let is_resource = path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
        for (name, child) in entries(value)
            .filter(|(name, _)| !(is_resource && ["apiVersion", "kind", "metadata"].contains(&name.as_str())))
        {
            match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                Some(inner) => self.walk(child, &old[name], inner, &format!("{path}.{name}")),
                None if schema["x-kubernetes-preserve-unknown-fields"] == true || schema["type"] != "object" => {}
                None => self.unknown.push(format!("{path}.{name}: field not declared in schema")),
            }
        }
        for (index, element) in items(value).iter().enumerate() {
            self.walk(element, &old[index], &schema["items"], &format!("{path}[{index}]"));
        }
    }
}

/// What is wrong with the value itself, as opposed to those inside it.
fn fault_of(value: &Value, schema: &Value) -> Option<String> {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (expected, fits) = match text(&schema["type"]) {
        _ if schema["x-kubernetes-int-or-string"] == true => ("integer or string", is_integer || value.is_string()),
        name @ "object" => (name, value.is_object()),
        name @ "array" => (name, value.is_array()),
        name @ "string" => (name, value.is_string()),
        name @ "boolean" => (name, value.is_boolean()),
        name @ "number" => (name, value.is_number()),
        name @ "integer" => (name, is_integer),
        name => (name, true),
    };
    if !fits {
        return Some(format!("must be of type {expected}"));
    }
    let choices = items(&schema["enum"]);
    if !choices.is_empty()
        && !choices.iter().any(|choice| choice == value || (value.is_number() && choice.as_f64() == value.as_f64()))
    {
        return Some(format!("must be one of {}", choices.iter().join(", ")));
    }
    let pattern = schema["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok());
    if let Some((pattern, _)) = pattern.zip(value.as_str()).filter(|(pattern, text)| !pattern.is_match(text)) {
        return Some(format!("must match {pattern}"));
    }
    let (size, [least, most]) = match value {
        Value::Number(number) => (number.as_f64()?, ["minimum", "maximum"]),
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"]),
        Value::Array(list) => (list.len() as f64, ["minItems", "maxItems"]),
        // Defaults may yet add to a map.
        Value::Object(map) => (map.len() as f64, ["", "maxProperties"]),
        _ => return None,
    };
    let is_beyond = |bound: &str, sign: f64, exclusive: &str| {
        schema[bound].as_f64().is_some_and(|limit| {
            (size - limit) * sign > 0.0 || (size == limit && value.is_number() && schema[exclusive] == true)
        })
    };
    let bound = [(least, -1.0, "exclusiveMinimum"), (most, 1.0, "exclusiveMaximum")]
        .into_iter()
        .find(|(bound, sign, exclusive)| is_beyond(bound, *sign, exclusive))?
        .0;
    Some(format!("breaks its {bound} of {}", schema[bound]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::from_yaml;

    #[test]
    fn each_sort_of_fault_is_found_with_its_path() {
        let schema = from_yaml(
            "{type: object, required: [size, mode], properties: {
                size: {type: integer, minimum: 1}, mode: {type: string, enum: [a, b], default: a}, port: {x-kubernetes-int-or-string: true},
                names: {type: array, maxItems: 2, items: {type: string, pattern: '^[a-z]+$'}},
                labels: {type: object, additionalProperties: {type: string}}, free: {type: object, x-kubernetes-preserve-unknown-fields: true}}}",
        );
        for (spec, expected) in [
            ("{size: 1, port: http, names: [a], labels: {a: b}, free: {any: 1}}", ""),
            ("{size: 0}", "spec.size breaks its minimum of 1"),
            ("{size: '1'}", "spec.size must be of type integer"),
            ("{size: 1, mode: c}", r#"spec.mode must be one of "a", "b""#),
            ("{size: 1, names: [a, B]}", "spec.names[1] must match ^[a-z]+$"),
            ("{size: 1, labels: {a: 1}}", "spec.labels.a must be of type string"),
            ("{sise: 1}", "spec.size is required; spec.sise: field not declared in schema"),
        ] {
            let mut faults = Faults::default();
            faults.walk(from_yaml(spec).value(), &Value::Null, schema.value(), "spec");
            assert_eq!([faults.invalid, faults.missing, faults.unknown].concat().join("; "), expected);
        }
    }
}
