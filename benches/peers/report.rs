//! Medians and Markdown tables.

use std::fmt::Display;
use std::time::Duration;

use itertools::Itertools;

/// What one run cost.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub time: Duration,
    pub requests: usize,
    pub peak_bytes: u64,
    /// Both ways, if it was run over a slow link.
    pub link_bytes: usize,
}

impl Sample {
    pub fn median(samples: &[Self]) -> Self {
        Self {
            time: median(samples.iter().map(|sample| sample.time)),
            requests: median(samples.iter().map(|sample| sample.requests)),
            peak_bytes: median(samples.iter().map(|sample| sample.peak_bytes)),
            link_bytes: median(samples.iter().map(|sample| sample.link_bytes)),
        }
    }

    pub fn megabytes(self) -> String {
        (self.peak_bytes / 1_000_000).to_string()
    }
}

pub fn median<T: Ord>(values: impl IntoIterator<Item = T>) -> T {
    let mut sorted = values.into_iter().sorted().collect_vec();
    sorted.swap_remove(sorted.len() / 2)
}

pub fn seconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64())
}

pub fn ratio(time: Duration, base: Duration) -> String {
    format!("{:.2}x", time.div_duration_f64(base))
}

/// Starts a table. Rows are printed as they are measured, so a stopped run keeps what it had.
pub fn table<T: Display>(title: &str, note: &str, columns: impl IntoIterator<Item = T>) {
    let columns = columns.into_iter().collect_vec();
    println!("\n## {title}\n\n{note}\n");
    row(&columns);
    row(columns.iter().map(|_| "---"));
}

pub fn row<T: Display>(cells: impl IntoIterator<Item = T>) {
    println!("| {} |", cells.into_iter().join(" | "));
}

/// A row of both times, their ratio, both request counts and both peaks of memory.
pub fn growth_row(label: impl Display, base: Sample, grown: Sample) {
    row([
        label.to_string(),
        seconds(base.time),
        seconds(grown.time),
        ratio(grown.time, base.time),
        format!("{} / {}", base.requests, grown.requests),
        format!("{} / {}", base.megabytes(), grown.megabytes()),
    ]);
}

/// Starts a table of [`growth_row`]s.
pub fn growth_table(title: &str, note: &str, base: &str, grown: &str) {
    table(title, note, ["Operation", base, grown, "Ratio", "Requests", "Peak MB"]);
}
