//! The install manifests of real projects, from the folder that `APPCTL_MANIFESTS` names: one subfolder for each.

use std::env;
use std::path::{self, PathBuf};

use serde_json::json;

use crate::support::deploy_manifests::config;
use crate::support::manifests::{CRD, config_map, object};
use crate::support::{Sandbox, eventually};

/// Kinds that reach beyond a namespace, whose objects must be the same after a delete as before the deploy.
const CLUSTER_WIDE_KINDS: [&str; 5] =
    [CRD, "Namespace", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy"];

fn manifests_of(app: &str) -> PathBuf {
    let folder = env::var_os("APPCTL_MANIFESTS").expect("APPCTL_MANIFESTS names the folder of real apps");
    path::absolute(folder).unwrap().join(app)
}

/// Deploys `app` with `flags`, previews it as unchanged, takes it forward and back, calls `before_delete`, and deletes it with nothing left.
#[track_caller]
fn round_trip_with(sandbox: &Sandbox, app: &str, flags: &str, before_delete: impl FnOnce()) {
    let cluster_wide = || CLUSTER_WIDE_KINDS.map(|kind| sandbox.kube.names(kind));
    let deploy = |mode: &str| sandbox.appctl(&format!("deploy -a {app} {flags} {mode} -f")).arg(manifests_of(app));
    let before = cluster_wide();

    deploy("-y").succeeds();
    let label = sandbox.app_label(app);
    deploy("--diff-run -c --diff-exit-status").run().exits_with(2);

    // Forward to a release that relabels everything and adds to it, and back.
    sandbox.write("next.yaml", config("additionalLabels: {release: next}") + config_map("added"));
    deploy("-y -f next.yaml --apply-default-update-strategy fallback-on-replace").succeeds();
    sandbox
        .appctl(&format!("rollback -a {app} -y {flags} --apply-default-update-strategy fallback-on-replace"))
        .succeeds();
    deploy("--diff-run -c --diff-exit-status").run().exits_with(2);
    sandbox.appctl(&format!("drift -a {app} --diff-exit-status")).run().exits_with(2);
    before_delete();
    sandbox.delete_app(app, "");
    assert_eq!(sandbox.kube.labelled(&label), [""; 0]);
    assert_eq!(cluster_wide(), before);
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
}

#[track_caller]
fn round_trip(app: &str) {
    round_trip_with(&Sandbox::private(), app, "", || ());
}

#[test]
#[ignore = "needs the folder APPCTL_MANIFESTS"]
fn guestbook_comes_and_goes() {
    round_trip("guestbook");
}

#[test]
#[ignore = "needs the folder APPCTL_MANIFESTS"]
fn online_boutique_comes_and_goes() {
    round_trip("online-boutique");
}

#[test]
#[ignore = "needs the folder APPCTL_MANIFESTS"]
fn argo_cd_comes_and_goes() {
    round_trip("argo-cd");
}

#[test]
#[ignore = "needs the folder APPCTL_MANIFESTS"]
fn gateway_api_comes_and_goes() {
    round_trip("gateway-api");
}

#[test]
#[ignore = "needs the folder APPCTL_MANIFESTS"]
fn cloudnative_pg_comes_and_goes() {
    round_trip("cloudnative-pg");
}

#[test]
#[ignore = "needs the folder APPCTL_MANIFESTS"]
fn kube_prometheus_comes_and_goes_while_its_api_service_is_dead() {
    let sandbox = Sandbox::private();

    // Without a node the APIService never becomes available.
    round_trip_with(&sandbox, "kube-prometheus", "--wait=false", || {
        sandbox.kube.await_unavailable("v1beta1.metrics.k8s.io");
    });
}

#[test]
#[ignore = "needs the folder APPCTL_MANIFESTS"]
fn ingress_nginx_comes_and_goes_while_its_webhook_is_dead() {
    let sandbox = Sandbox::private();
    // Its Jobs remove themselves when they finish, and a preview would rightly offer to create them again.
    sandbox.keep_pods_pending_in("ingress-nginx");
    let backend = json!({"spec": {"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}}});
    sandbox.write("ingress.yaml", object("networking.k8s.io/v1", "Ingress", "probe").with(backend));

    round_trip_with(&sandbox, "ingress-nginx", "--wait=false", || {
        eventually("the webhook refuses Ingresses", || {
            sandbox.kubectl("create --dry-run=server -f ingress.yaml").run().stderr.contains("failed calling webhook")
        });
    });
}
