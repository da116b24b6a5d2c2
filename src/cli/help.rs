//! Help that leads with what most people need, and what to say about a command line that makes no sense.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, Command};
use itertools::Itertools;

use crate::object::is_similar;

/// What other tools call the commands.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("inspect", &["status", "get", "describe", "show"]),
    ("why", &["status", "describe"]),
    ("deploy", &["apply", "install", "upgrade", "create", "sync"]),
    ("delete", &["uninstall", "remove", "rm", "destroy"]),
    ("diff", &["plan", "preview"]),
    ("rollback", &["undo", "revert"]),
];

/// `--help` has the examples, the usual flags, and the names of the rest. The `help` command explains them all.
pub fn made_brief(root: Command) -> Command {
    let help = Arg::new("help").short('h').long("help").action(ArgAction::HelpShort).global(true).hide(true);
    let (inherited, program) = (rare_flags(&root), root.get_bin_name().unwrap_or_default().to_owned());
    arrange(root.disable_help_flag(true).arg(help), &format!("{program} help"), &inherited)
}

fn rare_flags(command: &Command) -> Vec<String> {
    let rare = command.get_arguments().filter(|flag| flag.is_hide_short_help_set() && !flag.is_hide_set());
    rare.filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
}

fn arrange(command: Command, full_help: &str, inherited: &[String]) -> Command {
    let examples = command.get_after_help().map_or_default(|examples| format!("{examples}\n\n"));
    let rest = rare_flags(&command).iter().chain(inherited).unique().join(" ");
    let switches = "A switch is turned off as --flag=false.";
    command
        .help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{examples}{{all-args}}{{after-help}}"))
        .after_help(format!("{switches} `{full_help}` also explains:\n  {rest}"))
        .after_long_help(switches)
        .mut_subcommands(|inner| {
            let full_help = format!("{full_help} {}", inner.get_name());
            arrange(inner, &full_help, inherited)
        })
}

pub fn explain(error: &clap::Error, root: &Command) -> String {
    match (error.kind(), error.get(ContextKind::ValidSubcommand), error.get(ContextKind::InvalidSubcommand)) {
        (ErrorKind::MissingSubcommand, Some(ContextValue::Strings(names)), _) => {
            let is_full = |name: &&String| {
                *name != "help" && !names.iter().any(|other| other != *name && other.starts_with(*name))
            };
            format!("Use one of available subcommands: {}", names.iter().filter(is_full).sorted().join(", "))
        }
        // clap would also suggest hidden commands, and aliases of one letter.
        (ErrorKind::InvalidSubcommand, _, Some(ContextValue::String(typed))) => {
            let visible = |command: &Command| {
                command
                    .get_subcommands()
                    .filter(|one| !one.is_hide_set())
                    .map(|one| one.get_name().to_owned())
                    .collect_vec()
            };
            let names = [root].into_iter().chain(root.get_subcommands()).flat_map(visible);
            let meant =
                SYNONYMS.iter().filter(|(_, others)| others.contains(&&**typed)).map(|(name, _)| (*name).to_owned());
            let meant = meant
                .chain(names.filter(|name| name != typed && is_similar(name, typed)))
                .unique()
                .map(|name| format!("'{name}'"))
                .join(" or ");
            let advice =
                if meant.is_empty() { "--help lists them".to_owned() } else { format!("did you mean {meant}?") };
            format!("unknown command '{typed}': {advice}")
        }
        _ => error.render().to_string().trim_start_matches("error: ").trim_end().to_owned(),
    }
}
