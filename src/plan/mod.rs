//! Every decision: what is written, adopted and removed, what goes with it, and in which order. Nothing here does I/O.

mod adoption;
pub(crate) mod backup;
mod carried;
pub(crate) mod cascade;
mod change;
mod compare;
mod crd_safety;
mod dependents;
mod digest;
mod drawing;
mod drift;
mod effects;
mod entry;
pub(crate) mod fields;
pub(crate) mod graph;
mod group;
mod guards;
mod hook_marks;
mod hooks;
mod input;
mod intent;
mod membership;
mod normalise;
mod objections;
mod options;
pub(crate) mod order;
mod planner;
mod preflight;
mod rebind;
mod recall;
mod recheck;
mod release;
mod removal;
mod render;
pub(crate) mod restore;
mod review;
mod revision;
mod schema;
mod secret;
mod select;
mod shown;
mod snapshot;
mod takeover;
#[cfg(test)]
pub(crate) mod tests;
mod upserts;
mod uses;
mod versioned;
pub(crate) mod volumes;
mod whose;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub(crate) use change::Timing;
pub use change::{Action, Adoption, Cause, Change, Create, Delete, Hook, Op, Update, Volume, Wait};
pub(crate) use digest::digest_of_all;
pub use drawing::GraphFormat;
pub use drift::Drifted;
pub use fields::{Drift, DriftKind};
pub(crate) use group::Group;
#[cfg(any(feature = "cli", test))]
pub(crate) use group::Home;
pub(crate) use hook_marks::{HookMarks, Round};
pub use input::Input;
pub(crate) use input::Recall;
pub(crate) use intent::{Intent, Manifest, Request};
pub(crate) use membership::{Claimant, Membership, Named};
pub use options::{
    AllowedScopes, ChangeOptions, DeleteOptions, DeployLogs, DeployOptions, Placement, Preflight, Prune,
};
pub(crate) use options::{DEFAULT_TIMEOUT, Target};
pub(crate) use planner::Planner;
pub(crate) use release::{Release, ReleaseRevision};
pub use revision::PastChange;
pub(crate) use revision::{Content, Draft};

pub(crate) use recheck::Surprise;
pub use removal::Kept;
pub(crate) use shown::shown_yaml;
pub(crate) use snapshot::{
    Answer, AppInfo, Approval, Caller, KnownApp, LiveObjects, Preview, Question, Snapshot, Unplanned,
};
pub(crate) use uses::secrets_of;
pub(crate) use versioned::version_of;

use crate::error::Refusal;
use crate::object::{Catalog, Gap, Inventory, Object};
use crate::rules::Rules;
use crate::rules::annotations::VERSIONED;

/// Everything that a deploy or delete will do, and everything that goes with it.
#[derive(Debug)]
pub struct Plan {
    /// Sorted by namespace, name and kind. Includes dependents and collateral.
    pub changes: Vec<Change>,
    /// Objects that one might expect to go, with why they stay.
    pub kept: Vec<Kept>,
    /// Where appctl could not look.
    pub unsearched: Vec<Gap>,
    /// Why the plan may not run. Empty if it may.
    pub refusals: Vec<Refusal>,
    /// Consequences to know about, and the server's warnings.
    pub warnings: Vec<String>,
    /// The default rules and those of the app's `Config`.
    pub rules: Arc<Rules>,
    /// The fields that people have added to these live objects with kubectl. They stay, unless the plan reverts drift.
    pub additions: Vec<(Object, Drift)>,
    /// The hooks that are not deployed, with why.
    pub skipped_hooks: Vec<Kept>,
    pub(crate) hooks: hooks::Hooks,
    /// The revision that it goes back to, if it is a rollback.
    pub rollback_to: Option<u64>,
    pub(crate) draft: Draft,
    /// The cluster's name for the caller, if planning came to ask for it.
    pub(crate) caller: Option<String>,
    pub(crate) app: AppInfo,
    pub(crate) catalog: Catalog,
    pub(crate) graph: graph::Graph,
    /// Where members may be during the run, and once it has succeeded.
    pub(crate) inventory: Inventory,
    pub(crate) inventory_after: Inventory,
    /// The objects that leave the app.
    pub(crate) leaving: Vec<Object>,
    /// The UIDs of the labelled objects that planning saw and does not delete.
    staying: HashSet<String>,
    /// The custom resources that planning saw, by UID. A narrower search may show one at another address.
    addresses: HashMap<String, Object>,
    awaits_dependents: bool,
    review: review::Review,
    /// By the UID of the claim or volume that goes.
    volumes: HashMap<String, Volume>,
}

impl Plan {
    /// A plan of these changes that is still to be put in order.
    fn new(mut changes: Vec<Change>, app: &AppInfo, catalog: &Catalog) -> Self {
        changes.sort_by(|one, other| one.object.sort_key().cmp(&other.object.sort_key()));
        changes.iter_mut().for_each(|change| change.masks = app.rules.masked_paths(&change.object));
        Self {
            changes,
            kept: Vec::new(),
            unsearched: Vec::new(),
            refusals: Vec::new(),
            warnings: Vec::new(),
            rules: Arc::clone(&app.rules),
            additions: Vec::new(),
            skipped_hooks: Vec::new(),
            hooks: hooks::Hooks::default(),
            rollback_to: None,
            draft: Draft::default(),
            caller: None,
            app: app.clone(),
            catalog: catalog.clone(),
            graph: graph::Graph::new(),
            inventory: Inventory::default(),
            inventory_after: Inventory::default(),
            leaving: Vec::new(),
            staying: HashSet::new(),
            addresses: HashMap::new(),
            awaits_dependents: true,
            review: review::Review::NotNeeded,
            volumes: HashMap::new(),
        }
    }

    /// The storage of the claim or volume that this change deletes.
    pub fn volume(&self, change: &Change) -> Option<&Volume> {
        self.volumes.get(change.deleted()?.uid())
    }

    /// Whether there is nothing to change or wait for.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The changes that appctl itself makes to the app's objects.
    pub fn own_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.cause().is_none())
    }

    /// The same changes in the order in which kapp shows diffs: versioned objects, the rest of the input, removals.
    pub fn in_input_order(&self) -> Vec<&Change> {
        let mut changes: Vec<&Change> = self.own_changes().collect();
        changes.sort_by_key(|change| {
            (change.position.is_none(), !change.object.has_annotation(VERSIONED), change.position)
        });
        changes
    }

    /// The runs of hooks, in their order.
    pub fn hook_runs(&self) -> Vec<(&Change, &Hook)> {
        let mut runs: Vec<_> = self.changes.iter().filter_map(|change| Some((change, change.hook.as_ref()?))).collect();
        runs.sort_by_key(|(_, hook)| hook.position);
        runs
    }

    /// What goes because its owner does.
    pub fn dependents(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.is_dependent())
    }

    /// What goes although it is neither the app's nor a dependent.
    pub fn collateral(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.is_collateral())
    }

    /// kapp's two summary lines: the count of each operation, and of each sort of wait.
    pub fn summary(&self) -> [String; 2] {
        let ops = [Op::Create, Op::Delete, Op::Update, Op::Noop, Op::Exists]
            .map(|op| format!("{} {}", self.changes.iter().filter(|change| change.op() == op).count(), op.as_str()));
        let waits = [Wait::Ready, Wait::Gone, Wait::None].map(|wait| {
            format!("{} {}", self.changes.iter().filter(|change| change.wait == wait).count(), wait.as_str())
        });
        [ops.join(", "), waits.join(", ")]
    }
}
