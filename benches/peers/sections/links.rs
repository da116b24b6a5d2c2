//! What distance costs: a small app's serial round trips, and time and bytes over a VPN.

use std::time::Duration;

use itertools::{Itertools, chain};

use crate::app::{App, AppChoice};
use crate::race::{OPERATIONS, Race};
use crate::report::{Sample, median, ratio, row, seconds, table};
use crate::rig::Rig;
use crate::slow_link::{LOOPBACK, Link, REMOTE, VPN};
use crate::tool::{Operation, Tool};

pub fn run(rig: &Rig) {
    let note = format!(
        "The time over the {REMOTE} link, less that on loopback, in round trips. Two are the handshakes of TCP and TLS."
    );
    table(
        "Round trips",
        &note,
        chain!(["App".to_owned()], Operation::ALL.map(|one| one.to_string()), ["no change, within 2 s".to_owned()]),
    );
    for app in [AppChoice::Few, AppChoice::Small].map(|choice| App::load(choice, &rig.options)) {
        let [near, far] = [LOOPBACK, REMOTE].map(|link| times(rig, &app, link));
        let trips =
            near.iter().zip(far).map(|(near, far)| far.saturating_sub(*near).div_duration_f64(REMOTE.round_trip));
        row(chain!([app.name.clone()], trips.map(|trips| format!("{trips:.1}"))));
    }

    let columns = ["App", "Operation", "appctl", "Fastest peer", "Speed-up", "kB"];
    table(&format!("Over {VPN}"), "The bytes are appctl's and that peer's, both ways.", columns);
    for app in [AppChoice::Small, AppChoice::ArgoCd].map(|choice| App::load(choice, &rig.options)) {
        let race = Race::run(rig, &app, VPN, &[]);
        for operation in OPERATIONS {
            let Some(ours) = race.median(Tool::Appctl, operation) else { continue };
            let peer = race.fastest_peer(&rig.options.tools, operation).unwrap_or(ours);
            let bytes = [ours, peer].map(|Sample { link_bytes, .. }| link_bytes / 1000).iter().join(" / ");
            row([
                app.name.clone(),
                operation.to_string(),
                seconds(ours.time),
                seconds(peer.time),
                ratio(peer.time, ours.time),
                bytes,
            ]);
        }
    }
}

/// The median of each operation, and then of a deploy that repeats one at once.
fn times(rig: &Rig, app: &App, link: Link) -> Vec<Duration> {
    // The difference of two times is less certain than either.
    let runs = rig.options.runs.saturating_mul(2) + 1;
    let (medians, site) = (rig.medians(app, link, &Operation::ALL, runs), rig.site());
    let repeat = |_| {
        site.perform(Tool::Appctl, Operation::Change, app, LOOPBACK);
        site.perform(Tool::Appctl, Operation::Deploy, app, LOOPBACK);
        site.perform(Tool::Appctl, Operation::NoChange, app, link).map(|sample| sample.time)
    };
    let repeated = median((0..runs).filter_map(repeat));
    site.remove(Tool::Appctl, app);
    chain!(Operation::ALL.map(|operation| medians[&operation].time), [repeated]).collect()
}
