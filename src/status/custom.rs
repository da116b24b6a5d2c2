//! Readiness of custom resources, and of anything that a wait rule matches.

use super::{Readiness, State, unobserved};
use crate::object::json::text;
use crate::object::{Condition, Object};
use crate::rules::{ConditionMatcher, WaitRule};

pub(super) fn is_current(condition: &Condition<'_>, object: &Object) -> bool {
    condition.observed_generation.is_none_or(|observed| Some(observed) >= object.generation())
}

pub(super) fn by_convention(object: &Object, is_unreported: bool) -> Readiness {
    if object.status()["observedGeneration"].is_i64()
        && let Some(waiting) = unobserved(object)
    {
        return waiting;
    }
    if let Some(stalled) = object.condition("Stalled", "True").filter(|condition| is_current(condition, object)) {
        return Readiness::failed(format!("Condition {stalled}"));
    }
    let pending = object.conditions().find(|condition| match condition.name {
        "Ready" => condition.status != "True" || !is_current(condition, object),
        "Reconciling" | "Stalled" => condition.status == "True",
        _ => false,
    });
    match pending {
        Some(condition) if is_current(&condition, object) => Readiness::ongoing(format!("Condition {condition}")),
        Some(condition) => Readiness::ongoing(format!("Condition {} is of an earlier generation", condition.name)),
        None if is_unreported => Readiness::ongoing("Waiting for its controller to report whether it is ready"),
        None => Readiness::ready(),
    }
}

/// kapp-controller's App, PackageInstall and PackageRepository.
pub(super) fn carvel(object: &Object) -> Readiness {
    if let Some(waiting) = unobserved(object) {
        return waiting;
    }
    if object.condition("Reconciling", "True").is_some() {
        return Readiness::ongoing("Reconciling");
    }
    match ["ReconcileFailed", "DeleteFailed"].iter().find_map(|name| object.condition(name, "True")) {
        Some(condition) => {
            Readiness::failed(format!("{condition} {}", text(&object.status()["usefulErrorMessage"])).trim())
        }
        None => Readiness::ready(),
    }
}

pub(super) fn by_rule(object: &Object, rule: &WaitRule) -> Readiness {
    if rule.supports_observed_generation
        && let Some(waiting) = unobserved(object)
    {
        return waiting;
    }
    let matched: Vec<(&ConditionMatcher, Condition<'_>)> = (rule.condition_matchers.iter())
        .filter_map(|matcher| Some((matcher, object.condition(&matcher.name, &matcher.status)?)))
        .filter(|(matcher, condition)| {
            !matcher.supports_observed_generation || condition.observed_generation == object.generation()
        })
        .collect();
    let first = |test: fn(&ConditionMatcher) -> bool| matched.iter().find(|(matcher, _)| test(matcher));
    let encountered = |sort: &str, condition: &Condition<'_>| {
        let Condition { name, status, reason, message, .. } = condition;
        format!("Encountered {sort} condition {name} == {status}: {reason} (message: {message})")
    };
    if let Some((_, condition)) = first(|matcher| matcher.failure && matcher.timeout.is_none()) {
        Readiness::failed(encountered("failure", condition))
    } else if let Some((_, condition)) = first(|matcher| matcher.success) {
        Readiness::new(State::Ready, encountered("successful", condition))
    } else if let Some((matcher, condition)) = first(|matcher| matcher.timeout.is_some() || matcher.unblock_changes) {
        Readiness {
            unblocks: first(|matcher| matcher.unblock_changes).is_some(),
            time_limit: matcher.timeout,
            ..Readiness::ongoing(encountered("ongoing", condition))
        }
    } else {
        Readiness::ongoing("No failing or successful conditions found")
    }
}
