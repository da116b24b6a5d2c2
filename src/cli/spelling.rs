//! The ways of writing a command line that kapp accepts and clap does not.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command};

/// Flags for which an empty value, as from an unset shell variable, means "not given". An empty filter is an error
/// instead, since dropping it would widen a delete.
const OPTIONAL_WHEN_EMPTY: &[&str] = &[
    "--allow-ns",
    "--app-metadata-file-output",
    "--app-namespace",
    "--apply-default-update-strategy",
    "--column",
    "--into-ns",
    "--kubeconfig",
    "--kubeconfig-context",
    "--kubeconfig-yaml",
    "--labels",
    "--map-ns",
    "--namespace",
    "--new-name",
    "--new-namespace",
    "--prev-app",
    "-n",
];

/// Lets every switch be written `--flag=false`, and every flag be repeated with the last one counting.
pub fn in_go_style(command: Command) -> Command {
    let command = command.args_override_self(true).mut_args(|argument| {
        let is_tristate = argument.get_value_parser().type_id() == std::any::TypeId::of::<bool>();
        let argument = match argument.get_action() {
            ArgAction::SetTrue if argument.get_default_values().is_empty() => {
                argument.default_value("false").hide_default_value(true)
            }
            ArgAction::SetTrue => argument,
            ArgAction::Set if is_tristate => argument,
            // All are kept, so that two different ones can be refused.
            ArgAction::Set if argument.get_id() == "app" => return argument.action(ArgAction::Append),
            _ => return argument,
        };
        (argument.action(ArgAction::Set).num_args(0..=1).require_equals(true).default_missing_value("true"))
            .hide_possible_values(true)
            .value_name("BOOL")
            .value_parser(clap::builder::BoolishValueParser::new())
    });
    command.mut_subcommands(in_go_style)
}

/// Moves the command's name in front of the flags, and drops flags that are empty.
pub fn normalised(root: &Command, arguments: &[OsString]) -> Vec<OsString> {
    let mut rest = arguments.iter();
    let (mut names, mut flags, mut command): (Vec<&OsString>, Vec<&OsString>, _) =
        (rest.next().into_iter().collect(), Vec::new(), root);
    while let Some(argument) = rest.next() {
        let word = argument.to_string_lossy();
        if let Some(subcommand) = command.find_subcommand(argument) {
            command = subcommand;
            names.push(argument);
        } else if takes_value(command, &word) || (!command.has_subcommands() && takes_value_here(root, &word)) {
            let value = rest.next();
            if !(OPTIONAL_WHEN_EMPTY.contains(&&*word) && value.is_some_and(|value| value.is_empty())) {
                flags.extend(std::iter::once(argument).chain(value));
            }
        } else if !word.strip_suffix('=').is_some_and(|flag| OPTIONAL_WHEN_EMPTY.contains(&flag)) {
            flags.push(argument);
        }
    }
    // `help deploy` is clap's own.
    if flags.first().is_some_and(|first| *first == "help") {
        arguments.to_vec()
    } else {
        names.into_iter().chain(flags).cloned().collect()
    }
}

/// Whether the word is a flag of this command, or of one below it, whose value is the next word.
fn takes_value(command: &Command, word: &str) -> bool {
    takes_value_here(command, word) || command.get_subcommands().any(|subcommand| takes_value(subcommand, word))
}

fn takes_value_here(command: &Command, word: &str) -> bool {
    let is_named = |flag: &&Arg| match word.strip_prefix("--") {
        Some(long) => flag.get_long_and_visible_aliases().is_some_and(|names| names.contains(&long)),
        None => flag.get_short().is_some_and(|short| word == format!("-{short}")),
    };
    command.get_arguments().filter(is_named).any(|flag| !flag.is_require_equals_set())
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn flags_may_come_first_and_empty_ones_go() {
        for (typed, meant) in [
            ("kapp -n list -a deploy delete -y", "kapp delete -n list -a deploy -y"),
            ("kapp --context ls ac -a x ls", "kapp ac ls --context ls -a x"),
            ("kapp deploy --labels= --into-ns  --filter-kind=", "kapp deploy --filter-kind="),
            ("kapp help deploy", "kapp help deploy"),
        ] {
            let arguments = typed.split(' ').map(OsString::from).collect_vec();
            assert_eq!(normalised(&crate::cli::command("kapp"), &arguments).join(" ".as_ref()), meant);
        }
    }
}
