//! The command line: flags, prompts, tables and progress.

mod approval;
mod commands;
mod exit;
mod flags;
mod help;
mod output;
mod prompt;
mod session;
mod signals;
mod spelling;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser};
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use self::commands::Command;
use self::exit::Exit;
use self::flags::Global;
use self::output::Ui;
use self::session::Session;

const EXAMPLES: &str = "Examples:
  appctl diff -a shop -f config/       Show what a deploy would change
  appctl deploy -a shop -f config/     Show it, ask, apply it and wait
  appctl delete -a shop                Show all that would go, ask, and delete it
  appctl why -a shop                   Say what is stuck, and on what";

/// Deploy, preview and delete a labelled set of Kubernetes objects
#[derive(Parser)]
#[command(name = "appctl", after_help = EXAMPLES, arg_required_else_help = true, disable_version_flag = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the version
    #[arg(short = 'v', long)]
    version: bool,
    #[command(flatten)]
    global: Global,
}

/// The definition of every command and flag, for a program of this name.
pub fn command(program: &str) -> clap::Command {
    spelling::in_go_style(plain_command(program).mut_subcommand("app-group", commands::group::with_delete_flags))
}

/// The same with ordinary switches, whose help is easier to read.
fn plain_command(program: &str) -> clap::Command {
    Cli::command().name(program.to_owned()).bin_name(invocation(program))
}

/// What a user types to run the program.
fn invocation(program: &str) -> String {
    program.strip_prefix("kubectl-").map_or(program.to_owned(), |plugin| format!("kubectl {plugin}"))
}

/// Runs the command line. The first argument is the name that the program was called by.
pub fn main(typed: Vec<OsString>) -> ExitCode {
    let program = typed.first().and_then(|path| Path::new(path).file_stem()?.to_str()).unwrap_or("appctl").to_owned();
    let command = command(&program);
    let arguments = spelling::normalised(&command, &typed);
    let parsed =
        command.try_get_matches_from(&arguments).and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let misused = |message: String| Ui::for_unparsed(&program, &arguments).finish(Err(Exit::usage(message)));
    let (cli, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(help)
            if matches!(help.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand) =>
        {
            let plain = help::made_brief(plain_command(&program)).try_get_matches_from(&arguments).err();
            let help = plain.filter(|plain| plain.kind() == help.kind()).unwrap_or(help);
            let _ = help.print();
            return ExitCode::from(u8::from(help.use_stderr()));
        }
        Err(error) => return misused(help::explain(&error, &plain_command(&program))),
    };
    // The last one would count, and that may not be the one that was meant.
    let apps = session::innermost(&matches).try_get_many::<String>("app").into_iter().flatten().flatten();
    if let Some((one, other)) = apps.unique().next_tuple() {
        return misused(format!("--app was given as '{one}' and as '{other}': name one app"));
    }
    let mut command = match cli.command {
        _ if cli.version => Command::Version,
        Some(command) => command,
        None => return misused("no command was given: --help lists them".to_owned()),
    };
    let ui = Arc::new(Ui::new(&program, &cli.global, command.manner()));
    // The worker only moves bytes. The command runs on this thread, and what takes long on rayon's.
    let runtime = match tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return ui.finish(Err(Exit::usage(format!("cannot start: {error}")))),
    };
    let session = Session {
        ui: Arc::clone(&ui),
        global: cli.global,
        cancel: CancellationToken::new(),
        arguments: typed,
        matches,
        reveals_secrets: command.change_flags().is_some_and(|flags| !flags.diff.diff_mask),
        program,
        stdin_is_input: Default::default(),
        subject: Default::default(),
    };
    let outcome = runtime.block_on(async {
        tokio::spawn(signals::cancel_on_signal(session.cancel.clone()));
        Box::pin(command.run(&session)).await
    });
    // A thread may still be reading the prompt's answer.
    runtime.shutdown_background();
    ui.finish(outcome)
}
