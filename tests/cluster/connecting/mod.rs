//! appctl finds its cluster and proves who it is as kubectl does. Where it can, a test asks kubectl too.

mod certificates;
mod credentials;
mod in_cluster;
mod kubeconfig;
mod oidc;
mod plugins;
mod routes;

use reqwest::Method;
use serde_json::Value;

use crate::support::command::Command;
use crate::support::control_plane::User;
use crate::support::manifests::{ALL_RIGHTS, config_map, service_account};
use crate::support::{Outcome, Sandbox, eventually};

const DEPLOY: &str = "deploy -a app -f app.yaml -y";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", config_map("settings"));
    sandbox
}

fn kubeconfig(sandbox: &Sandbox) -> Value {
    sandbox.plane().kubeconfig(sandbox.plane().admin(), "$NS")
}

/// Merges `cluster` into that entry of the sandbox's kubeconfig.
fn set_cluster(sandbox: &Sandbox, cluster: &Value) {
    let mut config = kubeconfig(sandbox);
    json_patch::merge(&mut config["clusters"][0]["cluster"], cluster);
    sandbox.write("kubeconfig", config);
}

fn with_user(sandbox: &Sandbox, user: Value) -> Value {
    let mut config = kubeconfig(sandbox);
    config["users"][0]["user"] = user;
    config
}

/// Asserts that kubectl and appctl, each changed by `configure`, write to the sandbox's namespace.
#[track_caller]
fn assert_both_connect(sandbox: &Sandbox, configure: impl Fn(Command) -> Command) {
    configure(sandbox.kubectl("create configmap by-kubectl")).succeeds();
    assert!(sandbox.kube.exists("ConfigMap", "by-kubectl"));
    configure(sandbox.appctl(DEPLOY)).succeeds();
    assert!(sandbox.kube.exists("ConfigMap", "settings"));
}

/// Asserts that kubectl and appctl, each changed by `configure`, fail. Returns what appctl said.
#[track_caller]
fn assert_both_refuse(sandbox: &Sandbox, configure: impl Fn(Command) -> Command) -> Outcome {
    configure(sandbox.kubectl("create configmap by-kubectl")).fails();
    let outcome = configure(sandbox.appctl(DEPLOY)).fails();
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
    outcome
}

/// The token of a new ServiceAccount that has every right in the sandbox. It is a signed JWT with an expiry.
fn account_token(sandbox: &Sandbox) -> String {
    sandbox.kube.create(service_account("caller"));
    sandbox.kubectl("create rolebinding caller --clusterrole cluster-admin --serviceaccount $NS:caller").succeeds();
    let token = sandbox.kubectl("create token caller").succeeds().stdout.trim().to_owned();
    let account = User { name: sandbox.kube.expand("system:serviceaccount:$NS:caller"), token };
    sandbox.await_access(&account, ALL_RIGHTS);
    account.token
}

/// Asserts that a deploy goes on when `token`, from [`account_token`], is revoked at the prompt and `replace` is called.
#[track_caller]
fn assert_outlives_token(sandbox: &Sandbox, token: &str, replace: impl FnOnce()) {
    let mut running = sandbox.appctl("deploy -a app -f app.yaml").spawn_until_prompt();
    sandbox.kube.delete("ServiceAccount", "caller");
    eventually("the server has forgotten the token", || {
        sandbox.kube.request(Method::GET, "/api").bearer_auth(token).send().is_ok_and(|reply| reply.status() == 401)
    });
    replace();
    running.answer("y");
    running.finish().exits_with(0);
    assert!(sandbox.kube.exists("ConfigMap", "settings"));
}
