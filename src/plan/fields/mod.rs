//! What server-side apply would do, worked out from `managedFields`.

mod by_hand;
mod drift;
mod predict;
mod removals;
mod set;
mod unchanged;

use std::sync::OnceLock;

use serde_json::{Value, json};

pub(super) use self::by_hand::fingerprints;
pub use self::drift::{Drift, DriftKind};
use super::dependents::is_controller;
use super::normalise::normalise;
use crate::diff::{strip_bookkeeping, strip_nested_labels, visible};
use crate::object::json::{entries, put, take};
use crate::object::{FieldManager, Object, keys, kinds};
use crate::rules::{Location, Rules, marks};

/// Who owns which fields of a live object, with regard to a manifest for it.
pub(crate) struct Ownership<'a> {
    live: &'a Object,
    desired: &'a Object,
    /// The fields that the last deploy declared, whichever tool ran it.
    declared: Value,
    /// The API version in which `declared` is written.
    declared_version: &'a str,
    /// The entries of the tool that appctl takes over from.
    predecessors: Vec<&'a FieldManager>,
    /// What another app applied to a Namespace that this one borrows.
    lender: Option<&'a FieldManager>,
    /// What rebase rules remove from the live object.
    removals: Vec<Location>,
    /// What the manifest makes invalid.
    dropped: Vec<Location>,
    /// Where rules allow others to change what they like.
    tolerated: Vec<Location>,
    /// What people have added goes too.
    reverts_drift: bool,
    // These take a pass over the whole object, so each is worked out once, and only if it is needed.
    same_input: OnceLock<bool>,
    others_fields: OnceLock<Value>,
    applied: OnceLock<Value>,
}

impl<'a> Ownership<'a> {
    pub fn of(live: &'a Object, desired: &'a Object, rules: &Rules) -> Self {
        let is_borrowed = desired.has_annotation(keys::BORROWED);
        let applied = live.managers().iter().find(|entry| is_ours(entry));
        let (ours, lender) =
            if is_borrowed && !live.has_annotation(keys::BORROWED) { (None, applied) } else { (applied, None) };
        let mut ownership = Self {
            live,
            desired,
            declared: ours.map_or_default(FieldManager::fields),
            declared_version: ours.map_or(desired.api_version(), |entry| &entry.api_version),
            predecessors: Vec::new(),
            lender,
            dropped: Vec::new(),
            tolerated: rules
                .excluded_paths(live)
                .chain(rules.drift_tolerant_paths(live))
                .flat_map(|path| path.locate(live.value()))
                .collect(),
            reverts_drift: rules.reverts_drift,
            removals: removals::by_rule(live, desired, rules),
            same_input: OnceLock::new(),
            others_fields: OnceLock::new(),
            applied: OnceLock::new(),
        };
        // What appctl's own patches came to own would otherwise outlive its removal from the manifest.
        ownership
            .predecessors
            .extend(live.managers().iter().filter(|entry| entry.manager == keys::FIELD_MANAGER && !is_ours(entry)));
        for entry in live.managers().iter().filter(|entry| entry.manager == keys::PLAIN_MANAGER) {
            ownership.take_over(entry, &declared_without_copy(entry.fields(), entry, live));
        }
        if ownership.declared.is_null() {
            ownership.declared =
                live.annotation(keys::DECLARED).and_then(|set| serde_json::from_str(set).ok()).unwrap_or_default();
        }
        // Once appctl has applied, what kubectl or Helm add is someone else's. Only kapp deploys the app anew.
        // A borrowed Namespace is not taken over, so it keeps all that it had.
        let has_written = ours.is_some() || live.managers().iter().any(|entry| entry.manager == keys::PLAIN_MANAGER);
        if !is_borrowed && (!has_written || live.has_annotation(keys::KAPP_ORIGINAL)) {
            for entry in live.managers().iter().filter(|entry| !is_ours(entry) && entry.subresource.is_empty()) {
                ownership.inherit_from(entry, has_written, rules);
            }
        }
        ownership
    }

    fn inherit_from(&mut self, entry: &'a FieldManager, only_kapp: bool, rules: &Rules) {
        let fields = entry.fields();
        let wrote = |annotation: &&str| fields["f:metadata"]["f:annotations"].get(format!("f:{annotation}")).is_some();
        let copies: &[&str] =
            if only_kapp { &[keys::KAPP_ORIGINAL] } else { &[keys::KAPP_ORIGINAL, keys::KUBECTL_ORIGINAL] };
        let copy = copies.iter().copied().find(wrote).and_then(|annotation| self.manifest_copy(annotation, rules));
        let is_deploy_tool = ["helm", "kubectl", "kubectl-create"].contains(&entry.manager.as_str())
            || wrote(&keys::IDENTITY)
            || wrote(&keys::RELEASE_NAME);
        let is_adopted = !wrote(&keys::IDENTITY) && !wrote(&keys::KAPP_ORIGINAL);
        let mut declared = if let Some(copy) = &copy {
            self.same_input = (visible(copy, rules) == visible(self.desired, rules)).into();
            set::restrict(&fields, copy.value())
        } else if only_kapp || !is_deploy_tool {
            return;
        } else {
            declared_without_copy(fields, entry, self.live)
        };
        // A manifest that merely lacks another tool's mark does not mean to lift it.
        for mark in marks::keys().filter(|_| is_adopted) {
            take(&mut declared, &["f:metadata", "f:annotations", &format!("f:{mark}")]);
        }
        self.take_over(entry, &declared);
    }

    fn take_over(&mut self, entry: &'a FieldManager, declared: &Value) {
        json_patch::merge(&mut self.declared, declared);
        self.declared_version = &entry.api_version;
        self.predecessors.push(entry);
    }

    fn manifest_copy(&self, annotation: &str, rules: &Rules) -> Option<Object> {
        let mut copy = Object::new(serde_json::from_str(self.live.annotation(annotation)?).ok()?);
        normalise(&mut copy, rules).ok().map(|()| copy)
    }

    fn others(&self) -> impl Iterator<Item = &'a FieldManager> {
        let is_predecessor = |entry: &FieldManager| self.predecessors.iter().any(|other| std::ptr::eq(*other, entry));
        self.live.managers().iter().filter(move |entry| !is_ours(entry) && !is_predecessor(entry)).chain(self.lender)
    }

    /// Whether the last deploy applied this very manifest.
    pub fn same_input(&self) -> bool {
        let is_next = |last: &str| {
            self.desired
                .annotation(keys::APPLIED)
                .map_or_else(|| last == self.desired.fingerprint(), |next| last == next)
        };
        *self.same_input.get_or_init(|| self.live.annotation(keys::APPLIED).is_some_and(is_next))
    }

    /// The fields that the last deploy declared.
    pub fn declared(&self) -> &Value {
        &self.declared
    }

    /// The `managedFields` in which appctl owns what was declared, and everyone else keeps theirs.
    pub fn entries(&self) -> Vec<Value> {
        let ours = json!({
            "manager": keys::FIELD_MANAGER,
            "operation": "Apply",
            "apiVersion": self.declared_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": if self.declared.is_null() { json!({}) } else { self.declared.clone() },
        });
        let renamed = |entry: &FieldManager| match is_ours(entry) {
            true => {
                json!(FieldManager { manager: "appctl-earlier".into(), operation: "Update".into(), ..entry.clone() })
            }
            false => json!(entry),
        };
        self.others().map(renamed).chain([ours]).collect()
    }

    /// Whether applying would change nothing but bookkeeping. `false` means only that this is not certain.
    pub fn proves_unchanged(&self) -> bool {
        let is_built_in = !self.desired.kind().is_custom();
        let has_operator =
            !is_built_in && self.others().any(|entry| entry.subresource.is_empty() && is_controller(entry));
        let proof = unchanged::Proof { same_input: &|| self.same_input(), is_built_in, has_operator };
        self.removals.is_empty()
            && !self.has_additions_to_revert()
            && self.hand_edits().is_none_or(|edits| !edits.removes_from(self.live.value()))
            && self.declared_version == self.desired.api_version()
            && self.live.api_version() == self.desired.api_version()
            && proof.object_holds(self.desired.value(), self.live.value(), &self.declared)
    }

    /// The live object after the write, as far as that can be told without the server.
    pub fn predict(&self) -> Object {
        Object::new(self.cleared())
    }

    /// What a plain update sends in place of the preparation and the apply. With `renews_managers`, they all name the
    /// manifest's version from then on.
    pub fn replacement(&self, renews_managers: bool) -> Object {
        let mut value = self.cleared();
        if renews_managers {
            let renewed = |entry: &FieldManager| {
                json!(FieldManager { api_version: self.desired.api_version().into(), ..entry.clone() })
            };
            put(
                &mut value,
                &["metadata", "managedFields"],
                self.live.managers().iter().map(renewed).collect::<Value>(),
            );
        }
        for (section, key) in self.outdated_keys() {
            take(&mut value, &["metadata", section, key]);
        }
        Object::new(value)
    }

    /// The labels and annotations that are no longer true once appctl has written.
    fn outdated_keys(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let takes_over = !self.predecessors.is_empty() || self.live.is(kinds::SECRET);
        let copies =
            keys::COPIES.iter().filter(move |_| takes_over).chain([&keys::DECLARED]).map(|key| ("annotations", *key));
        let all = [("labels", keys::ORPHANED), ("labels", keys::ORPHANED_BY)].into_iter().chain(copies);
        all.filter(|(section, key)| self.live.metadata()[section].get(key).is_some())
    }

    /// Also removes these places of the predicted object.
    pub fn dropping(mut self, places: &[Location]) -> Self {
        self.dropped = places.to_vec();
        self
    }

    /// What the manifest does not declare at the `paths` that the server objects to, or failing that beside them.
    pub fn suspects(&self, paths: &[String]) -> Vec<Location> {
        if paths.is_empty() {
            Vec::new()
        } else {
            removals::undeclared_near(paths, self.predict().value(), self.desired.value())
        }
    }

    /// Whether the manifest has come to declare what a person set, which only a write can make known to later deploys.
    pub fn has_unclaimed_edits(&self) -> bool {
        self.hand_edits().is_some_and(|edits| edits.are_unclaimed())
    }

    fn hand_edits(&self) -> Option<by_hand::Edits<'_>> {
        by_hand::Edits::of(self.live, self.desired, self.others(), &self.declared)
    }

    fn others_fields(&self) -> &Value {
        self.others_fields.get_or_init(|| set::union(self.others().map(FieldManager::fields)))
    }

    fn applied(&self) -> &Value {
        self.applied.get_or_init(|| {
            let all = set::union(self.live.managers().iter().map(FieldManager::fields));
            let sets = predict::Sets { declared: &self.declared, others: self.others_fields(), all: &all };
            predict::apply(self.desired, self.live.value(), sets, self.same_input())
        })
    }

    pub fn has_additions_to_revert(&self) -> bool {
        self.reverts_drift && !self.additions().is_empty()
    }

    fn cleared(&self) -> Value {
        let mut result = self.without_dropped();
        if self.reverts_drift {
            self.added_to(&result).iter().rev().for_each(|(place, _)| place.remove(&mut result));
        }
        result
    }

    fn without_dropped(&self) -> Value {
        let mut result = self.applied().clone();
        self.removals.iter().rev().for_each(|place| place.remove(&mut result));
        self.hand_edits().iter().for_each(|edits| edits.remove_dropped(&mut result));
        removals::clear_contradictions(&mut result, self.live, self.desired, self.others_fields());
        self.dropped.iter().rev().for_each(|place| place.remove(&mut result));
        result
    }

    /// The merge patch that has to precede the apply, if any. It passes the old tool's fields to appctl,
    /// and removes what an apply cannot.
    pub fn preparation(&self) -> Option<Value> {
        let cleared = self.cleared();
        // The removal alone could leave an invalid object, or restart Pods twice, so the patch makes the whole change.
        // An apply also prunes nothing that was declared in a version that is gone, and turns a map that it empties into null.
        let is_enough = cleared == *self.applied()
            && self.declared_version == self.desired.api_version()
            && !(self.desired.kind().is_custom()
                && removals::empties_a_collection(self.desired.value(), self.live.value(), &cleared));
        let mut patch = if is_enough || cleared == *self.live.value() {
            Value::Null
        } else {
            removals::merge_patch(self.live.value(), &cleared)
        };
        self.outdated_keys().for_each(|(section, key)| put(&mut patch, &["metadata", section, key], Value::Null));
        if !self.predecessors.is_empty() || self.lender.is_some() {
            // The old tool's other fields are defaults. Left in its name, they would keep a dropped parent alive.
            put(&mut patch, &["metadata", "managedFields"], self.entries());
        }
        (!patch.is_null()).then_some(patch)
    }

    /// The declared manifest, without what deploy tools have added to it.
    pub fn clean_manifest(&self) -> Value {
        let mut manifest = self.declared_manifest();
        take(&mut manifest, &["status"]);
        strip_nested_labels(&mut manifest);
        strip_bookkeeping(&mut manifest);
        manifest
    }

    /// The manifest that the live object was last deployed from, as far as its fields tell.
    pub fn declared_manifest(&self) -> Value {
        let live = self.live.value();
        let mut manifest = set::project(&self.declared, live);
        for path in [&["apiVersion"][..], &["kind"], &["type"], &["metadata", "name"], &["metadata", "namespace"]] {
            let value = path.iter().fold(live, |value, key| &value[key]);
            value.as_str().into_iter().for_each(|value| put(&mut manifest, path, value));
        }
        manifest
    }
}

/// Notes on a custom resource which fields `desired` has. Lists count as one field each.
pub(crate) fn with_declared_fields(object: &Object, desired: &Object) -> Object {
    fn fields(value: &Value) -> Value {
        entries(value).map(|(name, child)| (format!("f:{name}"), fields(child))).collect()
    }
    let mut object = object.clone();
    if desired.kind().is_custom() {
        let mut set = fields(desired.value());
        json_patch::merge(
            &mut set,
            &json!({"f:apiVersion": null, "f:kind": null, "f:metadata": {"f:name": null, "f:namespace": null}}),
        );
        object.edit(|value| put(value, &["metadata", "annotations", keys::DECLARED], set.to_string()));
    }
    object
}

/// What a tool that kept no copy of its manifest may have declared. Defaults among it do no harm,
/// since the server fills them in again.
fn declared_without_copy(mut fields: Value, entry: &FieldManager, live: &Object) -> Value {
    if entry.operation != "Apply" {
        take(&mut fields, &["f:spec", "f:replicas"]);
    }
    if live.is(kinds::SECRET) {
        take(&mut fields, &["f:type"]);
        if let Some(keys) = take(&mut fields, &["f:stringData"]) {
            json_patch::merge(&mut fields, &json!({"f:data": keys}));
        }
    }
    fields
}

fn is_ours(entry: &FieldManager) -> bool {
    entry.manager == keys::FIELD_MANAGER && entry.operation == "Apply" && entry.subresource.is_empty()
}
