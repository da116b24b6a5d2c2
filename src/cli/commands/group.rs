//! `app-group`: one app for each folder of a directory.

use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, Args, FromArgMatches, Subcommand};
use serde_json::json;

use super::deploy::InputFlags;
use super::{delete, deploy};
use crate::App;
use crate::app::{Turn, plan_group};
use crate::cli::approval::{Done, carry_out, exit_status};
use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::{ApplyFlags, ChangeFlags, NamespaceFlags};
use crate::cli::session::Session;
use crate::cli::spelling::in_go_style;
use crate::cluster::Cluster;
use crate::manifest::Source;

const GROUP_LABEL: &str = "kapp.k14s.io/app-group";
const DELETE_PREFIX: &str = "delete-";

const TWINS: &str =
    "Each apply option has a twin, such as --delete-wait-timeout, which overrides it for the apps that are deleted.";

#[derive(Subcommand)]
pub enum GroupCommand {
    /// Deploy an app GROUP-FOLDER for each folder, and delete the group's apps whose folder is gone
    #[command(visible_aliases = ["d", "dep"], after_help = TWINS)]
    Deploy(Box<GroupDeployArgs>),
    /// Delete all of the group's apps
    Delete(Box<GroupDeleteArgs>),
}

#[derive(Args)]
struct GroupFlags {
    /// The group's name
    #[arg(short, long, value_parser = clap::builder::NonEmptyStringValueParser::new(), value_name = "NAME")]
    group: String,
    #[command(flatten)]
    place: NamespaceFlags,
}

#[derive(Args)]
pub struct GroupDeployArgs {
    #[command(flatten)]
    group: GroupFlags,
    /// Holds one folder for each app
    #[arg(short, long)]
    directory: PathBuf,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    changes: ChangeFlags,
}

#[derive(Args)]
pub struct GroupDeleteArgs {
    #[command(flatten)]
    group: GroupFlags,
    #[command(flatten)]
    changes: ChangeFlags,
}

impl GroupCommand {
    pub fn change_flags(&mut self) -> &mut ChangeFlags {
        match self {
            Self::Deploy(arguments) => &mut arguments.changes,
            Self::Delete(arguments) => &mut arguments.changes,
        }
    }
}

fn apply_flags() -> clap::Command {
    in_go_style(ApplyFlags::augment_args(clap::Command::new("delete").no_binary_name(true)))
}

/// Gives `app-group deploy` a second set of apply flags, for the apps that it deletes.
pub fn with_delete_flags(group: clap::Command) -> clap::Command {
    let prefixed = |flag: &Arg| {
        let name = format!("{DELETE_PREFIX}{}", flag.get_long().unwrap_or_default());
        flag.clone().id(name.clone()).long(name).hide(true)
    };

    group.mut_subcommand("deploy", |deploy| deploy.args(apply_flags().get_arguments().map(prefixed)))
}

fn delete_flags(session: &Session) -> Outcome<ApplyFlags> {
    let matches = session.own_matches();
    let given = |flag: &Arg| {
        let typed = |id: &str| {
            matches.get_raw(id).filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine))?.next()
        };
        let long = flag.get_long()?;
        let value = typed(&format!("{DELETE_PREFIX}{long}")).or_else(|| typed(flag.get_id().as_str()))?;
        Some(format!("--{long}={}", value.display()))
    };
    let arguments: Vec<String> = apply_flags().get_arguments().filter_map(given).collect();
    let parsed =
        apply_flags().try_get_matches_from(arguments).and_then(|matches| ApplyFlags::from_arg_matches(&matches));
    parsed.map_err(|error| Exit::usage(error.to_string()))
}

pub async fn run(session: &Session, mut command: GroupCommand) -> Outcome {
    let mut run = GroupRun { session, cluster: session.connect().await?, plans: Vec::new(), has_changes: false };
    let outcome = match &command {
        GroupCommand::Deploy(arguments) => run.deploy(arguments).await,
        GroupCommand::Delete(arguments) => run.delete(arguments).await,
    };
    run.plans.extend(session.ui.take_document());
    session.ui.document("Result", || json!({"plans": run.plans}));
    let is_reported = command.change_flags().apply.apply_exit_status
        || (matches!(command, GroupCommand::Deploy(_)) && delete_flags(session)?.apply_exit_status);
    outcome.and_then(|()| exit_status(session, command.change_flags(), is_reported, run.has_changes))
}

struct GroupRun<'a> {
    session: &'a Session,
    cluster: Cluster,
    plans: Vec<serde_json::Value>,
    has_changes: bool,
}

impl GroupRun<'_> {
    async fn deploy(&mut self, arguments: &GroupDeployArgs) -> Outcome {
        let (session, GroupFlags { group, place }) = (self.session, &arguments.group);
        let folders = folders_of(&arguments.directory)
            .map_err(|error| Exit::usage(format!("Reading directory {}: {error}", arguments.directory.display())))?;
        if folders.is_empty() && !arguments.input.dangerous_allow_empty_list_of_resources {
            let directory = arguments.directory.display();
            return Err(Exit::usage(format!(
                "{directory} has no folders, so every app of the group would be deleted: pass --dangerous-allow-empty-list-of-resources if that is meant"
            )));
        }
        let mut options = arguments.input.options(session, &arguments.changes, session.namespace(&self.cluster, place));
        options.record_labels.insert(GROUP_LABEL.to_owned(), group.clone());
        let mut deployed = Vec::new();
        for folder in &folders {
            let name = format!("{group}-{}", folder.file_name().unwrap_or_default().display());
            let app = session.app_named(&self.cluster, &name, place)?;
            deployed.push((app, deploy::read(session, &[Source::Path(folder.clone())]).await?.into()));
        }
        let mut deleted = if options.prune.is_some() { self.apps(&arguments.group).await? } else { Vec::new() };
        deleted.retain(|app| deployed.iter().all(|(staying, _)| staying.name() != app.name()));
        let (changes, delete_flags) = (&arguments.changes, delete_flags(session)?);
        let delete_options = delete::options(session, changes, &delete_flags);
        let planned =
            session.interruptible(plan_group(Some((deployed, &options)), (&deleted, &delete_options))).await?;
        for (index, turn) in self.in_order(planned, changes) {
            let Some(folder) = folders.get(index) else {
                self.carry_out(turn, None, changes, &delete_flags).await?;
                continue;
            };
            let app = turn.app.clone();
            let done = self.carry_out(turn, Some(folder), changes, &changes.apply).await;
            arguments.input.write_metadata(&app, done).await?;
        }
        Ok(())
    }

    async fn delete(&mut self, GroupDeleteArgs { group, changes }: &GroupDeleteArgs) -> Outcome {
        let (apps, options) = (self.apps(group).await?, delete::options(self.session, changes, &changes.apply));
        let planned = self.session.interruptible(plan_group(None, (&apps, &options))).await?;
        for (_, turn) in self.in_order(planned, changes) {
            self.carry_out(turn, None, changes, &changes.apply).await?;
        }
        Ok(())
    }

    /// If one of the plans may not run, that one comes first, so that it is shown and nothing is written.
    fn in_order(&self, planned: Vec<Turn>, changes: &ChangeFlags) -> Vec<(usize, Turn)> {
        let mut planned: Vec<_> = planned.into_iter().enumerate().collect();
        if !changes.is_preview(&self.session.global) {
            planned.sort_by_cached_key(|(_, turn)| {
                turn.planned.as_ref().is_none_or(|planned| planned.plan().check().is_ok())
            });
        }
        planned
    }

    /// `folder` is `None` for a delete.
    async fn carry_out(
        &mut self,
        turn: Turn,
        folder: Option<&Path>,
        changes: &ChangeFlags,
        apply: &ApplyFlags,
    ) -> Outcome<Done> {
        let (session, app) = (self.session, turn.app.clone());
        session.ui.line(&match folder {
            Some(folder) => format!("--- deploying app {app} from {}", folder.display()),
            None => format!("--- deleting app {app}"),
        });
        let have_changed = self.has_changes && !changes.is_preview(&session.global);
        let done =
            carry_out(session, app, changes, apply, folder.is_none(), async |app| turn.take(app, have_changed).await)
                .await?;
        self.has_changes |= done.has_changes;
        self.plans.extend(session.ui.take_document());
        Ok(done)
    }

    async fn apps(&self, GroupFlags { group, place }: &GroupFlags) -> Outcome<Vec<App>> {
        let (session, namespace) = (self.session, self.session.record_namespace(&self.cluster, place));
        let all = session.interruptible(App::list(&self.cluster, Some(&namespace))).await?;
        let ours = all.iter().filter(|app| app.record.label(GROUP_LABEL) == Some(group));
        ours.map(|app| session.app_named(&self.cluster, &app.name, place)).collect()
    }
}

/// A link that leads nowhere is an error, since the app behind it would otherwise be deleted.
fn folders_of(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b".") && entry.path().metadata()?.is_dir() {
            folders.push(entry.path());
        }
    }
    folders.sort();
    Ok(folders)
}
