//! How soon appctl exits after the event that it waits for.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::client::eventually;
use crate::report::{median, row, seconds, table};
use crate::rig::{Rig, Site};
use crate::slow_link::LOOPBACK;
use crate::tool::Tool;

pub fn run(rig: &Rig) {
    table(
        "The end of a wait",
        "From the event to appctl's exit, on loopback. That includes its last checks and writes.",
        ["Command", "Event", "Time"],
    );
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "slow", "finalizers": ["example.com/hold"]},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example.test/slow:1"}]},
    });
    fs::write(rig.plane.folder().join("pod.json"), pod.to_string()).expect("the folder is writable");

    let (deploys, deletes): (Vec<Duration>, Vec<Duration>) = (0..rig.options.runs).map(|_| life(rig)).unzip();
    row(["deploy", "a Pod succeeds", &seconds(median(deploys))]);
    row(["delete", "a finalizer is cleared", &seconds(median(deletes))]);
}

fn life(rig: &Rig) -> (Duration, Duration) {
    let site = rig.site();
    let kube = &site.kube;
    let deploy = time_after_event(
        rig,
        &site,
        "deploy -a app -y -f pod.json",
        || kube.exists("Pod", "slow"),
        || kube.patch_status("Pod", "slow", json!({"phase": "Succeeded"})),
    );
    let delete = time_after_event(
        rig,
        &site,
        "delete -a app -y",
        || kube.get("Pod", "slow")["metadata"]["deletionTimestamp"].is_string(),
        || kube.patch("Pod", "slow", json!({"metadata": {"finalizers": null}})),
    );
    (deploy, delete)
}

fn time_after_event(
    rig: &Rig,
    site: &Site<'_>,
    arguments: &str,
    is_waiting: impl Fn() -> bool,
    event: impl FnOnce() -> Value,
) -> Duration {
    let mut command = Command::new(rig.program(Tool::Appctl));
    site.aim(&mut command, LOOPBACK).args(arguments.split(' ')).stdout(Stdio::null());
    let mut appctl = command.spawn().expect("appctl starts");
    eventually("appctl waits", is_waiting);
    rig.settle();
    let start = Instant::now();
    event();
    assert!(appctl.wait().expect("the child is ours").success(), "appctl {arguments} failed");
    start.elapsed()
}
