//! `delete`.

use std::path::PathBuf;

use clap::Args;

use super::{delete_many, deploy};
use crate::cli::approval::{carry_out, exit_status};
use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::{ApplyFlags, ChangeFlags, NamespaceFlags, SelectionFlags};
use crate::cli::session::Session;
use crate::manifest::Source;
use crate::{App, DeleteOptions};

pub const EXAMPLES: &str = "Examples:
  appctl delete -a shop --diff-run
  appctl delete -A --app-selector env=preview --older-than 7d
  appctl delete -a helm:shop
  appctl delete -f namespace.yaml --diff-run
  appctl delete -a shop --backup shop.yaml
  appctl delete -a shop -y --wake-controllers --force-finalizers-after 5m";

#[derive(Args)]
pub struct DeleteArgs {
    /// The app's name, label:key=value, or helm:RELEASE
    #[arg(short, long, conflicts_with = "SelectionFlags", value_name = "NAME")]
    app: Option<String>,
    /// In place of an app, the objects that these manifests name: a file, a folder, a URL, or - for stdin
    #[arg(short, long, value_delimiter = ',', conflicts_with_all = ["app", "SelectionFlags", "app_namespace", "noop", "prev_app"])]
    file: Vec<Source>,
    #[command(flatten)]
    place: NamespaceFlags,
    #[command(flatten)]
    selection: SelectionFlags,
    /// First write the app's objects to this new file, from which deploy brings them back
    #[arg(long, conflicts_with = "SelectionFlags", value_name = "FILE")]
    backup: Option<PathBuf>,
    /// Scale the app's workloads from 0 to 1 first, so that they can clear finalizers
    #[arg(long)]
    wake_controllers: bool,
    /// Forget the app, and leave all of its objects running
    #[arg(long)]
    noop: bool,
    /// If the app does not exist, delete this one
    #[arg(long, hide_short_help = true, conflicts_with = "SelectionFlags", value_name = "NAME")]
    prev_app: Option<String>,
    #[command(flatten)]
    pub changes: ChangeFlags,
}

pub async fn run(session: &Session, arguments: &DeleteArgs) -> Outcome {
    if arguments.app.is_none() && arguments.file.is_empty() && !arguments.selection.is_narrow() {
        return Err(Exit::usage("Say what to delete, with --app, --file, --app-selector or --older-than"));
    }
    if arguments.selection.all_namespaces
        && arguments.place.namespace.as_ref().or(arguments.place.app_namespace.as_ref()).is_some()
    {
        return Err(Exit::usage(
            "-A deletes in all namespaces, and not only in the one that is named: drop one of the two",
        ));
    }
    let (cluster, changes) = (session.connect().await?, &arguments.changes);
    let mut options = options(session, changes, &changes.apply);
    (options.orphan_all, options.wake_controllers) = (arguments.noop, arguments.wake_controllers);
    (options.backup, options.changes.previous_name) = (arguments.backup.clone(), arguments.prev_app.clone());

    let app = match &arguments.app {
        Some(name) => session.app_named(&cluster, name, &arguments.place)?,
        None if arguments.file.is_empty() => {
            let namespace =
                (!arguments.selection.all_namespaces).then(|| session.record_namespace(&cluster, &arguments.place));
            return delete_many::run(
                session,
                &cluster,
                (namespace.as_deref(), &arguments.selection),
                changes,
                &options,
            )
            .await;
        }
        None => {
            let documents = deploy::read(session, &arguments.file).await?;
            if documents.is_empty() {
                return Err(Exit::usage("The input names no object, so there is nothing to delete: check -f"));
            }
            App::of_files(&cluster, documents, &session.namespace(&cluster, &arguments.place))?
                .with_cancellation(session.cancel.clone())
        }
    };
    let done =
        carry_out(session, app, changes, &changes.apply, true, async |app| app.plan_delete(&options).await).await?;
    if done.operation.finds_nothing() {
        return Ok(());
    }
    exit_status(session, changes, changes.apply.apply_exit_status, done.has_changes)
}

pub fn options(session: &Session, changes: &ChangeFlags, apply: &ApplyFlags) -> DeleteOptions {
    DeleteOptions {
        changes: changes.options(apply, &session.global),
        with_contents: changes.diff.diff_changes,
        ..DeleteOptions::default()
    }
}
