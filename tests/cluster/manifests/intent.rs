//! An update does what its author meant.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Response;
use serde_json::{Value, json};

use crate::support::deploy_manifests::{config_map_of, deployment_with, job};
use crate::support::manifests::{dead_webhook, deployment, object, secret, service, workload, yaml};
use crate::support::mock_server::MockServer;
use crate::support::{Sandbox, eventually};

#[test]
fn a_placeholder_does_not_overwrite_an_injected_authority() {
    let sandbox = Sandbox::new();
    let with_bundle = |bundle: &str| {
        let mut configuration: Value =
            serde_saphyr::from_str(&dead_webhook("hook", "CREATE", "limitranges").to_string()).unwrap();
        configuration["webhooks"][0]["clientConfig"]["caBundle"] = json!(bundle);
        yaml(&configuration.to_string())
    };
    let live = || {
        sandbox.kube.get("ValidatingWebhookConfiguration", "$NS-hook")["webhooks"][0]["clientConfig"]["caBundle"].take()
    };
    let [injected, own] =
        ["injected", "own"].map(|text| BASE64_STANDARD.encode(format!("-----BEGIN CERTIFICATE-----\n{text}")));
    sandbox.deploy("shop", with_bundle("Cg=="));
    sandbox.kube.apply(with_bundle(&injected));

    sandbox.assert_up_to_date(with_bundle("Cg=="));
    sandbox.deploy("shop", with_bundle("Cg==").labelled("version", "2"));
    assert_eq!(live(), injected);

    sandbox.deploy("shop", with_bundle(&own));
    assert_eq!(live(), own);
}

#[test]
fn dropping_replicas_keeps_the_count_only_for_an_autoscaler() {
    let sandbox = Sandbox::new();
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "scaled"});
    let scaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "a")
        .with_spec(json!({"maxReplicas": 9, "scaleTargetRef": target}));
    let workloads = || deployment("scaled") + deployment("plain");
    sandbox.deploy("shop", workloads().with_spec(json!({"replicas": 3})));

    sandbox.deploy("shop", workloads() + scaler.clone());

    assert_eq!(["scaled", "plain"].map(|name| sandbox.kube.spec("Deployment", name)["replicas"].take()), [3, 1]);
    sandbox.assert_up_to_date(workloads() + scaler);
}

#[test]
fn dropping_cluster_ip_none_changes_an_immutable_field() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", service("web").with_spec(json!({"clusterIP": "None"})));

    sandbox.deploy_with(service("web"), "").fails().stderr_has("clusterIP").stderr_has("fallback-on-replace");
    sandbox.deploy("shop", service("web").kapp("update-strategy", "fallback-on-replace"));

    assert_ne!(sandbox.kube.spec("Service", "web")["clusterIP"], "None");
}

#[test]
fn a_dropped_field_goes_although_kubectl_once_set_it() {
    let sandbox = Sandbox::new();
    let app = |data: Value, env: Value| config_map_of("settings", data) + deployment_with("web", json!({"env": env}));
    let stays = json!({"name": "STAYS", "value": "1"});
    sandbox.deploy("shop", app(json!({"a": "1"}), json!([stays])));
    sandbox.kubectl("set env deploy/web HOTFIX=on BY_HAND=on").succeeds();
    sandbox.kube.patch_as("kubectl-edit", "ConfigMap", "settings", json!({"data": {"hotfix": "on", "by-hand": "on"}}));
    sandbox.deploy("shop", app(json!({"a": "1", "hotfix": "on"}), json!([stays, {"name": "HOTFIX", "value": "on"}])));

    sandbox.deploy("shop", app(json!({"a": "1"}), json!([stays])));

    assert_eq!(sandbox.kube.data("settings"), json!({"a": "1", "by-hand": "on"}));
    assert_eq!(
        sandbox.kube.pod_template("web")["spec"]["containers"][0]["env"],
        json!([stays, {"name": "BY_HAND", "value": "on"}])
    );
    sandbox.assert_up_to_date(app(json!({"a": "1"}), json!([stays])));
}

#[test]
fn a_mutating_webhook_causes_no_new_version() {
    let sandbox = Sandbox::new();
    let server = MockServer::start(sandbox.plane().authority(), |request| {
        let mut review: Value = serde_json::from_slice(request.body()).unwrap();
        let given = review["request"]["object"]["data"]["password"].as_str().unwrap_or_default();
        let resolved = BASE64_STANDARD
            .encode(String::from_utf8(BASE64_STANDARD.decode(given).unwrap()).unwrap().replace("vault:", ""));
        let patch = BASE64_STANDARD
            .encode(json!([{"op": "add", "path": "/data", "value": {"password": resolved}}]).to_string());
        review["response"] =
            json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Response::builder().header("content-type", "application/json").body(review.to_string()).unwrap()
    });
    let mut configuration: Value =
        serde_saphyr::from_str(&dead_webhook("vault", "CREATE", "secrets").to_string()).unwrap();
    configuration["kind"] = json!("MutatingWebhookConfiguration");
    configuration["webhooks"][0]["timeoutSeconds"] = json!(10);
    configuration["webhooks"][0]["clientConfig"] = json!({"url": format!("https://127.0.0.1:{}/", server.port), "caBundle": BASE64_STANDARD.encode(sandbox.plane().authority().pem())});
    sandbox.kube.create(configuration);
    eventually("the webhook is in force", || {
        sandbox.kubectl("create secret generic a --dry-run=server -o yaml").run().stdout.contains("password")
    });
    let versioned = |password| secret("db", password).kapp("versioned", "");

    for password in ["vault:one", "vault:one", "vault:two", "vault:two"] {
        sandbox.deploy("shop", versioned(password));
    }

    assert_eq!(["db-ver-1", "db-ver-2"].map(|name| sandbox.kube.password(name)), ["one", "two"]);
    sandbox.kube.assert_gone("Secret", "db-ver-3");
}

#[test]
fn a_workload_is_awaited_for_its_min_ready_seconds() {
    let sandbox = Sandbox::new();
    for kind in ["Deployment", "StatefulSet"] {
        let name = kind.to_lowercase();

        sandbox.deploy(&name, workload(kind, &name, "example/app:1").with_spec(json!({"minReadySeconds": 3})));

        assert_eq!(sandbox.kube.get(kind, &name)["status"]["availableReplicas"], 1, "{kind}");
    }
}

#[test]
fn a_stateful_set_whose_ordinals_move_is_awaited_until_its_new_pods_stand_alone() {
    let sandbox = Sandbox::new();
    let starting_at = |start: u32| {
        let spec = json!({"replicas": 2, "minReadySeconds": 1, "ordinals": {"start": start}});
        workload("StatefulSet", "db", "example/db:1").with_spec(spec)
    };
    sandbox.deploy("shop", starting_at(0));

    sandbox.deploy("shop", starting_at(1));

    assert_eq!(sandbox.kube.names("Pod"), ["db-1", "db-2"]);
}

#[test]
fn a_suspended_job_and_a_paused_deployment_are_not_awaited() {
    let sandbox = Sandbox::new();
    sandbox.keep_pods_pending();
    let idle = job("restore", "example/app:1").with_spec(json!({"suspend": true}))
        + deployment("web").with_spec(json!({"paused": true}));

    let outcome = sandbox.deploy("shop", &idle);

    outcome.has_line_with(&["job/restore", "suspended", "not awaited"]).has_line_with(&[
        "deployment/web",
        "paused",
        "not awaited",
    ]);
    sandbox.assert_up_to_date(idle);
}
