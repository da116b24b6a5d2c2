//! `list` and `inspect`.

use crate::support::Sandbox;
use crate::support::manifests::{config_map, deployment, service};

/// The first `count` cells of each row of a piped table.
fn rows(table: &str, count: usize) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split('\t').take(count).map(str::trim).collect()).collect()
}

#[test]
fn list_shows_the_apps_of_one_namespace() {
    let sandbox = Sandbox::new();
    sandbox.neighbour().deploy("elsewhere", config_map("settings"));
    assert_eq!(sandbox.appctl("list").succeeds().stdout, "");
    sandbox.deploy("shop", config_map("prices"));
    sandbox.deploy("blog", config_map("posts"));

    let list = sandbox.appctl_without_writes("list").exits_with(0);

    let namespace = sandbox.namespace.as_str();
    assert_eq!(rows(&list.stdout, 3), [["blog", namespace, "true"], ["shop", namespace, "true"]]);
}

#[test]
fn list_shows_the_apps_of_all_namespaces_on_request() {
    let sandbox = Sandbox::new();
    let other = sandbox.neighbour();
    other.deploy("elsewhere", config_map("settings"));

    sandbox.appctl("list -A").succeeds().has_line_with(&[&other.namespace, "elsewhere"]);
}

#[test]
fn inspect_tells_members_from_what_the_cluster_made_for_them() {
    let sandbox = Sandbox::new();
    sandbox.kube.create(config_map("stranger"));
    sandbox.deploy("app", deployment("web") + config_map("settings"));

    sandbox
        .appctl_without_writes("inspect -a app")
        .exits_with(0)
        .has_line_with(&["settings", "ConfigMap", "kapp", "ok"])
        .has_line_with(&["web", "Deployment", "kapp", "ok"])
        .has_line_with(&[&sandbox.kube.names("Pod")[0], "Pod", "cluster"])
        .never_mentions("stranger");
}

#[test]
fn a_tree_puts_each_object_under_its_owner() {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", deployment("web") + service("web"));

    let tree = sandbox.appctl("inspect -a app --tree").succeeds();

    let replica_set = format!("L {}", sandbox.kube.names("ReplicaSet")[0]);
    let pod = format!("L.. {}", sandbox.kube.names("Pod")[0]);
    let namespace = sandbox.namespace.as_str();
    let branch = [[namespace, "web", "Deployment"], [namespace, &replica_set, "ReplicaSet"], [namespace, &pod, "Pod"]];
    assert!(rows(&tree.stdout, 3).windows(3).any(|window| window == branch), "{tree}");
}

#[test]
fn inspecting_an_absent_app_fails() {
    Sandbox::new().appctl("inspect -a nowhere").fails().stderr_has("nowhere");
}
