//! The samples of every tool for one app over one link.

use std::collections::HashMap;
use std::time::Duration;

use itertools::Itertools;

use crate::app::App;
use crate::floor::Floor;
use crate::report::{Sample, median, seconds};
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
    floors: HashMap<(Floor, Operation), Vec<Duration>>,
    runs: u16,
}

impl Race {
    /// The tools and the floors take turns, so that a slow spell of the machine hits them alike.
    pub fn run(rig: &Rig, app: &App, link: Link, floors: &[Floor]) -> Self {
        let mut race = Self { samples: HashMap::new(), floors: HashMap::new(), runs: rig.options.runs };
        for run in 0..race.runs {
            for &floor in floors {
                for (operation, time) in floor.life(rig, app, link) {
                    race.floors.entry((floor, operation)).or_default().push(time);
                }
            }
            for &tool in &rig.options.tools {
                let is_wanted = |&operation: &Operation| {
                    !tool.is_hopeless(operation, app, link)
                        && (run == 0 || tool == Tool::Appctl || race.is_close(&rig.options.tools, tool, operation))
                };
                let wanted = OPERATIONS.into_iter().filter(is_wanted).collect_vec();
                if !wanted.is_empty() {
                    for (operation, sample) in rig.life(tool, app, link, &wanted) {
                        race.samples.entry((tool, operation)).or_default().push(sample);
                    }
                }
            }
        }
        race
    }

    fn is_close(&self, tools: &[Tool], tool: Tool, operation: Operation) -> bool {
        let times = self.median(tool, operation).zip(self.fastest_peer(tools, operation));
        times.is_some_and(|(own, fastest)| own.time < fastest.time.mul_f64(FAR_SLOWER))
    }

    pub fn floor(&self, floor: Floor, operation: Operation) -> Duration {
        median(self.floors[&(floor, operation)].iter().copied())
    }

    pub fn median(&self, tool: Tool, operation: Operation) -> Option<Sample> {
        self.samples.get(&(tool, operation)).map(|samples| Sample::median(samples))
    }

    pub fn fastest_peer(&self, tools: &[Tool], operation: Operation) -> Option<Sample> {
        let peers = tools.iter().filter(|tool| **tool != Tool::Appctl);
        peers.filter_map(|&peer| self.median(peer, operation)).min_by_key(|sample| sample.time)
    }

    pub fn cell(&self, tool: Tool, operation: Operation) -> String {
        self.samples.get(&(tool, operation)).map_or("-".to_owned(), |samples| {
            seconds(Sample::median(samples).time) + if samples.len() == 1 && self.runs > 1 { " †" } else { "" }
        })
    }
}
