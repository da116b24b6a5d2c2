//! A Kubernetes object and its identity.

mod api_error;
mod built_in;
mod catalog;
mod decode;
pub(crate) mod escape;
mod id;
pub(crate) mod json;
pub(crate) mod keys;
pub(crate) mod kinds;
mod selector;
mod summary;
mod survey;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub(crate) use api_error::Reason;
pub use api_error::{ApiError, ApiErrorKind};
pub(crate) use catalog::{Catalog, Resource};
pub(crate) use decode::{Decoded, FieldManager, has_field};
use escape::one_line;
pub use id::{GroupKind, ObjectId};
pub(crate) use id::{is_dns_label, is_dns_subdomain, is_similar, name_suffix, random_suffix};
use jiff::Timestamp;
use json::{items, text};
pub use selector::Selector;
pub(crate) use selector::{is_label, is_qualified_name};
use serde_json::Value;
use summary::Summary;
pub use survey::Gap;
pub(crate) use survey::{Extent, Inventory, Reach, Survey};

/// An object from a manifest or from the cluster. Cloning is cheap. `Debug` leaves the content out, since it may be a
/// Secret's.
#[derive(Clone, derive_more::Debug)]
#[debug("Object({self})")]
pub struct Object(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    id: ObjectId,
    value: Value,
    managers: Vec<FieldManager>,
    metadata_only: bool,
    /// Takes the place of the UID of a live object that has none.
    stand_in: Option<Box<str>>,
    summary: Summary,
}

/// One entry of `metadata.ownerReferences`.
#[derive(Clone, Debug)]
pub(crate) struct OwnerRef<'a> {
    pub uid: &'a str,
    pub name: &'a str,
    pub kind: GroupKind,
    pub controller: bool,
}

/// One entry of `status.conditions`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Condition<'a> {
    pub name: &'a str,
    pub status: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
    pub observed_generation: Option<i64>,
}

impl Object {
    /// Wraps a JSON value. Missing parts of the identity are empty.
    pub fn new(value: Value) -> Self {
        Self::from_parts(value, Vec::new(), false)
    }

    fn from_parts(value: Value, managers: Vec<FieldManager>, metadata_only: bool) -> Self {
        let id = ObjectId::of(&value);
        let summary = Summary::of(&value, &id);
        Self(Arc::new(Inner { id, value, managers, metadata_only, stand_in: None, summary }))
    }

    /// Changes the object, copying it first if it is shared.
    pub(crate) fn edit(&mut self, change: impl FnOnce(&mut Value)) {
        let inner = Arc::make_mut(&mut self.0);
        change(&mut inner.value);
        inner.id.follow(&inner.value);
        inner.summary = Summary::of(&inner.value, &inner.id);
    }

    /// The identity, which does not depend on the API version.
    pub fn id(&self) -> &ObjectId {
        &self.0.id
    }

    /// The content, without `metadata.managedFields`. A Secret's values are not masked.
    pub fn value(&self) -> &Value {
        &self.0.value
    }

    /// The API group and kind.
    pub fn kind(&self) -> &GroupKind {
        &self.0.id.kind
    }

    /// `metadata.name`.
    pub fn name(&self) -> &str {
        &self.0.id.name
    }

    /// `metadata.namespace`, empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.0.id.namespace
    }

    /// `apiVersion`.
    pub fn api_version(&self) -> &str {
        text(&self.value()["apiVersion"])
    }

    /// `metadata.uid`, empty for an object that is not live. Where a server gives none, its name and time of creation.
    pub fn uid(&self) -> &str {
        self.0.stand_in.as_deref().unwrap_or(&self.0.summary.uid)
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.0.summary.label(key).unwrap_or_else(|| self.metadata()["labels"][key].as_str())
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0.summary.may_have_annotation(key).then(|| self.metadata()["annotations"][key].as_str())?
    }

    /// When the server created it.
    pub fn created(&self) -> Option<Timestamp> {
        text(&self.metadata()["creationTimestamp"]).parse().ok()
    }

    /// Whether it has been deleted and is still held back.
    pub fn is_terminating(&self) -> bool {
        self.0.summary.is_terminating
    }

    pub(crate) fn is(&self, kind: kinds::Kind) -> bool {
        self.kind().is(kind)
    }

    pub(crate) fn is_any(&self, kinds: &[kinds::Kind]) -> bool {
        self.kind().is_any(kinds)
    }

    /// Such as `deployment/web`.
    pub(crate) fn short_name(&self) -> String {
        format!("{}/{}", self.kind().kind.to_lowercase(), self.name())
    }

    /// As `kind/namespace/name`, or without a namespace as `kind/name`.
    pub(crate) fn placed_name(&self) -> String {
        self.short_name().replacen('/', &format!("/{}/", self.namespace()).replace("//", "/"), 1)
    }

    /// The order of tables.
    pub(crate) fn sort_key(&self) -> (&str, &str, &str) {
        (self.namespace(), self.name(), &self.kind().kind)
    }

    pub(crate) fn version(&self) -> &str {
        self.api_version().rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn metadata(&self) -> &Value {
        &self.value()["metadata"]
    }

    pub(crate) fn spec(&self) -> &Value {
        &self.value()["spec"]
    }

    pub(crate) fn status(&self) -> &Value {
        &self.value()["status"]
    }

    pub(crate) fn resource_version(&self) -> &str {
        text(&self.metadata()["resourceVersion"])
    }

    /// Whether it has all that `other` does, which may be only the metadata.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        if other.is_metadata_only() {
            (self.id(), self.metadata()) == (other.id(), other.metadata())
        } else {
            self == other
        }
    }

    pub(crate) fn generation(&self) -> Option<i64> {
        self.metadata()["generation"].as_i64()
    }

    pub(crate) fn has_annotation(&self, key: &str) -> bool {
        self.annotation(key).is_some()
    }

    /// The values of the annotation `key` and of every `key.suffix`, with their keys.
    pub(crate) fn annotation_family<'a>(&'a self, key: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let annotations = json::entries(&self.metadata()["annotations"]).map(|(name, value)| (&**name, text(value)));
        annotations.filter(move |(name, _)| {
            name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        })
    }

    pub(crate) fn finalizers(&self) -> impl Iterator<Item = &str> {
        items(&self.metadata()["finalizers"]).iter().map(text)
    }

    pub(crate) fn owners(&self) -> impl Iterator<Item = OwnerRef<'_>> {
        items(&self.metadata()["ownerReferences"]).iter().map(|owner| OwnerRef {
            uid: text(&owner["uid"]),
            name: text(&owner["name"]),
            kind: GroupKind::of(text(&owner["apiVersion"]), text(&owner["kind"])),
            controller: owner["controller"] == true,
        })
    }

    pub(crate) fn has_owners(&self) -> bool {
        !items(&self.metadata()["ownerReferences"]).is_empty()
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = Condition<'_>> {
        items(&self.status()["conditions"]).iter().map(|condition| Condition {
            name: text(&condition["type"]),
            status: text(&condition["status"]),
            reason: text(&condition["reason"]),
            message: text(&condition["message"]),
            observed_generation: condition["observedGeneration"].as_i64(),
        })
    }

    /// The condition of this type, if it has this status.
    pub(crate) fn condition(&self, name: &str, status: &str) -> Option<Condition<'_>> {
        self.conditions().find(|condition| condition.name == name && condition.status == status)
    }

    /// The template of the Pods that this workload makes.
    pub(crate) fn pod_template(&self) -> Option<&Value> {
        if self.is(kinds::CRON_JOB) {
            return self.spec()["jobTemplate"]["spec"].get("template");
        }
        self.is_any(kinds::WORKLOADS).then(|| &self.spec()["template"])
    }

    /// The Pod itself, or the template of the Pods that it makes.
    pub(crate) fn pod(&self) -> Option<&Value> {
        if self.is(kinds::POD) { Some(self.value()) } else { self.pod_template() }
    }

    /// The kind that this CustomResourceDefinition defines.
    pub(crate) fn defined_kind(&self) -> Option<GroupKind> {
        self.is(kinds::CRD).then(|| GroupKind::new(text(&self.spec()["group"]), text(&self.spec()["names"]["kind"])))
    }

    /// Whether it is a Namespace or a CRD, whose deletion takes its contents along.
    pub(crate) fn is_container(&self) -> bool {
        self.is_namespace() || self.is(kinds::CRD)
    }

    /// Under any address, such as that of an OpenShift Project. The server puts this label on Namespaces alone.
    pub(crate) fn is_namespace(&self) -> bool {
        self.is(kinds::NAMESPACE)
            || (self.namespace().is_empty()
                && self.kind().is_custom()
                && self.label("kubernetes.io/metadata.name") == Some(self.name()))
    }

    /// Whether `object` lives in this Namespace, or is defined by this CRD.
    pub(crate) fn contains(&self, object: &Object) -> bool {
        let GroupKind { group, kind } = object.kind();
        (self.is_namespace() && self.name() == object.namespace())
            || (self.is(kinds::CRD) && self.spec()["group"] == *group && self.spec()["names"]["kind"] == *kind)
    }

    pub(crate) fn managers(&self) -> &[FieldManager] {
        &self.0.managers
    }

    /// The field managers of the field at this path.
    pub(crate) fn managers_of(&self, path: &[&str]) -> impl Iterator<Item = &str> {
        self.managers().iter().filter(move |entry| has_field(&entry.fields(), path)).map(|entry| &*entry.manager)
    }

    /// The value of `appctl/applied` for a manifest that does not have that annotation yet.
    pub(crate) fn fingerprint(&self) -> String {
        json::fingerprint(&json::to_text(self.value()))
    }

    /// Whether only the metadata was fetched.
    pub(crate) fn is_metadata_only(&self) -> bool {
        self.0.metadata_only
    }

    /// The namespace and name of the Helm release whose marks it has.
    pub(crate) fn release(&self) -> Option<(&str, &str)> {
        let marks = self.annotation(keys::RELEASE_NAMESPACE).zip(self.annotation(keys::RELEASE_NAME));
        marks.filter(|_| self.label(keys::MANAGED_BY) == Some("Helm"))
    }

    /// The name of the release, if it is one of Helm's records.
    pub(crate) fn recorded_release(&self) -> Option<&str> {
        self.label("name")
            .filter(|_| self.label("owner") == Some("helm") && self.name().starts_with("sh.helm.release."))
    }

    /// The value that the identity annotation has on a member.
    pub(crate) fn identity(&self) -> String {
        format!("v1;{};{}", self.id().key(), self.api_version())
    }

    /// The address that the identity annotation names.
    pub(crate) fn identified_as(&self) -> Option<ObjectId> {
        let ([namespace, group, kind, name], _) = summary::split_identity(self.annotation(keys::IDENTITY)?)?;
        Some(ObjectId::new(GroupKind::new(group, kind), namespace, name))
    }

    /// The API version in the identity annotation, if that annotation names this very object.
    pub(crate) fn identified_version(&self) -> Option<&str> {
        self.0.summary.identified_version.as_deref()
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.value() == other.value()
    }
}

impl Eq for Object {}

impl Hash for Object {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

/// Formats as `deployment/web (apps/v1) namespace: default`.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.namespace().is_empty() { "cluster" } else { "namespace: " };
        let (kind, name, version) = (self.kind().kind.to_lowercase(), self.name(), self.api_version());
        f.write_str(&one_line(&format!("{kind}/{name} ({version}) {place}{}", self.namespace())))
    }
}

impl fmt::Display for Condition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", one_line(self.name), one_line(self.status))?;
        // This condition repeats what admission said about the Namespace's contents, which may be Secrets.
        let denial = self.message.find(" denied ").filter(|_| self.name == "NamespaceDeletionContentFailure");
        let message = denial.map_or(self.message.into(), |end| format!("{} denied it", &self.message[..end]));
        let mut parts = [self.reason, &message].into_iter().filter(|part| !part.is_empty());
        parts.try_for_each(|part| write!(f, ": {}", one_line(part)))
    }
}

#[cfg(test)]
pub(crate) fn from_yaml(yaml: &str) -> Object {
    let value = &crate::manifest::parse("test", yaml).unwrap()[0].value;
    serde_json::from_str::<Decoded>(&value.to_string()).unwrap().into_object()
}
