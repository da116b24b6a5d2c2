//! Questions and assertions about what appctl left in the cluster, or put in a plan.

use serde_json::Value;

use super::client::{Client, items, text};
use super::command::Outcome;
use super::control_plane::User;
use super::manifests::ALL_RIGHTS;
use super::sandbox::Sandbox;

pub const APP_LABEL: &str = "kapp.k14s.io/app";

impl Client {
    #[track_caller]
    pub fn is_terminating(&self, kind: &str, name: &str) -> bool {
        self.find(kind, name).is_some_and(|object| object["metadata"]["deletionTimestamp"].is_string())
    }

    /// Asserts that the object exists and is not being deleted.
    #[track_caller]
    pub fn assert_alive(&self, kind: &str, name: &str) {
        assert!(self.exists(kind, name), "{kind} {name} does not exist");
        assert!(!self.is_terminating(kind, name), "{kind} {name} is being deleted");
    }

    #[track_caller]
    pub fn assert_gone(&self, kind: &str, name: &str) {
        assert_eq!(self.find(kind, name), None, "{kind} {name} exists");
    }

    /// Asserts that the object is alive and belongs to no named app.
    #[track_caller]
    pub fn assert_released(&self, kind: &str, name: &str) {
        self.assert_alive(kind, name);
        let labels = &self.get(kind, name)["metadata"]["labels"];
        assert!(labels[APP_LABEL].is_null() && labels["appctl/app"].is_null(), "{kind} {name} has the labels {labels}");
    }
}

impl Sandbox {
    /// Deletes `app` with `-y` and `flags`, and asserts that this succeeds and takes the record with it.
    #[track_caller]
    pub fn delete_app(&self, app: &str, flags: &str) -> Outcome {
        let outcome = self.appctl(&format!("delete -a {app} -y {flags}")).succeeds();
        assert_eq!(self.record(app), None, "the record is left\n{outcome}");
        outcome
    }

    /// The JSON plan for deleting `app` with `flags`.
    #[track_caller]
    pub fn delete_plan(&self, app: &str, flags: &str) -> Value {
        self.appctl(&format!("delete -a {app} --diff-run -o json {flags}")).succeeds().json()
    }

    /// Runs appctl with every right, and asserts from the audit log that it wrote nothing.
    #[track_caller]
    pub fn appctl_without_writes(&self, args: &str) -> Outcome {
        let user = self.user_with_cluster_role(ALL_RIGHTS);
        let outcome = self.appctl_as(&user, args).run();
        assert_eq!(self.writes_by(&user), [""; 0], "{outcome}");
        outcome
    }

    /// `verb resource/name` for each request by `user` that could change the cluster, in order of arrival.
    pub fn writes_by(&self, user: &User) -> Vec<String> {
        let describe = |event: &Value| {
            let (verb, target) = (text(&event["verb"]), &event["objectRef"]);
            let resource = target["resource"].as_str()?;
            let harmless = ["get", "list", "watch"].contains(&verb)
                || text(&event["requestURI"]).contains("dryRun=")
                || resource.ends_with("reviews");
            (!harmless).then(|| format!("{verb} {resource}/{}", target["name"].as_str().unwrap_or_default()))
        };
        self.requests_by(user).iter().filter_map(describe).collect()
    }

    /// The last operation that the record of `app` holds.
    #[track_caller]
    pub fn last_operation(&self, app: &str) -> Value {
        let state = self.record_annotation(app, "appctl/state").expect("the record holds a state");
        serde_json::from_str::<Value>(&state).expect("the state is JSON")["operation"].take()
    }

    /// The lock on `app`, while a run holds it.
    #[track_caller]
    pub fn lock(&self, app: &str) -> Option<String> {
        self.record_annotation(app, "appctl/lock")
    }

    #[track_caller]
    fn record_annotation(&self, app: &str, key: &str) -> Option<String> {
        self.record(app).expect("the app has a record")["metadata"]["annotations"][key].as_str().map(str::to_owned)
    }
}

/// `Kind/name` for each entry in a section of a JSON plan, sorted.
#[track_caller]
pub fn objects_in(section: &Value) -> Vec<String> {
    let describe = |entry: &Value| format!("{}/{}", text(&entry["object"]["kind"]), text(&entry["object"]["name"]));
    let mut objects: Vec<String> = items(section).iter().map(describe).collect();
    objects.sort();
    objects
}

/// Asserts that each of `expected` is among `writes`, and that they first appear in this order.
#[track_caller]
pub fn assert_in_order(writes: &[String], expected: &[&str]) {
    let positions: Option<Vec<usize>> =
        expected.iter().map(|wanted| writes.iter().position(|write| write == wanted)).collect();
    assert!(positions.is_some_and(|positions| positions.is_sorted()), "expected the order {expected:?} in {writes:#?}");
}
