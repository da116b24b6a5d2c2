//! Bad input gets exit code 1, a message with the cause and the place, and no change to the cluster.

use std::net::TcpListener;
use std::thread;

use serde_json::json;

use crate::support::manifests::{config_map, object};
use crate::support::{Outcome, Sandbox};

/// Runs appctl where `app` is deployed and `bad.yaml` holds `content`. Asserts that it fails without a write.
#[track_caller]
fn refused(args: &str, content: impl ToString) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.deploy("app", config_map("deployed"));
    sandbox.write("good.yaml", config_map("good"));
    sandbox.write("bad.yaml", content);
    sandbox.appctl_without_writes(args).exits_with(1).stderr_has("appctl: Error:")
}

/// Deploys `content` beside a good file, so that going ahead would both create and prune.
#[track_caller]
fn refused_manifest(content: impl ToString) -> Outcome {
    refused("deploy -a app -f good.yaml -f bad.yaml -y", content)
}

#[test]
fn a_syntax_error_names_its_file() {
    refused_manifest("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: [unclosed\n").stderr_has("bad.yaml");
}

#[test]
fn a_document_without_a_kind_names_its_file_and_the_field() {
    refused_manifest("apiVersion: v1\nmetadata: {name: nameless}\n").stderr_has("bad.yaml").stderr_has("kind");
}

#[test]
fn an_unknown_kind_is_named() {
    refused_manifest(object("nowhere.example.com/v1", "Gadget", "one")).stderr_has("Gadget").stderr_has("bad.yaml");
}

#[test]
fn an_unknown_strategy_names_the_object_and_the_value() {
    for strategy in ["create-strategy", "update-strategy", "delete-strategy"] {
        let manifest = config_map("odd-one").annotated(&format!("kapp.k14s.io/{strategy}"), "sideways");
        refused_manifest(manifest).stderr_has("odd-one").stderr_has("sideways");
    }
}

#[test]
fn two_different_objects_with_one_name_are_refused() {
    refused_manifest(config_map("twin") + config_map("twin").with(json!({"data": {"key": "other"}})))
        .stderr_has("twin");
}

#[test]
fn a_missing_file_is_named() {
    refused("deploy -a app -f good.yaml -f missing.yaml -y", "").stderr_has("missing.yaml");
}

#[test]
fn empty_input_does_not_prune_the_app() {
    refused("deploy -a app -f bad.yaml -y", "# nothing\n---\n").stderr_has("--dangerous-allow-empty-list-of-resources");
}

#[test]
fn a_mistyped_filter_field_does_not_match_everything() {
    refused(r#"delete -a app -y --filter {"resource":{"kind":["Secret"]}}"#, "").stderr_has("kind");
}

#[test]
fn an_empty_label_selector_does_not_match_everything() {
    // On a control plane of its own, since a fault here would delete every other test's objects.
    let sandbox = Sandbox::private();

    sandbox.appctl_without_writes("delete -a label: -y").exits_with(1).stderr_has("label");
}

#[test]
fn a_usage_error_does_not_read_as_no_changes() {
    let sandbox = Sandbox::new();

    sandbox.appctl("deploy -a app --no-such-flag").fails().stderr_has("--no-such-flag");
    sandbox.appctl("deploy -a app").fails().stderr_has("--file");
    sandbox.appctl("delete -y").fails().stderr_has("--app");
}

#[test]
fn an_unreachable_cluster_is_named() {
    let sandbox = Sandbox::new();
    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = hangs_up.local_addr().unwrap().to_string();
    thread::spawn(move || hangs_up.incoming().for_each(drop));
    let mut kubeconfig = sandbox.plane().kubeconfig(sandbox.plane().admin(), "$NS");
    kubeconfig["clusters"][0]["cluster"]["server"] = json!(format!("https://{address}"));
    sandbox.write("kubeconfig", kubeconfig);
    sandbox.write("app.yaml", config_map("settings"));

    for args in ["deploy -a app -f app.yaml -y --wait-timeout 1s", "delete -a app -y --wait-timeout 1s", "list"] {
        sandbox.appctl(args).fails().stderr_has(&address);
    }
}
