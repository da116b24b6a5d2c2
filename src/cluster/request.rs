//! One request: its address, its place in the queue, its deadline and its retries.

use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{AsyncBufReadExt, Stream, StreamExt, TryStreamExt};
use http::header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER, USER_AGENT, WARNING};
use http::{HeaderMap, Method, Request, Response};
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::connections::Lane;
use super::reasons::chain;
use super::transport::Login;
use super::{Cluster, Lease, Retry};
use crate::object::{ApiError, ApiErrorKind, Decoded, Object, Reason, Resource};
use crate::setting::REQUEST_TIMEOUT;
use crate::web;

/// How often a read is tried before its error is believed. Writes are retried by the runner.
const READ_ATTEMPTS: usize = 4;
/// How long an optional request waits for its reply, and for how long it is sent again while the server throttles.
const OPTIONAL_TIMEOUT: Duration = Duration::from_secs(7);
const OPTIONAL_THROTTLING: Duration = Duration::from_secs(6);
/// The longest pause between two tries of it. One that has taken longer than this is not tried again after an outage.
const OPTIONAL_PAUSE: Duration = Duration::from_secs(2);
/// How often a request is sent again that the server has turned away unread, as it does when it retires a connection.
const RESENDS: usize = 10;
/// A reply of this size is decoded on another thread.
const LARGE_REPLY: usize = 64 << 10;
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

/// A finished request. It never holds a body.
#[derive(Debug)]
#[non_exhaustive]
pub struct RequestTrace<'a> {
    /// The HTTP method.
    pub method: &'a str,
    /// The path and query.
    pub path: &'a str,
    /// `None` if no reply came.
    pub status: Option<u16>,
    /// Until the reply's headers came.
    pub elapsed: Duration,
}

#[derive(Clone)]
pub(super) struct Call {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Bytes)>,
    /// It changes nothing, so it can simply be sent again.
    pub is_read: bool,
    /// It does not queue behind other requests.
    pub is_urgent: bool,
    /// The caller can do without the reply, and does not wait long for it.
    pub is_optional: bool,
}

impl Call {
    pub fn get(path: String) -> Self {
        let (method, accept) = (Method::GET, "application/json");
        Self { method, path, accept, body: None, is_read: true, is_urgent: false, is_optional: false }
    }

    pub fn write(method: Method, path: String, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { method, body: Some((content_type, body.into())), is_read: false, ..Self::get(path) }
    }
}

/// The path of a collection, or of one object in it. Empty parts and parameters are left out.
pub(super) fn path(resource: &Resource, namespace: &str, tail: &[&str], parameters: &[(&str, &str)]) -> String {
    let group: &[&str] = if resource.kind.group.is_empty() { &["api"] } else { &["apis", &resource.kind.group] };
    let scope: &[&str] = if resource.namespaced && !namespace.is_empty() { &["namespaces", namespace] } else { &[] };
    let segments = [group, &[&resource.version], scope, &[&resource.plural], tail].concat();
    let mut path: String =
        segments.iter().map(|segment| format!("/{}", utf8_percent_encode(segment, PATH_SEGMENT))).collect();
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()))
        .finish();
    if !query.is_empty() {
        path.extend(["?", &query]);
    }
    path
}

/// Most replies to writes are never looked at, so it is decoded on demand.
#[derive(Clone)]
pub(crate) struct Reply {
    pub body: Bytes,
    pub warnings: Vec<String>,
}

impl Reply {
    pub async fn object(self) -> Result<Object, ApiError> {
        let object = self.decode::<Decoded>().await?.into_object();
        if object.name().is_empty() { Err(ApiError::garbled()) } else { Ok(object.into_live()) }
    }

    pub async fn decode<T: DeserializeOwned + Send + 'static>(self) -> Result<T, ApiError> {
        let is_large = self.body.len() > LARGE_REPLY;
        let decode = move || serde_json::from_slice(&self.body).map_err(|_| ApiError::garbled());
        if is_large {
            tokio::task::spawn_blocking(decode).await.unwrap_or_else(|_| Err(ApiError::garbled()))
        } else {
            decode()
        }
    }
}

impl Cluster {
    /// Sends the request. It is sent again while the server throttles, and a read also after a transient failure.
    ///
    /// Boxed, or every future that joins some requests would hold a copy of this one for each.
    pub(super) fn call(&self, call: Call) -> BoxFuture<'_, Result<Reply, ApiError>> {
        Box::pin(self.call_with_retries(call))
    }

    async fn call_with_retries(&self, call: Call) -> Result<Reply, ApiError> {
        let (call, limit) =
            (&call, if call.is_optional { OPTIONAL_THROTTLING } else { self.0.options.request_timeout });
        let is_throttled = |error: &ApiError| error.is(ApiErrorKind::Throttled);
        let started = Instant::now();
        let is_outage = |error: &ApiError| {
            error.is_transient()
                && matches!(error.kind, ApiErrorKind::Unavailable | ApiErrorKind::Unreachable)
                && (!call.is_optional || started.elapsed() < OPTIONAL_PAUSE)
        };
        let outage = Retry::within(Duration::MAX).attempts(if call.is_read { READ_ATTEMPTS } else { 1 });
        outage.run(|| Retry::within(limit).run(|| self.attempt(call), is_throttled), is_outage).await
    }

    async fn attempt(&self, call: &Call) -> Result<Reply, ApiError> {
        let _slot =
            if call.is_urgent { None } else { self.0.traffic.await_turn(&call.path, self.0.options.rate_limit).await };
        let outcome = self.logged_in(call, |login| async move {
            let (head, body) = self.exchange(&login, call, Lane::Requests).await?.into_parts();
            let body = body.collect().await.map_err(|error| self.unreachable(&chain(&error)))?.to_bytes();
            Ok(Reply { body, warnings: warnings(&head.headers) })
        });
        outcome.await.inspect_err(|error| {
            if let (ApiErrorKind::Throttled, Some(pause)) = (error.kind, error.retry_after) {
                let longest = if call.is_optional { OPTIONAL_PAUSE } else { self.0.options.request_timeout };
                self.0.traffic.pause_for(&call.path, pause.min(longest));
            }
        })
    }

    /// Does `work` within the request timeout, which the renewal of a credential does not count towards.
    async fn logged_in<T, F>(&self, call: &Call, work: impl Fn(Arc<Login>) -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        let (limit, mut may_repeat, mut resends) = (self.0.options.request_timeout, true, 0..RESENDS);
        let is_brief = call.is_optional && OPTIONAL_TIMEOUT < limit;
        loop {
            let login = self.0.transport.login().await;
            let login = login.map_err(|error| ApiError::new(ApiErrorKind::LoginFailed, error.to_string()))?;
            if !call.is_read && !call.is_urgent {
                Lease::await_valid().await;
            }
            match timeout(if is_brief { OPTIONAL_TIMEOUT } else { limit }, work(Arc::clone(&login))).await {
                Err(_) if is_brief => return Err(ApiError::silent(OPTIONAL_TIMEOUT)),
                Ok(Err(error)) if error.has(Reason::Unread) && resends.next().is_some() => {}
                Err(_) => return Err(self.unreachable(&format!("timed out after {limit:?} ({REQUEST_TIMEOUT})"))),
                // The server has not acted on a request that it refuses this way.
                Ok(Err(error)) if error.is(ApiErrorKind::Unauthorized) && may_repeat && login.has_lapsed() => {
                    may_repeat = false
                }
                Ok(outcome) => return outcome,
            }
        }
    }

    /// Whether the credential expires so soon that the next requests may have to wait for a login.
    pub(crate) fn is_login_due(&self) -> bool {
        self.0.transport.is_login_due()
    }

    /// Starts the handshake of the connection that watches will use.
    pub(crate) fn prepare_to_watch(&self) {
        self.0.transport.open(Lane::Streams(0));
    }

    /// Sends a request whose reply is a series of lines. Only the wait for its start is limited.
    pub(super) async fn lines(
        &self,
        call: &Call,
        lane: Lane,
    ) -> Result<impl Stream<Item = Vec<u8>> + Unpin + use<>, ApiError> {
        let body =
            self.logged_in(call, |login| async move { self.exchange(&login, call, lane).await }).await?.into_body();
        let reader = body.into_data_stream().map_err(std::io::Error::other).into_async_read();
        let lines = futures::stream::unfold(reader, |mut reader| async move {
            let mut line = Vec::new();
            reader.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0).then_some((line, reader))
        });
        Ok(lines.boxed())
    }

    async fn exchange(&self, login: &Login, call: &Call, lane: Lane) -> Result<Response<Body>, ApiError> {
        let mut request = Request::builder()
            .method(call.method.clone())
            .uri(&call.path)
            .extension(lane)
            .header(ACCEPT, call.accept)
            .header(USER_AGENT, web::USER_AGENT);
        if let Some((content_type, _)) = &call.body {
            request = request.header(CONTENT_TYPE, *content_type);
        }
        let body = call.body.as_ref().map_or_else(Body::empty, |(_, bytes)| bytes.clone().into());
        let request = request.body(body).map_err(|error| ApiError::new(ApiErrorKind::Invalid, error.to_string()))?;

        let started = Instant::now();
        let response = login.send(request).await.map_err(|error| ApiError::unsent(self.server(), &*error));
        if let Some(tracer) = &self.0.options.tracer {
            let status = response.as_ref().ok().map(|response| response.status().as_u16());
            let (method, elapsed) = (call.method.as_str(), started.elapsed());
            tracer(&RequestTrace { method, path: &call.path, status, elapsed });
        }
        let response = response?;
        if let Some(date) = header(response.headers(), &DATE)
            .and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok())
        {
            self.0.server_time.store(date.as_second(), Ordering::Relaxed);
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let retry_after = header(response.headers(), &RETRY_AFTER)
            .and_then(|seconds| seconds.parse::<u32>().ok())
            .map(|seconds| Duration::from_secs(seconds.into()));
        let (code, is_audited) = (response.status().as_u16(), response.headers().contains_key("audit-id"));
        let body = response.into_body().collect().await.map_or_default(|body| body.to_bytes());
        Err(ApiError { retry_after, is_audited, ..ApiError::from_reply(code, &body) })
    }

    fn unreachable(&self, cause: &str) -> ApiError {
        ApiError::unreachable(self.server(), cause)
    }

    /// How long ago `time` was by the server's own clock at its last reply, to the second.
    pub(crate) fn age_of(&self, time: Option<Timestamp>) -> Duration {
        let now = Timestamp::from_second(self.0.server_time.load(Ordering::Relaxed)).unwrap_or_default();
        time.and_then(|time| now.duration_since(time).try_into().ok()).unwrap_or_default()
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &http::HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The texts of headers such as `299 - "spec.foo is deprecated"`. A proxy may have joined several with commas.
fn warnings(headers: &HeaderMap) -> Vec<String> {
    static WARNING_VALUE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"299 \S+ ("(?:[^"\\]|\\.)*")"#).ok());
    let texts_in = |header: &str| -> Vec<String> {
        let found = WARNING_VALUE.iter().flat_map(|pattern| pattern.captures_iter(header));
        found.filter_map(|parts| serde_json::from_str(&parts[1]).ok()).collect()
    };
    headers.get_all(WARNING).iter().flat_map(|value| texts_in(&String::from_utf8_lossy(value.as_bytes()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_that_a_proxy_has_joined_are_read_one_by_one() {
        let joined = r#"299 - "a, \"b\"", 299 proxy "c" "Sat, 25 Aug 2012 23:34:45 GMT",110 - "stale""#;
        let headers = HeaderMap::from_iter([joined, r#"299 - "d""#].map(|value| (WARNING, value.parse().unwrap())));
        assert_eq!(warnings(&headers), [r#"a, "b""#, "c", "d"]);
    }
}
