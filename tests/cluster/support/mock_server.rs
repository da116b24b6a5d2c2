//! A loopback HTTPS server that stands in for something that the API server calls.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use super::control_plane::Authority;

type Handler = dyn Fn(&Request<Bytes>) -> Response<String> + Send + Sync;

/// Serves until it is dropped.
pub struct MockServer {
    pub port: u16,
    _runtime: Runtime,
}

impl MockServer {
    pub fn start(
        authority: &Authority,
        handler: impl Fn(&Request<Bytes>) -> Response<String> + Send + Sync + 'static,
    ) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.expect("a runtime starts");
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).expect("a port is free");
        let port = listener.local_addr().expect("the listener is bound").port();
        let (acceptor, handler): (TlsAcceptor, Arc<Handler>) = (acceptor(authority, &[]), Arc::new(handler));
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(acceptor.clone(), stream, Arc::clone(&handler)));
            }
        });
        Self { port, _runtime: runtime }
    }
}

pub fn acceptor(authority: &Authority, protocols: &[&str]) -> TlsAcceptor {
    let identity = authority.server_certificate(&["127.0.0.1"]);
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).expect("the PEM is valid");
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("the PEM is valid");
    let provider = CryptoProvider::get_default().expect("the control plane has installed one");
    let config = rustls::ServerConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(vec![certificate], key));
    let mut config = config.expect("the key fits the certificate");
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
    TlsAcceptor::from(Arc::new(config))
}

async fn serve(acceptor: TlsAcceptor, stream: TcpStream, handler: Arc<Handler>) -> io::Result<()> {
    let service = service_fn(|request: Request<Incoming>| async {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        Ok::<_, hyper::Error>(handler(&request).map(Full::<Bytes>::from))
    });
    let stream = TokioIo::new(acceptor.accept(stream).await?);
    http1::Builder::new().serve_connection(stream, service).await.map_err(io::Error::other)
}
