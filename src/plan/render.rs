//! A manifest into the object that is applied, given its app and the live object: labels, selectors, rebase rules and generated values.

use jiff::Timestamp;
use md5::{Digest, Md5};
use serde_json::Value;

use super::carried::keep_injected_authorities;
use super::fields::fingerprints;
use super::{LiveObjects, Manifest, Membership, Release, Request, Snapshot};
use crate::object::json::{entries, put, take, text};
use crate::object::{Object, keys, kinds};
use crate::rules::annotations::{self, DISABLE_DEFAULT_OWNERSHIP, DISABLE_DEFAULT_SCOPING, DISABLE_SCOPING};
use crate::rules::{Location, RebaseRule, RebaseSource, RebaseType, Rules};

pub(super) struct Renderer<'a> {
    pub rules: &'a Rules,
    membership: &'a Membership,
    /// The key and value of the app's label.
    label: (&'a str, &'a str),
    /// Whether the default rules narrow new selectors.
    narrows: bool,
    /// Whether a Service keeps a narrowed selector that it already has.
    keeps_narrowed: bool,
    /// The apps of the record's namespace that hand their objects over to this one.
    donors: &'a [String],
    release: Option<&'a Release>,
    namespace: &'a str,
    now: Timestamp,
}

impl<'a> Renderer<'a> {
    pub fn new(request: &'a Request, Snapshot { app, now, .. }: &'a Snapshot) -> Self {
        let narrows = request.deploy().and_then(|options| options.narrow_selectors);
        Self {
            rules: &app.rules,
            membership: &app.membership,
            label: app.membership.selector.as_pair().unwrap_or_default(),
            narrows: narrows.unwrap_or(app.made_by_kapp),
            keeps_narrowed: narrows != Some(false),
            donors: request.deploy().map_or(&[], |options| &options.adopt_from),
            release: app.release.as_deref(),
            namespace: &app.namespace,
            now: *now,
        }
    }

    /// Makes the object a member. It must still have the name from its manifest.
    pub fn stamp(&self, object: &mut Object) {
        if self.membership.named.is_some() {
            return;
        }
        let association = format!("v1.{}", hex::encode(Md5::digest(object.id().key())));
        let identity = object.identity();
        let ours = [self.label, (keys::ASSOCIATION, &association), (keys::APP_DIGEST, &self.membership.digest)];
        let has_nonce = object.has_annotation(annotations::NONCE);
        object.edit(|value| {
            for (key, label) in self.additional_labels().chain(ours) {
                put(value, &["metadata", "labels", key], label);
            }
            put(value, &["metadata", "annotations", keys::IDENTITY], identity);
            if has_nonce {
                put(value, &["metadata", "annotations", annotations::NONCE], self.now.as_nanosecond().to_string());
            }
        });
    }

    /// The workloads as they will be, if some Service's selector depends on the labels that their Pods end up with.
    pub fn pod_makers(&self, wanted: &[Manifest], live: &LiveObjects) -> Vec<Object> {
        let is_narrowed = |service: &Object| {
            [self.label.0, keys::APP].iter().any(|key| service.spec()["selector"].get(key).is_some())
        };
        let has_own_rules = self.rules.config().label_scoping_rules.iter().any(|rule| !rule.is_default);
        if !self.narrows
            && !has_own_rules
            && !live.values().any(|object| object.is(kinds::SERVICE) && is_narrowed(object))
        {
            return Vec::new();
        }
        let workloads = wanted.iter().filter(|one| one.object.pod().is_some());
        workloads.map(|one| self.render(one, live.get(one.object.id()), &[])).collect()
    }

    /// The object to apply.
    pub fn render(&self, wanted: &Manifest, live: Option<&Object>, pod_makers: &[Object]) -> Object {
        self.signed(wanted, self.content(wanted, live, pod_makers))
    }

    /// The same without its fingerprints, which mostly saves a copy of the manifest. That is enough for a comparison.
    pub fn content(&self, wanted: &Manifest, live: Option<&Object>, pod_makers: &[Object]) -> Object {
        let (mut object, live) = (wanted.object.clone(), live.filter(|live| !live.is_terminating()));
        if !wanted.is_written() || self.membership.named.is_some() {
            return object;
        }
        let mut settings = self.nested_labels(&object, live);
        settings.extend(self.selector_labels(&object, live, pod_makers));
        if !settings.is_empty() {
            object.edit(|value| settings.into_iter().for_each(|(place, label)| place.set(value, label.into())));
        }
        if let Some(live) = live {
            for rule in &self.rules.config().rebase_rules {
                if rule.resource_matchers.matches(&object) {
                    object.edit(|value| rebase(rule, value, live.value()));
                }
            }
            // A rule that copies all annotations must not make a new manifest pass for the last one.
            if object.has_annotation(keys::APPLIED) {
                object.edit(|value| _ = take(value, &["metadata", "annotations", keys::APPLIED]));
            }
            keep_injected_authorities(&mut object, live);
            for (key, annotation) in self.carried_annotations(wanted, live) {
                object.edit(|value| put(value, &["metadata", "annotations", key], annotation));
            }
        }
        object
    }

    /// Adds the fingerprints to the [`content`](Self::content).
    pub fn signed(&self, wanted: &Manifest, mut object: Object) -> Object {
        if !wanted.is_written() || self.membership.named.is_some() {
            return object;
        }
        // Flat maps of strings need no fingerprint to compare, and a Secret's would help to guess its values.
        if !object.is_any(&[kinds::CONFIG_MAP, kinds::SECRET]) {
            let applied = object.fingerprint();
            object.edit(|value| put(value, &["metadata", "annotations", keys::APPLIED], applied));
        }
        if wanted.restore.is_some() {
            object.edit(|value| put(value, &["metadata", "annotations", keys::RESTORE], ""));
        } else if let Some(fields) = fingerprints(&object) {
            object.edit(|value| put(value, &["metadata", "annotations", keys::FIELDS], fields));
        }
        object
    }

    fn additional_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.rules.config().additional_labels.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The labels for templates. An existing template keeps what it has, so that nothing restarts.
    fn nested_labels(&self, object: &Object, live: Option<&Object>) -> Vec<(Location, String)> {
        let ours = [self.label, (keys::ASSOCIATION, object.label(keys::ASSOCIATION).unwrap_or_default())];
        let mut settings = Vec::new();
        let rules = (self.rules.config().ownership_label_rules.iter())
            .filter(|rule| !(rule.is_default && object.has_annotation(DISABLE_DEFAULT_OWNERSHIP)))
            .filter(|rule| rule.resource_matchers.matches(object));
        for labels in rules.flat_map(|rule| rule.path.locate(object.value())) {
            settings.extend(self.additional_labels().map(|(key, value)| (labels.key(key), value.to_owned())));
            // A workload that a `label:` app made, or another app, may have a label under a key that is not ours.
            for key in [self.label.0, keys::APP, keys::ASSOCIATION] {
                let place = labels.key(key);
                let value = match live {
                    Some(live) => place.get(live.value()).map(text),
                    None => ours.iter().find(|(ours, _)| *ours == key).map(|(_, value)| *value),
                };
                if let (Some(value), None) = (value, place.get(object.value())) {
                    settings.push((place, value.to_owned()));
                }
            }
        }
        settings
    }

    fn selector_labels(
        &self,
        object: &Object,
        live: Option<&Object>,
        pod_makers: &[Object],
    ) -> Vec<(Location, String)> {
        let mut settings = Vec::new();
        for rule in self.rules.config().label_scoping_rules.iter().filter(|rule| rule.resource_matchers.matches(object))
        {
            let disabled = object.has_annotation(DISABLE_SCOPING)
                || (rule.is_default && object.has_annotation(DISABLE_DEFAULT_SCOPING));
            // Without the label in its template, a narrowed workload would select none of its Pods.
            let unlabelled = rule.is_default && object.has_annotation(DISABLE_DEFAULT_OWNERSHIP);
            let narrows = !disabled && !unlabelled && (self.narrows || !rule.is_default);
            for selector in rule.path.locate(object.value()) {
                let Some(declared) = selector.get(object.value()).filter(|declared| declared.is_object()) else {
                    continue;
                };
                for key in [self.label.0, keys::APP].into_iter().filter(|key| declared.get(key).is_none()) {
                    let place = selector.key(key);
                    let existing = live.and_then(|live| place.get(live.value())).map(text);
                    let fresh = (live.is_none() && narrows && key == self.label.0).then_some(self.label.1);
                    let Some(value) = existing.or(fresh) else { continue };
                    let mut narrowed = declared.clone();
                    put(&mut narrowed, &[key], value);
                    let is_live = live.and_then(|live| selector.get(live.value())) == Some(&narrowed);
                    let may_narrow = !object.is(kinds::SERVICE)
                        || (!disabled
                            && self.keeps_narrowed
                            && loses_no_pods(object, declared, (key, value), pod_makers).unwrap_or(is_live));
                    if may_narrow {
                        settings.push((place, value.to_owned()));
                    }
                }
            }
        }
        settings
    }

    fn carried_annotations(&self, wanted: &Manifest, live: &Object) -> Vec<(&'static str, String)> {
        let was_ours = || {
            let stamp = live.label(keys::APP_DIGEST).or(live.label(keys::ORPHANED_BY));
            self.membership.is_member(live)
                || self.membership.has_released(live)
                || self.release.is_some_and(|release| release.membership.is_member(live))
                || self.donors.iter().any(|name| stamp == Some(&Membership::digest_of(self.namespace, name)))
        };
        let borrowed = live.is(kinds::NAMESPACE) && (live.has_annotation(keys::BORROWED) || !was_ours());
        let renewal = wanted.directives.renew_after.and_then(|period| {
            let last = live.annotation(annotations::LAST_RENEWED);
            let since = last.and_then(|time| time.parse().ok()).or(live.created())?;
            let due = since.checked_add(period).is_ok_and(|due| due <= self.now);
            if due { Some(format!("{:.0}", self.now)) } else { last.map(str::to_owned) }
        });
        let renewal = renewal.map(|time| (annotations::LAST_RENEWED, time));
        borrowed.then(|| (keys::BORROWED, String::new())).into_iter().chain(renewal).collect()
    }
}

fn pod_labels(object: &Object) -> Option<&Value> {
    Some(&object.pod()?["metadata"]["labels"])
}

/// Whether a Service with this selector sends traffic to the Pods of `maker`.
pub(super) fn selects(service: &Object, selector: &Value, maker: &Object) -> bool {
    maker.namespace() == service.namespace()
        && entries(selector).next().is_some()
        && pod_labels(maker).is_some_and(|labels| entries(selector).all(|(key, value)| labels[key] == *value))
}

/// Whether all the app's Pods that the selector finds have the label. `None` if it finds none of them.
fn loses_no_pods(
    service: &Object,
    selector: &Value,
    (key, value): (&str, &str),
    pod_makers: &[Object],
) -> Option<bool> {
    let selected = pod_makers.iter().filter(|maker| selects(service, selector, maker));
    selected.filter_map(pod_labels).map(|labels| labels[key] == value).reduce(|all, next| all && next)
}

fn rebase(rule: &RebaseRule, new: &mut Value, existing: &Value) {
    for path in rule.paths() {
        if rule.action == RebaseType::Remove {
            path.remove(new);
            continue;
        }
        for place in path.locate(existing) {
            let winner = rule.sources.iter().find_map(|source| match source {
                RebaseSource::New => place.get(new),
                RebaseSource::Existing => place.get(existing),
            });
            if let Some(winner) = winner.cloned() {
                place.set(new, winner);
            }
        }
    }
}
