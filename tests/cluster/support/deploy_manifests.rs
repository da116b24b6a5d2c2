//! More small manifests, for the tests of deploys and of kapp's annotations and Config.

use serde_json::{Value, json};

use super::manifests::{Manifest, config_map, deployment, object, yaml};

impl Manifest {
    /// Adds the annotation `kapp.k14s.io/<name>`.
    pub fn kapp(self, name: &str, value: &str) -> Self {
        self.annotated(&format!("kapp.k14s.io/{name}"), value)
    }

    /// Makes the objects Helm hooks of these events.
    pub fn hook(self, events: &str) -> Self {
        self.annotated("helm.sh/hook", events)
    }

    pub fn hook_policy(self, policies: &str) -> Self {
        self.annotated("helm.sh/hook-delete-policy", policies)
    }

    pub fn with_spec(self, spec: Value) -> Self {
        self.with(json!({"spec": spec}))
    }

    /// Merges `pod_spec` into a workload's Pod template.
    pub fn with_pod_spec(self, pod_spec: Value) -> Self {
        self.with_spec(json!({"template": {"spec": pod_spec}}))
    }
}

/// A ConfigMap with exactly this `data`.
pub fn config_map_of(name: &str, data: Value) -> Manifest {
    object("v1", "ConfigMap", name).with(json!({"data": data}))
}

/// A ConfigMap that holds `key: <value>`.
pub fn setting(name: &str, value: &str) -> Manifest {
    config_map(name).with(json!({"data": {"key": value}}))
}

/// A Deployment whose one container has these fields besides a name and an image.
pub fn deployment_with(name: &str, fields: Value) -> Manifest {
    let mut container = json!({"name": "main", "image": "example/app:1"});
    json_patch::merge(&mut container, &fields);
    deployment(name).with_pod_spec(json!({"containers": [container]}))
}

pub fn pod(name: &str, image: &str) -> Manifest {
    object("v1", "Pod", name).with_spec(json!({"containers": [{"name": "main", "image": image}]}))
}

/// A Job that is tried once.
pub fn job(name: &str, image: &str) -> Manifest {
    object("batch/v1", "Job", name)
        .with_spec(json!({"backoffLimit": 0}))
        .with_pod_spec(json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]}))
}

/// A suspended CronJob whose Pods would have `pod_spec`.
pub fn cron_job(name: &str, mut pod_spec: Value) -> Manifest {
    pod_spec["restartPolicy"] = json!("Never");
    let job_template = json!({"spec": {"template": {"spec": pod_spec}}});
    object("batch/v1", "CronJob", name)
        .with_spec(json!({"schedule": "@yearly", "suspend": true, "jobTemplate": job_template}))
}

pub fn rbac(kind: &str, name: &str) -> Manifest {
    object("rbac.authorization.k8s.io/v1", kind, name)
}

/// A kapp Config document with the sections in the YAML mapping `sections`.
#[track_caller]
pub fn config(sections: &str) -> Manifest {
    yaml(sections).with(json!({"apiVersion": "kapp.k14s.io/v1alpha1", "kind": "Config"}))
}
