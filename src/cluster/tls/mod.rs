//! TLS that accepts the certificates that kubectl does. rustls by itself is stricter in some ways, and laxer in others.

mod curves;
mod verifier;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use kube::Config;
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;
use tower::BoxError;

use self::verifier::Verifier;

pub(super) fn client_config(config: &Config) -> Result<ClientConfig, BoxError> {
    let mut anonymous = config.clone();
    anonymous.auth_info = AuthInfo::default();
    let mut tls = anonymous.rustls_client_config()?;
    if let Some(authorities) = config.root_cert.as_ref().filter(|_| !config.accept_invalid_certs) {
        tls.dangerous().set_certificate_verifier(Arc::new(Verifier::new(authorities)));
    }
    if let Some(identity) = identity(&config.auth_info, &tls)? {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(tls)
}

/// The client's certificate is for the server to judge. rustls would parse it, and refuse one of version 1.
fn identity(user: &AuthInfo, tls: &ClientConfig) -> Result<Option<CertifiedKey>, BoxError> {
    let key_data = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let chain = pem(user.client_certificate_data.as_deref(), user.client_certificate.as_deref())?;
    let (chain, key) = match (chain, pem(key_data, user.client_key.as_deref())?) {
        (Some(chain), Some(key)) => (chain, key),
        (None, None) => return Ok(None),
        _ => return Err("a client certificate and its key go together; add the one that is missing".into()),
    };
    let chain: Vec<CertificateDer<'static>> = CertificateDer::pem_slice_iter(&chain).try_collect()?;
    let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| "the client key is not a private key in PEM")?;
    let key = match curves::signing_key(&key) {
        Some(key) => key,
        None => tls.crypto_provider().key_provider.load_private_key(key)?,
    };
    let leaf = chain.first().and_then(|leaf| x509_parser::parse_x509_certificate(leaf).ok());
    let (_, leaf) = leaf.ok_or("the client certificate is not a certificate in PEM")?;
    if key.public_key().is_some_and(|public| *public != *leaf.public_key().raw) {
        return Err("the client key is not the one of the client certificate".into());
    }
    Ok(Some(CertifiedKey::new(chain.clone(), key)))
}

/// The base64 `data`, else the content of `file`.
pub(super) fn pem(data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>, BoxError> {
    Ok(match (data, file) {
        (Some(data), _) => Some(BASE64_STANDARD.decode(data.split_whitespace().collect::<String>())?),
        (None, Some(file)) => Some(std::fs::read(file).map_err(|error| format!("{file}: {error}"))?),
        (None, None) => None,
    })
}
