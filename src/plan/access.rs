//! Sets aside for a final step what the delete itself needs: the record's Namespace and the caller's own access.

use std::collections::HashSet;

use serde::Deserialize;

use super::{Action, Change, Timing};
use crate::object::json::{items, text};
use crate::object::{Object, ObjectId, kinds};

/// Who the API server takes the caller for.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Caller {
    username: String,
    groups: Vec<String>,
}

impl Caller {
    fn is_account(&self, namespace: &str, name: &str) -> bool {
        self.username == format!("system:serviceaccount:{namespace}:{name}")
    }

    pub fn is_bound_by(&self, binding: &Object) -> bool {
        let is_caller = |subject: &serde_json::Value| match (text(&subject["kind"]), text(&subject["name"])) {
            ("User", name) => self.username == name,
            ("Group", name) => self.groups.iter().any(|group| group == name),
            (_, name) => self.is_account(subject["namespace"].as_str().unwrap_or(binding.namespace()), name),
        };
        let needs_no_role = self.groups.iter().any(|group| group == "system:masters");
        !needs_no_role && binding.is_any(kinds::BINDINGS) && items(&binding.value()["subjects"]).iter().any(is_caller)
    }
}

pub(crate) fn set_aside(changes: &mut [Change], caller: &Caller, record_namespace: Option<&str>) {
    let is_deleted = |change: &Change| change.action == Action::Delete && change.cause.is_none();
    let deleted = || changes.iter().filter(|change| is_deleted(change)).map(|change| &change.object);
    let bindings: Vec<&Object> = deleted().filter(|object| caller.is_bound_by(object)).collect();
    let accounts = deleted()
        .filter(|object| object.is(kinds::SERVICE_ACCOUNT) && caller.is_account(object.namespace(), object.name()));
    let mut last: HashSet<ObjectId> =
        bindings.iter().copied().chain(accounts).map(|object| object.id().clone()).collect();
    for binding in &bindings {
        let role = &binding.value()["roleRef"];
        let (kind, namespace) =
            if role["kind"] == "Role" { (kinds::ROLE, binding.namespace()) } else { (kinds::CLUSTER_ROLE, "") };
        last.insert(ObjectId::new(kind, namespace, text(&role["name"])));
    }
    let namespaces: Vec<ObjectId> = last
        .iter()
        .map(|id| id.namespace.as_str())
        .chain(record_namespace)
        .map(|name| ObjectId::new(kinds::NAMESPACE, "", name))
        .collect();
    last.extend(namespaces);

    // One cluster-scoped binding can own everything. Otherwise each namespace needs an anchor of its own.
    let mut anchors: Vec<ObjectId> = bindings
        .iter()
        .find(|binding| binding.namespace().is_empty())
        .map(|binding| binding.id().clone())
        .into_iter()
        .collect();
    if anchors.is_empty() {
        let mut covered = HashSet::new();
        let is_last = |object: &&Object| last.contains(object.id());
        let containers = deleted()
            .filter(is_last)
            .filter(|object| object.is(kinds::NAMESPACE))
            .map(|object| (object.name(), object));
        let contained =
            bindings.iter().copied().chain(deleted().filter(is_last)).map(|object| (object.namespace(), object));
        let first_of_each =
            containers.chain(contained).filter(|(namespace, _)| !namespace.is_empty() && covered.insert(*namespace));
        anchors = first_of_each.map(|(_, object)| object.id().clone()).collect();
    }
    for change in changes.iter_mut().filter(|change| is_deleted(change) && last.contains(change.object.id())) {
        change.timing = if anchors.contains(change.object.id()) { Timing::Anchor } else { Timing::Last };
    }
}
