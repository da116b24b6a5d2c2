//! How close appctl comes to the API server's own work.

use std::time::Duration;

use itertools::{Itertools, chain, iproduct};

use crate::app::App;
use crate::bare::{Bare, Write};
use crate::race::OPERATIONS;
use crate::report::{median, ratio, row, seconds, table};
use crate::rig::Rig;
use crate::slow_link::Link;
use crate::tool::Operation;

/// Each floor's name, and the operation that is held against it.
const FLOORS: [(&str, Operation); 5] = [
    ("First deploy", Operation::Deploy),
    ("No change", Operation::NoChange),
    ("Preview", Operation::Preview),
    ("Delete", Operation::Delete),
    ("Safe delete", Operation::Delete),
];

pub fn run(rig: &Rig) {
    table(
        "The floor",
        "Each cell is the floor, and appctl's time over it. The floor is bare requests, 100 at a time and in no order: \
         for a first deploy a dry run and a write of each object; for no change a list of each kind; for a preview those \
         and one dry run; and for a delete each deletion and the wait for CRDs. A safe delete also lists every kind in \
         the namespace first, and waits until the Pods are gone.",
        chain!(["Round trip", "App"], FLOORS.map(|(name, _)| name)),
    );
    let apps = rig.options.apps.iter().map(|&choice| App::load(choice, &rig.options)).collect_vec();
    for (&link, app) in iproduct!(&rig.options.round_trips, &apps) {
        row(chain!([link.to_string(), app.name.clone()], cells(rig, app, link)));
    }
}

/// The floors and appctl take turns, so that a slow spell of the machine hits them alike.
fn cells(rig: &Rig, app: &App, link: Link) -> Vec<String> {
    let turn = |_| (rig.medians(app, link, &OPERATIONS, 1), floors(rig, app, link));
    let turns = (0..rig.options.runs).map(turn).collect_vec();
    let cell = |(index, (_, operation)): (usize, &(_, Operation))| {
        let floor = median(turns.iter().map(|(_, floors)| floors[index]));
        format!("{}, {}", seconds(floor), ratio(median(turns.iter().map(|(ours, _)| ours[operation].time)), floor))
    };
    FLOORS.iter().enumerate().map(cell).collect()
}

/// In the order of [`FLOORS`].
pub fn floors(rig: &Rig, app: &App, link: Link) -> [Duration; 5] {
    let site = rig.site();
    let connect = || Bare::new(rig, &site, link);
    let deploy = connect().write(Write::DryRun, &app.objects) + connect().write(Write::Apply, &app.objects);
    let reading = connect();
    let lists = reading.list(&app.objects);
    let preview = lists + reading.write(Write::DryRun, &app.objects[app.objects.len() - 1..]);
    // The search's own handshake would be a second one.
    let search = connect().search().saturating_sub(link.round_trip * 2);
    let deleting = connect();
    let delete = deleting.write(Write::Delete, &app.objects);
    [deploy, lists, preview, delete, search + delete + deleting.await_no_pods()]
}
