//! A change as its reviewer sees it.

use serde_json::Value;

use super::effects::reclaim_policy;
use super::fields::Ownership;
use super::{Action, Change, Drift, Update};
use crate::diff::{Diff, DiffOptions, Masker, strip_nested_labels, to_yaml, visible};
use crate::object::json::{items, put};
use crate::object::{Object, keys, kinds};
use crate::rules::{Path, Rules};

impl Change {
    /// Whether running Pods will be replaced.
    pub fn restarts_pods(&self) -> bool {
        match &self.action {
            Action::Replace(_) if self.hook.is_some() => false,
            Action::Replace(_) => self.object.is_any(kinds::WORKLOADS) || self.object.is(kinds::POD),
            Action::Update(Update { before, after, .. }) => {
                before.is_any(&[kinds::DEPLOYMENT, kinds::STATEFUL_SET, kinds::DAEMON_SET])
                    && after.spec()["updateStrategy"]["type"] != "OnDelete"
                    && after.spec()["paused"] != true
                    && before.pod_template() != after.pod_template()
            }
            _ => false,
        }
    }

    /// The reclaim policy of a volume before and after, if the change gives it another.
    pub fn new_reclaim_policy(&self) -> Option<(&str, &str)> {
        let update = self.applied_update().filter(|_| self.object.is(kinds::PV))?;
        Some((reclaim_policy(&update.before), reclaim_policy(&update.after))).filter(|(old, new)| old != new)
    }

    /// The fields that someone else set and that this change sets back.
    pub fn drift(&self, rules: &Rules) -> Vec<Drift> {
        let drift =
            |update: &Update| Ownership::of(&update.before, &self.object, rules).changed_by(|_| true, &update.after);
        self.update().map_or_default(drift)
    }

    /// The text difference that this change makes. A dependent has none. Whichever `rules` are passed, the masks are
    /// those of the change's own plan.
    pub fn diff(&self, rules: &Rules, options: DiffOptions) -> Diff {
        let [before, after] = self.sides(rules, options.mask);
        Diff::between(before.as_ref(), after.as_ref(), options.context)
    }

    /// What the diff compares.
    pub(super) fn sides(&self, rules: &Rules, mask: bool) -> [Option<Value>; 2] {
        let mut awake = self.object.clone();
        let (before, after) = match &self.action {
            Action::Create(create) => (create.previous_version.as_ref(), Some(&self.object)),
            Action::Update(update) | Action::Replace(update) | Action::Skip(update) => {
                (Some(&update.before), Some(&update.after))
            }
            Action::Wake => {
                awake.edit(|value| put(value, &["spec", "replicas"], 1));
                (Some(&self.object), Some(&awake))
            }
            Action::Delete(_) | Action::Orphan(_) => (Some(&self.object), None),
            Action::Exists => (None, Some(&self.object)),
            Action::Await(_) | Action::Detach(_) | Action::Rebind(_) | Action::Retire | Action::Cascade(_) => {
                return [None, None];
            }
        };
        let mut sides = [before, after].map(|object| object.map(|object| visible(object, rules)));
        if let (Some(before), Some(version)) = (&mut sides[0], self.live().and_then(Object::identified_version)) {
            put(before, &["apiVersion"], version);
        }
        if let ([Some(before), Some(after)], true) = (&mut sides, self.object.is(kinds::SERVICE)) {
            hide_trial_ports(after, &[before, self.object.value()]);
        }
        let mut plain = sides.clone();
        plain.iter_mut().flatten().for_each(strip_nested_labels);
        // The app's labels inside an object are shown only when they are the whole change.
        if plain[0] != plain[1] || sides[0] == sides[1] {
            sides = plain;
        }
        if mask {
            let mut masker = Masker::default();
            sides.iter_mut().flatten().for_each(|side| masker.mask(side, &self.masks));
        }
        sides
    }

    /// The YAML that will be sent, if the change sends a manifest.
    pub fn manifest(&self, mask: bool) -> Option<String> {
        self.has_manifest().then(|| shown_yaml(self.object.value().clone(), if mask { &self.masks } else { &[] }))
    }

    pub(crate) fn has_manifest(&self) -> bool {
        self.update().is_some() || matches!(self.action, Action::Create(_) | Action::Exists)
    }
}

/// The node ports that a dry run picks are not those that the write will get.
fn hide_trial_ports(service: &mut Value, known: &[&Value]) {
    let is_known = |port: &Value| {
        known.iter().any(|other| {
            other["spec"]["healthCheckNodePort"] == *port
                || items(&other["spec"]["ports"]).iter().any(|entry| entry["nodePort"] == *port)
        })
    };
    let places = (0..items(&service["spec"]["ports"]).len()).map(|index| format!("/spec/ports/{index}/nodePort"));
    for place in places.chain(["/spec/healthCheckNodePort".to_owned()]) {
        if let Some(port) = service.pointer_mut(&place).filter(|port| !is_known(port)) {
            *port = "(assigned by the server)".into();
        }
    }
}

/// An object as YAML, with only the bookkeeping that kapp also shows.
pub(crate) fn shown_yaml(mut content: Value, masks: &[Path]) -> String {
    if let Some(Value::Object(metadata)) = content.get_mut("metadata") {
        for section in ["labels", "annotations"] {
            if let Some(Value::Object(map)) = metadata.get_mut(section) {
                map.retain(|key, _| {
                    [keys::APP, keys::ASSOCIATION].contains(&key.as_str()) || !keys::is_bookkeeping(key)
                });
                if map.is_empty() {
                    metadata.remove(section);
                }
            }
        }
    }
    Masker::default().mask(&mut content, masks);
    to_yaml(&content)
}
