//! Tokens, token files, exec plugins and OIDC. A password in the kubeconfig is left to kube.
//!
//! kube would run a plugin up to three times at the start, send a token file's line break, and spend an OIDC refresh
//! token without saving its successor.

mod oidc;
mod plugin;

use std::time::Duration;

use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::{AuthInfo, AuthProviderConfig, ExecConfig};
use secrecy::ExposeSecret;

pub(super) use self::oidc::StoredUser;
use super::authorities::is_blank_path;
use crate::error::ConnectError;

/// A credential is renewed this long before it expires, so that it does not expire on the way.
const MARGIN: SignedDuration = SignedDuration::from_secs(1);

/// The kubelet replaces a Pod's token well before it expires, and expects it to be read this often.
const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_mins(1);

/// A plugin may be waiting for a person to log in, so it gets this many times as long as a request.
const PLUGIN_PATIENCE: u32 = 5;

/// Why no credential could be had.
struct Failure {
    cause: String,
    /// Another try may succeed.
    is_transient: bool,
}

impl<T: Into<String>> From<T> for Failure {
    fn from(cause: T) -> Self {
        Self { cause: cause.into(), is_transient: false }
    }
}

#[derive(Default)]
pub(super) struct Credential {
    pub bearer: Option<HeaderValue>,
    pub certificate: Option<Certificate>,
    expiry: Option<Timestamp>,
}

/// A client certificate and its key, both in PEM.
#[derive(PartialEq, Eq)]
pub(super) struct Certificate {
    pub chain: String,
    pub key: String,
}

impl Credential {
    fn of_token(token: &str, expiry: Option<Timestamp>) -> Result<Self, Failure> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| "the token has a line break or another control character in it")?;
        bearer.set_sensitive(true);
        Ok(Self { bearer: Some(bearer), expiry, ..Self::default() })
    }

    pub fn has_expired(&self) -> bool {
        self.expires_within(MARGIN)
    }

    pub fn expires_within(&self, time: SignedDuration) -> bool {
        self.expiry.is_some_and(|expiry| expiry.duration_since(Timestamp::now()) < time)
    }
}

pub(super) enum Source {
    Token(String),
    TokenFile { path: String, last_read: Option<String> },
    Plugin(Box<ExecConfig>),
    Oidc(oidc::Provider),
}

impl Source {
    /// Takes the source out of `user`, so that kube does not use it too.
    pub fn take_from(user: &mut AuthInfo, stored: Option<StoredUser>) -> Result<Option<Self>, String> {
        drop_blanks(user);
        let token = user.token.take().map(|token| token.expose_secret().to_owned());
        if user.username.is_some() && (token.is_some() || user.token_file.is_some()) {
            return Err("its user has both a token and a username; remove one".to_owned());
        }
        let has_own =
            user.username.is_some() || user.client_certificate.is_some() || user.client_certificate_data.is_some();
        let plugin = user.exec.take().filter(|_| !has_own).map(|plugin| Self::Plugin(Box::new(plugin)));
        let provider = user.auth_provider.take_if(|provider| !provider.config.contains_key("cmd-path"));
        Ok(match (provider, user.token_file.take()) {
            (Some(provider), _) if provider.name == "oidc" => {
                Some(Self::Oidc(oidc::Provider { settings: provider.config, stored }))
            }
            (Some(AuthProviderConfig { name, .. }), _) => {
                return Err(format!(
                    "the auth provider '{name}' is retired; use its exec plugin, such as gke-gcloud-auth-plugin or kubelogin"
                ));
            }
            // As in kubectl, the file wins, and a token beside it serves while the file cannot be read.
            (None, Some(path)) => Some(Self::TokenFile { path, last_read: token }),
            (None, None) => token.map(Self::Token).or(plugin),
        })
    }

    /// `was_refused` says that the server no longer takes the last credential, whatever its expiry.
    pub async fn obtain(&mut self, was_refused: bool, timeout: Duration) -> Result<Credential, ConnectError> {
        let (doing, outcome) = match self {
            Self::Token(token) => ("Using the kubeconfig's token".into(), Credential::of_token(token, None)),
            Self::TokenFile { path, last_read } => {
                (format!("Reading the token file {path}"), read_token(path, last_read))
            }
            Self::Plugin(config) => (
                format!("Running the credential plugin '{}'", config.command.as_deref().unwrap_or_default()),
                plugin::run(config, timeout.saturating_mul(PLUGIN_PATIENCE)).await,
            ),
            Self::Oidc(provider) => {
                ("Refreshing the kubeconfig's OIDC token".into(), provider.credential(was_refused, timeout).await)
            }
        };
        outcome.map_err(|Failure { cause, is_transient }| ConnectError { doing, cause, is_transient })
    }
}

/// Tools that generate a kubeconfig write `""` for what they leave unset.
fn drop_blanks(user: &mut AuthInfo) {
    for text in
        [&mut user.username, &mut user.client_certificate_data, &mut user.impersonate, &mut user.impersonate_uid]
    {
        text.take_if(|text| text.is_empty());
    }
    for path in [&mut user.token_file, &mut user.client_certificate, &mut user.client_key] {
        path.take_if(|path| is_blank_path(path));
    }
    for secret in [&mut user.token, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
}

/// A file may be removed once it has been read, to limit its exposure.
fn read_token(path: &str, last_read: &mut Option<String>) -> Result<Credential, Failure> {
    let token = match std::fs::read_to_string(path) {
        Ok(token) if !token.trim().is_empty() => last_read.insert(token),
        Ok(_) => last_read.as_ref().ok_or("it is empty; write the token to it, or correct the kubeconfig")?,
        Err(error) => last_read.as_ref().ok_or_else(|| format!("{error}; correct the kubeconfig"))?,
    };
    Credential::of_token(token, Timestamp::now().checked_add(TOKEN_FILE_LIFETIME).ok())
}
