//! Live fields that have to go although appctl does not own them, so that an apply would leave them.

use serde_json::{Value, json};

use crate::object::json::{entries, is_empty, items, take};
use crate::object::{Object, kinds};
use crate::rules::{Location, Rules};

/// Keys of which a map may hold only one.
const ALTERNATIVES: &[&[&str]] = &[
    &["value", "valueFrom"],
    &["configMapKeyRef", "secretKeyRef", "fieldRef", "resourceFieldRef"],
    &["exec", "grpc", "httpGet", "sleep", "tcpSocket"],
    &[
        "configMap",
        "csi",
        "downwardAPI",
        "emptyDir",
        "ephemeral",
        "hostPath",
        "nfs",
        "persistentVolumeClaim",
        "projected",
        "secret",
    ],
];

/// Maps whose keys are the user's own.
pub(super) const FREE_FORM: &[&str] =
    &["annotations", "binaryData", "data", "labels", "matchLabels", "nodeSelector", "selector"];

/// The places that a rebase rule removes, and that only the live object has.
pub(super) fn by_rule(live: &Object, desired: &Object, rules: &Rules) -> Vec<Location> {
    let places = rules.removed_paths(desired).flat_map(|path| path.locate(live.value()));
    places.filter(|place| place.get(live.value()).is_some() && place.get(desired.value()).is_none()).collect()
}

/// Removes from `result`, which is what an apply would make of an object, what contradicts the manifest.
pub(super) fn clear_contradictions(result: &mut Value, live: &Object, desired: &Object, others: &Value) {
    let Some(spec) = result.get_mut("spec") else { return };
    if desired.pod_template().is_some() || desired.is(kinds::SERVICE) {
        clear_alternatives(spec, desired.spec());
    }
    if let (Some(Value::Array(ports)), true) = (spec.get_mut("ports"), desired.is(kinds::SERVICE)) {
        // A port without a name can only be the sole one.
        let declared = items(&desired.spec()["ports"]);
        ports.retain(|port| {
            declared.is_empty()
                || port["name"].is_string()
                || declared.iter().any(|wanted| wanted["port"] == port["port"])
        });
    }
    // The rest are defaults, which have no owner and so outlive what they were derived from.
    for (kind, field, other) in
        [(kinds::DEPLOYMENT, "strategy", "Recreate"), (kinds::STATEFUL_SET, "updateStrategy", "OnDelete")]
    {
        if desired.is(kind) && desired.spec()[field]["type"] == other {
            take(spec, &[field, "rollingUpdate"]);
        }
    }
    if desired.is(kinds::NETWORK_POLICY)
        && is_empty(&desired.spec()["policyTypes"])
        && others["f:spec"]["f:policyTypes"].is_null()
    {
        spec["policyTypes"] = if is_empty(&spec["egress"]) { json!(["Ingress"]) } else { json!(["Ingress", "Egress"]) };
    }
    if let (Some(wanted), Some(stored)) = (desired.pod_template(), live.pod_template())
        && let Some(Value::Object(pod)) = spec.pointer_mut(if desired.is(kinds::CRON_JOB) {
            "/jobTemplate/spec/template/spec"
        } else {
            "/template/spec"
        })
        && stored["spec"]["serviceAccountName"].is_string()
        && !pod.contains_key("serviceAccountName")
        && wanted["spec"]["serviceAccount"].is_null()
    {
        pod.remove("serviceAccount");
    }
}

fn clear_alternatives(result: &mut Value, desired: &Value) {
    match result {
        Value::Object(map) => {
            for choices in ALTERNATIVES.iter().filter(|choices| choices.iter().any(|key| desired.get(key).is_some())) {
                map.retain(|key, _| desired.get(key).is_some() || !choices.contains(&key.as_str()));
            }
            let children = map.iter_mut().filter(|(key, _)| !FREE_FORM.contains(&key.as_str()));
            children.for_each(|(key, child)| clear_alternatives(child, &desired[key]));
        }
        Value::Array(list) => {
            let namesake = |element: &Value| {
                items(desired).iter().find(|wanted| wanted["name"].is_string() && wanted["name"] == element["name"])
            };
            // Ports merge by number, and may not share a name.
            let is_renumbered = |element: &Value, wanted: &Value| {
                ["port", "containerPort"].iter().any(|number| element[number] != wanted[number])
            };
            list.retain(|element| namesake(element).is_none_or(|wanted| !is_renumbered(element, wanted)));
            list.iter_mut().for_each(|element| {
                namesake(element).into_iter().for_each(|wanted| clear_alternatives(element, wanted))
            });
        }
        _ => {}
    }
}

/// Whether the manifest declares a map or a list that has content now, and is empty in `result`.
pub(super) fn empties_a_collection(desired: &Value, live: &Value, result: &Value) -> bool {
    let in_items = || {
        itertools::izip!(items(desired), items(live), items(result))
            .any(|(desired, live, result)| empties_a_collection(desired, live, result))
    };
    ((desired.is_object() || desired.is_array()) && is_empty(result) && !is_empty(live))
        || entries(desired).any(|(key, child)| empties_a_collection(child, &live[key], &result[key]))
        || in_items()
}

/// The outermost places of `result` that `desired` lacks: those at the server's `paths`, or else those beside them.
pub(super) fn undeclared_near(paths: &[String], result: &Value, desired: &Value) -> Vec<Location> {
    fn walk(result: &Value, desired: &Value, place: &Location, found: &mut Vec<Location>) {
        let twin = |index: usize, element: &Value| match element.get("name") {
            Some(name) => items(desired).iter().find(|wanted| wanted["name"] == *name),
            None => desired.get(index),
        };
        let fields = entries(result).map(|(key, child)| (place.key(key), child, desired.get(key)));
        let elements =
            items(result).iter().enumerate().map(|(index, child)| (place.index(index), child, twin(index, child)));
        for (place, child, declared) in fields.chain(elements) {
            match declared {
                Some(declared) => walk(child, declared, &place, found),
                None => found.push(place),
            }
        }
    }
    let mut found = Vec::new();
    walk(result, desired, &Location::default(), &mut found);
    let dotted = |path: &str| path.replace('[', ".").replace(']', "") + ".";
    let is_near = |place: &str, path: &str| place.starts_with(path) || path.starts_with(place);
    let parent = |path: &str| {
        path.trim_end_matches('.').rsplit_once('.').map_or(String::new(), |(parent, _)| format!("{parent}."))
    };
    let distance = |place: &Location| {
        let place = place.dotted();
        let of_path =
            |path: &String| [dotted(path), parent(&dotted(path))].iter().position(|path| is_near(&place, path));
        paths
            .iter()
            .filter_map(of_path)
            .min()
            .filter(|_| !place.starts_with("metadata.") && !place.starts_with("status."))
    };
    let nearest = found.iter().filter_map(distance).min();
    found.retain(|place| nearest.is_some() && distance(place) == nearest);
    found
}

pub(super) fn merge_patch(before: &Value, after: &Value) -> Value {
    if !before.is_object() || !after.is_object() {
        return after.clone();
    }
    let changed = entries(before).chain(entries(after)).map(|(key, _)| key).filter(|key| before[key] != after[key]);
    changed.map(|key| (key, merge_patch(&before[key], &after[key]))).collect()
}
