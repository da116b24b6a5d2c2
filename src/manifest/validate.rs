//! Checks that a document has what identifies a Kubernetes object.

use serde_json::Value;

use super::error::Problem;
use super::{Document, ManifestError};

pub(super) fn check(document: Document) -> Result<Document, ManifestError> {
    match check_object(&document.value) {
        Ok(()) => Ok(document),
        Err(problem) => Err(problem.at(document.origin)),
    }
}

fn check_object(object: &Value) -> Result<(), Problem> {
    if !object.is_object() {
        return Err(Problem::NotAnObject(describe(object)));
    }
    let required = |field: &'static str| optional_text(&object[field], field)?.ok_or(Problem::Missing(field));
    let is_for_kapp = required("apiVersion")? == "kapp.k14s.io/v1alpha1";
    let is_config = required("kind")? == "Config" && is_for_kapp;

    if ["apiVersion", "kind"]
        .iter()
        .any(|field| object[field].as_str().is_some_and(|text| text.contains(char::is_whitespace)))
    {
        return Err(Problem::RunOn);
    }

    let metadata = &object["metadata"];
    check_optional_mapping(metadata, "metadata")?;
    let name = optional_text(&metadata["name"], "metadata.name")?;
    let prefix = optional_text(&metadata["generateName"], "metadata.generateName")?;
    if name.is_none() && prefix.is_none() && !is_config {
        return Err(if is_for_kapp { Problem::AlmostConfig } else { Problem::Missing("metadata.name") });
    }
    optional_text(&metadata["namespace"], "metadata.namespace")?;
    check_text_map(&metadata["labels"], "metadata.labels")?;
    check_text_map(&metadata["annotations"], "metadata.annotations")
}

/// Null and the empty string count as absent, as they do for the API server.
fn optional_text<'a>(value: &'a Value, field: &str) -> Result<Option<&'a str>, Problem> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
        other => Err(not_text(other, field.to_owned())),
    }
}

fn check_optional_mapping(value: &Value, field: &str) -> Result<(), Problem> {
    if value.is_null() || value.is_object() {
        return Ok(());
    }
    let advice = "write it as indented `key: value` lines";
    Err(Problem::WrongType { field: field.to_owned(), found: describe(value), expected: "a mapping", advice })
}

fn check_text_map(map: &Value, field: &str) -> Result<(), Problem> {
    check_optional_mapping(map, field)?;
    match map.as_object().into_iter().flatten().find(|(_, value)| !value.is_string() && !value.is_null()) {
        Some((key, value)) => Err(not_text(value, format!("{field}[{key:?}]"))),
        None => Ok(()),
    }
}

fn not_text(value: &Value, field: String) -> Problem {
    let advice = match value {
        Value::Array(_) | Value::Object(_) => "quote it, or check its indentation",
        _ => "quote it",
    };
    Problem::WrongType { field, found: describe(value), expected: "a string", advice }
}

fn describe(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a sequence",
        Value::Object(_) => "a mapping",
    }
}
