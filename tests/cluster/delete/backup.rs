//! `--backup` makes a delete undoable.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::manifests::{WIDGET, claim, config_map, deployment, secret, service, widget, widget_crd, yaml};

fn backed_up(sandbox: &Sandbox) -> Vec<Value> {
    serde_saphyr::from_multiple(&fs::read_to_string(sandbox.path("backup.yaml")).unwrap()).unwrap()
}

#[test]
fn deploying_a_backup_brings_the_app_back_as_it_last_was() {
    let sandbox = Sandbox::new();
    // The server generates a Job's selector, and refuses to be given one.
    let job = yaml(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: migrate},
          spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example/app}]}}}}",
    );
    let workloads = deployment("web") + service("web") + job;
    sandbox.deploy("app", workloads + secret("login", "hunter2") + widget_crd() + widget("gizmo"));
    sandbox.kube.patch(WIDGET, "gizmo", json!({"spec": {"edited": "by hand"}}));
    let password = sandbox.kube.get("Secret", "login")["data"]["password"].take();

    sandbox.delete_app("app", "--backup backup.yaml").never_mentions("hunter2").never_mentions(text(&password));
    sandbox.appctl("deploy -a app -f backup.yaml -y").succeeds();

    assert_eq!(sandbox.kube.get("Deployment", "web")["status"]["readyReplicas"], 1);
    assert_eq!(sandbox.kube.get("Secret", "login")["data"]["password"], password);
    assert_eq!(sandbox.kube.get(WIDGET, "gizmo")["spec"]["edited"], "by hand");
    sandbox.kube.assert_alive("Service", "web");
    sandbox.kube.assert_alive("Job", "migrate");
}

#[test]
fn a_backup_is_private_clean_and_complete_by_the_first_delete() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("held") + deployment("web"));
    let label = sandbox.app_label("app");

    let _delete = sandbox.appctl_held_by("ConfigMap", "held", "delete -a app -y --backup backup.yaml");

    assert_eq!(fs::metadata(sandbox.path("backup.yaml")).unwrap().permissions().mode() & 0o777, 0o600);
    let objects = backed_up(&sandbox);
    let mut kinds: Vec<&str> = objects.iter().map(|object| text(&object["kind"])).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["ConfigMap", "Deployment"]);
    let (_, label_value) = label.split_once('=').unwrap();
    for object in &objects {
        for field in ["/status", "/metadata/uid", "/metadata/resourceVersion", "/metadata/managedFields"] {
            assert_eq!(object.pointer(field), None, "{field}");
        }
        assert!(!object.to_string().contains(label_value), "the old app's label is left in {object:#}");
    }
}

#[test]
fn a_backup_says_that_it_lacks_the_contents_of_volumes() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", claim("data"));

    sandbox.delete_app("app", "--backup backup.yaml").has_line_with(&["olume", "contents"]);
}

#[test]
fn nothing_is_deleted_when_the_backup_cannot_be_written() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));
    let existing = sandbox.write("existing.yaml", "precious");

    for file in ["existing.yaml", "no-such-folder/backup.yaml"] {
        sandbox.appctl(&format!("delete -a app -y --backup {file}")).fails().stderr_has(file);
    }

    assert_eq!(fs::read_to_string(existing).unwrap(), "precious");
    sandbox.kube.assert_alive("ConfigMap", "settings");
    assert_eq!(sandbox.lock("app"), None);
}

#[test]
fn a_declined_delete_leaves_no_backup_in_the_way_of_the_next() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("settings"));

    sandbox.appctl("delete -a app --backup backup.yaml").stdin("n\n").fails();

    assert!(!sandbox.path("backup.yaml").exists());
}
