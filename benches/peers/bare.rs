//! Requests with nothing around them: no parsing, discovery, checks, order or record.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use itertools::Itertools;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Certificate, Method, RequestBuilder};
use serde_json::Value;

use crate::client::{items, text};
use crate::rig::{Rig, Site};
use crate::slow_link::Link;

/// As many streams as the API server allows on one connection.
const CONCURRENCY: usize = 100;
/// Reading a large CRD is work for the server too, so it is not done often.
const CRD_POLL: Duration = Duration::from_millis(100);
const POD_POLL: Duration = Duration::from_millis(10);
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[derive(Clone, Copy)]
pub enum Write {
    DryRun,
    Apply,
    Delete,
}

/// One connection, which opens with its first request.
pub struct Bare<'a> {
    rig: &'a Rig,
    site: &'a Site<'a>,
    link: Link,
    http: reqwest::Client,
}

impl<'a> Bare<'a> {
    pub fn new(rig: &'a Rig, site: &'a Site<'a>, link: Link) -> Self {
        let authority = Certificate::from_pem(rig.plane.authority().pem().as_bytes()).expect("the PEM is valid");
        let http = reqwest::Client::builder().tls_certs_only([authority]).no_proxy().http2_prior_knowledge().build();
        Self { rig, site, link, http: http.expect("the client's settings are valid") }
    }

    /// Sends one request for each object, and returns how long that took.
    pub fn write(&self, write: Write, objects: &[Value]) -> Duration {
        let request = |object: &Value| {
            let path = self.path(object);
            let apply = |path: String| {
                self.request(Method::PATCH, &path).header(CONTENT_TYPE, "application/apply-patch+yaml").json(object)
            };
            match write {
                Write::DryRun => apply(path + "?fieldManager=bare&dryRun=All"),
                Write::Apply => apply(path + "?fieldManager=bare"),
                Write::Delete => self.request(Method::DELETE, &path),
            }
        };
        let start = self.send(objects.iter().map(request).collect());
        if matches!(write, Write::Delete) {
            // Of these apps' objects, only a CRD outlives the reply to its deletion.
            for crd in objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition") {
                while self.site.kube.exists("CustomResourceDefinition", text(&crd["metadata"]["name"])) {
                    std::thread::sleep(CRD_POLL);
                }
            }
        }
        start.elapsed()
    }

    /// Lists the metadata of every kind in the namespace, which is the least that finds what a delete takes along.
    pub fn search(&self) -> Duration {
        let mut paths = Vec::new();
        for root in ["/api", "/apis"] {
            let reply = self.site.kube.request(Method::GET, root).header(ACCEPT, DISCOVERY).send();
            let groups: Value = reply.and_then(|reply| reply.json()).expect("the server has aggregated discovery");
            for group in items(&groups["items"]) {
                let version = &group["versions"][0];
                let base = [root, group["metadata"]["name"].as_str().unwrap_or_default(), text(&version["version"])]
                    .join("/")
                    .replace("//", "/");
                let is_searched = |resource: &&Value| {
                    resource["scope"] == "Namespaced"
                        && resource["resource"] != "events"
                        && items(&resource["verbs"]).contains(&"list".into())
                };
                let plurals =
                    items(&version["resources"]).iter().filter(is_searched).map(|resource| text(&resource["resource"]));
                paths.extend(plurals.map(|plural| self.site.kube.expand(&format!("{base}/namespaces/$NS/{plural}"))));
            }
        }
        self.send(paths.iter().map(|path| self.request(Method::GET, path).header(ACCEPT, METADATA)).collect_vec())
            .elapsed()
    }

    /// Lists each kind of these objects, which is the least that tells whether any of them has changed.
    pub fn list(&self, objects: &[Value]) -> Duration {
        let paths = objects.iter().filter_map(|object| Some(self.path(object).rsplit_once('/')?.0.to_owned())).unique();
        self.send(paths.map(|path| self.request(Method::GET, &path)).collect()).elapsed()
    }

    /// How long it takes from now until the garbage collector has removed the Pods. It looks without the link's delay.
    pub fn await_no_pods(&self) -> Duration {
        let (start, path) = (Instant::now(), self.site.kube.expand("/api/v1/namespaces/$NS/pods?limit=1"));
        let list = || self.site.kube.request(Method::GET, &path).header(ACCEPT, METADATA).send()?.json::<Value>();
        while !items(&list().expect("the API server answers")["items"]).is_empty() {
            std::thread::sleep(POD_POLL);
        }
        start.elapsed()
    }

    fn path(&self, object: &Value) -> String {
        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        self.site.kube.path(&kind, text(&object["metadata"]["name"]))
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}{path}", self.rig.url(self.link)))
            .bearer_auth(&self.rig.plane.admin().token)
    }

    /// Returns when it began, once all have been answered.
    fn send(&self, requests: Vec<RequestBuilder>) -> Instant {
        self.rig.settle();
        let start = Instant::now();
        self.rig.runtime.block_on(stream::iter(requests).for_each_concurrent(CONCURRENCY, async |request| {
            let reply = request.send().await.and_then(reqwest::Response::error_for_status);
            reply.expect("the request succeeds").bytes().await.expect("the reply is whole");
        }));
        start
    }
}
