//! Change groups and change rules.

use std::str::FromStr;

use itertools::Itertools;

use super::Rules;
use super::annotations::{CHANGE_GROUP, CHANGE_RULE};
use crate::object::{Object, is_qualified_name};

/// Whether a change writes an object or removes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Side {
    Upsert,
    Delete,
}

/// A sentence such as `upsert after upserting example.com/db`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ChangeRule {
    pub own: Side,
    pub after: bool,
    pub other: Side,
    pub group: String,
    /// Yields where it would close a cycle.
    pub optional: bool,
}

impl FromStr for ChangeRule {
    type Err = String;

    fn from_str(rule: &str) -> Result<Self, String> {
        let side = |word, upsert, delete| {
            (word == upsert).then_some(Side::Upsert).or((word == delete).then_some(Side::Delete))
        };
        let parse = || {
            let (own, when, other, group) = rule.split_whitespace().collect_tuple()?;
            (["before", "after"].contains(&when) && is_qualified_name(group)).then_some(Self {
                own: side(own, "upsert", "delete")?,
                after: when == "after",
                other: side(other, "upserting", "deleting")?,
                group: group.to_owned(),
                optional: false,
            })
        };
        parse().ok_or_else(|| {
            format!(
                "change-rule '{rule}' is malformed: write '(upsert|delete) (before|after) (upserting|deleting) GROUP'"
            )
        })
    }
}

impl Rules {
    pub(crate) fn change_groups(&self, object: &Object) -> Result<Vec<String>, String> {
        let bound =
            self.config.change_group_bindings.iter().filter(|binding| binding.resource_matchers.matches(object));
        let annotated = object.annotation_family(CHANGE_GROUP).map(|(_, name)| match expand(name, object)? {
            name if is_qualified_name(&name) => Ok(name),
            name => {
                Err(format!("change-group '{name}' is malformed: write it like a label key, such as example.com/db"))
            }
        });
        annotated.chain(bound.map(|binding| expand(&binding.name, object))).collect()
    }

    pub(crate) fn change_rules(&self, object: &Object) -> Result<Vec<ChangeRule>, String> {
        let annotated = object.annotation_family(CHANGE_RULE).map(|(_, rule)| (rule, false));
        let bound = (self.config.change_rule_bindings.iter().rev())
            .filter(|binding| binding.resource_matchers.matches(object))
            .flat_map(|binding| binding.rules.iter().map(|rule| (rule.as_str(), binding.ignore_if_cyclical)));
        annotated
            .chain(bound)
            .map(|(rule, optional)| Ok(ChangeRule { optional, ..expand(rule, object)?.parse()? }))
            .collect()
    }
}

/// Fills in `{name}` and the other placeholders.
fn expand(template: &str, object: &Object) -> Result<String, String> {
    let mut pieces = template.split('{');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (placeholder, rest) = piece.split_once('}').unwrap_or((piece, ""));
        let value = match placeholder {
            "api-group" => object.kind().group.clone(),
            "kind" => object.kind().kind.clone(),
            "name" => object.name().to_owned(),
            "namespace" => object.namespace().to_owned(),
            "crd-group" => object.defined_kind().map_or_default(|kind| kind.group),
            "crd-kind" => object.defined_kind().map_or_default(|kind| kind.kind),
            _ => return Err(format!("'{template}' has the unknown placeholder {{{placeholder}}}")),
        };
        if value.is_empty() {
            return Err(format!("the placeholder {{{placeholder}}} in '{template}' is empty for this object"));
        }
        expanded.extend([value.as_str(), rest]);
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::object::from_yaml;

    #[test]
    fn placeholders_expand_or_are_named() {
        let object = from_yaml("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}");
        assert_eq!(expand("x/{api-group}-{kind}-{name}", &object).unwrap(), "x/apps-Deployment-web");
        assert!(expand("{namespace}", &object).unwrap_err().contains("empty"));
        assert!(expand("{colour}", &object).unwrap_err().contains("{colour}"));
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn a_rule_parses_exactly_when_each_word_fits(
            own in "upsert|delete|deleting",
            when in "before|after|",
            other in "upserting|deleting|upsert",
            group in "a\\.b/c|db|/|x y",
        ) {
            let fits = own != "deleting" && !when.is_empty() && other != "upsert" && ["a.b/c", "db"].contains(&&*group);
            let parsed = format!("{own} {when} {other} {group}").parse::<ChangeRule>();
            prop_assert_eq!(parsed.is_ok(), fits);
            if let Ok(rule) = parsed {
                prop_assert_eq!(
                    (rule.own == Side::Upsert, rule.after, rule.other == Side::Upsert, rule.group),
                    (own == "upsert", when == "after", other == "upserting", group)
                );
            }
        }
    }
}
