//! A plan for a pull request. Whatever came from a manifest or the cluster is inside code, where it stays text.

use itertools::Itertools;

use super::{notes, one_line};
use crate::diff::DiffOptions;
use crate::{Error, Operation};

pub(super) fn plan(operation: &Operation, options: DiffOptions) -> String {
    let (plan, app) = (operation.plan(), operation.app());
    let mut blocks = vec![
        format!("### Plan for {} in {}", code(app.name()), code(app.namespace())),
        if plan.is_empty() { "No changes.".to_owned() } else { format!("{}.", plan.summary()[0]) },
    ];
    let rows =
        plan.changes.iter().filter(|change| !change.is_dependent() || plan.volume(change).is_some()).map(|change| {
            let object = &change.object;
            let cells = [notes::namespace_of(object), &object.kind().kind, object.name()]
                .map(|cell| code(cell).replace('|', r"\|"));
            format!("\n| {} | {} |", change.action.as_str(), cells.join(" | "))
        });
    let rows = rows.collect::<String>();
    blocks.extend((!rows.is_empty()).then(|| format!("| Action | Namespace | Kind | Name |\n|---|---|---|---|{rows}")));
    if !plan.refusals.is_empty() {
        let refusal = Error::Refused(plan.refusals.clone()).to_string();
        let fence = backticks_around(&refusal, 3);
        blocks.push(format!("**Refused**\n\n{fence}\n{refusal}\n{fence}"));
    }
    let warnings = plan.warnings.iter().cloned().chain(notes::unsearched_line(&plan.unsearched)).collect_vec();
    let warnings = (!warnings.is_empty()).then_some(("Warnings", warnings));
    for (title, entries) in notes::sections(plan, false).into_iter().chain(warnings) {
        blocks.push(format!("**{title}**\n\n{}", entries.iter().map(|entry| format!("- {}", code(entry))).join("\n")));
    }
    for change in plan.own_changes() {
        let diff = change.diff(&plan.rules, options).to_string();
        if !diff.is_empty() {
            let fence = backticks_around(&diff, 3);
            blocks.push(format!(
                "**{}** {}\n\n{fence}diff\n{diff}{fence}",
                change.action.as_str(),
                code(&change.object.to_string())
            ));
        }
    }
    blocks.push(format!("Digest: {}", code(&plan.digest())));
    blocks.join("\n\n") + "\n"
}

fn code(text: &str) -> String {
    let (fence, space) = (backticks_around(text, 1), if text.contains('`') { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", one_line(text))
}

/// A run of backticks that is longer than any in the text.
fn backticks_around(text: &str, at_least: usize) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}
