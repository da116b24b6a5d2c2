//! Which objects a plan is about: the manifests that pass the filters, and the members that leave the app.

use std::collections::HashSet;

use itertools::Itertools;
use rayon::prelude::*;

use super::carried::keep_scaled_replicas;
use super::normalise::{drop_unallowed_nulls, has_nulls};
use super::render::Renderer;
use super::snapshot::gather;
use super::versioned::{self, Versions};
use super::{Action, Change, Intent, Manifest, Request, Snapshot, Unplanned, recall};
use crate::object::{Object, ObjectId, kinds};
use crate::rules::HookEvent;
use crate::rules::annotations::{OWNED_FOR_DELETION, VERSIONED};
use crate::rules::hooks::{HookRule, is_delete_hook, is_hook, is_task, key_of};

pub(super) struct Selection {
    /// With their versions named, and less those that the filters leave out.
    pub manifests: Vec<Manifest>,
    /// The hooks, whatever the filters say. Those that run join `manifests`.
    pub hooks: Vec<Manifest>,
    /// The whole input, whatever the filters say.
    pub input: Vec<Object>,
    /// What is pruned, deleted or released.
    pub leaving: Vec<Object>,
    /// What has left the input and stays in the app all the same.
    pub excluded: Vec<Object>,
    pub versions: Versions,
    /// The volumes that a backup names as retained, whatever the filters say.
    pub retained_volumes: Vec<Manifest>,
    /// The input of the other apps of its group.
    pub siblings: Vec<Object>,
}

impl Selection {
    /// Takes the manifests out of the intent, unless it has a question first.
    pub fn of(intent: &mut Intent<'_>, snapshot: &Snapshot) -> Result<Self, Unplanned> {
        recall::fill_secrets(intent, snapshot)?;
        drop_nulls(&mut intent.manifests, snapshot)?;
        keep_scaled_replicas(&mut intent.manifests, snapshot)?;
        // Naming the versions may raise questions, and then starts over.
        let has_versions = intent.manifests.iter().any(|one| one.object.has_annotation(VERSIONED));
        let (request, mut manifests) = (
            intent.request,
            if has_versions { intent.manifests.clone() } else { std::mem::take(&mut intent.manifests) },
        );
        let (options, live, renderer) = (request.options(), &snapshot.live, Renderer::new(request, snapshot));
        manifests.par_iter_mut().filter(|one| one.is_written()).for_each(|one| renderer.stamp(&mut one.object));
        let mut versions =
            versioned::resolve(&mut manifests, snapshot, request, &renderer, |object| request.selects(object))?;
        // What a backup has of a hook is restored as it is, unless that would run it.
        let mut hooks = manifests
            .extract_if(.., |one| {
                one.is_written() && is_hook(&one.object) && (one.restore.is_none() || is_task(&one.object))
            })
            .collect_vec();
        if request.delete().is_some() {
            (manifests, versions.retained) = Default::default();
            hooks.retain(|one| is_delete_hook(&one.object));
        }
        let input: Vec<Object> = manifests
            .iter()
            .chain(hooks.iter().filter(|_| request.deploy().is_some()))
            .map(|one| one.object.clone())
            .collect();
        let is_retained = |one: &&Manifest| one.restore.as_ref().is_some_and(|restore| restore.rebind);
        let retained_volumes = manifests.iter().filter(is_retained).cloned().collect();
        let siblings = options.group.others(&snapshot.app.membership).cloned().collect();
        manifests.retain(|one| {
            request.selects(&one.object) || live.get(one.object.id()).is_some_and(|live| request.selects(live))
        });

        let staying: HashSet<&ObjectId> = input.iter().map(Object::id).chain(&versions.retained).collect();
        let left = live.values().filter(|object| {
            !staying.contains(object.id())
                && is_removable(object, request, snapshot)
                && !outlasts_deploys(object, &hooks, request)
        });
        let (leaving, excluded) = left.sorted_by_key(|object| object.id()).cloned().partition(|object| {
            request.deploy().is_none_or(|deploy| deploy.prune.is_some())
                && request.selects(object)
                && options.diff_filter.matches("delete", None, Some(object))
        });
        Ok(Self { manifests, hooks, input, leaving, excluded, versions, retained_volumes, siblings })
    }

    /// Adds the hooks that run. Each takes the place of what its last run has left.
    pub fn add_runs(&mut self, runs: Vec<Manifest>, request: &Request, snapshot: &Snapshot) {
        let fresh = runs
            .iter()
            .filter(|one| one.hook.as_ref().is_some_and(|hook| !hook.is_under_way))
            .map(|one| &one.object)
            .collect_vec();
        self.leaving.retain(|object| fresh.iter().all(|run| run.id() != object.id()));
        let generated = fresh.iter().filter(|run| {
            run.metadata()["generateName"].is_string()
                && request.deploy().is_some_and(|options| options.prune.is_some())
        });
        let keys: HashSet<String> = generated.map(|run| key_of(run)).collect();
        let is_outdated = |live: &&Object| {
            is_hook(live)
                && keys.contains(&key_of(live))
                && snapshot.app.membership.is_member(live)
                && runs.iter().all(|one| one.object.id() != live.id())
        };
        self.leaving.extend(snapshot.live.values().filter(is_outdated).cloned());
        self.manifests.extend(runs);
    }

    /// The objects that the app and its group have after these changes: their manifests, and what is live or will be.
    pub fn remaining<'a>(&'a self, changes: &'a [Change], snapshot: &'a Snapshot) -> impl Iterator<Item = &'a Object> {
        let rewritten = changes.iter().filter(|change| matches!(change.action, Action::Update(_) | Action::Replace(_)));
        let rewritten = rewritten.filter_map(Change::update);
        let old: HashSet<&str> =
            rewritten.clone().map(|update| &update.before).chain(&self.leaving).map(Object::uid).collect();
        let untouched = snapshot
            .live
            .values()
            .filter(move |live| snapshot.app.membership.is_member(live) && !old.contains(live.uid()));
        self.input.iter().chain(&self.siblings).chain(rewritten.map(|update| &update.after)).chain(untouched)
    }
}

/// Whether it is a hook's object that no deploy prunes, or only the next run of that hook.
fn outlasts_deploys(object: &Object, hooks: &[Manifest], request: &Request) -> bool {
    let Some(rule) = HookRule::of(object).filter(|_| request.deploy().is_some()) else { return false };
    let is_for_install = rule.has_any(&[HookEvent::PreInstall, HookEvent::PostInstall])
        && !object.metadata()["generateName"].is_string();
    is_for_install || !request.options().hooks || hooks.iter().any(|one| key_of(&one.object) == key_of(object))
}

/// Controllers copy labels, so an object that only has the label goes only if someone has said so.
fn is_removable(object: &Object, request: &Request, snapshot: &Snapshot) -> bool {
    let (membership, takes_labelled) = (&snapshot.app.membership, request.options().delete_labelled);
    let is_asked_for = || match request.delete() {
        Some(delete) => !delete.orphan_all && (takes_labelled || object.has_annotation(OWNED_FOR_DELETION)),
        None => takes_labelled && !object.has_owners() && !object.is(kinds::ENDPOINTS),
    };
    membership.is_member(object)
        || snapshot.app.is_handed_over(object)
        || (membership.is_labelled(object) && is_asked_for())
}

/// Only a custom resource that has nulls needs its CRD. One that cannot be read leaves them to the server.
fn drop_nulls(manifests: &mut [Manifest], snapshot: &Snapshot) -> Result<(), Unplanned> {
    let crds = manifests.iter().map(|one| &one.object).filter(|object| object.is(kinds::CRD)).cloned().collect_vec();
    let drop_from = |object: &mut Object| {
        let crd = match (crds.iter().find(|crd| crd.contains(object)), snapshot.catalog.preferred(object.kind())) {
            (None, Some(resource)) => {
                snapshot.try_get(kinds::CRD, &format!("{}.{}", resource.plural, resource.kind.group))?.flatten()
            }
            (declared, _) => declared,
        };
        crd.into_iter().for_each(|crd| drop_unallowed_nulls(object, crd));
        Ok(())
    };
    let objects = manifests.iter_mut().map(|one| &mut one.object);
    gather(objects.filter(|object| object.kind().is_custom() && has_nulls(object.value())).map(drop_from)).map(drop)
}
