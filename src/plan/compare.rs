//! What each manifest would do to the cluster: proved locally where that is possible, and otherwise by dry run.

use std::collections::HashSet;
use std::sync::Arc;

use rayon::prelude::*;

use super::cascade::is_being_emptied;
use super::fields::Ownership;
use super::render::Renderer;
use super::select::Selection;
use super::snapshot::{ask, gather};
use super::{Action, Change, Create, DeployOptions, Manifest, Preview, Question};
use super::{Snapshot, Unplanned, Update, Wait};
use crate::diff::visible;
use crate::error::Error;
use crate::object::json::{is_empty, put, text};
use crate::object::{ApiError, ApiErrorKind, FieldManager, Object, Reason, Resource, has_field, keys, kinds};
use crate::rules::UpdateStrategy;
use crate::rules::annotations::EXISTS;
use crate::setting::SKIP_DRY_RUN;
use crate::status::{Readiness, State};

/// What is known so far about one manifest.
#[derive(Default)]
pub(super) struct Comparison {
    /// The object to apply, while there are questions about it.
    pending: Option<Object>,
    pub change: Option<Change>,
    /// The server's objection, which the rest of the plan may yet overcome.
    pub objection: Option<ApiError>,
    /// The object exists although it does not have the app's label.
    pub unlabelled: Option<Object>,
    pub warnings: Vec<String>,
}

/// What applying a manifest makes of a live object.
enum Outcome {
    Unchanged,
    Becomes(Object),
    /// The manifest is valid, but changes a field that cannot be updated.
    Immutable(Object),
}

pub(super) struct Comparer<'a> {
    pub options: &'a DeployOptions,
    pub snapshot: &'a Snapshot,
    pub selection: &'a Selection,
    pub renderer: Renderer<'a>,
}

impl Comparer<'_> {
    /// Fills `comparisons` with one for each manifest. Those that an earlier call settled are not made again.
    pub fn compare(&self, comparisons: &mut Vec<Comparison>) -> Result<(), Unplanned> {
        let (manifests, live) = (&self.selection.manifests, &self.snapshot.live);
        // What is in a terminating Namespace or of a terminating CRD will be gone before it can be written.
        let emptied: Vec<&Object> = live.values().filter(|object| is_being_emptied(object)).collect();
        let stays = |live: &&Object| !live.is_terminating() && !emptied.iter().any(|holder| holder.contains(live));
        if comparisons.is_empty() {
            let pod_makers = self.renderer.pod_makers(manifests, live);
            let compare_locally = |one: &Manifest| {
                let current = live.get(one.object.id());
                let content = self.renderer.content(one, current, &pod_makers);
                let is_proved =
                    |live: &&Object| one.is_written() && one.hook.is_none() && self.is_proved_unchanged(&content, live);
                let unchanged = current.filter(stays).filter(is_proved);
                let change = |desired: &Object, live| self.decide(one, desired, live, Outcome::Unchanged);
                match unchanged {
                    Some(live) if change(&content, live).is_none() => Comparison::default(),
                    Some(live) => Comparison::of(change(&self.renderer.signed(one, content), live)),
                    None => Comparison { pending: Some(self.renderer.signed(one, content)), ..Comparison::default() },
                }
            };
            *comparisons = manifests.par_iter().map(compare_locally).collect();
        }

        let is_new =
            |object: &&Object| object.is(kinds::NAMESPACE) && live.get(object.id()).is_none_or(Object::is_terminating);
        let new_namespaces: HashSet<&str> = self.selection.input.iter().filter(is_new).map(Object::name).collect();
        let settle = |(one, comparison): (&Manifest, &mut Comparison)| {
            let Some(desired) = &comparison.pending else { return Ok(()) };
            *comparison = match live.get(desired.id()) {
                Some(live) if one.hook.as_ref().is_some_and(|hook| hook.is_under_way) => {
                    Comparison::of(Some(Change::new(Action::Await(live.clone()), desired)))
                }
                _ if one.hook.as_ref().is_some_and(|hook| hook.is_repeat) => {
                    Comparison::of(Some(Change::new(Action::Create(Create::default()), desired)))
                }
                _ if !one.is_written() => self.external(desired)?,
                Some(current) if stays(&current) => self.update(one, desired, current)?,
                terminating => self.create(one, desired, terminating, new_namespaces.contains(desired.namespace()))?,
            };
            Ok(())
        };
        gather(manifests.par_iter().zip(comparisons).map(settle).collect::<Vec<_>>()).map(drop)
    }

    fn is_proved_unchanged(&self, desired: &Object, live: &Object) -> bool {
        let app = &self.snapshot.app;
        self.options.trust_last_applied
            && app.membership.is_member(live)
            && Ownership::of(live, desired, &app.rules).proves_unchanged()
    }

    fn get(&self, object: &Object) -> Result<Option<Object>, Unplanned> {
        let Some(resource) = self.snapshot.catalog.nearest(object) else { return Ok(None) };
        let found = ask!(self.snapshot, Question::Get(Arc::clone(resource), object.id().clone()) => Object);
        Ok(found.clone().map_err(Error::while_doing(format!("Checking {object}")))?)
    }

    /// Where a dry run of the object goes, or why there is none.
    fn checker_of(&self, object: &Object) -> Result<&Arc<Resource>, ApiError> {
        let unserved =
            || ApiError::new(ApiErrorKind::NotFound, "its CRD, or that version of it, is still to be created");
        let resource = self.snapshot.catalog.resource_of(object).ok_or_else(unserved)?;
        let skipped =
            || ApiError { reasons: [Reason::NoDryRun].into(), ..ApiError::new(ApiErrorKind::Invalid, SKIP_DRY_RUN) };
        self.options.server_dry_run.then_some(resource).ok_or_else(skipped)
    }

    /// The server's objection to a POST of the object.
    fn validate(&self, object: &Object) -> Result<Option<ApiError>, Unplanned> {
        let Ok(resource) = self.checker_of(object) else { return Ok(None) };
        Ok(ask!(self.snapshot, Question::Validate(Arc::clone(resource), object.clone()) => DryRun).clone().err())
    }

    /// For an object that the input only names.
    fn external(&self, object: &Object) -> Result<Comparison, Unplanned> {
        if !object.has_annotation(EXISTS) {
            return Ok(Comparison::default());
        }
        Ok(Comparison::of(match self.get(object)? {
            Some(live) => self.await_if_unready(object, &live),
            None => Some(Change::new(Action::Exists, object)),
        }))
    }

    fn create(
        &self,
        one: &Manifest,
        desired: &Object,
        terminating: Option<&Object>,
        has_new_namespace: bool,
    ) -> Result<Comparison, Unplanned> {
        let dry_run = match self.checker_of(desired) {
            // Whoever adopts expects it to exist, and the dry run of a CRD costs the server far more than a read.
            Ok(resource)
                if self.options.adopt
                    && desired.is(kinds::CRD)
                    && matches!(
                        ask!(self.snapshot, Question::Get(Arc::clone(resource), desired.id().clone()) => Object),
                        Ok(Some(_))
                    ) =>
            {
                Err(ApiError::new(ApiErrorKind::Conflict, "it exists"))
            }
            Ok(resource) => {
                ask!(self.snapshot, Question::Create(Arc::clone(resource), desired.clone()) => DryRun).clone()
            }
            Err(error) => Err(error),
        };
        let create = Create {
            strategy: one.directives.create,
            terminating: terminating.cloned(),
            previous_version: self.selection.versions.predecessors.get(desired.id()).cloned(),
            compared_locally: None,
        };
        let may_exist = terminating.is_some() || (!self.options.check_existing && create.strategy.is_some());
        let mut comparison = Comparison::of(Some(Change::new(Action::Create(create), desired)));
        match dry_run {
            Ok(warnings) => comparison.warnings = warnings,
            Err(error) if error.is(ApiErrorKind::Conflict) && may_exist => {}
            Err(error)
                if has_new_namespace
                    && (error.has(Reason::NamespaceMissing) || error.has(Reason::NamespaceTerminating)) =>
            {
                // It is validated in a namespace that exists. Only what does not depend on the namespace counts.
                let mut moved = desired.clone();
                moved.edit(|value| put(value, &["metadata", "namespace"], "default"));
                let invalid =
                    self.validate(&moved)?.filter(|error| error.is_schema_error() && error.has(Reason::InvalidFields));
                comparison.objection = invalid.or(Some(error));
            }
            Err(error) => {
                comparison.unlabelled = if terminating.is_none() { self.get(desired)? } else { None };
                comparison.objection =
                    Some(error).filter(|error| comparison.unlabelled.is_none() && !error.is(ApiErrorKind::Conflict));
            }
        }
        Ok(comparison)
    }

    fn update(&self, one: &Manifest, desired: &Object, listed: &Object) -> Result<Comparison, Unplanned> {
        let Preview { before: live, after, warnings, dropped } = match self.checker_of(desired) {
            Ok(resource) => {
                ask!(self.snapshot, Question::Update(Arc::clone(resource), desired.clone(), listed.clone()) => Preview)
            }
            Err(error) => {
                &Preview { before: listed.clone(), after: Err(error), warnings: Vec::new(), dropped: Vec::new() }
            }
        };
        let ownership = Ownership::of(live, desired, &self.snapshot.app.rules).dropping(dropped);
        let after = &lost_headlessness(desired, live, &ownership).map_or_else(|| after.clone(), Err);
        let outcome_of = |after| self.outcome(live, after, ownership.same_input() && self.options.trust_last_applied);
        let (outcome, mut objection) = match (after, one.directives.update) {
            (Ok(after), _) if after.resource_version() == live.resource_version() => (outcome_of(after.clone()), None),
            // An answer for another version of the object would show a busy controller's work as ours.
            (Ok(_), _) | (Err(_), Some(UpdateStrategy::Skip)) => (outcome_of(ownership.predict()), None),
            (Err(error), Some(UpdateStrategy::FallbackOnReplace)) if error.has(Reason::Immutable) => {
                (Outcome::Immutable(ownership.predict()), None)
            }
            (Err(error), Some(UpdateStrategy::AlwaysReplace))
                if error.is_schema_error() && !error.has(Reason::NoDryRun) =>
            {
                (Outcome::Immutable(ownership.predict()), None)
            }
            (Err(error), _) => (outcome_of(ownership.predict()), Some(error.clone())),
        };
        let mut change = self.decide(one, desired, live, outcome);
        if let Some(Change { action: Action::Update(update), .. }) = &mut change {
            update.dropped.clone_from(dropped);
        }
        if let (Some(Change { action: Action::Replace(_), .. }), None) = (&change, &objection) {
            // The object that is to be replaced still holds its name, its ports and its share of the quota.
            let is_about_itself = |error: &ApiError| {
                error.is(ApiErrorKind::Conflict)
                    || error.has(Reason::AlreadyAllocated)
                    || error.has(Reason::QuotaExceeded)
            };
            objection = self.validate(desired)?.filter(|error| !is_about_itself(error));
        }
        Ok(Comparison { change, objection, warnings: warnings.clone(), ..Comparison::default() })
    }

    /// With `excuses_drift`, others may have changed the fields that the rules name for that.
    fn outcome(&self, live: &Object, after: Object, excuses_drift: bool) -> Outcome {
        let rules = &self.snapshot.app.rules;
        let view = |object: &Object| {
            let mut view = visible(object, rules);
            rules.drift_tolerant_paths(live).filter(|_| excuses_drift).for_each(|path| path.remove(&mut view));
            view
        };
        if view(live) == view(&after) { Outcome::Unchanged } else { Outcome::Becomes(after) }
    }

    /// The change for an object that exists. `None` if there is nothing to write or wait for.
    fn decide(&self, one: &Manifest, desired: &Object, live: &Object, outcome: Outcome) -> Option<Change> {
        let (strategy, is_member) = (one.directives.update, self.snapshot.app.membership.is_member(live));
        let update = |after| Update {
            strategy,
            before: live.clone(),
            after,
            dropped: Vec::new(),
            adoption: None,
            compared_locally: None,
        };
        let is_half_restored = one.restore.is_some() && live.annotation(keys::RESTORE) == Some("");
        let was_edited = || live.managers().iter().any(FieldManager::is_by_hand);
        let has_to_claim = || {
            strategy.is_none_or(|strategy| strategy == UpdateStrategy::FallbackOnReplace)
                && one.restore.is_none()
                && was_edited()
                && {
                    let ownership = Ownership::of(live, desired, &self.snapshot.app.rules);
                    ownership.has_unclaimed_edits() || ownership.has_additions_to_revert()
                }
        };
        let action = match (outcome, strategy) {
            (Outcome::Unchanged, Some(UpdateStrategy::AlwaysReplace)) if one.hook.is_some() => {
                Action::Replace(update(live.clone()))
            }
            (Outcome::Unchanged, _)
                if is_member
                    && one.hook.is_none()
                    && !is_half_restored
                    && !has_to_claim()
                    && live.identified_version() == Some(desired.api_version()) =>
            {
                return self.await_if_unready(desired, live);
            }
            (Outcome::Unchanged, _) => Action::Update(update(live.clone())),
            (Outcome::Becomes(after) | Outcome::Immutable(after), Some(UpdateStrategy::Skip)) => {
                Action::Skip(update(after))
            }
            (Outcome::Becomes(after), Some(UpdateStrategy::AlwaysReplace)) | (Outcome::Immutable(after), _) => {
                Action::Replace(update(after))
            }
            (Outcome::Becomes(after), _) => Action::Update(update(after)),
        };
        Some(Change::new(action, desired))
    }

    fn await_if_unready(&self, desired: &Object, live: &Object) -> Option<Change> {
        let is_awaited =
            self.options.changes.wait && Readiness::of(live, &self.snapshot.app.rules).state != State::Ready;
        is_awaited
            .then(|| Change::new(Action::Await(live.clone()), desired))
            .filter(|change| change.wait == Wait::Ready)
    }
}

/// The server keeps `clusterIP: None` when a manifest drops it, so the Service would quietly stay headless.
fn lost_headlessness(desired: &Object, live: &Object, ownership: &Ownership<'_>) -> Option<ApiError> {
    let spec = desired.spec();
    let is_dropped = desired.is(kinds::SERVICE)
        && live.spec()["clusterIP"] == "None"
        && text(&spec["clusterIP"]).is_empty()
        && is_empty(&spec["clusterIPs"])
        && spec["type"] != "ExternalName"
        && ["clusterIP", "clusterIPs"].iter().any(|field| has_field(ownership.declared(), &["spec", field]));
    let message = "spec.clusterIP: None was dropped from the manifest, and the field is immutable";
    is_dropped
        .then(|| ApiError { reasons: [Reason::Immutable].into(), ..ApiError::new(ApiErrorKind::Invalid, message) })
}

impl Comparison {
    fn of(change: Option<Change>) -> Self {
        Self { change, ..Self::default() }
    }
}
