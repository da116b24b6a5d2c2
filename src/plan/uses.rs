//! Which objects a workload needs in order to run.

use serde_json::Value;

use crate::object::json::{entries, items, text};
use crate::object::kinds::{self, Kind};
use crate::object::{Object, ObjectId};

/// Anywhere in a Pod's spec: the key of a reference, the field of it that holds the name, and what it names.
const REFERENCES: &[(&str, &str, Kind)] = &[
    ("configMap", "name", kinds::CONFIG_MAP),
    ("configMapKeyRef", "name", kinds::CONFIG_MAP),
    ("configMapRef", "name", kinds::CONFIG_MAP),
    ("imagePullSecrets", "name", kinds::SECRET),
    ("nodePublishSecretRef", "name", kinds::SECRET),
    ("secret", "name", kinds::SECRET),
    ("secret", "secretName", kinds::SECRET),
    ("azureFile", "secretName", kinds::SECRET),
    ("secretKeyRef", "name", kinds::SECRET),
    ("secretRef", "name", kinds::SECRET),
    ("persistentVolumeClaim", "claimName", kinds::PVC),
];

/// The claims, ConfigMaps, Secrets and ServiceAccount without which its Pods do not start. A custom resource counts as
/// a workload if it has a Pod template in the usual place.
pub(super) fn required_by(workload: &Object) -> Vec<ObjectId> {
    let pod = &workload.pod().unwrap_or(&workload.spec()["template"])["spec"];
    // Kubernetes makes the default account again.
    let accounts = ["serviceAccountName", "serviceAccount"].map(|field| text(&pod[field]));
    let account = accounts.into_iter().find(|name| !name.is_empty()).filter(|name| *name != "default");
    let mut found: Vec<_> = account.map(|name| (kinds::SERVICE_ACCOUNT, name)).into_iter().collect();
    collect(pod, false, &mut found);
    let claims = claims_of(workload, ordinals(workload, 0));
    found.into_iter().map(|(kind, name)| ObjectId::new(kind, workload.namespace(), name)).chain(claims).collect()
}

/// The Secrets that a Pod gets values from, if they exist.
pub(crate) fn secrets_of(pod: &Object) -> Vec<ObjectId> {
    let mut found = Vec::new();
    ["containers", "initContainers", "volumes"].iter().for_each(|part| collect(&pod.spec()[part], true, &mut found));
    found
        .into_iter()
        .filter(|(kind, _)| *kind == kinds::SECRET)
        .map(|(kind, name)| ObjectId::new(kind, pod.namespace(), name))
        .collect()
}

fn collect<'a>(value: &'a Value, with_optional: bool, found: &mut Vec<(Kind, &'a str)>) {
    items(value).iter().for_each(|item| collect(item, with_optional, found));
    for (key, child) in entries(value) {
        for (_, field, kind) in REFERENCES.iter().filter(|(known, ..)| known == key) {
            let counted =
                items(child).iter().chain([child]).filter(|reference| with_optional || reference["optional"] != true);
            found.extend(counted.filter_map(|reference| Some((*kind, reference[field].as_str()?))));
        }
        collect(child, with_optional, found);
    }
}

/// The ordinals of a StatefulSet's Pods, of which there are `at_least` so many.
pub(super) fn ordinals(set: &Object, at_least: u64) -> std::ops::Range<u64> {
    /// No cluster runs more Pods, so a larger count is a slip.
    const MOST: u64 = 150_000;
    let start = set.spec()["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(set.spec()["replicas"].as_u64().unwrap_or(1).max(at_least).min(MOST))
}

/// The claims that a StatefulSet makes from its templates for these Pods.
pub(super) fn claims_of(set: &Object, ordinals: impl Iterator<Item = u64>) -> Vec<ObjectId> {
    let templates = if set.is(kinds::STATEFUL_SET) { items(&set.spec()["volumeClaimTemplates"]) } else { &[] };
    let claim = |ordinal, template: &Value| {
        let name = format!("{}-{}-{ordinal}", text(&template["metadata"]["name"]), set.name());
        ObjectId::new(kinds::PVC, set.namespace(), &name)
    };
    ordinals.flat_map(|ordinal| templates.iter().map(move |template| claim(ordinal, template))).collect()
}

/// Every word in the value that could be the name of a version. Rules can put such a name anywhere.
pub(super) fn versions_named<'a>(value: &'a Value, found: &mut impl FnMut(&'a str)) {
    if text(value).contains("-ver-") {
        let words = text(value).split(|character: char| !character.is_alphanumeric() && !"-.".contains(character));
        words.filter(|word| word.contains("-ver-")).for_each(&mut *found);
    }
    items(value).iter().chain(entries(value).map(|(_, child)| child)).for_each(|child| versions_named(child, found));
}
