//! How the cluster differs from a revision. What controllers and the scale subresource have set does not count.

use itertools::Itertools;

use super::compare::Comparison;
use super::dependents::is_controller;
use super::digest::steady;
use super::entry::may_be_absent;
use super::fields::Ownership;
use super::render::Renderer;
use super::{Action, Change, Drift, DriftKind, Manifest, Snapshot};
use crate::diff::Diff;
use crate::object::{FieldManager, Object};

/// A member that is not as the revision has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Drifted {
    /// Its manifest.
    pub object: Object,
    /// It does not exist, is being deleted, or is no longer a member.
    pub is_missing: bool,
    /// The fields that differ, if it is there.
    pub fields: Vec<Drift>,
    /// From the revision to the live object, with secret values hidden.
    pub diff: Diff,
}

impl Drifted {
    pub(super) fn missing(object: &Object) -> Self {
        Self { object: object.clone(), is_missing: true, fields: Vec::new(), diff: Diff::default() }
    }

    /// `comparison` is that of a deploy that reverts drift.
    pub(super) fn of(one: &Manifest, comparison: &Comparison, snapshot: &Snapshot) -> Option<Self> {
        let (rules, live) = (&*snapshot.app.rules, snapshot.live.get(one.object.id()));
        if !live.is_some_and(|live| snapshot.app.membership.is_member(live) && !live.is_terminating()) {
            return (!may_be_absent(&one.object)).then(|| Self::missing(&one.object));
        }
        let change = comparison.change.as_ref().filter(|change| !matches!(change.action, Action::Skip(_)))?;
        let update = change.update()?;
        let ownership = Ownership::of(&update.before, &change.object, rules);
        let changed = ownership.changed_by(|entry| !is_controller(entry), &update.after);
        let unattributed = ownership.unattributed(&steady(&update.before, rules), &steady(&update.after, rules));
        // All that tells Helm's own fields from defaults is that they are in the manifest.
        let unattributed = unattributed
            .into_iter()
            .filter(|drift| snapshot.app.membership.named.is_none() || drift.kind == DriftKind::Removed)
            .collect();
        let fields = [changed, ownership.additions(), unattributed].concat();
        (!fields.is_empty()).then(|| {
            let [live, expected] =
                Change { masks: rules.masked_paths(&change.object), ..change.clone() }.sides(rules, true);
            let fields = fields.into_iter().sorted_by(|one, other| one.path.cmp(&other.path)).collect();
            Self {
                object: one.object.clone(),
                is_missing: false,
                fields,
                diff: Diff::between(expected.as_ref(), live.as_ref(), Some(2)),
            }
        })
    }
}

/// What people have added to the objects of these manifests.
pub(super) fn additions(manifests: &[Manifest], snapshot: &Snapshot, renderer: &Renderer<'_>) -> Vec<(Object, Drift)> {
    let of = |one: &Manifest| {
        let live = snapshot.live.get(one.object.id()).filter(|live| {
            one.is_written() && one.restore.is_none() && live.managers().iter().any(FieldManager::is_by_hand)
        })?;
        let added = Ownership::of(live, &renderer.render(one, Some(live), &[]), &snapshot.app.rules).additions();
        Some(added.into_iter().map(|drift| (live.clone(), drift)).collect_vec())
    };
    manifests.iter().filter_map(of).concat()
}
