//! A change as its reviewer sees it.

use serde_json::Value;

use super::fields::Ownership;
use super::{Action, Change, Drift};
use crate::diff::{Diff, DiffOptions, Masker, strip_nested_labels, to_yaml, visible};
use crate::object::json::{items, put};
use crate::object::{Object, keys, kinds};
use crate::rules::Rules;

impl Change {
    /// Whether running Pods will be replaced.
    pub fn restarts_pods(&self) -> bool {
        let (Some(live), Some(predicted)) = (&self.live, &self.predicted) else { return false };
        match self.action {
            Action::Replace => live.is_any(kinds::WORKLOADS) || live.is(kinds::POD),
            Action::Update => {
                live.is_any(&[kinds::DEPLOYMENT, kinds::STATEFUL_SET, kinds::DAEMON_SET])
                    && predicted.spec()["updateStrategy"]["type"] != "OnDelete"
                    && live.pod_template() != predicted.pod_template()
            }
            _ => false,
        }
    }

    /// The fields that someone else set and that this change sets back.
    pub fn drift(&self, rules: &Rules) -> Vec<Drift> {
        match (&self.live, &self.predicted) {
            (Some(live), Some(predicted)) if self.action != Action::Create => {
                Ownership::of(live, &self.object, rules).drift(predicted)
            }
            _ => Vec::new(),
        }
    }

    /// The text difference that this change makes. A dependent has none.
    pub fn diff(&self, rules: &Rules, options: DiffOptions) -> Diff {
        let (before, after) = match self.action {
            Action::Create => (self.predicted.as_ref(), Some(&self.object)),
            Action::Update | Action::Replace | Action::Skip | Action::Wake => {
                (self.live.as_ref(), self.predicted.as_ref())
            }
            Action::Delete | Action::Orphan => (self.live.as_ref(), None),
            Action::Exists => (None, Some(&self.object)),
            Action::Await | Action::Detach | Action::Cascade => return Diff::default(),
        };
        let mut sides = [before, after].map(|object| object.map(|object| visible(object, rules)));
        if let (Some(before), Some(version)) = (&mut sides[0], self.live.as_ref().and_then(Object::identified_version))
        {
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
        if options.mask {
            let mut masker = Masker::default();
            sides.iter_mut().flatten().for_each(|side| masker.mask(side, &self.object, rules));
        }
        Diff::between(sides[0].as_ref(), sides[1].as_ref(), options.context)
    }

    /// The YAML that will be sent, if the change sends a manifest.
    pub fn manifest(&self, rules: &Rules, mask: bool) -> Option<String> {
        matches!(self.action, Action::Create | Action::Update | Action::Replace | Action::Skip | Action::Exists)
            .then(|| shown_yaml(&self.object, self.object.value().clone(), rules, mask))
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

/// `content`, a view of `object`, as YAML with only the bookkeeping that kapp also shows.
pub(crate) fn shown_yaml(object: &Object, mut content: Value, rules: &Rules, mask: bool) -> String {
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
    if mask {
        Masker::default().mask(&mut content, object, rules);
    }
    to_yaml(&content)
}
