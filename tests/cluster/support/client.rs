//! A small blocking Kubernetes client that shares no code with the product. It panics where a request fails.
//!
//! A *kind* is written `Deployment`, or in full as `apps/v1/Deployment`, which custom kinds need. In YAML, kinds
//! and names, `$NS` stands for the client's namespace.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use reqwest::blocking::RequestBuilder;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::control_plane::ControlPlane;

/// How long anything that should happen may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `holds` does.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

/// Polls until `look` finds something.
#[track_caller]
pub fn eventually_some<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(25));
    }
}

/// The content of a JSON string.
#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// The elements of a JSON array, or none if it is absent.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Where a kind is served.
#[derive(Clone)]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub listable: bool,
}

impl Resource {
    pub fn full_kind(&self) -> String {
        format!("{}/{}", self.api_version, self.kind)
    }

    fn path(&self, namespace: Option<&str>) -> String {
        let root = if self.api_version == "v1" { "api" } else { "apis" };
        let scope = namespace.filter(|_| self.namespaced).map_or_default(|name| format!("/namespaces/{name}"));
        format!("/{root}/{}{scope}/{}", self.api_version, self.plural)
    }
}

/// Has every right. Its field manager is `harness`.
#[derive(Clone)]
pub struct Client {
    http: reqwest::blocking::Client,
    url: String,
    namespace: String,
    known_kinds: Arc<Mutex<HashMap<String, Resource>>>,
}

impl Client {
    pub fn new(plane: &ControlPlane) -> Self {
        Self { http: plane.http_client(), url: plane.url(), namespace: "default".into(), known_kinds: Arc::default() }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..self.clone() }
    }

    /// Replaces `$NS` by this client's namespace.
    pub fn expand(&self, text: &str) -> String {
        text.replace("$NS", &self.namespace)
    }

    /// A request for any path, for what the other methods cannot do.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    /// The path of an object.
    #[track_caller]
    pub fn path(&self, kind: &str, name: &str) -> String {
        format!("{}/{}", self.resource(kind).path(Some(&self.namespace)), self.expand(name))
    }

    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        send_unless_absent(self.request(Method::GET, &self.path(kind, name)))
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        send(self.request(Method::GET, &self.path(kind, name)))
    }

    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        self.find(kind, name).is_some()
    }

    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> String {
        text(&self.get(kind, name)["metadata"]["uid"]).to_owned()
    }

    /// The objects of `kind` in this client's namespace.
    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        items(&send(self.request(Method::GET, &self.resource(kind).path(Some(&self.namespace))))["items"]).to_vec()
    }

    /// The sorted names of the objects of `kind` in this client's namespace.
    #[track_caller]
    pub fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).iter().map(|object| text(&object["metadata"]["name"]).to_owned()).collect()
    }

    /// `Kind namespace/name` for each object in the whole cluster that matches a label selector.
    pub fn labelled(&self, selector: &str) -> Vec<String> {
        let mut found = Vec::new();
        for resource in
            self.discover().iter().filter(|resource| resource.listable && resource.kind != "ComponentStatus")
        {
            let request = self.request(Method::GET, &resource.path(None)).query(&[("labelSelector", selector)]);
            // Another test may have removed its CRD since discovery.
            for object in items(&send_unless_absent(request).unwrap_or_default()["items"]) {
                let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
                found.push(format!("{} {namespace}/{}", resource.kind, text(&object["metadata"]["name"])));
            }
        }
        found
    }

    /// Creates each document of `yaml`, and returns the last as stored.
    #[track_caller]
    pub fn create(&self, yaml: impl ToString) -> Value {
        self.create_as("harness", yaml)
    }

    /// The same as a person would, with kubectl.
    #[track_caller]
    pub fn create_by_hand(&self, yaml: impl ToString) -> Value {
        self.create_as("kubectl-create", yaml)
    }

    /// Creates each document of `yaml` as the field manager `manager`, and returns the last as stored.
    #[track_caller]
    pub fn create_as(&self, manager: &str, yaml: impl ToString) -> Value {
        self.write_each(&yaml.to_string(), |collection, object| {
            self.request(Method::POST, &format!("{collection}?fieldManager={manager}")).json(object)
        })
    }

    /// Applies each document of `yaml` on the server side, with force, and returns the last as stored.
    #[track_caller]
    pub fn apply(&self, yaml: impl ToString) -> Value {
        self.write_each(&yaml.to_string(), |collection, object| {
            let path = format!("{collection}/{}?fieldManager=harness&force=true", text(&object["metadata"]["name"]));
            self.request(Method::PATCH, &path).header("Content-Type", "application/apply-patch+yaml").json(object)
        })
    }

    /// Sends a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.patch_as("harness", kind, name, patch)
    }

    /// Sends a JSON merge patch as the field manager `manager`.
    #[track_caller]
    pub fn patch_as(&self, manager: &str, kind: &str, name: &str, patch: Value) -> Value {
        self.merge(&format!("{}?fieldManager={manager}", self.path(kind, name)), &patch)
    }

    /// Merges `status` into the status subresource.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        self.merge(&format!("{}/status", self.path(kind, name)), &json!({"status": status}))
    }

    /// Asks for deletion with background propagation, and does not wait.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        send(self.request(Method::DELETE, &self.path(kind, name)).json(&json!({"propagationPolicy": "Background"})));
    }

    #[track_caller]
    fn merge(&self, path: &str, patch: &Value) -> Value {
        send(self.request(Method::PATCH, path).header("Content-Type", "application/merge-patch+json").json(patch))
    }

    #[track_caller]
    fn write_each(&self, yaml: &str, request: impl Fn(&str, &Value) -> RequestBuilder) -> Value {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&self.expand(yaml)).expect("the YAML is valid");
        let mut stored = Value::Null;
        for object in &objects {
            let resource = self.resource(&format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"])));
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
            stored = send(request(&resource.path(Some(namespace)), object));
        }
        stored
    }

    /// Waits until discovery offers `kind`.
    #[track_caller]
    pub fn await_served(&self, kind: &str) {
        self.resource(kind);
    }

    /// Waits for `kind` to be served, unless it has been seen before, so that a mistyped kind is never "absent".
    #[track_caller]
    fn resource(&self, kind: &str) -> Resource {
        let kind = &self.expand(kind);
        let known = || self.known_kinds.lock().expect("no thread panics with this lock");
        eventually_some(&format!("the kind {kind} is served"), || {
            if !known().contains_key(kind) {
                for resource in self.discover() {
                    known().entry(resource.kind.clone()).or_insert_with(|| resource.clone());
                    known().insert(resource.full_kind(), resource);
                }
            }
            known().get(kind).cloned()
        })
    }

    /// Every resource that is being served, in order of preference.
    fn discover(&self) -> Vec<Resource> {
        let aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let lists = ["/api", "/apis"].map(|root| send(self.request(Method::GET, root).header("Accept", aggregated)));
        let mut resources = Vec::new();
        for group in lists.iter().flat_map(|list| items(&list["items"])) {
            let prefix = group["metadata"]["name"].as_str().map_or_default(|name| format!("{name}/"));
            for version in items(&group["versions"]) {
                resources.extend(items(&version["resources"]).iter().map(|resource| Resource {
                    api_version: format!("{prefix}{}", text(&version["version"])),
                    kind: text(&resource["responseKind"]["kind"]).to_owned(),
                    plural: text(&resource["resource"]).to_owned(),
                    namespaced: resource["scope"] == "Namespaced",
                    listable: items(&resource["verbs"]).contains(&json!("list")),
                }));
            }
        }
        resources
    }
}

#[track_caller]
fn send(request: RequestBuilder) -> Value {
    match exchange(request) {
        Ok(body) => body,
        Err((_, failure)) => panic!("{failure}"),
    }
}

#[track_caller]
fn send_unless_absent(request: RequestBuilder) -> Option<Value> {
    match exchange(request) {
        Ok(body) => Some(body),
        Err((StatusCode::NOT_FOUND, _)) => None,
        Err((_, failure)) => panic!("{failure}"),
    }
}

#[track_caller]
fn exchange(request: RequestBuilder) -> Result<Value, (StatusCode, String)> {
    // The server answers 429 while it fills its cache of a new kind.
    let reply = eventually_some("the API server takes the request", || {
        let reply = request.try_clone().expect("the body is in memory").send().expect("the API server answers");
        (reply.status() != StatusCode::TOO_MANY_REQUESTS).then_some(reply)
    });
    let (status, url) = (reply.status(), reply.url().clone());
    if status.is_success() {
        return Ok(reply.json().expect("the reply is JSON"));
    }
    Err((status, format!("{url} gave {status}: {}", reply.text().unwrap_or_default())))
}
