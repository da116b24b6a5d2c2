//! appctl against its peers, for each round trip, app and operation.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use itertools::{Itertools, chain, iproduct};

use crate::app::App;
use crate::report::{Sample, ratio, row, seconds, table};
use crate::rig::Rig;
use crate::tool::{CONDITIONS, Operation, Tool};

/// A peer that takes this many times as long as the fastest cannot decide a ratio.
const FAR_SLOWER: f64 = 1.5;

/// A run this long is steady enough, and too dear, to repeat.
const LONG_RUN: Duration = Duration::from_secs(10);

/// The samples of one app at one round trip.
#[derive(Default)]
struct Race(HashMap<(Tool, Operation), Vec<Sample>>);

pub fn run(rig: &Rig) {
    let is_installed =
        |tool: &Tool| *tool != Tool::Kapp || Command::new(rig.program(*tool)).arg("version").output().is_ok();
    let tools = rig.options.tools.iter().copied().filter(is_installed).collect_vec();
    let apps = rig.options.apps.iter().map(|&choice| App::load(choice, &rig.options)).collect_vec();

    let names = tools.iter().map(|tool| tool.name()).collect_vec();
    let note = format!(
        "{CONDITIONS}\n\nSpeed-up is the fastest peer's time over appctl's. A time marked † is from one run, \
         as it was over {FAR_SLOWER} times the fastest peer's, or over {LONG_RUN:?}. Requests and peak memory are for {}.",
        names.join(" / "),
    );
    let columns = chain!(["Round trip", "App", "Operation"], names, ["Speed-up", "Requests", "Peak MB"]);
    table("Beside the peers", &note, columns);

    let mut speed_ups = Vec::new();
    for (&round_trip, app) in iproduct!(&rig.options.round_trips, &apps) {
        let race = Race::run(rig, &tools, app, round_trip);
        for operation in Operation::ALL {
            let labels = [format!("{round_trip} ms"), app.name.clone(), operation.to_string()];
            row(chain!(labels, race.cells(&tools, operation, rig.options.runs)));
            speed_ups.extend(race.rivals(operation).map(|(peer, ours)| peer.div_duration_f64(ours)));
        }
    }
    if let Some(lowest) = speed_ups.iter().copied().reduce(f64::min) {
        let mean_log = speed_ups.iter().map(|speed_up| speed_up.ln()).sum::<f64>() / speed_ups.len() as f64;
        println!("\nGeometric mean of the speed-ups: **{:.2}x**. Lowest: {lowest:.2}x.", mean_log.exp());
    }
}

impl Race {
    /// The tools take turns, so that a slow spell of the machine hits them alike.
    fn run(rig: &Rig, tools: &[Tool], app: &App, round_trip: u64) -> Self {
        let mut race = Self::default();
        for (run, &tool) in iproduct!(0..rig.options.runs, tools) {
            let wanted = Operation::ALL
                .into_iter()
                .filter(|&operation| run == 0 || race.is_worth_repeating(tool, operation))
                .collect_vec();
            if wanted.is_empty() {
                continue;
            }
            for (operation, sample) in rig.life(tool, app, round_trip, &wanted) {
                race.0.entry((tool, operation)).or_default().push(sample);
            }
        }
        race
    }

    fn is_worth_repeating(&self, tool: Tool, operation: Operation) -> bool {
        let close_to_fastest = (self.median(tool, operation).zip(self.fastest_peer(operation)))
            .is_some_and(|(own, fastest)| own.time < LONG_RUN.min(fastest.mul_f64(FAR_SLOWER)));
        tool == Tool::Appctl || close_to_fastest
    }

    fn median(&self, tool: Tool, operation: Operation) -> Option<Sample> {
        self.0.get(&(tool, operation)).map(|samples| Sample::median(samples))
    }

    fn fastest_peer(&self, operation: Operation) -> Option<Duration> {
        let peers = [Tool::Kubectl, Tool::Helm, Tool::Kapp];
        peers.into_iter().filter_map(|peer| Some(self.median(peer, operation)?.time)).min()
    }

    /// The fastest peer's time, and appctl's.
    fn rivals(&self, operation: Operation) -> Option<(Duration, Duration)> {
        Some((self.fastest_peer(operation)?, self.median(Tool::Appctl, operation)?.time))
    }

    fn cells(&self, tools: &[Tool], operation: Operation, runs: u16) -> Vec<String> {
        let or_dash = |cell: Option<String>| cell.unwrap_or_else(|| "-".to_owned());
        let time = |&tool: &Tool| {
            let samples = self.0.get(&(tool, operation))?;
            let mark = if samples.len() == 1 && runs > 1 { " †" } else { "" };
            Some(seconds(Sample::median(samples).time) + mark)
        };
        let of_each_tool = |show: fn(Sample) -> String| {
            tools.iter().map(|&tool| or_dash(self.median(tool, operation).map(show))).join(" / ")
        };
        let summary = [
            or_dash(self.rivals(operation).map(|(peer, ours)| ratio(peer, ours))),
            of_each_tool(|sample| sample.requests.to_string()),
            of_each_tool(Sample::megabytes),
        ];
        tools.iter().map(time).map(or_dash).chain(summary).collect()
    }
}
