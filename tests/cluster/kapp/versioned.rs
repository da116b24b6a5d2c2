//! Versioned objects, and the references that follow them.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::client::text;
use crate::support::deploy_manifests::{config, cron_job, deployment_with, pod, setting};
use crate::support::manifests::{Manifest, WIDGET, config_map, secret, service_account, widget, widget_crd};

fn versioned(value: &str) -> Manifest {
    setting("settings", value).kapp("versioned", "")
}

fn reader() -> Manifest {
    deployment_with("web", json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}))
}

fn read_by_reader(sandbox: &Sandbox) -> Value {
    sandbox.kube.pod_template("web")["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"].take()
}

#[test]
fn a_change_makes_a_new_version_that_workloads_move_to() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", versioned("old") + reader());
    assert_eq!(read_by_reader(&sandbox), "settings-ver-1");
    sandbox.assert_up_to_date(versioned("old") + reader());

    sandbox.deploy("shop", versioned("new") + reader());

    assert_eq!(read_by_reader(&sandbox), "settings-ver-2");
    assert_eq!(sandbox.kube.data("settings-ver-1")["key"], "old");
    assert_eq!(sandbox.kube.data("settings-ver-2")["key"], "new");
}

#[test]
fn dropping_a_key_or_changing_a_secret_makes_a_new_version_too() {
    let sandbox = Sandbox::new();
    let login = |password| secret("login", password).kapp("versioned", "");
    sandbox.deploy("shop", versioned("same").with(json!({"data": {"spare": "x"}})) + login("old"));

    sandbox.deploy("shop", versioned("same") + login("new"));

    assert_eq!(sandbox.kube.data("settings-ver-2"), json!({"key": "same"}));
    assert_eq!(sandbox.kube.password("login-ver-2"), "new");
    sandbox.assert_up_to_date(versioned("same") + login("new"));
}

#[test]
fn old_versions_are_pruned_in_the_deploy_that_makes_them_too_many() {
    let sandbox = Sandbox::new();
    let input = |round: u32| {
        let value = round.to_string();
        (setting("few", &value).kapp("num-versions", "2") + setting("many", &value)).kapp("versioned", "")
    };

    // Going past 9 shows that versions are ordered as numbers.
    for round in 1..=11 {
        sandbox.deploy("shop", input(round));
    }

    assert_eq!(
        sandbox.kube.plain_config_maps(),
        ["few-ver-10", "few-ver-11", "many-ver-10", "many-ver-11", "many-ver-7", "many-ver-8", "many-ver-9"]
    );
    sandbox.assert_up_to_date(input(11));
}

#[test]
fn leaving_the_input_deletes_every_version() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", versioned("old"));
    sandbox.deploy("shop", versioned("new"));

    sandbox.deploy("shop", config_map("other"));

    assert_eq!(sandbox.kube.plain_config_maps(), ["other"]);
}

#[test]
fn a_patch_goes_on_from_the_last_version() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", versioned("old"));

    sandbox.deploy_with(versioned("new"), "--patch").succeeds();

    assert_eq!(sandbox.kube.plain_config_maps(), ["settings-ver-1", "settings-ver-2"]);
}

#[test]
fn keep_original_also_maintains_the_object_under_its_plain_name() {
    let sandbox = Sandbox::new();
    let kept = |value| versioned(value).kapp("versioned-keep-original", "");
    sandbox.deploy("shop", kept("old"));

    sandbox.deploy("shop", kept("new"));

    assert_eq!(sandbox.kube.plain_config_maps(), ["settings", "settings-ver-1", "settings-ver-2"]);
    assert_eq!(sandbox.kube.data("settings")["key"], "new");
    sandbox.assert_up_to_date(kept("new"));
}

#[test]
fn an_explicit_reference_makes_its_holder_change_with_each_version() {
    let sandbox = Sandbox::new();
    let reference = "{kind: ConfigMap, name: settings, apiVersion: v1}";
    let holder = || {
        config_map("holder").kapp("versioned-explicit-ref", reference).kapp("versioned-explicit-ref.second", reference)
    };
    sandbox.deploy("shop", versioned("old") + holder());

    sandbox.deploy("shop", versioned("new") + holder());

    let annotations = sandbox.kube.annotations("ConfigMap", "holder");
    for key in ["kapp.k14s.io/versioned-explicit-ref", "kapp.k14s.io/versioned-explicit-ref.second"] {
        assert_eq!(text(&annotations[key]), "apiVersion: v1\nkind: ConfigMap\nname: settings-ver-2\n");
    }
}

#[test]
fn every_usual_place_of_a_reference_is_rewritten() {
    let sandbox = Sandbox::new();
    let (settings, login) = (json!({"name": "settings"}), json!({"name": "login"}));
    let container = |name| {
        json!({"name": name, "image": "example/app:1",
            "envFrom": [{"configMapRef": settings}, {"secretRef": login}],
            "env": [
                {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "key"}}},
                {"name": "B", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}},
            ],
        })
    };
    let volumes = json!([{"name": "a", "configMap": settings}, {"name": "b", "secret": {"secretName": "login"}}]);
    let mut pod_spec =
        json!({"containers": [container("main")], "initContainers": [container("init")], "imagePullSecrets": [login]});
    let projected = json!({"name": "c", "projected": {"sources": [{"configMap": settings}, {"secret": login}]}});
    pod_spec["volumes"] = json!([volumes[0], volumes[1], projected]);
    let holders = reader().with_pod_spec(pod_spec.clone())
        + cron_job("web", pod_spec)
        + pod("web", "example/app:1").with_spec(json!({"volumes": volumes, "imagePullSecrets": [login]}))
        + service_account("web").with(json!({"secrets": [login], "imagePullSecrets": [login]}));

    sandbox.deploy("shop", versioned("value") + secret("login", "password").kapp("versioned", "") + holders);

    for (kind, references) in [("Deployment", 13), ("CronJob", 13), ("Pod", 3), ("ServiceAccount", 2)] {
        let mut holder = sandbox.kube.get(kind, "web");
        holder["metadata"].take();
        assert_eq!(holder.to_string().matches("-ver-1\"").count(), references, "{holder}");
    }
}

#[test]
fn a_reference_to_another_kind_or_from_another_namespace_is_left_alone() {
    let sandbox = Sandbox::new();
    let elsewhere = sandbox.neighbour();
    let reads_a_secret = deployment_with("web", json!({"envFrom": [{"secretRef": {"name": "settings"}}]}));

    sandbox.deploy("shop", versioned("value") + reads_a_secret + reader().in_namespace(&elsewhere.namespace));

    assert_eq!(read_by_reader(&elsewhere), "settings");
    assert!(!sandbox.kube.pod_template("web").to_string().contains("-ver-"));
}

#[test]
fn a_template_rule_rewrites_references_in_a_custom_resource() {
    let sandbox = Sandbox::new();
    let rules = config(
        "templateRules:
         - resourceMatchers: [{apiVersionKindMatcher: {apiVersion: v1, kind: ConfigMap}}]
           affectedResources:
             objectReferences:
             - {path: [spec, sources, {allIndexes: true}], resourceMatchers: [{customResourceMatcher: {}}]}
             - {path: [spec], nameKey: configName, resourceMatchers: [{customResourceMatcher: {}}]}",
    );
    let (other_kind, other_namespace) =
        (json!({"name": "settings", "kind": "Secret"}), json!({"name": "settings", "namespace": "other"}));
    let sources = |first: &str| json!([{"name": first}, other_kind, other_namespace]);
    let holder = widget("one").with_spec(json!({"configName": "settings", "sources": sources("settings")}));

    sandbox.deploy("shop", rules + versioned("value") + widget_crd() + holder);

    let expected = json!({"configName": "settings-ver-1", "sources": sources("settings-ver-1")});
    assert_eq!(sandbox.kube.spec(WIDGET, "one"), expected);
}
