//! The `oidc` auth provider, against an identity provider that honours each refresh token once.

use std::collections::HashMap;
use std::convert::identity;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{Request, Response};
use serde_json::{Value, json};

use super::{DEPLOY, account_token, assert_both_connect, assert_both_refuse, sandbox, with_user};
use crate::support::Sandbox;
use crate::support::mock_server::MockServer;

struct Provider {
    server: MockServer,
    id_token: String,
    refreshes: Arc<AtomicUsize>,
}

impl Provider {
    fn start(sandbox: &Sandbox) -> Self {
        let (id_token, refreshes) = (account_token(sandbox), Arc::<AtomicUsize>::default());
        let (token, count) = (id_token.clone(), Arc::clone(&refreshes));
        let server = MockServer::start(sandbox.plane().authority(), move |request| {
            let (status, body) = answer(request, &token, &count);
            Response::builder().status(status).header(CONTENT_TYPE, "application/json").body(body.to_string()).unwrap()
        });
        Self { server, id_token, refreshes }
    }

    /// A kubeconfig whose ID token has expired, with `settings` merged into those of its provider.
    fn kubeconfig(&self, sandbox: &Sandbox, settings: &Value) -> Value {
        let mut config = json!({
            "id-token": expired_token(),
            "refresh-token": "refresh-0",
            "client-id": "appctl",
            "idp-issuer-url": format!("https://127.0.0.1:{}", self.server.port),
            "idp-certificate-authority-data": BASE64_STANDARD.encode(sandbox.plane().authority().pem()),
        });
        json_patch::merge(&mut config, settings);
        with_user(sandbox, json!({"auth-provider": {"name": "oidc", "config": config}}))
    }

    fn refreshes(&self) -> usize {
        self.refreshes.load(Ordering::SeqCst)
    }
}

fn answer(request: &Request<Bytes>, id_token: &str, refreshes: &AtomicUsize) -> (u16, Value) {
    if request.uri().path() == "/.well-known/openid-configuration" {
        return (
            200,
            json!({"token_endpoint": format!("https://{}/token", request.headers()[HOST].to_str().unwrap())}),
        );
    }
    let form: HashMap<_, _> = form_urlencoded::parse(request.body()).collect();
    let is_known_client = match request.headers().get(AUTHORIZATION) {
        Some(header) => *header == format!("Basic {}", BASE64_STANDARD.encode("appctl:s%2Fcret")),
        None => match form.get("client_id").map(AsRef::as_ref) {
            Some("posting") => form.get("client_secret").is_some_and(|secret| secret == "s/cret"),
            id => id == Some("appctl"),
        },
    };
    if !is_known_client || form["refresh_token"] != format!("refresh-{}", refreshes.load(Ordering::SeqCst)) {
        return (400, json!({"error": "invalid_grant", "error_description": form["refresh_token"]}));
    }
    let next = format!("refresh-{}", refreshes.fetch_add(1, Ordering::SeqCst) + 1);
    (200, json!({"access_token": "unused", "token_type": "bearer", "id_token": id_token, "refresh_token": next}))
}

fn expired_token() -> String {
    [r#"{"alg":"RS256"}"#, r#"{"exp":1000000000}"#, "signature"]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".")
}

#[test]
fn a_token_that_is_still_valid_needs_no_provider() {
    let sandbox = sandbox();
    let provider = Provider::start(&sandbox);
    sandbox.write("kubeconfig", provider.kubeconfig(&sandbox, &json!({"id-token": provider.id_token})));

    assert_both_connect(&sandbox, identity);

    assert_eq!(provider.refreshes(), 0);
}

#[test]
fn refreshed_tokens_are_saved_so_that_kubectl_can_go_on_with_them() {
    let in_form = json!({"client-id": "posting", "client-secret": "s/cret"});
    for settings in [json!({}), in_form, json!({"client-secret": "s/cret"}), json!({"id-token": null})] {
        let sandbox = sandbox();
        let provider = Provider::start(&sandbox);
        let file = sandbox.write("kubeconfig", provider.kubeconfig(&sandbox, &settings));

        sandbox.appctl(DEPLOY).succeeds();
        sandbox.appctl("list").succeeds();
        assert!(sandbox.kube.exists("ConfigMap", "settings"));
        assert_eq!(provider.refreshes(), 1, "{settings}");

        fs::write(&file, fs::read_to_string(&file).unwrap().replace(&provider.id_token, &expired_token())).unwrap();
        sandbox.kubectl("get configmap settings").succeeds();
        assert_eq!(provider.refreshes(), 2, "{settings}");
    }
}

#[test]
fn saving_changes_only_the_tokens_in_the_file_that_holds_the_user() {
    let sandbox = sandbox();
    let provider = Provider::start(&sandbox);
    let mut first = provider.kubeconfig(&sandbox, &json!({}));
    let mut second =
        json!({"users": [{"name": "other", "user": {"token": "0123"}}, first["users"].take()[0]], "x": "no"});
    let (first, target) = (sandbox.write("first", first), sandbox.write("target", &second));
    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    symlink(&target, sandbox.path("link")).unwrap();
    let untouched = fs::read(&first).unwrap();

    sandbox.appctl("list").env("KUBECONFIG", "first:link").succeeds();

    let tokens = json!({"id-token": provider.id_token, "refresh-token": "refresh-1"});
    json_patch::merge(&mut second["users"][1]["user"]["auth-provider"]["config"], &tokens);
    assert_eq!(serde_saphyr::from_str::<Value>(&fs::read_to_string(&target).unwrap()).unwrap(), second);
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(sandbox.path("link").is_symlink());
    assert_eq!(fs::read(&first).unwrap(), untouched);
}

#[test]
fn a_read_only_kubeconfig_serves_and_stays_as_it_is() {
    let sandbox = sandbox();
    let provider = Provider::start(&sandbox);
    let file = sandbox.write("kubeconfig", provider.kubeconfig(&sandbox, &json!({})));
    fs::set_permissions(&file, Permissions::from_mode(0o400)).unwrap();
    let before = fs::read(&file).unwrap();

    sandbox.appctl(DEPLOY).succeeds();

    assert_eq!((provider.refreshes(), fs::read(&file).unwrap()), (1, before));
}

#[test]
fn a_spent_refresh_token_asks_for_a_new_login_and_is_not_shown() {
    let sandbox = sandbox();
    let provider = Provider::start(&sandbox);
    sandbox.write("kubeconfig", provider.kubeconfig(&sandbox, &json!({"refresh-token": "spent-long-ago"})));

    assert_both_refuse(&sandbox, identity)
        .mentions(&["invalid_grant", "log in again"])
        .never_mentions("spent-long-ago");
}
