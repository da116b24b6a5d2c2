//! How time and memory grow with the size of the app.

use super::floor::floors;
use crate::app::App;
use crate::report::{growth_row, growth_table, ratio, row, seconds};
use crate::rig::Rig;
use crate::slow_link::LOOPBACK;
use crate::tool::Operation;

pub fn run(rig: &Rig) {
    let options = &rig.options;
    let [small, large] = [1, 10].map(|factor| App::mixed(options.objects * factor, options.seed));
    growth_table("Ten times as many objects", "appctl on loopback. The floors are run once.", &small.name, &large.name);
    let floors = [&small, &large].map(|app| floors(rig, app, LOOPBACK));
    let [small, large] = [&small, &large].map(|app| rig.medians(app, LOOPBACK, &Operation::ALL, options.runs));
    for operation in Operation::ALL {
        growth_row(operation, small[&operation], large[&operation]);
    }
    for (index, label) in
        [(0, "the floor of a first deploy"), (2, "the floor of a preview"), (4, "the floor of a safe delete")]
    {
        let [small, large] = floors.map(|floors| floors[index]);
        row([label, &seconds(small), &seconds(large), &ratio(large, small), "", ""]);
    }
}
