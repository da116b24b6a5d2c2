//! What a run asks of the API server, going by its audit log.

use itertools::Itertools;
use serde_json::json;

use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::manifests::{ALL_RIGHTS, CRD, Manifest, config_map, crd, deployment, secret, service};

/// Other tests keep the server busy, which may cost a run a retry or two.
const RETRIES: usize = 2;

fn app(components: usize) -> Manifest {
    let component = |name: String| config_map(&name) + secret(&name, "password") + service(&name) + deployment(&name);
    (0..components).map(|index| component(format!("part-{index}"))).collect()
}

/// Deploys `manifest` as a user of its own, and returns `<verb> <URI>` for each of that user's requests.
fn requests_of_deploy(sandbox: &Sandbox, manifest: &Manifest) -> Vec<String> {
    let user = sandbox.user_with_cluster_role(ALL_RIGHTS);
    sandbox.write("app.yaml", manifest);
    sandbox.appctl_as(&user, "deploy -a app -f app.yaml -y").succeeds();
    let events = sandbox.requests_by(&user);
    assert!(!events.is_empty(), "the audit log has none of the requests");
    events.iter().map(|event| format!("{} {}", text(&event["verb"]), text(&event["requestURI"]))).collect()
}

fn requests_of_second_deploy(sandbox: &Sandbox, manifest: &Manifest) -> Vec<String> {
    sandbox.deploy("app", manifest);
    requests_of_deploy(sandbox, manifest)
}

fn writes(requests: &[String]) -> Vec<&String> {
    requests
        .iter()
        .filter(|request| !["get ", "list ", "watch "].iter().any(|verb| request.starts_with(verb)))
        .collect()
}

#[test]
fn a_deploy_with_no_changes_makes_no_dry_run_and_writes_only_its_time() {
    let requests = requests_of_second_deploy(&Sandbox::new(), &app(2));

    assert!(writes(&requests).iter().all(|write| write.contains("/app.apps.k14s.io?")), "{requests:#?}");
    assert!(writes(&requests).len() <= 1, "{requests:#?}");
}

#[test]
fn the_requests_of_a_deploy_with_no_changes_do_not_grow_with_its_objects() {
    let few = requests_of_second_deploy(&Sandbox::new(), &app(1));
    let many = requests_of_second_deploy(&Sandbox::new(), &app(12));

    assert!(many.len() <= few.len() + RETRIES, "{few:#?}\n{many:#?}");
}

#[test]
fn the_requests_of_a_deploy_with_no_changes_do_not_grow_with_the_clusters_crds() {
    let sandbox = Sandbox::new();
    let before = requests_of_second_deploy(&sandbox, &app(1));
    let groups = (0..6).map(|index| format!("group-{index}.$NS.example.com")).collect_vec();
    for group in &groups {
        sandbox.kube.create(crd(group, "Thing"));
    }
    for group in &groups {
        sandbox.kube.await_served(&format!("{group}/v1/Thing"));
    }

    let after = requests_of_deploy(&sandbox, &app(1));

    // Every delete in the other tests would have to list them.
    for group in &groups {
        sandbox.kube.delete(CRD, &format!("things.{group}"));
    }
    assert!(after.len() <= before.len() + RETRIES, "{before:#?}\n{after:#?}");
}

#[test]
fn changing_one_object_writes_that_member_once_and_no_other() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", app(2) + config_map("part-changing"));

    let changed = config_map("part-changing").with(json!({"data": {"key": "changed"}}));
    let requests = requests_of_deploy(&sandbox, &(app(2) + changed));

    let (dry_runs, real): (Vec<&String>, Vec<&String>) = writes(&requests)
        .into_iter()
        .filter(|write| write.contains("/part-"))
        .partition(|write| write.contains("dryRun"));
    assert_eq!(real.len(), 1, "{requests:#?}");
    assert!(real.iter().chain(&dry_runs).all(|write| write.contains("/part-changing")), "{requests:#?}");
}

#[test]
fn the_drift_of_many_apps_lists_their_revisions_once() {
    let sandbox = Sandbox::private();
    for app in ["a", "b", "c"] {
        sandbox.deploy(app, config_map(app));
    }
    sandbox.kubectl("delete configmap c").succeeds();
    let user = sandbox.user_with_cluster_role(ALL_RIGHTS);

    sandbox.appctl_as(&user, "drift -A").run().has_line_with(&["/c", "ConfigMap", "missing"]);

    let requests = sandbox.requests_by(&user);
    assert_eq!(requests.iter().filter(|event| text(&event["requestURI"]).contains("revision-of")).count(), 1);
}
