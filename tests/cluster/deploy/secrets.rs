//! No Secret value leaves the Secret.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::Sandbox;
use crate::support::manifests::{object, secret};

const OLD: &str = "old-password-marmalade";
const NEW: &str = "new-password-kedgeree";

#[track_caller]
fn assert_no_value_in(text: impl ToString) {
    let text = text.to_string();
    for value in [OLD, NEW] {
        assert!(!text.contains(value) && !text.contains(&BASE64_STANDARD.encode(value)), "{value} is in:\n{text}");
    }
}

/// kubectl leaves a copy of the values in an annotation.
fn sandbox_with_secret_from_kubectl() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("old.yaml", secret("login", OLD));
    sandbox.kubectl("apply --validate=false -f old.yaml").succeeds();
    assert!(sandbox.kube.annotations("Secret", "login").to_string().contains(OLD));
    sandbox
}

#[test]
fn a_key_that_leaves_string_data_leaves_data() {
    let sandbox = Sandbox::new();
    sandbox.deploy("shop", secret("login", OLD).with(json!({"stringData": {"spare": NEW}})));

    sandbox.deploy("shop", secret("login", OLD));

    assert_eq!(sandbox.kube.get("Secret", "login")["data"], json!({"password": BASE64_STANDARD.encode(OLD)}));
    sandbox.assert_up_to_date(secret("login", OLD));
}

#[test]
fn no_form_of_preview_shows_a_value() {
    let sandbox = sandbox_with_secret_from_kubectl();

    for form in ["", "--diff-context=-1", "--diff-changes-yaml", "--json", "-o json", "-o markdown", "--debug"] {
        assert_no_value_in(sandbox.diff(secret("login", NEW), &format!("--adopt {form}")).mentions(&["password"]));
        assert_no_value_in(sandbox.diff(secret("created", NEW), form).mentions(&["password"]));
    }
}

#[test]
fn a_masked_diff_still_shows_which_keys_change() {
    let sandbox = Sandbox::new();
    let with_password = |password| secret("login", password).with(json!({"stringData": {"user": "same"}}));
    sandbox.deploy("shop", with_password(OLD));

    let preview = sandbox.diff(with_password(NEW), "--diff-line-numbers=false");

    let changed = preview.changed_lines();
    assert_eq!(changed.len(), 2, "{preview}");
    assert!(changed.iter().all(|line| line.contains("password: <-- value not shown")), "{preview}");
}

#[test]
fn an_update_leaves_no_value_in_output_metadata_record_or_history() {
    let sandbox = sandbox_with_secret_from_kubectl();

    assert_no_value_in(sandbox.deploy_with(secret("login", NEW), "--adopt -c --debug").succeeds());

    assert_eq!(sandbox.kube.password("login"), NEW);
    assert_no_value_in(&sandbox.kube.get("Secret", "login")["metadata"]);
    assert_no_value_in(json!(sandbox.kube.list("ConfigMap")));
}

#[test]
fn inspect_and_delete_show_no_value() {
    let sandbox = sandbox_with_secret_from_kubectl();
    sandbox.deploy_with(secret("login", OLD), "--adopt").succeeds();
    sandbox.kube.patch(
        "Secret",
        "login",
        json!({"metadata": {"annotations": {
            "kubectl.kubernetes.io/last-applied-configuration": json!({"stringData": {"password": OLD}}).to_string(),
        }}}),
    );

    for command in [
        "inspect --raw",
        "inspect --raw --managed-fields --json",
        "inspect -o json",
        "delete --diff-run -c -o json",
        "delete --diff-run -c -o markdown",
        "delete -y -c --diff-changes-yaml --debug",
    ] {
        assert_no_value_in(sandbox.appctl(&format!("{command} -a shop")).succeeds().mentions(&["login"]));
    }
}

#[test]
fn the_error_for_an_invalid_secret_shows_no_value() {
    let sandbox = sandbox_with_secret_from_kubectl();
    let bare = || object("v1", "Secret", "login");
    let invalid_inputs = [
        bare().with(json!({"data": {"password": NEW}})).to_string(),
        bare().with(json!({"stringData": {"password": [NEW]}})).to_string(),
        bare().with(json!({"stringData": NEW})).to_string(),
        bare().with(json!({"stringData": {"bad key": NEW}})).to_string(),
        secret("login", NEW).with(json!({"type": "kubernetes.io/tls"})).to_string(),
        secret("Bad_Name", NEW).to_string(),
        (secret("login", OLD) + secret("login", NEW)).to_string(),
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: login}}\nstringData:\n  password: \"{NEW}\n"),
    ];

    for input in invalid_inputs {
        for form in ["-c --debug", "-o json"] {
            assert_no_value_in(sandbox.deploy_with(&input, &format!("--adopt {form}")).fails());
        }
    }

    assert_eq!(sandbox.kube.password("login"), OLD);
    assert_no_value_in(json!(sandbox.kube.list("ConfigMap")));
}

#[test]
fn values_show_when_the_mask_is_turned_off() {
    let sandbox = Sandbox::new();

    let preview = sandbox.diff(secret("login", NEW), "--diff-mask=false");

    assert!(preview.stdout.contains(NEW) || preview.stdout.contains(&BASE64_STANDARD.encode(NEW)), "{preview}");
}
