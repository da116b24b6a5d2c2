//! Rounds of requests that are written down beforehand, and played on one connection with no thought between them.

use std::ops::Add;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use appctl::manifest::{self, Source};
use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Certificate, Client, StatusCode};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::client::items;
use crate::control_plane::install_crypto;

/// Makes the benchmark's program play the script in the file that follows, and do nothing else.
pub const FLAG: &str = "--play";
pub const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// As many streams as the API server allows on one connection.
const CONCURRENCY: usize = 100;
const POLL: Duration = Duration::from_millis(5);

#[derive(Deserialize, Serialize)]
pub enum Call {
    /// The path, and the form of the reply.
    Get(String, String),
    /// The path, and the object.
    Apply(String, String),
    Delete(String),
}

/// Requests that go at once.
#[derive(Default, Deserialize, Serialize)]
pub struct Round {
    pub calls: Vec<Call>,
    /// The paths of lists that have to be empty before the next round.
    pub awaited: Vec<String>,
}

impl FromIterator<Call> for Round {
    fn from_iter<T: IntoIterator<Item = Call>>(calls: T) -> Self {
        Self { calls: calls.into_iter().collect(), ..Self::default() }
    }
}

impl Add for Round {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.calls.extend(other.calls);
        self.awaited.extend(other.awaited);
        self
    }
}

#[derive(Deserialize, Serialize)]
pub struct Script {
    pub url: String,
    /// The same server without the link's delay.
    pub direct_url: String,
    pub authority: String,
    pub token: String,
    pub rounds: Vec<Round>,
    /// A file to parse during the first round.
    pub manifest: Option<PathBuf>,
    /// Whether to scan the replies to reads, which is the least that a comparison takes.
    pub scans: bool,
}

/// Plays a script if this process was started for that, and says whether it was.
pub fn play_if_asked() -> bool {
    let mut arguments = env::args_os().skip(1);
    let (Some(_), Some(file)) = (arguments.next().filter(|flag| flag == FLAG), arguments.next()) else { return false };
    let script: Script = serde_json::from_slice(&fs::read(file).expect("the script is readable")).expect("a script");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    install_crypto();
    runtime.block_on(script.play(&script.client()));
    runtime.shutdown_background();
    true
}

impl Script {
    /// Its connection opens with the first request.
    pub fn client(&self) -> Client {
        let authority = Certificate::from_pem(self.authority.as_bytes()).expect("the PEM is valid");
        let client = Client::builder().tls_certs_only([authority]).no_proxy().http2_prior_knowledge().build();
        client.expect("the client's settings are valid")
    }

    pub async fn play(&self, client: &Client) {
        let mut source = self.manifest.clone().map(Source::Path);
        for Round { calls, awaited } in &self.rounds {
            let sending = stream::iter(calls).for_each_concurrent(CONCURRENCY, |call| self.send(client, call));
            let parse = async |source| manifest::read(&[source]).await.expect("the app is valid");
            // A process that is about to end need not free anything.
            std::mem::forget(tokio::join!(sending, OptionFuture::from(source.take().map(parse))));
            for path in awaited {
                self.await_empty(client, path).await;
            }
        }
    }

    async fn send(&self, client: &Client, call: &Call) {
        let url = |path: &str| format!("{}{path}", self.url);
        let request = match call {
            Call::Get(path, form) => client.get(url(path)).header(ACCEPT, form),
            Call::Apply(path, object) => {
                client.patch(url(path)).header(CONTENT_TYPE, "application/apply-patch+yaml").body(object.clone())
            }
            Call::Delete(path) => client.delete(url(path)),
        };
        let reply = request.bearer_auth(&self.token).send().await.expect("the API server answers");
        // A new app has no record.
        let is_read = matches!(call, Call::Get(..));
        assert!(reply.status().is_success() || (is_read && reply.status() == StatusCode::NOT_FOUND), "{reply:?}");
        let body = reply.bytes().await.expect("the reply is whole");
        if self.scans && is_read {
            serde_json::from_slice::<IgnoredAny>(&body).expect("the reply is JSON");
        }
    }

    /// It asks the server's cache, and without the link's delay, so that it costs about as little as a watch.
    async fn await_empty(&self, client: &Client, path: &str) {
        loop {
            let request = client.get(format!("{}{path}&resourceVersion=0", self.direct_url)).header(ACCEPT, METADATA);
            let reply = request.bearer_auth(&self.token).send().await.and_then(reqwest::Response::error_for_status);
            let list: Value = reply.expect("the API server answers").json().await.expect("the reply is JSON");
            if items(&list["items"]).is_empty() {
                return;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
