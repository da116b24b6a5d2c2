//! appctl finds its cluster and proves who it is as kubectl does. Where it can, a test asks kubectl too.

use std::convert::identity;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::command::Command;
use crate::support::control_plane::User;
use crate::support::manifests::{ALL_RIGHTS, config_map};
use crate::support::tunnel::Tunnel;
use crate::support::{Outcome, Sandbox};

const DEPLOY: &str = "deploy -a app -f app.yaml -y";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("app.yaml", config_map("settings"));
    sandbox
}

fn kubeconfig(sandbox: &Sandbox) -> Value {
    sandbox.plane().kubeconfig(sandbox.plane().admin(), "$NS")
}

/// Merges `cluster` into that entry of the sandbox's kubeconfig.
fn set_cluster(sandbox: &Sandbox, cluster: &Value) {
    let mut config = kubeconfig(sandbox);
    json_patch::merge(&mut config["clusters"][0]["cluster"], cluster);
    sandbox.write("kubeconfig", config);
}

fn with_user(sandbox: &Sandbox, user: Value) -> Value {
    let mut config = kubeconfig(sandbox);
    config["users"][0]["user"] = user;
    config
}

/// Asserts that kubectl and appctl, each changed by `configure`, write to the sandbox's namespace.
#[track_caller]
fn assert_both_connect(sandbox: &Sandbox, configure: impl Fn(Command) -> Command) {
    configure(sandbox.kubectl("create configmap by-kubectl")).succeeds();
    assert!(sandbox.kube.exists("ConfigMap", "by-kubectl"));
    configure(sandbox.appctl(DEPLOY)).succeeds();
    assert!(sandbox.kube.exists("ConfigMap", "settings"));
}

/// Asserts that kubectl and appctl, each changed by `configure`, fail. Returns what appctl said.
#[track_caller]
fn assert_both_refuse(sandbox: &Sandbox, configure: impl Fn(Command) -> Command) -> Outcome {
    configure(sandbox.kubectl("create configmap by-kubectl")).fails();
    let outcome = configure(sandbox.appctl(DEPLOY)).fails();
    assert_eq!(sandbox.kube.names("ConfigMap"), ["kube-root-ca.crt"]);
    outcome
}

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

    assert_both_refuse(&sandbox, identity).never_mentions("not-a-known-token");
}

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

/// Deploys with a plugin whose credential has `status`, and returns how often the plugin ran.
fn plugin_runs(sandbox: &Sandbox, status: &Value) -> usize {
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    use_plugin(sandbox, &format!("echo >>\"$RUNS\"; printf %s '{credential}'"));
    assert_both_connect(sandbox, |command| {
        // Emptied for each program, so that only appctl's runs are left.
        sandbox.write("runs", "");
        command
    });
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
fn an_oidc_token_that_is_still_valid_needs_no_provider() {
    let sandbox = sandbox();
    // A ServiceAccount's token is a signed JWT with an expiry, as an ID token is.
    sandbox
        .kubectl("create clusterrolebinding $NS --clusterrole cluster-admin --serviceaccount $NS:default")
        .succeeds();
    let token = sandbox.kubectl("create token default").succeeds().stdout;
    let provider = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let config = json!({
        "id-token": token.trim(),
        "client-id": "appctl",
        "idp-issuer-url": format!("https://{}", provider.local_addr().unwrap()),
    });
    let account = User { name: sandbox.kube.expand("system:serviceaccount:$NS:default"), token: token.clone() };
    sandbox.await_access(&account, ALL_RIGHTS);
    sandbox.write("kubeconfig", with_user(&sandbox, json!({"auth-provider": {"name": "oidc", "config": config}})));

    assert_both_connect(&sandbox, identity);
}

#[test]
fn as_and_as_group_impersonate() {
    let sandbox = sandbox();

    assert_both_refuse(&sandbox, |command| command.arg("--as=nobody")).stderr_has("nobody");
    assert_both_connect(&sandbox, |command| command.arg("--as=nobody").arg("--as-group=system:masters"));
}

#[test]
fn proxy_url_tunnels_to_the_server() {
    let sandbox = sandbox();
    let tunnel = Tunnel::to((Ipv4Addr::LOCALHOST, sandbox.plane().port()).into());
    // Nothing answers here, so the tunnel is the only way to the cluster.
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let server = silent.local_addr().unwrap();
    set_cluster(&sandbox, &json!({"server": format!("https://{server}"), "proxy-url": tunnel.url}));

    assert_both_connect(&sandbox, identity);

    assert_eq!(tunnel.request_lines().into_iter().dedup().collect_vec(), [format!("CONNECT {server} HTTP/1.1")]);
}

#[test]
fn https_proxy_is_not_used_for_a_loopback_server() {
    let sandbox = sandbox();
    let tunnel = Tunnel::to((Ipv4Addr::LOCALHOST, sandbox.plane().port()).into());

    assert_both_connect(&sandbox, |command| command.env("HTTPS_PROXY", &tunnel.url).env("NO_PROXY", "corp.test,"));

    assert_eq!(tunnel.request_lines(), Vec::<String>::new());
}

#[test]
fn tls_server_name_is_what_the_certificate_must_match() {
    let sandbox = sandbox();

    set_cluster(&sandbox, &json!({"tls-server-name": "other.example.test"}));
    assert_both_refuse(&sandbox, identity).stderr_has("certificate");

    set_cluster(&sandbox, &json!({"tls-server-name": "kubernetes"}));
    assert_both_connect(&sandbox, identity);
}

#[test]
fn an_unknown_authority_is_refused_unless_verification_is_off() {
    let sandbox = sandbox();
    let other = rcgen::generate_simple_self_signed(["other.example.test".to_owned()]).unwrap().cert.pem();

    set_cluster(&sandbox, &json!({"certificate-authority-data": BASE64_STANDARD.encode(other)}));
    assert_both_refuse(&sandbox, identity).stderr_has("certificate");

    set_cluster(&sandbox, &json!({"certificate-authority-data": null, "insecure-skip-tls-verify": true}));
    assert_both_connect(&sandbox, identity);
}

#[test]
fn a_server_without_a_scheme_is_reached_or_named_in_an_error() {
    let sandbox = sandbox();
    let server = format!("127.0.0.1:{}", sandbox.plane().port());
    set_cluster(&sandbox, &json!({"server": server}));

    let outcome = sandbox.appctl(DEPLOY).run();

    if sandbox.kube.exists("ConfigMap", "settings") {
        outcome.exits_with(0);
    } else {
        outcome.exits_with(1).stderr_has(&server);
    }
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let sandbox = sandbox();
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let server = silent.local_addr().unwrap().to_string();
    set_cluster(&sandbox, &json!({"server": format!("https://{server}")}));

    // Well under the default of any timeout, so only the flag can have ended it.
    let list = sandbox.appctl("list --request-timeout 1s").timeout(Duration::from_secs(25));

    list.fails().stderr_has(&server);
}
