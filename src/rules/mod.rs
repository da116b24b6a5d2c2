//! Annotations, filters and `Config` documents as typed rules.

pub(crate) mod annotations;
mod config;
mod defaults;
mod filter;
pub(crate) mod hooks;
pub(crate) mod marks;
mod matcher;
mod misspelling;
mod ordering;
mod path;
mod reporting;
mod spelling;

use std::sync::{Arc, LazyLock};

pub use annotations::{Collateral, Consent, UpdateStrategy, Validation};
pub(crate) use config::{ConditionMatcher, Config, RebaseRule, RebaseSource, RebaseType, TemplateRule, WaitRule};
#[cfg(any(feature = "cli", test))]
pub(crate) use defaults::default_config;
pub use filter::{DiffFilter, Filter, ResourceFilter};
pub use hooks::HookEvent;
use itertools::Itertools;
pub(crate) use misspelling::misspellings;
pub(crate) use ordering::{ChangeRule, Side};
pub(crate) use path::{Location, Path};
pub(crate) use reporting::Reporting;
use serde_json::{Value, json};

use crate::object::Object;
use crate::object::json::{entries, text};

/// The kapp release that appctl stands in for, as `minimumRequiredVersion` sees it.
pub const KAPP_VERSION: semver::Version = semver::Version::new(0, 66, 0);

const CONFIG_API_VERSION: &str = "kapp.k14s.io/v1alpha1";

/// The sections that still matter once the manifests are no longer at hand.
const REMEMBERED_SECTIONS: &[&str] =
    &["changeGroupBindings", "changeRuleBindings", "diffMaskRules", "expendableResources", "waitRules"];

// A unit test holds the defaults to being valid.
static COMMON_DEFAULTS: LazyLock<Arc<Config>> =
    LazyLock::new(|| Config::parse(defaults::common_rules()).unwrap_or_default().into());
static TEMPLATE_DEFAULTS: LazyLock<Config> =
    LazyLock::new(|| Config::parse(defaults::template_rules()).unwrap_or_default());

/// The default rules followed by those of every `Config` in the input. Only a plan has them.
#[derive(Clone, Debug)]
pub struct Rules {
    config: Arc<Config>,
    remembered: Vec<Value>,
    pub(crate) reporting: Reporting,
    pub(crate) validation: Validation,
    pub(crate) reverts_drift: bool,
}

impl Rules {
    pub(crate) fn built_in() -> Self {
        Self {
            config: Arc::clone(&COMMON_DEFAULTS),
            remembered: Vec::new(),
            reporting: Reporting::default(),
            validation: Validation::Strict,
            reverts_drift: false,
        }
    }

    pub(crate) fn is_config(document: &Value) -> bool {
        text(&document["apiVersion"]) == CONFIG_API_VERSION && document["kind"] == "Config"
    }

    /// Appends the rules of one `Config` document.
    pub(crate) fn add(&mut self, document: &Value) -> Result<(), String> {
        let document = spelling::canonical(document);
        Arc::make_mut(&mut self.config).append(Config::parse(document.clone())?);
        let mut kept: serde_json::Map<String, Value> = entries(&document)
            .filter(|(section, _)| REMEMBERED_SECTIONS.contains(&section.as_str()))
            .map(|(section, rules)| (section.clone(), rules.clone()))
            .collect();
        if !kept.is_empty() {
            kept.extend([("apiVersion".to_owned(), json!(CONFIG_API_VERSION)), ("kind".to_owned(), json!("Config"))]);
            self.remembered.push(Value::Object(kept));
        }
        Ok(())
    }

    /// Also masks what the rules that a record remembers do.
    pub(crate) fn with_masks_of(mut self, remembered: &Self) -> Self {
        for rule in remembered.config.diff_mask_rules.iter().skip(COMMON_DEFAULTS.diff_mask_rules.len()) {
            Arc::make_mut(&mut self.config).diff_mask_rules.push(rule.clone());
        }
        self
    }

    /// What a record remembers after a deploy with these rules. A deploy of a part of the input may not have been given
    /// the app's `Config`, and masks last until a whole deploy brings others.
    pub(crate) fn remembered_after(&self, earlier: &[Value], is_whole: bool) -> Vec<Value> {
        const MASKS: &str = "diffMaskRules";
        if !is_whole && self.remembered.is_empty() {
            return earlier.to_vec();
        }
        let masks = self.remembered.iter().map(|config| &config[MASKS]).filter(|masks| !masks.is_null()).collect_vec();
        let lasting = earlier
            .iter()
            .map(|config| &config[MASKS])
            .filter(|old| !old.is_null() && !masks.contains(old) && (!is_whole || masks.is_empty()));
        let lasting = lasting.map(|masks| json!({"apiVersion": CONFIG_API_VERSION, "kind": "Config", MASKS: masks}));
        self.remembered.iter().cloned().chain(lasting).collect()
    }

    /// kapp ignores unknown fields, so they are no error; but they may be typing mistakes.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        self.config.unknown_fields.iter().map(|path| format!("Config has the unknown field {path}, which is ignored"))
    }

    /// The paths that rebase rules remove from the object.
    pub(crate) fn removed_paths<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Path> {
        let removes = |rule: &&RebaseRule| rule.action == RebaseType::Remove && rule.resource_matchers.matches(object);
        self.config.rebase_rules.iter().filter(removes).flat_map(RebaseRule::paths)
    }

    /// The `Config` documents that a later delete needs.
    pub(crate) fn remembered(&self) -> &[Value] {
        &self.remembered
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    /// Whether the object may vanish with a Namespace or owner without anyone being asked.
    pub(crate) fn is_expendable(&self, object: &Object) -> bool {
        self.config.expendable_resources.iter().any(|rule| rule.resource_matchers.matches(object))
    }

    /// Whether the cluster puts the object in every namespace, so that it is nobody's.
    pub(crate) fn is_provided(object: &Object) -> bool {
        defaults::PER_NAMESPACE.contains(&(object.kind().kind.as_str(), object.name()))
    }

    pub(crate) fn template_rules(&self) -> impl Iterator<Item = &TemplateRule> {
        TEMPLATE_DEFAULTS.template_rules.iter().chain(&self.config.template_rules)
    }

    pub(crate) fn wait_rule(&self, object: &Object) -> Option<&WaitRule> {
        self.config.wait_rules.iter().find(|rule| rule.resource_matchers.matches(object))
    }

    /// The paths whose values are never shown.
    pub(crate) fn masked_paths(&self, object: &Object) -> Vec<Path> {
        config::paths_for(&self.config.diff_mask_rules, object).cloned().collect()
    }

    /// The paths that are neither compared nor written.
    pub(crate) fn excluded_paths<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Path> {
        config::paths_for(&self.config.diff_against_existing_field_exclusion_rules, object)
    }

    /// The paths at which a change by someone else does not count as drift.
    pub(crate) fn drift_tolerant_paths<'a>(&'a self, object: &'a Object) -> impl Iterator<Item = &'a Path> {
        config::paths_for(&self.config.diff_against_last_applied_field_exclusion_rules, object)
    }
}

/// Parses a Go duration such as `1h30m` or `500ms`.
pub fn parse_duration(text: &str) -> Result<std::time::Duration, String> {
    match text.parse::<kube::core::Duration>() {
        Ok(duration) if !duration.is_negative() => Ok(duration.into()),
        _ => Err(format!("'{text}' is not a duration: write it like 90s, 15m or 1h30m")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::from_yaml;

    fn add(yaml: &str) -> Result<Rules, String> {
        let mut rules = Rules::built_in();
        rules.add(from_yaml(yaml).value()).map(|()| rules)
    }

    #[test]
    fn the_defaults_are_valid() {
        assert!(!Config::parse(default_config()).unwrap().diff_mask_rules.is_empty());
    }

    #[test]
    fn field_names_ignore_case_but_label_keys_do_not() {
        let rules = add("AdditionalLabels: {Kind: x}\nWAITRULES: [{resourcematchers: [{AllMatcher: {}}]}]").unwrap();
        assert_eq!(rules.config.additional_labels["Kind"], "x");
        assert!(rules.wait_rule(&from_yaml("kind: Any")).is_some());
    }

    #[test]
    fn errors_name_the_rule() {
        for (config, named) in [
            ("rebaseRules: [{path: [a], type: cpy}]", "rebaseRules[0].type"),
            ("rebaseRules: [{ytt: {overlayContractV1: {}}}]", "rebaseRules[0] is written in ytt"),
            ("waitRules: [{}, {ytt: {funcContractV1: {}}}]", "waitRules[1] is written in ytt"),
            ("waitRules: [{resourceMatchers: [{hasNamespaceMatcher: {name: x}}]}]", "unknown field `name`"),
            ("minimumRequiredVersion: 9.0.0", "9.0.0"),
        ] {
            let error = add(config).unwrap_err();
            assert!(error.contains(named), "{error}");
        }
    }

    #[test]
    fn only_what_delete_needs_is_remembered() {
        let rules = add("additionalLabels: {a: b}\ndiffMaskRules: [{path: [data]}]").unwrap();
        assert_eq!(rules.remembered()[0]["diffMaskRules"], json!([{"path": ["data"]}]));
        assert!(rules.remembered()[0].get("additionalLabels").is_none());
    }
}
