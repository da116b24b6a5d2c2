//! The control plane, and measured runs of a tool against it.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, mem, thread};

use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::app::App;
use crate::client::{Client, eventually};
use crate::control_plane::{self, ControlPlane};
use crate::options::Options;
use crate::report::Sample;
use crate::slow_link::{LOOPBACK, Link, REMOTE, VPN};
use crate::stopwatch::{self, Reading};
use crate::tool::{Operation, Tool};

/// After this long, appctl notes a deploy without changes in the record, which costs it a write.
const RESTAMP: Duration = Duration::from_secs(2);
/// How long the cluster must go without a write to count as idle.
const QUIET: Duration = Duration::from_millis(100);

pub struct Rig {
    pub options: Options,
    pub runtime: Runtime,
    pub plane: ControlPlane,
    client: Client,
    /// The server's URL over each link, and the bytes that all of them have carried.
    urls: HashMap<Link, String>,
    link_bytes: Arc<AtomicUsize>,
    namespaces_made: Cell<usize>,
}

/// A namespace of its own, so that no run finds what another has left.
pub struct Site<'a> {
    rig: &'a Rig,
    namespace: String,
    pub kube: Client,
}

impl Rig {
    pub fn start(mut options: Options) -> io::Result<Self> {
        options.tools.retain(|tool| !tool.is_kapp() || Command::new("kapp").arg("version").output().is_ok());
        let plane = ControlPlane::start(control_plane::Options { audit: true })?;
        let (runtime, link_bytes) = (Runtime::new()?, Arc::default());
        let mut urls = HashMap::from([(LOOPBACK, plane.url())]);
        for &link in options.round_trips.iter().chain(&[REMOTE, VPN]).unique().filter(|&&link| link != LOOPBACK) {
            let address = runtime.block_on(link.start((Ipv4Addr::LOCALHOST, plane.port()).into(), &link_bytes))?;
            urls.insert(link, format!("https://{address}"));
        }
        let client = Client::new(&plane);
        let rig = Self { options, runtime, plane, client, urls, link_bytes, namespaces_made: Cell::new(0) };
        rig.warm_caches();
        Ok(rig)
    }

    /// kubectl and Helm keep what they learn about each URL in files, as they would for a user.
    fn warm_caches(&self) {
        let site = self.site();
        for &link in self.urls.keys() {
            site.measure(Tool::Kubectl, link, &["api-resources"]);
        }
    }

    pub fn versions(&self) -> Vec<String> {
        let site = self.site();
        let version = |&tool: &Tool| {
            let output = site.aim(&mut Command::new(self.program(tool)), LOOPBACK).arg("version").output();
            let output = output.expect("the tool starts").stdout;
            format!("{}: {}", tool.name(), String::from_utf8_lossy(&output).lines().next().unwrap_or_default())
        };
        self.options.tools.iter().filter(|tool| **tool != Tool::TunedKapp).map(version).collect()
    }

    pub fn url(&self, link: Link) -> &str {
        &self.urls[&link]
    }

    pub fn site(&self) -> Site<'_> {
        let namespace = format!("bench-{}", self.namespaces_made.replace(self.namespaces_made.get() + 1));
        self.client.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
        let kube = self.client.in_namespace(&namespace);
        eventually("Pods can be made", || kube.exists("ServiceAccount", "default"));
        Site { rig: self, namespace, kube }
    }

    /// Takes `app` from its first deploy to its delete, and measures the `wanted` operations.
    pub fn life(&self, tool: Tool, app: &App, link: Link, wanted: &[Operation]) -> Vec<(Operation, Sample)> {
        let site = self.site();
        let mut samples = Vec::new();
        for operation in Operation::ALL {
            if wanted.contains(&operation) {
                if (tool, operation) == (Tool::Appctl, Operation::NoChange) {
                    thread::sleep(RESTAMP);
                }
                samples.extend(site.perform(tool, operation, app, link).map(|sample| (operation, sample)));
            } else if operation == Operation::Deploy {
                site.perform(tool, operation, app, LOOPBACK);
            } else if operation == Operation::Delete {
                site.remove(tool, app);
            }
        }
        samples
    }

    /// appctl's median for each of the `wanted` operations.
    pub fn medians(&self, app: &App, link: Link, wanted: &[Operation], runs: u16) -> HashMap<Operation, Sample> {
        let samples = (0..runs).flat_map(|_| self.life(Tool::Appctl, app, link, wanted)).into_group_map();
        samples.into_iter().map(|(operation, samples)| (operation, Sample::median(&samples))).collect()
    }

    /// Waits until the controllers and the server have finished, so that no run pays for the one before it.
    pub fn settle(&self) {
        let mut last = Value::Null;
        eventually("the cluster is idle", || {
            let busy_before = busy_time();
            thread::sleep(QUIET);
            let is_calm = busy_time().saturating_sub(busy_before) < QUIET / 2;
            let reply = self.client.request(Method::GET, "/api/v1/namespaces?limit=1").send();
            let list: Value = reply.and_then(|reply| reply.json()).expect("the API server answers");
            mem::replace(&mut last, list["metadata"]["resourceVersion"].clone()) == last && is_calm
        });
    }

    pub fn program(&self, tool: Tool) -> PathBuf {
        match tool {
            Tool::Appctl => std::path::absolute(&self.options.appctl).expect("the path is not empty"),
            Tool::Kapp | Tool::TunedKapp => "kapp".into(),
            Tool::Kubectl | Tool::Helm => {
                control_plane::program(&tool.name().to_lowercase()).unwrap_or_else(|error| panic!("{error}"))
            }
        }
    }

    /// Counts the lines that `action` adds to the audit log, which grows too large to parse each time.
    fn count_requests<T>(&self, action: impl FnOnce() -> T) -> io::Result<(T, usize)> {
        let path = self.plane.folder().join("audit.log");
        let mut log = File::open(path)?;
        log.seek(SeekFrom::End(0))?;
        let result = action();
        Ok((result, BufReader::new(log).lines().count()))
    }
}

impl Site<'_> {
    /// `None` if the tool has no such operation.
    pub fn perform(&self, tool: Tool, operation: Operation, app: &App, link: Link) -> Option<Sample> {
        Some(self.run(tool, tool.command(operation)?, app, link))
    }

    /// Clears the app away in the tool's quickest way.
    pub fn remove(&self, tool: Tool, app: &App) {
        match tool {
            Tool::Kubectl => self.run(tool, "delete --wait=false --ignore-not-found -f FILE", app, LOOPBACK),
            Tool::Helm => self.run(tool, "uninstall app --ignore-not-found", app, LOOPBACK),
            _ => self.run(Tool::Appctl, "delete -a app -y", app, LOOPBACK),
        };
    }

    /// `command` is as [`Tool::command`] has it.
    pub fn run(&self, tool: Tool, command: &str, app: &App, link: Link) -> Sample {
        self.measure(tool, link, &app.expand(&format!("{command} {}", tool.tuning())))
    }

    pub fn measure(&self, tool: Tool, link: Link, arguments: &[impl AsRef<OsStr>]) -> Sample {
        // `kubectl diff` exits 1 when it has found a difference.
        let may_differ = tool == Tool::Kubectl && arguments[0].as_ref() == "diff";
        self.measure_program(&self.rig.program(tool), link, arguments, may_differ.into())
    }

    pub fn measure_program(
        &self,
        program: &Path,
        link: Link,
        arguments: &[impl AsRef<OsStr>],
        highest_code: i32,
    ) -> Sample {
        let mut command = stopwatch::command(program);
        self.aim(&mut command, link).args(arguments);
        self.rig.settle();
        self.rig.link_bytes.store(0, Ordering::Relaxed);
        let (output, requests) = self.rig.count_requests(|| command.output()).expect("the audit log is readable");
        let output = output.expect("the stopwatch starts");
        match serde_json::from_slice::<Reading>(&output.stdout) {
            Ok(Reading { exit_code: Some(code), time, peak_bytes }) if code <= highest_code => {
                Sample { time, requests, peak_bytes, link_bytes: self.rig.link_bytes.load(Ordering::Relaxed) }
            }
            _ => panic!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr)),
        }
    }

    pub fn kubeconfig(&self, link: Link) -> PathBuf {
        let plane = &self.rig.plane;
        let mut kubeconfig = plane.kubeconfig(plane.admin(), &self.namespace);
        kubeconfig["clusters"][0]["cluster"]["server"] = self.rig.url(link).into();
        let path = plane.folder().join(format!("{}-{}.kubeconfig", self.namespace, link.round_trip.as_millis()));
        fs::write(&path, kubeconfig.to_string()).expect("the folder is writable");
        path
    }

    /// Points `command` at this site, and clears any variable that could lead it to the user's own cluster.
    pub fn aim<'c>(&self, command: &'c mut Command, link: Link) -> &'c mut Command {
        let plane = &self.rig.plane;
        command
            .current_dir(plane.folder())
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", plane.folder())
            .env("KUBECONFIG", self.kubeconfig(link))
    }
}

/// The processor time that the machine has used, where Linux tells it. After a change to a CRD, the server
/// rebuilds its schemas without writing anything.
fn busy_time() -> Duration {
    let statistics = fs::read_to_string("/proc/stat").unwrap_or_default();
    let user_nice_and_system = statistics.split_whitespace().skip(1).take(3);
    Duration::from_millis(user_nice_and_system.filter_map(|ticks| ticks.parse::<u64>().ok()).sum::<u64>() * 10)
}
