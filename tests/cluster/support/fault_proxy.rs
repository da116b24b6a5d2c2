//! A loopback proxy in front of the API server that makes one chosen request go wrong, or has a habit.

use std::future::pending;
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use reqwest::Body;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;

use super::Sandbox;
use super::control_plane::ControlPlane;
use super::mock_server::acceptor;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The server gets the request, and from then on the client hears nothing until it is killed.
    Kill,
    /// The connection drops before the server gets the request.
    LostRequest,
    /// The connection drops after the server has carried the request out.
    LostReply,
    /// The request is answered with this HTTP status.
    Status(u16),
    /// A gateway answers this and every like request itself, with this status and body.
    Gateway(u16, &'static str),
    /// The request is answered with this earlier state of the object.
    Outdated(&'static str),
    WatchEnds,
    WatchExpires,
    WatchGoesSilent,
}

/// Names a request so that it can be found in another run, where the order may differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    pub path: String,
    pub verb: Verb,
    /// How many requests with this verb and path came before it.
    pub repeat: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Read,
    Watch,
    DryRun,
    Write(String),
}

pub struct FaultProxy {
    url: String,
    relay: Arc<Relay>,
    _runtime: Runtime,
}

struct Relay {
    server: String,
    client: reqwest::Client,
    fault: Option<(Call, Fault)>,
    habit: Option<Box<dyn Habit>>,
    calls: Mutex<Vec<Call>>,
    frozen: AtomicBool,
}

/// How a vendor's API, or a proxy, differs from Kubernetes' own.
pub trait Habit: Send + Sync {
    /// May change the request, and says what becomes of it.
    fn on_request(&self, _request: &mut Request<Bytes>) -> Handling {
        Handling::Forward
    }

    /// May change an object or a list in the reply to a request that was made for `path`.
    fn on_reply(&self, _path: &str, _body: &mut Value) {}
}

pub enum Handling {
    Forward,
    Delay(Duration),
    /// With this status code and message.
    Refuse(u16, &'static str),
}

impl<F: Fn(&Request<Bytes>) -> Handling + Send + Sync> Habit for F {
    fn on_request(&self, request: &mut Request<Bytes>) -> Handling {
        self(request)
    }
}

impl FaultProxy {
    pub fn start(plane: &ControlPlane, fault: Option<(Call, Fault)>) -> Self {
        Self::new(plane, fault, None)
    }

    /// From now on, the sandbox's commands go through this proxy.
    pub fn in_front_of(sandbox: &Sandbox, habit: impl Habit + 'static) -> Self {
        let proxy = Self::new(sandbox.plane(), None, Some(Box::new(habit)));
        std::fs::rename(proxy.kubeconfig(sandbox), sandbox.path("kubeconfig")).unwrap();
        proxy
    }

    fn new(plane: &ControlPlane, fault: Option<(Call, Fault)>, habit: Option<Box<dyn Habit>>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let acceptor = acceptor(plane.authority(), &["h2", "http/1.1"]);
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_pem(plane.authority().pem().as_bytes()).unwrap()])
            .build()
            .unwrap();
        let relay = Arc::new(Relay {
            server: plane.url(),
            client,
            fault,
            habit,
            calls: Mutex::default(),
            frozen: AtomicBool::new(false),
        });
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let shared = Arc::clone(&relay);
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&shared).serve(acceptor.clone(), stream));
            }
        });
        Self { url, relay, _runtime: runtime }
    }

    /// Writes a kubeconfig that leads the admin to `sandbox` through this proxy.
    pub fn kubeconfig(&self, sandbox: &Sandbox) -> PathBuf {
        let mut kubeconfig = sandbox.plane().kubeconfig(sandbox.plane().admin(), "$NS");
        kubeconfig["clusters"][0]["cluster"]["server"] = self.url.as_str().into();
        sandbox.write("proxied.kubeconfig", kubeconfig)
    }

    /// Every request so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.relay.calls.lock().unwrap().clone()
    }

    /// Whether a [`Fault::Kill`] has been reached.
    pub fn awaits_kill(&self) -> bool {
        self.relay.frozen.load(Ordering::SeqCst)
    }
}

impl Relay {
    async fn serve(self: Arc<Self>, acceptor: TlsAcceptor, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(acceptor.accept(stream).await?);
        // Failing a request would only reset one HTTP/2 stream, so the connection is dropped whole.
        let hang_up = Arc::new(Notify::new());
        let service = service_fn(|request| {
            let (relay, hang_up) = (Arc::clone(&self), Arc::clone(&hang_up));
            async move {
                let Some(response) = relay.answer(request).await else {
                    hang_up.notify_one();
                    return pending().await;
                };
                Ok::<_, !>(response)
            }
        });
        let server = auto::Builder::new(TokioExecutor::new());
        tokio::select! {
            result = server.serve_connection(stream, service) => result.map_err(io::Error::other),
            () = hang_up.notified() => Ok(()),
        }
    }

    /// `None` drops the connection.
    async fn answer(&self, request: Request<Incoming>) -> Option<Response<Body>> {
        if self.frozen.load(Ordering::SeqCst) {
            return pending().await;
        }
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect().await.ok()?.to_bytes());
        let call = self.record(&request);
        if let Some(habit) = &self.habit {
            return self.answer_by(&**habit, request, &call).await;
        }
        let is_hit = |(target, fault): &&(Call, Fault)| match fault {
            Fault::Gateway(..) => target.path == call.path,
            _ => *target == call,
        };
        let Some((_, fault)) = self.fault.as_ref().filter(is_hit) else {
            return self.forward(request).await;
        };
        match *fault {
            Fault::Kill => {
                self.forward(request).await;
                self.frozen.store(true, Ordering::SeqCst);
                pending().await
            }
            Fault::LostRequest => None,
            Fault::LostReply => self.forward(request).await.and(None),
            Fault::Status(code) => Some(reply(code, failure(code).to_string())),
            Fault::Gateway(code, body) => Some(reply(code, body)),
            Fault::Outdated(object) => Some(reply(200, object)),
            Fault::WatchEnds => Some(reply(200, "")),
            Fault::WatchExpires => {
                let event = json!({"type": "ERROR", "object": failure(410)});
                Some(reply(200, format!("{event}\n")))
            }
            Fault::WatchGoesSilent => {
                let silence = futures::stream::pending::<io::Result<Frame<Bytes>>>();
                Some(reply(200, Body::wrap(StreamBody::new(silence))))
            }
        }
    }

    async fn answer_by(&self, habit: &dyn Habit, mut request: Request<Bytes>, call: &Call) -> Option<Response<Body>> {
        match habit.on_request(&mut request) {
            Handling::Forward => {}
            Handling::Delay(delay) => tokio::time::sleep(delay).await,
            Handling::Refuse(code, message) => {
                return Some(reply(code, json!({"kind": "Status", "message": message}).to_string()));
            }
        }
        request.headers_mut().remove(CONTENT_LENGTH);
        // The habit has to be able to read the reply.
        request.headers_mut().remove(ACCEPT_ENCODING);
        let (mut head, body) = self.forward(request).await?.into_parts();
        if call.verb == Verb::Watch {
            return Some(Response::from_parts(head, body));
        }
        let mut body: Value = serde_json::from_slice(&body.collect().await.ok()?.to_bytes()).unwrap_or_default();
        habit.on_reply(&call.path, &mut body);
        head.headers.remove(CONTENT_LENGTH);
        Some(Response::from_parts(head, body.to_string().into()))
    }

    fn record(&self, request: &Request<Bytes>) -> Call {
        let (path, verb) = (request.uri().path().to_owned(), Verb::of(request));
        let mut calls = self.calls.lock().unwrap();
        let repeat = calls.iter().filter(|call| call.path == path && call.verb == verb).count();
        let call = Call { path, verb, repeat };
        calls.push(call.clone());
        call
    }

    async fn forward(&self, request: Request<Bytes>) -> Option<Response<Body>> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(HOST);
        let url = format!("{}{}", self.server, head.uri.path_and_query()?);
        let request = self.client.request(head.method, url).headers(head.headers).body(body);
        request.send().await.ok().map(Response::from)
    }
}

impl Verb {
    fn of(request: &Request<Bytes>) -> Self {
        let query = request.uri().query().unwrap_or_default();
        let has = |name: &str| form_urlencoded::parse(query.as_bytes()).any(|(key, _)| key == name);
        match *request.method() {
            Method::GET if has("watch") => Self::Watch,
            Method::GET => Self::Read,
            _ if has("dryRun") => Self::DryRun,
            ref method => Self::Write(method.to_string()),
        }
    }
}

fn reply(code: u16, body: impl Into<Body>) -> Response<Body> {
    let mut response = Response::builder().status(code).header(CONTENT_TYPE, "application/json");
    if code == StatusCode::TOO_MANY_REQUESTS {
        response = response.header(RETRY_AFTER, "1");
    }
    response.body(body.into()).unwrap()
}

fn failure(code: u16) -> Value {
    let reason = match code {
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "injected fault",
    })
}
