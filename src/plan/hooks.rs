//! Which hooks run, and in which order.
//!
//! A *round* is one deploy or delete with its hooks, over as many runs as it takes to succeed. Each run of a hook in a
//! round has a token. Its object carries that token, and the record gets it when the hook has succeeded.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

use super::entry::Entry;
use super::{Hook, HookMarks, Kept, Manifest, Request, Round, Snapshot};
use crate::object::json::{put, text};
use crate::object::kinds::{self, Kind};
use crate::object::{Object, keys};
use crate::rules::HookEvent::{
    self, PostDelete, PostInstall, PostRollback, PostUpgrade, PreDelete, PreInstall, PreRollback, PreUpgrade,
};
use crate::rules::UpdateStrategy;
use crate::rules::hooks::{HookRule, is_task, key_of, short};
use crate::rules::marks::{self, is_protected, release_reason};
use crate::setting::NO_HOOKS;
use crate::status::{Readiness, State};

/// Of hooks with one weight and name, these come first. Tasks come last.
const FIRST_KINDS: &[Kind] = &[
    kinds::NAMESPACE,
    kinds::SERVICE_ACCOUNT,
    kinds::SECRET,
    kinds::CONFIG_MAP,
    kinds::CRD,
    kinds::CLUSTER_ROLE,
    kinds::ROLE,
];

#[derive(Debug, Default)]
pub(crate) struct Hooks {
    /// The marks from the start of the run on, and once it has succeeded.
    pub during: HookMarks,
    pub after: HookMarks,
    pub(super) runs: Vec<Manifest>,
    pub(super) skipped: Vec<Kept>,
}

/// A hook of the input.
struct Candidate<'a> {
    one: &'a Manifest,
    rule: HookRule,
    key: String,
    /// Of its manifest, without the values of a Secret.
    fingerprint: String,
    live: Option<&'a Object>,
}

impl Candidate<'_> {
    fn has_other_values(&self) -> bool {
        self.one.object.is(kinds::SECRET)
            && self.live.is_some_and(|live| live.value()["data"] != self.one.object.value()["data"])
    }

    fn has_changed(&self, marks: &HookMarks) -> bool {
        match marks.manifests.get(&self.key) {
            Some(known) => *known != self.fingerprint || self.has_other_values(),
            // It was deployed as an ordinary object, and has run as one.
            None => self.live.is_none(),
        }
    }

    fn rank(&self) -> (i64, &str, bool, usize) {
        let object = &self.one.object;
        let name = object.metadata()["generateName"].as_str().unwrap_or(object.name());
        (
            self.rule.weight,
            name,
            is_task(object),
            FIRST_KINDS.iter().position(|kind| object.is(*kind)).unwrap_or(FIRST_KINDS.len()),
        )
    }
}

/// What a round is planned from.
pub(super) struct Occasion<'a> {
    pub request: &'a Request,
    pub snapshot: &'a Snapshot,
    /// Stands for the whole input.
    pub input: String,
    /// Something other than a hook changes.
    pub has_changes: bool,
    /// The app has no objects yet, and takes none over.
    pub is_new: bool,
    pub is_partial: bool,
}

impl Occasion<'_> {
    pub fn plan(&self, hooks: &[Manifest]) -> Hooks {
        let (app, options) = (&self.snapshot.app, self.request.options());
        let mut marks = HookMarks { installing: app.hooks.installing || self.is_new, ..app.hooks.clone() };
        let mut all = hooks.iter().filter_map(|one| self.candidate(one)).collect_vec();
        // Hooks of different events may have one name, and are remembered as one.
        let twins = all.iter().map(|hook| (hook.key.clone(), hook.fingerprint.clone())).into_group_map();
        all.iter_mut().for_each(|hook| hook.fingerprint = twins[&hook.key].concat());
        if self.request.deploy().is_some() {
            marks.on_delete = (marks.on_delete && self.is_partial)
                || all.iter().any(|hook| hook.rule.has_any(&[PreDelete, PostDelete]));
        }
        // A filter may leave a part of the install for later.
        let is_put_off = |hook: &Candidate<'_>| {
            hook.rule.has_any(&[PreInstall, PostInstall]) && !self.request.selects(&hook.one.object)
        };
        let mut after =
            HookMarks { installing: marks.installing && options.hooks && all.iter().any(is_put_off), ..marks.clone() };
        let is_rollback = self.request.recall().is_some();
        let (mut candidates, mut skipped) = (Vec::new(), Vec::new());
        for hook in all.into_iter().filter(|hook| self.request.selects(&hook.one.object)) {
            let reason = match () {
                () if hook.rule.events.is_empty() => hook.rule.excuse.clone(),
                () if hook.one.restore.is_some() => "it comes from a backup, and has run already".to_owned(),
                () if !options.hooks => format!("{NO_HOOKS} was given"),
                () if is_rollback
                    && hook.live.is_some()
                    && !is_task(&hook.one.object)
                    && hook.has_changed(&marks)
                    && hook.rule.has_any(&[PreUpgrade, PostUpgrade])
                    && !hook.rule.has_any(&[PreRollback, PostRollback]) =>
                {
                    "it has changed since, and stays as it is, because it is no rollback hook".to_owned()
                }
                () => {
                    candidates.push(hook);
                    continue;
                }
            };
            skipped.push(Kept { object: hook.one.object.clone(), reason });
        }
        if !options.hooks {
            return Hooks { during: marks, after, runs: Vec::new(), skipped };
        }
        candidates.sort_by(|one, other| one.rank().cmp(&other.rank()));
        let round = self.round(&marks, &candidates);
        let runs = round.iter().flat_map(|round| self.runs(round, &candidates)).collect_vec();
        if !self.is_partial {
            after.manifests.clear();
        }
        let upgrade_hooks = candidates.iter().filter(|hook| is_for_upgrades(hook));
        after.manifests.extend(upgrade_hooks.map(|hook| (hook.key.clone(), hook.fingerprint.clone())));
        if !runs.is_empty() {
            marks.rounds += u64::from(round != marks.round);
            marks.round = round;
        }
        let rest = marks.round.clone().filter(|_| after.installing).map(|round| {
            let tasks = candidates
                .iter()
                .cartesian_product(round.events)
                .filter(|(hook, event)| hook.rule.events.contains(event));
            Round { done: &round.done | &tasks.map(|(hook, event)| round.token_of(event, hook)).collect(), ..round }
        });
        Hooks { after: HookMarks { round: rest, rounds: marks.rounds, ..after }, during: marks, runs, skipped }
    }

    fn candidate<'a>(&'a self, one: &'a Manifest) -> Option<Candidate<'a>> {
        let (key, live) = (key_of(&one.object), &self.snapshot.live);
        let generated = || {
            live.values()
                .filter(|live| live.kind() == one.object.kind() && key_of(live) == key)
                .max_by_key(|live| live.created())
        };
        let live =
            if one.object.metadata()["generateName"].is_string() { generated() } else { live.get(one.object.id()) };
        let mut manifest = one.object.clone();
        manifest.edit(crate::diff::strip_bookkeeping);
        Some(Candidate {
            one,
            rule: HookRule::of(&one.object)?,
            fingerprint: short(&Entry::of(&manifest, false).manifest),
            key,
            live,
        })
    }

    /// The round that an earlier run left, a new one, or none if there is no cause for one.
    fn round(&self, marks: &HookMarks, hooks: &[Candidate<'_>]) -> Option<Round> {
        let open = marks.round.as_ref();
        let is_past_pre_install =
            open.is_some_and(|open| open.events[0] != PreInstall || open.done.contains(&open.token(PreInstall, "")));
        let events = match self.request {
            Request::Delete(_) => [PreDelete, PostDelete],
            _ if self.request.recall().is_some() => [PreRollback, PostRollback],
            // The manifests may have changed since, and then a migration has to run for the new ones.
            _ if marks.installing => [if is_past_pre_install { PreUpgrade } else { PreInstall }, PostInstall],
            _ => [PreUpgrade, PostUpgrade],
        };
        let id = short(&format!("{}/{}/{}", marks.rounds, self.input, events[0].as_str()));
        let mut round = Round { id, input: self.input.clone(), events, done: BTreeSet::new() };
        match open {
            Some(open) if open.input == self.input && open.events[1] == events[1] => Some(open.clone()),
            Some(open) if open.events == events && events[0] == PreInstall => {
                Some(Round { input: round.input, ..open.clone() })
            }
            Some(_) => Some(round),
            None if self.has_changes || marks.installing || self.request.delete().is_some() => Some(round),
            None if events[0] == PreRollback => None,
            None => {
                let changed =
                    hooks.iter().filter(|hook| is_for_upgrades(hook) && hook.has_changed(marks)).collect_vec();
                // Only the tasks that have changed run, unless something has that any of them may use.
                if changed.iter().all(|hook| is_task(&hook.one.object)) {
                    let others = hooks
                        .iter()
                        .filter(|hook| is_task(&hook.one.object) && changed.iter().all(|other| other.key != hook.key));
                    let idle = round
                        .all_events()
                        .into_iter()
                        .filter(|event| changed.iter().all(|hook| !hook.rule.events.contains(event)));
                    let tokens =
                        others.cartesian_product(round.all_events()).map(|(hook, event)| round.token_of(event, hook));
                    round.done = tokens
                        .chain(idle.filter(|event| *event != HookEvent::SyncFail).map(|event| round.token(event, "")))
                        .collect();
                }
                (!changed.is_empty()).then_some(round)
            }
        }
    }

    fn runs(&self, round: &Round, hooks: &[Candidate<'_>]) -> Vec<Manifest> {
        let (is_delete, consent) = (self.request.delete().is_some(), self.request.options().consent);
        let (mut runs, mut made): (Vec<Manifest>, HashSet<&str>) = (Vec::new(), HashSet::new());
        for (event, hook) in round
            .all_events()
            .into_iter()
            .cartesian_product(hooks)
            .filter(|(event, hook)| hook.rule.events.contains(event))
        {
            let (object, token, event_token) = (&hook.one.object, round.token_of(event, hook), round.token(event, ""));
            let is_event_done = round.done.contains(&event_token);
            let is_sound = |live: &&Object| {
                !live.is_terminating() && Readiness::of_hook(live, &self.snapshot.app.rules).state != State::Failed
            };
            let started = hook.live.filter(|live| live.annotation(keys::HOOK_RUN) == Some(&token)).filter(is_sound);
            let started = started.filter(|_| is_event_done || !hook.has_other_values());
            // No policy deletes what holds other objects, and data only goes with consent.
            let is_lasting = object.is_container()
                || is_protected(object)
                || (object.is_any(kinds::STORAGE) && !consent.volumes && !is_delete);
            let is_last = !(event == PreDelete && hook.rule.events.contains(&PostDelete));
            let goes_on_success = if is_delete {
                started.is_none() && (is_last || hook.rule.goes_on_success)
            } else {
                hook.rule.goes_on_success && !is_lasting
            };
            let release = self.snapshot.app.release.as_ref().filter(|_| [PreInstall, PostInstall].contains(&event));
            let is_done =
                is_event_done || round.done.contains(&token) || release.is_some_and(|release| release.has_run(object));
            let has_mark = || {
                hook.live
                    .into_iter()
                    .chain([object])
                    .any(|one| matches!(release_reason(one, marks::Occasion::Delete), Ok(Some(_))))
            };
            let stays_as_it_is = || is_lasting || object.is_any(kinds::STORAGE) || (!is_task(object) && has_mark());
            let needs_nothing = match started {
                Some(_) => is_done && !goes_on_success,
                // A delete takes such an object in its turn.
                None => is_done || (is_delete && hook.live.is_some() && stays_as_it_is()),
            };
            let is_idle = event == HookEvent::SyncFail && !self.has_changes && runs.is_empty();
            if needs_nothing || is_idle {
                continue;
            }
            let (position, is_repeat) = (runs.len(), !made.insert(&hook.key));
            let mut one = hook.one.clone();
            one.object.edit(|value| {
                put(value, &["metadata", "annotations", keys::HOOK_RUN], token.as_str());
                started.iter().for_each(|live| put(value, &["metadata", "name"], text(&live.metadata()["name"])));
            });
            let replaces = !is_lasting && (hook.rule.goes_before_creation || is_task(object) || is_delete);
            one.directives.update = (replaces || is_task(object)).then_some(UpdateStrategy::AlwaysReplace);
            let goes_on_failure = hook.rule.goes_on_failure && !is_lasting;
            one.hook = Some(Hook {
                event,
                position,
                goes_on_success,
                goes_on_failure,
                token,
                event_token,
                is_repeat,
                is_under_way: started.is_some(),
            });
            runs.push(one);
        }
        runs
    }
}

fn is_for_upgrades(hook: &Candidate<'_>) -> bool {
    hook.rule.has_any(&[PreUpgrade, PostUpgrade, HookEvent::Sync])
}

impl Round {
    /// The round of a release's delete, which has nothing but these tokens to remember it by.
    pub fn of_release(id: &str, done: BTreeSet<String>) -> Self {
        Self { id: id.to_owned(), input: String::new(), events: [PreDelete, PostDelete], done }
    }

    fn all_events(&self) -> Vec<HookEvent> {
        let [before, after] = self.events;
        if before == PreDelete {
            vec![before, after]
        } else {
            vec![before, HookEvent::Sync, after, HookEvent::SyncFail]
        }
    }

    fn token(&self, event: HookEvent, hook: &str) -> String {
        short(&format!("{}/{}/{hook}", self.id, event.as_str()))
    }

    fn token_of(&self, event: HookEvent, hook: &Candidate<'_>) -> String {
        self.token(event, &format!("{}/{}", hook.key, hook.fingerprint))
    }
}
