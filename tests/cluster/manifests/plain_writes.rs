//! Where server-side apply cannot, a plain create or update does the same.

use serde_json::{Value, json};

use super::typed_widgets;
use crate::support::deploy_manifests::{config_map_of, deployment_with};
use crate::support::manifests::{
    CRD, Manifest, WIDGET, WIDGET_CRD, config_map, crd_version, deployment, object, service, widget, widget_crd,
};
use crate::support::{Sandbox, eventually};

fn with_env(values: &[(&str, &str)]) -> Manifest {
    let env: Value = values.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    deployment_with("web", json!({"env": env}))
}

fn env_of(sandbox: &Sandbox) -> Vec<String> {
    let env = sandbox.kube.pod_template("web")["spec"]["containers"][0]["env"].take();
    env.as_array()
        .unwrap()
        .iter()
        .map(|entry| format!("{}={}", entry["name"], entry["value"]).replace('"', ""))
        .collect()
}

#[test]
fn keys_that_repeat_in_a_list_come_change_and_go() {
    let sandbox = Sandbox::new();
    let steps: [&[(&str, &str)]; 6] = [
        &[("MODE", "stock"), ("OTHER", "x"), ("MODE", "mine")],
        &[("MODE", "stock"), ("OTHER", "x"), ("MODE", "newer")],
        &[("MODE", "stock"), ("MODE", "newer")],
        &[("MODE", "only")],
        &[("NEW", "1"), ("MODE", "only"), ("NEW", "2")],
        &[("LAST", "1")],
    ];
    for (index, env) in steps.into_iter().enumerate() {
        sandbox.deploy("shop", with_env(env));
        if index == 0 {
            sandbox.kube.patch_as(
                "operator",
                "Deployment",
                "web",
                json!({"spec": {"minReadySeconds": 0, "revisionHistoryLimit": 3}}),
            );
        }

        assert_eq!(env_of(&sandbox), env.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>());
        assert_eq!(sandbox.kube.spec("Deployment", "web")["revisionHistoryLimit"], 3);
        sandbox.assert_up_to_date(with_env(env));
    }
}

#[test]
fn the_preview_of_a_plain_update_is_exact() {
    let sandbox = Sandbox::new();
    let ports = |image: &str| {
        deployment_with(
            "web",
            json!({"image": image, "ports": [{"containerPort": 80, "name": "a"}, {"containerPort": 80, "name": "b"}]}),
        )
    };
    sandbox.deploy("shop", ports("example/app:1"));

    let preview = sandbox.diff(ports("example/app:2"), "--diff-line-numbers=false").never_mentions("compared locally");

    assert_eq!(preview.changed_lines(), ["- - image: example/app:1", "+ - image: example/app:2"]);
}

#[test]
fn a_map_that_loses_its_last_key_stays_as_an_empty_one() {
    let sandbox = Sandbox::new();
    let inner = json!({"type": "object", "properties": {"heal": {"type": "boolean"}}});
    let app =
        |auto: Value| typed_widgets(&["v1"], json!({"auto": inner})) + widget("one").with_spec(json!({"auto": auto}));
    sandbox.deploy("shop", app(json!({"heal": true})));

    sandbox.deploy("shop", app(json!({})));

    assert_eq!(sandbox.kube.spec(WIDGET, "one"), json!({"auto": {}}));
    sandbox.assert_up_to_date(app(json!({})));
}

#[test]
fn a_manager_that_names_a_removed_version_does_not_stop_an_update() {
    let sandbox = Sandbox::new();
    let properties = json!({"size": {"type": "integer"}, "old": {"type": "integer"}, "theirs": {"type": "integer"}});
    sandbox.kube.apply(typed_widgets(&["v1alpha1", "v1"], properties.clone()));
    sandbox.kube.await_served(WIDGET);
    sandbox.deploy("shop", object("$NS.example.com/v1alpha1", "Widget", "one").with_spec(json!({"size": 1, "old": 1})));
    sandbox.kube.patch_as("operator", "$NS.example.com/v1alpha1/Widget", "one", json!({"spec": {"theirs": 1}}));
    sandbox.kube.apply(typed_widgets(&["v1"], properties));
    eventually("the version is gone", || {
        sandbox.kubectl("get --raw /apis/$NS.example.com/v1alpha1/widgets").run().code == Some(1)
    });

    sandbox.deploy("shop", widget("one").with_spec(json!({"size": 2})));

    assert_eq!(sandbox.kube.spec(WIDGET, "one"), json!({"size": 2, "theirs": 1}));
    sandbox.assert_up_to_date(widget("one").with_spec(json!({"size": 2})));
}

#[test]
fn a_field_of_someone_elses_that_the_manifest_makes_invalid_goes_and_is_shown() {
    let sandbox = Sandbox::new();
    let of_type = |name: &str| service("web").with_spec(json!({"type": name}));
    sandbox.deploy_with(of_type("LoadBalancer"), "--wait=false").succeeds();
    let theirs = json!({"metadata": {"labels": {"team": "a"}}, "spec": {"loadBalancerSourceRanges": ["127.0.0.0/8"]}});
    sandbox.kube.patch_as("operator", "Service", "web", theirs);

    sandbox.deploy_with(of_type("ClusterIP"), "-c").succeeds().has_line_with(&["- ", "loadBalancerSourceRanges"]);

    assert_eq!(sandbox.kube.spec("Service", "web")["loadBalancerSourceRanges"], Value::Null);
    assert_eq!(sandbox.kube.labels("Service", "web")["team"], "a");
    sandbox.assert_up_to_date(of_type("ClusterIP"));
}

#[test]
fn a_role_without_patch_is_enough_for_an_apps_whole_life() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_with_role(
        "[{apiGroups: ['', apps], resources: ['*'], verbs: [get, list, watch, create, update, delete]}]",
    );
    let run = |manifests: &Manifest, command: &str| {
        sandbox.write("shop.yaml", manifests);
        sandbox.appctl_as(&user, &format!("{command} -a shop -f shop.yaml --preflight PermissionValidation")).run()
    };
    run(
        &(config_map_of("settings", json!({"a": "1", "b": "1"})) + deployment("web") + config_map("kept").orphaned()),
        "deploy -y",
    )
    .exits_with(0);
    sandbox.kube.patch_as("operator", "ConfigMap", "settings", json!({"data": {"theirs": "1"}}));

    let second = config_map_of("settings", json!({"a": "2"})) + deployment("web");
    run(&second, "deploy -y").exits_with(0).never_mentions("compared locally");

    assert_eq!(sandbox.kube.data("settings"), json!({"a": "2", "theirs": "1"}));
    run(&second, "diff --diff-exit-status").exits_with(2);
    sandbox.appctl_as(&user, "delete -a shop -y").succeeds();
    sandbox.kube.assert_released("ConfigMap", "kept");
}

#[test]
fn what_only_looks_like_a_default_is_changed_without_the_servers_help() {
    let policy = |labels: Value| {
        let spec = json!({"podSelector": {"matchLabels": labels}});
        object("networking.k8s.io/v1", "NetworkPolicy", "one").with_spec(spec)
    };
    let app = |labels: Value, list: Value, subresources: Value| {
        let mut version = crd_version("v1", true, true);
        version["subresources"] = subresources;
        let widgets = list.as_array().unwrap().iter().enumerate();
        let widgets = widgets.map(|(index, entry)| widget(&format!("w{index}")).with_spec(json!({"list": [entry]})));
        widget_crd().with(json!({"spec": {"versions": [version]}})) + policy(labels) + widgets.collect::<Manifest>()
    };
    let before = json!([{"a": 1, "status": "False"}, {"a": 1, "protocol": "TCP"}, {"a": 1}]);
    let after = json!([{"a": 1}, {"a": 1}, {"a": 1, "more": []}]);

    // Fields that another tool still owns have to be passed on first, which a dry run cannot show.
    for (tool, flags) in [(None, "--server-dry-run=false"), (Some("apply --server-side"), "--adopt")] {
        let sandbox = Sandbox::new();
        sandbox
            .kubectl(&format!("apply --server-side -f {}", sandbox.write("crd.yaml", widget_crd()).display()))
            .succeeds();
        sandbox.kube.await_served(WIDGET);
        let first = app(json!({"a": "1", "protocol": "TCP"}), before.clone(), json!({"status": {}}));
        sandbox.write("first.yaml", &first);
        match tool {
            Some(command) => sandbox.kubectl(&format!("{command} -f first.yaml")),
            None => sandbox.deploy_with(first, "--adopt"),
        }
        .succeeds();
        let second = app(json!({"a": "1"}), after.clone(), json!({}));

        let preview = sandbox.diff(&second, flags).mentions(&["5 update", "status: {}", "more: []"]);
        assert_eq!(preview.stdout.matches("protocol: TCP").count(), 2, "{preview}");
        sandbox.deploy_with(&second, flags).succeeds();

        for (index, entry) in after.as_array().unwrap().iter().enumerate() {
            assert_eq!(sandbox.kube.spec(WIDGET, &format!("w{index}")), json!({"list": [entry]}), "{flags}");
        }
        assert_eq!(sandbox.kube.spec("NetworkPolicy", "one")["podSelector"], json!({"matchLabels": {"a": "1"}}));
        assert_eq!(sandbox.kube.spec(CRD, WIDGET_CRD)["versions"][0]["subresources"], json!({}));
    }
}
