//! An app's revisions: which there are, how each ended, and which one is meant.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Store;
use super::record::{Record, RevisionMarks};
use crate::cluster::{Detail, Guard, Query};
use crate::error::Error;
use crate::object::{ApiError, ApiErrorKind, Object, ObjectId, Resource, Selector, keys, kinds};
use crate::plan::{Recall, Target};
use crate::setting::REVISION;

/// The label with a revision's number, and the annotation that describes it. Only its first Secret has them.
pub(super) const HEAD: &str = "appctl/revision";
/// The label with the number of the revision whose values a copy holds, and the annotation that names their Secret.
pub(super) const VALUES_OF: &str = "appctl/values-of";
pub(super) const FORMAT: u32 = 1;

pub(super) fn secrets() -> std::sync::Arc<Resource> {
    Resource::core(kinds::SECRET, "secrets")
}

/// How the deploy of a revision ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RevisionOutcome {
    /// It is running, or was killed and no run has followed.
    Unfinished,
    /// All of it was applied.
    Succeeded,
    /// It failed or timed out.
    Failed,
    /// It was cancelled or killed.
    Interrupted,
    /// What is stored about it cannot be read.
    #[default]
    Damaged,
}

impl std::fmt::Display for RevisionOutcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One deploy whose manifests are stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Revision {
    /// Counted from 1.
    pub number: u64,
    /// When it began.
    pub time: Option<Timestamp>,
    /// The cluster's name for the caller.
    pub user: String,
    /// How it ended.
    pub outcome: RevisionOutcome,
    /// What it changed, in a few words.
    pub summary: String,
    /// The caller's note.
    pub message: String,
    /// The revision that it went back to.
    pub rollback_to: Option<u64>,
    pub(crate) format: u32,
    /// The fingerprint of its input, unless that was only a part of the app.
    pub(crate) input: Option<String>,
    /// How many Secrets hold it.
    pub(crate) parts: usize,
    /// The name of the first.
    #[serde(skip)]
    pub(crate) secret: String,
}

/// What the cluster holds of an app's revisions.
#[derive(Clone, Default)]
pub(crate) struct Revisions {
    /// Oldest first.
    pub all: Vec<Revision>,
    /// The metadata of all their Secrets, and of the copies of previous values.
    pub secrets: Vec<Object>,
    /// The record's, with what the Secrets add to them.
    pub marks: RevisionMarks,
}

impl Store {
    pub async fn revisions(&self, record: &Record) -> Result<Revisions, ApiError> {
        let selector = Selector::equal(keys::REVISION_OF, &record.spec.label_value);
        let known: BTreeSet<&String> = record.revisions.namespaces.iter().chain([&record.id.namespace]).collect();
        // An earlier release drops the marks when it writes the record, and then copies may be wherever Secrets are.
        let has_no_marks = record.revisions == RevisionMarks::default();
        let likely = record.inventory.0.get(&kinds::SECRET.into()).filter(|_| has_no_marks).into_iter().flatten();
        let current = record.revisions.current.map(|number| number.to_string());
        let has_current =
            |found: &[Object]| current.is_some() && found.iter().any(|head| head.label(HEAD) == current.as_deref());
        let list = async |namespace: &String| {
            let query = Query::new(&secrets(), namespace, Detail::Metadata).labelled(&selector);
            match self.cluster.list_shared(&query, has_current).await {
                Err(error) if error.is_access_error() && !known.contains(namespace) => Ok(Vec::new()),
                found => found,
            }
        };
        let listings = try_join_all(known.iter().copied().chain(likely).unique().map(list).collect_vec()).await?;
        // A copy of the record has the same label.
        let is_ours = |secret: &Object| {
            !(record.shares_label || record.is_restored) || secret.owners().all(|owner| owner.name == record.id.name)
        };
        let secrets = listings.into_iter().flatten().filter(is_ours).collect_vec();
        let mut marks = record.revisions.clone();
        let describe = |head: &Object| {
            let number = head.label(HEAD)?.parse().ok().filter(|_| head.namespace() == record.id.namespace)?;
            let mut revision: Revision =
                head.annotation(HEAD).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            revision.outcome = match revision.outcome {
                RevisionOutcome::Unfinished if marks.successful == Some(number) => RevisionOutcome::Succeeded,
                RevisionOutcome::Unfinished if marks.current != Some(number) => RevisionOutcome::Interrupted,
                outcome => outcome,
            };
            Some(Revision { number, secret: head.name().to_owned(), ..revision })
        };
        let all = secrets
            .iter()
            .filter_map(describe)
            .sorted_by_key(|revision| (revision.number, revision.time))
            .collect_vec();
        if marks.current.is_none() {
            let succeeded = all.iter().rfind(|revision| revision.outcome == RevisionOutcome::Succeeded);
            marks.successful = marks.successful.or(succeeded.map(|revision| revision.number));
            marks.outdated = all.last().map(|revision| revision.number);
        }
        Ok(Revisions { all, secrets, marks })
    }

    pub async fn delete_secrets(&self, doomed: &[&Object]) -> Result<(), ApiError> {
        let resource = &*secrets();
        // The first Secret of a revision goes first, so that what a kill leaves does not pass for a damaged one.
        let (heads, rest): (Vec<&Object>, _) = doomed.iter().partition(|secret| secret.label(HEAD).is_some());
        for wave in [heads, rest] {
            let delete = |secret| {
                Self::write(ApiErrorKind::NotFound, move || self.cluster.delete(resource, secret, Guard::Same(secret)))
            };
            try_join_all(wave.into_iter().map(delete)).await?;
        }
        Ok(())
    }
}

fn out_of_date(number: u64) -> String {
    format!("revision {number} is out of date: a later run changed the app and kept no revision")
}

impl Revisions {
    pub fn get(&self, number: u64) -> Option<&Revision> {
        self.all.iter().rfind(|revision| revision.number == number)
    }

    /// The one that the app's last change deployed. `None` if that change kept none.
    pub fn current(&self) -> Option<&Revision> {
        self.get(self.marks.current?)
    }

    /// The last successful one, if only the record says that it succeeded.
    pub fn unconfirmed(&self) -> Option<&Revision> {
        let revision = self.get(self.marks.successful?)?;
        let head = self.secrets.iter().find(|secret| secret.name() == revision.secret)?;
        let stored: Revision = serde_json::from_str(head.annotation(HEAD)?).ok()?;
        (stored.outcome == RevisionOutcome::Unfinished).then_some(revision)
    }

    pub fn next_number(&self) -> u64 {
        self.all.last().map(|revision| revision.number).max(self.marks.successful).unwrap_or(0).saturating_add(1)
    }

    /// A warning, if the app has changed since its last revision.
    pub fn staleness(&self) -> Option<String> {
        self.all.last().filter(|_| self.current().is_none()).map(|last| out_of_date(last.number))
    }

    /// A warning, if going back to this revision also undoes a change that no revision has.
    pub fn gap_after(&self, number: u64) -> Option<String> {
        self.staleness().or(self.marks.outdated.filter(|outdated| *outdated >= number).map(out_of_date))
    }

    /// The revision that has the rest of the app, for a deploy of a part of it. What a failed deploy has left is no
    /// part of a successful revision, so then it is the last success.
    pub fn base(&self) -> Option<&Revision> {
        let good = self.marks.successful.filter(|number| self.gap_after(*number).is_none());
        good.and_then(|number| self.get(number)).or(self.current())
    }

    pub fn find(&self, target: Target, app: &Store) -> Result<&Revision, Error> {
        // One that cannot be read may be the one that is meant, so it is not passed over.
        let successful = |before: Option<u64>| {
            let mut earlier = self.all.iter().filter(|revision| before.is_none_or(|before| revision.number < before));
            earlier.rfind(|revision| matches!(revision.outcome, RevisionOutcome::Succeeded | RevisionOutcome::Damaged))
        };
        let found = match (target, self.marks.returning_to) {
            (Target::Number(number), _) | (Target::Previous, Some(number)) => self.get(number),
            (Target::Previous, None) => successful(self.marks.current),
            (Target::LastSuccessful, _) => successful(None),
        };
        // Nobody sees that plan first.
        if let Some(gap) =
            found.filter(|_| target == Target::LastSuccessful).and_then(|found| self.gap_after(found.number))
        {
            return Err(Error::Usage(gap));
        }
        let kept = self.all.iter().map(|revision| revision.number).join(", ");
        found.ok_or_else(|| {
            Error::Usage(match target {
                _ if kept.is_empty() => format!("App {app} has no revision yet: its next deploy stores one"),
                Target::Number(number) => format!("App {app} has no revision {number}: choose one of {kept}"),
                Target::Previous => {
                    format!("App {app} has no earlier successful revision: choose one of {kept} with {REVISION}")
                }
                Target::LastSuccessful => format!("App {app} has no earlier successful revision"),
            })
        })
    }

    /// Where the values of this revision's Secrets are: in the first copy that was made since, if any.
    pub fn recall(&self, number: u64) -> Recall {
        let copies =
            self.copies().sorted_by_key(|(base, _)| (*base >= number, std::cmp::Reverse(base.abs_diff(number))));
        let original = |copy: &Object| {
            ObjectId::new(kinds::SECRET, copy.namespace(), copy.annotation(VALUES_OF).unwrap_or_default())
        };
        let copies = copies.map(|(base, copy)| (original(copy), (base, copy.id().clone()))).collect();
        // What a failed deploy wrote was never copied.
        let has_values = self.get(number).is_some_and(|revision| revision.outcome == RevisionOutcome::Succeeded)
            || self.marks.current == Some(number);
        let knows_values = has_values && number >= self.marks.values_from;
        Recall { number, knows_values, is_outdated: self.gap_after(number).is_some(), copies, ..Recall::default() }
    }

    pub fn is_copy(secret: &Object) -> bool {
        secret.label(VALUES_OF).is_some()
    }

    /// Each with the number of the revision whose values it holds.
    pub fn copies(&self) -> impl Iterator<Item = (u64, &Object)> {
        self.secrets.iter().filter_map(|secret| Some((secret.label(VALUES_OF)?.parse().ok()?, secret)))
    }

    /// The Secrets of all but the newest `keep` revisions and those that are `spared`, and the parts that have no head.
    pub fn surplus(&self, keep: usize, spared: &[Option<u64>]) -> Vec<&Object> {
        let newest = self.all.iter().rev().enumerate();
        let kept =
            newest.filter(|(index, revision)| *index < keep || spared.contains(&Some(revision.number))).collect_vec();
        let stays = |secret: &Object| {
            Self::is_copy(secret) || kept.iter().any(|(_, revision)| secret.name().starts_with(&revision.secret))
        };
        self.secrets.iter().filter(|secret| !stays(secret)).collect()
    }
}
