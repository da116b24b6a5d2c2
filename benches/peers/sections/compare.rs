//! appctl against its peers and the floors, for each round trip, app and operation.

use std::time::Duration;

use itertools::{Itertools, chain, iproduct};

use crate::app::App;
use crate::floor::{self, Floor};
use crate::race::{OPERATIONS, Race, SINGLE_RUNS};
use crate::report::{ratio, row, seconds, table};
use crate::rig::Rig;
use crate::tool::{CONDITIONS, Operation, Tool};

pub fn run(rig: &Rig) {
    let tools = &rig.options.tools;
    let apps = rig.options.apps.iter().map(|&choice| App::load(choice, &rig.options)).collect_vec();
    let columns = chain!(["Round trip", "App", "Operation"], tools.iter().map(|tool| tool.name()), ["Speed-up"]);
    let columns = chain!(columns.map(str::to_owned), Floor::ALL.map(|floor| floor.to_string()));
    let note = format!(
        "{CONDITIONS}\n\n{}\n\nSpeed-up is the fastest peer's time over appctl's. After a floor comes appctl's time over it. {SINGLE_RUNS}",
        floor::METHOD
    );
    table("Beside the peers", &note, columns);

    let mut races = Vec::new();
    for (&link, app) in iproduct!(&rig.options.round_trips, &apps) {
        let race = Race::run(rig, app, link, &Floor::ALL);
        for operation in OPERATIONS {
            let labels = [link.to_string(), app.name.clone(), operation.to_string()];
            let times = tools.iter().map(|&tool| race.cell(tool, operation));
            let ours = time_of(&race, None, operation);
            let speed_up = race.fastest_peer(tools, operation).zip(ours).map(|(peer, ours)| ratio(peer.time, ours));
            let floors = Floor::ALL.map(|floor| race.floor(floor, operation));
            let floors = floors.map(|floor| chain!([seconds(floor)], ours.map(|ours| ratio(ours, floor))).join(", "));
            row(chain!(labels, times, [speed_up.unwrap_or("-".into())], floors));
        }
        races.push(race);
    }

    table("Speed-ups", "Geometric means, and the lowest cell.", ["Of", "Over the fastest peer", "Over default kapp"]);
    for floor in chain!(Floor::ALL.map(Some), [None]) {
        let name = floor.map_or("appctl".to_owned(), |floor| floor.to_string());
        row(chain!([name], [tools, &[Tool::Kapp][..]].map(|peers| speed_ups(&races, floor, peers))));
    }
}

/// That of the floor, or else appctl's.
fn time_of(race: &Race, floor: Option<Floor>, operation: Operation) -> Option<Duration> {
    floor.map(|floor| race.floor(floor, operation)).or_else(|| Some(race.median(Tool::Appctl, operation)?.time))
}

fn speed_ups(races: &[Race], floor: Option<Floor>, peers: &[Tool]) -> String {
    let factor = |(race, operation): (&Race, Operation)| {
        Some(race.fastest_peer(peers, operation)?.time.div_duration_f64(time_of(race, floor, operation)?))
    };
    let factors = iproduct!(races, OPERATIONS).filter_map(factor).collect_vec();
    let mean = (factors.iter().map(|factor| factor.ln()).sum::<f64>() / factors.len() as f64).exp();
    factors.into_iter().reduce(f64::min).map_or("-".into(), |lowest| format!("{mean:.2}x, {lowest:.2}x"))
}
