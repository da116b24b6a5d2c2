//! Sends a request with the caller's credentials, and renews those as they expire.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http::{Request, Response, StatusCode};
use hyper_util::client::proxy::matcher::Intercept;
use jiff::SignedDuration;
use kube::Config;
use kube::client::{Body, ConfigExt};
use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tower::{BoxError, ServiceBuilder, service_fn};
use tower_http::decompression::DecompressionLayer;

use super::Retry;
use super::connections::{Connections, Handshake, Lane};
use super::credentials::{Credential, Source};
use super::kubeconfig::{Destination, is_loopback};
use super::reasons::chain;
use crate::error::ConnectError;

/// Three tries at a renewal, this far apart, fit well within the time that a lock may go unrenewed.
const RENEWAL_PAUSE: Duration = Duration::from_secs(2);

/// A renewal that still fails is not tried again for this long, since each try may ask a person to log in.
const FAILURE_MEMORY: Duration = Duration::from_secs(30);

/// Long enough for the lock to be renewed once more before a login holds it up.
const LOGIN_NOTICE: SignedDuration = SignedDuration::from_secs(6);
const TUNNEL_HANDSHAKE: Duration = Duration::from_millis(100);

pub(super) struct Transport {
    config: Config,
    proxy: Option<Intercept>,
    /// Locked during a renewal, so that many requests cause only one.
    renewer: Option<tokio::sync::Mutex<Renewer>>,
    may_log_in_slowly: bool,
    timeout: Duration,
    current: Mutex<Arc<Login>>,
    /// It outlasts the connections, which a new certificate replaces.
    pub handshake: Arc<SetOnce<Handshake>>,
}

struct Renewer {
    source: Source,
    failure: Option<(Instant, ConnectError)>,
}

/// A credential, and the connections that carry its certificate.
pub(super) struct Login {
    credential: Credential,
    stack: Stack,
    was_accepted: AtomicBool,
    was_refused: AtomicBool,
}

/// kube's layers over our connections, since its own client speaks only HTTP/1.1.
#[derive(Clone)]
struct Stack {
    client: kube::Client,
    connections: Arc<Connections>,
}

impl Transport {
    pub async fn new(destination: Destination, timeout: Duration) -> Result<Self, ConnectError> {
        let Destination { config, proxy, mut credentials, .. } = destination;
        let credential = match &mut credentials {
            Some(source) => source.obtain(false, timeout).await?,
            None => Credential::default(),
        };
        let handshake = Arc::default();
        let stack = Stack::new(config.clone(), proxy.clone(), &credential, &handshake)?;
        let may_log_in_slowly = matches!(credentials, Some(Source::Plugin(_) | Source::Oidc(_)));
        let renewer = credentials.map(|source| Renewer { source, failure: None }.into());
        let transport = Self {
            config,
            proxy,
            renewer,
            may_log_in_slowly,
            timeout,
            current: Login::new(credential, stack).into(),
            handshake,
        };
        transport.open(Lane::Requests);
        Ok(transport)
    }

    /// Starts the handshake, so that it overlaps other work. A failure shows at the first request.
    pub fn open(&self, lane: Lane) {
        let connections = Arc::clone(&self.current().stack.connections);
        tokio::spawn(async move { connections.client(lane).await.map(drop) });
    }

    /// The login to send the next request with, renewed first if need be.
    pub async fn login(&self) -> Result<Arc<Login>, ConnectError> {
        let old = self.current();
        let Some(renewer) = self.renewer.as_ref().filter(|_| old.credential.has_expired() || old.has_lapsed()) else {
            return Ok(old);
        };
        let mut renewer = renewer.lock().await;
        if Arc::ptr_eq(&old, &self.current()) {
            let credential = renewer.renew(old.has_lapsed(), self.timeout).await?;
            let stack = match credential.certificate == old.credential.certificate {
                true => old.stack.clone(),
                false => Stack::new(self.config.clone(), self.proxy.clone(), &credential, &self.handshake)?,
            };
            *self.current.lock() = Login::new(credential, stack);
        }
        Ok(self.current())
    }

    pub fn is_login_due(&self) -> bool {
        self.may_log_in_slowly && self.current().credential.expires_within(LOGIN_NOTICE)
    }

    fn current(&self) -> Arc<Login> {
        Arc::clone(&self.current.lock())
    }
}

impl Renewer {
    async fn renew(&mut self, has_lapsed: bool, timeout: Duration) -> Result<Credential, ConnectError> {
        if let Some((_, error)) = self.failure.as_ref().filter(|(time, _)| time.elapsed() < FAILURE_MEMORY) {
            return Err(error.clone());
        }
        let source = &tokio::sync::Mutex::new(&mut self.source);
        let obtain = || async { source.lock().await.obtain(has_lapsed, timeout).await };
        let outcome =
            Retry::within(timeout).attempts(3).first_pause(RENEWAL_PAUSE).run(obtain, |error| error.is_transient).await;
        outcome.inspect_err(|error| self.failure = Some((Instant::now(), error.clone())))
    }
}

impl Login {
    fn new(credential: Credential, stack: Stack) -> Arc<Self> {
        Arc::new(Self { credential, stack, was_accepted: false.into(), was_refused: false.into() })
    }

    /// Not every credential says when it expires. One that never worked is wrong, and a new one would be too.
    pub fn has_lapsed(&self) -> bool {
        self.was_accepted.load(Ordering::Relaxed) && self.was_refused.load(Ordering::Relaxed)
    }

    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        request.headers_mut().extend(self.credential.bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
        let response = self.stack.client.send(request).await.map_err(|error| match error {
            kube::Error::Service(cause) => cause,
            other => other.into(),
        })?;
        let verdict =
            if response.status() == StatusCode::UNAUTHORIZED { &self.was_refused } else { &self.was_accepted };
        verdict.store(true, Ordering::Relaxed);
        Ok(response)
    }
}

impl Stack {
    fn new(
        mut config: Config,
        proxy: Option<Intercept>,
        credential: &Credential,
        handshake: &Arc<SetOnce<Handshake>>,
    ) -> Result<Self, ConnectError> {
        if let Some(certificate) = &credential.certificate {
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(&certificate.chain));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(&certificate.key).into());
        }
        let failed = |error: BoxError| ConnectError::new("Using the kubeconfig's credentials", chain(&*error));
        let connections = Arc::new(Connections::new(&config, proxy, Arc::clone(handshake)).map_err(failed)?);
        let is_local = is_loopback(&config.cluster_url);
        let dispatch = service_fn({
            let connections = Arc::clone(&connections);
            move |mut request: Request<Body>| {
                let connections = Arc::clone(&connections);
                async move {
                    let client = connections.client(request.extensions().get().copied().unwrap_or_default()).await?;
                    // On loopback, compressing takes longer than sending, unless it is the near end of a tunnel.
                    if is_local && connections.handshake.get().is_none_or(|first| first.took < TUNNEL_HANDSHAKE) {
                        request.headers_mut().remove(ACCEPT_ENCODING);
                    }
                    client.request(request).await.map_err(BoxError::from)
                }
            }
        });
        let service = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .layer(DecompressionLayer::new().gzip(!config.disable_compression))
            .option_layer(config.auth_layer().map_err(|error| failed(error.into()))?)
            .layer(config.extra_headers_layer().map_err(|error| failed(error.into()))?)
            .service(dispatch);
        Ok(Self { client: kube::Client::new(service, config.default_namespace), connections })
    }
}
