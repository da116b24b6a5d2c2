//! Beside a real scheduler, kubelet and containerd: `tests/with-node cargo test node:: -- --ignored`.

mod logs;
mod reasons;
mod release;
mod workloads;

use serde_json::{Value, json};

use crate::support::manifests::{Manifest, object, workload};

const IMAGE: &str = "local/busybox:1";
/// Ends a script that is to keep running, and to stop at once when it is told to.
const STAY: &str = "trap exit TERM; sleep 999 & wait";

fn container(name: &str, script: &str) -> Value {
    json!({"name": name, "image": IMAGE, "command": ["sh", "-c", script]})
}

/// A workload whose one container runs `script`, and has these other fields.
fn running(kind: &str, name: &str, script: &str, fields: Value) -> Manifest {
    let mut main = container("main", script);
    json_patch::merge(&mut main, &fields);
    workload(kind, name, IMAGE).with_pod_spec(json!({"containers": [main]}))
}

fn job(name: &str, script: &str) -> Manifest {
    let pod = json!({"restartPolicy": "Never", "containers": [container("main", script)]});
    object("batch/v1", "Job", name).with_spec(json!({"backoffLimit": 0})).with_pod_spec(pod)
}
