//! The commands that have no peer, on a small app and a large one.

use std::fs;

use itertools::Itertools;

use crate::app::{App, AppChoice};
use crate::report::{Sample, growth_row, growth_table};
use crate::rig::Rig;
use crate::slow_link::LOOPBACK;
use crate::tool::{Operation, Tool};

/// Each is run against a deployed app named `app`, and becomes a row.
const READS: &[&str] = &["--help", "list", "inspect -a app", "inspect -a app --tree", "why -a app"];

pub fn run(rig: &Rig) {
    let [small, large] = [AppChoice::Small, AppChoice::Mixed].map(|choice| App::load(choice, &rig.options));
    growth_table("Other commands", "appctl on loopback.", &small.name, &large.name);
    for ((label, small), (_, large)) in measure(rig, &small).into_iter().zip(measure(rig, &large)) {
        growth_row(format!("`{label}`"), small, large);
    }
}

fn measure(rig: &Rig, app: &App) -> Vec<(&'static str, Sample)> {
    let site = rig.site();
    let deploy = || site.perform(Tool::Appctl, Operation::Deploy, app, LOOPBACK);
    let appctl = |command: &str| site.measure(Tool::Appctl, LOOPBACK, &command.split(' ').collect_vec());
    let median = |run: &dyn Fn() -> Sample| Sample::median(&(0..rig.options.runs).map(|_| run()).collect_vec());

    deploy();
    let mut rows = READS.iter().map(|&command| (command, median(&|| appctl(command)))).collect_vec();
    let delete_with_backup = median(&|| {
        deploy();
        let sample = appctl("delete -a app -y --backup backup.yaml");
        fs::remove_file(rig.plane.folder().join("backup.yaml")).expect("the backup was written");
        sample
    });
    rows.push(("delete -a app --backup FILE", delete_with_backup));
    site.remove(Tool::Appctl, app);
    rows
}
