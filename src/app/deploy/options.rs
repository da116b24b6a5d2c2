//! How to plan a deploy.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Preflight;
use crate::app::ChangeOptions;
use crate::plan::{Placement, Prune};
use crate::rules::UpdateStrategy;
use crate::run::RunOptions;

/// Which Pods' logs a deploy passes on as events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeployLogs {
    /// None.
    Off,
    /// Those with the `kapp.k14s.io/deploy-logs` annotation.
    #[default]
    Annotated,
    /// All of the app's.
    All,
}

/// How to plan a deploy.
#[derive(Clone, Debug)]
pub struct DeployOptions {
    /// What it has in common with a delete.
    pub changes: ChangeOptions,
    /// Which namespaces the objects go to.
    pub placement: Placement,
    /// When to remove what left the input. `None` removes nothing.
    pub prune: Option<Prune>,
    /// Take objects that exist and belong to no app.
    pub adopt: bool,
    /// If off, an object with a create strategy is planned as a create even if it exists.
    pub check_existing: bool,
    /// Take objects from these apps of the same namespace.
    pub adopt_from: Vec<String>,
    /// Accept an input without objects, which prunes everything.
    pub allow_empty: bool,
    /// Look for members of every kind, and not only of the recorded ones.
    pub search_all_kinds: bool,
    /// Add the app's label to selectors. `None` does so only in an app that kapp created.
    pub narrow_selectors: Option<bool>,
    /// For objects without the annotation.
    pub default_update_strategy: Option<UpdateStrategy>,
    /// Trust that a manifest which was the last one applied needs no dry run, and honour the rules that excuse drift.
    pub trust_last_applied: bool,
    /// Checks to run on the plan. `None` runs those that the `Config` names.
    pub preflight: Option<Vec<Preflight>>,
    /// Labels for the record.
    pub record_labels: BTreeMap<String, String>,
    /// Move a record with kapp's short name to `<app>.apps.k14s.io`.
    pub migrate_record: bool,
    /// How many entries of history to keep.
    pub history_limit: usize,
    /// Whose logs to pass on.
    pub logs: DeployLogs,
    /// The plan is only to be looked at: a caller without the right to write gets a local comparison.
    pub preview: bool,
    /// How long planning waits for another run whose half-done work makes it fail.
    pub lock_timeout: Duration,
}

impl Default for DeployOptions {
    fn default() -> Self {
        Self {
            changes: ChangeOptions::default(),
            placement: Placement::default(),
            prune: Some(Prune::After),
            adopt: false,
            check_existing: true,
            adopt_from: Vec::new(),
            allow_empty: false,
            search_all_kinds: false,
            narrow_selectors: None,
            default_update_strategy: None,
            trust_last_applied: true,
            preflight: None,
            record_labels: BTreeMap::new(),
            migrate_record: false,
            history_limit: 200,
            logs: DeployLogs::default(),
            preview: false,
            lock_timeout: RunOptions::default().timeout,
        }
    }
}
