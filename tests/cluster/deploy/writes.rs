//! What a deploy writes, and what it leaves to others.

use std::thread;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Map, Value, json};

use crate::support::checks::APP_LABEL;
use crate::support::client::items;
use crate::support::deploy_manifests::{config_map_of, rbac};
use crate::support::manifests::{
    WIDGET, config_map, crd_version, deployment, object, service, widget, widget_crd, workload,
};
use crate::support::{Sandbox, eventually};

#[test]
fn a_field_that_the_manifest_drops_goes() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", config_map_of("settings", json!({"kept": "1", "dropped": "2"})).labelled("tier", "front"));

    sandbox.deploy("shop", config_map_of("settings", json!({"kept": "1"})));

    assert_eq!(sandbox.kube.data("settings"), json!({"kept": "1"}));
    assert!(sandbox.kube.labels("ConfigMap", "settings")["tier"].is_null());
}

#[test]
fn selectors_of_a_new_app_stay_as_written() {
    let sandbox = Sandbox::new();

    sandbox.deploy("shop", service("database") + deployment("web"));

    assert_eq!(sandbox.kube.spec("Service", "database")["selector"], json!({"app": "database"}));
    assert_eq!(sandbox.kube.spec("Deployment", "web")["selector"], json!({"matchLabels": {"app": "web"}}));
    assert!(sandbox.kube.pod_template("web")["metadata"]["labels"][APP_LABEL].is_string());
}

#[test]
fn fields_that_others_set_survive_an_update() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web"));
    sandbox.kube.patch_as("autoscaler", "Deployment", "web", json!({"spec": {"replicas": 3}}));
    sandbox.kube.patch_as("controller", "Deployment", "web", json!({"metadata": {"annotations": {"seen": "yes"}}}));

    sandbox.deploy("shop", workload("Deployment", "web", "example/app:2"));

    assert_eq!(sandbox.kube.pod_template("web")["spec"]["containers"][0]["image"], "example/app:2");
    assert_eq!(sandbox.kube.spec("Deployment", "web")["replicas"], 3);
    assert_eq!(sandbox.kube.annotations("Deployment", "web")["seen"], "yes");
}

/// The server filled in `rollingUpdate`, and refuses it beside the type Recreate.
#[test]
fn a_deployment_can_switch_to_the_recreate_strategy() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", deployment("web"));
    let uid = sandbox.kube.uid("Deployment", "web");

    let recreated = deployment("web").with_spec(json!({"strategy": {"type": "Recreate"}}));
    sandbox.deploy("shop", &recreated);

    assert_eq!(sandbox.kube.spec("Deployment", "web")["strategy"], json!({"type": "Recreate"}));
    assert_eq!(sandbox.kube.uid("Deployment", "web"), uid);
    sandbox.assert_up_to_date(&recreated);
}

#[test]
fn a_member_that_a_controller_keeps_rewriting_can_be_updated_and_deleted() {
    let sandbox = Sandbox::new();
    let sized = |size: u32| widget("busy").with_spec(json!({"size": size}));
    sandbox.kube.create(widget_crd());
    sandbox.kube.await_served(WIDGET);
    sandbox.deploy("shop", sized(1));
    let path = sandbox.kube.path(WIDGET, "busy");
    // The replies are ignored, since the object goes away in the end.
    let rewrite = |path: &str, patch: Value| {
        let request = sandbox.kube.request(Method::PATCH, path).header("Content-Type", "application/merge-patch+json");
        request.json(&patch).send().expect("the API server answers");
    };

    thread::scope(|scope| {
        let runs = scope.spawn(|| {
            sandbox.deploy("shop", sized(2));
            assert_eq!(sandbox.kube.spec(WIDGET, "busy")["size"], 2);
            sandbox.appctl("delete -a shop -y").succeeds();
        });
        for beat in (0_u64..).take_while(|_| !runs.is_finished()) {
            rewrite(&path, json!({"metadata": {"annotations": {"beat": beat.to_string()}}}));
            rewrite(&format!("{path}/status"), json!({"status": {"beat": beat}}));
            thread::sleep(Duration::from_millis(50));
        }
    });

    assert!(!sandbox.kube.exists(WIDGET, "busy"));
}

#[test]
fn a_very_large_crd_deploys_and_shows_a_small_change_as_such() {
    let sandbox = Sandbox::new();
    let large_crd = |last_description: &str| {
        let property = |description: &str| json!({"type": "string", "description": description});
        let mut properties: Map<String, Value> =
            (0..3000).map(|number| (format!("field{number}"), property(&"words ".repeat(44)))).collect();
        properties.insert("last".into(), property(last_description));
        let mut version = crd_version("v1", true, true);
        version["schema"]["openAPIV3Schema"] = json!({"type": "object", "properties": properties});
        assert!(version.to_string().len() > 900 * 1024);
        widget_crd().with_spec(json!({"versions": [version]}))
    };

    sandbox.deploy("shop", large_crd("before"));

    sandbox.assert_up_to_date(large_crd("before"));
    let preview = sandbox.diff(large_crd("after"), "--diff-line-numbers=false");
    assert_eq!(preview.changed_lines(), ["- description: before", "+ description: after"]);
    // Every list of CRDs in the shared cluster would pay for this one.
    sandbox.appctl("delete -a shop -y").succeeds();
}

#[test]
fn objects_with_nearly_as_many_annotations_as_the_server_allows_deploy() {
    let sandbox = Sandbox::new();
    let input = config_map("large").annotated("notes", &"x".repeat(200 * 1024))
        + service("larger").annotated("notes", &"x".repeat(255 * 1024));

    sandbox.deploy("shop", &input);

    sandbox.assert_up_to_date(&input);
}

#[test]
fn a_custom_resource_that_moves_to_another_served_version_is_updated_in_place() {
    let sandbox = Sandbox::new();
    let versions = [crd_version("v1", true, true), crd_version("v2", true, false)];
    let crd = widget_crd().with_spec(json!({"versions": versions}));
    sandbox.deploy("shop", crd.clone() + widget("one").with_spec(json!({"size": 1, "dropped": true})));
    let uid = sandbox.kube.uid(WIDGET, "one");

    let moved = crd + object("$NS.example.com/v2", "Widget", "one").with_spec(json!({"size": 2}));
    assert_eq!(sandbox.deploy_with(&moved, "--json").succeeds().operations(), ["update one"]);

    assert_eq!(sandbox.kube.uid(WIDGET, "one"), uid);
    assert_eq!(sandbox.kube.spec(WIDGET, "one"), json!({"size": 2}));
    sandbox.assert_up_to_date(&moved);
}

#[test]
fn awkward_scalars_are_stored_as_kubectl_stores_them() {
    const INPUT: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: text}
data:
  next-line: "a\u0085b"
  separator: "a \u2028 b"
  controls: "a\u007Fb\u0090c"
  emoji: "a 🚀 b"
---
apiVersion: v1
kind: PodTemplate
metadata: {name: modes}
template:
  spec:
    containers: [{name: main, image: example/app:1}]
    volumes:
    - name: text
      configMap: {name: text, defaultMode: 0644}
"#;
    let sandbox = Sandbox::new();
    let reference = sandbox.neighbour();
    reference.write("input.yaml", INPUT);
    reference.kubectl("create --validate=false -f input.yaml").succeeds();
    let volumes = |sandbox: &Sandbox| sandbox.kube.get("PodTemplate", "modes")["template"]["spec"]["volumes"].take();
    assert_eq!(volumes(&reference)[0]["configMap"]["defaultMode"], 0o644);

    sandbox.deploy("shop", INPUT);

    assert_eq!(sandbox.kube.data("text"), reference.kube.data("text"));
    assert_eq!(volumes(&sandbox), volumes(&reference));
    sandbox.assert_up_to_date(INPUT);
}

#[test]
fn an_aggregated_cluster_role_keeps_the_rules_that_it_was_given() {
    let sandbox = Sandbox::new();
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]});
    sandbox.kube.create(rbac("ClusterRole", "$NS-part").labelled("part-of", "$NS").with(json!({"rules": [rule]})));
    let aggregated = rbac("ClusterRole", "$NS-whole")
        .with(json!({"rules": [], "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part-of": "$NS"}}]}}));
    let rules = || items(&sandbox.kube.get("ClusterRole", "$NS-whole")["rules"]).to_vec();
    sandbox.deploy("shop", &aggregated);
    eventually("the rules are aggregated", || !rules().is_empty());

    sandbox.assert_up_to_date(&aggregated);
    let relabelled = aggregated.labelled("tier", "front");
    sandbox.diff(&relabelled, "--diff-line-numbers=false").never_mentions("- rules");
    sandbox.deploy("shop", &relabelled);

    assert_eq!(rules(), [rule]);
    sandbox.assert_up_to_date(&relabelled);
}
