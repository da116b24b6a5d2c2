//! The control plane, and measured runs of a tool against it.

use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;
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
use crate::slow_link;
use crate::stopwatch::{self, Reading};
use crate::tool::{Operation, Tool};

/// The round trip, in milliseconds, of going straight to the server.
pub const LOOPBACK: u64 = 0;

/// How long the cluster must go without a write to count as idle.
const QUIET: Duration = Duration::from_millis(100);

pub struct Rig {
    pub options: Options,
    pub runtime: Runtime,
    pub plane: ControlPlane,
    client: Client,
    /// The server's URL for each round trip.
    urls: HashMap<u64, String>,
    namespaces_made: Cell<usize>,
}

/// A namespace of its own, so that no run finds what another has left.
pub struct Site<'a> {
    rig: &'a Rig,
    namespace: String,
    pub kube: Client,
}

impl Rig {
    pub fn start(options: Options) -> io::Result<Self> {
        let plane = ControlPlane::start(control_plane::Options { audit: true })?;
        let runtime = Runtime::new()?;
        let mut urls = HashMap::from([(LOOPBACK, plane.url())]);
        for &round_trip in options.round_trips.iter().filter(|&&time| time != LOOPBACK) {
            let server = (Ipv4Addr::LOCALHOST, plane.port()).into();
            let link = runtime.block_on(slow_link::start(server, Duration::from_millis(round_trip)))?;
            urls.insert(round_trip, format!("https://{link}"));
        }
        let client = Client::new(&plane);
        let rig = Self { options, runtime, plane, client, urls, namespaces_made: Cell::new(0) };
        rig.warm_caches();
        Ok(rig)
    }

    /// kubectl and Helm keep what they learn about each URL in files, as they would for a user.
    fn warm_caches(&self) {
        let site = self.site();
        for &round_trip in self.urls.keys() {
            site.measure(Tool::Kubectl, round_trip, &["api-resources"], 0);
        }
    }

    pub fn url(&self, round_trip: u64) -> &str {
        &self.urls[&round_trip]
    }

    pub fn site(&self) -> Site<'_> {
        let namespace = format!("bench-{}", self.namespaces_made.replace(self.namespaces_made.get() + 1));
        self.client.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
        let kube = self.client.in_namespace(&namespace);
        eventually("Pods can be made", || kube.exists("ServiceAccount", "default"));
        Site { rig: self, namespace, kube }
    }

    /// Takes `app` from its first deploy to its delete, and measures the `wanted` operations.
    pub fn life(&self, tool: Tool, app: &App, round_trip: u64, wanted: &[Operation]) -> Vec<(Operation, Sample)> {
        let site = self.site();
        let mut samples = Vec::new();
        for operation in Operation::ALL {
            if wanted.contains(&operation) {
                samples.extend(site.perform(tool, operation, app, round_trip).map(|sample| (operation, sample)));
            } else if matches!(operation, Operation::Deploy | Operation::Delete) {
                site.perform(tool, operation, app, LOOPBACK);
            }
        }
        samples
    }

    /// appctl's median for each of the `wanted` operations.
    pub fn medians(&self, app: &App, round_trip: u64, wanted: &[Operation], runs: u16) -> HashMap<Operation, Sample> {
        let samples = (0..runs).flat_map(|_| self.life(Tool::Appctl, app, round_trip, wanted)).into_group_map();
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
            Tool::Kapp => tool.name().into(),
            Tool::Kubectl | Tool::Helm => control_plane::program(tool.name()).unwrap_or_else(|error| panic!("{error}")),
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
    pub fn perform(&self, tool: Tool, operation: Operation, app: &App, round_trip: u64) -> Option<Sample> {
        let arguments = tool.arguments(operation, app)?;
        Some(self.measure(tool, round_trip, &arguments, tool.exit_code(operation)))
    }

    pub fn measure(&self, tool: Tool, round_trip: u64, arguments: &[impl AsRef<OsStr>], exit_code: i32) -> Sample {
        let mut command = stopwatch::command(self.rig.program(tool));
        self.aim(&mut command, round_trip).args(arguments);
        self.rig.settle();
        let (output, requests) = self.rig.count_requests(|| command.output()).expect("the audit log is readable");
        let output = output.expect("the stopwatch starts");
        match serde_json::from_slice::<Reading>(&output.stdout) {
            Ok(Reading { exit_code: code, time, peak_bytes }) if code == Some(exit_code) => {
                Sample { time, requests, peak_bytes }
            }
            _ => panic!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr)),
        }
    }

    pub fn kubeconfig(&self, round_trip: u64) -> PathBuf {
        let plane = &self.rig.plane;
        let mut kubeconfig = plane.kubeconfig(plane.admin(), &self.namespace);
        kubeconfig["clusters"][0]["cluster"]["server"] = self.rig.url(round_trip).into();
        let path = plane.folder().join(format!("{}-{round_trip}.kubeconfig", self.namespace));
        fs::write(&path, kubeconfig.to_string()).expect("the folder is writable");
        path
    }

    /// Points `command` at this site, and clears any variable that could lead it to the user's own cluster.
    pub fn aim<'c>(&self, command: &'c mut Command, round_trip: u64) -> &'c mut Command {
        let plane = &self.rig.plane;
        command
            .current_dir(plane.folder())
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", plane.folder())
            .env("KUBECONFIG", self.kubeconfig(round_trip))
    }
}

/// The processor time that the machine has used, where Linux tells it. After a change to a CRD, the server
/// rebuilds its schemas without writing anything.
fn busy_time() -> Duration {
    let statistics = fs::read_to_string("/proc/stat").unwrap_or_default();
    let user_nice_and_system = statistics.split_whitespace().skip(1).take(3);
    Duration::from_millis(user_nice_and_system.filter_map(|ticks| ticks.parse::<u64>().ok()).sum::<u64>() * 10)
}
