//! The same operations through the library, on a connection that is already open.

use std::time::{Duration, Instant};

use appctl::manifest::{self, Source};
use appctl::{Cluster, ConnectOptions, DeleteOptions, DeployOptions, DiffOptions, Error, KubeconfigSource, RunOptions};
use itertools::Itertools;

use crate::app::{App, AppChoice, Version};
use crate::report::{median, row, seconds, table};
use crate::rig::Rig;
use crate::slow_link::LOOPBACK;

const CALLS: [&str; 7] = [
    "manifest::read",
    "plan_deploy, new app",
    "run",
    "plan_deploy, one change, with its diff",
    "inspect",
    "plan_delete",
    "run",
];

pub fn run(rig: &Rig) {
    let [small, large] = [AppChoice::Small, AppChoice::Mixed].map(|choice| App::load(choice, &rig.options));
    table("The library", "On loopback, in the order of the rows.", ["Call", &small.name, &large.name]);
    let lives = [&small, &large]
        .map(|app| (0..rig.options.runs).map(|_| life(rig, app).expect("each call succeeds")).collect_vec());
    for (index, call) in CALLS.iter().enumerate() {
        let times = lives.iter().map(|lives| seconds(median(lives.iter().map(|times| times[index]))));
        row([format!("`{call}`")].into_iter().chain(times));
    }
}

/// The time of each of [`CALLS`].
fn life(rig: &Rig, app: &App) -> Result<Vec<Duration>, Error> {
    let site = rig.site();
    let mut options = ConnectOptions::default();
    options.kubeconfig = KubeconfigSource::File(site.kubeconfig(LOOPBACK));
    let cluster = rig.runtime.block_on(Cluster::connect(options))?;
    let target = appctl::App::new(&cluster, "app", cluster.default_namespace())?;
    let read = async |version| manifest::read(&[Source::Path(app.manifest(version))]).await;
    let mut deploying = DeployOptions::default();
    deploying.changes.wait = false;
    let mut running = RunOptions::default();
    running.just_planned = true;

    let mut clock = Clock { rig, times: Vec::new() };
    let documents = clock.time(read(Version::First))?;
    let deploy = clock.time(target.plan_deploy(documents, &deploying))?;
    clock.time(deploy.run(&running))?;
    let documents = rig.runtime.block_on(read(Version::Changed))?;
    clock.time(async {
        let change = target.plan_deploy(documents, &deploying).await?;
        let plan = change.plan();
        Ok::<_, Error>(plan.changes.iter().map(|change| change.diff(&plan.rules, DiffOptions::default())).collect_vec())
    })?;
    clock.time(target.inspect(false))?;
    let delete = clock.time(target.plan_delete(&DeleteOptions::default()))?;
    clock.time(delete.run(&running))?;
    Ok(clock.times)
}

struct Clock<'a> {
    rig: &'a Rig,
    times: Vec<Duration>,
}

impl Clock<'_> {
    fn time<T>(&mut self, call: impl Future<Output = T>) -> T {
        self.rig.settle();
        let start = Instant::now();
        let result = self.rig.runtime.block_on(call);
        self.times.push(start.elapsed());
        result
    }
}
