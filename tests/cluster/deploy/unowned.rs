//! Fields that an apply alone would leave: another manager's alternative, a stale default, an old tool's field.

use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::deploy_manifests::{config, deployment_with, setting};
use crate::support::manifests::{
    WIDGET, config_map, deployment, object, service, service_account, widget, widget_crd, workload,
};

fn container(sandbox: &Sandbox) -> Value {
    sandbox.kube.pod_template("web")["spec"]["containers"][0].clone()
}

#[test]
fn drift_to_another_alternative_is_shown_and_set_back_without_a_replace() {
    let sandbox = Sandbox::new();
    let fields = json!({"env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}], "livenessProbe": {"httpGet": {"port": 80}}});
    let input = deployment_with("web", fields).kapp("update-strategy", "fallback-on-replace") + service("web");
    sandbox.deploy("shop", input.clone());
    let (uid, before) = (sandbox.kube.uid("Deployment", "web"), container(&sandbox));
    let drifted = json!({"name": "main", "image": "example/app:1", "env": [{"name": "A", "value": "hot"}], "livenessProbe": {"tcpSocket": {"port": 80}}});
    sandbox.kube.patch_as(
        "on-call",
        "Deployment",
        "web",
        json!({"spec": {"template": {"spec": {"containers": [drifted]}}}}),
    );
    sandbox.kube.patch_as("on-call", "Service", "web", json!({"spec": {"ports": [{"port": 444}]}}));

    sandbox.deploy("shop", input.clone()).has_line_with(&["deployment/web", "env[name=A].value", "on-call"]);

    assert_eq!((sandbox.kube.uid("Deployment", "web"), container(&sandbox)), (uid, before));
    assert_eq!(
        sandbox.kube.spec("Service", "web")["ports"],
        json!([{"port": 443, "protocol": "TCP", "targetPort": 443}])
    );
    sandbox.assert_up_to_date(input);
}

#[test]
fn a_dropped_service_account_name_goes() {
    let sandbox = Sandbox::new();
    sandbox.deploy(
        "shop",
        service_account("strong") + deployment("web").with_pod_spec(json!({"serviceAccountName": "strong"})),
    );

    sandbox.deploy("shop", service_account("strong") + deployment("web"));

    assert_eq!(sandbox.kube.pod_template("web")["spec"].get("serviceAccountName"), None);
    sandbox.assert_up_to_date(service_account("strong") + deployment("web"));
}

#[test]
fn default_policy_types_follow_the_rules() {
    let sandbox = Sandbox::new();
    let policy = object("networking.k8s.io/v1", "NetworkPolicy", "wall").with_spec(json!({"podSelector": {}}));

    for (egress, types) in [
        (json!(null), json!(["Ingress"])),
        (json!([{}]), json!(["Ingress", "Egress"])),
        (json!(null), json!(["Ingress"])),
    ] {
        sandbox.deploy("shop", policy.clone().with_spec(json!({"egress": egress})));
        assert_eq!(sandbox.kube.spec("NetworkPolicy", "wall")["policyTypes"], types);
    }
}

#[test]
fn adoption_from_a_tool_that_kept_no_copy_drops_what_the_manifest_lacks() {
    let sandbox = Sandbox::new();
    let installed =
        deployment_with("web", json!({"env": [{"name": "DEBUG", "value": "1"}]})).with_spec(json!({"replicas": 2}));
    sandbox.kube.create_as("helm", installed);

    sandbox.deploy_with(deployment("web"), "--adopt -c").succeeds().has_line_with(&["-", "name: DEBUG"]);

    assert_eq!(container(&sandbox).get("env"), None);
    assert_eq!(sandbox.kube.spec("Deployment", "web")["replicas"], 2);
}

#[test]
fn a_rebase_rule_removes_a_field_that_only_the_live_object_has() {
    let sandbox = Sandbox::new();
    let input = setting("settings", "x")
        + config("rebaseRules: [{path: [data, extra], type: remove, resourceMatchers: [{allMatcher: {}}]}]");
    sandbox.deploy("shop", input.clone());
    sandbox.kube.patch("ConfigMap", "settings", json!({"data": {"extra": "1", "other": "2"}}));

    sandbox.deploy("shop", input);

    assert_eq!(sandbox.kube.data("settings"), json!({"key": "x", "other": "2"}));
}

#[test]
fn a_rollback_is_not_failed_by_the_rollout_that_it_mends() {
    let sandbox = Sandbox::new();
    let version = |image| workload("Deployment", "web", image).with_spec(json!({"progressDeadlineSeconds": 2}));
    sandbox.deploy("shop", version("example/app:1"));
    sandbox.deploy_with(version("example/broken:1"), "").fails().stderr_has("ProgressDeadlineExceeded");

    sandbox.deploy("shop", version("example/app:1"));

    assert_eq!(container(&sandbox)["image"], "example/app:1");
}

#[test]
fn a_null_that_the_schema_forbids_is_dropped_and_another_is_kept() {
    let sandbox = Sandbox::new();
    let properties = json!({"strict": {"type": "string"}, "loose": {"type": "string", "nullable": true}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}}});
    sandbox.kube.create(
        widget_crd()
            .with_spec(json!({"versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]})),
    );
    sandbox.kube.await_served(WIDGET);
    let input = widget("one")
        .with_spec(json!({"strict": "NULL", "loose": "NULL"}))
        .to_string()
        .replace("\"NULL\"", "null")
        .replace("NULL", "null");

    sandbox.deploy("shop", &input);

    assert_eq!(sandbox.kube.spec(WIDGET, "one"), json!({"loose": null}));
    sandbox.assert_up_to_date(input);
}

#[test]
fn input_that_only_looks_curable_is_refused_before_the_first_write() {
    let sandbox = Sandbox::new();
    let misspelt_secret = object("v1", "Secret", "login").with(json!({"stringdata": {"password": "hunter2222"}}));
    let bad_quantity = deployment_with("web", json!({"resources": {"limits": {"memory": "1GB"}}}));

    for (bad, cause) in [(misspelt_secret, "stringdata"), (bad_quantity, "quantities")] {
        sandbox.deploy_with(config_map("good") + bad, "-c").fails().stderr_has(cause).never_mentions("hunter2222");
    }

    sandbox.assert_nothing_deployed();
}

#[test]
fn a_plan_that_now_also_drops_a_key_is_not_the_reviewed_one() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", setting("settings", "1"));
    let digest = sandbox.appctl_on(setting("settings", "2"), "diff -o json").succeeds().json()["digest"].clone();
    sandbox.deploy("shop", setting("settings", "1").with(json!({"data": {"added": "since"}})));

    sandbox.deploy_with(setting("settings", "2"), &format!("--expect-plan {}", digest.as_str().unwrap())).fails();

    assert_eq!(sandbox.kube.data("settings")["added"], "since");
}
