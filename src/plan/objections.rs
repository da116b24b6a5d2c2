//! Which of the server's objections to a dry run the rest of the plan may overcome.

use std::collections::HashMap;

use itertools::Itertools;

use super::snapshot::ask;
use super::{Action, Change, Plan, Question, Snapshot, Unplanned};
use crate::object::kinds::{self, Kind};
use crate::object::{ApiError, ApiErrorKind, GroupKind, Object, Reason};
use crate::rules::{ChangeRule, Side};
use crate::setting::{SKIP_DRY_RUN, VALIDATE};

/// Why admission refuses, and the kinds whose creation or change can make it accept.
const FIXES: &[(Reason, &[Kind])] = &[
    (Reason::DeniedByWebhook, kinds::WEBHOOKS),
    (Reason::DeniedByPolicy, kinds::POLICY_BINDINGS),
    (Reason::ServiceAccount, &[kinds::SERVICE_ACCOUNT]),
    (Reason::PriorityClass, &[kinds::PRIORITY_CLASS]),
    (Reason::RuntimeClass, &[kinds::RUNTIME_CLASS]),
    (Reason::Quota, &[kinds::RESOURCE_QUOTA, kinds::LIMIT_RANGE]),
    (Reason::LimitRange, &[kinds::LIMIT_RANGE]),
    (Reason::PodSecurity, &[kinds::NAMESPACE]),
    (Reason::NamespaceTerminating, &[kinds::NAMESPACE]),
    (Reason::CrdTerminating, &[kinds::CRD]),
];

/// What the plan does before the write that the server objects to.
pub(super) struct Fixes<'a> {
    /// What it writes, or waits for someone else to write.
    written: HashMap<&'a GroupKind, Vec<&'a Object>>,
    /// The CRDs among those whose spec changes.
    redefined: Vec<&'a Object>,
    snapshot: &'a Snapshot,
    prunes_first: bool,
    /// The plan is only looked at, or a preflight check will name the rights.
    excuses_rights: bool,
}

impl<'a> Fixes<'a> {
    pub fn among(changes: &[&'a Change], snapshot: &'a Snapshot, prunes_first: bool, excuses_rights: bool) -> Self {
        let written = changes.iter().map(|change| &change.object).into_group_map_by(|object| object.kind());
        let redefined = changes.iter().filter(|change| redefines(change)).map(|change| &change.object).collect();
        Self { written, redefined, snapshot, prunes_first, excuses_rights }
    }

    pub fn may_overcome(&self, error: &ApiError, object: &Object) -> Result<bool, Unplanned> {
        let bears_on_it = |other: &&&Object| match other.is_container() {
            true => other.contains(object),
            false => other.id() != object.id() && ["", object.namespace()].contains(&other.namespace()),
        };
        let written = |kinds: &'static [Kind]| {
            kinds.iter().filter_map(|kind| self.written.get(&GroupKind::from(*kind))).flatten().filter(bears_on_it)
        };
        let writes = |kinds| written(kinds).next().is_some();
        Ok(match error.kind {
            _ if self.new_definition_of(object).is_some() => true,
            ApiErrorKind::WebhookDown => true,
            _ if error.has(Reason::NoDryRun) => true,
            // A conversion webhook or an aggregated API may be what the plan repairs.
            ApiErrorKind::Unavailable | ApiErrorKind::Throttled => self.excuses_rights || object.kind().is_custom(),
            ApiErrorKind::NotFound if error.has(Reason::NamespaceMissing) => writes(&[kinds::NAMESPACE]),
            ApiErrorKind::NotFound => object.is_any(kinds::BINDINGS) && writes(kinds::ROLES),
            ApiErrorKind::Forbidden if self.excuses_rights => true,
            ApiErrorKind::Forbidden => {
                let caller = ask!(self.snapshot, Question::Caller => Caller);
                written(kinds::BINDINGS).any(|binding| caller.is_bound_by(binding))
            }
            ApiErrorKind::Invalid => self.prunes_first && error.has(Reason::AlreadyAllocated),
            _ => {
                self.prunes_first
                    || self.follows_a_change(object)
                    || error.has(Reason::QuotaPending)
                    || FIXES.iter().any(|(reason, kinds)| error.reasons.contains(reason) && writes(kinds))
            }
        })
    }

    /// Whether a change rule puts the write of this object after another change, which admission may go by.
    fn follows_a_change(&self, object: &Object) -> bool {
        let rules = &self.snapshot.app.rules;
        let orders = |holder: &Object, after: bool, member: &Object| {
            let groups = rules.change_groups(member).unwrap_or_default();
            let is_such = |rule: &ChangeRule| {
                (rule.own, rule.other, rule.after) == (Side::Upsert, Side::Upsert, after)
                    && groups.contains(&rule.group)
            };
            rules.change_rules(holder).unwrap_or_default().iter().any(is_such)
        };
        let mut others = self.written.values().flatten().filter(|other| other.id() != object.id());
        others.any(|other| orders(object, true, other) || orders(other, false, object))
    }

    /// The CRD of the input that will judge the object, if the server does not know it in that form yet.
    pub fn new_definition_of(&self, object: &Object) -> Option<&'a Object> {
        self.redefined.iter().copied().find(|crd| crd.contains(object))
    }

    pub fn writes_any(&self, kind: Kind) -> bool {
        self.written.contains_key(&GroupKind::from(kind))
    }
}

fn redefines(change: &Change) -> bool {
    change.object.is(kinds::CRD) && change.update().is_none_or(|update| update.before.spec() != update.after.spec())
}

impl Plan {
    /// Whether the write may have failed only because the server has yet to honour another write of this plan.
    pub(crate) fn may_be_lag(&self, change: &Change, error: &ApiError) -> bool {
        let mut writes = self.changes.iter().filter(|other| other.position.is_some());
        let defines_it = |crd: &Change| crd.object.is(kinds::CRD) && crd.object.contains(&change.object);
        change.compared_locally().is_some()
            && match error.kind {
                ApiErrorKind::NotFound => writes.any(defines_it),
                // A new CRD has no earlier schema to be judged by.
                ApiErrorKind::Invalid => writes.any(|crd| defines_it(crd) && !matches!(crd.action, Action::Create(_))),
                ApiErrorKind::Forbidden => writes.any(|other| other.object.is_any(kinds::BINDINGS)),
                // Admission reads its limits, labels and parameters from a cache.
                ApiErrorKind::Denied => writes.any(|other| other.object.id() != change.object.id()),
                _ => false,
            }
    }
}

pub(super) fn explain(error: &ApiError, object: &Object) -> String {
    if error.has(Reason::NamespaceMissing) {
        format!("namespace '{}' does not exist: create it, or add it to the input", object.namespace())
    } else if error.has(Reason::Immutable) {
        let price = match object.spec()["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete" {
            true => ", and its retention policy then destroys its claims and their data",
            false if object.is_any(kinds::STORAGE) => {
                ", but its data is lost unless the volume is retained: copy the data first"
            }
            false => "",
        };
        format!(
            "{error} (the annotation kapp.k14s.io/update-strategy: fallback-on-replace recreates the object{price})"
        )
    } else if error.has(Reason::UnknownField) {
        format!("{error} (correct it, or pass {VALIDATE} to leave it out)")
    } else if error.is(ApiErrorKind::Denied) {
        format!("{error} (if only the dry run is denied, pass {SKIP_DRY_RUN})")
    } else {
        error.to_string()
    }
}
