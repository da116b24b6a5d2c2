//! How time and memory grow with the size of the app.

use crate::app::App;
use crate::report::{growth_row, growth_table};
use crate::rig::{LOOPBACK, Rig};
use crate::tool::Operation;

pub fn run(rig: &Rig) {
    let options = &rig.options;
    let [small, large] = [1, 10].map(|factor| App::mixed(options.objects * factor, options.seed));
    growth_table(
        "Ten times as many objects",
        "appctl on loopback. The larger app is run once.",
        &small.name,
        &large.name,
    );
    let small = rig.medians(&small, LOOPBACK, &Operation::ALL, options.runs);
    let large = rig.medians(&large, LOOPBACK, &Operation::ALL, 1);
    for operation in Operation::ALL {
        growth_row(operation, small[&operation], large[&operation]);
    }
}
