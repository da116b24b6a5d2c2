//! History, rollback, drift and export.

mod drift;
mod rollback;
mod secrets;
mod storage;

use serde_json::Value;

use crate::support::client::{items, text};
use crate::support::command::Command;
use crate::support::deploy_manifests::pod;
use crate::support::manifests::Manifest;
use crate::support::{Client, Sandbox};

/// A Pod that fails at once, and the deploy with it.
fn failing() -> Manifest {
    pod("failing", "example/broken:1").with_spec(serde_json::json!({"restartPolicy": "Never"}))
}

impl Sandbox {
    /// `<number> <outcome>` for each revision of `shop`.
    #[track_caller]
    fn outcomes(&self) -> Vec<String> {
        let history = self.appctl("history -a shop -o json").succeeds().json();
        items(&history["revisions"]).iter().map(|one| format!("{} {}", one["number"], text(&one["outcome"]))).collect()
    }

    fn roll_back(&self, flags: &str) -> Command {
        self.appctl(&format!("rollback -a shop -y {flags}"))
    }
}

impl Client {
    /// The Secrets of the type `appctl/<sort>`.
    fn secrets_of(&self, sort: &str) -> Vec<Value> {
        self.list("Secret").into_iter().filter(|secret| secret["type"] == format!("appctl/{sort}")).collect()
    }
}
