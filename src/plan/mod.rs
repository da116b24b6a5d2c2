//! Desired and live state into changes, their order and their collateral. Nothing here does I/O.

pub(crate) mod access;
pub(crate) mod backup;
mod change;
pub(crate) mod crd_safety;
mod digest;
mod drawing;
pub(crate) mod fallout;
pub(crate) mod fields;
pub(crate) mod fit;
pub(crate) mod graph;
pub(crate) mod input;
mod membership;
pub(crate) mod normalise;
pub(crate) mod order;
pub(crate) mod removal;
mod shown;
pub(crate) mod upsert;
pub(crate) mod versioned;
pub(crate) mod volumes;

use std::fmt;
use std::sync::Arc;

pub(crate) use change::Timing;
pub use change::{Action, Adoption, Cause, Change, Op, Volume, Wait};
pub use drawing::GraphFormat;
pub use fields::Drift;
pub use graph::Cycle;
pub use input::{AllowedScopes, Placement};
pub(crate) use membership::Membership;
pub use order::Prune;
pub use removal::{Consent, Kept, Refusal};
pub(crate) use shown::shown_yaml;

use crate::manifest::Origin;
use crate::object::{Gap, Object};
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
    pub(crate) membership: Membership,
    pub(crate) graph: graph::Graph,
    /// What runs once all else is confirmed gone: a last look, and then the last deletions.
    pub(crate) final_check: graph::Graph,
    pub(crate) final_graph: graph::Graph,
}

impl Plan {
    /// Whether there is nothing to change or wait for.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The changes that appctl itself makes to the app's objects.
    pub fn own_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.cause.is_none())
    }

    /// The same changes in the order in which kapp shows diffs: versioned objects, the rest of the input, removals.
    pub fn in_input_order(&self) -> Vec<&Change> {
        let mut changes: Vec<&Change> = self.own_changes().collect();
        changes.sort_by_key(|change| {
            (change.position.is_none(), !change.object.has_annotation(VERSIONED), change.position)
        });
        changes
    }

    /// What goes because a member that controls it goes.
    pub fn dependents(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.is_dependent())
    }

    /// What goes although it is neither the app's nor controlled by it.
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

/// Something wrong with one manifest or object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The file and line, if the object came from a manifest.
    pub origin: Option<Origin>,
    /// The object's description, if there is one.
    pub object: Option<String>,
    /// The cause and the next step.
    pub message: String,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { origin: None, object: None, message: message.into() }
    }

    pub(crate) fn about(object: &Object, message: impl Into<String>) -> Self {
        Self { object: Some(object.to_string()), ..Self::new(message) }
    }

    pub(crate) fn at(self, origin: &Origin) -> Self {
        Self { origin: Some(origin.clone()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.iter().try_for_each(|origin| write!(f, "{origin}: "))?;
        self.object.iter().try_for_each(|object| write!(f, "{object}: "))?;
        f.write_str(&self.message)
    }
}
