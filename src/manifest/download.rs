//! Fetches a manifest over HTTP.

use reqwest::Url;

use super::ManifestError;
use super::error::Problem;
use super::input::Input;
use super::limits::{Budget, MAX_INPUT_BYTES, URL_TIMEOUT};
use crate::web;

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
