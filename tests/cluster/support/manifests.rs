//! Small manifests that tests put together: `config_map("a").annotated("x", "y") + deployment("web")`.

use std::fmt;
use std::ops::Add;

use serde_json::{Value, json};

/// RBAC rules that allow everything.
pub const ALL_RIGHTS: &str = "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]";

/// One or more objects. It displays as a YAML stream.
#[derive(Clone)]
pub struct Manifest(Vec<Value>);

impl Manifest {
    /// Merges `patch` into every object.
    pub fn with(mut self, patch: Value) -> Self {
        self.0.iter_mut().for_each(|object| json_patch::merge(object, &patch));
        self
    }

    pub fn in_namespace(self, namespace: &str) -> Self {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotated(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Asks for the objects to be left behind on delete.
    pub fn orphaned(self) -> Self {
        self.annotated("kapp.k14s.io/delete-strategy", "orphan")
    }

    /// Gives the objects the labels and annotations of `original`, as it is stored in the cluster.
    pub fn marked_like(self, original: &Value) -> Self {
        let metadata = &original["metadata"];
        self.with(json!({"metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]}}))
    }

    /// Gives the objects an owner, as it is stored in the cluster.
    pub fn owned_by(self, owner: &Value, controller: bool) -> Self {
        self.with(json!({"metadata": {"ownerReferences": [{
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"],
            "controller": controller,
        }]}}))
    }
}

impl Add for Manifest {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

impl FromIterator<Self> for Manifest {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for object in &self.0 {
            write!(formatter, "---\n{}", serde_saphyr::to_string(object).map_err(|_| fmt::Error)?)?;
        }
        Ok(())
    }
}

#[track_caller]
pub fn yaml(documents: &str) -> Manifest {
    Manifest(serde_saphyr::from_multiple(documents).expect("the YAML is valid"))
}

/// An object with nothing but its identity.
pub fn object(api_version: &str, kind: &str, name: &str) -> Manifest {
    Manifest(vec![json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})])
}

pub fn namespace(name: &str) -> Manifest {
    object("v1", "Namespace", name)
}

/// A ConfigMap that holds `key: value`.
pub fn config_map(name: &str) -> Manifest {
    object("v1", "ConfigMap", name).with(json!({"data": {"key": "value"}}))
}

pub fn secret(name: &str, password: &str) -> Manifest {
    object("v1", "Secret", name).with(json!({"stringData": {"password": password}}))
}

pub fn service_account(name: &str) -> Manifest {
    object("v1", "ServiceAccount", name)
}

/// A Service for the Pods of the workload of the same name.
pub fn service(name: &str) -> Manifest {
    object("v1", "Service", name).with(json!({"spec": {"selector": {"app": name}, "ports": [{"port": 443}]}}))
}

/// A Deployment of one Pod, labelled `app: <name>`. It omits `replicas`.
pub fn deployment(name: &str) -> Manifest {
    workload("Deployment", name, "example/app:1")
}

/// A Deployment, StatefulSet or DaemonSet whose one container is named `main`.
pub fn workload(kind: &str, name: &str, image: &str) -> Manifest {
    object("apps/v1", kind, name).with(json!({"spec": {
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}},
    }}))
}

/// A PersistentVolumeClaim that nothing provisions.
pub fn claim(name: &str) -> Manifest {
    object("v1", "PersistentVolumeClaim", name).with(json!({"spec": claim_spec()}))
}

pub fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

/// A Role or ClusterRole with `rules` (a YAML list), and a binding of the same name that gives it to `user`.
pub fn access(role_kind: &str, name: &str, user: &str, rules: &str) -> Manifest {
    let rules: Value = serde_saphyr::from_str(rules).expect("the rules are YAML");
    let rbac = |kind: &str| object("rbac.authorization.k8s.io/v1", kind, name);
    rbac(role_kind).with(json!({"rules": rules}))
        + rbac(&format!("{role_kind}Binding")).with(json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": name},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": user}],
        }))
}

/// The kind of [`widget`], for the test client.
pub const WIDGET: &str = "$NS.example.com/v1/Widget";

pub const CRD: &str = "CustomResourceDefinition";

/// The name of [`widget_crd`].
pub const WIDGET_CRD: &str = "widgets.$NS.example.com";

/// The CRD of a namespaced kind that takes any fields and has a status. Its group is unique to the sandbox.
pub fn widget_crd() -> Manifest {
    crd("$NS.example.com", "Widget")
}

pub fn widget(name: &str) -> Manifest {
    object("$NS.example.com/v1", "Widget", name)
}

/// The CRD of a namespaced kind with the one version `v1`.
pub fn crd(group: &str, kind: &str) -> Manifest {
    let plural = format!("{}s", kind.to_lowercase());
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}")).with(json!({"spec": {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [crd_version("v1", true, true)],
    }}))
}

/// An entry of a CRD's `spec.versions`.
pub fn crd_version(name: &str, served: bool, storage: bool) -> Value {
    json!({
        "name": name,
        "served": served,
        "storage": storage,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
    })
}

/// A fail-closed ValidatingWebhookConfiguration named `$NS-<service>`, with the webhook `<service>.example.com`. It
/// guards `operation` on core `resource`s, in the sandbox's namespace only. No Service ever has endpoints here, so
/// its backend is dead.
pub fn dead_webhook(service: &str, operation: &str, resource: &str) -> Manifest {
    object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", &format!("$NS-{service}")).with(json!({
        "webhooks": [{
            "name": format!("{service}.example.com"),
            "clientConfig": {"service": {"namespace": "$NS", "name": service}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "$NS"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}],
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 1,
        }],
    }))
}

/// An APIService for version `v1` of `group`, whose backend is dead. It stalls the deletion of every Namespace, so it
/// needs a private control plane.
pub fn dead_api_service(group: &str) -> Manifest {
    object("apiregistration.k8s.io/v1", "APIService", &format!("v1.{group}")).with(json!({"spec": {
        "group": group,
        "version": "v1",
        "service": {"namespace": "$NS", "name": "missing"},
        "groupPriorityMinimum": 1000,
        "versionPriority": 100,
    }}))
}
