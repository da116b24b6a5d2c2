//! Deploy, preview and delete a labelled set of Kubernetes objects.
//!
//! Planning changes nothing and gives an [`Operation`], whose [`Plan`] shows all that running it will do. A run
//! reports through [`Event`]s. Outside [`cli`], nothing here prints or prompts.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use appctl::manifest::{self, Source};
//! use appctl::{App, Cluster, ConnectOptions, DeployOptions, DiffOptions, Error, Event, RunOptions};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Error> {
//!     let cluster = Cluster::connect(ConnectOptions::default()).await?;
//!     let app = App::new(&cluster, "shop", "default")?.with_listener(Arc::new(|event| {
//!         if let Event::Done(change, tally) = event {
//!             println!("{}/{} {}", tally.done, tally.total, change.object);
//!         }
//!     }));
//!
//!     let documents = manifest::read(&[Source::Path("config".into())]).await?;
//!     let deploy = app.plan_deploy(documents, &DeployOptions::default()).await?;
//!     let plan = deploy.plan();
//!     for change in &plan.changes {
//!         println!("{} {}", change.action.as_str(), change.object);
//!         print!("{}", change.diff(&plan.rules, DiffOptions::default()));
//!     }
//!     deploy.run(&RunOptions::default()).await
//! }
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod app;
pub mod cli;
pub mod cluster;
pub mod diff;
#[cfg(test)]
mod layers;
pub mod manifest;
pub mod object;
pub mod plan;
pub mod rules;
pub mod run;
pub mod status;
mod web;

pub use app::{App, DeleteOptions, DeployOptions, Error, Operation};
pub use cluster::{Cluster, ConnectOptions};
pub use diff::DiffOptions;
pub use object::Object;
pub use plan::{Action, Change, Plan};
pub use run::{Event, RunOptions};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
