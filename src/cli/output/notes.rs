//! What a plan has to say beyond its table, in words that text and Markdown share.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::error::abridged;
use crate::object::{Gap, Object};
use crate::plan::{Action, Adoption, Change, Hook, Plan, Volume};
use crate::status::idle_state;

/// A section that only informs is cut to this many entries. One that says what is destroyed never is.
const ENTRIES_SHOWN: usize = 20;

/// A title and its entries.
pub type Section = (&'static str, Vec<String>);

pub fn namespace_of(object: &Object) -> &str {
    if object.namespace().is_empty() { "(cluster)" } else { object.namespace() }
}

pub fn sections(plan: &Plan, is_brief: bool) -> Vec<Section> {
    let brief = |mut entries: Vec<String>| {
        if is_brief && entries.len() > ENTRIES_SHOWN {
            let more = entries.split_off(ENTRIES_SHOWN).len();
            entries.push(format!("and {more} more; -o json lists all"));
        }
        entries
    };
    let marks = plan
        .own_changes()
        .flat_map(|change| marks(change, plan).into_iter().map(|mark| format!("{}: {mark}", change.object)));
    let fate = if plan.rules.reverts_drift { "is removed" } else { "stays; --revert-drift removes it" };
    let marks = marks.chain(
        plan.additions
            .iter()
            .map(|(object, field)| format!("{object}: {} was added by {}, and {fate}", field.path, field.manager)),
    );
    let volumes = plan
        .changes
        .iter()
        .filter_map(|change| Some(format!("{}: {}", change.object, describe_volume(plan.volume(change)?))));
    let sections = [
        ("Take note", brief(marks.collect())),
        ("Hooks, in the order in which they run", plan.hook_runs().into_iter().map(describe_hook).collect()),
        (
            "Hooks that are not deployed",
            brief(plan.skipped_hooks.iter().map(|hook| format!("{}: {}", hook.object, hook.reason)).collect()),
        ),
        ("Goes with its owner", by_root(plan.dependents())),
        ("Collateral, which is not the app's", by_root(plan.collateral())),
        ("Volumes", volumes.collect()),
        ("Kept", brief(plan.kept.iter().map(|kept| format!("{}: {}", kept.object, kept.reason)).collect())),
        ("Not checked by the server, so compared locally", brief(locally_compared(plan))),
    ];
    sections.into_iter().filter(|(_, entries)| !entries.is_empty()).collect()
}

fn marks(change: &Change, plan: &Plan) -> Vec<String> {
    let action = match change.action {
        _ if change.hook.is_some() => None,
        Action::Replace(_) => Some("replace: it is deleted, and created again"),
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
    let retirement = matches!(change.action, Action::Retire).then(|| {
        let (record, kind) = (&change.object, change.object.kind().kind.to_lowercase());
        let selector = format!("owner=appctl,name={}", record.label("name").unwrap_or_default());
        format!("retire: at the end it is hidden from Helm, and goes with the app. To undo that: kubectl label {kind} -n {} -l {selector} owner=helm --overwrite", record.namespace())
    });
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
    let policy = change.new_reclaim_policy().map(|(old, new)| {
        let fate = if new == "Retain" { "stays" } else { "is destroyed" };
        format!("its reclaim policy changes from {old} to {new}: its data {fate} once it has no claim")
    });
    action
        .into_iter()
        .chain(restart)
        .map(str::to_owned)
        .chain(retirement)
        .chain(idle)
        .chain(policy)
        .chain(adoption)
        .chain(drift)
        .collect()
}

fn describe_hook((change, hook): (&Change, &Hook)) -> String {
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
    format!(
        "{}: {}{}",
        hook.event.as_str(),
        change.object,
        start.into_iter().chain(end).map(|remark| format!("; {remark}")).join("")
    )
}

/// A line for each root, with the count of each kind that it takes along.
fn by_root<'a>(changes: impl Iterator<Item = &'a Change>) -> Vec<String> {
    let mut roots: BTreeMap<String, BTreeMap<&str, usize>> = BTreeMap::new();
    for change in changes {
        let root = change.root().map_or("an owner that is already gone".to_owned(), Object::to_string);
        *roots.entry(root).or_default().entry(&change.object.kind().kind).or_default() += 1;
    }
    let counted =
        |kinds: BTreeMap<&str, usize>| kinds.into_iter().map(|(kind, count)| format!("{count} {kind}")).join(", ");
    roots.into_iter().map(|(root, kinds)| format!("{root}: {}", counted(kinds))).collect()
}

fn describe_volume(volume: &Volume) -> String {
    match (&volume.name, volume.reclaim_policy.as_deref()) {
        (None, _) => "bound to no volume".to_owned(),
        (Some(name), Some("Retain")) => format!("volume {name}, reclaim policy Retain: its data stays"),
        (Some(name), Some(policy)) => format!("volume {name}, reclaim policy {policy}: its data is destroyed"),
        (Some(name), None) => format!("volume {name}, whose reclaim policy cannot be read: its data may be destroyed"),
    }
}

fn locally_compared(plan: &Plan) -> Vec<String> {
    let by_reason =
        plan.changes.iter().filter_map(|change| Some((change.compared_locally()?, &change.object))).into_group_map();
    let describe = |(reason, objects): (&str, Vec<&Object>)| match objects.as_slice() {
        [only] => format!("{only}: {reason}"),
        several => format!("{} objects: {reason}", several.len()),
    };
    by_reason.into_iter().map(describe).sorted().collect()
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
