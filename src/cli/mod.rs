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
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser};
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

/// A command line, and its arguments in their normal order.
type Parsed = (Cli, ArgMatches, Vec<OsString>);

/// Prints the help, or what is wrong, if the line is not a command.
fn parse(program: &str, typed: &[OsString]) -> Result<Parsed, ExitCode> {
    let command = command(program);
    let arguments = spelling::normalised(&command, typed);
    match command.try_get_matches_from(&arguments).and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok((cli, matches)) => Ok((cli, matches, arguments)),
        Err(help)
            if matches!(help.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand) =>
        {
            let plain = help::made_brief(plain_command(program)).try_get_matches_from(&arguments).err();
            let help = plain.filter(|plain| plain.kind() == help.kind()).unwrap_or(help);
            let _ = help.print();
            Err(ExitCode::from(u8::from(help.use_stderr())))
        }
        Err(error) => Err(misused(program, &arguments, help::explain(&error, &plain_command(program)))),
    }
}

/// Knows only the command that the line starts with. To define all others takes a tenth of a small app's preview.
fn parse_usual(typed: &[OsString]) -> Option<Parsed> {
    let named = Command::flags_of(typed.get(1)?.to_str()?)?;
    let root = spelling::in_go_style(Global::augment_args(clap::Command::new("appctl")).subcommand(named));
    let arguments = spelling::normalised(&root, typed);
    let matches = root.try_get_matches_from(&arguments).ok()?;
    let (command, global) = (Command::from_arg_matches(&matches).ok()?, Global::from_arg_matches(&matches).ok()?);
    Some((Cli { command: Some(command), version: false, global }, matches, arguments))
}

fn misused(program: &str, arguments: &[OsString], message: String) -> ExitCode {
    Ui::for_unparsed(program, arguments).finish(Err(Exit::usage(message)))
}

/// Runs the command line. The first argument is the name that the program was called by.
pub fn main(typed: Vec<OsString>) -> ExitCode {
    let program = typed.first().and_then(|path| Path::new(path).file_stem()?.to_str()).unwrap_or("appctl").to_owned();
    let (cli, matches, arguments) = match parse_usual(&typed).map_or_else(|| parse(&program, &typed), Ok) {
        Ok(parsed) => parsed,
        Err(code) => return code,
    };
    let misused = |message: String| misused(&program, &arguments, message);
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
