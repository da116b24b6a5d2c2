//! kapp's variables and flags choose the kubeconfig, context and namespace.

use serde_json::json;

use crate::support::Sandbox;
use crate::support::command::Command;
use crate::support::manifests::config_map;

const PREFIXES: [&str; 2] = ["KAPP", "APPCTL"];

/// A sandbox with the app `here`, and a neighbour with the app `there`. Listing apps shows which one a command reached.
fn here_and_there() -> (Sandbox, Sandbox) {
    let (here, there) = (Sandbox::new(), Sandbox::new());
    here.deploy("here", config_map("settings"));
    there.deploy("there", config_map("settings"));
    (here, there)
}

#[track_caller]
fn assert_reaches(list: Command, app: &str) {
    assert_eq!(list.arg("--json").succeeds().column("name"), [app]);
}

#[test]
fn a_variable_sets_the_namespace_unless_the_flag_does() {
    let (here, there) = here_and_there();

    for variable in PREFIXES.map(|prefix| format!("{prefix}_NAMESPACE")) {
        assert_reaches(here.appctl("list").env(&variable, &there.namespace), "there");
        assert_reaches(here.appctl("list -n $NS").env(&variable, &there.namespace), "here");
    }
}

#[test]
fn a_variable_or_the_flag_names_the_kubeconfig() {
    let (here, there) = here_and_there();

    for variable in PREFIXES.map(|prefix| format!("{prefix}_KUBECONFIG")) {
        assert_reaches(here.appctl("list").env(&variable, there.path("kubeconfig")), "there");
        assert_reaches(here.appctl("list --kubeconfig kubeconfig").env(&variable, there.path("kubeconfig")), "here");
    }
}

#[test]
fn a_variable_or_either_flag_names_the_context() {
    let (here, there) = here_and_there();
    let mut kubeconfig = here.plane().kubeconfig(here.plane().admin(), "$NS");
    let other =
        json!({"name": "other", "context": {"cluster": "local", "user": "local", "namespace": there.namespace}});
    kubeconfig["contexts"] = json!([kubeconfig["contexts"][0], other]);
    here.write("kubeconfig", kubeconfig);

    assert_reaches(here.appctl("list --kubeconfig-context other"), "there");
    assert_reaches(here.appctl("list --context other"), "there");
    for prefix in PREFIXES {
        assert_reaches(here.appctl("list").env(&format!("{prefix}_KUBECONFIG_CONTEXT"), "other"), "there");
    }
}

#[test]
fn an_inline_kubeconfig_overrides_path_and_context_and_can_take_its_server_from_variables() {
    let (here, there) = here_and_there();
    let mut inline = here.plane().kubeconfig(here.plane().admin(), &there.namespace);

    let overriding = here.appctl("list --kubeconfig kubeconfig --kubeconfig-context absent --kubeconfig-yaml");
    assert_reaches(overriding.arg(inline.to_string()), "there");
    let outranked = here.appctl("list --context other").env("KAPP_KUBECONFIG_YAML", inline.to_string());
    outranked.succeeds().stderr_has("overrides --kubeconfig and --context");

    inline["clusters"][0]["cluster"]["server"] = json!("https://${KAPP_KUBERNETES_SERVICE_HOST_PORT}");
    for prefix in PREFIXES {
        let list = here
            .appctl("list")
            .env(&format!("{prefix}_KUBECONFIG_YAML"), inline.to_string())
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", here.plane().port().to_string());
        assert_reaches(list, "there");
    }
}
