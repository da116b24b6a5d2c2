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

/// Reading a large CRD is work for the server too, so it is not done often.
const CRD_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Write {
    DryRun,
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
        let apply = |url: String| http.patch(url).header(CONTENT_TYPE, "application/apply-patch+yaml").json(object);
        let request = match write {
            Write::DryRun => apply(url + "?fieldManager=bare&dryRun=All"),
            Write::Apply => apply(url + "?fieldManager=bare"),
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
    if matches!(write, Write::Delete) {
        // Of these apps' objects, only a CRD outlives the reply to its deletion.
        for crd in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
            while site.kube.exists("CustomResourceDefinition", text(&crd["metadata"]["name"])) {
                std::thread::sleep(CRD_POLL);
            }
        }
    }
    start.elapsed()
}
