//! Sends a request with the caller's credentials, and renews those as they expire.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};
use hyper_util::client::proxy::matcher::Intercept;
use kube::Config;
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder, service_fn};
use tower_http::decompression::DecompressionLayer;

use super::ConnectError;
use super::connections::{Connections, Lane};
use super::credentials::{Credential, Source};
use super::error::chain;
use super::kubeconfig::{Destination, is_loopback};

pub(super) struct Transport {
    config: Config,
    proxy: Option<Intercept>,
    /// Locked during a renewal, so that many requests cause only one.
    source: Option<tokio::sync::Mutex<Source>>,
    timeout: Duration,
    login: Mutex<Arc<Login>>,
}

/// A credential, and the connections that carry its certificate.
struct Login {
    credential: Credential,
    stack: Stack,
}

/// kube's layers over our connections, since its own client speaks only HTTP/1.1.
#[derive(Clone)]
struct Stack {
    client: kube::Client,
    connections: Arc<Connections>,
}

impl Transport {
    pub async fn new(destination: Destination, timeout: Duration) -> Result<Self, ConnectError> {
        let Destination { config, proxy, mut credentials } = destination;
        let credential = match &mut credentials {
            Some(source) => source.obtain(false, timeout).await?,
            None => Credential::default(),
        };
        let stack = Stack::new(config.clone(), proxy.clone(), &credential)?;
        let login = Mutex::new(Arc::new(Login { credential, stack }));
        let transport = Self { config, proxy, source: credentials.map(Into::into), timeout, login };
        transport.open(Lane::Requests);
        Ok(transport)
    }

    /// Starts the handshake, so that it overlaps other work. A failure shows at the first request.
    pub fn open(&self, lane: Lane) {
        let connections = Arc::clone(&self.login().stack.connections);
        tokio::spawn(async move { connections.client(lane).await });
    }

    pub async fn send(&self, request: Request<Option<Bytes>>) -> Result<Response<Body>, BoxError> {
        let mut login = self.login();
        let Some(source) = &self.source else { return login.send(request).await };
        if login.credential.has_expired() {
            login = self.renew(&mut *source.lock().await, &login, false).await?;
        }
        let response = login.send(request.clone()).await?;
        if response.status() != StatusCode::UNAUTHORIZED || !login.credential.was_accepted.load(Ordering::Relaxed) {
            return Ok(response);
        }
        // Not every credential says when it expires. The server has not acted on a request that it refuses this way.
        let renewed = self.renew(&mut *source.lock().await, &login, true).await?;
        renewed.send(request).await
    }

    fn login(&self) -> Arc<Login> {
        Arc::clone(&self.login.lock().unwrap_or_else(PoisonError::into_inner))
    }

    async fn renew(
        &self,
        source: &mut Source,
        old: &Arc<Login>,
        was_refused: bool,
    ) -> Result<Arc<Login>, ConnectError> {
        if Arc::ptr_eq(old, &self.login()) {
            let credential = source.obtain(was_refused, self.timeout).await?;
            let stack = match credential.certificate == old.credential.certificate {
                true => old.stack.clone(),
                false => Stack::new(self.config.clone(), self.proxy.clone(), &credential)?,
            };
            *self.login.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(Login { credential, stack });
        }
        Ok(self.login())
    }
}

impl Login {
    async fn send(&self, request: Request<Option<Bytes>>) -> Result<Response<Body>, BoxError> {
        let mut request = request.map(|body| body.map_or_else(Body::empty, Body::from));
        request.headers_mut().extend(self.credential.bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
        let response = self.stack.client.send(request).await.map_err(|error| match error {
            kube::Error::Service(cause) => cause,
            other => other.into(),
        })?;
        self.credential.was_accepted.fetch_or(response.status() != StatusCode::UNAUTHORIZED, Ordering::Relaxed);
        Ok(response)
    }
}

impl Stack {
    fn new(mut config: Config, proxy: Option<Intercept>, credential: &Credential) -> Result<Self, ConnectError> {
        if let Some(certificate) = &credential.certificate {
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(&certificate.chain));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(&certificate.key).into());
        }
        let failed = |error: BoxError| ConnectError::new("Using the kubeconfig's credentials", chain(&*error));
        let connections = Arc::new(Connections::new(&config, proxy).map_err(failed)?);
        let dispatch = service_fn({
            let connections = Arc::clone(&connections);
            move |request: Request<Body>| {
                let connections = Arc::clone(&connections);
                async move {
                    let client = connections.client(request.extensions().get().copied().unwrap_or_default()).await?;
                    client.request(request).await.map_err(BoxError::from)
                }
            }
        });
        // On loopback, compressing takes longer than sending.
        let gzip = !config.disable_compression && !is_loopback(&config.cluster_url);
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().gzip(gzip))
            .option_layer(config.auth_layer().map_err(|error| failed(error.into()))?)
            .layer(config.extra_headers_layer().map_err(|error| failed(error.into()))?)
            .service(dispatch);
        Ok(Self { client: kube::Client::new(service, config.default_namespace), connections })
    }
}
