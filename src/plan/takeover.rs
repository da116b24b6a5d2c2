//! Where appctl meets what Helm or a reconciler manages: whose an object is, and how a release passes to an app.

use std::sync::Arc;

use itertools::Itertools;

use super::fields::Ownership;
use super::render::Renderer;
use super::select::Selection;
use super::snapshot::{ask, gather};
use super::whose::whose;
use super::{Action, Change, Manifest, Membership, Named, Question, Request, Snapshot, Unplanned};
use crate::error::{Conflict, Error};
use crate::manifest::Origin;
use crate::object::Object;
use crate::object::json::text;
use crate::rules::annotations::Directives;
use crate::rules::hooks::is_hook;
use crate::setting::{FROM_HELM, OTHER_APPS};

/// How the keys of each tool's labels and annotations begin, if it puts back what is deleted.
const RECONCILERS: &[(&str, &[&str])] = &[
    ("Flux", &["helm.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/name"]),
    ("Argo CD", &["argocd.argoproj.io/tracking-id", "argocd.argoproj.io/instance"]),
];

/// If the object belongs to a release that Helm knows: that in words, and its name.
pub(super) fn claim_on(object: &Object, snapshot: &Snapshot) -> Result<Option<(String, String)>, Unplanned> {
    let marks = object.release().or(object.recorded_release().map(|name| (object.namespace(), name)));
    let release = match marks.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())) {
        _ if object.has_owners() => None,
        Some((namespace, name)) => {
            ask!(snapshot, Question::IsRelease(namespace.clone(), name.clone()) => YesOrNo).then_some((namespace, name))
        }
        None if is_hook(object) => ask!(snapshot, Question::ReleaseOfHook(object.id().clone()) => Release).clone(),
        None => None,
    };
    Ok(release.map(|(namespace, name)| (format!("the Helm release '{name}' (namespace: {namespace})"), name)))
}

/// Files may not delete what is an app's or a release's, and a release is taken over whole or not at all.
pub(super) fn check(request: &Request, selection: &Selection, snapshot: &Snapshot) -> Result<(), Unplanned> {
    let app = &snapshot.app;
    if let (Some(options), Some(_)) = (request.deploy(), &app.release)
        && (options.prune.is_none()
            || options.changes.diff_filter != Default::default()
            || snapshot.live.values().chain(&selection.input).any(|object| !request.selects(object)))
    {
        return Err(Error::Usage(format!(
            "{FROM_HELM} takes the whole release over, so it goes with no filter and has to prune"
        ))
        .into());
    }
    if app.membership.named.as_ref().is_none_or(|named| named.release.is_some()) || request.options().consent.other_apps
    {
        return Ok(());
    }
    let nobody = Membership::by_name(Named::default());
    let conflict = |object: &Object| {
        let owner = if nobody.is_another_apps(object) {
            Some(whose(object, snapshot)?)
        } else {
            claim_on(object, snapshot)?.map(|(release, _)| release)
        };
        let advice = format!("Delete these through their app or release, or pass {OTHER_APPS}");
        Ok(owner.map(|owner| Conflict { object: object.clone(), fact: format!("belongs to {owner}"), advice }))
    };
    let conflicts = gather(selection.leaving.iter().map(conflict))?.into_iter().flatten().collect_vec();
    if conflicts.is_empty() { Ok(()) } else { Err(Error::from(conflicts).into()) }
}

/// The hook objects of a release, or of an adopted chart, that neither run again nor go. They become members as they are, for a delete to take.
pub(super) fn lasting_hooks(
    runs: &[Manifest],
    selection: &Selection,
    request: &Request,
    snapshot: &Snapshot,
) -> Result<Vec<Manifest>, Unplanned> {
    let is_handled = |live: &Object| {
        runs.iter().map(|one| &one.object).chain(&selection.leaving).any(|other| other.id() == live.id())
    };
    let lasting = snapshot.live.values().filter(|live| {
        request.deploy().is_some() && snapshot.app.is_handed_over(live) && is_hook(live) && !is_handled(live)
    });
    let adopts = request.deploy().is_some_and(|options| options.adopt);
    let unknown =
        selection.hooks.iter().map(|one| &one.object).filter(|hook| {
            adopts && request.selects(hook) && !is_handled(hook) && !snapshot.live.contains_key(hook.id())
        });
    let found = gather(
        unknown.unique_by(|hook| hook.id()).filter_map(|hook| Some((snapshot.catalog.resource_of(hook)?, hook))).map(
            |(resource, hook)| {
                Ok(ask!(snapshot, Question::Get(Arc::clone(resource), hook.id().clone()) => Object).iter().flatten())
            },
        ),
    )?;
    let adopt = |live: &Object| {
        let manifest = Ownership::of(live, live, &snapshot.app.rules).clean_manifest();
        let (mut object, origin) = (Object::new(manifest), Origin { file: "the cluster".into(), line: 0 });
        Renderer::new(request, snapshot).stamp(&mut object);
        Manifest { object, origin, directives: Directives::default(), restore: None, hook: None }
    };
    Ok(lasting.chain(found.into_iter().flatten()).map(adopt).collect())
}

/// The changes by which a deploy hides the release that it takes over.
pub(super) fn retirement(request: &Request, snapshot: &Snapshot) -> Vec<Change> {
    let records = snapshot.app.release_records().iter().filter(|_| request.deploy().is_some());
    records.map(|record| Change::new(Action::Retire, record)).collect()
}

pub(super) fn warnings(snapshot: &Snapshot) -> Vec<String> {
    let app = &snapshot.app;
    let newest = app.release.as_ref().and_then(|release| release.revisions.last());
    let busy = newest.filter(|revision| revision.status.starts_with("pending-") || revision.status == "uninstalling");
    let busy = busy.map(|revision| {
        format!("a Helm operation may still be running: revision {} is {}", revision.number, revision.status)
    });
    let is_foreign = |object: &&Object| app.is_handed_over(object) || app.membership.named.is_some();
    let objects = snapshot
        .live
        .values()
        .filter(is_foreign)
        .chain(app.release_records().iter().filter(|_| newest.is_some()))
        .collect_vec();
    let is_marked = |keys: &[&str]| {
        objects
            .iter()
            .cartesian_product(keys)
            .any(|(object, key)| object.label(key).or(object.annotation(key)).is_some())
    };
    let reconcilers = RECONCILERS.iter().filter(|(_, keys)| is_marked(keys));
    let reconcilers = reconcilers.map(|(tool, _)| {
        format!("{tool} manages these objects, and will put them back: remove or suspend them there first")
    });
    let manifests =
        app.membership.named.iter().filter(|named| named.release.is_none()).flat_map(|named| named.manifests.values());
    let unnamed = manifests.filter_map(|manifest| match snapshot.catalog.preferred(manifest.kind()) {
        None => Some(format!("the cluster has no kind {}, so there is nothing of it to delete", manifest.kind())),
        Some(_) => {
            manifest.metadata().get("generateName").filter(|_| !snapshot.live.contains_key(manifest.id())).map(
                |start| format!("{} '{}' has a generated name, so it names no object", manifest.kind(), text(start)),
            )
        }
    });
    busy.into_iter().chain(reconcilers).chain(unnamed.sorted().dedup()).collect()
}
