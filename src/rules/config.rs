//! The shape of a `Config` document.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::matcher::Matchers;
use super::spelling::explain;
use super::{KAPP_VERSION, Path, parse_duration};
use crate::object::Object;
use crate::object::json::items;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Config {
    #[serde(rename = "apiVersion")]
    _api_version: String,
    #[serde(rename = "kind")]
    _kind: String,
    #[serde(rename = "metadata")]
    _metadata: Value,
    minimum_required_version: String,
    /// The paths of fields that mean nothing.
    #[serde(skip)]
    pub unknown_fields: Vec<String>,
    pub rebase_rules: Vec<RebaseRule>,
    pub ownership_label_rules: Vec<PathRule>,
    pub label_scoping_rules: Vec<PathRule>,
    pub additional_labels: BTreeMap<String, String>,
    pub(super) template_rules: Vec<TemplateRule>,
    pub diff_mask_rules: Vec<PathRule>,
    pub diff_against_last_applied_field_exclusion_rules: Vec<PathRule>,
    pub diff_against_existing_field_exclusion_rules: Vec<PathRule>,
    pub wait_rules: Vec<WaitRule>,
    pub change_group_bindings: Vec<GroupBinding>,
    pub change_rule_bindings: Vec<RuleBinding>,
    pub preflight_rules: Vec<PreflightRule>,
    pub expendable_resources: Vec<MatchRule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MatchRule {
    pub resource_matchers: Matchers,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PathRule {
    pub path: Path,
    #[serde(default)]
    pub resource_matchers: Matchers,
    #[serde(default)]
    pub is_default: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RebaseRule {
    path: Option<Path>,
    #[serde(default)]
    paths: Vec<Path>,
    #[serde(rename = "type")]
    pub action: RebaseType,
    #[serde(default)]
    pub sources: Vec<RebaseSource>,
    #[serde(default)]
    pub resource_matchers: Matchers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RebaseType {
    Copy,
    Remove,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RebaseSource {
    New,
    Existing,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct TemplateRule {
    pub resource_matchers: Matchers,
    pub affected_resources: AffectedResources,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct AffectedResources {
    pub object_references: Vec<ObjectReference>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ObjectReference {
    pub path: Path,
    #[serde(default)]
    pub resource_matchers: Matchers,
    pub name_key: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct WaitRule {
    pub supports_observed_generation: bool,
    pub condition_matchers: Vec<ConditionMatcher>,
    pub resource_matchers: Matchers,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ConditionMatcher {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub success: bool,
    pub failure: bool,
    pub unblock_changes: bool,
    pub supports_observed_generation: bool,
    #[serde(deserialize_with = "duration")]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GroupBinding {
    pub name: String,
    #[serde(default)]
    pub resource_matchers: Matchers,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RuleBinding {
    pub rules: Vec<String>,
    pub ignore_if_cyclical: bool,
    pub resource_matchers: Matchers,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct PreflightRule {
    pub name: String,
    /// kapp's only setting here picks between two ways to get the same answer.
    #[serde(default, rename = "config")]
    _config: Value,
}

impl Config {
    pub fn parse(document: Value) -> Result<Self, String> {
        for (section, instead) in [("rebaseRules", "path, type and sources"), ("waitRules", "conditionMatchers")] {
            if let Some(index) = items(&document[section]).iter().position(|rule| rule.get("ytt").is_some()) {
                return Err(format!(
                    "{section}[{index}] is written in ytt, which appctl does not run: use {instead} instead"
                ));
            }
        }
        let mut unknown_fields = Vec::new();
        let mut note = |path: serde_ignored::Path<'_>| unknown_fields.push(path.to_string());
        let config = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(document, &mut note));
        let config = Self { unknown_fields, ..config.map_err(|error| explain(&error))? };
        config.check_version()?;
        if let Some(index) = config.rebase_rules.iter().position(|rule| rule.paths().all(Path::is_empty)) {
            return Err(format!("rebaseRules[{index}] needs a path or paths"));
        }
        if let Some(index) =
            config.rebase_rules.iter().position(|rule| rule.action == RebaseType::Copy && rule.sources.is_empty())
        {
            return Err(format!("rebaseRules[{index}] copies, so it needs sources, such as [existing, new]"));
        }
        Ok(config)
    }

    fn check_version(&self) -> Result<(), String> {
        let Some(required) = Some(&self.minimum_required_version).filter(|version| !version.is_empty()) else {
            return Ok(());
        };
        let malformed =
            || format!("minimumRequiredVersion '{required}' is not a version: write it like 0.60.0, with no 'v'");
        let requirement = semver::VersionReq::parse(&format!(">={required}")).map_err(|_| malformed())?;
        if requirement.matches(&KAPP_VERSION) {
            return Ok(());
        }
        Err(format!(
            "kapp version '{KAPP_VERSION}', which appctl stands in for, does not meet the minimum required version '{required}'"
        ))
    }

    pub fn append(&mut self, more: Self) {
        self.unknown_fields.extend(more.unknown_fields);
        self.rebase_rules.extend(more.rebase_rules);
        self.ownership_label_rules.extend(more.ownership_label_rules);
        self.label_scoping_rules.extend(more.label_scoping_rules);
        self.additional_labels.extend(more.additional_labels);
        self.template_rules.extend(more.template_rules);
        self.diff_mask_rules.extend(more.diff_mask_rules);
        self.diff_against_last_applied_field_exclusion_rules
            .extend(more.diff_against_last_applied_field_exclusion_rules);
        self.diff_against_existing_field_exclusion_rules.extend(more.diff_against_existing_field_exclusion_rules);
        self.wait_rules.extend(more.wait_rules);
        self.change_group_bindings.extend(more.change_group_bindings);
        self.change_rule_bindings.extend(more.change_rule_bindings);
        self.preflight_rules.extend(more.preflight_rules);
        self.expendable_resources.extend(more.expendable_resources);
    }
}

impl RebaseRule {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.path.iter().chain(&self.paths)
    }
}

pub(super) fn paths_for<'a>(rules: &'a [PathRule], object: &'a Object) -> impl Iterator<Item = &'a Path> {
    rules.iter().filter(|rule| rule.resource_matchers.matches(object)).map(|rule| &rule.path)
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(deserializer)?).map(Some).map_err(D::Error::custom)
}
