//! What a plan has to say beyond its table, in words that text and Markdown share.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::summary::verb;
use crate::error::abridged;
use crate::object::{Gap, Object};
use crate::plan::{Action, Adoption, Change, Hook, Kept, Plan, Volume};
use crate::status::idle_state;

/// A section that only informs is cut to this many entries. One that says what is destroyed never is.
const ENTRIES_SHOWN: usize = 20;

/// Beyond this many, dependents or collateral are counted by kind.
pub const LISTED: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    /// It only informs.
    Note,
    /// It says what runs or goes.
    Consequence,
    /// Its entries are to be pasted into a shell.
    Command,
    Danger,
}

pub struct Section {
    pub title: &'static str,
    pub tone: Tone,
    pub entries: Vec<String>,
}

/// Who reads the notes, and beside what.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    /// Beside kapp's table, which has a row for everything.
    Pipe,
    Terminal,
    Markdown,
}

pub fn namespace_of(object: &Object) -> &str {
    if object.namespace().is_empty() { "(cluster)" } else { object.namespace() }
}

/// The notes of all these plans together, with the gravest last.
pub fn sections(plans: &[&Plan], reader: Reader) -> Vec<Section> {
    let all = plans.iter().flat_map(|plan| sections_of(plan, reader, plans.len() == 1).into_iter().enumerate());
    let merged = all.into_grouping_map().reduce(|mut all, _, next| {
        all.entries.extend(next.entries);
        Section { tone: all.tone.max(next.tone), ..all }
    });
    let filled = merged.into_iter().filter(|(_, section)| !section.entries.is_empty());
    let abridge = |(_, mut section): (usize, Section)| {
        if reader != Reader::Markdown && section.tone == Tone::Note && section.entries.len() > ENTRIES_SHOWN {
            let more = section.entries.split_off(ENTRIES_SHOWN).len();
            section.entries.push(format!("and {more} more; -o json lists all"));
        }
        section
    };
    filled.sorted_by_key(|(position, section)| (section.tone, *position)).map(abridge).collect()
}

fn sections_of(plan: &Plan, reader: Reader, is_alone: bool) -> Vec<Section> {
    let name = |object: &Object| match object.namespace() {
        _ if reader == Reader::Pipe => object.to_string(),
        namespace if namespace.is_empty() || (is_alone && namespace == plan.app.namespace) => object.short_name(),
        namespace => format!("{} in {namespace}", object.short_name()),
    };
    let about = |object: &Object, text: &str| format!("{}: {text}", name(object));
    let reasons = |kept: &[Kept]| kept.iter().map(|kept| about(&kept.object, &kept.reason)).collect();
    let marks =
        plan.own_changes().flat_map(|change| marks(change, plan).into_iter().map(|mark| about(&change.object, &mark)));
    let fate = if plan.rules.reverts_drift { "is removed" } else { "stays; --revert-drift removes it" };
    let additions = plan
        .additions
        .iter()
        .map(|(object, field)| about(object, &format!("{} was added by {}, and {fate}", field.path, field.manager)));
    let hooks = plan.hook_runs().into_iter().map(|(change, hook)| {
        format!("{}: {}{}", hook.event.as_str(), name(&change.object), hook_remarks(change, hook))
    });
    let replaced = plan.own_changes().filter(|change| verb(change) == "replace");
    let policies = plan.own_changes().filter_map(|change| Some((change, change.new_reclaim_policy()?))).collect_vec();
    let volumes = plan.changes.iter().filter_map(|change| Some((change, plan.volume(change)?))).collect_vec();
    let loses_data = volumes.iter().any(|(_, volume)| !volume.is_retained())
        || policies.iter().any(|(_, (_, new))| *new != "Retain");
    let policies = policies.into_iter().map(|(change, (old, new))| {
        let fate = if new == "Retain" { "stays" } else { "is destroyed" };
        about(
            &change.object,
            &format!("its reclaim policy changes from {old} to {new}: its data {fate} once it has no claim"),
        )
    });
    let volumes = volumes.into_iter().map(|(change, volume)| about(&change.object, &describe_volume(volume)));
    let has_rows = reader == Reader::Terminal && plan.dependents().count() <= LISTED;
    let names_collateral = reader != Reader::Pipe && plan.collateral().count() <= LISTED;
    let sections = [
        ("Take note", Tone::Note, marks.chain(additions).collect()),
        ("Hooks, in the order in which they run", Tone::Consequence, hooks.collect()),
        ("Hooks that are not deployed", Tone::Note, reasons(&plan.skipped_hooks)),
        ("Goes with its owner", Tone::Consequence, by_root(plan.dependents().filter(|_| !has_rows), false, &name)),
        ("Kept", Tone::Note, reasons(&plan.kept)),
        ("Not checked by the server, so compared locally", Tone::Note, locally_compared(plan, &name)),
        (
            "At the end the release is hidden from Helm. To undo that",
            Tone::Command,
            plan.changes.iter().filter_map(return_to_helm).unique().collect(),
        ),
        (
            "Replaced",
            Tone::Danger,
            replaced.map(|change| about(&change.object, "replace: it is deleted, and created again")).collect(),
        ),
        ("Collateral, which is not the app's", Tone::Danger, by_root(plan.collateral(), names_collateral, &name)),
        ("Volumes", if loses_data { Tone::Danger } else { Tone::Consequence }, policies.chain(volumes).collect()),
    ];
    sections.into_iter().map(|(title, tone, entries)| Section { title, tone, entries }).collect()
}

fn return_to_helm(change: &Change) -> Option<String> {
    let record = matches!(change.action, Action::Retire).then_some(&change.object)?;
    let (kind, selector) = (record.kind().kind.to_lowercase(), format!("owner=appctl,name={}", record.label("name")?));
    Some(format!("kubectl label {kind} -n {} -l {selector} owner=helm --overwrite", record.namespace()))
}

fn marks(change: &Change, plan: &Plan) -> Vec<String> {
    let action = match change.action {
        _ if change.hook.is_some() => None,

        Action::Update(_) if change.compared_locally().is_some() && !change.strategy().is_empty() => Some(
            "a deploy that can check it with the server deletes and creates it, if the change touches an immutable field",
        ),
        Action::Update(ref update) if update.before == update.after && update.adoption.is_none() => {
            Some("no field changes: appctl only notes which of them the manifest declares")
        }
        Action::Create(_) if change.live().is_some() => {
            Some("it is being deleted, and is created again once it is gone")
        }
        Action::Detach(_) => Some("it stays, and loses its reference to an owner that goes"),
        Action::Rebind(_) => Some("rebind: it was retained, and is bound to its restored claim"),
        Action::Wake => Some("wake: it is scaled from 0 to 1 first, to clear finalizers"),
        _ => None,
    };
    let adoption = change.adoption().map(|adoption| match adoption {
        Adoption::Unowned => "adopt: it exists, and belongs to no app".to_owned(),
        Adoption::FromApp(app) => format!("adopt: it is taken from {app}"),
    });
    let drift =
        change.drift(&plan.rules).into_iter().map(|drift| format!("{} was changed by {}", drift.path, drift.manager));
    let restart = change.restarts_pods().then_some("restarts Pods");
    let idle = idle_state(&change.object)
        .filter(|_| change.has_manifest() && change.hook.is_none())
        .map(|state| format!("it is {state}, so it is not awaited"));
    action.into_iter().chain(restart).map(str::to_owned).chain(idle).chain(adoption).chain(drift).collect()
}

fn hook_remarks(change: &Change, hook: &Hook) -> String {
    let start = match change.action {
        Action::Replace(_) => Some("the one that exists is deleted first"),
        Action::Await(_) => Some("an earlier run has started it"),
        _ => None,
    };
    let end = match (hook.goes_on_success, hook.goes_on_failure) {
        (true, true) => Some("it is deleted afterwards"),
        (true, false) => Some("it is deleted if it succeeds"),
        (false, true) => Some("it is deleted if it fails"),
        (false, false) => None,
    };
    start.into_iter().chain(end).map(|remark| format!("; {remark}")).join("")
}

type Namer<'a> = &'a dyn Fn(&Object) -> String;

/// What each root takes along, and whose that is: a line for each object, or the count of each kind.
fn by_root<'a>(changes: impl Iterator<Item = &'a Change>, one_by_one: bool, name: Namer<'_>) -> Vec<String> {
    let mut groups: BTreeMap<(String, Option<&String>), Vec<&Object>> = BTreeMap::new();
    for change in changes {
        let root = change.root().map_or("an owner that is already gone".to_owned(), name);
        groups
            .entry((root, change.cause().and_then(|cause| cause.belongs_to.as_ref())))
            .or_default()
            .push(&change.object);
    }
    let describe = |((root, owner), objects): ((String, Option<&String>), Vec<&Object>)| {
        let owner = owner.map_or_default(|owner| format!(", of {owner}"));
        let kinds = objects.iter().counts_by(|object| &object.kind().kind).into_iter().sorted();
        match one_by_one {
            true => objects.iter().map(|object| format!("{}{owner}: goes with {root}", name(object))).collect(),
            false => {
                vec![format!("{root}: {}{owner}", kinds.map(|(kind, count)| format!("{count} {kind}")).join(", "))]
            }
        }
    };
    groups.into_iter().flat_map(describe).collect()
}

fn describe_volume(volume: &Volume) -> String {
    match (&volume.name, volume.reclaim_policy.as_deref()) {
        (None, _) => "bound to no volume".to_owned(),
        (Some(name), Some("Retain")) => format!("volume {name}, reclaim policy Retain: its data stays"),
        (Some(name), Some(policy)) => format!("volume {name}, reclaim policy {policy}: its data is destroyed"),
        (Some(name), None) => format!("volume {name}, whose reclaim policy cannot be read: its data may be destroyed"),
    }
}

fn locally_compared(plan: &Plan, name: Namer<'_>) -> Vec<String> {
    let by_reason =
        plan.changes.iter().filter_map(|change| Some((change.compared_locally()?, &change.object))).into_group_map();
    let describe = |(reason, objects): (&str, Vec<&Object>)| match objects.as_slice() {
        [only] => format!("{}: {reason}", name(only)),
        several => format!("{} objects: {reason}", several.len()),
    };
    by_reason.into_iter().map(describe).sorted().collect()
}

pub fn unsearched_by(plans: &[&Plan]) -> Option<String> {
    unsearched_line(&plans.iter().flat_map(|plan| &plan.unsearched).unique().cloned().collect_vec())
}

/// One line on where appctl could not look.
pub fn unsearched_line(gaps: &[Gap]) -> Option<String> {
    const NAMED: usize = 5;
    let (refused, failed): (Vec<&Gap>, Vec<&Gap>) = gaps.iter().partition(|gap| gap.forbidden);
    let refused = (!refused.is_empty())
        .then(|| format!("{} (no right to list)", abridged(refused, NAMED).join(", ").replace(", and ", " and ")));
    let parts = failed.iter().map(|gap| format!("{gap} ({})", gap.reason)).chain(refused).join("; ");
    (!gaps.is_empty()).then(|| format!("Not searched: {}", super::one_line(&parts)))
}
