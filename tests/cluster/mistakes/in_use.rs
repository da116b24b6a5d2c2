//! Nothing in use is pruned.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::deploy_manifests::setting;
use crate::support::manifests::{Manifest, claim, config_map, deployment, secret, service_account};

#[test]
fn what_a_workload_of_the_input_requires_is_not_pruned() {
    let sandbox = Sandbox::new();
    let web = deployment("web").with_pod_spec(json!({"serviceAccountName": "account", "volumes": [
        {"name": "a", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "b", "projected": {"sources": [{"configMap": {"name": "settings"}}, {"secret": {"name": "login"}}]}},
        {"name": "c", "configMap": {"name": "extra", "optional": true}},
    ]}));
    let required = || claim("data") + config_map("settings") + secret("login", "x") + service_account("account");
    sandbox.deploy("shop", web.clone() + required() + config_map("extra"));

    let refused = sandbox.refuses(web.clone(), "--delete-volumes");
    for name in ["persistentvolumeclaim/data", "configmap/settings", "secret/login", "serviceaccount/account"] {
        assert!(refused.stderr.lines().any(|line| line.contains(name) && line.contains("required by")), "{refused}");
    }
    // The filter leaves the workload as it is, with its references.
    sandbox
        .refuses(deployment("web") + config_map("extra"), "--filter-kind ConfigMap")
        .stderr_has("configmap/settings");

    sandbox.deploy("shop", web + required());
    sandbox.deploy("shop", deployment("web") + claim("data"));
    assert!(sandbox.kube.plain_config_maps().is_empty());
}

fn versioned(value: &str) -> Manifest {
    setting("settings", value).kapp("versioned", "").kapp("num-versions", "1")
        + deployment("web").with_pod_spec(json!({"volumes": [{"name": "a", "configMap": {"name": "settings"}}]}))
}

#[test]
fn a_version_stays_while_a_template_or_a_pod_uses_it() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", versioned("1"));
    sandbox.keep_pods_pending();
    for value in ["2", "3"] {
        sandbox
            .deploy_with(versioned(value), "--filter-kind ConfigMap")
            .succeeds()
            .has_line_with(&["settings-ver-1", "uses it"]);
    }
    assert_eq!(sandbox.kube.plain_config_maps(), ["settings-ver-1", "settings-ver-3"]);

    // The new Pod never gets ready, so the old one stays.
    for _ in 0..2 {
        sandbox.deploy_with(versioned("3"), "--wait=false").succeeds().has_line_with(&["settings-ver-1", "pod/"]);
    }
    sandbox.kube.assert_alive("ConfigMap", "settings-ver-1");

    sandbox.deploy("shop", config_map("other"));
    assert_eq!(sandbox.kube.plain_config_maps(), ["other"]);
}

#[test]
fn nothing_is_pruned_beside_an_empty_file() {
    let sandbox = Sandbox::new();
    let deploy = "deploy -a shop -f config -y";
    sandbox.write("config/a.yaml", config_map("a"));
    sandbox.write("config/b.yaml", config_map("b"));
    sandbox.write("config/unused.yaml", "");
    sandbox.appctl(deploy).succeeds();
    sandbox.write("config/unused.yaml", "# Turned off.\n");

    for blank in ["", "\n", "\u{feff}\r\n"] {
        sandbox.write("config/b.yaml", blank);
        sandbox.appctl_without_writes(deploy).exits_with(1).stderr_has("config/b.yaml is empty");
    }
    sandbox.appctl("deploy -a shop -f config/a.yaml -f - -y").stdin("").fails().stderr_has("stdin is empty");

    sandbox.appctl(deploy).arg("--dangerous-allow-empty-list-of-resources").succeeds();
    assert_eq!(sandbox.kube.plain_config_maps(), ["a"]);
}
