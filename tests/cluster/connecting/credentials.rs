//! Certificates, tokens and impersonation.

use std::convert::identity;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{
    account_token, assert_both_connect, assert_both_refuse, assert_outlives_token, kubeconfig, sandbox, with_user,
};

#[test]
fn a_client_certificate_can_be_inline() {
    let sandbox = sandbox();
    let holder = sandbox.plane().authority().client_certificate("holder", "system:masters");
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(holder.certificate),
        "client-key-data": BASE64_STANDARD.encode(holder.key),
    });
    sandbox.write("kubeconfig", with_user(&sandbox, user));

    assert_both_connect(&sandbox, identity);
}

#[test]
fn certificate_files_are_relative_to_the_kubeconfig() {
    let sandbox = sandbox();
    let holder = sandbox.plane().authority().client_certificate("holder", "system:masters");
    sandbox.write("elsewhere/user.crt", holder.certificate);
    sandbox.write("elsewhere/user.key", holder.key);
    sandbox.write("elsewhere/ca.crt", sandbox.plane().authority().pem());
    let mut config = with_user(&sandbox, json!({"client-certificate": "user.crt", "client-key": "user.key"}));
    config["clusters"][0]["cluster"] = json!({"server": sandbox.plane().url(), "certificate-authority": "ca.crt"});
    sandbox.write("elsewhere/config", config);

    assert_both_connect(&sandbox, |command| command.env("KUBECONFIG", "elsewhere/config"));
}

#[test]
fn a_token_file_may_end_in_a_newline() {
    let sandbox = sandbox();
    sandbox.write("token", format!("{}\n", sandbox.plane().admin().token));
    sandbox.write("kubeconfig", with_user(&sandbox, json!({"tokenFile": "token"})));

    assert_both_connect(&sandbox, identity);
}

#[test]
fn a_refused_token_is_an_error_that_does_not_show_it() {
    let sandbox = sandbox();
    sandbox.write("kubeconfig", with_user(&sandbox, json!({"token": "not-a-known-token"})));

    assert_both_refuse(&sandbox, identity).stderr_has("log in again").never_mentions("not-a-known-token");
}

#[test]
fn a_token_file_wins_over_a_token_beside_it() {
    let sandbox = sandbox();
    sandbox.write("token", &sandbox.plane().admin().token);
    sandbox.write("kubeconfig", with_user(&sandbox, json!({"tokenFile": "token", "token": "outdated"})));

    assert_both_connect(&sandbox, identity);
}

#[test]
fn a_missing_token_file_is_named() {
    let sandbox = sandbox();
    sandbox.write("kubeconfig", with_user(&sandbox, json!({"tokenFile": "absent-token"})));

    assert_both_refuse(&sandbox, identity).stderr_has("absent-token");
}

#[test]
fn a_token_file_may_be_replaced_during_a_run() {
    let sandbox = sandbox();
    let token = account_token(&sandbox);
    sandbox.write("token", format!("{token}\n"));
    sandbox.write("kubeconfig", with_user(&sandbox, json!({"tokenFile": "token"})));

    assert_outlives_token(&sandbox, &token, || drop(sandbox.write("token", &sandbox.plane().admin().token)));
}

#[test]
fn as_and_as_group_impersonate() {
    let sandbox = sandbox();

    assert_both_refuse(&sandbox, |command| command.arg("--as=nobody")).stderr_has("nobody");
    assert_both_connect(&sandbox, |command| command.arg("--as=nobody").arg("--as-group=system:masters"));
}

#[test]
fn fields_that_are_empty_count_as_unset() {
    let sandbox = sandbox();
    let fields = "username password tokenFile client-certificate client-key client-certificate-data client-key-data as";
    let mut user: Value = fields.split(' ').map(|field| (field, "")).collect();
    user["token"] = sandbox.plane().admin().token.as_str().into();
    sandbox.write("kubeconfig", with_user(&sandbox, user));

    assert_both_connect(&sandbox, identity);
}

#[test]
fn a_token_with_a_line_break_is_trimmed_or_refused() {
    let sandbox = sandbox();
    let token = &sandbox.plane().admin().token;

    sandbox.write("kubeconfig", with_user(&sandbox, json!({"token": format!("{token}\nmore")})));
    assert_both_refuse(&sandbox, identity).stderr_has("line break").never_mentions(token);

    sandbox.write("kubeconfig", with_user(&sandbox, json!({"token": format!("{token}\n")})));
    sandbox.appctl("list").succeeds();
}

#[test]
fn a_user_that_cannot_be_used_is_an_error_and_not_anonymous() {
    let sandbox = sandbox();
    let mut misspelt = kubeconfig(&sandbox);
    misspelt["contexts"][0]["context"]["user"] = "lcoal".into();
    let both = json!({"token": sandbox.plane().admin().token, "username": "admin", "password": "password"});

    for (config, cause) in [
        (misspelt, "'lcoal'"),
        (with_user(&sandbox, both), "both a token and a username"),
        (with_user(&sandbox, json!({"auth-provider": {"name": "gcp"}})), "gke-gcloud-auth-plugin"),
    ] {
        sandbox.write("kubeconfig", config);
        assert_both_refuse(&sandbox, identity).stderr_has(cause);
    }
}
