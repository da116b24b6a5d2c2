//! Input as other tools print it, from the tools themselves.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::control_plane::program;
use crate::support::deploy_manifests::{job, setting};
use crate::support::manifests::{config_map, deployment, secret, service};

#[test]
fn the_output_of_helm_template_deploys() {
    let sandbox = Sandbox::new();
    let helm = |args: &str| sandbox.command(program("helm").unwrap(), args).succeeds().stdout;
    helm("create chart");
    sandbox
        .write("chart/templates/switched-off.yaml", "# Only this comment is left.\n{{ if false }}kind: Job{{ end }}");
    let render = |replicas: u8| helm(&format!("template shop chart --skip-tests --set replicaCount={replicas}"));

    sandbox.appctl("deploy -a shop -f - -y").stdin(render(1)).succeeds();
    sandbox.assert_up_to_date(render(1));
    sandbox.appctl("deploy -a shop -f - -y").stdin(render(2)).succeeds();

    assert_eq!(sandbox.kube.get("Deployment", "shop-chart")["status"]["readyReplicas"], 2);
    assert!(sandbox.kube.exists("Service", "shop-chart") && sandbox.kube.exists("ServiceAccount", "shop-chart"));
}

#[test]
fn the_output_of_kustomize_deploys_and_its_old_generated_objects_are_pruned() {
    let sandbox = Sandbox::new();
    let container = json!({"name": "main", "image": "example/app:1", "envFrom": [{"configMapRef": {"name": "env"}}]});
    sandbox.write("base/web.yaml", deployment("web").with_pod_spec(json!({"containers": [container]})));

    for (colour, mode) in [("off", "0644"), ("blue", "1_000")] {
        let generator = json!({"name": "env", "literals": [format!("COLOUR={colour}"), format!("MODE={mode}")]});
        sandbox.write("base/kustomization.yaml", json!({"resources": ["web.yaml"], "configMapGenerator": [generator]}));
        let built = sandbox.kubectl("kustomize base").succeeds().stdout;

        sandbox.appctl("deploy -a shop -f - -y").stdin(built.clone()).succeeds();

        let [generated] = &sandbox.kube.plain_config_maps()[..] else { panic!("not exactly one ConfigMap") };
        assert_eq!(sandbox.kube.data(generated), json!({"COLOUR": colour, "MODE": mode}));
        let reference = &sandbox.kube.pod_template("web")["spec"]["containers"][0]["envFrom"][0]["configMapRef"];
        assert_eq!(reference["name"], *generated);
        sandbox.assert_up_to_date(built);
    }
}

#[test]
fn the_output_of_kubectl_get_is_the_same_app() {
    let sandbox = Sandbox::new();
    let app = setting("settings", "off") + secret("login", "password") + service("web") + deployment("web");
    sandbox.deploy("shop", app + job("migrate", "example/app:1"));
    let uid = sandbox.kube.uid("Deployment", "web");

    for format in ["yaml", "json", "yaml --show-managed-fields"] {
        let kinds = "configmap/settings secret/login service/web deployment/web job/migrate";
        let exported = sandbox.kubectl(&format!("get {kinds} -o {format}")).succeeds().stdout;

        sandbox.assert_up_to_date(&exported);
        sandbox.deploy("shop", exported);
    }

    assert_eq!((sandbox.kube.uid("Deployment", "web"), sandbox.kube.password("login")), (uid, "password".to_owned()));
}

#[test]
fn what_kubectl_applied_and_exports_can_be_deployed_in_another_namespace() {
    let sandbox = Sandbox::new();
    let elsewhere = sandbox.neighbour();
    sandbox.write("original.yaml", config_map("settings") + secret("login", "password") + deployment("web"));
    sandbox.kubectl("apply -f original.yaml").succeeds();
    let exported = sandbox.kubectl("get -f original.yaml -o yaml").succeeds().stdout;

    elsewhere.deploy_with(exported, "--into-ns $NS").succeeds();

    assert_eq!(elsewhere.kube.password("login"), "password");
    assert_eq!(elsewhere.kube.get("Deployment", "web")["status"]["readyReplicas"], 1);
    assert!(!elsewhere.kube.annotations("Secret", "login").to_string().contains("password"));
}
