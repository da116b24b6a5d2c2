//! What a revision holds: the whole app's manifests without the values of Secrets, and what its deploy changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::fields::Ownership;
use super::select::Selection;
use super::versioned::version_of;
use super::{Action, Change, Input, Plan, Recall, Snapshot};
use crate::diff::{Diff, Masker, strip_bookkeeping, strip_nested_labels};
use crate::error::abridged;
use crate::manifest::{Document, Origin};
use crate::object::json::{entries, fingerprint, put, take};
use crate::object::{GroupKind, Object, ObjectId, keys, kinds};
use crate::rules::Rules;
use crate::rules::annotations::{EXISTS, KEEP_ORIGINAL, NOOP, VERSIONED};

/// A summary names this many objects.
const NAMED: usize = 4;

/// One manifest, in its namespace and without the app's labels.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    #[serde(flatten)]
    address: Address,
    /// The version that a versioned object got.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<u64>,
    /// Whether the app lacks nothing when this does not exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    may_be_absent: bool,
    /// JSON, as text: that takes a tenth of the memory, and most readers need only the address.
    manifest: Arc<str>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Address {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
}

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
#[derive(Debug, Default)]
pub(crate) struct Draft {
    /// The manifests that the deploy brings about.
    entries: Vec<Entry>,
    configs: Vec<Value>,
    /// Set if the deploy leaves a part of the app alone: the members of that part.
    untouched: Option<Vec<Object>>,
}

impl Address {
    fn of(object: &Object) -> Self {
        let ObjectId { namespace, name, kind } = object.id().clone();
        Self { api_version: object.api_version().to_owned(), kind: kind.kind, namespace, name }
    }

    fn id(&self) -> ObjectId {
        ObjectId::new(GroupKind::of(&self.api_version, &self.kind), &self.namespace, &self.name)
    }

    fn to_object(&self) -> Object {
        let metadata = serde_json::json!({"name": self.name, "namespace": self.namespace});
        Object::new(serde_json::json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata}))
    }
}

impl Entry {
    /// `has_final_name` says that the name of a versioned object holds its version already.
    pub(super) fn of(object: &Object, has_final_name: bool) -> Self {
        let mut object = object.clone();
        if object.is(kinds::SECRET) && object.value()["data"].is_object() {
            let keys: Value = entries(&object.value()["data"]).map(|(key, _)| (key, "")).collect();
            object.edit(|value| put(value, &["data"], keys));
        }
        if has_final_name && object.has_annotation(VERSIONED) {
            object.edit(|value| put(value, &["metadata", "annotations", keys::RESTORE], "{}"));
        }
        Self {
            address: Address::of(&object),
            version: None,
            may_be_absent: may_be_absent(&object),
            manifest: object.value().to_string().into(),
        }
    }

    fn live_address(&self) -> Address {
        let name =
            self.version.map_or(self.address.name.clone(), |number| format!("{}-ver-{number}", self.address.name));
        Address { name, ..self.address.clone() }
    }

    fn object(&self) -> Object {
        Object::new(serde_json::from_str(&self.manifest).unwrap_or_default())
    }
}

pub(super) fn may_be_absent(manifest: &Object) -> bool {
    manifest.has_annotation(EXISTS)
        || manifest.has_annotation(NOOP)
        || (manifest.is(kinds::JOB) && manifest.spec()["ttlSecondsAfterFinished"].is_number())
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
        let applied: HashSet<&ObjectId> = selection.manifests.iter().map(|one| one.object.id()).collect();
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
        let mut parts: Vec<String> = self.entries.par_iter().map(|entry| fingerprint(&entry.manifest)).collect();
        parts.sort();
        self.untouched
            .is_none()
            .then(|| fingerprint(&format!("{}{}", parts.concat(), Value::from(self.configs.clone()))))
    }

    pub fn is_partial(&self) -> bool {
        self.untouched.is_some()
    }
}

impl Plan {
    /// The changes that write or delete, as opposed to those that only wait.
    pub(crate) fn writes(&self) -> impl Iterator<Item = &Change> {
        self.own_changes()
            .filter(|change| !matches!(change.action, Action::Await(_) | Action::Skip(_) | Action::Exists))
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
            .filter(|change| change.object.is(kinds::SECRET))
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
    /// What the deploy leaves alone comes from the `earlier` revision, and failing that from the live objects.
    pub fn of(plan: &Plan, earlier: Option<Self>) -> Self {
        let (mut entries, mut configs) = (plan.draft.entries.clone(), plan.draft.configs.clone());
        if let Some(untouched) = &plan.draft.untouched {
            let earlier = earlier.unwrap_or_default();
            let mut known: HashSet<ObjectId> = entries.iter().map(|entry| entry.address.id()).collect();
            let leaving: HashSet<&ObjectId> = plan.leaving.iter().map(Object::id).collect();
            entries.extend(
                earlier
                    .entries
                    .into_iter()
                    .filter(|entry| !leaving.contains(&entry.live_address().id()) && known.insert(entry.address.id())),
            );
            for live in
                untouched.iter().filter(|live| !known.contains(live.id()) && !known.contains(&manifest_id(live)))
            {
                let mut manifest = Ownership::of(live, live, &plan.rules).declared_manifest();
                take(&mut manifest, &["status"]);
                strip_nested_labels(&mut manifest);
                strip_bookkeeping(&mut manifest);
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
