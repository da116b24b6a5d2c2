//! The parts of objects and of output that deploy tests keep coming back to.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::client::{Client, eventually_some, items, text};
use super::command::Outcome;

impl Client {
    /// The `data` of a ConfigMap.
    #[track_caller]
    pub fn data(&self, config_map: &str) -> Value {
        self.get("ConfigMap", config_map)["data"].take()
    }

    #[track_caller]
    pub fn labels(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name)["metadata"]["labels"].take()
    }

    #[track_caller]
    pub fn annotations(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name)["metadata"]["annotations"].take()
    }

    #[track_caller]
    pub fn spec(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name)["spec"].take()
    }

    /// The Pod template of a Deployment. Its Pods restart exactly when this changes.
    #[track_caller]
    pub fn pod_template(&self, deployment: &str) -> Value {
        self.spec("Deployment", deployment)["template"].take()
    }

    /// The decoded `password` of a Secret.
    #[track_caller]
    pub fn password(&self, secret: &str) -> String {
        let decoded = BASE64_STANDARD.decode(text(&self.get("Secret", secret)["data"]["password"]));
        String::from_utf8(decoded.expect("the value is base64")).expect("the value is text")
    }

    /// The sorted names of the ConfigMaps that are not a record, history or the cluster's own.
    #[track_caller]
    pub fn plain_config_maps(&self) -> Vec<String> {
        let is_bookkeeping = |object: &Value| {
            let labels = &object["metadata"]["labels"];
            labels["kapp.k14s.io/is-app"].is_string() || labels["kapp.k14s.io/is-app-change"].is_string()
        };
        let plain = self.list("ConfigMap").into_iter().filter(|object| !is_bookkeeping(object));
        let names = plain.map(|object| text(&object["metadata"]["name"]).to_owned());
        names.filter(|name| name != "kube-root-ca.crt").collect()
    }

    /// The sorted names of the Secrets that hold neither a revision nor previous values.
    #[track_caller]
    pub fn plain_secrets(&self) -> Vec<String> {
        let plain = self
            .list("Secret")
            .into_iter()
            .filter(|secret| secret["metadata"]["labels"]["appctl/revision-of"].is_null());
        plain.map(|secret| text(&secret["metadata"]["name"]).to_owned()).collect()
    }

    /// The ConfigMaps that hold the history of apps.
    #[track_caller]
    pub fn history(&self) -> Vec<Value> {
        let mut entries = self.list("ConfigMap");
        entries.retain(|object| object["metadata"]["labels"]["kapp.k14s.io/is-app-change"].is_string());
        entries
    }

    /// Waits until the namespace holds exactly `count` Pods, and returns their names.
    #[track_caller]
    pub fn await_pods(&self, count: usize) -> Vec<String> {
        eventually_some(&format!("there are {count} Pods"), || Some(self.names("Pod")).filter(|all| all.len() == count))
    }

    /// Writes the status of a running Pod, where the pod player has been kept away.
    #[track_caller]
    pub fn make_pod_ready(&self, name: &str) {
        let conditions = ["PodScheduled", "Initialized", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
        self.patch_status("Pod", name, json!({"phase": "Running", "conditions": conditions}));
    }
}

/// The JSON that a record or history entry holds.
#[track_caller]
pub fn stored_spec(config_map: &Value) -> Value {
    serde_json::from_str(text(&config_map["data"]["spec"])).expect("the spec is JSON")
}

impl Outcome {
    /// The cells of one column in the first table of `--json` output.
    #[track_caller]
    pub fn column(&self, key: &str) -> Vec<String> {
        items(&self.json()["Tables"][0]["Rows"]).iter().map(|row| text(&row[key]).to_owned()).collect()
    }

    /// `<op> <name>` for each row of the changes in `--json` output.
    #[track_caller]
    pub fn operations(&self) -> Vec<String> {
        self.column("op").iter().zip(self.column("name")).map(|(op, name)| format!("{op} {name}")).collect()
    }

    /// The added and removed lines of diffs without line numbers, such as `+ key: value`, less their indentation.
    pub fn changed_lines(&self) -> Vec<String> {
        let changed = self.stdout.lines().filter(|line| line.starts_with("+ ") || line.starts_with("- "));
        changed.map(|line| format!("{} {}", &line[..1], line[1..].trim())).collect()
    }

    /// Asserts that `earlier` first appears on stdout before `later` does.
    #[track_caller]
    pub fn prints_in_order(self, earlier: &str, later: &str) -> Self {
        let positions = self.stdout.find(earlier).zip(self.stdout.find(later));
        assert!(
            positions.is_some_and(|(first, second)| first < second),
            "expected {earlier:?}, then {later:?}\n{self}"
        );
        self
    }
}
