//! `delete -f`.

use super::Helm;
use crate::support::Sandbox;
use crate::support::manifests::{claim, config_map, deployment, namespace, widget};

#[test]
fn it_deletes_what_the_files_name_with_its_dependents_and_stores_nothing() {
    let sandbox = Sandbox::new();
    sandbox.kube.create_by_hand(deployment("web") + config_map("a") + config_map("other"));
    sandbox.kube.await_pods(1);
    sandbox.write("config/all.yaml", deployment("web") + config_map("absent") + widget("of-no-kind"));

    let (outcome, writes) = sandbox.appctl_audited("delete -f config -y");
    outcome.exits_with(0).mentions(&["1 Pod", "has no kind"]);
    assert!(writes.iter().all(|write| write.starts_with("delete ")), "{writes:?}");
    sandbox.appctl("delete -f - -y").stdin(config_map("a").to_string()).succeeds();
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt", "other"]);
    assert_eq!(sandbox.kube.names("Pod"), [""; 0]);

    sandbox.appctl("delete -f config -y").succeeds().stdout_has("None of these objects exists");
    sandbox.appctl("delete -f - -y").fails().stderr_has("names no object");
    sandbox.appctl("delete -a shop -f config -y").fails().stderr_has("cannot be used with");
}

#[test]
fn it_says_what_deleting_a_namespace_would_destroy() {
    let sandbox = Sandbox::new();
    sandbox.kube.create_by_hand(config_map("a") + claim("data"));
    sandbox.write("ns.yaml", namespace("$NS"));

    let outcome = sandbox.appctl_without_writes("delete -f ns.yaml --diff-run");
    outcome.mentions(&["configmap/a", "persistentvolumeclaim/data", "--collateral=delete --delete-volumes"]);
    sandbox.appctl("delete -f ns.yaml -y --collateral=delete --delete-volumes").succeeds();
    sandbox.kube.assert_gone("Namespace", "$NS");
}

#[test]
fn members_and_protected_objects_are_refused() {
    let helm = Helm::newest();
    let sandbox = &helm.sandbox;
    helm.upgrade(config_map("released"), "").succeeds();
    sandbox.deploy("cart", config_map("member"));
    sandbox.kube.create(config_map("protected").annotated("appctl/protect", "true"));
    sandbox.write("owned.yaml", config_map("released") + config_map("member"));
    sandbox.write("protected.yaml", config_map("protected"));
    let flag = "--dangerous-override-ownership-of-existing-resources";

    sandbox.appctl("delete -f owned.yaml -y").fails().mentions(&["app 'cart'", "Helm release 'shop'", flag]);
    sandbox.appctl(&format!("delete -f protected.yaml -y {flag}")).fails().stderr_has("appctl/protect");
    sandbox.appctl(&format!("delete -f owned.yaml -y {flag}")).succeeds();
    assert_eq!(sandbox.kube.plain_config_maps(), ["protected"]);
}
