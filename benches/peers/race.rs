//! The samples of every tool for one app over one link.

use std::collections::HashMap;

use itertools::{Itertools, iproduct};

use crate::app::App;
use crate::report::{Sample, seconds};
use crate::rig::Rig;
use crate::slow_link::Link;
use crate::tool::{Operation, Tool};

pub const OPERATIONS: [Operation; 4] = [Operation::Deploy, Operation::NoChange, Operation::Preview, Operation::Delete];
pub const SINGLE_RUNS: &str = "A time marked † is from one run, as it was far from the fastest peer's. \
    A dash is for what a tool lacks, or does for one object at a time and so in half a minute or more.";
/// A peer that takes this many times as long as the fastest cannot decide a ratio.
const FAR_SLOWER: f64 = 1.5;

pub struct Race {
    samples: HashMap<(Tool, Operation), Vec<Sample>>,
    runs: u16,
}

impl Race {
    /// The tools take turns, so that a slow spell of the machine hits them alike.
    pub fn run(rig: &Rig, app: &App, link: Link) -> Self {
        let tools = &rig.options.tools;
        let mut race = Self { samples: HashMap::new(), runs: rig.options.runs };
        for (run, &tool) in iproduct!(0..race.runs, tools) {
            let is_close = |operation| {
                let times = race.median(tool, operation).zip(race.fastest_peer(tools, operation));
                times.is_some_and(|(own, fastest)| own.time < fastest.time.mul_f64(FAR_SLOWER))
            };
            let is_wanted = |&operation: &Operation| {
                !tool.is_hopeless(operation, app, link) && (run == 0 || tool == Tool::Appctl || is_close(operation))
            };
            let wanted = OPERATIONS.into_iter().filter(is_wanted).collect_vec();
            if !wanted.is_empty() {
                for (operation, sample) in rig.life(tool, app, link, &wanted) {
                    race.samples.entry((tool, operation)).or_default().push(sample);
                }
            }
        }
        race
    }

    pub fn median(&self, tool: Tool, operation: Operation) -> Option<Sample> {
        self.samples.get(&(tool, operation)).map(|samples| Sample::median(samples))
    }

    pub fn fastest_peer(&self, tools: &[Tool], operation: Operation) -> Option<Sample> {
        let peers = tools.iter().filter(|tool| **tool != Tool::Appctl);
        peers.filter_map(|&peer| self.median(peer, operation)).min_by_key(|sample| sample.time)
    }

    /// Over the fastest of these tools.
    pub fn speed_up(&self, tools: &[Tool], operation: Operation) -> Option<f64> {
        Some(self.fastest_peer(tools, operation)?.time.div_duration_f64(self.median(Tool::Appctl, operation)?.time))
    }

    pub fn cell(&self, tool: Tool, operation: Operation) -> String {
        self.samples.get(&(tool, operation)).map_or("-".to_owned(), |samples| {
            seconds(Sample::median(samples).time) + if samples.len() == 1 && self.runs > 1 { " †" } else { "" }
        })
    }
}
