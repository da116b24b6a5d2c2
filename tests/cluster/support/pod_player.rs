//! Writes the status that a kubelet and a cloud provider would, so that workloads become ready without nodes.
//!
//! A Pod that restarts always becomes Running and Ready; any other Succeeds. A Pod with "broken" in an image name
//! stays in ImagePullBackOff, or Fails if it does not restart always. A LoadBalancer Service gets a host name.
//!
//! This module needs only `control_plane` beside it, so that examples and benchmarks can include it by `#[path]`.

use std::collections::HashSet;
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::control_plane::ControlPlane;

type Namespaces = Mutex<HashSet<String>>;

/// Plays until it is dropped.
pub struct PodPlayer {
    ignored: Arc<Namespaces>,
}

impl PodPlayer {
    pub fn start(plane: &ControlPlane) -> Self {
        let ignored = Arc::default();
        let play = |resource, status_for| {
            let (http, url, ignored) = (plane.http_client(), plane.url(), Arc::downgrade(&ignored));
            thread::spawn(move || Part { http, url, resource, status_for, ignored }.play());
        };
        play("pods", pod_status);
        play("services", load_balancer_status);
        Self { ignored }
    }

    /// From now on, leaves the Pods and Services of `namespace` without a status.
    pub fn ignore(&self, namespace: &str) {
        self.ignored.lock().expect("no thread panics with this lock").insert(namespace.to_owned());
    }
}

/// The player of one resource.
struct Part {
    http: reqwest::blocking::Client,
    url: String,
    resource: &'static str,
    /// The status to give an object, if it needs one.
    status_for: fn(&Value) -> Option<Value>,
    ignored: Weak<Namespaces>,
}

impl Part {
    fn play(&self) {
        while self.ignored.strong_count() > 0 {
            if self.list_and_watch().is_err() {
                // The API server may be restarting.
                thread::sleep(Duration::from_millis(100));
            }
        }
    }

    fn list_and_watch(&self) -> Result<(), Box<dyn Error>> {
        let url = format!("{}/api/v1/{}", self.url, self.resource);
        let list: Value = self.http.get(&url).send()?.error_for_status()?.json()?;
        for object in list["items"].as_array().into_iter().flatten() {
            self.write_status(object)?;
        }
        let version = text(&list["metadata"]["resourceVersion"]);
        let watch = self.http.get(format!("{url}?watch=1&timeoutSeconds=60&resourceVersion={version}")).send()?;
        for line in BufReader::new(watch.error_for_status()?).lines() {
            let event: Value = serde_json::from_str(&line?)?;
            if event["type"] == "ADDED" || event["type"] == "MODIFIED" {
                self.write_status(&event["object"])?;
            }
        }
        Ok(())
    }

    fn write_status(&self, object: &Value) -> Result<(), Box<dyn Error>> {
        let (namespace, name) = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        let ignored = self.ignored.upgrade().ok_or("the player was dropped")?;
        if ignored.lock().expect("no thread panics with this lock").contains(namespace) {
            return Ok(());
        }
        if let Some(status) = (self.status_for)(object) {
            // A refusal means that the object has gone, which is fine.
            self.http
                .patch(format!("{}/api/v1/namespaces/{namespace}/{}/{name}/status", self.url, self.resource))
                .header("Content-Type", "application/merge-patch+json")
                .json(&json!({"status": status}))
                .send()?;
        }
        Ok(())
    }
}

fn pod_status(pod: &Value) -> Option<Value> {
    if !pod["status"]["containerStatuses"].is_null() {
        return None;
    }
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    let containers = pod["spec"]["containers"].as_array()?;
    let broken = containers.iter().any(|container| text(&container["image"]).contains("broken"));
    let (phase, state) = match (pod["spec"]["restartPolicy"] == "Always", broken) {
        (true, false) => ("Running", json!({"running": {"startedAt": now}})),
        (true, true) => {
            ("Pending", json!({"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}}))
        }
        (false, false) => ("Succeeded", json!({"terminated": {"exitCode": 0, "finishedAt": now}})),
        (false, true) => ("Failed", json!({"terminated": {"exitCode": 1, "finishedAt": now}})),
    };
    let ready = phase == "Running";
    let conditions = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)]
        .map(|(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now}));
    let container_status = |container: &Value| {
        let (name, image) = (&container["name"], &container["image"]);
        json!({"name": name, "image": image, "imageID": "", "ready": ready, "restartCount": 0, "state": state})
    };
    let container_statuses: Vec<Value> = containers.iter().map(container_status).collect();
    Some(json!({"phase": phase, "conditions": conditions, "containerStatuses": container_statuses}))
}

fn load_balancer_status(service: &Value) -> Option<Value> {
    let pending = service["spec"]["type"] == "LoadBalancer" && service["status"]["loadBalancer"]["ingress"].is_null();
    pending.then(|| json!({"loadBalancer": {"ingress": [{"hostname": "localhost"}]}}))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
