//! The kubeconfig's `oidc` auth provider.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use itertools::Itertools;
use jiff::Timestamp;
use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::Value;
use tower::BoxError;

use super::{Credential, Failure};
use crate::cluster::authorities::authorities;
use crate::diff::to_yaml;
use crate::object::json::{put, text};
use crate::{manifest, web};

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";

/// A user's entry in a kubeconfig file.
pub(in crate::cluster) struct StoredUser {
    pub file: PathBuf,
    pub name: String,
}

pub(in crate::cluster) struct Provider {
    pub(super) settings: HashMap<String, String>,
    pub(super) stored: Option<StoredUser>,
}

impl Provider {
    pub(super) async fn credential(&mut self, was_refused: bool, timeout: Duration) -> Result<Credential, Failure> {
        if let Some(valid) = self.current().filter(|current| !was_refused && !current.has_expired()) {
            return Ok(valid);
        }
        let reply = self.refresh(timeout).await?;
        for (setting, field) in [(ID_TOKEN, "id_token"), (REFRESH_TOKEN, "refresh_token")] {
            self.settings.extend(reply[field].as_str().map(|token| (setting.to_owned(), token.to_owned())));
        }
        // A provider may honour each refresh token only once. A kubeconfig that is read-only still serves this run.
        let _ = self.save();
        self.current().filter(|_| reply["id_token"].is_string()).ok_or("the provider sent no ID token".into())
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn current(&self) -> Option<Credential> {
        let token = self.setting(ID_TOKEN)?;
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
        let expiry = claims["exp"].as_f64().and_then(|seconds| Timestamp::from_second(seconds as i64).ok());
        Credential::of_token(token, expiry).ok()
    }

    async fn refresh(&self, timeout: Duration) -> Result<Value, Failure> {
        let required = |name: &str| self.setting(name).ok_or_else(|| format!("there is no {name}; log in again"));
        let (refresh_token, issuer, id) =
            (required(REFRESH_TOKEN)?, required("idp-issuer-url")?, required("client-id")?);
        let client = self.client(timeout).map_err(|error| format!("its idp-certificate-authority: {error}"))?;
        let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let endpoints = ask(client.get(discovery))
            .await
            .map_err(|failure| Failure { cause: format!("{issuer}: {}", failure.cause), ..failure })?;
        let post = || client.post(text(&endpoints["token_endpoint"]));
        let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        // Providers differ in where they want the secret, and a refused request spends no token.
        if let Some(secret) = self.setting("client-secret") {
            let [id, password] = [id, secret].map(|value| form_urlencoded::byte_serialize(value.as_bytes()).join(""));
            if let Ok(reply) = ask(post().basic_auth(id, Some(password)).form(&form)).await {
                return Ok(reply);
            }
            form.push(("client_secret", secret));
        }
        form.push(("client_id", id));
        ask(post().form(&form))
            .await
            .map_err(|failure| Failure { cause: format!("{issuer}: {}; log in again", failure.cause), ..failure })
    }

    fn client(&self, timeout: Duration) -> Result<Client, BoxError> {
        let mut client = web::client().timeout(timeout);
        let stated =
            authorities(self.setting("idp-certificate-authority-data"), self.setting("idp-certificate-authority"))?;
        if let Some(stated) = stated {
            let certificates: Vec<Certificate> = stated.iter().map(|der| Certificate::from_der(der)).try_collect()?;
            client = client.tls_certs_only(certificates);
        }
        Ok(client.build()?)
    }

    /// Writes in place, as kubectl does, so that the file keeps its owner, its links and any mount.
    fn save(&self) -> Result<(), BoxError> {
        let Some(StoredUser { file, name }) = &self.stored else { return Ok(()) };
        if file.metadata()?.permissions().readonly() {
            return Ok(());
        }
        let mut file = File::options().read(true).write(true).open(file)?;
        let mut old = Vec::new();
        file.read_to_end(&mut old)?;
        let mut documents = manifest::parse("kubeconfig", &encoding_rs::UTF_8.decode(&old).0)?;
        let lists = documents.iter_mut().filter_map(|document| document.value.get_mut("users")?.as_array_mut());
        let user = lists.flatten().find(|user| user["name"] == *name).ok_or("the user has been removed")?;
        for (setting, token) in [ID_TOKEN, REFRESH_TOKEN].iter().filter_map(|key| Some((key, self.setting(key)?))) {
            put(user, &["user", "auth-provider", "config", setting], token);
        }
        let new = documents.iter().map(|document| to_yaml(&document.value)).join("---\n");
        // The file is not emptied first, so that on a full disk its old content still fits.
        let mut overwrite = |content: &[u8]| {
            file.rewind().and_then(|()| file.write_all(content)).and_then(|()| file.set_len(content.len() as u64))
        };
        Ok(overwrite(new.as_bytes()).inspect_err(|_| drop(overwrite(&old)))?)
    }
}

/// Of a refusal only the standard code is kept, since its description may quote a token.
async fn ask(request: RequestBuilder) -> Result<Value, Failure> {
    let response = request.send().await.map_err(|error| Failure { cause: web::cause(error), is_transient: true })?;
    let status = response.status();
    match response.json::<Value>().await {
        Ok(reply) if status.is_success() => Ok(reply),
        Err(_) if status.is_success() => Err("the answer is not JSON".into()),
        reply => {
            let cause = format!("it answered {status} {}", text(&reply.unwrap_or_default()["error"]));
            Err(Failure { cause: cause.trim_end().to_owned(), is_transient: status.is_server_error() || status == 429 })
        }
    }
}
