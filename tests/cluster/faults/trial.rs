//! One operation on an app that has a Namespace, a CRD, finalizers and an orphan, and strangers beside it.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::checks::APP_LABEL;
use crate::support::client::{items, text};
use crate::support::command::Command;
use crate::support::deploy_manifests::pod;
use crate::support::fault_proxy::{Call, FaultProxy};
use crate::support::manifests::{CRD, Manifest, WIDGET_CRD, config_map, namespace, secret, widget, widget_crd};
use crate::support::operator::FINALIZER;
use crate::support::{Client, Outcome, Sandbox, eventually};

const APP_NAMESPACE: &str = "$NS-app";
const WIDGETS: &str = "/apis/$NS.example.com/v1/namespaces/$NS-app/widgets";

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    Deploy,
    UpdateAndPrune,
    Delete,
    Rollback,
    RollbackOnFailure,
    DeployWithHooks,
    DeleteWithHooks,
}

impl Operation {
    fn has_hooks(self) -> bool {
        matches!(self, Self::DeployWithHooks | Self::DeleteWithHooks)
    }

    fn exit_code(self) -> i32 {
        i32::from(matches!(self, Self::RollbackOnFailure))
    }
}

/// What is left of the app, by object, without what differs from one sandbox to the next.
type EndState = BTreeMap<String, Value>;

/// What an undisturbed run asks for, with `$NS` in its paths, and what it leaves.
pub struct CleanRun {
    pub operation: Operation,
    pub calls: Vec<Call>,
    end_state: EndState,
}

pub struct Trial {
    pub sandbox: Sandbox,
    operation: Operation,
    strangers: Vec<Value>,
    /// The names of the app's Pods as they are made, if it has hooks.
    new_pods: Receiver<String>,
}

/// Clears the finalizers of deleted Widgets until it is dropped.
pub struct Operator {
    _stop: Sender<()>,
}

fn held_widget(name: &str) -> Manifest {
    widget(name).in_namespace(APP_NAMESPACE).with(json!({"metadata": {"finalizers": [FINALIZER]}}))
}

fn app(version: &str) -> Manifest {
    namespace(APP_NAMESPACE)
        + widget_crd()
        + held_widget("lasting")
        + held_widget(&format!("only-{version}"))
        + secret(&format!("only-{version}"), "password").in_namespace(APP_NAMESPACE)
        + config_map("settings").in_namespace(APP_NAMESPACE).with(json!({"data": {version: "set"}}))
        + secret("login", version).in_namespace(APP_NAMESPACE)
        + config_map("orphan").orphaned()
}

/// Each Pod leaves no trace when it has succeeded, so only the record can keep it from running twice.
fn hooks() -> Manifest {
    let hook = |event: &str| {
        let once = pod(event, "example/app:1").with_spec(json!({"restartPolicy": "Never"}));
        once.in_namespace(APP_NAMESPACE).hook(event).hook_policy("hook-succeeded")
    };
    ["pre-install", "post-install", "pre-delete", "post-delete"].into_iter().map(hook).collect()
}

impl CleanRun {
    pub fn of(sandbox: Sandbox, operation: Operation) -> Self {
        let trial = Trial::prepare(sandbox, operation);
        let _operator = trial.start_operator();
        let proxy = FaultProxy::start(trial.sandbox.plane(), None);
        trial.command_through(&proxy, "60s").run().exits_with(operation.exit_code());
        let end_state = trial.end_state();
        assert_is_complete(operation, &end_state);
        trial.remove_crd();
        let portable = |call: Call| Call { path: call.path.replace(&trial.sandbox.namespace, "$NS"), ..call };
        Self { operation, calls: proxy.calls().into_iter().map(portable).sorted().collect(), end_state }
    }
}

impl Trial {
    /// Brings the cluster to where `operation` starts.
    pub fn prepare(sandbox: Sandbox, operation: Operation) -> Self {
        sandbox.write("v1.yaml", if operation.has_hooks() { app("v1") + hooks() } else { app("v1") });
        sandbox.write("v2.yaml", app("v2"));
        let failing =
            pod("failing", "example/broken:1").in_namespace(APP_NAMESPACE).with_spec(json!({"restartPolicy": "Never"}));
        sandbox.write("failing.yaml", app("v2") + failing);
        let mut strangers = vec![sandbox.kube.create(config_map("stranger"))];
        if !matches!(operation, Operation::Deploy | Operation::DeployWithHooks) {
            sandbox.appctl("deploy -a app -f v1.yaml -y").succeeds();
            let lookalike =
                config_map("stranger-with-copied-marks").marked_like(&sandbox.kube.get("ConfigMap", "orphan"));
            strangers.push(sandbox.kube.create(lookalike));
        }
        let (sender, new_pods) = mpsc::channel();
        if operation.has_hooks() {
            report_new_pods(&sandbox.kube, sender);
        }
        let trial = Self { sandbox, operation, strangers, new_pods };
        if matches!(operation, Operation::Rollback) {
            let _operator = trial.start_operator();
            trial.sandbox.appctl("deploy -a app -f v2.yaml -y").succeeds();
        }
        trial
    }

    pub fn command(&self, wait_timeout: &str) -> Command {
        let command = match self.operation {
            Operation::Deploy | Operation::DeployWithHooks => "deploy -f v1.yaml",
            Operation::UpdateAndPrune => "deploy -f v2.yaml",
            Operation::Delete | Operation::DeleteWithHooks => "delete",
            Operation::Rollback => "rollback --to 1",
            Operation::RollbackOnFailure => "deploy -f failing.yaml --rollback-on-failure",
        };
        self.sandbox.appctl(&format!("{command} -a app -y --wait-timeout {wait_timeout}"))
    }

    pub fn command_through(&self, proxy: &FaultProxy, wait_timeout: &str) -> Command {
        self.command(wait_timeout).env("KUBECONFIG", proxy.kubeconfig(&self.sandbox))
    }

    pub fn start_operator(&self) -> Operator {
        let (stop, stopped) = mpsc::channel();
        let kube = self.sandbox.kube.clone();
        thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                for name in terminating_widgets(&kube) {
                    let request = kube.request(Method::PATCH, &format!("{}/{name}", kube.expand(WIDGETS)));
                    // If this fails, the next round tries again.
                    let _ = request
                        .header("Content-Type", "application/merge-patch+json")
                        .json(&json!({"metadata": {"finalizers": null}}))
                        .send();
                }
            }
        });
        Operator { _stop: stop }
    }

    pub fn waits_for_operator(&self) -> bool {
        !terminating_widgets(&self.sandbox.kube).is_empty()
    }

    /// Judges the disturbed run, runs again, and holds the result to that of a clean run.
    pub fn assert_recovers(&self, disturbed: &Outcome, clean: &CleanRun) {
        match disturbed.code {
            Some(code) if code == 0 || disturbed.stderr.contains("Rolled back to") => {
                // Only the note of success may be missing. A delete must have removed the record.
                let without_note = |mut state: EndState| {
                    state.entry("record".to_owned()).and_modify(|record| *record = Value::Null);
                    state
                };
                let (found, expected) = (without_note(self.end_state()), without_note(clean.end_state.clone()));
                assert_eq!(found, expected, "success was claimed too early\n{disturbed}");
            }
            Some(1) => assert!(disturbed.stderr.contains("Error: "), "the failure has no message\n{disturbed}"),
            Some(_) => panic!("neither success nor a clear failure\n{disturbed}"),
            // The test killed it.
            None => {}
        }
        // Long enough for a lock that was left behind to expire.
        let second = self.command("60s").run();
        assert_eq!(second.code, Some(self.operation.exit_code()), "the second run failed\n{disturbed}\n{second}");
        assert_eq!(self.end_state(), clean.end_state, "\n{disturbed}\n{second}");
        self.assert_revisions_are_whole();
        self.assert_hooks_ran_once();
        for stranger in &self.strangers {
            let now = self.sandbox.kube.find("ConfigMap", text(&stranger["metadata"]["name"]));
            assert_eq!(now.as_ref(), Some(stranger), "a stranger was touched\n{disturbed}\n{second}");
        }
    }

    fn assert_hooks_ran_once(&self) {
        let events: &[&str] = match self.operation {
            Operation::DeployWithHooks => &["pre-install", "post-install"],
            Operation::DeleteWithHooks => &["pre-delete", "post-delete"],
            _ => &[],
        };
        let mut started = Vec::new();
        eventually("the watch has seen the hooks", || {
            started.extend(self.new_pods.try_iter());
            events.iter().all(|event| started.iter().any(|name| name == event))
        });
        assert_eq!(started, events);
    }

    fn assert_revisions_are_whole(&self) {
        if matches!(self.operation, Operation::Delete | Operation::DeleteWithHooks) {
            return assert_eq!(self.sandbox.kube.names("Secret"), [""; 0]);
        }
        for revision in items(&self.sandbox.appctl("history -a app -o json").succeeds().json()["revisions"]) {
            self.sandbox.appctl(&format!("history -a app --revision {}", revision["number"])).succeeds();
        }
        if matches!(self.operation, Operation::UpdateAndPrune) {
            self.sandbox.appctl("rollback -a app --to 1 --diff-run").succeeds().never_mentions("no longer known");
        }
    }

    fn end_state(&self) -> EndState {
        let home = &self.sandbox.kube;
        let inside = home.in_namespace(&home.expand(APP_NAMESPACE));
        let record = self.sandbox.record("app");
        let app_label = record.as_ref().map(|_| self.sandbox.app_label("app"));

        let is_history = |object: &Value| object["metadata"]["labels"].get("kapp.k14s.io/is-app-change").is_some();
        let is_record = |object: &Value| object["metadata"]["labels"].get("kapp.k14s.io/is-app").is_some();
        let mut config_maps = home.list("ConfigMap");
        // Two runs may leave more history than one, but none may outlive the record.
        config_maps.retain(|object| !(is_record(object) || record.is_some() && is_history(object)));

        let kinds = [
            ("Namespace", Vec::from_iter(home.find("Namespace", APP_NAMESPACE))),
            (CRD, Vec::from_iter(home.find(CRD, WIDGET_CRD))),
            ("Widget", widgets(home)),
            ("Secret", inside.list("Secret").into_iter().filter(|secret| secret["type"] == "Opaque").collect()),
            ("Pod", inside.list("Pod")),
            ("ConfigMap", [config_maps, inside.list("ConfigMap")].concat()),
        ];
        let mut state = EndState::new();
        for (kind, objects) in kinds {
            for object in objects.iter().filter(|object| object["metadata"]["name"] != "kube-root-ca.crt") {
                let name = text(&object["metadata"]["name"]).replace(&self.sandbox.namespace, "$NS");
                state.insert(format!("{kind} {name}"), summary(object, app_label.as_deref()));
            }
        }
        if record.is_some() {
            let note = json!({"lock": self.sandbox.lock("app"), "state": self.sandbox.last_operation("app")["state"]});
            state.insert("record".to_owned(), note);
        }
        state
    }

    /// Every CRD that is left makes each later delete list one more kind. Needs the operator.
    pub fn remove_crd(&self) {
        let kube = &self.sandbox.kube;
        if kube.exists(CRD, WIDGET_CRD) {
            kube.delete(CRD, WIDGET_CRD);
            eventually("the CRD is gone", || !kube.exists(CRD, WIDGET_CRD));
        }
    }
}

/// Without a version, a busy server may end the watch at once because its cache is behind.
fn report_new_pods(kube: &Client, names: Sender<String>) {
    let path =
        kube.expand(&format!("/api/v1/namespaces/{APP_NAMESPACE}/pods?watch=1&resourceVersion=0&timeoutSeconds=200"));
    let watch = kube.request(Method::GET, &path).timeout(Duration::from_secs(200)).send().unwrap();
    thread::spawn(move || {
        let events = BufReader::new(watch).lines().map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        events
            .filter(|event| event["type"] == "ADDED")
            .try_for_each(|event| names.send(text(&event["object"]["metadata"]["name"]).into()))
    });
}

/// Empty while the CRD or the API server is away.
fn widgets(kube: &Client) -> Vec<Value> {
    let list = kube.request(Method::GET, &kube.expand(WIDGETS)).send().and_then(|reply| reply.json::<Value>());
    items(&list.unwrap_or_default()["items"]).to_vec()
}

fn terminating_widgets(kube: &Client) -> Vec<String> {
    let metadata = widgets(kube).into_iter().map(|mut widget| widget["metadata"].take());
    metadata
        .filter(|metadata| metadata["deletionTimestamp"].is_string())
        .map(|metadata| text(&metadata["name"]).to_owned())
        .collect()
}

fn summary(object: &Value, app_label: Option<&str>) -> Value {
    let metadata = &object["metadata"];
    let keys = |field: &str| metadata[field].as_object().map(|map| map.keys().collect_vec());
    let label = metadata["labels"][APP_LABEL].as_str().map(|value| format!("{APP_LABEL}={value}"));
    json!({
        "data": object["data"],
        "labels": keys("labels"),
        "annotations": keys("annotations"),
        "finalizers": metadata["finalizers"],
        "terminating": metadata["deletionTimestamp"].is_string(),
        "hasLabelOfRecord": label.is_some() && label.as_deref() == app_label,
    })
}

/// Asserts that a clean run left the right objects, so that it is worth comparing with.
fn assert_is_complete(operation: Operation, state: &EndState) {
    let deployed = |version: &str| {
        let lasting = [
            "ConfigMap settings",
            "CustomResourceDefinition widgets.$NS.example.com",
            "Namespace $NS-app",
            "Secret login",
            "Widget lasting",
            "record",
        ];
        let versioned = ["Secret", "Widget"].map(|kind| format!("{kind} only-{version}"));
        lasting.map(String::from).into_iter().chain(versioned).collect_vec()
    };
    let mut expected = match operation {
        Operation::Deploy | Operation::DeployWithHooks | Operation::Rollback | Operation::RollbackOnFailure => {
            deployed("v1")
        }
        Operation::UpdateAndPrune => deployed("v2"),
        Operation::Delete | Operation::DeleteWithHooks => Vec::new(),
    };
    expected.push("ConfigMap orphan".to_owned());
    expected.sort();
    assert_eq!(state.keys().filter(|key| !key.contains("stranger")).cloned().collect_vec(), expected);
}
