//! The `resourceMatchers` of a rule.

use serde::Deserialize;

use super::Path;
use crate::object::Object;
use crate::object::json::is_empty;

/// Matches if any of its matchers does.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Matchers(Vec<Matcher>);

impl Matchers {
    pub fn matches(&self, object: &Object) -> bool {
        self.0.iter().any(|matcher| matcher.matches(object))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all_fields = "camelCase", deny_unknown_fields)]
enum Matcher {
    #[serde(rename = "allMatcher")]
    All {},
    #[serde(rename = "anyMatcher")]
    Any { matchers: Matchers },
    #[serde(rename = "andMatcher")]
    And { matchers: Vec<Matcher> },
    #[serde(rename = "notMatcher")]
    Not { matcher: Box<Matcher> },
    #[serde(rename = "apiVersionKindMatcher")]
    ApiVersionKind { api_version: String, kind: String },
    #[serde(rename = "apiGroupKindMatcher")]
    ApiGroupKind {
        #[serde(default)]
        api_group: String,
        kind: String,
    },
    #[serde(rename = "kindNamespaceNameMatcher")]
    KindNamespaceName {
        kind: String,
        #[serde(default)]
        namespace: String,
        name: String,
    },
    #[serde(rename = "kindNameMatcher")]
    KindName { kind: String, name: String },
    #[serde(rename = "hasAnnotationMatcher")]
    HasAnnotation { keys: Vec<String> },
    #[serde(rename = "hasLabelMatcher")]
    HasLabel { keys: Vec<String> },
    #[serde(rename = "hasNamespaceMatcher")]
    HasNamespace {
        #[serde(default)]
        names: Vec<String>,
    },
    #[serde(rename = "emptyFieldMatcher")]
    EmptyField { path: Path },
    #[serde(rename = "customResourceMatcher")]
    CustomResource {},
}

impl Matcher {
    fn matches(&self, object: &Object) -> bool {
        let is_kind = |kind: &String| object.kind().kind == *kind;
        match self {
            Self::All {} => true,
            Self::Any { matchers } => matchers.matches(object),
            Self::And { matchers } => matchers.iter().all(|matcher| matcher.matches(object)),
            Self::Not { matcher } => !matcher.matches(object),
            Self::ApiVersionKind { api_version, kind } => is_kind(kind) && object.api_version() == api_version,
            Self::ApiGroupKind { api_group, kind } => is_kind(kind) && object.kind().group == *api_group,
            Self::KindNamespaceName { kind, namespace, name } => {
                is_kind(kind) && object.namespace() == namespace && object.name() == name
            }
            Self::KindName { kind, name } => is_kind(kind) && object.name() == name,
            Self::HasAnnotation { keys } => keys.iter().all(|key| object.has_annotation(key)),
            Self::HasLabel { keys } => keys.iter().all(|key| object.label(key).is_some()),
            Self::HasNamespace { names } if names.is_empty() => !object.namespace().is_empty(),
            Self::HasNamespace { names } => names.iter().any(|name| name == object.namespace()),
            Self::EmptyField { path } => {
                path.locate(object.value()).iter().all(|place| place.get(object.value()).is_none_or(is_empty))
            }
            Self::CustomResource {} => object.kind().is_custom(),
        }
    }
}
