//! Others write to the record, too.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::command::{Outcome, PROMPT};
use crate::support::deploy_manifests::setting;
use crate::support::lookups::stored_spec;
use crate::support::manifests::Manifest;

const RECORD: &str = "shop.apps.k14s.io";

fn settings(value: &str) -> Manifest {
    (0..100).map(|index| setting(&format!("c{index}"), value)).collect()
}

/// Runs `work` while the record gets the next patch every 20 ms.
fn while_patching(sandbox: &Sandbox, patch: impl Fn(usize) -> Value + Sync, work: impl FnOnce() -> Outcome) -> Outcome {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for count in (0..3000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                sandbox.kube.patch("ConfigMap", RECORD, patch(count));
                thread::sleep(Duration::from_millis(20));
            }
        });
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        outcome
    })
}

#[test]
fn a_controller_that_marks_the_record_is_no_conflict() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", settings("old"));
    let mark = |count: usize| json!({"metadata": {"annotations": {"example.com/seen": count.to_string()}, "labels": {"seen": count.to_string()}}});

    let outcome = while_patching(&sandbox, mark, || sandbox.deploy_with(settings("new"), "").run());

    outcome.exits_with(0).never_mentions("planning again");
    assert_eq!(sandbox.kube.data("c99")["key"], "new");
    assert_eq!(
        sandbox.kube.labels("ConfigMap", RECORD)["seen"],
        sandbox.kube.annotations("ConfigMap", RECORD)["example.com/seen"]
    );
}

#[test]
fn planning_again_has_a_deadline() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", settings("old"));
    let spec = stored_spec(&sandbox.record("shop").unwrap());
    let as_kapp_would = |count: usize| {
        let mut spec = spec.clone();
        spec["lastChangeName"] = format!("shop-change-{count}").into();
        json!({"data": {"spec": spec.to_string()}})
    };

    // The rate limit makes every plan slower than the other writer.
    let deploy =
        || sandbox.deploy_with(settings("new"), "--wait-timeout 2s --kube-api-qps 200 --kube-api-burst 1").run();
    let outcome = while_patching(&sandbox, as_kapp_would, deploy);

    outcome.exits_with(1).mentions(&["planning again", "one run after another", "--wait-timeout"]);
    assert_eq!(sandbox.kube.data("c0")["key"], "old");
}

#[test]
fn the_same_plan_is_not_asked_about_again() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("a", "old"));
    let mut deploy = sandbox.appctl_on(setting("a", "new"), "deploy").spawn_until_prompt();
    sandbox.appctl("delete -a shop -y --filter-name none").succeeds();

    deploy.answer("y");

    let outcome = deploy.finish().exits_with(0).mentions(&["planning again"]);
    assert_eq!(outcome.output().matches(PROMPT).count(), 1, "{outcome}");
    assert_eq!(sandbox.kube.data("a")["key"], "new");
}
