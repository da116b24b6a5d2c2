//! Requests with nothing around them: no parsing, checks or order.

use std::ops::Add;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use itertools::Itertools;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Certificate, Method, RequestBuilder, StatusCode};
use serde_json::Value;

use crate::client::{items, text};
use crate::rig::{Rig, Site};
use crate::slow_link::Link;

/// As many streams as the API server allows on one connection.
const CONCURRENCY: usize = 100;
const POLL: Duration = Duration::from_millis(5);
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const DISCOVERY_ROOTS: [&str; 2] = ["/api", "/apis"];
/// On all that is applied, so that a list finds no more than that.
const LABEL: &str = "bare";

/// Requests that go at once.
#[derive(Default)]
pub struct Round {
    requests: Vec<RequestBuilder>,
    /// The paths of lists that have to be empty before the next round.
    awaited: Vec<String>,
}

impl FromIterator<RequestBuilder> for Round {
    fn from_iter<T: IntoIterator<Item = RequestBuilder>>(requests: T) -> Self {
        Self { requests: requests.into_iter().collect(), ..Self::default() }
    }
}

impl Add for Round {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.requests.extend(other.requests);
        self.awaited.extend(other.awaited);
        self
    }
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

    pub fn time(&self, rounds: Vec<Round>) -> Duration {
        self.rig.settle();
        let start = Instant::now();
        for Round { requests, awaited } in rounds {
            self.rig.runtime.block_on(stream::iter(requests).for_each_concurrent(CONCURRENCY, send));
            awaited.iter().for_each(|path| self.await_empty(path));
        }
        start.elapsed()
    }

    pub fn get(&self, objects: &[Value]) -> Round {
        objects.iter().map(|object| self.request(Method::GET, &self.path(object))).collect()
    }

    pub fn apply(&self, objects: &[Value]) -> Round {
        self.apply_with(objects, "")
    }

    pub fn dry_run(&self, objects: &[Value]) -> Round {
        self.apply_with(objects, "&dryRun=All")
    }

    fn apply_with(&self, objects: &[Value], parameters: &str) -> Round {
        let apply = |object: &Value| {
            let (path, mut object) = (self.path(object), object.clone());
            object["metadata"]["labels"][LABEL] = "".into();
            self.request(Method::PATCH, &format!("{path}?fieldManager=bare&fieldValidation=Ignore{parameters}"))
                .header(CONTENT_TYPE, "application/apply-patch+yaml")
                .json(&object)
        };
        objects.iter().map(apply).collect()
    }

    /// Of these apps' objects, only a CRD outlives the reply to its deletion.
    pub fn delete(&self, objects: &[Value]) -> Round {
        let crds = objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition");
        Round {
            awaited: self.collections(crds),
            ..objects.iter().map(|object| self.request(Method::DELETE, &self.path(object))).collect()
        }
    }

    pub fn await_no_pods(&self) -> Round {
        Round { awaited: vec![self.site.kube.expand("/api/v1/namespaces/$NS/pods?limit=1")], ..Round::default() }
    }

    /// Each kind of these objects, which is the least that tells whether any of them has changed.
    pub fn list(&self, objects: &[Value]) -> Round {
        self.collections(objects.iter()).iter().map(|path| self.request(Method::GET, path)).collect()
    }

    pub fn discover(&self) -> Round {
        DISCOVERY_ROOTS.iter().map(|root| self.request(Method::GET, root).header(ACCEPT, DISCOVERY)).collect()
    }

    /// The metadata of every kind in the namespace, which is the least that finds what a delete takes along.
    pub fn search(&self) -> Round {
        let mut paths = Vec::new();
        for root in DISCOVERY_ROOTS {
            for group in items(&self.read(root, DISCOVERY)["items"]) {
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
        paths.iter().map(|path| self.request(Method::GET, path).header(ACCEPT, METADATA)).collect()
    }

    /// It asks the server's cache, and without the link's delay, so that it costs about as little as a watch.
    fn await_empty(&self, path: &str) {
        while !items(&self.read(&format!("{path}&resourceVersion=0"), METADATA)["items"]).is_empty() {
            std::thread::sleep(POLL);
        }
    }

    fn read(&self, path: &str, accept: &str) -> Value {
        let reply = self.site.kube.request(Method::GET, path).header(ACCEPT, accept).send();
        reply.and_then(|reply| reply.error_for_status()?.json()).expect("the API server answers")
    }

    fn collections<'v>(&self, objects: impl Iterator<Item = &'v Value>) -> Vec<String> {
        let collection = |object| Some(format!("{}?labelSelector={LABEL}", self.path(object).rsplit_once('/')?.0));
        objects.filter_map(collection).unique().collect()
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
}

/// Only a read may find nothing, as that of a new app's record does.
async fn send(request: RequestBuilder) {
    let (client, request) = request.build_split();
    let request = request.expect("the request is valid");
    let is_read = request.method() == Method::GET;
    let reply = client.execute(request).await.expect("the API server answers");
    assert!(reply.status().is_success() || (is_read && reply.status() == StatusCode::NOT_FOUND), "{reply:?}");
    reply.bytes().await.expect("the reply is whole");
}
