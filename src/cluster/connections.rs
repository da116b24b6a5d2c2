//! The connections to the API server: TCP, a proxy if there is one, TLS, and HTTP/2 where the server speaks it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::Uri;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::Config;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{OnceCell, SetOnce};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// Large enough that a list never waits a round trip for more window.
const STREAM_WINDOW: u32 = 16 << 20;

/// A stream to the server, or to a proxy that may itself speak TLS.
type Route = MaybeHttpsStream<TokioIo<TcpStream>>;
type Connector<Stream> = BoxCloneSyncService<Uri, Stream, BoxError>;
type HttpClient = Client<Connector<MaybeHttpsStream<Route>>, Body>;

/// Which connection carries a request. The server allows 100 streams on each, and a watch holds one for long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Lane {
    #[default]
    Requests,
    Streams(usize),
}

pub(super) struct Connections {
    server: Uri,
    connector: Connector<MaybeHttpsStream<Route>>,
    clients: Mutex<HashMap<Lane, Arc<OnceCell<HttpClient>>>>,
    pub handshake: Arc<SetOnce<Handshake>>,
}

/// The opening of a client's first connection.
pub(super) struct Handshake {
    pub took: Duration,
    pub ended: Instant,
}

impl Connections {
    pub fn new(
        config: &Config,
        proxy: Option<Intercept>,
        handshake: Arc<SetOnce<Handshake>>,
    ) -> Result<Self, BoxError> {
        Ok(Self {
            server: config.cluster_url.clone(),
            connector: connector(config, proxy)?,
            clients: Mutex::default(),
            handshake,
        })
    }

    pub async fn client(&self, lane: Lane) -> Result<HttpClient, BoxError> {
        let cell = Arc::clone(self.clients.lock().entry(lane).or_default());
        cell.get_or_try_init(|| self.connect()).await.cloned()
    }

    /// Connects first and builds the client second: one that does not know that the server speaks HTTP/2
    /// opens a connection for each of its first requests.
    async fn connect(&self) -> Result<HttpClient, BoxError> {
        let started = Instant::now();
        let stream = self.connector.clone().oneshot(self.server.clone()).await?;
        let _ = self.handshake.set(Handshake { took: started.elapsed(), ended: Instant::now() });
        let speaks_http2 = stream.connected().is_negotiated_h2();
        let (first, connector) = (Arc::new(Mutex::new(Some(stream))), self.connector.clone());
        let reuse_first = service_fn(move |uri: Uri| {
            let (first, connector) = (first.lock().take(), connector.clone());
            async move { if let Some(stream) = first { Ok(stream) } else { connector.oneshot(uri).await } }
        });
        Ok(Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_only(speaks_http2)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(4 * STREAM_WINDOW)
            .http2_keep_alive_interval(PING_INTERVAL)
            .build(BoxCloneSyncService::new(reuse_first)))
    }
}

fn connector(config: &Config, proxy: Option<Intercept>) -> Result<Connector<MaybeHttpsStream<Route>>, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let tls = super::tls::client_config(config)?;
    let with_tls = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();

    let route: Connector<Route> = match proxy {
        None => Connector::new(tcp.map_response(Route::Http).map_err(BoxError::from)),
        Some(proxy) if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks5")) => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Connector::new(socks.map_response(Route::Http).map_err(BoxError::from))
        }
        Some(proxy) => {
            let mut tunnel = Tunnel::new(proxy.uri().clone(), with_tls().enable_http1().wrap_connector(tcp));
            if let Some(authorization) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(authorization.clone());
            }
            Connector::new(tunnel.map_err(BoxError::from))
        }
    };
    let mut https = with_tls();
    if let Some(name) = &config.tls_server_name {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    Ok(Connector::new(https.enable_all_versions().wrap_connector(route)))
}
