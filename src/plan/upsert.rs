//! What to do about one object of the input, given what the server or a local comparison says about it.

use std::collections::HashSet;

use super::fields::Ownership;
use super::input::Wanted;
use super::{Action, Adoption, Change, Wait};
use crate::diff::visible;
use crate::object::Object;
use crate::rules::{Rules, UpdateStrategy};
use crate::status::{Readiness, State};

/// What applying a manifest to a live object would do.
pub(crate) enum Outcome {
    Unchanged,
    Becomes(Object),
    /// The manifest is valid, but changes a field that cannot be updated.
    Immutable(Object),
}

impl Outcome {
    /// `tolerant` lets others change the fields that the rules exempt from drift, if the manifest is the same.
    pub fn of(live: &Object, predicted: Object, rules: &Rules, tolerant: bool) -> Self {
        let [before, after] = [live, &predicted].map(|object| {
            let mut view = visible(object, rules);
            rules.drift_tolerant_paths(live).filter(|_| tolerant).for_each(|path| path.remove(&mut view));
            view
        });
        if before == after { Self::Unchanged } else { Self::Becomes(predicted) }
    }
}

pub(crate) fn create(wanted: &Wanted, desired: Object, terminating: Option<Object>) -> Change {
    Change { directives: wanted.directives, ..Change::new(Action::Create, desired, terminating) }
}

/// The change for an object that exists. `None` if there is nothing to write or wait for.
pub(crate) fn update(
    wanted: &Wanted,
    desired: Object,
    live: &Object,
    outcome: Outcome,
    adoption: Option<Adoption>,
    rules: &Rules,
) -> Option<Change> {
    let moves_version = live.identified_version().is_some_and(|version| version != desired.api_version());
    let (action, predicted) = match (outcome, wanted.directives.update) {
        (Outcome::Unchanged, _) if adoption.is_some() || moves_version => (Action::Update, live.clone()),
        (Outcome::Unchanged, _) => return await_if_unready(desired, live, rules),
        (Outcome::Becomes(predicted) | Outcome::Immutable(predicted), Some(UpdateStrategy::Skip)) => {
            (Action::Skip, predicted)
        }
        (Outcome::Becomes(predicted), Some(UpdateStrategy::AlwaysReplace)) | (Outcome::Immutable(predicted), _) => {
            (Action::Replace, predicted)
        }
        (Outcome::Becomes(predicted), _) => (Action::Update, predicted),
    };
    let adoption = adoption.filter(|_| action != Action::Skip);
    let change = Change::new(action, desired, Some(live.clone()));
    Some(Change { predicted: Some(predicted), adoption, directives: wanted.directives, ..change })
}

pub(crate) fn await_if_unready(desired: Object, live: &Object, rules: &Rules) -> Option<Change> {
    let unready = Readiness::of(live, rules).state != State::Ready;
    unready.then(|| Change::new(Action::Await, desired, Some(live.clone()))).filter(|change| change.wait == Wait::Ready)
}

/// Whether applying to `current` changes nothing beyond what was approved for the object that planning saw.
pub(crate) fn still_holds(change: &Change, current: &Object, rules: &Rules) -> bool {
    let touched = |live: &Object| -> HashSet<String> {
        let predicted = Ownership::of(live, &change.object, rules).predict();
        let patch = json_patch::diff(&visible(live, rules), &visible(&predicted, rules));
        patch.iter().map(|operation| operation.path().to_string()).collect()
    };
    change.live.as_ref().is_some_and(|planned| touched(current).is_subset(&touched(planned)))
}
