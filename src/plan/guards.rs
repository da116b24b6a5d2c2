//! What a finished plan may not do: destroy what is protected, lose data unasked, or prune by mistake.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::select::Selection;
use super::uses::required_by;
use super::versioned::version_of;
use super::{Action, Change, DeployOptions, Input, Plan, Request, Snapshot};
use crate::error::{Ground, Refusal, abridged};
use crate::object::{Object, ObjectId, kinds};
use crate::rules::Consent;
use crate::rules::marks::is_protected;

pub(super) fn refusals(plan: &Plan, request: &Request, selection: &Selection, snapshot: &Snapshot) -> Vec<Refusal> {
    let mut refusals = protected(plan, selection);
    if let Request::Deploy(input, options) = request {
        refusals.extend(empty_files(plan, selection, input, options));
    }
    if request.deploy().is_some() || request.options().group.is_deployed {
        refusals.extend(in_use(plan, selection, snapshot));
        refusals.extend(data_loss(plan, request.options().consent));
    }
    refusals
}

fn protected(plan: &Plan, selection: &Selection) -> Vec<Refusal> {
    let declared: HashSet<&ObjectId> = selection
        .input
        .iter()
        .chain(selection.leaving.iter().filter_map(|object| plan.app.membership.manifest_of(object)))
        .filter(|object| is_protected(object))
        .map(Object::id)
        .collect();
    let offends =
        |change: &&Change| change.deleted().is_some_and(|live| is_protected(live) || declared.contains(live.id()));
    let reclaimed = plan.changes.iter().filter(|change| change.object.is(kinds::PVC)).filter_map(|change| {
        let volume = plan.volume(change).filter(|volume| !volume.is_retained())?.object.clone()?;
        (is_protected(&volume) || declared.contains(volume.id()))
            .then(|| Refusal::new(Ground::Protected, &change.object, vec![volume]))
    });
    let record = plan.app.record.iter().filter(|record| plan.app.is_being_deleted && is_protected(record));
    let record = record.map(|record| Refusal::new(Ground::Protected, record, Vec::new()));
    by_root(&Ground::Protected, plan.changes.iter().filter(offends))
        .into_iter()
        .chain(reclaimed)
        .chain(record)
        .collect()
}

fn data_loss(plan: &Plan, consent: Consent) -> Vec<Refusal> {
    if consent.volumes || plan.volumes.is_empty() {
        return Vec::new();
    }
    let by_uid: HashMap<&str, &Change> =
        plan.changes.iter().filter_map(|change| Some((change.live()?.uid(), change))).collect();
    // A StatefulSet's retention policy is its manifest's consent, and a Pod's own claim was never meant to outlive it.
    let has_consent = |parent: &&Change| match parent.action {
        Action::Replace(_) if parent.object.is(kinds::STATEFUL_SET) => {
            parent.object.spec()["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        }
        _ => parent.object.is_any(&[kinds::STATEFUL_SET, kinds::POD]),
    };
    let loses_data = |change: &&Change| {
        let parent = change.cause().and_then(|cause| by_uid.get(cause.parent.as_str()));
        plan.volume(change).is_some_and(|volume| !volume.is_retained())
            && change.deleted().is_some_and(|live| !plan.rules.is_expendable(live))
            && !change.is_collateral()
            && !parent.is_some_and(has_consent)
    };
    by_root(&Ground::Data, plan.changes.iter().filter(loses_data))
}

fn in_use(plan: &Plan, selection: &Selection, snapshot: &Snapshot) -> Vec<Refusal> {
    let pruned = plan.own_changes().filter(|change| change.is_delete()).map(|change| &change.object).collect_vec();
    if pruned.is_empty() {
        return Vec::new();
    }
    let retained = &selection.versions.retained;
    let workloads = selection.remaining(&plan.changes, snapshot).filter(|object| !retained.contains(object.id()));
    let required = workloads.flat_map(|workload| required_by(workload).into_iter().map(move |id| (id, workload)));
    let users: HashMap<ObjectId, Vec<&Object>> = required.into_group_map();
    let refuse = |object: &Object| {
        let users = users.get(object.id())?.iter().copied().unique_by(|user| user.id());
        Some(Refusal::new(Ground::InUse, object, users.cloned().collect()))
    };
    pruned.into_iter().filter_map(refuse).collect()
}

/// Trimming the old versions of an object that is still in the input is no sign of a lost file.
fn empty_files(plan: &Plan, selection: &Selection, input: &Input, options: &DeployOptions) -> Vec<Refusal> {
    if input.empty_files.is_empty() || options.allow_empty {
        return Vec::new();
    }
    let ground = Ground::EmptyFile(abridged(&input.empty_files, 10).join(", "));
    let series = |object: &Object| version_of(object).map(|(id, _)| id);
    let continued: HashSet<ObjectId> = selection.input.iter().filter_map(series).collect();
    let is_pruned = |change: &&Change| {
        matches!(change.action, Action::Delete(_) | Action::Orphan(_))
            && series(&change.object).is_none_or(|series| !continued.contains(&series))
    };
    by_root(&ground, plan.own_changes().filter(is_pruned))
}

/// One refusal for each object whose deletion or update brings some of these changes about.
fn by_root<'a>(ground: &Ground, changes: impl Iterator<Item = &'a Change>) -> Vec<Refusal> {
    let groups = changes.into_group_map_by(|change| change.root().unwrap_or(&change.object));
    let refuse = |(root, changes): (&Object, Vec<&Change>)| {
        let taken = changes.into_iter().map(|change| change.object.clone()).filter(|object| object.id() != root.id());
        Refusal::new(ground.clone(), root, taken.collect())
    };
    groups.into_iter().sorted_by_key(|(root, _)| root.id()).map(refuse).collect()
}
