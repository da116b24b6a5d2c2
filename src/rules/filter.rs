//! Filters that narrow a command to some objects or some changes.

use std::str::FromStr;

use jiff::Timestamp;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::spelling::{canonical, explain};
use crate::object::{Object, Selector};

/// Tests on one object. Every field must pass; within a field, any value may.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ResourceFilter {
    /// Kinds, with `%` or `*` as a wildcard at either end.
    pub kinds: Vec<String>,
    /// Namespaces, with the same wildcards.
    pub namespaces: Vec<String>,
    /// Names, with the same wildcards.
    pub names: Vec<String>,
    /// Exact `Kind/name` pairs.
    pub kind_names: Vec<String>,
    /// Exact `Kind/namespace` pairs.
    pub kind_namespaces: Vec<String>,
    /// Exact `Kind/namespace/name` triples.
    pub kind_ns_names: Vec<String>,
    /// Label selectors.
    #[serde(deserialize_with = "selectors")]
    pub labels: Vec<Selector>,
    /// Passes what is older.
    pub created_at_before_time: Option<Timestamp>,
    /// Passes what is younger.
    pub created_at_after_time: Option<Timestamp>,
}

impl ResourceFilter {
    /// Whether the object passes every test.
    pub fn matches(&self, object: &Object) -> bool {
        let (kind, namespace, name) = (object.kind().kind.as_str(), object.namespace(), object.name());
        let like = |patterns: &[String], text| patterns.is_empty() || patterns.iter().any(|p| Self::is_like(p, text));
        let among = |values: &[String], parts: &[&str]| values.is_empty() || values.contains(&parts.join("/"));
        let created = || object.created().unwrap_or(Timestamp::MIN);
        like(&self.kinds, kind)
            && like(&self.namespaces, namespace)
            && like(&self.names, name)
            && among(&self.kind_names, &[kind, name])
            && among(&self.kind_namespaces, &[kind, namespace])
            && among(&self.kind_ns_names, &[kind, namespace, name])
            && (self.labels.is_empty() || self.labels.iter().any(|selector| selector.matches(object)))
            && self.created_at_before_time.is_none_or(|limit| created() <= limit)
            && self.created_at_after_time.is_none_or(|limit| created() >= limit)
    }

    /// Matches a text against a pattern that may have `%` or `*` at either end.
    pub(crate) fn is_like(pattern: &str, text: &str) -> bool {
        const WILDCARDS: [char; 2] = ['%', '*'];
        let core = pattern.trim_matches(WILDCARDS);
        match (pattern.starts_with(WILDCARDS), pattern.ends_with(WILDCARDS)) {
            (true, true) => text.contains(core),
            (true, false) => text.ends_with(core),
            (false, true) => text.starts_with(core),
            (false, false) => text == core,
        }
    }
}

/// Which objects a command covers. Parses from kapp's JSON; the default passes all.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Filter {
    /// Passes if all do.
    And(Vec<Filter>),
    /// Passes if any does.
    Or(Vec<Filter>),
    /// The opposite.
    Not(Box<Filter>),
    /// Tests on the object.
    Resource(Box<ResourceFilter>),
}

impl Default for Filter {
    fn default() -> Self {
        Self::Resource(Box::default())
    }
}

impl Filter {
    /// Whether the object passes.
    pub fn matches(&self, object: &Object) -> bool {
        match self {
            Self::And(all) => all.iter().all(|filter| filter.matches(object)),
            Self::Or(any) => any.iter().any(|filter| filter.matches(object)),
            Self::Not(filter) => !filter.matches(object),
            Self::Resource(tests) => tests.matches(object),
        }
    }
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(json: &str) -> Result<Self, String> {
        from_json(json, Self::Or(Vec::new()))
    }
}

/// Which changes a command makes. Parses from kapp's JSON; the default passes all.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum DiffFilter {
    /// Passes if all do.
    And(Vec<DiffFilter>),
    /// Passes if any does.
    Or(Vec<DiffFilter>),
    /// The opposite.
    Not(Box<DiffFilter>),
    /// Tests on the manifest.
    NewResource(Box<ResourceFilter>),
    /// Tests on the live object.
    ExistingResource(Box<ResourceFilter>),
    /// Any of `add`, `update`, `delete`, `keep`, `noop` and `exists`.
    #[serde(deserialize_with = "ops")]
    Ops(Vec<String>),
}

impl Default for DiffFilter {
    fn default() -> Self {
        Self::And(Vec::new())
    }
}

impl DiffFilter {
    pub(crate) fn matches(&self, op: &str, new: Option<&Object>, existing: Option<&Object>) -> bool {
        match self {
            Self::And(all) => all.iter().all(|filter| filter.matches(op, new, existing)),
            Self::Or(any) => any.iter().any(|filter| filter.matches(op, new, existing)),
            Self::Not(filter) => !filter.matches(op, new, existing),
            Self::NewResource(tests) => new.is_some_and(|object| tests.matches(object)),
            Self::ExistingResource(tests) => existing.is_some_and(|object| tests.matches(object)),
            Self::Ops(ops) => ops.iter().any(|candidate| candidate == op),
        }
    }
}

impl FromStr for DiffFilter {
    type Err = String;

    fn from_str(json: &str) -> Result<Self, String> {
        from_json(json, Self::default())
    }
}

fn from_json<T: DeserializeOwned>(json: &str, when_empty: T) -> Result<T, String> {
    let value: Value = serde_json::from_str(json).map_err(|error| format!("not JSON: {error}"))?;
    if value.as_object().is_some_and(serde_json::Map::is_empty) {
        return Ok(when_empty);
    }
    serde_path_to_error::deserialize(canonical(&value)).map_err(|error| explain(&error))
}

fn selectors<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Selector>, D::Error> {
    Vec::<String>::deserialize(deserializer)?.iter().map(|text| text.parse().map_err(D::Error::custom)).collect()
}

fn ops<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    const OPS: &[&str] = &["add", "update", "delete", "keep", "noop", "exists"];
    let ops = Vec::<String>::deserialize(deserializer)?;
    match ops.iter().find(|op| !OPS.contains(&op.as_str())) {
        Some(unknown) => Err(D::Error::unknown_variant(unknown, OPS)),
        None => Ok(ops),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::object::from_yaml;

    #[test]
    fn a_mistyped_field_is_an_error() {
        assert!(r#"{"resource":{"kind":["Secret"]}}"#.parse::<Filter>().unwrap_err().contains("kinds"));
        assert!(r#"{"ops":["create"]}"#.parse::<DiffFilter>().unwrap_err().contains("create"));
    }

    #[test]
    fn an_empty_filter_passes_nothing_and_an_empty_diff_filter_all() {
        assert!(!"{}".parse::<Filter>().unwrap().matches(&from_yaml("kind: Any")));
        assert!("{}".parse::<DiffFilter>().unwrap().matches("add", None, None));
    }

    /// A filter as JSON, with whether a Secret named `login` passes it.
    fn any_filter() -> impl Strategy<Value = (Value, bool)> {
        let leaves = vec![
            (json!({"resource": {"kinds": ["Sec%"]}}), true),
            (json!({"Resource": {"NAMES": ["x", "*gin"]}}), true),
            (json!({"resource": {"kinds": ["%"], "kindNames": ["Secret/other"]}}), false),
            (json!({"resource": {"labels": ["team=x"]}}), false),
        ];
        prop::sample::select(leaves).prop_recursive(3, 12, 3, |inner| {
            let several = prop::collection::vec(inner.clone(), 0..3)
                .prop_map(|all| all.into_iter().unzip::<_, _, Vec<_>, Vec<_>>());
            prop_oneof![
                inner.prop_map(|(filter, passes)| (json!({"not": filter}), !passes)),
                several.clone().prop_map(|(filters, passes)| (json!({"and": filters}), !passes.contains(&false))),
                several.prop_map(|(filters, passes)| (json!({"or": filters}), passes.contains(&true))),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn connectives_follow_boolean_logic((filter, passes) in any_filter()) {
            let secret = from_yaml("{kind: Secret, metadata: {name: login}}");
            prop_assert_eq!(filter.to_string().parse::<Filter>().unwrap().matches(&secret), passes);
        }
    }
}
