//! The test plays the operator: it adds and clears finalizers, and so decides when a delete can go on.

use reqwest::Method;
use serde_json::json;

use super::client::{Client, eventually};
use super::command::Running;
use super::sandbox::Sandbox;

pub const FINALIZER: &str = "example.com/cleanup";

/// The field manager that adds [`FINALIZER`].
pub const OPERATOR: &str = "example-operator";

impl Client {
    #[track_caller]
    pub fn add_finalizer(&self, kind: &str, name: &str) {
        self.patch_as(OPERATOR, kind, name, json!({"metadata": {"finalizers": [FINALIZER]}}));
    }

    #[track_caller]
    pub fn clear_finalizers(&self, kind: &str, name: &str) {
        self.patch_as(OPERATOR, kind, name, json!({"metadata": {"finalizers": null}}));
    }

    #[track_caller]
    pub fn await_unavailable(&self, api_service: &str) {
        eventually("the APIService is unavailable", || {
            self.get("APIService", api_service)["status"]["conditions"][0]["status"] == "False"
        });
    }

    /// Waits until admission, which works from a cache, refuses to delete the object.
    #[track_caller]
    pub fn await_delete_refused(&self, kind: &str, name: &str) {
        let path = format!("{}?dryRun=All", self.path(kind, name));
        eventually("the webhook is in force", || {
            self.request(Method::DELETE, &path).send().is_ok_and(|reply| reply.status().is_server_error())
        });
    }
}

impl Sandbox {
    /// Puts a finalizer on an object, starts appctl, and returns when appctl has asked to delete that object.
    #[track_caller]
    pub fn appctl_held_by(&self, kind: &str, name: &str, args: &str) -> Running {
        self.kube.add_finalizer(kind, name);
        let mut running = self.appctl(args).spawn();
        running.wait_until(&format!("{kind} {name} is terminating"), || self.kube.is_terminating(kind, name));
        running
    }
}

impl Running {
    /// Does `steps` while the program is stopped, so that to the program they happen at once.
    #[track_caller]
    pub fn while_stopped(&mut self, steps: impl FnOnce()) {
        self.signal(libc::SIGSTOP);
        steps();
        self.signal(libc::SIGCONT);
    }
}
