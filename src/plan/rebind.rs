//! Gives the volumes that a delete retained back to the claims that a restore brings back.

use std::sync::Arc;

use itertools::Itertools;

use super::select::Selection;
use super::snapshot::{ask, gather};
use super::{Action, Change, Manifest, Question, Snapshot, Unplanned};
use crate::error::Error;
use crate::object::json::text;
use crate::object::{Object, ObjectId, kinds};

/// Without this, a restored claim would quietly get an empty volume.
pub(super) fn volumes(selection: &Selection, snapshot: &Snapshot) -> Result<Vec<Change>, Unplanned> {
    let outcomes = gather(selection.retained_volumes.iter().map(|one| {
        let claim = claim_of(&one.object);
        Ok(rebind(one, &claim, selection, snapshot)?.map_err(|obstacle| {
            let (volume, ObjectId { namespace, name, .. }) = (one.object.name(), &claim);
            one.problem(format!(
                "it held the data of claim {name} in namespace {namespace}, and cannot be bound again: {obstacle}. If volume \
                 {volume} was deleted with its claim, take this document and the claim's spec.volumeName out of the backup. If \
                 it was retained, have someone remove its spec.claimRef.uid, and then take out only this document"
            ))
        }))
    }))?;
    let (changes, problems): (Vec<_>, _) = outcomes.into_iter().partition_result();
    Error::check(problems)?;
    Ok(changes.into_iter().flatten().collect())
}

fn claim_of(volume: &Object) -> ObjectId {
    let claim = &volume.spec()["claimRef"];
    ObjectId::new(kinds::PVC, text(&claim["namespace"]), text(&claim["name"]))
}

/// The change that it takes, if any, or what stands in the way.
fn rebind(
    one: &Manifest,
    claim: &ObjectId,
    selection: &Selection,
    snapshot: &Snapshot,
) -> Result<Result<Option<Change>, String>, Unplanned> {
    let Some((volumes, claims)) =
        [kinds::PV, kinds::PVC].iter().filter_map(|kind| snapshot.catalog.preferred(&(*kind).into())).collect_tuple()
    else {
        return Ok(Err("the cluster serves no volumes".into()));
    };
    let (volume, holder) = match (
        ask!(snapshot, Question::Get(Arc::clone(volumes), one.object.id().clone()) => Object),
        ask!(snapshot, Question::Get(Arc::clone(claims), claim.clone()) => Object),
    ) {
        (_, Ok(Some(holder))) if holder.is_terminating() => {
            return Ok(Err("its old claim is still being deleted".into()));
        }
        (_, Ok(Some(holder)))
            if holder.spec()["volumeName"] == one.object.name() && holder.status()["phase"] == "Bound" =>
        {
            return Ok(Ok(None));
        }
        (Err(error), _) | (_, Err(error)) => return Ok(Err(error.to_string())),
        (Ok(None), _) => return Ok(Err("it no longer exists".into())),
        (Ok(Some(volume)), Ok(holder)) => (volume, holder),
    };
    let reference = &volume.spec()["claimRef"];
    Ok(if selection.input.iter().all(|object| object.namespace() != claim.namespace) {
        Err("the restore goes to another namespace".into())
    } else if reference.is_object() && claim_of(volume) != *claim {
        Err("it belongs to another claim now".into())
    } else if holder.as_ref().is_some_and(|holder| ![volume.name(), ""].contains(&text(&holder.spec()["volumeName"]))) {
        Err("a claim of that name has another volume now".into())
    } else if reference.is_object()
        && reference["uid"].as_str().is_none_or(|uid| holder.as_ref().is_some_and(|holder| holder.uid() == uid))
    {
        Ok(None)
    } else if !*ask!(snapshot, Question::IsAllowed("patch", Arc::clone(volumes), volume.id().clone()) => YesOrNo) {
        Err("the caller may not patch it".into())
    } else {
        Ok(Some(Change::new(Action::Rebind(claim.clone()), volume)))
    })
}
