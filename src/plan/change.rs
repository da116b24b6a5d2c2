//! One step of a plan.

use serde_json::Value;

use super::Drift;
use super::fields::Ownership;
use crate::diff::{Diff, DiffOptions, Masker, strip_nested_labels, to_yaml, visible};
use crate::object::json::{items, put};
use crate::object::{Object, keys, kinds};
use crate::rules::annotations::{self, Directives};
use crate::rules::{Rules, Side, UpdateStrategy};

/// What appctl does to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Creates it, once a terminating object of that name is gone.
    Create,
    /// Applies the manifest to it.
    Update,
    /// Deletes it and creates it again.
    Replace,
    /// Nothing, although it differs: its update strategy is `skip`.
    Skip,
    /// Nothing: it is unchanged, but not yet ready.
    Await,
    /// Waits for someone else to create it.
    Exists,
    /// Deletes it.
    Delete,
    /// Takes it out of the app and leaves it running.
    Orphan,
    /// Removes its references to owners that are about to go, so that it stays.
    Detach,
    /// Scales it from 0 to 1, so that it can clear finalizers.
    Wake,
    /// Nothing: Kubernetes deletes it along with another object.
    Cascade,
}

impl Action {
    /// The lower-case name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Skip => "skip",
            Self::Await => "await",
            Self::Exists => "exists",
            Self::Delete => "delete",
            Self::Orphan => "orphan",
            Self::Detach => "detach",
            Self::Wake => "wake",
            Self::Cascade => "cascade",
        }
    }
}

/// kapp's coarser view of an [`Action`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// A new object.
    Create,
    /// A change to a live object.
    Update,
    /// The object leaves the app.
    Delete,
    /// No write.
    Noop,
    /// Someone else creates it.
    Exists,
}

impl Op {
    /// The lower-case name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Noop => "noop",
            Self::Exists => "exists",
        }
    }
}

/// What a change waits for after its write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The object is ready.
    Ready,
    /// The object's UID is gone.
    Gone,
    /// Nothing.
    None,
}

impl Wait {
    /// kapp's word: `reconcile`, `delete` or `noop`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "reconcile",
            Self::Gone => "delete",
            Self::None => "noop",
        }
    }
}

/// Why an object goes that is not itself a member.
#[derive(Clone, Debug)]
pub struct Cause {
    /// The object whose deletion takes it along. `None` if its owner is already gone.
    pub root: Option<Object>,
    /// Nothing in the app controls it.
    pub collateral: bool,
    /// The UID of its direct owner or container.
    pub(crate) parent: String,
}

/// Whose an object was before this deploy makes it a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Adoption {
    /// It belonged to no app.
    Unowned,
    /// It belonged to the app described.
    FromApp(String),
}

/// The storage behind a PersistentVolumeClaim that will go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    /// The PersistentVolume. `None` if the claim is unbound.
    pub name: Option<String>,
    /// `Delete` or `Retain`. `None` if there is no volume or it cannot be read.
    pub reclaim_policy: Option<String>,
}

/// What happens to one object.
#[derive(Clone, Debug)]
pub struct Change {
    /// What appctl does.
    pub action: Action,
    /// The object to write or, where there is no manifest, the live one.
    pub object: Object,
    /// The object as planning saw it.
    pub live: Option<Object>,
    /// What appctl waits for afterwards.
    pub wait: Wait,
    /// Set on dependents and collateral.
    pub cause: Option<Cause>,
    /// Set if the object becomes a member.
    pub adoption: Option<Adoption>,
    /// Why the server could not check this write, if it could not.
    pub compared_locally: Option<String>,
    /// Set on a PersistentVolumeClaim that goes.
    pub volume: Option<Volume>,
    /// The live object as it will be after an update.
    pub(crate) predicted: Option<Object>,
    pub(crate) directives: Directives,
    /// The UIDs of doomed owners to let go of.
    pub(crate) detach_from: Vec<String>,
    pub(crate) timing: Timing,
    /// Where its manifest is in the input.
    pub(crate) position: Option<usize>,
}

/// Where a removal departs from the usual order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timing {
    Usual,
    /// A webhook without a backend, which would block the rest.
    First,
    /// It holds the record or the caller's access.
    Last,
    /// The deletion that takes the `Last` objects with it.
    Anchor,
}

impl Change {
    pub(crate) fn new(action: Action, object: Object, live: Option<Object>) -> Self {
        let wait = match action {
            Action::Delete | Action::Orphan | Action::Cascade => Wait::Gone,
            Action::Detach => Wait::None,
            _ => Wait::Ready,
        };
        let wait =
            if wait == Wait::Ready && object.has_annotation(annotations::DISABLE_WAIT) { Wait::None } else { wait };
        Self {
            action,
            object,
            live,
            wait,
            cause: None,
            adoption: None,
            compared_locally: None,
            volume: None,
            predicted: None,
            directives: Directives::default(),
            detach_from: Vec::new(),
            timing: Timing::Usual,
            position: None,
        }
    }

    pub(crate) fn on_live(action: Action, live: &Object) -> Self {
        Self::new(action, live.clone(), Some(live.clone()))
    }

    /// The operation in kapp's terms.
    pub fn op(&self) -> Op {
        match self.action {
            Action::Create => Op::Create,
            Action::Update | Action::Replace | Action::Skip | Action::Detach | Action::Wake => Op::Update,
            Action::Delete | Action::Orphan => Op::Delete,
            Action::Await | Action::Cascade => Op::Noop,
            Action::Exists => Op::Exists,
        }
    }

    /// How the operation is carried out, in kapp's words. Empty for the plain way.
    pub fn strategy(&self) -> String {
        let named = match (self.action, self.directives.update) {
            (Action::Orphan | Action::Detach | Action::Wake, _) => self.action.as_str().to_owned(),
            (Action::Create, _) => self.directives.create.as_ref().map(annotations::name_of).unwrap_or_default(),
            (Action::Update, Some(strategy @ UpdateStrategy::FallbackOnReplace))
            | (Action::Replace | Action::Skip, Some(strategy)) => annotations::name_of(&strategy),
            _ => String::new(),
        };
        named.replace('-', " ")
    }

    /// Whether it goes because a member that controls it goes.
    pub fn is_dependent(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| !cause.collateral)
    }

    /// Whether it goes although nothing in the app controls it.
    pub fn is_collateral(&self) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.collateral)
    }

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

    pub(crate) fn side(&self) -> Side {
        if matches!(self.action, Action::Delete | Action::Orphan | Action::Cascade) {
            Side::Delete
        } else {
            Side::Upsert
        }
    }

    /// The live object, if this change ends its life.
    pub(crate) fn doomed(&self) -> Option<&Object> {
        self.live.as_ref().filter(|_| matches!(self.action, Action::Delete | Action::Replace | Action::Cascade))
    }

    pub(crate) fn is_last(&self) -> bool {
        matches!(self.timing, Timing::Last | Timing::Anchor)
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
