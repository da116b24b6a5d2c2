//! The ways of writing a `Config` or a filter that kapp accepts and serde does not.

use serde_json::Value;

/// Every field name of `Config` and of filters. kapp reads them in any case.
const FIELD_NAMES: &str = "additionalLabels affectedResources allIndexes allMatcher and andMatcher anyMatcher apiGroup \
    apiGroupKindMatcher apiVersion apiVersionKindMatcher changeGroupBindings changeRuleBindings conditionMatchers config \
    createdAtAfterTime createdAtBeforeTime customResourceMatcher diffAgainstExistingFieldExclusionRules \
    diffAgainstLastAppliedFieldExclusionRules diffMaskRules emptyFieldMatcher existingResource expendableResources \
    failure hasAnnotationMatcher hasLabelMatcher hasNamespaceMatcher ignoreIfCyclical index isDefault keys kind kindNameMatcher \
    kindNames kindNamespaceNameMatcher kindNamespaces kindNsNames kinds labelScopingRules labels matcher matchers \
    minimumRequiredVersion name nameKey names namespace namespaces newResource not notMatcher objectReferences ops or \
    ownershipLabelRules path paths preflightRules rebaseRules regex resource resourceMatchers rules sources status \
    success supportsObservedGeneration templateRules timeout type unblockChanges waitRules ytt";

pub(super) fn explain(error: &serde_path_to_error::Error<serde_json::Error>) -> String {
    error.to_string().replace("invalid value: map, expected map with a single key", "each item takes exactly one key")
}

fn as_text(value: &Value) -> Value {
    if value.is_number() || value.is_boolean() { value.to_string().into() } else { value.clone() }
}

/// Spells known field names in their usual case, quotes what must be text, and drops fields that are null.
pub(super) fn canonical(value: &Value) -> Value {
    match value {
        Value::Array(array) => array.iter().map(canonical).collect(),
        Value::Object(map) => map
            .iter()
            .filter(|(_, child)| !child.is_null())
            .map(|(key, child)| {
                let name = FIELD_NAMES.split(' ').find(|name| name.eq_ignore_ascii_case(key)).unwrap_or(key);
                let child = match (name, child) {
                    ("additionalLabels", Value::Object(labels)) => {
                        labels.iter().map(|(key, value)| (key, as_text(value))).collect()
                    }
                    ("minimumRequiredVersion", version) => as_text(version),
                    ("status", Value::Bool(holds)) => if *holds { "True" } else { "False" }.into(),
                    _ => canonical(child),
                };
                (name, child)
            })
            .collect(),
        scalar => scalar.clone(),
    }
}
