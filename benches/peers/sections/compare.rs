//! appctl against its peers, for each round trip, app and operation.

use itertools::{Itertools, chain, iproduct};

use crate::app::App;
use crate::race::{OPERATIONS, Race, SINGLE_RUNS};
use crate::report::{row, table};
use crate::rig::Rig;
use crate::tool::{CONDITIONS, Tool};

pub fn run(rig: &Rig) {
    let tools = &rig.options.tools;
    let apps = rig.options.apps.iter().map(|&choice| App::load(choice, &rig.options)).collect_vec();
    let columns = chain!(["Round trip", "App", "Operation"], tools.iter().map(|tool| tool.name()), ["Speed-up"]);
    let note = format!("{CONDITIONS}\n\nSpeed-up is the fastest peer's time over appctl's. {SINGLE_RUNS}");
    table("Beside the peers", &note, columns);

    let (mut over_fastest, mut over_kapp) = (Vec::new(), Vec::new());
    for (&link, app) in iproduct!(&rig.options.round_trips, &apps) {
        let race = Race::run(rig, app, link);
        for operation in OPERATIONS {
            let labels = [link.to_string(), app.name.clone(), operation.to_string()];
            let speed_up = race.speed_up(tools, operation);
            let times = tools.iter().map(|&tool| race.cell(tool, operation));
            row(chain!(labels, times, [speed_up.map_or("-".into(), |factor| format!("{factor:.1}x"))]));
            over_fastest.extend(speed_up);
            over_kapp.extend(race.speed_up(&[Tool::Kapp], operation));
        }
    }
    for (peer, factors) in [("the fastest peer", over_fastest), ("default kapp", over_kapp)] {
        if let Some(lowest) = factors.iter().copied().reduce(f64::min) {
            let mean = (factors.iter().map(|factor| factor.ln()).sum::<f64>() / factors.len() as f64).exp();
            println!("\nOver {peer}, the geometric mean is **{mean:.2}x** and the lowest {lowest:.2}x.");
        }
    }
}
