//! The marks that keep an object from being deleted: appctl's, kapp's and those of other tools.

use super::annotations::{self, DELETE_STRATEGY, PROTECT};
use crate::object::{Object, keys, kinds};

/// Why an object would go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Occasion {
    Prune,
    Delete,
}

const HELM_POLICY: &str = "helm.sh/resource-policy";
const WERF_POLICY: &str = "werf.io/resource-policy";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_PREFIX: &str = "kustomize.toolkit.fluxcd.io/";

/// A key, the item of its comma list that keeps the object, and the one occasion to which it is limited.
const MARKS: &[(&str, &str, Option<Occasion>)] = &[
    (HELM_POLICY, "keep", None),
    (ARGO_OPTIONS, "Prune=false", Some(Occasion::Prune)),
    (ARGO_OPTIONS, "Delete=false", Some(Occasion::Delete)),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled", None),
    ("kustomize.toolkit.fluxcd.io/reconcile", "disabled", None),
    ("kustomize.toolkit.fluxcd.io/ssa", "Ignore", None),
    ("cli-utils.sigs.k8s.io/on-remove", "keep", None),
    ("client.lifecycle.config.k8s.io/deletion", "detach", None),
    ("kluctl.io/skip-delete", "true", None),
    (WERF_POLICY, "keep", None),
    (WERF_POLICY, "skip-delete", None),
    ("werf.io/ownership", "anyone", None),
    ("action.timoni.sh/prune", "disabled", None),
];

/// Why the object is released and not deleted, if a mark says so. kapp's strategy wins, even where it is empty.
pub(crate) fn release_reason(object: &Object, occasion: Occasion) -> Result<Option<String>, String> {
    if object.has_annotation(DELETE_STRATEGY) {
        return Ok(annotations::delete_strategy(object)?.map(|_| "its delete strategy is orphan".to_owned()));
    }
    let holds = |(key, item, only): &&(&str, &str, Option<Occasion>)| {
        let values =
            object.annotation(key).into_iter().chain(object.label(key).filter(|_| key.starts_with(FLUX_PREFIX)));
        only.is_none_or(|only| only == occasion)
            && !(*key == HELM_POLICY && object.has_annotation(WERF_POLICY))
            && values.flat_map(|value| value.split(',')).any(|value| value.trim().eq_ignore_ascii_case(item))
    };
    Ok(MARKS.iter().find(holds).map(|(key, item, _)| format!("it has the mark {key}: {item}")))
}

/// The annotations that keep an object.
pub(crate) fn keys() -> impl Iterator<Item = &'static str> {
    MARKS.iter().map(|(key, ..)| *key).chain([PROTECT, DELETE_STRATEGY])
}

/// Any value but `false` protects, so that a slip in one destroys nothing.
pub(crate) fn is_protected(object: &Object) -> bool {
    // A workload's annotations are copied to its revisions, and stay there when they are taken off the workload.
    let is_copy = || {
        object.is_any(&[kinds::REPLICA_SET, kinds::CONTROLLER_REVISION])
            && object.managers_of(&["metadata", "annotations", PROTECT]).eq([keys::CONTROLLER_MANAGER])
    };
    object.annotation(PROTECT).is_some_and(|value| !value.eq_ignore_ascii_case("false")) && !is_copy()
}
