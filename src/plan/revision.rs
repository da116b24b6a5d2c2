//! What a revision holds: the whole app's manifests without the values of Secrets, and what its deploy changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::entry::{Address, Entry, fingerprint_of, has_values};
use super::fields::Ownership;
use super::select::Selection;
use super::versioned::version_of;
use super::{Action, Change, Input, Plan, Recall, Snapshot};
use crate::diff::{Diff, Masker};
use crate::error::abridged;
use crate::manifest::{Document, Origin};
use crate::object::json::{entries, fingerprint};
use crate::object::{Object, ObjectId, keys, kinds};
use crate::rules::Rules;
use crate::rules::annotations::KEEP_ORIGINAL;
use crate::rules::hooks::{is_delete_hook, is_hook, key_of};

/// A summary names this many objects.
const NAMED: usize = 4;

/// One change of the revision's deploy. A create has no sides of its own, since its manifest is at hand.
#[derive(Serialize, Deserialize)]
struct Step {
    action: String,
    object: Address,
    sides: Box<RawValue>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Content {
    entries: Vec<Entry>,
    configs: Vec<Value>,
    changes: Vec<Step>,
}

/// What a deploy changed about one object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PastChange {
    /// As [`Action::as_str`] has it.
    pub action: String,
    /// Only its identity is filled in.
    pub object: Object,
    /// With secret values hidden.
    pub diff: Diff,
}

/// What planning knows of the next revision.
#[derive(derive_more::Debug, Default)]
#[debug("Draft")]
pub(crate) struct Draft {
    /// The manifests that the deploy brings about.
    entries: Vec<Entry>,
    configs: Vec<Value>,
    /// Set if the deploy leaves a part of the app alone: the members of that part.
    untouched: Option<Vec<Object>>,
}

/// The name that a member has in its manifest.
fn manifest_id(object: &Object) -> ObjectId {
    version_of(object).map_or_else(|| object.id().clone(), |(id, _)| id)
}

impl Draft {
    /// `unwritten` are the objects whose change a filter has left out.
    pub(super) fn new(
        mut entries: Vec<Entry>,
        input: &Input,
        selection: &Selection,
        unwritten: &[ObjectId],
        is_patch: bool,
        snapshot: &Snapshot,
    ) -> Self {
        let applied: HashSet<&ObjectId> =
            selection.manifests.iter().chain(&selection.hooks).map(|one| one.object.id()).collect();
        let (count, unwritten): (_, HashSet<_>) = (entries.len(), unwritten.iter().collect());
        entries
            .iter_mut()
            .for_each(|entry| entry.version = selection.versions.current.get(&entry.address.id()).copied());
        entries.retain(|entry| {
            Some(entry.live_address().id()).is_some_and(|id| applied.contains(&id) && !unwritten.contains(&id))
        });
        let untouched = (is_patch || entries.len() < count || !selection.excluded.is_empty()).then(|| {
            let covered: HashSet<ObjectId> = entries
                .iter()
                .map(|entry| entry.address.id())
                .chain(selection.leaving.iter().map(|one| one.id().clone()))
                .collect();
            let members = snapshot.live.values().filter(|live| snapshot.app.membership.is_member(live));
            members
                .filter(|live| !covered.contains(live.id()) && !covered.contains(&manifest_id(live)))
                .sorted_by_key(|live| live.id())
                .cloned()
                .collect()
        });
        Self { entries, configs: input.configs.clone(), untouched }
    }

    /// Tells one whole input from another, whatever its order. A part of one has none.
    pub fn fingerprint(&self) -> Option<String> {
        self.untouched
            .is_none()
            .then(|| fingerprint(&format!("{}{}", fingerprint_of(&self.entries), Value::from(self.configs.clone()))))
    }

    pub fn is_partial(&self) -> bool {
        self.untouched.is_some()
    }
}

impl Plan {
    /// The changes that write or delete, as opposed to those that only wait.
    pub(crate) fn writes(&self) -> impl Iterator<Item = &Change> {
        self.own_changes().filter(|change| {
            !matches!(change.action, Action::Await(_) | Action::Skip(_) | Action::Exists) && !change.is_for_failure()
        })
    }

    /// Such as `update deployment/web, create service/web, and 3 more`.
    pub(crate) fn synopsis(&self) -> String {
        let describe = |change: &Change| format!("{} {}", change.action.as_str(), change.object.short_name());
        Some(abridged(self.writes().map(describe), NAMED).join(", "))
            .filter(|text| !text.is_empty())
            .unwrap_or("no changes".into())
    }

    /// The Secrets that lose a value. One whose Namespace goes too has no place for a copy.
    pub(crate) fn overwritten_secrets(&self) -> Vec<&Object> {
        let namespaces =
            self.changes.iter().filter_map(Change::deleted).filter(|object| object.is_namespace()).collect_vec();
        let loses_a_value = |change: &&Change| {
            let kept = change.applied_update().map_or(&Value::Null, |update| &update.after.value()["data"]);
            (change.deleted().is_some() || change.applied_update().is_some())
                && change
                    .live()
                    .is_some_and(|live| entries(&live.value()["data"]).any(|(key, value)| kept[key] != *value))
        };
        let secrets = self
            .own_changes()
            .filter(|change| change.object.is(kinds::SECRET) && !change.is_for_failure())
            .filter(loses_a_value)
            .filter_map(Change::live);
        secrets
            .filter(|secret| {
                secret.value()["type"] != keys::TOKEN_TYPE
                    && !namespaces.iter().any(|namespace| namespace.contains(secret))
            })
            .collect()
    }
}

impl Content {
    /// What the deploy leaves alone comes from the `earlier` revision, and failing that from the live objects, unless those
    /// are what `later_deploys_failed` to finish.
    pub fn of(plan: &Plan, earlier: Option<Self>, later_deploys_failed: bool) -> Self {
        let (mut entries, mut configs) = (plan.draft.entries.clone(), plan.draft.configs.clone());
        if let Some(untouched) = &plan.draft.untouched {
            let untouched = if earlier.is_some() && later_deploys_failed { &[] } else { &untouched[..] };
            let earlier = earlier.unwrap_or_default();
            let mut known: HashSet<ObjectId> = entries.iter().map(|entry| entry.address.id()).collect();
            let leaving: HashSet<&ObjectId> = plan.leaving.iter().map(Object::id).collect();
            entries.extend(
                earlier
                    .entries
                    .into_iter()
                    .filter(|entry| !leaving.contains(&entry.live_address().id()) && known.insert(entry.address.id())),
            );
            // An earlier run of a hook with a generated name is no manifest of its own.
            let mut series = HashSet::new();
            entries.retain(|entry| {
                !entry.may_be_absent
                    || !entry.manifest.contains("generateName")
                    || series.insert(key_of(&entry.object()))
            });
            known.extend(untouched.iter().filter(|live| is_hook(live)).map(|live| live.id().clone()));
            for live in
                untouched.iter().filter(|live| !known.contains(live.id()) && !known.contains(&manifest_id(live)))
            {
                let manifest = Ownership::of(live, live, &plan.rules).clean_manifest();
                entries.push(Entry::of(
                    &Object::new(manifest),
                    !live.has_annotation(KEEP_ORIGINAL) || version_of(live).is_some(),
                ));
            }
            if configs.is_empty() {
                configs = earlier.configs;
            }
        }
        let step = |change: &&Change| {
            let is_new = matches!(&change.action, Action::Create(create) if create.previous_version.is_none());
            let sides = if is_new { [None, None] } else { change.sides(&plan.rules, true) };
            Some(Step {
                action: change.action.as_str().to_owned(),
                object: Address::of(&change.object),
                sides: to_raw_value(&sides).ok()?,
            })
        };
        Self { entries, configs, changes: plan.writes().collect_vec().par_iter().filter_map(step).collect() }
    }

    pub fn to_input(&self, recall: Recall) -> Input {
        let file: Arc<str> = format!("revision {}", recall.number).into();
        let objects: Vec<Value> =
            self.entries.par_iter().map(|entry| serde_json::from_str(&entry.manifest).unwrap_or_default()).collect();
        let documents = objects
            .into_iter()
            .chain(self.configs.clone())
            .map(|value| Document { value, origin: Origin { file: Arc::clone(&file), line: 0 } });
        let versions = self.entries.iter().filter_map(|entry| Some((entry.address.id(), entry.version?))).collect();
        let mut input = Input::from(documents.collect_vec());
        input.recall = Some(Arc::new(Recall { versions, ..recall }));
        input
    }

    /// Only the delete hooks, and the versioned objects that they may refer to. Also returns the Secrets among those
    /// hooks, which cannot be made without their values.
    pub fn delete_hooks(&self, number: u64) -> (Input, Vec<Object>) {
        let wanted = self
            .entries
            .iter()
            .filter(|entry| entry.version.is_some() || (entry.may_be_absent && is_delete_hook(&entry.object())));
        let (secrets, entries): (Vec<Entry>, _) =
            wanted.cloned().partition(|entry| entry.version.is_none() && has_values(&entry.object()));
        let content = Self { entries, configs: self.configs.clone(), changes: Vec::new() };
        (
            content.to_input(Recall { number, is_compared: true, ..Recall::default() }),
            secrets.iter().map(Entry::object).collect(),
        )
    }

    /// For a Helm release, of which only the members' addresses matter.
    pub fn of_objects(objects: &[Object]) -> Self {
        Self { entries: objects.iter().map(|object| Entry::of(object, false)).collect(), ..Self::default() }
    }

    /// The members that are not among `found`, with only their identity filled in.
    pub fn missing<'a>(&self, found: impl Iterator<Item = &'a Object>) -> Vec<Object> {
        let found: HashSet<&ObjectId> = found.map(Object::id).collect();
        let expected = self.entries.iter().filter(|entry| !entry.may_be_absent).map(Entry::live_address);
        expected.filter(|address| !found.contains(&address.id())).map(|address| address.to_object()).collect()
    }

    /// `rules` are the app's present ones, which may mask more than it did then.
    pub fn changes(&self, rules: &Rules, context: Option<usize>) -> Vec<PastChange> {
        let by_id: HashMap<ObjectId, &Entry> =
            self.entries.iter().map(|entry| (entry.live_address().id(), entry)).collect();
        let mut rules = rules.clone();
        self.configs.iter().for_each(|config| _ = rules.add(config));
        let change = |step: &Step| {
            let mut sides: [Option<Value>; 2] = serde_json::from_str(step.sides.get()).unwrap_or_default();
            if step.action == "create" && sides[1].is_none() {
                sides[1] = by_id.get(&step.object.id()).map(|entry| entry.object().value().clone());
            }
            let mut masker = Masker::default();
            for side in sides.iter_mut().flatten() {
                let paths = rules.masked_paths(&Object::new(side.clone()));
                masker.mask(side, &paths);
            }
            PastChange {
                action: step.action.clone(),
                object: step.object.to_object(),
                diff: Diff::between(sides[0].as_ref(), sides[1].as_ref(), context),
            }
        };
        self.changes.par_iter().map(change).collect()
    }
}
