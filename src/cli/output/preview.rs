//! A plan as text: kapp's diffs and table, followed by what kapp leaves unsaid.

use console::Style;
use itertools::Itertools;
use rayon::prelude::*;

use super::notes::{Reader, Tone};
use super::summary::{Counts, only_follows, verb};
use super::{Column, Table, Ui, age, markdown, notes, printable, terminal};
use crate::Operation;
use crate::cli::exit::Outcome;
use crate::cli::flags::{DiffFlags, Format};
use crate::diff::{Diff, Line, LineKind};
use crate::object::Object;
use crate::plan::{Change, Op, Plan, Wait};
use crate::status::Readiness;

/// Warnings come with the dangers, unless the caller `holds_warnings` for later.
pub fn show_plans(ui: &Ui, operations: &[&Operation], flags: &DiffFlags, holds_warnings: bool) -> Outcome {
    let plans = operations.iter().map(|operation| operation.plan()).collect_vec();
    if ui.format == Some(Format::Markdown) {
        ui.report(markdown::Report::of(operations, flags.wanted()));
    }
    for operation in operations {
        if operations.len() > 1 {
            ui.line(&format!("--- deleting app {}", operation.app()));
        }
        flags.graph.iter().for_each(|format| ui.artifact(&printable(&operation.plan().draw(*format))));
        show_changes(ui, operation, flags)?;
    }
    if ui.is_terminal() && flags.diff_summary && !operations.iter().all(|operation| operation.finds_nothing()) {
        // Among apps that go ahead, those that are refused do not count.
        let free = plans.iter().copied().filter(|plan| plan.check().is_ok()).collect_vec();
        ui.line(&Counts::of(if free.is_empty() { &plans } else { &free }).sentence());
    }
    let sections = notes::sections(&plans, if ui.is_terminal() { Reader::Terminal } else { Reader::Pipe });
    let (dangers, notes): (Vec<_>, Vec<_>) = sections.iter().partition(|section| section.tone == Tone::Danger);
    notes.into_iter().for_each(|section| ui.section(section));
    notes::unsearched_by(&plans).iter().for_each(|line| ui.notice(line));
    plans
        .iter()
        .flat_map(|plan| &plan.warnings)
        .unique()
        .filter(|_| !holds_warnings)
        .for_each(|warning| ui.warn(warning));
    dangers.into_iter().for_each(|section| ui.section(section));
    Ok(())
}

fn show_changes(ui: &Ui, operation: &Operation, flags: &DiffFlags) -> Outcome {
    let (plan, app) = (operation.plan(), operation.app());
    if operation.finds_nothing() {
        ui.line(&if operation.is_of_files() {
            "None of these objects exists".to_owned()
        } else {
            format!("App {app} does not exist")
        });
    } else {
        if operation.is_partial_delete() {
            ui.line(&format!("App {app} will not be fully deleted because some resources are excluded by filters"));
        }
        plan.rollback_to.iter().for_each(|number| ui.line(&format!("Rolling back to revision {number}")));
        if flags.diff_changes && ui.format.is_none() {
            show_diffs(ui, plan, flags);
        }
        if flags.diff_changes_yaml {
            for change in plan.in_input_order().into_iter().filter(|change| change.op() != Op::Noop) {
                let yaml = change.manifest(flags.diff_mask).filter(|_| change.op() != Op::Exists).unwrap_or_default();
                let strategy =
                    Some(change.strategy()).filter(|name| !name.is_empty()).map(|name| format!(" (strategy: {name})"));
                let (op, strategy) = (change.op().as_str(), strategy.unwrap_or_default());
                ui.block(&printable(&format!("---\n# {op}: {}{strategy}\n{yaml}\n", change.object)));
            }
        }
        if flags.diff_summary && (!ui.is_terminal() || ui.has_chosen_columns()) {
            ui.table(table(plan, ui.is_kapp_json()))?;
        } else if flags.diff_summary && !plan.is_empty() {
            ui.table(terminal::table(plan, plan.dependents().count() <= notes::LISTED))?;
        }
    }
    Ok(())
}

fn show_diffs(ui: &Ui, plan: &Plan, flags: &DiffFlags) {
    let changes: Vec<&Change> = plan.in_input_order().into_iter().filter(|change| change.op() != Op::Noop).collect();
    let texts: Vec<String> = changes
        .par_iter()
        .map(|change| diff_text(ui, &change.diff(&plan.rules, flags.options()), flags.diff_line_numbers))
        .collect();
    for (change, text) in changes.iter().zip(texts) {
        ui.flow(
            &format!(
                "@@ {} {} @@",
                if ui.is_terminal() { verb(change) } else { change.op().as_str() },
                super::one_line(&change.object.to_string())
            ),
            &Style::new().bold(),
        );
        ui.block(&text);
    }
}

/// One diff under its heading, which a pipe gets too.
pub fn show_diff(ui: &Ui, verb: &str, object: &Object, diff: &Diff) {
    let heading = ui.paint(&Style::new().bold(), &format!("@@ {} {object} @@", super::one_line(verb)));
    ui.block(&format!("{heading}\n{}", diff_text(ui, diff, true)));
}

fn diff_text(ui: &Ui, diff: &Diff, numbered: bool) -> String {
    let render = |line: &Line| {
        let path = line.path.as_ref().filter(|_| ui.is_terminal());
        let heading = path.map_or_default(|path| {
            format!("{}\n", ui.paint(&Style::new().cyan(), &format!("  {}", super::one_line(path))))
        });
        if path.is_some() && line.kind == LineKind::Gap {
            return heading;
        }
        let numbers = match (line.old_number, line.new_number) {
            _ if !numbered => String::new(),
            (Some(old), Some(new)) => format!("{old:3},{new:3} "),
            (Some(old), None) => format!("{old:3}     "),
            (None, Some(new)) => format!("    {new:3} "),
            (None, None) => String::new(),
        };
        let style = match line.kind {
            LineKind::Removed => Style::new().red(),
            LineKind::Added => Style::new().green(),
            LineKind::Same | LineKind::Gap => Style::new(),
        };
        let piece = |(changed, words): &(bool, String)| {
            ui.paint(&if *changed { style.clone().reverse() } else { style.clone() }, &printable(words))
        };
        format!(
            "{heading}{}{}\n",
            ui.paint(&style, &format!("{numbers}{} ", line.sign())),
            line.pieces.iter().map(piece).join("")
        )
    };
    diff.lines.iter().map(render).collect()
}

fn table(plan: &Plan, has_room: bool) -> Table {
    let lists_dependents =
        has_room || plan.changes.iter().filter(|change| change.cause().is_some()).count() <= notes::LISTED;
    let row = |change: &Change| {
        let (object, readiness) = (&change.object, change.live().map(|live| Readiness::of(live, &plan.rules)));
        let style = match change.op() {
            Op::Create => Style::new().green(),
            Op::Update => Style::new().yellow(),
            Op::Delete => Style::new().red(),
            Op::Noop | Op::Exists => Style::new(),
        };
        let cells = vec![
            notes::namespace_of(object).to_owned(),
            object.name().to_owned(),
            object.kind().kind.clone(),
            object.api_version().to_owned(),
            age(change.live().and_then(|live| live.created())),
            if change.op() == Op::Noop { "" } else { change.op().as_str() }.to_owned(),
            change.strategy(),
            if change.wait == Wait::None { "" } else { change.wait.as_str() }.to_owned(),
            readiness.as_ref().map_or_default(|readiness| readiness.state.as_str().to_owned()),
            readiness.map_or_default(|readiness| readiness.message),
        ];
        (style, cells)
    };
    let [ops, waits] = plan.summary();
    Table {
        title: "Changes".to_owned(),
        columns: vec![
            Column::NAMESPACE,
            Column::NAME,
            Column::KIND,
            Column::VERSION,
            Column::AGE,
            Column::new("op", "Op").plainly("Action"),
            Column::new("op_strategy", "Op st.").plainly("How"),
            Column::new("wait_to", "Wait to").plainly("Waits for"),
            Column::STATE,
            Column::INFO,
        ],
        rows: plan.changes.iter().filter(|change| lists_dependents || !only_follows(change, plan)).map(row).collect(),
        notes: vec![format!("Op:      {ops}"), format!("Wait to: {waits}")],
        ..Table::default()
    }
}
