//! The flags that a deploy and a rollback share.

use clap::Args;

use crate::cli::flags::{ChangeFlags, one_of};
use crate::cli::session::Session;
use crate::rules::annotations::Choice;
use crate::{DeployLogs, DeployOptions, Preflight, Prune};

#[derive(Args)]
pub struct WriteFlags {
    /// A note for the history
    #[arg(long, allow_hyphen_values = true, value_name = "TEXT")]
    message: Option<String>,
    /// Remove the fields that people have added with kubectl
    #[arg(long)]
    revert_drift: bool,
    /// Take over objects that exist and belong to no app
    #[arg(long)]
    adopt: bool,
    /// When to remove what left the input
    #[arg(long, default_value = "after", value_parser = one_of::<Prune>(), value_name = "WHEN")]
    prune: Prune,
    /// Only add and update; remove nothing
    #[arg(short, long)]
    patch: bool,
    /// Have the server check each write first; if off, objects are compared locally
    #[arg(long, hide_short_help = true, default_value_t = true)]
    server_dry_run: bool,
    /// PermissionValidation, CRDUpgradeSafety, both or neither, in place of the Config's checks
    #[arg(long, hide_short_help = true, value_delimiter = ',', value_parser = check, value_name = "CHECK")]
    preflight: Option<Vec<Option<Preflight>>>,
    /// How many entries of history to keep
    #[arg(long, hide_short_help = true, default_value_t = DeployOptions::default().history_limit, value_name = "NUMBER")]
    app_changes_max_to_keep: usize,
    /// Show the logs of Pods that have the deploy-logs annotation
    #[arg(long, hide_short_help = true, default_value_t = true)]
    logs: bool,
    /// Show the logs of all the app's Pods
    #[arg(long, hide_short_help = true)]
    logs_all: bool,
    /// How many revisions to keep; 0 stores none
    #[arg(long, hide_short_help = true, default_value_t = DeployOptions::default().revision_limit, value_name = "NUMBER")]
    revisions_max_to_keep: usize,
    /// Keep the values that a Secret had, for one step back
    #[arg(long, hide_short_help = true, default_value_t = true)]
    keep_previous_secrets: bool,
}

fn check(name: &str) -> Result<Option<Preflight>, String> {
    let parse = || Preflight::named(name).ok_or_else(|| format!("use {}", Preflight::names()));
    (!name.is_empty()).then(parse).transpose()
}

impl WriteFlags {
    pub fn options(&self, session: &Session, changes: &ChangeFlags) -> DeployOptions {
        DeployOptions {
            changes: changes.options(&changes.apply, &session.global),
            prune: (!self.patch).then_some(self.prune),
            adopt: self.adopt,
            default_update_strategy: changes.apply.apply_default_update_strategy,
            trust_last_applied: changes.diff.diff_against_last_applied,
            preflight: self.preflight.as_ref().map(|checks| checks.iter().flatten().copied().collect()),
            server_dry_run: self.server_dry_run,
            history_limit: self.app_changes_max_to_keep,
            revision_limit: self.revisions_max_to_keep,
            keep_previous_secrets: self.keep_previous_secrets,
            message: self.message.clone().unwrap_or_default(),
            revert_drift: self.revert_drift,
            logs: match (self.logs, self.logs_all) {
                (_, true) => DeployLogs::All,
                (true, _) => DeployLogs::Annotated,
                _ => DeployLogs::Off,
            },
            preview: changes.is_preview(&session.global),
            lock_timeout: changes.apply.wait_timeout,
            ..DeployOptions::default()
        }
    }
}
