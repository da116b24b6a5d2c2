//! The one planner: an intent and a snapshot in, and a plan or some questions out.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::compare::{Comparer, Comparison};
use super::entry::{fingerprint_of, has_values};
use super::hooks::{Hooks, Occasion};
use super::removal::{Removal, Remover};
use super::render::Renderer;
use super::select::Selection;
use super::snapshot::{ask, gather};
use super::takeover;
use super::upserts::{Upserts, passes_diff_filter};
use super::versioned::is_version;
use super::{Answer, Draft, Drifted, Request, backup, drift, recall};
use super::{
    Change, Intent, Plan, Question, Snapshot, Unplanned, Wait, effects, guards, order, preflight, rebind, volumes,
};
use crate::diff::to_yaml;
use crate::error::{ERRORS_SHOWN, Error, abridged};
use crate::object::{Inventory, Object, Reach, Survey};
use crate::rules::hooks::{HookRule, is_delete_hook, is_hook};
use crate::rules::{HookEvent, Rules, misspellings};

/// Call [`plan`](Self::plan), answer its questions in the snapshot, and call it again, until it has none.
pub(crate) struct Planner<'a> {
    intent: Intent<'a>,
    pub snapshot: Snapshot,
    /// The costly steps are kept from one call to the next.
    selection: Option<Selection>,
    hooks: Option<Hooks>,
    comparisons: Vec<Comparison>,
}

impl<'a> Planner<'a> {
    pub fn new(intent: Intent<'a>, mut snapshot: Snapshot) -> Self {
        let taken = intent.request.options().group.taken();
        snapshot.live.retain(|_, object| !taken.contains(object.uid()));
        Self { intent, snapshot, selection: None, hooks: None, comparisons: Vec::new() }
    }

    pub fn plan(&mut self) -> Result<Plan, Unplanned> {
        let Self { intent, snapshot, selection, hooks, comparisons } = self;
        let selection = match selection {
            Some(selection) => selection,
            None => selection.insert(Selection::of(intent, snapshot)?),
        };
        let request = intent.request;
        takeover::check(request, selection, snapshot)?;
        snapshot.app.is_being_deleted = request.delete().is_some() && selection.excluded.is_empty();
        let hooks = match hooks {
            Some(hooks) => hooks,
            None => hooks.insert(choose_hooks(intent, selection, snapshot, comparisons)?),
        };
        let Upserts { mut changes, warnings, unwritten, checks, mut failed_checks } = match request.input() {
            Some((_, options)) => Upserts::of(intent, options, selection, snapshot, comparisons)?,
            None => Upserts::default(),
        };

        // A member that the input now names under another group is the same object, and stays.
        let adopted = changes.iter().filter(|change| change.adoption().is_some()).filter_map(Change::live);
        let adopted: HashSet<&str> = adopted.map(Object::uid).collect();
        selection.leaving.retain(|object| !adopted.contains(object.uid()));

        // A prune or a replace is a partial delete, and gets the same look at its surroundings.
        let replaced = changes.iter().filter_map(Change::deleted);
        let reach = Reach::around(&Inventory::of(selection.leaving.iter().chain(replaced)));
        let survey = match request.delete() {
            Some(_) => &snapshot.survey,
            None if reach == Reach::default() => &Survey::default(),
            None => ask!(snapshot, Question::Surroundings(reach) => Survey),
        };
        let survey = &*survey.without(&request.options().group.deleted());
        let Removal { changes: removals, kept, refusals, warnings: consequences } =
            Remover::new(request, snapshot, survey, selection, &changes).plan()?;
        changes.extend(removals);
        Error::check(effects::dangling_references(&changes, &selection.manifests, snapshot)?)?;
        changes.extend(takeover::retirement(request, snapshot));
        changes.extend(rebind::volumes(selection, snapshot)?);
        changes.extend(effects::of_updates(&changes, snapshot)?);
        let volumes = volumes::behind(&changes, snapshot)?;

        let results = checks.iter().cartesian_product(&changes);
        let results = gather(results.map(|(check, change)| preflight::run(*check, change, snapshot, &intent.catalog)))?;
        failed_checks.extend(results.into_iter().flatten());
        Error::check(failed_checks)?;

        let annotated = selection.manifests.iter().map(|one| &one.object).chain(&selection.leaving);
        let misspelt = abridged(annotated.flat_map(misspellings), ERRORS_SHOWN).collect();
        let mut plan = Plan {
            kept,
            refusals,
            volumes,
            warnings: [
                consequences,
                misspelt,
                warnings,
                takeover::warnings(snapshot),
                unstored_hooks(request, selection, snapshot),
            ]
            .concat(),
            unsearched: snapshot.survey.gaps.iter().chain(&survey.gaps).unique().cloned().collect(),
            inventory: snapshot.inventory.clone(),
            addresses: survey
                .objects
                .iter()
                .filter(|one| one.kind().is_custom())
                .map(|one| (one.uid().to_owned(), one.clone()))
                .collect(),
            leaving: selection.leaving.clone(),
            ..Plan::new(changes, &snapshot.app, &intent.catalog)
        };
        plan.refusals.extend(guards::refusals(&plan, request, selection, snapshot));
        let options = request.options();
        plan.awaits_dependents = options.wait && options.wait_for_dependents.unwrap_or(request.delete().is_some());
        order::order(&mut plan, request.deploy().and_then(|deploy| deploy.prune).unwrap_or_default(), options.wait)?;
        plan.note_what_stays(snapshot, selection);
        if let Request::Deploy(input, deploy) = request {
            plan.additions = drift::additions(&selection.manifests, snapshot, &Renderer::new(request, snapshot));
            plan.draft = Draft::new(
                std::mem::take(&mut intent.entries),
                input,
                selection,
                &unwritten,
                deploy.prune.is_none(),
                snapshot,
            );
            if let Some(Answer::Caller(caller)) = snapshot.answers.get(&Question::Caller) {
                plan.caller = Some(caller.username.clone());
            }
            plan.rollback_to = request.recall().map(|recall| recall.number);
        }
        plan.skipped_hooks = std::mem::take(&mut hooks.skipped);
        plan.hooks = std::mem::take(hooks);
        plan.review = plan.review(options, selection);
        Ok(plan)
    }

    /// In place of a plan: how the cluster differs from the input, which is a revision.
    pub fn drift(&mut self) -> Result<Vec<Drifted>, Unplanned> {
        let Self { intent, snapshot, selection, comparisons, .. } = self;
        let Request::Deploy(input, options) = intent.request else { return Ok(Vec::new()) };
        let selection = match selection {
            Some(selection) => selection,
            None => selection.insert(Selection::of(intent, snapshot)?),
        };
        selection.manifests.retain(|one| one.is_written());
        Comparer { options, snapshot, selection, renderer: Renderer::new(intent.request, snapshot) }
            .compare(comparisons)?;
        let found = selection
            .manifests
            .iter()
            .zip(comparisons.iter())
            .filter_map(|(one, comparison)| Drifted::of(one, comparison, snapshot));
        let objects = if intent.problems.is_empty() { Vec::new() } else { input.objects() };
        let unserved = objects
            .iter()
            .map(|(object, _)| object)
            .filter(|object| snapshot.catalog.preferred(object.kind()).is_none());
        Ok(found
            .chain(unserved.map(Drifted::missing))
            .sorted_by(|one, other| one.object.sort_key().cmp(&other.object.sort_key()))
            .collect())
    }

    /// In place of a plan: the input, which is a revision, as a file that has the values of its Secrets.
    pub fn export(&mut self) -> Result<String, Unplanned> {
        let Self { intent, snapshot, .. } = self;
        let Request::Deploy(input, _) = intent.request else { return Ok(String::new()) };
        recall::fill_secrets(intent, snapshot)?;
        Error::check(intent.problems.clone())?;
        let objects = intent.manifests.iter().map(|one| &one.object).filter(|object| intent.request.selects(object));
        Ok(backup::file(objects.map(|object| to_yaml(object.value())), &input.configs))
    }

    /// Freeing thousands of values takes a tenth of a preview's time, and the caller need not wait for that.
    pub fn discard(self) {
        let Self { snapshot, selection, comparisons, .. } = self;
        rayon::spawn(|| drop((snapshot, selection, comparisons)));
    }

    pub fn warnings(&self) -> &[String] {
        &self.intent.warnings
    }
}

/// Whether upgrade hooks run depends on whether anything else changes, so all else is compared first.
fn choose_hooks(
    intent: &Intent<'_>,
    selection: &mut Selection,
    snapshot: &Snapshot,
    comparisons: &mut Vec<Comparison>,
) -> Result<Hooks, Unplanned> {
    let (request, app) = (intent.request, &snapshot.app);
    let Some((_, options)) = request.input() else { return Ok(Hooks::default()) };
    let has_hooks = !selection.hooks.is_empty() && (request.deploy().is_some() || app.is_being_deleted);
    if has_hooks {
        Comparer { options, snapshot, selection, renderer: Renderer::new(request, snapshot) }.compare(comparisons)?;
    }
    let found = comparisons.iter().filter_map(|comparison| comparison.unlabelled.as_ref());
    let changes = comparisons.iter().filter_map(|comparison| comparison.change.as_ref());
    let has_changes = changes.filter(|change| passes_diff_filter(change, options)).any(Change::sends_manifest)
        || selection.leaving.iter().any(|object| !is_version(object))
        || app.release.is_some();
    // What exists already was installed by someone, unless it only holds the rest.
    let is_new = app.record.as_ref().is_none_or(|record| record.uid().is_empty())
        && app.release.is_none()
        && request.deploy().is_some()
        && snapshot
            .live
            .values()
            .chain(found)
            .all(|live| live.is_container() || is_hook(live) || Rules::is_provided(live) || live.has_owners());
    let is_new =
        is_new || (request.deploy().is_some() && app.release.as_ref().is_some_and(|release| !release.is_installed()));
    let is_partial = options.prune.is_none() || selection.hooks.iter().any(|one| !request.selects(&one.object));
    let input = if !has_hooks || request.delete().is_some() { String::new() } else { fingerprint_of(&intent.entries) };
    let occasion = Occasion { request, snapshot, input, has_changes, is_new, is_partial };
    let mut hooks = occasion.plan(if has_hooks { &selection.hooks } else { &[] });
    let runs = std::mem::take(&mut hooks.runs);
    let kept = takeover::lasting_hooks(&runs, selection, request, snapshot)?;
    if !runs.is_empty() || !kept.is_empty() {
        selection.manifests.extend(kept);
        selection.add_runs(runs, request, snapshot);
        comparisons.clear();
    }
    Ok(hooks)
}

/// A warning for each delete hook that the delete will not have.
fn unstored_hooks(request: &Request, selection: &Selection, snapshot: &Snapshot) -> Vec<String> {
    let Some(options) = request.deploy() else { return Vec::new() };
    let is_there_by_then = |hook: &Object| {
        HookRule::of(hook)
            .is_some_and(|rule| !rule.goes_on_success && rule.has_any(&[HookEvent::PreInstall, HookEvent::PostInstall]))
    };
    let warn = |hook: &Object| {
        let cause = match snapshot.app.record.is_some() && options.revision_limit > 0 {
            true => (has_values(hook) && !is_there_by_then(hook)).then_some("a revision holds no Secret's values")?,
            false => "this deploy stores no revision",
        };
        Some(format!("the delete hook {hook} is not stored, and will not run: {cause}"))
    };
    selection.hooks.iter().map(|one| &one.object).filter(|hook| is_delete_hook(hook)).filter_map(warn).collect()
}

impl Plan {
    fn note_what_stays(&mut self, snapshot: &Snapshot, selection: &Selection) {
        let deleted: HashSet<&str> = self.changes.iter().filter_map(Change::deleted).map(Object::uid).collect();
        let staying = snapshot.live.values().map(Object::uid).filter(|uid| !deleted.contains(uid));
        self.staying = staying.map(str::to_owned).collect();

        // A place is dropped from the inventory only if it was searched, and all that was there is seen to go.
        let waits: HashMap<&str, Wait> = self.own_changes().map(|change| (change.object.uid(), change.wait)).collect();
        let remains =
            |object: &&Object| self.app.membership.is_member(object) && waits.get(object.uid()) != Some(&Wait::Gone);
        let written =
            selection.manifests.iter().chain(&selection.hooks).filter(|one| one.is_written()).map(|one| &one.object);
        let mut unseen = self.inventory.clone();
        unseen.0.retain(|kind, _| self.unsearched.iter().any(|gap| gap.kind == *kind && !gap.forbidden));
        self.inventory_after = Inventory::of(snapshot.live.values().filter(remains).chain(written)).merged(&unseen);
    }
}
