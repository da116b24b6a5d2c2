//! From the words that were typed to a command and its flags.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser};

use super::commands::{self, Command};
use super::exit::Exit;
use super::flags::Global;
use super::output::Ui;
use super::{help, spelling};

const EXAMPLES: &str = "Examples:
  appctl diff -a shop -f config/       Show what a deploy would change
  appctl deploy -a shop -f config/     Show it, ask, apply it and wait
  appctl delete -a shop                Show all that would go, ask, and delete it
  appctl why -a shop                   Say what is stuck, and on what";

/// Deploy, preview and delete a labelled set of Kubernetes objects
#[derive(Parser)]
#[command(name = "appctl", after_help = EXAMPLES, arg_required_else_help = true, disable_version_flag = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Print the version
    #[arg(short = 'v', long)]
    pub version: bool,
    #[command(flatten)]
    pub global: Global,
}

/// The definition of every command and flag, for a program of this name.
pub fn command(program: &str) -> clap::Command {
    spelling::in_go_style(plain_command(program).mut_subcommand("app-group", commands::group::with_delete_flags))
}

/// The same with ordinary switches, whose help is easier to read.
pub fn plain_command(program: &str) -> clap::Command {
    Cli::command().name(program.to_owned()).bin_name(invocation(program))
}

/// What a user types to run the program.
pub fn invocation(program: &str) -> String {
    program.strip_prefix("kubectl-").map_or(program.to_owned(), |plugin| format!("kubectl {plugin}"))
}

pub struct Parsed {
    pub cli: Cli,
    pub matches: ArgMatches,
    /// In their normal order.
    pub arguments: Vec<OsString>,
}

/// Prints the help, or what is wrong, if the line is not a command.
pub fn parse(program: &str, typed: &[OsString]) -> Result<Parsed, ExitCode> {
    parse_usual(typed).map_or_else(|| parse_any(program, typed), Ok)
}

fn parse_any(program: &str, typed: &[OsString]) -> Result<Parsed, ExitCode> {
    let command = command(program);
    let arguments = spelling::normalised(&command, typed);
    match command.try_get_matches_from(&arguments).and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok((cli, matches)) => Ok(Parsed { cli, matches, arguments }),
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

/// Knows only the command that the line starts with. Defining all the others would be felt in a small app's preview.
fn parse_usual(typed: &[OsString]) -> Option<Parsed> {
    let named = Command::flags_of(typed.get(1)?.to_str()?)?;
    let root = spelling::in_go_style(Global::augment_args(clap::Command::new("appctl")).subcommand(named));
    let arguments = spelling::normalised(&root, typed);
    let matches = root.try_get_matches_from(&arguments).ok()?;
    let (command, global) = (Command::from_arg_matches(&matches).ok()?, Global::from_arg_matches(&matches).ok()?);
    Some(Parsed { cli: Cli { command: Some(command), version: false, global }, matches, arguments })
}

pub fn misused(program: &str, arguments: &[OsString], message: String) -> ExitCode {
    Ui::for_unparsed(program, arguments).finish(Err(Exit::usage(message)))
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split(' ').map(OsString::from).collect_vec()
    }

    /// Each flag of the command, with its values and where they came from.
    fn flags(parsed: &Parsed) -> Vec<String> {
        let (name, matches) = parsed.matches.subcommand().unwrap();
        let describe = |id: &str| {
            let values = matches.get_raw(id).into_iter().flatten().collect_vec();
            format!("{name} {id} {values:?} {:?}", matches.value_source(id))
        };
        matches.ids().map(|id| describe(id.as_str())).sorted().collect()
    }

    #[test]
    fn one_command_alone_reads_its_line_as_all_together_do() {
        for line in [
            "appctl deploy -a list -f delete -y --wait=false --labels= --context deploy -n x -n y",
            "appctl diff -a a -a b -f - -c=false -o json --as help",
            "appctl delete -A --older-than 1h --json --filter-kind Secret",
        ] {
            let [usual, any] = [parse_usual(&words(line)), parse_any("appctl", &words(line)).ok()].map(Option::unwrap);
            assert_eq!((flags(&usual), usual.arguments), (flags(&any), any.arguments), "{line}");
        }
    }

    #[test]
    fn help_errors_and_other_orders_are_left_to_the_whole_command_line() {
        for line in ["appctl deploy --help", "appctl deploy -a a", "appctl -n x delete -a a", "appctl delete -a a -v"] {
            assert!(parse_usual(&words(line)).is_none(), "{line}");
        }
    }
}
