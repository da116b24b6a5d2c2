//! How time and memory grow with the size of the app.

use crate::app::App;
use crate::floor::Floor;
use crate::report::{growth_row, growth_table, ratio, row, seconds};
use crate::rig::Rig;
use crate::slow_link::LOOPBACK;
use crate::tool::Operation;

pub fn run(rig: &Rig) {
    let options = &rig.options;
    let [small, large] = [1, 10].map(|factor| App::mixed(options.objects * factor, options.seed));
    growth_table("Ten times as many objects", "appctl on loopback. The floors are run once.", &small.name, &large.name);
    let [small_floors, large_floors] = [&small, &large].map(|app| Floor::Guarded.life(rig, app, LOOPBACK));
    let [small, large] = [&small, &large].map(|app| rig.medians(app, LOOPBACK, &Operation::ALL, options.runs));
    for operation in Operation::ALL {
        growth_row(operation, small[&operation], large[&operation]);
    }
    for ((operation, small), (_, large)) in small_floors.into_iter().zip(large_floors) {
        row([&*format!("{operation}, guarded floor"), &seconds(small), &seconds(large), &ratio(large, small), "", ""]);
    }
}
