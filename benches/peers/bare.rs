//! Writes down the requests of a floor, and times them.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs};

use itertools::Itertools;
use reqwest::Method;
use reqwest::header::ACCEPT;
use serde_json::Value;

use crate::client::{items, text};
use crate::rig::{Rig, Site};
use crate::script::{self, Call, METADATA, Round, Script};
use crate::slow_link::{LOOPBACK, Link};

const JSON: &str = "application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const DISCOVERY_ROOTS: [&str; 2] = ["/api", "/apis"];
/// On all that is applied, so that a list finds no more than that.
const LABEL: &str = "bare";

pub struct Bare<'a> {
    rig: &'a Rig,
    site: &'a Site<'a>,
    link: Link,
}

impl<'a> Bare<'a> {
    pub fn new(rig: &'a Rig, site: &'a Site<'a>, link: Link) -> Self {
        Self { rig, site, link }
    }

    /// The requests alone.
    pub fn time(&self, rounds: Vec<Round>) -> Duration {
        let script = self.script(rounds);
        let client = script.client();
        self.rig.settle();
        let start = Instant::now();
        self.rig.runtime.block_on(script.play(&client));
        start.elapsed()
    }

    /// A process of their own, which also parses the manifest and scans what it reads.
    pub fn time_as_client(&self, rounds: Vec<Round>, manifest: Option<PathBuf>) -> Duration {
        let (script, file) = (Script { manifest, scans: true, ..self.script(rounds) }, "script.json");
        let json = serde_json::to_vec(&script).expect("a script is JSON");
        fs::write(self.rig.plane.folder().join(file), json).expect("the folder is writable");
        let program = env::current_exe().expect("the benchmark's own path");
        self.site.measure_program(&program, self.link, &[script::FLAG, file], 0).time
    }

    fn script(&self, rounds: Vec<Round>) -> Script {
        let [url, direct_url] = [self.link, LOOPBACK].map(|link| self.rig.url(link).to_owned());
        let (authority, token) = (self.rig.plane.authority().pem(), self.rig.plane.admin().token.clone());
        Script { url, direct_url, authority: authority.to_owned(), token, rounds, manifest: None, scans: false }
    }

    pub fn get(&self, objects: &[Value]) -> Round {
        objects.iter().map(|object| Call::Get(self.path(object), JSON.into())).collect()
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
            Call::Apply(format!("{path}?fieldManager=bare&fieldValidation=Ignore{parameters}"), object.to_string())
        };
        objects.iter().map(apply).collect()
    }

    /// Of these apps' objects, only a CRD outlives the reply to its deletion.
    pub fn delete(&self, objects: &[Value]) -> Round {
        let crds = objects.iter().filter(|object| object["kind"] == "CustomResourceDefinition");
        Round {
            awaited: self.collections(crds),
            ..objects.iter().map(|object| Call::Delete(self.path(object))).collect()
        }
    }

    pub fn await_no_pods(&self) -> Round {
        Round { awaited: vec![self.site.kube.expand("/api/v1/namespaces/$NS/pods?limit=1")], ..Round::default() }
    }

    /// Each kind of these objects, which is the least that tells whether any of them has changed.
    pub fn list(&self, objects: &[Value]) -> Round {
        self.collections(objects.iter()).into_iter().map(|path| Call::Get(path, JSON.into())).collect()
    }

    pub fn discover(&self) -> Round {
        DISCOVERY_ROOTS.into_iter().map(|root| Call::Get(root.into(), DISCOVERY.into())).collect()
    }

    /// The metadata of every kind in the namespace, which is the least that finds what a delete takes along.
    pub fn search(&self) -> Round {
        let mut paths = Vec::new();
        for root in DISCOVERY_ROOTS {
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
        paths.into_iter().map(|path| Call::Get(path, METADATA.into())).collect()
    }

    fn collections<'v>(&self, objects: impl Iterator<Item = &'v Value>) -> Vec<String> {
        let collection = |object| Some(format!("{}?labelSelector={LABEL}", self.path(object).rsplit_once('/')?.0));
        objects.filter_map(collection).unique().collect()
    }

    fn path(&self, object: &Value) -> String {
        let kind = format!("{}/{}", text(&object["apiVersion"]), text(&object["kind"]));
        self.site.kube.path(&kind, text(&object["metadata"]["name"]))
    }
}
