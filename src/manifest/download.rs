//! Fetches a manifest over HTTP.

use std::error::Error;
use std::iter;

use reqwest::{Client, Url};

use super::ManifestError;
use super::error::Problem;
use super::input::Input;
use super::limits::{Budget, MAX_INPUT_BYTES, URL_TIMEOUT};

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub(super) async fn get(url: &str, budget: &Budget) -> Result<Input, ManifestError> {
    // There is no telling which part of a malformed URL is a password, so none of it is shown.
    let url = Url::parse(url).map_err(|cause| Problem::Download(cause.to_string()).in_file("a malformed URL"))?;
    let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
    match body(url, budget).await {
        Ok(bytes) => Ok(Input::Bytes { name: name.into(), bytes }),
        Err(problem) => Err(problem.in_file(name)),
    }
}

async fn body(url: Url, budget: &Budget) -> Result<Vec<u8>, Problem> {
    // This fails only if a provider is installed already, and any will do.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what the Kubernetes client uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A Referer header would hand the query string to the target of a redirect.
    let client = Client::builder().user_agent(USER_AGENT).timeout(URL_TIMEOUT).referer(false).build()?;
    let mut response = client.get(url).send().await?;
    if !response.status().is_success() {
        return Err(Problem::Download(format!("the server answered {}", response.status())));
    }
    if response.content_length().is_some_and(|length| length > MAX_INPUT_BYTES as u64) {
        return Err(Problem::TooManyBytes);
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        budget.spend_input(chunk.len())?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

impl From<reqwest::Error> for Problem {
    /// Keeps the innermost cause, such as "Connection refused", and drops the URL with its credentials.
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Download(format!("timed out (the limit is {} s)", URL_TIMEOUT.as_secs()));
        }
        let error = error.without_url();
        let causes = iter::successors(error.source(), |&cause| cause.source());
        Self::Download(causes.last().unwrap_or(&error).to_string())
    }
}
