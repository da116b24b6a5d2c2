//! Shorthand for tests that deploy one app, named `shop`, in several ways.

use serde_json::json;

use super::command::{Command, Outcome, Running};
use super::manifests::{Manifest, service};
use super::sandbox::Sandbox;

/// A LoadBalancer Service that holds a deploy up until the test opens it. See [`Sandbox::deploy_until_gate`].
pub fn gate() -> Manifest {
    service("gate").with(json!({"spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false}}))
}

impl Sandbox {
    /// `appctl <args> -a shop -f shop.yaml`, where that file holds `manifests`.
    pub fn appctl_on(&self, manifests: impl ToString, args: &str) -> Command {
        self.write("shop.yaml", manifests);
        self.appctl(&format!("{args} -a shop -f shop.yaml"))
    }

    /// A deploy that does not ask.
    pub fn deploy_with(&self, manifests: impl ToString, flags: &str) -> Command {
        self.appctl_on(manifests, &format!("deploy -y {flags}"))
    }

    /// Runs a preview with diffs, and asserts success.
    #[track_caller]
    pub fn diff(&self, manifests: impl ToString, flags: &str) -> Outcome {
        self.appctl_on(manifests, &format!("deploy --diff-run -c {flags}")).succeeds()
    }

    /// Asserts that a preview of `manifests` finds nothing to do.
    #[track_caller]
    pub fn assert_up_to_date(&self, manifests: impl ToString) -> Outcome {
        self.appctl_on(manifests, "deploy --diff-run -c --diff-exit-status").run().exits_with(2)
    }

    /// Asserts that the namespace holds no record, history or other ConfigMap of the app.
    #[track_caller]
    pub fn assert_nothing_deployed(&self) {
        assert_eq!(self.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
    }

    /// Starts a deploy, and returns once it reports that `object`, such as `deployment/web`, is not ready yet.
    #[track_caller]
    pub fn deploy_until_waiting(&self, manifests: impl ToString, flags: &str, object: &str) -> Running {
        let mut run = self.deploy_with(manifests, flags).spawn();
        run.wait_for(&format!("ongoing: reconcile {object} "));
        run
    }

    /// Starts a deploy of manifests that include [`gate`], and returns once it waits for that.
    #[track_caller]
    pub fn deploy_until_gate(&self, manifests: impl ToString, flags: &str) -> Running {
        self.keep_pods_pending();
        self.deploy_until_waiting(manifests, flags, "service/gate")
    }

    #[track_caller]
    pub fn make_gate_ready(&self) {
        self.kube.patch_status("Service", "gate", json!({"loadBalancer": {"ingress": [{"hostname": "localhost"}]}}));
    }

    /// Makes [`gate`] ready, and asserts that the deploy then succeeds.
    #[track_caller]
    pub fn open_gate(&self, run: Running) -> Outcome {
        self.make_gate_ready();
        run.finish().exits_with(0)
    }
}
