//! Why a plan may not run.

use std::fmt;

use itertools::Itertools;

use super::{abridged, bullets};
use crate::object::escape::one_line;
use crate::object::{Gap, Object};
use crate::rules::Consent;

/// A change that may not go ahead, for what it would destroy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// What stands against it.
    pub ground: Ground,
    /// The object that is deleted or changed.
    pub holder: Object,
    /// What would go with it. For [`Ground::InUse`], the workloads that require it.
    pub objects: Vec<Object>,
    /// Where more might be.
    pub unsearched: Vec<Gap>,
    /// The least consent with which it would go ahead. `None` if no consent is enough.
    pub needs: Option<Consent>,
    /// Whether [`Collateral::Keep`](crate::rules::Collateral::Keep) is a way out.
    pub can_keep: bool,
}

/// The reason for a [`Refusal`], gravest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Ground {
    /// An object has the annotation `appctl/protect`.
    Protected,
    /// The deploy would prune, and the input file of this name is empty.
    EmptyFile(String),
    /// A workload that stays requires the object.
    InUse,
    /// A deploy would destroy a volume's data.
    Data,
    /// Objects that are not the app's would go too.
    Collateral,
}

impl Refusal {
    pub(crate) fn new(ground: Ground, holder: &Object, objects: Vec<Object>) -> Self {
        let needs = (ground == Ground::Data).then(|| Consent { volumes: true, ..Consent::default() });
        Self { ground, holder: holder.clone(), objects, unsearched: Vec::new(), needs, can_keep: false }
    }
}

/// Completes "Refusing to".
impl fmt::Display for Ground {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Protected => f.write_str("destroy what has the annotation appctl/protect"),
            Self::EmptyFile(name) => write!(f, "prune, since the input file {} is empty", one_line(name)),
            Self::InUse => f.write_str("prune what is in use"),
            Self::Data => f.write_str("destroy the data of volumes"),
            Self::Collateral => f.write_str("destroy what is not the app's"),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unsearched = self.unsearched.iter().map(|gap| format!("whatever there is of {gap}: {}", gap.reason));
        let lines = abridged(&self.objects, 10).chain(abridged(unsearched, 10)).join("\n    ");
        match self.ground {
            _ if lines.is_empty() => self.holder.fmt(f),
            Ground::InUse => write!(f, "{} is required by:\n    {lines}", self.holder),
            _ => write!(f, "{} would take with it:\n    {lines}", self.holder),
        }
    }
}

/// The refusals of each ground under one heading.
pub(super) fn by_ground(refusals: &[Refusal]) -> String {
    let groups = refusals.iter().into_group_map_by(|refusal| &refusal.ground);
    let groups = groups.into_iter().sorted_by_key(|(ground, _)| *ground);
    groups.map(|(ground, refusals)| format!("Refusing to {ground}:{}", bullets(refusals))).join("\n")
}
