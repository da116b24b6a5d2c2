//! What a write makes Kubernetes delete: the claims of a scale-down, a released volume, an object without its owner.

use std::collections::HashSet;
use std::sync::Arc;

use super::snapshot::{ask, gather};
use super::uses::{claims_of, ordinals};
use super::{Action, Cause, Change, Manifest, Question, Snapshot, Unplanned, Wait};
use crate::error::{Error, Problem};
use crate::object::json::text;
use crate::object::{Object, ObjectId, OwnerRef, keys, kinds};

/// The claims or the volume that Kubernetes deletes if `before` becomes `after`.
pub(super) fn destroyed_by(before: &Object, after: &Object) -> Vec<ObjectId> {
    if after.spec()["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete" {
        let (old, new) = (ordinals(before, before.status()["replicas"].as_u64().unwrap_or(0)), ordinals(after, 0));
        return claims_of(before, old.filter(|ordinal| !new.contains(ordinal)));
    }
    let is_released = ["Released", "Failed"].contains(&text(&before.status()["phase"]));
    (is_released && is_retained(before) && !is_retained(after)).then(|| before.id().clone()).into_iter().collect()
}

/// A volume's reclaim policy, with the server's default.
pub(super) fn reclaim_policy(volume: &Object) -> &str {
    volume.spec()["persistentVolumeReclaimPolicy"].as_str().unwrap_or("Retain")
}

pub(super) fn is_retained(volume: &Object) -> bool {
    volume.is(kinds::PV) && reclaim_policy(volume) == "Retain"
}

/// A change for each object that goes with one of the updates. Kubernetes takes its time over these, and may spare
/// them, so appctl neither waits for them nor deletes them itself.
pub(super) fn of_updates(changes: &[Change], snapshot: &Snapshot) -> Result<Vec<Change>, Unplanned> {
    let updates = changes.iter().filter_map(Change::applied_update);
    let doomed = updates
        .flat_map(|update| destroyed_by(&update.before, &update.after).into_iter().map(move |id| (id, &update.before)));
    let found = gather(doomed.map(|(id, root)| {
        let Some(resource) = snapshot.catalog.preferred(&id.kind) else { return Ok(None) };
        let found = ask!(snapshot, Question::Get(Arc::clone(resource), id) => Object).clone();
        let found = found.map_err(Error::while_doing(format!("Looking at what the update of {root} deletes")))?;
        let cause = Cause { root: Some(root.clone()), parent: root.uid().to_owned(), ..Cause::default() };
        Ok(found.map(|object| Change { wait: Wait::None, ..Change::new(Action::Cascade(cause), &object) }))
    }))?;
    let deleted: HashSet<&str> = changes.iter().filter_map(Change::deleted).map(Object::uid).collect();
    Ok(found.into_iter().flatten().filter(|change| !deleted.contains(change.object.uid())).collect())
}

/// Objects to each write that refers by UID to what is not there afterwards, since Kubernetes would delete its object.
pub(super) fn dangling_references(
    changes: &[Change],
    manifests: &[Manifest],
    snapshot: &Snapshot,
) -> Result<Vec<Problem>, Unplanned> {
    let deleted: HashSet<&str> = changes.iter().filter_map(Change::deleted).map(Object::uid).collect();
    let check = |change: &Change, field: &str, namespace: &str, owner: OwnerRef<'_>| {
        let resource = snapshot.catalog.preferred(&owner.kind);
        let found = match resource.filter(|resource| !resource.namespaced || !namespace.is_empty()) {
            Some(resource) if !owner.name.is_empty() => {
                let id =
                    ObjectId::new(owner.kind.clone(), if resource.namespaced { namespace } else { "" }, owner.name);
                ask!(snapshot, Question::Get(Arc::clone(resource), id) => Object)
            }
            _ => &Ok(None),
        };
        let is_live = || change.live().is_some_and(|live| references(live).any(|(_, _, live)| live.uid == owner.uid));
        let fault = match found.as_ref().map(|found| found.as_ref().filter(|found| found.uid() == owner.uid)) {
            _ if deleted.contains(owner.uid) => "this plan deletes".to_owned(),
            Ok(Some(found)) if found.is_terminating() => "is being deleted".to_owned(),
            Ok(Some(_)) => return Ok(None),
            Ok(None) => "does not exist".to_owned(),
            Err(_) if is_live() => return Ok(None),
            Err(error) => format!("cannot be looked up ({error})"),
        };
        let OwnerRef { kind, name, uid, .. } = owner;
        let message = format!(
            "{field} names {kind} '{name}' with UID {uid}, which {fault}. Kubernetes deletes an object whose reference \
             leads nowhere: correct the reference, or remove it from the manifest"
        );
        Ok(manifests.iter().find(|one| one.object.id() == change.object.id()).map(|one| one.problem(message)))
    };
    let checks = changes.iter().filter(|change| change.sends_manifest()).flat_map(|change| {
        // An apply keeps the UID that Kubernetes gave a volume's claimRef, whatever name the manifest puts beside it.
        let moved = change
            .applied_update()
            .filter(|update| update.before.spec()["claimRef"] != update.after.spec()["claimRef"]);
        references(moved.map_or(&change.object, |update| &update.after))
            .map(move |(field, namespace, owner)| check(change, field, namespace, owner))
    });
    Ok(gather(checks)?.into_iter().flatten().collect())
}

/// What the object cannot outlive, each with the field that says so and the namespace to look in.
fn references(object: &Object) -> impl Iterator<Item = (&'static str, &str, OwnerRef<'_>)> {
    let claim = &object.spec()["claimRef"];
    let uid = claim["uid"].as_str().filter(|uid| !uid.is_empty() && object.is(kinds::PV) && !is_retained(object));
    let claim = uid.map(|uid| {
        let owner = OwnerRef { uid, name: text(&claim["name"]), kind: kinds::PVC.into(), controller: false };
        ("spec.claimRef", text(&claim["namespace"]), owner)
    });
    let account =
        object.annotation(keys::ACCOUNT_UID).filter(|_| object.value()["type"] == keys::TOKEN_TYPE).map(|uid| {
            let name = object.annotation("kubernetes.io/service-account.name").unwrap_or_default();
            (
                keys::ACCOUNT_UID,
                object.namespace(),
                OwnerRef { uid, name, kind: kinds::SERVICE_ACCOUNT.into(), controller: false },
            )
        });
    object.owners().map(|owner| ("metadata.ownerReferences", object.namespace(), owner)).chain(claim).chain(account)
}
