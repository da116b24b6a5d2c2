//! One step of a plan.

use crate::object::Object;
use crate::rules::annotations::{self, Directives};
use crate::rules::{Side, UpdateStrategy};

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
