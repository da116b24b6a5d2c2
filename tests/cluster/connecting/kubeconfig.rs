//! Which kubeconfig, and which context in it.

use std::convert::identity;
use std::fs;

use serde_json::json;

use super::{DEPLOY, assert_both_connect, assert_both_refuse, kubeconfig, sandbox, with_user};

#[test]
fn a_kubeconfig_list_is_merged_past_a_missing_file_and_an_empty_context() {
    let sandbox = sandbox();
    let mut first = kubeconfig(&sandbox);
    let users = first["users"].take();
    first["current-context"] = "".into();
    sandbox.write("first", first);
    let shadowed = json!([{"name": "local", "context": {"cluster": "local", "user": "local", "namespace": "absent"}}]);
    sandbox.write("second", json!({"current-context": "local", "users": users, "contexts": shadowed}));

    assert_both_connect(&sandbox, |command| command.env("KUBECONFIG", "missing:first::second"));
}

#[test]
fn without_a_kubeconfig_variable_the_home_folder_is_used() {
    let sandbox = sandbox();
    sandbox.write(".kube/config", kubeconfig(&sandbox));

    assert_both_connect(&sandbox, |command| command.env_remove("KUBECONFIG"));
}

#[test]
fn the_kubeconfig_flag_wins_over_the_variable() {
    let sandbox = sandbox();
    sandbox.write("chosen", kubeconfig(&sandbox));
    sandbox.write("kubeconfig", with_user(&sandbox, json!({"token": "wrong"})));

    assert_both_connect(&sandbox, |command| command.arg("--kubeconfig=chosen"));
}

#[test]
fn the_context_flag_picks_the_namespace_and_must_name_a_context() {
    let sandbox = sandbox();
    let mut config = kubeconfig(&sandbox);
    let chosen = json!({"name": "chosen", "context": config["contexts"][0]["context"]});
    config["contexts"][0]["context"]["namespace"] = "absent".into();
    config["contexts"].as_array_mut().unwrap().push(chosen);
    sandbox.write("kubeconfig", config);

    assert_both_refuse(&sandbox, |command| command.arg("--context=mistyped")).stderr_has("mistyped");
    assert_both_connect(&sandbox, |command| command.arg("--context=chosen"));
}

#[test]
fn a_broken_kubeconfig_never_falls_through_to_a_good_one() {
    let sandbox = sandbox();
    sandbox.write("broken.yaml", "clusters: [{name: unclosed");
    sandbox.write(".kube/config", kubeconfig(&sandbox));

    for list in ["broken.yaml", "broken.yaml:kubeconfig", "kubeconfig:broken.yaml"] {
        assert_both_refuse(&sandbox, |command| command.env("KUBECONFIG", list)).stderr_has("broken.yaml");
    }
    assert_both_refuse(&sandbox, |command| command.arg("--kubeconfig=absent.yaml")).stderr_has("absent.yaml");
}

#[test]
fn the_cluster_is_named_before_the_prompt() {
    let sandbox = sandbox();

    let mut running = sandbox.appctl("deploy -a app -f app.yaml").spawn_until_prompt();

    running.so_far().mentions(&[&sandbox.plane().url()]);
}

#[test]
fn a_manifest_is_not_taken_for_an_empty_kubeconfig() {
    let sandbox = sandbox();

    assert_both_refuse(&sandbox, |command| command.env("KUBECONFIG", "app.yaml:kubeconfig")).stderr_has("app.yaml");
}

#[test]
fn a_kubeconfig_may_have_been_saved_on_windows() {
    let save_as: [fn(&str) -> Vec<u8>; 2] =
        [|text| text.into(), |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    for encode in save_as {
        let sandbox = sandbox();
        let text = sandbox.kube.expand(&serde_saphyr::to_string(&kubeconfig(&sandbox)).unwrap());
        fs::write(sandbox.path("kubeconfig"), encode(&format!("\u{feff}{}", text.replace('\n', "\r\n")))).unwrap();

        assert_both_connect(&sandbox, identity);
    }
}

#[test]
fn without_any_kubeconfig_the_error_says_what_to_set() {
    sandbox().appctl(DEPLOY).env_remove("KUBECONFIG").fails().stderr_has("set KUBECONFIG");
}
