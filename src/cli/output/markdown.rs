//! A plan and its outcome, for a pull request. Whatever came from a manifest or the cluster is inside code, where it stays text.

use std::collections::HashSet;

use itertools::Itertools;
use rayon::prelude::*;

use super::notes::{self, Reader, Tone};
use super::summary::{Counts, counted, only_follows, verb};
use super::{one_line, printable};
use crate::cli::exit::Exit;
use crate::diff::DiffOptions;
use crate::plan::{Change, Plan, digest_of_all};
use crate::{Code, Operation};

/// GitHub takes 65,536 characters. This counts bytes, and leaves room for the last line and for what a pipeline adds.
const LIMIT: usize = 64_000;
const LONGEST_ERROR: usize = 3000;
/// A longer table is folded.
const OPEN_ROWS: usize = 30;

/// What is left out last comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Heading,
    Danger,
    RemovalRow,
    Row,
    Note,
    UpdateDiff,
    CreateDiff,
    RemovalDiff,
}

/// Its frame is there only if one of its entries is.
#[derive(Clone)]
struct Part {
    opening: String,
    entries: Vec<(Rank, String)>,
    closing: &'static str,
}

/// The plan of one app, or of several that are deleted together.
pub struct Report {
    pub subject: String,
    pub is_applied: bool,
    is_empty: bool,
    facts: String,
    parts: Vec<Part>,
}

pub fn subject(name: &str, namespace: &str) -> String {
    format!("{} in namespace {}", code(name), code(namespace))
}

impl Report {
    /// Without `options`, it has no diffs.
    pub fn of(operations: &[&Operation], options: Option<DiffOptions>) -> Self {
        let plans = operations.iter().map(|operation| operation.plan()).collect_vec();
        let apps = operations
            .iter()
            .map(|operation| subject(operation.app().name(), operation.app().namespace()))
            .collect_vec();
        let (subject, digest) = match operations {
            [only] if only.is_of_files() => ("the objects of the input".to_owned(), only.plan().digest()),
            [only] => (apps.concat(), only.plan().digest()),
            _ => (counted(apps.len(), "app"), digest_of_all(plans.iter().copied())),
        };
        let occasion = match operations {
            [only] if only.finds_nothing() => "It does not exist. ".to_owned(),
            _ => plans
                .iter()
                .filter_map(|plan| plan.rollback_to)
                .map(|number| format!("Rollback to revision {number}: "))
                .join(""),
        };
        let warnings =
            plans.iter().flat_map(|plan| &plan.warnings).unique().cloned().chain(notes::unsearched_by(&plans));
        let sections = notes::sections(&plans, Reader::Markdown);
        let (dangers, notes): (Vec<_>, Vec<_>) = sections.iter().partition(|section| section.tone == Tone::Danger);
        let in_code = |entries: &[String]| entries.iter().map(|entry| code(entry)).collect_vec();
        let dangers = dangers
            .iter()
            .rev()
            .map(|section| list(&format!("⚠️ {}", section.title), Rank::Danger, in_code(&section.entries)));
        let middle = [
            list("Warnings", Rank::Danger, in_code(&warnings.collect_vec())),
            list("Apps", Rank::Danger, if apps.len() > 1 { apps } else { Vec::new() }),
            table(&plans),
        ];
        let notes = notes.iter().map(|section| list(section.title, Rank::Note, in_code(&section.entries)));
        Self {
            subject,
            is_applied: false,
            is_empty: plans.iter().all(|plan| plan.is_empty()),
            facts: format!("{occasion}{}\n\nDigest: {}\n\n", Counts::of(&plans).sentence(), code(&digest)),
            parts: dangers.chain(middle).chain(notes).chain(options.map(|options| diffs(&plans, options))).collect(),
        }
    }
}

fn list(title: &str, rank: Rank, entries: Vec<String>) -> Part {
    let entries = entries.into_iter().map(|entry| (rank, format!("- {entry}\n"))).collect();
    Part { opening: format!("**{title}**\n\n"), entries, closing: "\n" }
}

fn table(plans: &[&Plan]) -> Part {
    let changes = plans
        .iter()
        .flat_map(|plan| plan.changes.iter().filter(|change| !only_follows(change, plan) && !change.is_collateral()));
    let row = |change: &Change| {
        let object = &change.object;
        let cells = [notes::namespace_of(object), &object.kind().kind, object.name()]
            .map(|cell| code(cell).replace('|', r"\|"));
        let rank = if change.deleted().is_some() { Rank::RemovalRow } else { Rank::Row };
        (rank, format!("| {} | {} |\n", verb(change), cells.join(" | ")))
    };
    let (entries, head) = (changes.map(row).collect_vec(), "| Action | Namespace | Kind | Name |\n|---|---|---|---|\n");
    match entries.len() {
        ..=OPEN_ROWS => Part { opening: head.to_owned(), entries, closing: "\n" },
        count => Part {
            opening: format!("<details><summary>{count} objects</summary>\n\n{head}"),
            entries,
            closing: "\n</details>\n\n",
        },
    }
}

fn diffs(plans: &[&Plan], options: DiffOptions) -> Part {
    let changes = plans.iter().flat_map(|plan| plan.own_changes().map(move |change| (change, *plan))).collect_vec();
    let fold = |(change, plan): &(&Change, &Plan)| {
        let diff = Some(format!("{:#}", change.diff(&plan.rules, options))).filter(|diff| !diff.is_empty())?;
        let rank = match verb(change) {
            "create" | "run" => Rank::CreateDiff,
            "delete" | "release" => Rank::RemovalDiff,
            _ => Rank::UpdateDiff,
        };
        let name = change.object.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        Some((
            rank,
            format!(
                "<details><summary>{} <code>{name}</code></summary>\n\n{}</details>\n\n",
                verb(change),
                fenced("diff", &diff)
            ),
        ))
    };
    Part { opening: String::new(), entries: changes.par_iter().filter_map(fold).collect(), closing: "" }
}

/// The whole comment. `subject` stands in where no plan came about, and `failure` is how the command ended.
pub fn comment(reports: &[Report], subject: Option<&str>, context: Option<&str>, failure: Option<&Exit>) -> String {
    let place = context.map_or_default(|context| format!(", context {}", code(context)));
    let heading = |text: String| Part { opening: String::new(), entries: vec![(Rank::Heading, text)], closing: "" };
    let word = |exit: &Exit| match exit.code {
        Some(Code::Refused) => "❌ Refused",
        Some(Code::Timeout) => "❌ Timed out",
        Some(Code::Cancelled) => "❌ Interrupted",
        _ => "❌ Failed",
    };
    let cause = |exit: &Exit| {
        let end = exit.message.floor_char_boundary(LONGEST_ERROR);
        fenced(
            "text",
            &format!(
                "{}{}\n",
                &exit.message[..end],
                if end < exit.message.len() { "\n... and more, in the log" } else { "" }
            ),
        )
    };
    // Of several plans, any may be the one that failed, so the failure has a heading of its own.
    let is_own = matches!(reports, [only] if !only.is_applied);
    let mut parts = Vec::from_iter(failure.filter(|_| !is_own).map(|exit| {
        let subject = subject.filter(|_| reports.is_empty()).map_or_default(|subject| format!(": {subject}"));
        heading(format!("### {}{subject}{place}\n\n{}", word(exit), cause(exit)))
    }));
    for Report { subject, is_applied, is_empty, facts, parts: body } in reports {
        let (outcome, cause) = match failure {
            Some(exit) if is_own => (word(exit), cause(exit)),
            _ if *is_applied => ("✅ Applied", String::new()),
            _ => (if *is_empty { "No changes" } else { "Plan, not applied" }, String::new()),
        };
        parts.push(heading(format!("### {outcome}: {subject}{place}\n\n{facts}{cause}")));
        parts.extend(body.iter().cloned());
    }
    fit(&parts)
}

/// As many entries as fit, by rank. Of diffs with one rank, the short ones have more to say for their size.
fn fit(parts: &[Part]) -> String {
    let all = parts.iter().enumerate().flat_map(|(part, Part { entries, .. })| {
        entries.iter().enumerate().map(move |(entry, (rank, text))| (*rank, text.len(), part, entry))
    });
    let (mut room, mut opened, mut shown, mut left_out) = (LIMIT, HashSet::new(), HashSet::new(), [0; 2]);
    for (rank, length, part, entry) in
        all.sorted_by_key(|(rank, length, ..)| (*rank, (*rank >= Rank::UpdateDiff).then_some(*length)))
    {
        let frame = if opened.contains(&part) { 0 } else { parts[part].opening.len() + parts[part].closing.len() };
        match room.checked_sub(length + frame) {
            Some(rest) => (room, _, _) = (rest, opened.insert(part), shown.insert((part, entry))),
            None => left_out[usize::from(rank < Rank::UpdateDiff)] += 1,
        }
    }
    let text = parts.iter().enumerate().filter(|(index, _)| opened.contains(index)).map(|(index, part)| {
        let entries = part.entries.iter().enumerate().filter(|(entry, _)| shown.contains(&(index, *entry)));
        format!("{}{}{}", part.opening, entries.map(|(_, (_, text))| text).join(""), part.closing)
    });
    let left_out = left_out
        .into_iter()
        .zip(["diff", "line"])
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count, noun))
        .join(" and ");
    let remark = (!left_out.is_empty())
        .then(|| format!("**Left out to fit a comment: {left_out}.** `-o json` has all of the plan.\n"));
    text.chain(remark).join("")
}

/// `text` ends with a line break.
fn fenced(language: &str, text: &str) -> String {
    let fence = backticks_around(text, 3);
    format!("{fence}{language}\n{}{fence}\n\n", printable(text))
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
