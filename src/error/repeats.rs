//! Errors that say the same about many objects say it once.

use itertools::Itertools;

use super::abridged;
use crate::object::Object;

/// Fewer than this many are easier to read one by one.
const MANY: usize = 3;
const NAMED: usize = 10;

/// One error about one subject.
pub(crate) struct Complaint {
    /// How it reads by itself.
    pub whole: String,
    pub subject: String,
    /// The cause, in words that do not name the subject.
    pub gist: String,
}

pub(crate) fn grouped(complaints: impl IntoIterator<Item = Complaint>) -> Vec<String> {
    let groups = complaints.into_iter().enumerate().into_group_map_by(|(_, complaint)| complaint.gist.clone());
    let lines = groups.into_iter().flat_map(|(gist, group)| match &group[..] {
        [(position, first), ..] if group.len() >= MANY && !first.subject.is_empty() => {
            let subjects = abridged(group.iter().map(|(_, complaint)| &complaint.subject), NAMED).join("\n    ");
            vec![(*position, format!("{gist}\n  This holds for {}:\n    {subjects}", group.len()))]
        }
        _ => group.into_iter().map(|(position, complaint)| (position, complaint.whole)).collect(),
    });
    lines.sorted().map(|(_, line)| line).collect()
}

/// The server's words without the name that it quotes.
pub(crate) fn gist_of(message: &str, name: &str) -> String {
    message.replacen(&format!(" \"{name}\" is "), " is ", 1)
}

/// An object that is not the app's to change.
#[derive(Clone)]
pub(crate) struct Conflict {
    pub object: Object,
    /// Completes "Resource X".
    pub fact: String,
    pub advice: String,
}

impl From<Vec<Conflict>> for super::Error {
    fn from(conflicts: Vec<Conflict>) -> Self {
        let complaint = |Conflict { object, fact, .. }: &Conflict| Complaint {
            whole: format!("Resource '{object}' {fact}"),
            subject: object.to_string(),
            gist: format!("Resource {fact}"),
        };
        let advice = conflicts.iter().map(|conflict| &conflict.advice).filter(|advice| !advice.is_empty()).unique();
        let mut lines = abridged(grouped(conflicts.iter().map(complaint)), 2 * NAMED).collect_vec();
        if let Some(last) = lines.last_mut() {
            last.extend(abridged(advice, NAMED).map(|advice| format!("\n{advice}")));
        }
        Self::Ownership(lines)
    }
}
