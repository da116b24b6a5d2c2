//! Times appctl beside kubectl, Helm and kapp on a real control plane.
//!
//! `cargo bench --bench peers -- --help` lists the sections and options.

#[expect(dead_code, reason = "the tests use more of it")]
#[path = "../../tests/cluster/support/client.rs"]
mod client;
#[expect(dead_code, reason = "the tests use more of it")]
#[path = "../../tests/cluster/support/control_plane/mod.rs"]
mod control_plane;

mod app;
mod bare;
mod floor;
mod mixed;
mod options;
mod race;
mod report;
mod rig;
mod script;
mod sections;
mod slow_link;
mod stopwatch;
mod tool;

use std::{env, io, thread};

use clap::Parser;
use options::{Options, Section};
use rig::Rig;

fn main() -> io::Result<()> {
    // `cargo test --all-targets` runs this too, but without `--bench`.
    if stopwatch::run_if_asked() || script::play_if_asked() || !env::args_os().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let rig = Rig::start(Options::parse())?;
    println!(
        "Times are in seconds, as medians of {} runs. Client and server share {} cores. The seed is {}.",
        rig.options.runs,
        thread::available_parallelism()?,
        rig.options.seed,
    );
    rig.versions().iter().for_each(|version| println!("- {version}"));
    for section in rig.options.sections() {
        match section {
            Section::Compare => sections::compare::run(&rig),
            Section::Links => sections::links::run(&rig),
            Section::Verbs => sections::verbs::run(&rig),
            Section::Wait => sections::wait::run(&rig),
            Section::Commands => sections::commands::run(&rig),
            Section::Library => sections::library::run(&rig),
            Section::Scale => sections::scale::run(&rig),
            Section::Crowded => sections::crowded::run(&rig),
        }
    }
    Ok(())
}
