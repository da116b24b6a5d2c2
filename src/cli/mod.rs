//! The command line: flags, prompts, tables and progress.

mod approval;
mod arguments;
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

use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use self::arguments::Parsed;
pub use self::arguments::command;
use self::commands::Command;
use self::exit::Exit;
use self::output::Ui;
use self::session::Session;

/// Runs the command line. The first argument is the name that the program was called by.
pub fn main(typed: Vec<OsString>) -> ExitCode {
    let program = typed.first().and_then(|path| Path::new(path).file_stem()?.to_str()).unwrap_or("appctl").to_owned();
    let Parsed { cli, matches, arguments } = match arguments::parse(&program, &typed) {
        Ok(parsed) => parsed,
        Err(code) => return code,
    };
    let misused = |message: String| arguments::misused(&program, &arguments, message);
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
