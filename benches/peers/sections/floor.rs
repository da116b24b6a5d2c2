//! How close appctl comes to the API server's own work.

use std::time::Duration;

use itertools::{Itertools, chain, iproduct};

use crate::app::App;
use crate::bare::{Bare, Write};
use crate::report::{median, ratio, row, seconds, table};
use crate::rig::Rig;
use crate::slow_link::Link;
use crate::tool::{Operation, Tool};

pub fn run(rig: &Rig) {
    table(
        "The floor",
        "Each cell is the floor, and appctl's time over it. The floor is bare requests, 100 at a time and in no order: \
         for a deploy a dry run and a write of each object, and for a delete its deletion and the wait for CRDs. A safe \
         delete also lists every kind in the namespace first, and waits until the Pods are gone.",
        ["Round trip", "App", "First deploy", "Delete", "Safe delete"],
    );
    let apps = rig.options.apps.iter().map(|&choice| App::load(choice, &rig.options)).collect_vec();
    for (&link, app) in iproduct!(&rig.options.round_trips, &apps) {
        row(chain!([link.to_string(), app.name.clone()], cells(rig, app, link)));
    }
}

/// The floors and appctl take turns, so that a slow spell of the machine hits them alike.
fn cells(rig: &Rig, app: &App, link: Link) -> [String; 3] {
    let turn = |_| {
        let ours = rig.life(Tool::Appctl, app, link, &[Operation::Deploy, Operation::Delete]);
        (floors(rig, app, link), [0, 1, 1].map(|index| ours[index].1.time))
    };
    let turns = (0..rig.options.runs).map(turn).collect_vec();
    [0, 1, 2].map(|index| {
        let floor = median(turns.iter().map(|(floors, _)| floors[index]));
        format!("{}, {}", seconds(floor), ratio(median(turns.iter().map(|(_, ours)| ours[index])), floor))
    })
}

pub fn floors(rig: &Rig, app: &App, link: Link) -> [Duration; 3] {
    let site = rig.site();
    let connect = || Bare::new(rig, &site, link);
    let deploy = connect().write(Write::DryRun, &app.objects) + connect().write(Write::Apply, &app.objects);
    // The search's own handshake would be a second one.
    let search = connect().search().saturating_sub(link.round_trip * 2);
    let deleting = connect();
    let delete = deleting.write(Write::Delete, &app.objects);
    [deploy, delete, search + delete + deleting.await_no_pods()]
}
