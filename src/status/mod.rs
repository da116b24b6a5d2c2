//! Whether an object is ready, failed or blocked, and by what.

pub(crate) mod blockers;
mod built_in;
mod custom;

use std::time::Duration;

pub(crate) use self::built_in::idle_state;
use crate::object::{Object, kinds};
use crate::rules::Rules;

/// How far an object has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is what its manifest asks for.
    Ready,
    /// It may still get there.
    Ongoing,
    /// It will not get there without a change.
    Failed,
}

impl State {
    /// kapp's word: `ok`, `ongoing` or `fail`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ready => "ok",
            Self::Ongoing => "ongoing",
            Self::Failed => "fail",
        }
    }
}

/// An object's state, with the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// How far the object has come.
    pub state: State,
    /// What it waits for or why it failed. Often empty when ready.
    pub message: String,
    /// Changes that follow this one may start already.
    pub(crate) unblocks: bool,
    /// Staying in this state for so long is a failure.
    pub(crate) time_limit: Option<Duration>,
}

impl Readiness {
    /// Judges a live object by itself.
    pub(crate) fn of(object: &Object, rules: &Rules) -> Self {
        if object.is_terminating() {
            return match blockers::delete_failure(object) {
                Some(failure) => Self::failed(failure),
                None => Self::ongoing(blockers::deleting_message(object)),
            };
        }
        if object.is_metadata_only() {
            Self::ready()
        } else if object.is_any(kinds::CARVEL) {
            custom::carvel(object)
        } else if let Some(rule) = rules.wait_rule(object) {
            custom::by_rule(object, rule)
        } else if object.kind().is_custom() {
            custom::by_convention(object, rules.reporting.is_awaited(object))
        } else {
            built_in::readiness(object)
        }
    }

    /// A Job has to complete and a Pod to succeed. Other hooks are only written.
    pub(crate) fn of_hook(object: &Object, rules: &Rules) -> Self {
        match Self::of(object, rules) {
            Self { state: State::Ready, .. } if object.is(kinds::POD) && object.status()["phase"] != "Succeeded" => {
                Self::ongoing("Running")
            }
            Self { state: State::Ready, .. } if idle_state(object) == Some("suspended") => {
                Self::ongoing("It is suspended")
            }
            readiness if object.is_any(&[kinds::JOB, kinds::POD, kinds::CRD]) => readiness,
            _ => Self::ready(),
        }
    }

    fn new(state: State, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), unblocks: false, time_limit: None }
    }

    fn ready() -> Self {
        Self::new(State::Ready, "")
    }

    pub(crate) fn ongoing(message: impl Into<String>) -> Self {
        Self::new(State::Ongoing, message)
    }

    fn failed(message: impl Into<String>) -> Self {
        Self::new(State::Failed, message)
    }
}

/// The wait for a controller to see the latest spec, if it has not yet.
fn unobserved(object: &Object) -> Option<Readiness> {
    let generation = object.generation()?;
    (object.status()["observedGeneration"].as_i64() < Some(generation))
        .then(|| Readiness::ongoing(format!("Waiting for generation {generation} to be observed")))
}

#[cfg(test)]
mod tests {
    use super::State::{Failed, Ongoing, Ready};
    use super::*;
    use crate::object::from_yaml;

    #[test]
    fn each_kind_is_judged_by_its_status() {
        let deployment = "apiVersion: apps/v1, kind: Deployment, spec: {replicas: 2}";
        let stateful_set = "apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 2}";
        let daemon_set = "apiVersion: apps/v1, kind: DaemonSet";
        let job = "apiVersion: batch/v1, kind: Job";
        let balancer = "apiVersion: v1, kind: Service, spec: {type: LoadBalancer, clusterIP: x}";
        let widget = "apiVersion: example.com/v1, kind: Widget";
        let app = "apiVersion: kappctrl.k14s.io/v1alpha1, kind: App";
        for (object, status, expected) in [
            (deployment, "observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2", Ready),
            (deployment, "observedGeneration: 1, replicas: 2, updatedReplicas: 2, readyReplicas: 2", Ongoing),
            (deployment, "observedGeneration: 2, replicas: 2, updatedReplicas: 1, readyReplicas: 2", Ongoing),
            (deployment, "observedGeneration: 2, conditions: [{type: Progressing, status: 'False'}]", Failed),
            (stateful_set, "observedGeneration: 2, replicas: 2, updatedReplicas: 2, readyReplicas: 2", Ready),
            (stateful_set, "observedGeneration: 2, replicas: 3, updatedReplicas: 3, readyReplicas: 3", Ongoing),
            (daemon_set, "observedGeneration: 2, desiredNumberScheduled: 0", Ready),
            (daemon_set, "observedGeneration: 2, desiredNumberScheduled: 1", Ongoing),
            (job, "conditions: [{type: Complete, status: 'True'}]", Ready),
            (job, "conditions: [{type: Failed, status: 'True'}]", Failed),
            (job, "active: 1", Ongoing),
            (balancer, "loadBalancer: {}", Ongoing),
            (balancer, "loadBalancer: {ingress: [{hostname: x}]}", Ready),
            ("apiVersion: v1, kind: Pod", "phase: Failed", Failed),
            ("apiVersion: v1, kind: Pod", "phase: Running", Ongoing),
            (widget, "", Ready),
            (widget, "observedGeneration: 1", Ongoing),
            (widget, "conditions: [{type: Ready, status: 'False'}]", Ongoing),
            (widget, "conditions: [{type: Ready, status: 'True', observedGeneration: 1}]", Ongoing),
            (widget, "conditions: [{type: Reconciling, status: 'True'}]", Ongoing),
            (widget, "conditions: [{type: Stalled, status: 'True'}]", Failed),
            (app, "", Ongoing),
            (app, "observedGeneration: 2, conditions: [{type: ReconcileFailed, status: 'True'}]", Failed),
        ] {
            let yaml = format!("{{{object}, metadata: {{generation: 2}}, status: {{{status}}}}}");
            assert_eq!(Readiness::of(&from_yaml(&yaml), &Rules::built_in()).state, expected, "{yaml}");
        }
    }
}
