//! Label selectors in kubectl's syntax.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Expression;
use serde::Deserialize;
use serde_json::Value;

use super::{Object, is_dns_subdomain};

/// A label selector with at least one requirement, so it never selects everything by accident.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{}", _0.iter().format(","))]
pub struct Selector(Vec<Expression>);

impl Selector {
    pub(crate) fn equal(key: &str, value: &str) -> Self {
        Self(vec![Expression::Equal(key.to_owned(), value.to_owned())])
    }

    pub(crate) fn any_of(key: &str, values: BTreeSet<String>) -> Self {
        match values.iter().exactly_one() {
            Ok(value) => Self::equal(key, value),
            Err(_) => Self(vec![Expression::In(key.to_owned(), values.clone())]),
        }
    }

    pub(crate) fn exists(key: &str) -> Self {
        Self(vec![Expression::Exists(key.to_owned())])
    }

    pub(crate) fn unequal(key: &str, value: &str) -> Self {
        Self(vec![Expression::NotEqual(key.to_owned(), value.to_owned())])
    }

    /// Whether `wider` is sure to select all that this does.
    pub(crate) fn implies(&self, wider: &Self) -> bool {
        wider.0.iter().all(|expression| {
            self.0.contains(expression)
                || matches!(expression, Expression::Exists(key) if self.required_keys().contains(key.as_str()))
        })
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// From a workload's `spec.selector`.
    pub(crate) fn of_workload(selector: &Value) -> Option<Self> {
        let selector = kube::core::Selector::try_from(LabelSelector::deserialize(selector).ok()?).ok()?;
        (!selector.selects_all()).then(|| Self(selector.into_iter().collect()))
    }

    /// Whether the object's labels meet every requirement.
    pub fn matches(&self, object: &Object) -> bool {
        self.0.iter().all(|expression| match expression {
            Expression::Equal(key, value) => object.label(key) == Some(value),
            Expression::NotEqual(key, value) => object.label(key) != Some(value),
            Expression::In(key, values) => object.label(key).is_some_and(|value| values.contains(value)),
            Expression::NotIn(key, values) => !object.label(key).is_some_and(|value| values.contains(value)),
            Expression::Exists(key) => object.label(key).is_some(),
            Expression::DoesNotExist(key) => object.label(key).is_none(),
        })
    }

    /// A selector for each requirement.
    pub fn requirements(self) -> Vec<Self> {
        self.0.into_iter().map(|expression| Self(vec![expression])).collect()
    }

    /// The key and value, if the selector is exactly one `key=value`.
    pub(crate) fn as_pair(&self) -> Option<(&str, &str)> {
        match self.0.as_slice() {
            [Expression::Equal(key, value)] => Some((key, value)),
            _ => None,
        }
    }

    /// Whether it requires `key` to have one of some named values.
    pub(crate) fn pins(&self, key: &str) -> bool {
        self.0.iter().any(|expression| matches!(expression, Expression::Equal(k, _) | Expression::In(k, _) if k == key))
    }

    /// Whether it rules out an empty value, as `env!=$ENV` does when the variable is not set.
    pub fn excludes_empty_value(&self) -> bool {
        self.0.iter().any(|expression| match expression {
            Expression::NotEqual(_, value) => value.is_empty(),
            Expression::NotIn(_, values) => values.contains(""),
            _ => false,
        })
    }

    /// The keys that a selected object must have.
    pub(crate) fn required_keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|expression| match expression {
            Expression::Equal(key, _) | Expression::In(key, _) | Expression::Exists(key) => Some(key.as_str()),
            _ => None,
        })
    }
}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.required_keys().for_each(|key| key.hash(state));
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(selector: &str) -> Result<Self, String> {
        let mut in_set = false;
        let requirements = selector.split(|character| {
            in_set = (in_set || character == '(') && character != ')';
            character == ',' && !in_set
        });
        let parse = |part: &str| {
            requirement(part.trim()).ok_or_else(|| {
                format!("'{selector}' is not a label selector: write key=value, key!=value, key, !key or key in (a,b)")
            })
        };
        requirements.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(text: &str) -> Option<Expression> {
    let key = |key: &str| is_label_key(key.trim()).then(|| key.trim().to_owned());
    let value = |value: &str| is_label_value(value.trim()).then(|| value.trim().to_owned());
    if let Some((head, values)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        let values: BTreeSet<String> = values.split(',').map(value).collect::<Option<_>>()?;
        return match head.split_whitespace().collect_tuple()? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, rest)) = text.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(rest)?));
    }
    if let Some((name, rest)) = text.split_once("==").or_else(|| text.split_once('=')) {
        return Some(Expression::Equal(key(name)?, value(rest)?));
    }
    match text.strip_prefix('!') {
        Some(name) => key(name).map(Expression::DoesNotExist),
        None => key(text).map(Expression::Exists),
    }
}

fn is_name(name: &str) -> bool {
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    name.starts_with(alphanumeric)
        && name.ends_with(alphanumeric)
        && name.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

/// An optional DNS prefix and a slash, then a name of any length.
pub(crate) fn is_qualified_name(key: &str) -> bool {
    key.split_once('/').map_or_else(|| is_name(key), |(prefix, name)| is_dns_subdomain(prefix) && is_name(name))
}

pub(crate) fn is_label(key: &str, value: &str) -> bool {
    is_label_key(key) && is_label_value(value)
}

fn is_label_key(key: &str) -> bool {
    is_qualified_name(key) && key.rsplit('/').next().is_some_and(|name| name.len() <= 63)
}

fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_name(value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::object::from_yaml;

    #[test]
    fn each_form_selects_as_in_kubectl() {
        let object = from_yaml("metadata: {labels: {team: x, tier: web}}");
        for (selector, selected) in [
            ("team=x", true),
            ("team == x, tier!=db", true),
            ("team in (y, x),!gone", true),
            ("tier notin (web)", false),
            ("team,other", false),
        ] {
            assert_eq!(selector.parse::<Selector>().unwrap().matches(&object), selected, "{selector}");
        }
    }

    #[test]
    fn empty_and_malformed_selectors_are_errors() {
        for selector in ["", " ", "a=b,", "=x", "a=b c", "a in x", "a in (b", "a=b&watch=1"] {
            assert!(selector.parse::<Selector>().is_err(), "{selector}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_wider_selector_misses_nothing(
            texts in prop::array::uniform2("(!?[ab]|[ab]!?=[xy]|[ab] (not)?in \\(x,y\\))(,(!?[ab]|[ab]!?=[xy]))?"),
            labels in prop::collection::btree_map("[ab]", "[xyz]", 0..3),
        ) {
            let [narrow, wider] = texts.map(|text| text.parse::<Selector>().unwrap());
            let object = Object::new(serde_json::json!({"metadata": {"labels": labels}}));
            prop_assert!(!(narrow.implies(&wider) && narrow.matches(&object)) || wider.matches(&object));
        }

        #[test]
        fn what_parses_prints_back_to_itself(text in "(a|b/c|x|=|!=|!|,| in | notin |\\(|\\)| |é){0,8}") {
            if let Ok(selector) = text.parse::<Selector>() {
                prop_assert_eq!(selector.to_string().parse::<Selector>(), Ok(selector));
            }
        }
    }
}
