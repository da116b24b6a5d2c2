//! HTTP to servers other than the cluster: manifest URLs and identity providers.

use std::error::Error;
use std::iter;

use reqwest::{Client, ClientBuilder};

pub const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));

pub fn client() -> ClientBuilder {
    // This fails only if a provider is installed already, and any will do.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but it is what the Kubernetes client uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A Referer header would hand the query string to the target of a redirect.
    Client::builder().user_agent(USER_AGENT).referer(false)
}

/// The innermost cause, such as "Connection refused", without the URL and its credentials.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    iter::successors(error.source(), |&cause| cause.source()).last().unwrap_or(&error).to_string()
}
