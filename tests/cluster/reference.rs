//! The command reference in the manual is made from `--help`.

use std::fs;
use std::path::Path;

use clap::{Arg, Command};
use itertools::Itertools;

const PREFACE: &str = "# Commands

Made from `--help`; `UPDATE_DOCS=1 cargo test --test cluster reference` rewrites this page.

Switches are turned off as `--flag=false`. Lists repeat and split on commas. Durations are written like `90s` or
`1h30m`. Each `APPCTL_*` variable can also be spelt `KAPP_*`.
";

#[test]
fn the_reference_page_matches_the_help() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/commands.md");
    let root = appctl::cli::command("appctl");
    let mut shared = Vec::new();
    let commands = sections(&root, "appctl", &mut shared);
    let groups = shared.iter().map(|(heading, table)| format!("\n## {heading}\n{table}")).join("");
    let expected = format!("{PREFACE}{commands}{groups}");

    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap(), expected, "run the test again with UPDATE_DOCS=1");
}

/// A section for each command. A group of flags that has a heading goes to `shared`, so that it is listed once.
fn sections(command: &Command, name: &str, shared: &mut Vec<(String, String)>) -> String {
    let flags = || command.get_arguments().filter(|flag| !flag.is_hide_set());
    let mut text = format!("\n## {name}\n\n{}.", command.get_about().unwrap_or_default());
    if command.get_all_aliases().next().is_some() {
        text += &format!(" Also `{}`.", command.get_all_aliases().join("`, `"));
    }
    let groups = flags().filter_map(Arg::get_help_heading).unique().collect_vec();
    for heading in &groups {
        if shared.iter().all(|(known, _)| known != heading) {
            shared
                .push(((*heading).to_owned(), table(flags().filter(|flag| flag.get_help_heading() == Some(heading)))));
        }
    }
    if !groups.is_empty() {
        let link =
            |heading: &&str| format!("[{}](#{})", heading.to_lowercase(), heading.to_lowercase().replace(' ', "-"));
        text += &format!(" Takes the {}.", groups.iter().map(link).join(", "));
    }
    text += "\n";
    text += &table(flags().filter(|flag| flag.get_help_heading().is_none()));
    for subcommand in command.get_subcommands().filter(|subcommand| !subcommand.is_hide_set()) {
        text += &sections(subcommand, &format!("{name} {}", subcommand.get_name()), shared);
    }
    text
}

fn table<'a>(flags: impl Iterator<Item = &'a Arg>) -> String {
    let row = |flag: &Arg| {
        let is_switch = flag.is_require_equals_set();
        let shorts = flag.get_short().map(|short| format!("-{short}"));
        let names = shorts
            .into_iter()
            .chain(flag.get_long_and_visible_aliases().into_iter().flatten().map(|long| format!("--{long}")));
        let choices = flag.get_possible_values().iter().map(|choice| choice.get_name().to_owned()).join("\\|");
        let value = if choices.is_empty() { flag.get_value_names().into_iter().flatten().join(" ") } else { choices };
        let usage = format!("{} {}", names.format(", "), if is_switch { "" } else { &value });
        let default = flag
            .get_default_values()
            .iter()
            .map(|value| value.to_string_lossy())
            .filter(|value| value != "false")
            .join(",");
        format!("| `{}` | {} | {default} |\n", usage.trim(), flag.get_help().unwrap_or_default())
    };
    match flags.map(row).join("") {
        rows if rows.is_empty() => rows,
        rows => format!("\n| Flag | Meaning | Default |\n|---|---|---|\n{rows}"),
    }
}
