//! One step of a plan.

use std::sync::Arc;

use strum::IntoStaticStr;

use super::restore::Restore;
use crate::object::{Object, ObjectId};
use crate::rules::annotations::{CreateStrategy, DISABLE_WAIT};
use crate::rules::hooks::is_task;
use crate::rules::{HookEvent, Location, Path, Rules, Side, UpdateStrategy};
use crate::status::Readiness;

/// What happens to one object.
#[derive(Clone, Debug)]
pub struct Change {
    /// The object to write or, where there is no manifest, the live one.
    pub object: Object,
    /// What appctl does.
    pub action: Action,
    /// What appctl waits for afterwards.
    pub wait: Wait,
    /// Set if it is the run of a hook.
    pub hook: Option<Hook>,
    /// Where its manifest is in the input.
    pub(super) position: Option<usize>,
    /// The values that are never shown. They travel with the change, so that no caller can leave them out.
    pub(super) masks: Vec<Path>,
    /// For a write from a backup, what is put back after it.
    pub(crate) restore: Option<Arc<Restore>>,
}

/// What appctl does to an object, with what that takes.
#[derive(Clone, Debug, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// Creates it, once a terminating object of that name is gone.
    Create(Create),
    /// Applies the manifest to it.
    Update(Update),
    /// Deletes it and creates it again.
    Replace(Update),
    /// Nothing, although it differs: its update strategy is `skip`.
    Skip(Update),
    /// Nothing: this live object is unchanged, but not yet ready.
    Await(Object),
    /// Waits for someone else to create it.
    Exists,
    /// Deletes it.
    Delete(Delete),
    /// Takes it out of the app and leaves it running, without its references to the owners of these UIDs.
    Orphan(Vec<String>),
    /// Removes its references to the owners of these UIDs, which are about to go, so that it stays.
    Detach(Vec<String>),
    /// Scales it from 0 to 1, so that it can clear finalizers.
    Wake,
    /// Frees this retained volume from its deleted claim, for the claim of this name that a restore brings back.
    Rebind(ObjectId),
    /// Hides this record of a Helm release from Helm, by a label that can be set back.
    Retire,
    /// Nothing: Kubernetes deletes it along with another object.
    Cascade(Cause),
}

impl Action {
    /// The lower-case name.
    pub fn as_str(&self) -> &'static str {
        self.into()
    }
}

/// What makes a change the run of a hook.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hook {
    /// When it runs.
    pub event: HookEvent,
    /// Its place among the plan's hooks, which run one at a time.
    pub position: usize,
    /// Its object is deleted once the event's hooks have all succeeded, or a later one has failed.
    pub goes_on_success: bool,
    /// Its object is deleted if it fails.
    pub goes_on_failure: bool,
    pub(crate) token: String,
    /// The token of its whole event.
    pub(crate) event_token: String,
    /// An earlier event of this plan makes the same object.
    pub(crate) is_repeat: bool,
    /// An earlier run has started it, and it has not failed.
    pub(super) is_under_way: bool,
}

/// What [`Action::Create`] holds.
#[derive(Clone, Debug, Default)]
pub struct Create {
    pub(crate) strategy: Option<CreateStrategy>,
    /// The object that still has the name.
    pub(crate) terminating: Option<Object>,
    /// Of a versioned object, the version that the diff starts from.
    pub(crate) previous_version: Option<Object>,
    pub(crate) compared_locally: Option<String>,
}

/// What an action on an object that differs from its manifest holds.
#[derive(Clone, Debug)]
pub struct Update {
    pub(crate) strategy: Option<UpdateStrategy>,
    /// The live object, as planning saw it and as it will be.
    pub(crate) before: Object,
    pub(crate) after: Object,
    /// Fields of others that go, since the manifest makes them invalid.
    pub(crate) dropped: Vec<Location>,
    pub(crate) adoption: Option<Adoption>,
    pub(crate) compared_locally: Option<String>,
}

/// What [`Action::Delete`] holds.
#[derive(Clone, Debug)]
pub struct Delete {
    /// Set if it would go by cascade anyway, and appctl only deletes it sooner.
    pub(crate) cause: Option<Cause>,
    pub(crate) timing: Timing,
}

/// kapp's coarser view of an [`Action`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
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
        self.into()
    }
}

/// What a change waits for after its write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
#[derive(Clone, Debug, Default)]
pub struct Cause {
    /// The object whose deletion or update takes it along. `None` if its owner is already gone.
    pub root: Option<Object>,
    /// It is more than a dependent: it holds data or other objects, or someone else wrote it, or nothing of the app owns it.
    pub collateral: bool,
    /// For collateral, whose it is, such as `app 'cart' (namespace: shop)` or `no app (written by kubectl-create)`.
    pub belongs_to: Option<String>,
    /// The UID of its direct owner or container.
    pub(crate) parent: String,
}

/// Whose an object was before this deploy makes it a member.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Adoption {
    /// It belonged to no app.
    Unowned,
    /// It belonged to the app described.
    FromApp(String),
}

/// The storage of a PersistentVolumeClaim or PersistentVolume that will go.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Volume {
    /// The PersistentVolume. `None` if the claim is unbound.
    pub name: Option<String>,
    /// `Delete` or `Retain`, once the plan has updated it. `None` if there is no volume or it cannot be read.
    pub reclaim_policy: Option<String>,
    pub(super) object: Option<Object>,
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
    pub(super) fn new(action: Action, object: &Object) -> Self {
        let wait = match action {
            Action::Delete(_) | Action::Orphan(_) | Action::Cascade(_) => Wait::Gone,
            Action::Detach(_) | Action::Rebind(_) | Action::Retire => Wait::None,
            _ if object.has_annotation(DISABLE_WAIT) => Wait::None,
            _ => Wait::Ready,
        };
        Self { object: object.clone(), action, wait, hook: None, position: None, masks: Vec::new(), restore: None }
    }

    /// The object as planning saw it.
    pub fn live(&self) -> Option<&Object> {
        match &self.action {
            Action::Create(create) => create.terminating.as_ref(),
            Action::Update(update) | Action::Replace(update) | Action::Skip(update) => Some(&update.before),
            Action::Await(live) => Some(live),
            Action::Exists => None,
            _ => Some(&self.object),
        }
    }

    /// Why it goes, for dependents and collateral.
    pub fn cause(&self) -> Option<&Cause> {
        match &self.action {
            Action::Cascade(cause) => Some(cause),
            Action::Delete(delete) => delete.cause.as_ref(),
            _ => None,
        }
    }

    /// Whose it was, if it becomes a member.
    pub fn adoption(&self) -> Option<&Adoption> {
        self.update()?.adoption.as_ref()
    }

    /// Why the server could not check this write, if it could not.
    pub fn compared_locally(&self) -> Option<&str> {
        match &self.action {
            Action::Create(create) => create.compared_locally.as_deref(),
            _ => self.update()?.compared_locally.as_deref(),
        }
    }

    /// The operation in kapp's terms.
    pub fn op(&self) -> Op {
        match self.action {
            Action::Create(_) => Op::Create,
            Action::Update(_)
            | Action::Replace(_)
            | Action::Skip(_)
            | Action::Detach(_)
            | Action::Wake
            | Action::Rebind(_)
            | Action::Retire => Op::Update,
            Action::Delete(_) | Action::Orphan(_) => Op::Delete,
            Action::Await(_) | Action::Cascade(_) => Op::Noop,
            Action::Exists => Op::Exists,
        }
    }

    /// How the operation is carried out, in kapp's words. Empty for the plain way.
    pub fn strategy(&self) -> String {
        let name: &str = match &self.action {
            _ if self.hook.is_some() => "hook",
            Action::Orphan(_) | Action::Detach(_) | Action::Wake | Action::Rebind(_) | Action::Retire => {
                self.action.as_str()
            }
            Action::Create(create) => create.strategy.map_or("", Into::into),
            Action::Update(update) if update.strategy != Some(UpdateStrategy::FallbackOnReplace) => "",
            _ => self.update().and_then(|update| update.strategy).map_or("", Into::into),
        };
        name.replace('-', " ")
    }

    /// Whether it goes because its owner does, and is of no account by itself.
    pub fn is_dependent(&self) -> bool {
        self.cause().is_some_and(|cause| !cause.collateral)
    }

    /// Whether it goes although it is neither the app's nor a dependent.
    pub fn is_collateral(&self) -> bool {
        self.cause().is_some_and(|cause| cause.collateral)
    }

    pub(crate) fn update(&self) -> Option<&Update> {
        match &self.action {
            Action::Update(update) | Action::Replace(update) | Action::Skip(update) => Some(update),
            _ => None,
        }
    }

    /// The update, if it is written to the live object.
    pub(crate) fn applied_update(&self) -> Option<&Update> {
        if let Action::Update(update) = &self.action { Some(update) } else { None }
    }

    /// The object whose deletion or update takes this one along.
    pub(crate) fn root(&self) -> Option<&Object> {
        self.cause()?.root.as_ref()
    }

    /// The live object, if this change ends its life.
    pub(crate) fn deleted(&self) -> Option<&Object> {
        self.live().filter(|_| matches!(self.action, Action::Delete(_) | Action::Replace(_) | Action::Cascade(_)))
    }

    /// The UIDs of the owners that it lets go of.
    pub(crate) fn detached_owners(&self) -> &[String] {
        if let Action::Orphan(owners) | Action::Detach(owners) = &self.action { owners } else { &[] }
    }

    pub(super) fn sends_manifest(&self) -> bool {
        matches!(self.action, Action::Create(_) | Action::Update(_) | Action::Replace(_))
    }

    /// Whether it is a hook that runs to an end.
    pub(crate) fn is_task(&self) -> bool {
        self.hook.is_some() && is_task(&self.object)
    }

    pub(crate) fn is_for_failure(&self) -> bool {
        self.hook.as_ref().is_some_and(|hook| hook.event == HookEvent::SyncFail)
    }

    /// How far a state of its object is from what the change waits for.
    pub(crate) fn readiness(&self, object: &Object, rules: &Rules) -> Readiness {
        if self.hook.is_some() { Readiness::of_hook(object, rules) } else { Readiness::of(object, rules) }
    }

    pub(crate) fn is_delete(&self) -> bool {
        matches!(self.action, Action::Delete(_))
    }

    pub(crate) fn is_cascade(&self) -> bool {
        matches!(self.action, Action::Cascade(_))
    }

    pub(crate) fn side(&self) -> Side {
        if self.op() == Op::Delete || self.is_cascade() { Side::Delete } else { Side::Upsert }
    }

    pub(crate) fn timing(&self) -> Timing {
        if let Action::Delete(delete) = &self.action { delete.timing } else { Timing::Usual }
    }

    pub(super) fn set_timing(&mut self, timing: Timing) {
        if let Action::Delete(delete) = &mut self.action {
            delete.timing = timing;
        }
    }

    pub(crate) fn is_last(&self) -> bool {
        matches!(self.timing(), Timing::Last | Timing::Anchor)
    }
}
