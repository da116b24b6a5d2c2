//! Inside a Pod. A private mount namespace stands in for it, since the service account's path is fixed.

use super::{DEPLOY, account_token, sandbox};
use crate::support::Sandbox;
use crate::support::command::Command;

const ENTER_POD: &str = "mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io \
    && cp -r account /var/run/secrets/kubernetes.io/serviceaccount && exec \"$0\" \"$@\"";

fn with_account() -> Sandbox {
    let sandbox = sandbox();
    sandbox.write("account/token", account_token(&sandbox));
    sandbox.write("account/ca.crt", sandbox.plane().authority().pem());
    sandbox.write("account/namespace", "$NS");
    sandbox
}

fn appctl_in_pod(sandbox: &Sandbox, args: &str) -> Command {
    let unshare = sandbox.command("unshare", "--map-root-user --mount sh -c").arg(ENTER_POD);
    args.split(' ')
        .fold(unshare.arg(env!("CARGO_BIN_EXE_appctl")), Command::arg)
        .env_remove("KUBECONFIG")
        .env("PATH", "/usr/bin:/bin")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", sandbox.plane().port().to_string())
}

#[test]
#[ignore = "needs user namespaces"]
fn a_pod_deploys_and_deletes_as_its_service_account_in_its_namespace() {
    let sandbox = with_account();

    appctl_in_pod(&sandbox, DEPLOY).succeeds().stdout_has(&sandbox.plane().url());
    assert!(sandbox.kube.exists("ConfigMap", "settings"));
    appctl_in_pod(&sandbox, "list").env("POD_NAMESPACE", "default").fails().mentions(&[":caller", "\"default\""]);

    appctl_in_pod(&sandbox, "delete -a app -y").succeeds();
    sandbox.assert_nothing_deployed();
}

#[test]
#[ignore = "needs user namespaces"]
fn a_kubeconfig_that_cannot_be_used_never_falls_through_to_the_pods_cluster() {
    let sandbox = with_account();
    sandbox.write("broken", "clusters: [{name: unclosed");
    sandbox.write("empty", "");

    for file in ["broken", "empty", "absent"] {
        appctl_in_pod(&sandbox, DEPLOY).env("KUBECONFIG", file).fails().stderr_has("kubeconfig");
    }
    appctl_in_pod(&sandbox, DEPLOY).arg("--context=production").fails().stderr_has("kubeconfig");
    sandbox.write(".kube/config", "clusters: [{name: unclosed");
    appctl_in_pod(&sandbox, DEPLOY).fails().stderr_has(".kube/config");

    sandbox.assert_nothing_deployed();
}
