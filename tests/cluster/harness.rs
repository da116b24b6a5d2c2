//! What the other tests take for granted about their control plane.

use std::net::TcpStream;

use crate::support::manifests::{ALL_RIGHTS, WIDGET, config_map, dead_webhook, deployment, widget, widget_crd};
use crate::support::{Sandbox, eventually};

#[test]
fn workloads_become_ready_and_custom_kinds_are_served() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(deployment("web") + widget_crd() + widget("one"));

    eventually("the Pod is ready", || sandbox.kube.get("Deployment", "web")["status"]["readyReplicas"] == 1);
    assert_eq!(sandbox.kube.names(WIDGET), ["one"]);
}

#[test]
fn a_user_has_only_the_rights_of_its_role_and_is_audited() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_role(ALL_RIGHTS);
    let kubectl = |args: &str| sandbox.kubectl(args).arg("--token").arg(&user.token);

    kubectl("get secrets").succeeds();
    kubectl("create configmap tried --dry-run=server").succeeds();
    kubectl("create configmap made").succeeds();
    kubectl("delete configmap made").succeeds();
    kubectl("get secrets -n default").fails().stderr_has("Forbidden");
    assert_eq!(sandbox.writes_by(&user), ["create configmaps/", "delete configmaps/made"]);
}

#[test]
fn a_dead_webhook_blocks_what_it_guards() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(config_map("guarded") + dead_webhook("guard", "DELETE", "configmaps"));

    sandbox.kube.await_delete_refused("ConfigMap", "guarded");
    sandbox.kubectl("delete configmap guarded").fails().stderr_has("guard.example.com");
}

#[test]
fn a_control_plane_survives_a_restart_and_leaves_nothing_behind() {
    let sandbox = Sandbox::private();
    let (folder, port) = (sandbox.plane().folder().to_owned(), sandbox.plane().port());

    sandbox.plane().start_api_server().unwrap();
    assert!(sandbox.kube.exists("Namespace", "$NS"));

    drop(sandbox);
    assert!(!folder.exists());
    assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
}
