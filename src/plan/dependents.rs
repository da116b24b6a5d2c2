//! An ownerReference says that an object should go with its owner. These are the objects for which that is not enough.

use super::Membership;
use crate::object::json::entries;
use crate::object::{FieldManager, Object, has_field, keys, kinds};

/// The field managers with which people and deploy tools create objects. A `*` stands for any ending.
const AUTHORS: &[&str] = &[
    "kubectl",
    "kubectl-create",
    "kubectl-client-side-apply",
    "kubectl-last-applied",
    "kubectl-replace",
    "kubectl-run",
    "kubectl-expose",
    "kubectl-autoscale",
    "oc",
    "Mozilla",
    "dashboard",
    "k9s",
    keys::FIELD_MANAGER,
    keys::PLAIN_MANAGER,
    "kapp",
    "helm",
    "helm-controller",
    "kustomize-controller",
    "argocd-controller",
    "argocd-application-controller",
    "kluctl",
    "kpt",
    "timoni",
    "werf",
    "nelm",
    "skaffold",
    "Terraform",
    "HashiCorp",
    "terraform-provider-*",
    "pulumi-*",
];

/// By convention, the name of a controller's field manager has one of these in it.
const CONTROLLERS: &[&str] =
    &["controller", "operator", "manager", "injector", "scheduler", "scaler", "kubelet", "reloader"];

/// Whether it holds data or other objects, belongs to another app or release, or was written by a person or deploy tool.
pub(super) fn stands_alone(object: &Object, membership: &Membership) -> bool {
    let is_controlled = object.owners().any(|owner| owner.controller);
    // An operator that runs Helm marks what it makes in the same way, and controls it.
    let is_in_a_release = object.has_annotation(keys::RELEASE_NAME);
    // A person who makes a Job from a CronJob only starts that early, and it goes on to trim the Job like any other.
    let is_run_of_its_owner = is_controlled && object.has_annotation("cronjob.kubernetes.io/instantiate");
    object.is_any(kinds::STORAGE)
        || object.is_container()
        || (!is_controlled && (object.is(kinds::SECRET) || is_in_a_release))
        || membership.is_another_apps(object)
        || (object.managers().iter().any(is_handmade) && !is_run_of_its_owner)
}

/// To label, scale or debug what a controller made does not make it one's own. To give it an owner or data does.
fn is_handmade(entry: &FieldManager) -> bool {
    let is_author = is_author(&entry.manager);
    if !entry.subresource.is_empty() || !(is_author || entry.manager.starts_with("kubectl-")) {
        return false;
    }
    let fields = entry.fields();
    let has_content = is_author && entries(&fields).any(|(field, _)| field != "f:metadata");
    has_content
        || [&["metadata", "ownerReferences"][..], &["data"], &["binaryData"]]
            .iter()
            .any(|path| has_field(&fields, path))
}

pub(super) fn is_controller(entry: &FieldManager) -> bool {
    let name = entry.manager.to_lowercase();
    !entry.subresource.is_empty() || (!is_author(&entry.manager) && CONTROLLERS.iter().any(|word| name.contains(word)))
}

fn is_author(manager: &str) -> bool {
    AUTHORS.iter().any(|author| author.strip_suffix('*').map_or(manager == *author, |start| manager.starts_with(start)))
}
