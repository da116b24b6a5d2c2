//! A Node whose kubelet is a loopback server that knows only container logs.

use std::collections::HashMap;

use bytes::Bytes;
use http::{Request, Response};
use reqwest::Method;
use serde_json::json;

use super::client::Client;
use super::deploy_manifests::pod;
use super::manifests::{Manifest, object};
use super::mock_server::MockServer;
use super::sandbox::Sandbox;

/// How many lines every container has logged.
pub const LOG_LENGTH: usize = 15;

/// One line of a log, counted from 1. It is in capitals, so that it differs from a tag that names its source.
pub fn log_line(pod: &str, container: &str, number: usize) -> String {
    format!("<{pod} {container} {number}>").to_uppercase()
}

/// The Node `$NS`, which has the label `sandbox: $NS`. It is tainted, so that other tests' DaemonSets keep off it.
pub struct MockNode {
    kube: Client,
    _kubelet: MockServer,
}

impl MockNode {
    pub fn start(sandbox: &Sandbox) -> Self {
        let kubelet = MockServer::start(sandbox.plane().authority(), container_logs);
        sandbox.kube.create(object("v1", "Node", "$NS").labelled("sandbox", "$NS").with(json!({
            "spec": {"taints": [{"key": "sandbox", "effect": "NoSchedule"}]},
            "status": {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.port}},
            },
        })));
        Self { kube: sandbox.kube.clone(), _kubelet: kubelet }
    }

    /// A Pod on this Node, with the containers `main` and `helper`.
    pub fn pod(&self, name: &str) -> Manifest {
        let containers = ["main", "helper"].map(|name| json!({"name": name, "image": "example/app:1"}));
        let node_name = self.kube.expand("$NS");
        // No kubelet will confirm a graceful stop.
        pod(name, "")
            .with_spec(json!({"nodeName": node_name, "terminationGracePeriodSeconds": 0, "containers": containers}))
    }
}

impl Drop for MockNode {
    /// The Node must not outlive its port.
    fn drop(&mut self) {
        let _ = self.kube.request(Method::DELETE, &self.kube.path("Node", "$NS")).send();
    }
}

/// Answers `/containerLogs/<namespace>/<pod>/<container>`.
fn container_logs(request: &Request<Bytes>) -> Response<String> {
    let segments: Vec<&str> = request.uri().path().split('/').collect();
    let ["", "containerLogs", _, pod, container] = segments[..] else {
        return Response::builder().status(404).body(String::new()).expect("the status is valid");
    };
    let query: HashMap<_, _> = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).collect();
    let tail = query.get("tailLines").and_then(|count| count.parse().ok()).unwrap_or(LOG_LENGTH);
    let stamp = if query.contains_key("timestamps") { "2020-01-01T00:00:00Z " } else { "" };
    let numbers = LOG_LENGTH.saturating_sub(tail) + 1..=LOG_LENGTH;
    Response::new(numbers.map(|number| format!("{stamp}{}\n", log_line(pod, container, number))).collect())
}
