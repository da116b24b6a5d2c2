//! Readiness of Kubernetes' own kinds.

use super::{Readiness, State, unobserved};
use crate::object::json::{items, text};
use crate::object::{Object, kinds};
use crate::rules::annotations::minimum_available;

/// `Some` holds the reason that the object is not ready.
type Obstacle = Option<Readiness>;

pub(super) fn readiness(object: &Object) -> Readiness {
    if let Some(state) = idle_state(object) {
        return Readiness::new(State::Ready, format!("It is {state}, so it is not awaited"));
    }
    let obstacle = match (object.kind().group.as_str(), object.kind().kind.as_str()) {
        kinds::CRD => unmet(object, &["Established", "NamesAccepted"]),
        kinds::API_SERVICE => unmet(object, &["Available"]),
        kinds::POD => pod(object),
        kinds::SERVICE => service(object),
        kinds::DEPLOYMENT => unobserved(object).or_else(|| deployment(object)),
        kinds::DAEMON_SET => unobserved(object).or_else(|| daemon_set(object)),
        kinds::STATEFUL_SET => unobserved(object).or_else(|| stateful_set(object)),
        kinds::JOB => job(object),
        _ => None,
    };
    obstacle.unwrap_or_else(Readiness::ready)
}

/// Why no controller will work on the object, if its manifest says so.
pub(crate) fn idle_state(object: &Object) -> Option<&'static str> {
    let is_set = |kind, field| object.is(kind) && object.spec()[field] == true;
    is_set(kinds::JOB, "suspend").then_some("suspended").or(is_set(kinds::DEPLOYMENT, "paused").then_some("paused"))
}

fn count(object: &Object, field: &str) -> i64 {
    object.status()[field].as_i64().unwrap_or(0)
}

fn replicas(object: &Object) -> i64 {
    object.spec()["replicas"].as_i64().unwrap_or(1)
}

fn short_of(missing: i64, what: &str) -> Obstacle {
    (missing > 0).then(|| Readiness::ongoing(format!("Waiting for {missing} {what}")))
}

fn unmet(object: &Object, required: &[&str]) -> Obstacle {
    let name = required.iter().find(|name| object.condition(name, "True").is_none())?;
    Some(Readiness::ongoing(match object.conditions().find(|condition| condition.name == *name) {
        Some(condition) => format!("Condition {condition}"),
        None => format!("Condition {name} is not set"),
    }))
}

fn pod(pod: &Object) -> Obstacle {
    let phase = text(&pod.status()["phase"]);
    let described =
        || super::blockers::pod_trouble(pod).map_or_else(|| phase.to_owned(), |why| format!("{phase}: {why}"));
    match phase {
        "Succeeded" => None,
        "Running" => unmet(pod, &["Initialized", "Ready", "PodScheduled"]),
        "Failed" | "Unknown" => Some(Readiness::failed(format!("Phase is {}", described()))),
        _ => Some(Readiness::ongoing(described())),
    }
}

fn service(service: &Object) -> Obstacle {
    let unassigned =
        service.spec()["type"] == "LoadBalancer" && items(&service.status()["loadBalancer"]["ingress"]).is_empty();
    unassigned.then(|| Readiness::ongoing("Load balancer ingress is empty"))
}

fn deployment(object: &Object) -> Obstacle {
    if let Some(condition) = object.condition("Progressing", "False") {
        let message = format!("Deployment is not progressing: {} (message: {})", condition.reason, condition.message);
        return Some(Readiness::failed(message));
    }
    if let Some(condition) = object.condition("ReplicaFailure", "True") {
        return Some(Readiness::ongoing(format!("Deployment has a replica failure: {}", condition.message)));
    }
    let updated = count(object, "updatedReplicas");
    if let Ok(Some(minimum)) = minimum_available(object, replicas(object)) {
        // Counting every old Pod as available gives the least that the new revision can have.
        let surely_new = (count(object, "availableReplicas") - (count(object, "replicas") - updated)).max(0);
        return short_of(minimum - surely_new, "more available replicas of the current revision");
    }
    short_of(count(object, "unavailableReplicas"), "unavailable replicas")
        .or_else(|| short_of(replicas(object) - count(object, "readyReplicas"), "replicas to be ready"))
        .or_else(|| short_of(replicas(object) - updated, "replicas to be updated"))
}

/// With `OnDelete`, Pods are updated only when someone deletes them.
fn rolls(object: &Object) -> bool {
    object.spec()["updateStrategy"]["type"] != "OnDelete"
}

fn daemon_set(object: &Object) -> Obstacle {
    short_of(
        count(object, "desiredNumberScheduled") - count(object, "updatedNumberScheduled"),
        "updated pods to be scheduled",
    )
    .filter(|_| rolls(object))
    .or_else(|| short_of(count(object, "numberUnavailable"), "unavailable pods"))
}

fn stateful_set(object: &Object) -> Obstacle {
    let partition = object.spec()["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    short_of(replicas(object) - partition - count(object, "updatedReplicas"), "replicas to be updated")
        .filter(|_| rolls(object))
        .or_else(|| short_of(replicas(object) - count(object, "readyReplicas"), "replicas to be ready"))
        .or_else(|| {
            short_of(replicas(object) - count(object, "availableReplicas"), "replicas to be ready for minReadySeconds")
                .filter(|_| object.spec()["minReadySeconds"].as_i64() > Some(0))
        })
        .or_else(|| short_of(count(object, "replicas") - replicas(object), "replicas to be deleted"))
}

fn job(job: &Object) -> Obstacle {
    if let Some(condition) = job.condition("Failed", "True") {
        return Some(Readiness::failed(format!("Failed with reason {}: {}", condition.reason, condition.message)));
    }
    job.condition("Complete", "True").is_none().then(|| {
        let [active, failed, succeeded] = ["active", "failed", "succeeded"].map(|field| count(job, field));
        Readiness::ongoing(format!("Waiting to complete ({active} active, {failed} failed, {succeeded} succeeded)"))
    })
}
