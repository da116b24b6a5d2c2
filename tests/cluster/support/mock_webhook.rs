//! An admission webhook on loopback that fails every call until the test lets it finish starting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Response;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::client::eventually;
use super::manifests::{Manifest, dead_webhook, yaml};
use super::mock_server::MockServer;
use super::sandbox::Sandbox;

pub struct StartingWebhook {
    /// Its ValidatingWebhookConfiguration, which guards the creation of Secrets in the sandbox.
    pub configuration: Manifest,
    state: Arc<State>,
    _server: MockServer,
}

#[derive(Default)]
struct State {
    started: AtomicBool,
    failed_calls: AtomicUsize,
}

impl StartingWebhook {
    pub fn new(sandbox: &Sandbox) -> Self {
        let (state, authority) = (Arc::<State>::default(), sandbox.plane().authority());
        let shared = Arc::clone(&state);
        let server = MockServer::start(authority, move |request| shared.answer(request.body()));

        // Endpoints may not hold a loopback address, so the webhook goes by URL.
        let template = dead_webhook("starting", "CREATE", "secrets").to_string();
        let mut configuration: Value = serde_saphyr::from_str(&template).expect("the YAML is valid");
        configuration["webhooks"][0]["timeoutSeconds"] = json!(10);
        configuration["webhooks"][0]["clientConfig"] = json!({
            "url": format!("https://127.0.0.1:{}/", server.port),
            "caBundle": BASE64_STANDARD.encode(authority.pem()),
        });
        Self { configuration: yaml(&configuration.to_string()), state, _server: server }
    }

    /// Waits until the API server has noticed the configuration.
    pub fn await_in_force(&self, sandbox: &Sandbox) {
        eventually("the webhook is called", || {
            sandbox.kubectl("create secret generic probe --dry-run=server").run();
            self.failed_calls() > 0
        });
    }

    pub fn failed_calls(&self) -> usize {
        self.state.failed_calls.load(Ordering::SeqCst)
    }

    /// From now on, admits everything.
    pub fn finish_starting(&self) {
        self.state.started.store(true, Ordering::SeqCst);
    }
}

impl State {
    fn answer(&self, body: &[u8]) -> Response<String> {
        let response = if self.started.load(Ordering::SeqCst) {
            let mut review: Value = serde_json::from_slice(body).expect("the API server sends JSON");
            review["response"] = json!({"uid": review["request"]["uid"], "allowed": true});
            Response::builder().header(CONTENT_TYPE, "application/json").body(review.to_string())
        } else {
            self.failed_calls.fetch_add(1, Ordering::SeqCst);
            Response::builder().status(503).body(String::new())
        };
        response.expect("the response is valid")
    }
}
