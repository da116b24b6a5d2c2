//! Writes with nothing around them: no parsing, discovery, checks, order or waiting.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use itertools::Itertools;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, RequestBuilder};
use serde_json::Value;

use crate::client::text;
use crate::rig::{Rig, Site};

/// As many streams as the API server allows on one connection.
const CONCURRENCY: usize = 100;

#[derive(Clone, Copy)]
pub enum Write {
    Apply,
    Delete,
}

/// Sends one request for each object over a new connection, and returns how long that took.
pub fn send(rig: &Rig, site: &Site<'_>, round_trip: u64, write: Write, objects: &[Value]) -> Duration {
    let authority = Certificate::from_pem(rig.plane.authority().pem().as_bytes()).expect("the PEM is valid");
    let http = reqwest::Client::builder()
        .tls_certs_only([authority])
        .no_proxy()
        .http2_prior_knowledge()
        .build()
        .expect("the client's settings are valid");
    let request = |object: &Value| -> RequestBuilder {
        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        let path = site.kube.path(&kind, text(&object["metadata"]["name"]));
        let url = format!("{}{path}", rig.url(round_trip));
        let request = match write {
            Write::Apply => {
                http.patch(url + "?fieldManager=bare").header(CONTENT_TYPE, "application/apply-patch+yaml").json(object)
            }
            Write::Delete => http.delete(url),
        };
        request.bearer_auth(&rig.plane.admin().token)
    };
    let requests = objects.iter().map(request).collect_vec();

    rig.settle();
    let start = Instant::now();
    rig.runtime.block_on(stream::iter(requests).for_each_concurrent(CONCURRENCY, async |request| {
        let reply = request.send().await.and_then(reqwest::Response::error_for_status);
        reply.expect("the write succeeds").bytes().await.expect("the reply is whole");
    }));
    start.elapsed()
}
