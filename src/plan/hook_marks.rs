//! What an app remembers of its hooks from one run to the next.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::rules::HookEvent;

/// What the record says about hooks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct HookMarks {
    /// No deploy has succeeded yet.
    pub installing: bool,
    /// The last revision has delete hooks.
    pub on_delete: bool,
    pub rounds: u64,
    /// The round that has yet to succeed.
    pub round: Option<Round>,
    /// For each upgrade hook, what its manifest was at the last success.
    pub manifests: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Round {
    /// What its tokens are made from.
    pub(super) id: String,
    pub(super) input: String,
    pub(super) events: [HookEvent; 2],
    pub done: BTreeSet<String>,
}
