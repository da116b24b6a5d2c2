//! One module for each command.

mod about;
mod app_change;
mod completion;
mod delete;
mod delete_many;
mod deploy;
mod drift;
mod export;
pub mod group;
mod history;
mod inspect;
mod list;
mod logs;
mod rename;
mod rollback;
mod why;
mod writes;

use clap::parser::ValueSource;
use clap::{Args, Subcommand};

use super::exit::{Exit, Outcome};
use super::flags::{AppFlags, ChangeFlags, Format};
use super::output::Manner;
use super::session::Session;
use crate::Code;

#[derive(Subcommand)]
pub enum Command {
    /// Show what would change, ask, apply it, wait, and prune what left the input
    #[command(visible_aliases = ["d", "dep"], after_help = deploy::EXAMPLES)]
    Deploy(Box<deploy::DeployArgs>),
    /// Show what a deploy would change; short for deploy --diff-run -c
    Diff(Box<deploy::DeployArgs>),
    /// Show all that would go, ask, delete it, and wait until it is gone
    #[command(after_help = delete::EXAMPLES)]
    Delete(Box<delete::DeleteArgs>),
    /// Say what holds back the app's objects
    Why(AppFlags),
    /// List the app's revisions, or show what one changed
    History(history::HistoryArgs),
    /// Deploy an earlier revision, with the same preview and guards
    #[command(after_help = rollback::EXAMPLES)]
    Rollback(Box<rollback::RollbackArgs>),
    /// Show what differs from the last revision, and who changed it
    Drift(drift::DriftArgs),
    /// Write the live app, or a revision, as manifests
    Export(export::ExportArgs),
    /// List the app's objects
    #[command(visible_alias = "i", aliases = ["is", "insp"])]
    Inspect(Box<inspect::InspectArgs>),
    /// List apps
    #[command(visible_alias = "ls", alias = "l")]
    List(Box<list::ListArgs>),
    /// Print the logs of the app's Pods
    Logs(logs::LogsArgs),
    /// Print the label of the app's objects
    Label(AppFlags),
    /// Give the app another name, or move its record
    Rename(rename::RenameArgs),
    /// List or trim kapp's history of the app
    #[command(subcommand, visible_alias = "ac", aliases = ["app-changes", "appchange", "appchanges"])]
    AppChange(app_change::HistoryCommand),
    /// Deploy or delete one app for each folder of a directory
    #[command(subcommand, visible_alias = "ag", alias = "appgroup")]
    AppGroup(group::GroupCommand),
    /// Print the default Config
    DeployConfig,
    /// Print the version
    Version,
    /// Print a completion script
    Completion {
        /// The shell
        shell: clap_complete::Shell,
        /// In place of the script, print what can complete this command line
        #[arg(long, hide = true, allow_hyphen_values = true)]
        line: Option<String>,
    },
    /// Print the manual page
    Man,
    #[command(hide = true, alias = "t", disable_help_flag = true)]
    Tools(Ignored),
    #[command(hide = true, aliases = ["cm", "cfg", "config-maps", "configmap", "configmaps"], disable_help_flag = true)]
    ConfigMap(Ignored),
    #[command(hide = true, aliases = ["sa", "service-accounts", "serviceaccount"], disable_help_flag = true)]
    ServiceAccount(Ignored),
}

#[derive(Args)]
pub struct Ignored {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    _arguments: Vec<String>,
}

impl Command {
    /// The flags of a command that people wait for.
    pub fn flags_of(name: &str) -> Option<clap::Command> {
        let command = clap::Command::new(name.to_owned());
        match name {
            "deploy" | "diff" => Some(deploy::DeployArgs::augment_args(command)),
            "delete" => Some(delete::DeleteArgs::augment_args(command)),
            _ => None,
        }
    }

    pub fn change_flags(&mut self) -> Option<&mut ChangeFlags> {
        match self {
            Self::Deploy(arguments) | Self::Diff(arguments) => Some(&mut arguments.changes),
            Self::Delete(arguments) => Some(&mut arguments.changes),
            Self::Rollback(arguments) => Some(&mut arguments.changes),
            Self::AppGroup(command) => Some(command.change_flags()),
            _ => None,
        }
    }

    pub fn manner(&mut self) -> Manner {
        Manner {
            changes_things: self.change_flags().is_some(),
            draws_graph: self.change_flags().is_some_and(|flags| flags.diff.graph.is_some()),
            is_verbatim: matches!(self, Self::Completion { .. } | Self::Man),
        }
    }

    /// For an app that does not exist, the error says what may have been meant.
    pub async fn run(self, session: &Session) -> Outcome {
        let (mut outcome, app) = (self.dispatch(session).await, session.subject.take());
        if let (Err(Exit { code: Some(Code::NotFound), message, .. }), Some(app)) = (&mut outcome, app) {
            let hints = session.interruptible(async { Ok(app.lookalikes().await) }).await?;
            message.extend(hints.iter().map(|hint| format!("\n  {hint}")));
        }
        outcome
    }

    async fn dispatch(mut self, session: &Session) -> Outcome {
        let shows_diffs = matches!(self, Self::Diff(_)) || session.global.output.is_some();
        if let Some(flags) = self.change_flags()
            && session.own_matches().value_source("diff_changes") != Some(ValueSource::CommandLine)
        {
            flags.diff.diff_changes = shows_diffs;
        }
        if session.global.output == Some(Format::Markdown) && self.change_flags().is_none() {
            return Err(Exit::usage(
                "-o markdown prints a plan, so it goes with deploy, diff, rollback and delete: use -o json here",
            ));
        }
        if self.manner().draws_graph && (session.global.json || session.global.output.is_some()) {
            return Err(Exit::usage(
                "--graph takes the place of the plan on stdout, so it does not go with --json or -o",
            ));
        }
        let left_out = |name: &str, instead: &str| {
            Err(Exit::usage(format!("kapp's '{name}' command is not part of appctl: use {instead}")))
        };
        match self {
            Self::Deploy(arguments) => deploy::run(session, &arguments).await,
            Self::Diff(mut arguments) => {
                arguments.changes.diff.diff_run = true;
                deploy::run(session, &arguments).await
            }
            Self::Delete(arguments) => delete::run(session, &arguments).await,
            Self::Why(flags) => why::run(session, &flags).await,
            Self::Inspect(arguments) => inspect::run(session, &arguments).await,
            Self::List(arguments) => list::run(session, &arguments).await,
            Self::Logs(arguments) => logs::run(session, arguments).await,
            Self::Label(flags) => about::label(session, &flags).await,
            Self::Rename(arguments) => rename::run(session, &arguments).await,
            Self::AppChange(command) => app_change::run(session, command).await,
            Self::History(arguments) => history::run(session, &arguments).await,
            Self::Rollback(arguments) => rollback::run(session, &arguments).await,
            Self::Drift(arguments) => drift::run(session, &arguments).await,
            Self::Export(arguments) => export::run(session, &arguments).await,
            Self::AppGroup(command) => Box::pin(group::run(session, command)).await,
            Self::DeployConfig => about::deploy_config(session),
            Self::Version => about::version(session),
            Self::Completion { shell, line: None } => {
                about::print(session, &completion::script(shell, &session.program))
            }
            Self::Completion { line: Some(line), .. } => completion::offer(session, &line).await,
            Self::Man => about::man(session),
            Self::Tools(_) => left_out("tools", "'appctl diff', or a YAML diff tool"),
            Self::ConfigMap(_) => left_out("config-map", "'kubectl get configmaps'"),
            Self::ServiceAccount(_) => left_out("service-account", "'kubectl get serviceaccounts'"),
        }
    }
}
