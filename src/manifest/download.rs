//! Fetches a manifest over HTTP.

use reqwest::Url;

use super::budget::Budget;
use super::error::Problem;
use super::limits::{MAX_INPUT_BYTES, URL_TIMEOUT};
use crate::web;

/// The URL without credentials and query. Any part of a malformed one may be a password, so none of that is shown.
pub(super) fn name(url: &str) -> String {
    Url::parse(url).map_or("a malformed URL".into(), |url| url.origin().ascii_serialization() + url.path())
}

pub(super) async fn get(url: &str, budget: &Budget) -> Result<Vec<u8>, Problem> {
    let url = Url::parse(url).map_err(|cause| Problem::Download(cause.to_string()))?;
    let mut response = web::client().timeout(URL_TIMEOUT).build()?.get(url).send().await?;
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
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() {
            return Self::Download(format!("timed out (the limit is {} s)", URL_TIMEOUT.as_secs()));
        }
        Self::Download(web::cause(error))
    }
}
