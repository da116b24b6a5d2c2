//! Which of the server's objections to a dry run the rest of the plan may overcome.

use std::collections::HashMap;

use itertools::Itertools;

use super::validate::Validator;
use crate::cluster::{ApiError, ApiErrorKind};
use crate::object::kinds::{self, Kind};
use crate::object::{GroupKind, Object};
use crate::plan::access::Caller;
use crate::plan::{Change, Prune};
use crate::rules::annotations::CHANGE_RULE;

/// Words in an admission plugin's refusal, and the kinds whose creation or change can lift it.
const CURES: &[(&str, &[Kind])] = &[
    ("denied the request", kinds::WEBHOOKS),
    ("denied request", kinds::POLICY_BINDINGS),
    ("service account", &[kinds::SERVICE_ACCOUNT]),
    ("PriorityClass", &[kinds::PRIORITY_CLASS]),
    ("RuntimeClass", &[kinds::RUNTIME_CLASS]),
    ("quota", &[kinds::RESOURCE_QUOTA, kinds::LIMIT_RANGE]),
    (" per ", &[kinds::LIMIT_RANGE]),
    ("PodSecurity", &[kinds::NAMESPACE]),
    ("being terminated", &[kinds::NAMESPACE]),
    ("definition is terminating", &[kinds::CRD]),
];

pub(super) struct Remedies {
    /// What the plan writes, or waits for someone else to write.
    written: HashMap<GroupKind, Vec<Object>>,
    /// The CRDs among those whose spec changes.
    redefined: Vec<Object>,
    /// The bindings among those that give the caller rights.
    grants: Vec<Object>,
    prunes_first: bool,
    is_preview: bool,
}

impl Remedies {
    pub fn among(changes: &[&Change], caller: &Caller, validator: &Validator<'_>) -> Self {
        let (objects, pruned) = (changes.iter().map(|change| &change.object), &validator.selection.pruned);
        let has_rules = |object: &Object| object.annotation_family(CHANGE_RULE).any(|(_, rule)| rule.contains("delet"));
        let is_ruled = objects.clone().chain(pruned).any(has_rules)
            || !validator.fitter.rules.config().change_rule_bindings.is_empty();
        let redefines = |change: &&&Change| {
            change.object.is(kinds::CRD)
                && change.predicted.as_ref().zip(change.live.as_ref()).is_none_or(|(new, old)| new.spec() != old.spec())
        };
        Self {
            grants: objects.clone().filter(|object| caller.is_bound_by(object)).cloned().collect(),
            written: objects.cloned().into_group_map_by(|object| object.kind().clone()),
            redefined: changes.iter().filter(redefines).map(|change| change.object.clone()).collect(),
            prunes_first: !pruned.is_empty() && (validator.options.prune == Some(Prune::Before) || is_ruled),
            is_preview: validator.excuses_missing_rights,
        }
    }

    pub fn may_overcome(&self, error: &ApiError, object: &Object) -> bool {
        let bears_on_it = |other: &Object| match other.is_container() {
            true => other.contains(object),
            false => other.id() != object.id() && ["", object.namespace()].contains(&other.namespace()),
        };
        let writes = |kinds: &[Kind]| {
            kinds.iter().filter_map(|kind| self.written.get(&(*kind).into())).flatten().any(bears_on_it)
        };
        match error.kind {
            _ if self.redefined.iter().any(|crd| crd.contains(object)) => true,
            ApiErrorKind::WebhookDown => true,
            // A conversion webhook or an aggregated API may be what the plan repairs.
            ApiErrorKind::Unavailable | ApiErrorKind::Throttled => self.is_preview || object.kind().is_custom(),
            ApiErrorKind::NotFound if error.missing == "namespaces" => writes(&[kinds::NAMESPACE]),
            ApiErrorKind::NotFound => object.is_any(kinds::BINDINGS) && writes(kinds::ROLES),
            ApiErrorKind::Forbidden => self.is_preview || self.grants.iter().any(bears_on_it),
            ApiErrorKind::Invalid => self.prunes_first && error.is_about_allocation(),
            _ => {
                self.prunes_first
                    || (error.is_passing() && error.message.contains("quota"))
                    || CURES.iter().any(|(words, kinds)| error.message.contains(words) && writes(kinds))
            }
        }
    }
}

pub(super) fn explain(error: &ApiError, object: &Object) -> String {
    if error.missing == "namespaces" {
        return format!("namespace '{}' does not exist: create it, or add it to the input", object.namespace());
    }
    if error.is_about_immutability() {
        return format!(
            "{error} (the annotation kapp.k14s.io/update-strategy: fallback-on-replace recreates the object)"
        );
    }
    // The server's preamble only repeats which object it is.
    let cause =
        error.message.split_once("failed to create typed patch object").and_then(|(_, rest)| rest.split_once("): "));
    cause.map_or(&*error.message, |(_, cause)| cause).replace("errors:\n  ", "").replace("\n  ", "; ")
}
