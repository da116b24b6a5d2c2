//! What plans do, in plain words and numbers.

use itertools::Itertools;

use crate::object::Object;
use crate::plan::{Action, Change, Plan};

/// In the order in which they are counted.
const VERBS: [&str; 7] = ["create", "update", "replace", "delete", "release", "skip", "await"];

pub fn verb(change: &Change) -> &'static str {
    match change.action {
        _ if change.hook.is_some() => "run",
        Action::Create(_) => "create",
        Action::Replace(_) => "replace",
        Action::Delete(_) | Action::Cascade(_) => "delete",
        Action::Orphan(_) => "release",
        Action::Skip(_) => "skip",
        Action::Await(_) | Action::Exists => "await",
        Action::Update(_) | Action::Detach(_) | Action::Wake | Action::Rebind(_) | Action::Retire => "update",
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whether it only goes with its owner, and holds no data.
pub fn only_follows(change: &Change, plan: &Plan) -> bool {
    change.is_dependent() && plan.volume(change).is_none()
}

pub struct Counts {
    verbs: Vec<(&'static str, usize)>,
    hooks: usize,
    dependents: usize,
    /// Those of the objects that go which deserve a word of their own.
    remarks: Vec<String>,
}

impl Counts {
    pub fn of(plans: &[&Plan]) -> Self {
        let all = plans.iter().flat_map(|plan| plan.changes.iter().map(move |change| (change, *plan)));
        let (dependents, rest): (Vec<_>, Vec<_>) = all.partition(|(change, plan)| only_follows(change, plan));
        let verbs = rest.iter().counts_by(|(change, _)| verb(change));
        // A claim and its volume are one place for data.
        let volumes = rest.iter().filter_map(|(change, plan)| {
            let volume = plan.volume(change).filter(|volume| !volume.is_retained())?;
            Some(volume.name.as_deref().unwrap_or(change.live().map_or("", Object::uid)))
        });
        let (volumes, collateral) =
            (volumes.unique().count(), rest.iter().filter(|(change, _)| change.is_collateral()).count());
        let remarks = [(volumes, counted(volumes, "volume")), (collateral, format!("{collateral} not the app's"))];
        Self {
            hooks: verbs.get("run").copied().unwrap_or(0),
            verbs: VERBS.into_iter().filter_map(|verb| Some((verb, *verbs.get(verb)?))).collect(),
            dependents: dependents.len(),
            remarks: remarks.into_iter().filter(|(count, _)| *count > 0).map(|(_, remark)| remark).collect(),
        }
    }

    /// The remarks, if they belong after this verb.
    fn aside(&self, verb: &str) -> String {
        let last = self.verbs.iter().rfind(|(verb, _)| ["replace", "delete"].contains(verb));
        let is_due = !self.remarks.is_empty() && last.is_some_and(|(last, _)| *last == verb);
        if is_due { format!(" ({})", self.remarks.join(", ")) } else { String::new() }
    }

    /// Such as `1 to update, 3 to delete (1 volume), and 2 dependents.`
    pub fn sentence(&self) -> String {
        let verbs = self.verbs.iter().map(|(verb, count)| format!("{count} to {verb}{}", self.aside(verb)));
        let hooks = (self.hooks > 0).then(|| format!("{} to run", counted(self.hooks, "hook")));
        let dependents =
            (self.dependents > 0).then(|| format!("{} to go with an owner", counted(self.dependents, "dependent")));
        let parts = verbs.chain(dependents).chain(hooks).join(", ");
        if parts.is_empty() { "No changes.".to_owned() } else { format!("{parts}.") }
    }

    /// Such as `Delete 14 objects (1 volume) and release 1`.
    pub fn request(&self) -> String {
        let part = |(index, (verb, count)): (usize, &(&str, usize))| {
            format!(
                "{verb} {}{}",
                if index == 0 { counted(*count, "object") } else { count.to_string() },
                self.aside(verb)
            )
        };
        let hooks = (self.hooks > 0).then(|| format!("run {}", counted(self.hooks, "hook")));
        let parts = self.verbs.iter().enumerate().map(part).chain(hooks).collect_vec();
        let mut request = match parts.split_last() {
            None => "delete what remains".to_owned(),
            Some((only, [])) => only.clone(),
            Some((last, others)) => format!("{} and {last}", others.join(", ")),
        };
        request[..1].make_ascii_uppercase();
        request
    }
}
