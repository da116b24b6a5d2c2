//! Sets aside for a final step what the delete itself needs: the record's Namespace and the caller's own access.

use std::collections::HashSet;

use itertools::Itertools;

use crate::object::json::{items, text};
use crate::object::{Object, ObjectId, kinds};
use crate::plan::{Caller, Change, Plan, Timing};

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

pub(super) fn set_aside(changes: &mut [Change], caller: &Caller, record_namespace: Option<&str>) {
    let is_deleted = |change: &Change| change.is_delete() && change.cause().is_none();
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
    let namespaces = last.iter().map(|id| id.namespace.as_str()).chain(record_namespace);
    last.extend(namespaces.map(|name| ObjectId::new(kinds::NAMESPACE, "", name)).collect::<Vec<_>>());

    // One cluster-scoped binding can own everything. Otherwise each namespace needs an anchor of its own.
    let anchors: Vec<ObjectId> = match bindings.iter().find(|binding| binding.namespace().is_empty()) {
        Some(binding) => vec![binding.id().clone()],
        None => {
            let is_last = |object: &&Object| last.contains(object.id());
            let containers = deleted().filter(is_last).filter(|object| object.is(kinds::NAMESPACE));
            let contained = bindings.iter().copied().chain(deleted().filter(is_last)).map(|one| (one.namespace(), one));
            let candidates =
                containers.map(|one| (one.name(), one)).chain(contained).filter(|(name, _)| !name.is_empty());
            candidates.unique_by(|(namespace, _)| *namespace).map(|(_, object)| object.id().clone()).collect()
        }
    };
    for change in changes.iter_mut().filter(|change| is_deleted(change) && last.contains(change.object.id())) {
        change.set_timing(if anchors.contains(change.object.id()) { Timing::Anchor } else { Timing::Last });
    }
}

impl Plan {
    /// The deletion of the final phase that takes this object along.
    pub(crate) fn anchor_of(&self, object: &Object) -> Option<&Object> {
        self.with_timing(Timing::Anchor).find(|anchor| match anchor.is(kinds::NAMESPACE) {
            true => anchor.contains(object),
            false => anchor.namespace().is_empty() || anchor.namespace() == object.namespace(),
        })
    }

    /// The objects that get an anchor as their owner, so that Kubernetes finishes where the caller no longer can.
    pub(crate) fn handed_over(&self) -> Vec<(&Object, &Object)> {
        let with_anchor =
            |object| Some((object, self.anchor_of(object).filter(|anchor| !anchor.is(kinds::NAMESPACE))?));
        self.with_timing(Timing::Last).chain(&self.app.record).filter_map(with_anchor).collect()
    }

    fn with_timing(&self, timing: Timing) -> impl Iterator<Item = &Object> {
        self.changes.iter().filter(move |change| change.timing() == timing).map(|change| &change.object)
    }
}
