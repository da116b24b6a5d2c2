//! The app's record: kapp's ConfigMap, with appctl's own state in its annotations.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AppChange, LastError, LastOperation, OperationState, Store, Verb};
use crate::error::Error;
use crate::object::json::{fingerprint, text};
use crate::object::{Catalog, GroupKind, Inventory, Object, ObjectId, Resource, Selector, keys, kinds};
use crate::plan::{Approval, HookMarks, Membership};
use crate::rules::Rules;
use crate::rules::annotations::PROTECT;
use crate::rules::marks::is_protected;

pub(crate) const SUFFIX: &str = ".apps.k14s.io";
pub(super) const LOCK: &str = "appctl/lock";
pub(super) const HISTORY_BY_LABEL: &str = "kapp.k14s.io/app-changes-use-app-label";
const LONG_NAME: &str = "kapp.k14s.io/is-configmap-migrated";
const STATE: &str = "appctl/state";
const RULES: &str = "appctl/rules";
pub(super) const DEPLOYED: &str = "appctl/deployed";
const FORMAT: u32 = 1;
const CLUSTER_SCOPE: &str = "(cluster)";
/// The record keeps this many characters of an error.
const ERROR_LENGTH: usize = 1000;

pub(crate) fn config_maps() -> Arc<Resource> {
    Resource::core(kinds::CONFIG_MAP, "configmaps")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    pub label_key: String,
    pub label_value: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub last_change_name: String,
    #[serde(default)]
    pub last_change: AppChange,
    #[serde(default, rename = "usedGVs", skip_serializing_if = "Option::is_none")]
    used_versions: Option<Vec<GroupVersion>>,
    #[serde(default, rename = "usedGKs", skip_serializing_if = "Option::is_none")]
    used_kinds: Option<Vec<GroupKind>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GroupVersion {
    group: String,
    version: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct State {
    format: u32,
    /// The fingerprint of the `spec` that was written with this state. Another one means that kapp has written since.
    spec: String,
    made_by_kapp: bool,
    inventory: Vec<Placed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operation: Option<LastOperation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    renaming_to: Option<String>,
    #[serde(rename = "departing", skip_serializing_if = "Vec::is_empty")]
    deleted_owners: Vec<String>,
    /// The UID of the record that it was written to. Another one means a copy.
    #[serde(skip_serializing_if = "String::is_empty")]
    uid: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    shares_label: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<Approval>,
    revisions: RevisionMarks,
    #[serde(skip_serializing_if = "is_default")]
    hooks: HookMarks,
    #[serde(skip_serializing_if = "Option::is_none")]
    release_namespace: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    taking_over: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// What the record says about the revisions. Whoever deploys can write this, with or without a right to Secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RevisionMarks {
    /// The revision that the last change deployed, whatever came of it. `None` if that change kept none.
    pub current: Option<u64>,
    /// The last one that succeeded.
    pub successful: Option<u64>,
    /// The target of a rollback that has yet to succeed.
    pub returning_to: Option<u64>,
    /// The newest revision that was followed by a change which kept none.
    pub outdated: Option<u64>,
    /// The oldest revision whose Secrets' values are known.
    pub values_from: u64,
    /// Where copies of values may be.
    pub namespaces: BTreeSet<String>,
}

/// Kinds that are in the same namespaces.
#[derive(Serialize, Deserialize)]
struct Placed {
    kinds: Vec<GroupKind>,
    namespaces: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub id: ObjectId,
    /// As last read or written. `None` until it is first written.
    pub stored: Option<Object>,
    /// The labels that the next write sets. Others stay as they are.
    pub labels: BTreeMap<String, String>,
    /// It has `appctl/protect`, which a rename carries over.
    pub is_protected: bool,
    pub spec: Spec,
    pub inventory: Inventory,
    /// No member lies outside the inventory.
    pub inventory_is_complete: bool,
    pub made_by_kapp: bool,
    pub operation: Option<LastOperation>,
    /// When a deploy last ran, with or without changes.
    pub deployed: Option<Timestamp>,
    /// The `Config` documents that the last deploy left for delete.
    pub configs: Vec<Value>,
    /// The `namespace/name` that an unfinished rename was moving the app to.
    pub renaming_to: Option<String>,
    /// The owners of the unlabelled dependents that an unfinished delete may have left.
    pub deleted_owners: Vec<String>,
    /// Someone other than appctl wrote its state, so it is a copy or an old export.
    pub is_restored: bool,
    /// Another record has been seen to name the same label.
    pub shares_label: bool,
    pub approval: Option<Approval>,
    pub revisions: RevisionMarks,
    pub hooks: HookMarks,
    /// Where the records of a Helm release are that the app has taken over.
    pub release_namespace: Option<String>,
    /// The name of that release, until the takeover has succeeded.
    pub taking_over: Option<String>,
}

impl Record {
    pub fn new(app: &Store, label_value: String) -> Self {
        Self {
            id: ObjectId::new(kinds::CONFIG_MAP, &app.namespace, &format!("{}{SUFFIX}", app.name)),
            labels: BTreeMap::from([(keys::IS_APP.to_owned(), String::new())]),
            spec: Spec { label_key: keys::APP.to_owned(), label_value, ..Spec::default() },
            inventory_is_complete: true,
            ..Self::default()
        }
    }

    pub fn parse(stored: Object) -> Result<Self, Error> {
        let damaged = |part: &str, error: &dyn std::fmt::Display| {
            Error::Record(format!(
                "The app record {stored} has a damaged {part} ({error}): repair it, or delete it and run the command again"
            ))
        };
        let spec_text = text(&stored.value()["data"]["spec"]);
        let spec: Spec = serde_json::from_str(spec_text).map_err(|error| damaged("data.spec", &error))?;
        let is_label = format!("{}={}", spec.label_key, spec.label_value)
            .parse::<Selector>()
            .is_ok_and(|selector| selector.as_pair().is_some());
        if !is_label || spec.label_value.is_empty() {
            return Err(damaged("data.spec", &"labelKey and labelValue are not a label"));
        }
        let annotation = |key: &str| {
            stored.annotation(key).map(serde_json::from_str::<Value>).transpose().map_err(|error| damaged(key, &error))
        };
        let state = annotation(STATE)?;
        if let Some(format) =
            state.as_ref().and_then(|state| state["format"].as_u64()).filter(|format| *format > FORMAT.into())
        {
            return Err(Error::Record(format!(
                "The app record {stored} has format {format}, from a newer appctl: upgrade appctl"
            )));
        }
        let state: Option<State> =
            state.map(serde_json::from_value).transpose().map_err(|error| damaged(STATE, &error))?;
        let made_by_kapp = state.as_ref().is_none_or(|state| state.made_by_kapp);
        let is_restored = state.as_ref().is_some_and(|state| {
            ![stored.uid(), ""].contains(&&*state.uid)
                || stored.managers_of(&["metadata", "annotations", STATE]).all(|manager| manager != keys::FIELD_MANAGER)
        });
        let state = state.unwrap_or_default();
        let is_current = state.spec == fingerprint(spec_text);

        let mut inventory = Inventory::default();
        for Placed { kinds, namespaces } in &state.inventory {
            kinds.iter().cartesian_product(namespaces).for_each(|(kind, namespace)| inventory.add(kind, namespace));
        }
        if !is_current {
            let namespaces = spec.last_change.namespaces.iter().flatten().filter(|name| *name != CLUSTER_SCOPE);
            let namespaces: Vec<&str> = namespaces.map(String::as_str).chain([stored.namespace()]).collect();
            let places = spec.used_kinds.iter().flatten().cartesian_product(namespaces);
            places.for_each(|(kind, namespace)| inventory.add(kind, namespace));
        }
        // kapp and earlier releases note only their last change.
        let change = Some(&spec.last_change).filter(|change| change.description != "delete");
        let noted = stored.annotation(DEPLOYED).and_then(|time| time.parse().ok());
        let deployed = noted.max(change.and_then(|change| change.started_at)).or(stored.created());
        Ok(Self {
            deployed,
            id: stored.id().clone(),
            labels: BTreeMap::new(),
            is_protected: is_protected(&stored),
            configs: annotation(RULES)?.and_then(|configs| serde_json::from_value(configs).ok()).unwrap_or_default(),
            operation: state.operation.filter(|_| is_current),
            renaming_to: state.renaming_to,
            deleted_owners: state.deleted_owners,
            shares_label: state.shares_label,
            release_namespace: state.release_namespace,
            taking_over: state.taking_over,
            hooks: HookMarks { installing: state.hooks.installing && is_current, ..state.hooks },
            approval: state.approval.filter(|_| is_current && !is_restored),
            revisions: match is_current && !is_restored {
                true => state.revisions,
                false => RevisionMarks { current: None, returning_to: None, ..state.revisions },
            },
            is_restored,
            inventory_is_complete: is_current && !is_restored,
            stored: Some(stored),
            spec,
            inventory,
            made_by_kapp,
        })
    }

    /// The label value that a record claims, in whatever format the rest of it is.
    pub fn label_value_of(stored: &Object) -> Option<String> {
        Some(
            serde_json::from_str::<Value>(text(&stored.value()["data"]["spec"])).ok()?["labelValue"]
                .as_str()?
                .to_owned(),
        )
    }

    pub fn app_name(&self) -> &str {
        self.id.name.trim_suffix(SUFFIX)
    }

    pub fn lock(&self) -> Option<&str> {
        self.stored.as_ref()?.annotation(LOCK)
    }

    /// What only a run changes. Anyone may label or annotate a record, and that is no conflict.
    pub fn run_state(stored: &Object) -> (&str, &Value, [Option<&str>; 3]) {
        (stored.uid(), &stored.value()["data"]["spec"], [STATE, RULES, LOCK].map(|key| stored.annotation(key)))
    }

    pub fn membership(&self, app: &Store) -> Membership {
        Membership::new(Selector::equal(&self.spec.label_key, &self.spec.label_value), app.digest())
    }

    pub fn rules(&self) -> Result<Rules, Error> {
        let mut rules = Rules::built_in();
        let damaged = |error| {
            Error::Record(format!(
                "The annotation {RULES} on the app record {} is damaged ({error}): remove it",
                self.id.name
            ))
        };
        self.configs.iter().try_for_each(|config| rules.add(config)).map_err(damaged)?;
        Ok(rules)
    }

    /// Notes that a run begins. With a description, it is also a new change in kapp's terms.
    pub fn begin(&mut self, verb: Verb, total: usize, description: Option<String>) {
        self.operation = Some(LastOperation { verb, state: OperationState::Processing, done: 0, total, error: None });
        self.deployed = if verb == Verb::Deploy { Some(Timestamp::now()) } else { self.deployed };
        if let Some(description) = description {
            let namespaces = self.spec.last_change.namespaces.take();
            self.spec.last_change =
                AppChange { started_at: Some(Timestamp::now()), description, namespaces, ..AppChange::default() };
        }
    }

    /// Notes how the run ended.
    pub fn conclude(&mut self, done: usize, error: Option<&Error>) {
        let change = &mut self.spec.last_change;
        if change.successful != Some(true) || error.is_some() {
            (change.finished_at, change.successful) = (Some(Timestamp::now()), Some(error.is_none()));
        }
        if let Some(operation) = &mut self.operation {
            operation.done = done;
            operation.state = if error.is_none() { OperationState::Succeeded } else { OperationState::Failed };
            operation.error = error.map(|error| LastError {
                code: error.code(),
                message: error.summary().chars().take(ERROR_LENGTH).collect(),
            });
        }
    }

    /// Sets the inventory, and kapp's own lists with it.
    pub fn set_inventory(&mut self, inventory: Inventory, catalog: &Catalog) {
        let versions = inventory.kinds().filter_map(|kind| catalog.preferred(kind));
        let versions = versions
            .map(|resource| GroupVersion { group: resource.kind.group.clone(), version: resource.version.clone() });
        self.spec.used_versions =
            Some(versions.sorted_by_key(|entry| format!("{}{}", entry.group, entry.version)).dedup().collect());
        self.spec.used_kinds =
            Some(inventory.kinds().cloned().sorted_by_key(|entry| format!("{}{}", entry.group, entry.kind)).collect());
        let namespaces = inventory.0.iter().flat_map(|(kind, namespaces)| {
            namespaces.iter().filter(|name| name.is_empty() || !kind.is(kinds::NAMESPACE))
        });
        let namespaces = namespaces.map(|name| if name.is_empty() { CLUSTER_SCOPE } else { name }).sorted().dedup();
        self.spec.last_change.namespaces = Some(namespaces.map(str::to_owned).collect());
        (self.inventory, self.inventory_is_complete) = (inventory, true);
    }

    pub fn to_object(&self, lock: Option<String>) -> Object {
        let mut config_map = Value::Null;
        json_patch::merge(&mut config_map, &self.to_patch(lock));
        Object::new(config_map)
    }

    /// The ConfigMap, as a merge patch: what is null is to be removed.
    pub fn to_patch(&self, lock: Option<String>) -> Value {
        let spec = serde_json::to_string(&self.spec).unwrap_or_default();
        let by_namespaces =
            self.inventory.0.iter().map(|(kind, namespaces)| (namespaces.clone(), kind.clone())).into_group_map();
        let inventory = by_namespaces.into_iter().sorted().map(|(namespaces, kinds)| Placed { kinds, namespaces });
        let state = State {
            format: FORMAT,
            spec: if self.inventory_is_complete { fingerprint(&spec) } else { String::new() },
            made_by_kapp: self.made_by_kapp,
            inventory: inventory.collect(),
            operation: self.operation.clone(),
            renaming_to: self.renaming_to.clone(),
            deleted_owners: self.deleted_owners.clone(),
            uid: self.stored.as_ref().map_or("", Object::uid).to_owned(),
            shares_label: self.shares_label,
            approval: self.approval.clone(),
            revisions: self.revisions.clone(),
            hooks: self.hooks.clone(),
            release_namespace: self.release_namespace.clone(),
            taking_over: self.taking_over.clone(),
        };
        let configs = (!self.configs.is_empty()).then(|| json!(self.configs).to_string());
        let mut annotations = json!({STATE: serde_json::to_string(&state).unwrap_or_default(), RULES: configs, LOCK: lock, DEPLOYED: self.deployed});
        if self.stored.is_none() {
            annotations[HISTORY_BY_LABEL] = json!("");
            annotations[PROTECT] = json!(self.is_protected.then_some("true"));
            annotations[LONG_NAME] = json!(self.id.name.ends_with(SUFFIX).then_some(""));
        }
        let metadata = json!({"name": self.id.name, "namespace": self.id.namespace, "labels": self.labels, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"spec": spec}})
    }
}
