//! `rollback`.

use clap::Args;

use super::writes::WriteFlags;
use crate::DeployOptions;
use crate::cli::approval::{carry_out, exit_status};
use crate::cli::exit::Outcome;
use crate::cli::flags::{AppFlags, ChangeFlags, kind_and_name};
use crate::cli::session::Session;

pub const EXAMPLES: &str = "Examples:
  appctl rollback -a shop -c
  appctl rollback -a shop --to 3 --except secret/database";

#[derive(Args)]
pub struct RollbackArgs {
    #[command(flatten)]
    app: AppFlags,
    /// The revision to go back to [default: the last successful one before the current state]
    #[arg(long, value_name = "NUMBER")]
    to: Option<u64>,
    /// Leave this object as it is; may be repeated
    #[arg(long, value_delimiter = ',', value_parser = kind_and_name, value_name = "KIND/NAME")]
    except: Vec<String>,
    #[command(flatten)]
    writes: WriteFlags,
    #[command(flatten)]
    pub changes: ChangeFlags,
}

pub async fn run(session: &Session, arguments: &RollbackArgs) -> Outcome {
    let (app, changes) = (session.app(&arguments.app).await?, &arguments.changes);
    let options = DeployOptions { except: arguments.except.clone(), ..arguments.writes.options(session, changes) };
    let done = carry_out(session, app, changes, &changes.apply, false, async |app| {
        app.plan_rollback(arguments.to, &options).await
    })
    .await?;
    exit_status(session, changes, changes.apply.apply_exit_status, done.has_changes)
}
