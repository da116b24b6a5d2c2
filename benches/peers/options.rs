//! The benchmark's command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::app::AppChoice;
use crate::slow_link::Link;
use crate::tool::Tool;

/// Times appctl beside its peers on a throwaway control plane, and prints Markdown tables.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo bench --bench peers --")]
pub struct Options {
    /// What to measure [default: everything]
    #[arg(value_delimiter = ',')]
    sections: Vec<Section>,

    /// The apps of `compare`
    #[arg(long, value_delimiter = ',', default_value = "few,argo-cd,mixed")]
    pub apps: Vec<AppChoice>,

    /// The network round trips of `compare`, in milliseconds
    #[arg(long, value_delimiter = ',', default_value = "0,30", value_parser = |text: &str| text.parse().map(Link::with_delay))]
    pub round_trips: Vec<Link>,
    /// The tools that are run; kapp is left out if it is not on PATH
    #[arg(long, value_delimiter = ',', default_value = "appctl,kapp,tuned-kapp,kubectl,helm")]
    pub tools: Vec<Tool>,
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    pub runs: u16,

    /// Picks the kinds, names and sizes in generated apps
    #[arg(long, default_value_t = 1)]
    pub seed: u64,

    /// The size of the mixed app; `scale` sets it against ten times as many
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    pub objects: u32,

    /// A folder that holds online-boutique/kubernetes-manifests.yaml and argo-cd/install.yaml
    #[arg(long, env = "APPCTL_MANIFESTS")]
    pub manifests: Option<PathBuf>,

    /// The appctl to time, such as an older build
    #[arg(long, default_value = env!("CARGO_BIN_EXE_appctl"), hide_default_value = true)]
    pub appctl: PathBuf,

    /// `cargo bench` passes this
    #[arg(long = "bench", hide = true, overrides_with = "_bench")]
    _bench: bool,
}

/// One table or group of tables, in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Section {
    /// appctl against its peers and the floors
    Compare,
    /// A small app's serial round trips, and time and bytes over a VPN
    Links,
    /// rollback, drift, other deletes and large diffs, each against a peer
    Verbs,
    /// How soon a wait ends after its event
    Wait,
    /// inspect, list, why, --backup and --help, small and large
    Commands,
    /// The library's calls
    Library,
    /// Ten times as many objects
    Scale,
    /// A small app among many unrelated CRDs and objects
    Crowded,
}

impl Options {
    pub fn sections(&self) -> impl Iterator<Item = Section> {
        Section::value_variants()
            .iter()
            .copied()
            .filter(|section| self.sections.is_empty() || self.sections.contains(section))
    }
}
