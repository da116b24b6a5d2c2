//! The `CRDUpgradeSafety` preflight check: would stored objects still be readable and valid?

use serde_json::Value;

use crate::object::Object;
use crate::object::json::{entries, items, text};

/// What is unsafe about replacing the `live` CRD by `desired`.
pub(crate) fn hazards(live: &Object, desired: &Object) -> Vec<String> {
    let mut hazards = Vec::new();
    let (old_scope, new_scope) = (text(&live.spec()["scope"]), text(&desired.spec()["scope"]));
    if old_scope != new_scope {
        hazards
            .push(format!(r#""NoScopeChange" validation failed: scope changed from "{old_scope}" to "{new_scope}""#));
    }
    let successor = |name: &Value| items(&desired.spec()["versions"]).iter().find(|version| version["name"] == *name);
    for stored in items(&live.status()["storedVersions"]).iter().filter(|stored| successor(stored).is_none()) {
        hazards.push(format!(r#""NoStoredVersionRemoved" validation failed: stored version {stored} removed"#));
    }
    for old in items(&live.spec()["versions"]) {
        if let Some(new) = successor(&old["name"]) {
            let [before, after] = [old, new].map(|version| &version["schema"]["openAPIV3Schema"]);
            compare(text(&old["name"]), before, after, &mut hazards);
        }
    }
    hazards
}

fn compare(path: &str, old: &Value, new: &Value, hazards: &mut Vec<String>) {
    for field in items(&new["required"]).iter().filter(|field| !items(&old["required"]).contains(field)) {
        hazards.push(format!("field {path}.{} became required", text(field)));
    }
    if new["enum"].is_array()
        && (old["enum"].is_null() || items(&old["enum"]).iter().any(|value| !items(&new["enum"]).contains(value)))
    {
        hazards.push(format!("the enum of {path} was narrowed"));
    }
    if old["default"] != new["default"] {
        hazards.push(format!("the default of {path} changed from {} to {}", old["default"], new["default"]));
    }
    for bound in
        ["minimum", "minLength", "minItems", "minProperties", "maximum", "maxLength", "maxItems", "maxProperties"]
    {
        let tighter = |new: f64, old: f64| if bound.starts_with("min") { new > old } else { new < old };
        if new[bound].as_f64().is_some_and(|new| old[bound].as_f64().is_none_or(|old| tighter(new, old))) {
            hazards.push(format!("the {bound} of {path} was narrowed"));
        }
    }
    for (name, old_field) in entries(&old["properties"]) {
        match new["properties"].get(name) {
            Some(new_field) => compare(&format!("{path}.{name}"), old_field, new_field, hazards),
            None => hazards.push(format!("field {path}.{name} removed")),
        }
    }
    if old["items"].is_object() {
        compare(&format!("{path}[*]"), &old["items"], &new["items"], hazards);
    }
}
