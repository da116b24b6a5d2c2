//! `delete`.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::app::{App, DeleteOptions, Error, Operation};
use crate::cli::approval::{Job, carry_out, exit_status};
use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::{AppFlags, ApplyFlags, ChangeFlags};
use crate::cli::session::Session;
use crate::run::Code;

pub const EXAMPLES: &str = "Examples:
  appctl delete -a shop --diff-run
  appctl delete -a shop --backup shop.yaml
  appctl delete -a shop -y --wake-controllers --force-finalizers-after 5m

-h shows the usual flags, and --help all of them. A switch is turned off as --flag=false.";

#[derive(Args)]
pub struct DeleteArgs {
    #[command(flatten)]
    app: AppFlags,
    /// First write the app's objects to this new file, from which deploy brings them back
    #[arg(long, value_name = "FILE")]
    backup: Option<PathBuf>,
    /// Scale the app's workloads from 0 to 1 first, so that they can clear finalizers
    #[arg(long)]
    wake_controllers: bool,
    /// Forget the app, and leave all of its objects running
    #[arg(long)]
    noop: bool,
    /// If the app does not exist, delete this one
    #[arg(long, hide_short_help = true, value_name = "NAME")]
    prev_app: Option<String>,
    #[command(flatten)]
    pub changes: ChangeFlags,
}

pub async fn run(session: &Session, arguments: &DeleteArgs) -> Outcome {
    let (app, changes) = (session.app(&arguments.app).await?, &arguments.changes);
    let mut options = options(session, changes, &changes.apply, arguments.prev_app.as_ref());
    (options.forget, options.wake_controllers) = (arguments.noop, arguments.wake_controllers);
    options.with_contents |= arguments.backup.is_some();
    let done = carry_out(
        session,
        app,
        changes,
        &changes.apply,
        Delete { session, options, backup: arguments.backup.as_deref(), has_backup: false },
    )
    .await?;
    if done.operation.finds_nothing() {
        Ok(())
    } else {
        exit_status(session, changes, changes.apply.apply_exit_status, done.has_changes)
    }
}

fn options(
    session: &Session,
    changes: &ChangeFlags,
    apply: &ApplyFlags,
    previous_name: Option<&String>,
) -> DeleteOptions {
    let with_contents = changes.diff.diff_changes || session.global.output.is_some();
    DeleteOptions {
        changes: changes.options(apply, &session.global, previous_name),
        with_contents,
        ..DeleteOptions::default()
    }
}

/// Deletes one app of a group. Returns whether there were changes.
pub async fn delete(session: &Session, app: App, changes: &ChangeFlags, apply: &ApplyFlags) -> Outcome<bool> {
    let job = Delete { session, options: options(session, changes, apply, None), backup: None, has_backup: false };
    Ok(carry_out(session, app, changes, apply, job).await?.has_changes)
}

struct Delete<'a> {
    session: &'a Session,
    options: DeleteOptions,
    backup: Option<&'a Path>,
    /// This run wrote the backup, for a plan that was then overtaken before it changed anything.
    has_backup: bool,
}

impl Job for Delete<'_> {
    const ALWAYS_ASKS: bool = true;

    async fn plan(&mut self, app: &App) -> Result<Operation, Error> {
        let operation = app.plan_delete(&self.options).await?;
        match self
            .backup
            .filter(|path| !self.has_backup && !operation.finds_nothing() && path.symlink_metadata().is_ok())
        {
            Some(path) => Err(Error::Usage(format!(
                "The backup {} already exists: name another file, or drop --backup to finish an earlier delete",
                path.display()
            ))),
            None => Ok(operation),
        }
    }

    fn prepare(&mut self, operation: &Operation) -> Outcome {
        let Some(path) = self.backup else { return Ok(()) };
        if self.has_backup {
            let message = format!(
                "The app changed after the backup {} was written, and nothing was deleted: run the command again with another file",
                path.display()
            );
            return Err(Exit::failure(Code::Conflict, message));
        }
        operation.write_backup(path)?;
        self.has_backup = true;
        self.session.ui.notice(&format!(
            "Wrote the backup {}. It holds Secret values; volume contents are not in it",
            path.display()
        ));
        Ok(())
    }

    fn may_restart(&self) -> bool {
        self.backup.is_none()
    }
}
