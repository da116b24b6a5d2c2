//! Helm's and Argo CD's hook annotations, through one table.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::object::json::fingerprint;
use crate::object::{Object, kinds};

const HELM: &str = "helm.sh/hook";
const ARGO: &str = "argocd.argoproj.io/hook";
const WEIGHTS: [&str; 2] = ["argocd.argoproj.io/sync-wave", "helm.sh/hook-weight"];
const POLICIES: [&str; 2] = ["argocd.argoproj.io/hook-delete-policy", "helm.sh/hook-delete-policy"];

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum HookEvent {
    /// Before the first deploy's other changes.
    PreInstall,
    /// After them.
    PostInstall,
    /// Before a later deploy's other changes.
    PreUpgrade,
    /// After them.
    PostUpgrade,
    /// Before a rollback's other changes.
    PreRollback,
    /// After them.
    PostRollback,
    /// Before anything is deleted.
    PreDelete,
    /// After all but the Namespaces.
    PostDelete,
    /// Once the other objects are written, while they get ready.
    Sync,
    /// If the deploy fails.
    SyncFail,
}

use HookEvent::{
    PostDelete, PostInstall, PostRollback, PostUpgrade, PreDelete, PreInstall, PreRollback, PreUpgrade, SyncFail,
};

/// Each value in lower case. Those without an event are known, and never run.
const EVENTS: &[(&str, &[HookEvent])] = &[
    ("pre-install", &[PreInstall]),
    ("post-install", &[PostInstall]),
    ("pre-upgrade", &[PreUpgrade]),
    ("post-upgrade", &[PostUpgrade]),
    ("pre-rollback", &[PreRollback]),
    ("post-rollback", &[PostRollback]),
    ("pre-delete", &[PreDelete]),
    ("post-delete", &[PostDelete]),
    ("test", &[]),
    ("test-success", &[]),
    ("test-failure", &[]),
    ("presync", &[PreInstall, PreUpgrade, PreRollback]),
    ("postsync", &[PostInstall, PostUpgrade, PostRollback]),
    ("sync", &[HookEvent::Sync]),
    ("syncfail", &[SyncFail]),
    ("predelete", &[PreDelete]),
    ("postdelete", &[PostDelete]),
    ("skip", &[]),
];

impl HookEvent {
    /// As Helm spells it, such as `pre-install`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub(crate) fn is_before(self) -> bool {
        matches!(self, PreInstall | PreUpgrade | PreRollback | PreDelete)
    }
}

/// What the annotations of a hook say.
#[derive(Clone, Debug)]
pub(crate) struct HookRule {
    pub events: Vec<HookEvent>,
    /// Why it has no event.
    pub excuse: String,
    pub weight: i64,
    pub goes_before_creation: bool,
    pub goes_on_success: bool,
    pub goes_on_failure: bool,
}

impl HookRule {
    /// `None` for an ordinary object. Argo CD's annotation wins over Helm's.
    pub fn of(object: &Object) -> Option<Self> {
        let words = |list: &str| list.split(',').map(|word| word.trim().to_lowercase()).collect_vec();
        let values = words(object.annotation(ARGO).or(object.annotation(HELM))?);
        // Helm 2 marked CRDs this way, and the folder crds/ of many charts still does.
        if values == ["crd-install"] && object.is(kinds::CRD) {
            return None;
        }
        let events_of = |value: &String| EVENTS.iter().find(|(name, _)| name == value).map(|(_, events)| *events);
        let (events, excuse) = match values.iter().find(|value| events_of(value).is_none()) {
            Some(unknown) => (Vec::new(), format!("its hook '{unknown}' is unknown, so Helm leaves it out too")),
            None if values.iter().any(|value| value == "skip") => (Vec::new(), "it has the hook Skip".to_owned()),
            None => (
                values.iter().filter_map(events_of).flatten().copied().unique().collect(),
                "it is a test hook".to_owned(),
            ),
        };
        let policies = POLICIES
            .iter()
            .filter_map(|key| object.annotation(key))
            .flat_map(words)
            .map(|word| word.replace('-', ""))
            .collect_vec();
        let has = |policy: &str| policies.iter().any(|word| word == policy);
        Some(Self {
            events,
            excuse,
            weight: WEIGHTS.iter().find_map(|key| object.annotation(key)?.trim().parse().ok()).unwrap_or(0),
            goes_before_creation: policies.is_empty() || has("beforehookcreation"),
            goes_on_success: has("hooksucceeded"),
            goes_on_failure: has("hookfailed"),
        })
    }

    pub fn has_any(&self, events: &[HookEvent]) -> bool {
        self.events.iter().any(|event| events.contains(event))
    }
}

pub(crate) fn is_hook(object: &Object) -> bool {
    HookRule::of(object).is_some()
}

pub(crate) fn is_delete_hook(object: &Object) -> bool {
    HookRule::of(object).is_some_and(|rule| rule.has_any(&[PreDelete, PostDelete]))
}

/// Whether it runs to an end, as opposed to being there for one that does.
pub(crate) fn is_task(object: &Object) -> bool {
    object.is_any(&[kinds::JOB, kinds::POD])
}

pub(crate) fn short(text: &str) -> String {
    fingerprint(text).chars().take(12).collect()
}

/// What tells one hook from another. One with a generated name is the same hook under each.
pub(crate) fn key_of(object: &Object) -> String {
    let name = object.metadata()["generateName"].as_str().unwrap_or(object.name());
    short(&format!("{}/{}/{name}", object.kind(), object.namespace()))
}
