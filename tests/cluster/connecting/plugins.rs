//! Exec credential plugins.

use std::convert::identity;
use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use super::{
    DEPLOY, account_token, assert_both_connect, assert_both_refuse, assert_outlives_token, sandbox, with_user,
};
use crate::support::control_plane::AUDITED_GROUP;
use crate::support::manifests::{ALL_RIGHTS, config_map, namespace};
use crate::support::{Sandbox, eventually};

/// Makes the sandbox's user an exec plugin that runs the shell `script`.
fn use_plugin(sandbox: &Sandbox, script: &str) {
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "/bin/sh",
        "args": ["-c", script],
        "env": [{"name": "RUNS", "value": sandbox.path("runs")}],
        "interactiveMode": "Never",
    });
    sandbox.write("kubeconfig", with_user(sandbox, json!({"exec": exec})));
}

/// From now on, the sandbox's plugin gives a credential with `status`.
fn issue(sandbox: &Sandbox, status: &Value) {
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    sandbox.write("credential", credential);
    use_plugin(sandbox, "echo >>\"$RUNS\"; /bin/cat credential");
}

/// Deploys with a plugin whose credential has `status`, and returns how often the plugin ran.
fn plugin_runs(sandbox: &Sandbox, status: &Value) -> usize {
    issue(sandbox, status);
    assert_both_connect(sandbox, |command| {
        // Emptied for each program, so that only appctl's runs are left.
        sandbox.write("runs", "");
        command
    });
    runs(sandbox)
}

fn runs(sandbox: &Sandbox) -> usize {
    fs::read_to_string(sandbox.path("runs")).unwrap().lines().count()
}

#[test]
fn an_exec_plugin_runs_once_for_a_command() {
    let sandbox = sandbox();
    let status = json!({"token": sandbox.plane().admin().token, "expirationTimestamp": "2999-01-01T00:00:00Z"});

    assert_eq!(plugin_runs(&sandbox, &status), 1);
}

#[test]
fn an_exec_plugin_may_give_a_client_certificate() {
    let sandbox = sandbox();
    let holder = sandbox.plane().authority().client_certificate("holder", "system:masters");
    let status = json!({"clientCertificateData": holder.certificate, "clientKeyData": holder.key});

    assert_eq!(plugin_runs(&sandbox, &status), 1);
}

#[test]
fn an_exec_plugin_runs_again_when_its_token_has_expired() {
    let sandbox = sandbox();
    let status = json!({"token": sandbox.plane().admin().token, "expirationTimestamp": "2001-01-01T00:00:00Z"});

    assert!(plugin_runs(&sandbox, &status) > 1);
}

#[test]
fn a_failing_exec_plugin_gets_its_message_through() {
    let sandbox = sandbox();
    // In two parts, so that an error which only repeats the command line does not count.
    use_plugin(&sandbox, "printf '%s %s' 'please log' 'in again' >&2; exit 1");

    assert_both_refuse(&sandbox, identity).stderr_has("please log in again");
}

#[test]
fn an_exec_plugin_runs_once_more_when_its_token_lapses_unannounced() {
    let sandbox = sandbox();
    let token = account_token(&sandbox);
    issue(&sandbox, &json!({"token": token}));

    assert_outlives_token(&sandbox, &token, || issue(&sandbox, &json!({"token": sandbox.plane().admin().token})));

    assert_eq!(runs(&sandbox), 2);
}

#[test]
fn an_exec_plugin_whose_token_never_worked_is_not_asked_again() {
    let sandbox = sandbox();
    issue(&sandbox, &json!({"token": "not-a-known-token"}));

    sandbox.appctl(DEPLOY).fails().stderr_has("Unauthorized").never_mentions("not-a-known-token");

    assert_eq!(runs(&sandbox), 1);
}

#[test]
fn an_expired_certificate_is_replaced_by_the_plugins_next() {
    let sandbox = sandbox();
    let successor = sandbox.user_with_role(ALL_RIGHTS);
    let issue_certificate = |user: &str, group: &str, expiry: &str| {
        let holder = sandbox.plane().authority().client_certificate(user, group);
        let status = json!({"clientCertificateData": holder.certificate, "clientKeyData": holder.key, "expirationTimestamp": expiry});
        issue(&sandbox, &status);
    };
    issue_certificate("first", "system:masters", "2001-01-01T00:00:00Z");
    let mut running = sandbox.appctl("deploy -a app -f app.yaml").spawn_until_prompt();

    issue_certificate(&successor.name, AUDITED_GROUP, "2999-01-01T00:00:00Z");
    running.answer("y");

    running.finish().exits_with(0);
    assert!(sandbox.writes_by(&successor).contains(&"patch configmaps/settings".to_owned()));
}

#[test]
fn a_plugin_that_is_not_installed_shows_its_hint() {
    let sandbox = sandbox();
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "./absent-plugin",
        "installHint": "ask the platform team for it",
        "interactiveMode": "Never",
    });
    sandbox.write("kubeconfig", with_user(&sandbox, json!({"exec": exec})));

    assert_both_refuse(&sandbox, identity).stderr_has("absent-plugin").stderr_has("ask the platform team for it");
}

#[test]
fn a_plugin_that_hangs_is_ended() {
    let sandbox = sandbox();
    // It shares appctl's stderr, so the command ends only if the plugin does.
    use_plugin(&sandbox, "exec /bin/sleep 60");

    let list = sandbox.appctl("list --request-timeout 100ms").timeout(Duration::from_secs(25));

    list.fails().stderr_has("gave no answer");
}

#[test]
fn a_renewal_may_outlast_a_request_and_is_tried_three_times() {
    // Only the run that follows the prompt finds the file.
    for (renewal, tries, code) in [("/bin/sleep 4", 1, 0), ("/bin/rm due; exit 1", 1, 0), ("exit 1", 3, 1)] {
        let sandbox = sandbox();
        let token = &sandbox.plane().admin().token;
        issue(&sandbox, &json!({"token": token, "expirationTimestamp": "2001-01-01T00:00:00Z"}));
        use_plugin(&sandbox, &format!("if [ -e due ]; then echo >>\"$RUNS\"; {renewal}; fi; /bin/cat credential"));
        let mut running = sandbox.appctl("deploy -a app -f app.yaml --request-timeout 3s").spawn_until_prompt();

        issue(&sandbox, &json!({"token": token}));
        sandbox.write("due", "");
        running.answer("y");

        let outcome = running.finish().exits_with(code);
        assert_eq!((runs(&sandbox), outcome.stderr.contains("credential plugin")), (tries, code == 1), "{outcome}");
    }
}

#[test]
fn a_failed_renewal_does_not_pass_for_the_end_of_the_callers_access() {
    // Other tests' Namespaces would keep the watch busy, and a watch that is open needs no new token.
    let sandbox = Sandbox::private();
    sandbox.write("own.yaml", namespace("$NS-own"));
    sandbox.appctl("deploy -a app -n $NS-own -f own.yaml -y").succeeds();
    issue(&sandbox, &json!({"token": sandbox.plane().admin().token, "expirationTimestamp": "2001-01-01T00:00:00Z"}));
    let mut running = sandbox.appctl_held_by("Namespace", "$NS-own", "delete -a app -n $NS-own -y");
    running.wait_for("ongoing: delete namespace/");

    fs::remove_file(sandbox.path("credential")).unwrap();

    running.finish().exits_with(1).stderr_has("credential plugin");
    assert!(sandbox.kube.is_terminating("Namespace", "$NS-own"));
}

#[test]
fn a_login_that_outlasts_the_lock_does_not_end_the_run() {
    let sandbox = sandbox();
    let token = &sandbox.plane().admin().token;
    sandbox.deploy("app", config_map("held"));
    issue(&sandbox, &json!({"token": token, "expirationTimestamp": "2001-01-01T00:00:00Z"}));
    use_plugin(&sandbox, "if [ -e due ]; then /bin/rm due; /bin/sleep 18; fi; /bin/cat credential");
    let running = sandbox.appctl_held_by("ConfigMap", "held", "delete -a app -y");

    sandbox.write("due", "");
    eventually("the login has begun", || !sandbox.path("due").exists());
    issue(&sandbox, &json!({"token": token}));
    sandbox.kube.clear_finalizers("ConfigMap", "held");

    running.finish().exits_with(0);
    sandbox.assert_nothing_deployed();
}
