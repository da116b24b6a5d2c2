//! What an object says about why it does not go, or does not start.

use itertools::Itertools;

use super::custom::is_current;
use crate::object::escape::one_line;
use crate::object::json::{items, text};
use crate::object::{Object, kinds};

/// Kubernetes removes these itself once it is safe, so appctl never does.
const PROTECTION_FINALIZERS: &[&str] = &[
    "foregroundDeletion",
    "orphan",
    "kubernetes",
    "kubernetes.io/pv-protection",
    "kubernetes.io/pvc-protection",
    "kubernetes.io/vac-protection",
    "resource.kubernetes.io/delete-protection",
    "networking.k8s.io/service-cidr-finalizer",
    "batch.kubernetes.io/job-tracking",
];

/// The finalizers that a controller other than Kubernetes' own guards must clear.
pub fn foreign_finalizers(object: &Object) -> impl Iterator<Item = &str> {
    object.finalizers().filter(|finalizer| !PROTECTION_FINALIZERS.contains(finalizer))
}

/// Whether it is a workload that could be a controller, and runs no Pod.
pub fn is_scaled_to_zero(object: &Object) -> bool {
    object.is_any(&[kinds::DEPLOYMENT, kinds::STATEFUL_SET])
        && object.spec()["replicas"] == 0
        && !object.is_terminating()
}

pub fn deleting_message(object: &Object) -> String {
    match object.finalizers().join(", ") {
        finalizers if finalizers.is_empty() => "Deleting".to_owned(),
        finalizers => format!("Waiting on finalizers: {finalizers}"),
    }
}

/// The message of a `DeleteFailed` condition that is about the current generation.
pub fn delete_failure(object: &Object) -> Option<String> {
    let mut condition = object.condition("DeleteFailed", "True")?;
    condition.observed_generation = condition.observed_generation.or(object.status()["observedGeneration"].as_i64());
    let detail = text(&object.status()["usefulErrorMessage"]);
    is_current(&condition, object).then(|| format!("{condition} {detail}").trim().to_owned())
}

/// A line for each finalizer and failing condition of an object that is being deleted.
pub fn holding_back(object: &Object) -> Vec<String> {
    if !object.is_terminating() {
        return Vec::new();
    }
    let finalizers = object.finalizers().map(|finalizer| {
        let key = format!("v:{}", serde_json::Value::from(finalizer));
        let adder =
            object.managers().iter().find(|manager| manager.fields()["f:metadata"]["f:finalizers"].get(&key).is_some());
        match adder {
            Some(adder) => format!("finalizer {finalizer}, added by {}", adder.manager),
            None => format!("finalizer {finalizer}"),
        }
    });
    let conditions = object.conditions().filter(|condition| {
        let bad_when_true = object.is(kinds::NAMESPACE)
            || ["Fail", "Error", "Stalled", "Degraded", "Terminating"].iter().any(|word| condition.name.contains(word));
        let bad_when_false = object.kind().is_custom() && !condition.name.ends_with("ing");
        if bad_when_true { condition.status == "True" } else { bad_when_false && condition.status == "False" }
    });
    finalizers
        .map(|line| one_line(&line).into_owned())
        .chain(conditions.map(|condition| format!("condition {condition}")))
        .collect()
}

/// What a wait for the end of this terminating object says.
pub fn deletion_wait(object: &Object) -> String {
    let reasons = holding_back(object);
    if reasons.is_empty() { deleting_message(object) } else { format!("Waiting on {}", reasons.join("; ")) }
}

/// The status of each container, init containers first.
pub fn containers(pod: &Object) -> impl Iterator<Item = &serde_json::Value> {
    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|field| items(&pod.status()[field]))
}

/// Why a Pod is not running: an image, a crash, or no node.
pub fn pod_trouble(pod: &Object) -> Option<String> {
    let of_container = containers(pod).find_map(|container| {
        let (waiting, ended) = (&container["state"]["waiting"], &container["state"]["terminated"]);
        let exit_code = ended["exitCode"].as_i64().or(container["lastState"]["terminated"]["exitCode"].as_i64());
        let exit = exit_code.filter(|code| *code != 0).map_or_default(|code| format!("exit code {code}"));
        let state = match waiting.is_object() {
            true => waiting,
            false if exit.is_empty() || container["ready"] == true => return None,
            false if ended.is_object() => ended,
            false => &container["lastState"]["terminated"],
        };
        let parts = [text(&state["reason"]), &one_line(text(&state["message"])), &exit];
        Some(format!(
            "container {}: {}",
            text(&container["name"]),
            parts.iter().filter(|part| !part.is_empty()).join(": ")
        ))
    });
    of_container.or_else(|| pod.condition("PodScheduled", "False").map(|condition| condition.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::from_yaml;

    #[test]
    fn a_finalizer_is_shown_with_the_manager_that_added_it() {
        let object = from_yaml(
            r#"
            metadata:
              deletionTimestamp: "2027-01-01T00:00:00Z"
              finalizers: [example.com/hold]
              managedFields: [{manager: operator, fieldsV1: {"f:metadata": {"f:finalizers": {'v:"example.com/hold"': {}}}}}]
            "#,
        );
        assert_eq!(holding_back(&object), ["finalizer example.com/hold, added by operator"]);
    }

    #[test]
    fn a_stale_delete_failure_is_ignored() {
        let at = |observed: i64| {
            let status =
                format!("{{observedGeneration: {observed}, conditions: [{{type: DeleteFailed, status: 'True'}}]}}");
            delete_failure(&from_yaml(&format!("{{metadata: {{generation: 2}}, status: {status}}}")))
        };
        assert_eq!((at(1).is_some(), at(2).is_some()), (false, true));
    }
}
