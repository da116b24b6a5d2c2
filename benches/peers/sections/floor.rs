//! How close appctl comes to the API server's own work.

use itertools::{Itertools, iproduct};

use crate::app::App;
use crate::bare::{self, Write};
use crate::report::{median, ratio, row, seconds, table};
use crate::rig::Rig;
use crate::tool::Operation;

pub fn run(rig: &Rig) {
    table(
        "The floor",
        "The floor is the bare requests that the promises need, 100 at a time and in no order: for a deploy a dry run \
         and a write of each object, and for a delete its deletion and the wait for CRDs, though not for Pods.",
        ["Round trip", "App", "Operation", "Floor", "appctl", "appctl / floor"],
    );
    let apps = rig.options.apps.iter().map(|&choice| App::load(choice, &rig.options)).collect_vec();
    let operations = [Operation::Deploy, Operation::Delete];
    for (&round_trip, app) in iproduct!(&rig.options.round_trips, &apps) {
        let bare_life = |_| {
            let site = rig.site();
            let send = |write| bare::send(rig, &site, round_trip, write, &app.objects);
            [send(Write::DryRun) + send(Write::Apply), send(Write::Delete)]
        };
        let floors = (0..rig.options.runs).map(bare_life).collect_vec();
        let appctl = rig.medians(app, round_trip, &operations, rig.options.runs);
        for (index, operation) in operations.iter().enumerate() {
            let (floor, ours) = (median(floors.iter().map(|times| times[index])), appctl[operation].time);
            row([
                format!("{round_trip} ms"),
                app.name.clone(),
                operation.to_string(),
                seconds(floor),
                seconds(ours),
                ratio(ours, floor),
            ]);
        }
    }
}
