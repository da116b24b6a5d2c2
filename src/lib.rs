//! Deploy, preview and delete a labelled set of Kubernetes objects.
//!
//! Planning changes nothing and gives an [`Operation`], whose [`Plan`] shows all that running it will do. A run
//! reports through [`Event`]s. Outside the command line, which is the default feature `cli`, nothing here prints or
//! prompts. Options start from their `default()`, and are then set field by field.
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

mod app;
#[cfg(feature = "cli")]
pub mod cli;
mod cluster;
mod diff;
mod error;
mod event;
#[cfg(test)]
mod layers;
pub mod manifest;
mod object;
mod observe;
mod plan;
mod rules;
mod run;
mod setting;
mod status;
mod store;
mod web;

pub use app::{
    App, AppSummary, Deletions, DriftReport, Explanation, Inspection, Item, LogOptions, Operation, ReleaseSummary,
};
pub use cluster::{Cluster, ConnectOptions, KubeconfigSource, RequestTrace, Tracer};
pub use diff::{Diff, DiffOptions, Line, LineKind};
pub use error::{
    Code, ConnectError, Cycle, Diagnosis, Error, Failure, Finding, Ground, Problem, Refusal, Report, Stop,
};
pub use event::{Event, Listener, Tally};
pub use kube;
pub use object::{ApiError, ApiErrorKind, Gap, GroupKind, Object, ObjectId, Selector};
pub use plan::{
    Action, Adoption, AllowedScopes, Cause, Change, ChangeOptions, Create, Delete, DeleteOptions, DeployLogs,
    DeployOptions, Drift, DriftKind, Drifted, GraphFormat, Hook, Input, Kept, Op, PastChange, Placement, Plan,
    Preflight, Prune, Update, Volume, Wait,
};
pub use rules::{
    Collateral, Consent, DiffFilter, Filter, HookEvent, ResourceFilter, Rules, UpdateStrategy, Validation,
};
pub use run::RunOptions;
pub use status::{Readiness, State};
pub use store::{
    AppChange, AppSelection, HistoryEntry, LastError, LastOperation, OperationState, Revision, RevisionOutcome, Verb,
};

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
