//! Whether a plan is the one that was reviewed, or what remains of that after an earlier run.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::{Itertools, iproduct};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::digest::{digest, steady};
use super::select::Selection;
use super::versioned::is_version;
use super::{Action, Approval, Change, ChangeOptions, Create, Delete, Plan, Timing};
use crate::error::Error;
use crate::object::{Object, kinds};
use crate::rules::annotations::{NONCE, RENEW_DURATION};

/// The characters that stand for one change in the record.
const HASH_LENGTH: usize = 8;
/// Annotations may hold 256 KiB. What remains of a larger plan may need a new review.
const MOST_CHANGES: usize = 15_000;

#[derive(Clone, Debug)]
pub(super) enum Review {
    NotNeeded,
    Passed(Approval),
    /// It has none of these digests.
    Failed(Vec<String>),
}

impl Plan {
    /// Whether it may run.
    ///
    /// # Errors
    /// [`Error::Refused`] if it has refusals, and [`Error::Unreviewed`] if it is not the plan that was expected.
    pub fn check(&self) -> Result<(), Error> {
        match &self.review {
            _ if !self.refusals.is_empty() => Err(Error::Refused(self.refusals.clone())),
            Review::Failed(expected) => {
                Err(Error::Unreviewed { actual: self.digest(), expected: expected.join(" or ") })
            }
            Review::NotNeeded | Review::Passed(_) => Ok(()),
        }
    }

    /// What the record has to hold for the same command to be run again.
    pub(crate) fn approval(&self) -> Option<Approval> {
        if let Review::Passed(approval) = &self.review { Some(approval.clone()) } else { None }
    }

    pub(super) fn review(&self, options: &ChangeOptions, selection: &Selection) -> Review {
        let expected = &options.expected_digests;
        if expected.is_empty() {
            return Review::NotNeeded;
        }
        let begun = self.app.approval.as_ref().filter(|begun| expected.contains(&begun.digest));
        if let Some(begun) = begun.filter(|begun| self.remains_of(begun)) {
            return Review::Passed(begun.clone());
        }
        // A run that was killed before it had a record may have created the Namespace for that.
        let unstored = self.app.record.as_ref().filter(|record| record.uid().is_empty());
        let is_home =
            |object: &&Object| object.is(kinds::NAMESPACE) && unstored.is_some_and(|record| object.contains(record));
        let home = selection.input.iter().find(is_home).map(|home| self.line(Action::Create(Create::default()), home));
        let mut readings =
            iproduct!([true, false], [None, home].into_iter().dedup()).flat_map(|(sees_volumes, done)| {
                let shown = self.shown(sees_volumes).into_iter().chain(done).collect();
                self.app.clusters.iter().map(move |cluster| digest(cluster, &shown))
            });
        match readings.find(|reading| expected.contains(reading)) {
            Some(digest) => Review::Passed(Approval {
                digest: options.group.digest.clone().unwrap_or(digest),
                changes: self.allowed().take(MOST_CHANGES).map(|line| hash(&line)).collect(),
            }),
            // With no record and nothing left to do, the approved run has come to its end.
            None if self.app.record.is_none() && self.counted().all(is_under_way) => Review::NotNeeded,
            None => Review::Failed(expected.clone()),
        }
    }

    /// The lines of all that a second run of this plan may find to do.
    fn allowed(&self) -> impl Iterator<Item = String> {
        let replaced = self.changes.iter().filter(|change| matches!(change.action, Action::Replace(_)));
        let halves = replaced.map(|change| self.line(Action::Create(Create::default()), &change.object));
        let versions = self.kept.iter().filter(|kept| is_version(&kept.object));
        let trims =
            versions.map(|kept| self.line(Action::Delete(Delete { cause: None, timing: Timing::Usual }), &kept.object));
        let repeats = self
            .own_changes()
            .filter(|change| change.position.is_some())
            .filter_map(|change| repetition(&change.object));
        let shown = self.counted().map(|change| self.describe(change, true));
        itertools::chain!([self.heading()], repeats, halves, trims, shown)
    }

    fn remains_of(&self, approval: &Approval) -> bool {
        let hashes: HashSet<&[u8]> = approval.changes.as_bytes().chunks(HASH_LENGTH).collect();
        let is_allowed = |line: String| hashes.contains(hash(&line).as_bytes());
        let only_repeats = |change: &Change| match change.update() {
            Some(update) => steady(&update.before, &self.rules) == steady(&update.after, &self.rules),
            None => {
                change.is_delete()
                    && change.object.metadata()["generateName"].is_string()
                    && self.volume(change).is_none()
            }
        };
        is_allowed(self.heading())
            && self.counted().all(|change| {
                is_under_way(change)
                    || is_allowed(self.describe(change, true))
                    || (change.hook.is_some()
                        && is_allowed(self.line(Action::Create(Create::default()), &change.object)))
                    || (only_repeats(change) && repetition(&change.object).is_some_and(is_allowed))
            })
    }

    fn line(&self, action: Action, object: &Object) -> String {
        self.describe(&Change { masks: self.rules.masked_paths(object), ..Change::new(action, object) }, true)
    }
}

fn is_under_way(change: &Change) -> bool {
    change.update().is_none() && change.deleted().is_some_and(Object::is_terminating)
}

/// A line for an object that every deploy changes or makes anew.
fn repetition(object: &Object) -> Option<String> {
    let renews = object.has_annotation(NONCE) || object.has_annotation(RENEW_DURATION);
    let name = object.metadata()["generateName"].as_str().or(renews.then(|| object.name()))?;
    Some(json!(["repeat", object.kind(), object.namespace(), name]).to_string())
}

fn hash(line: &str) -> String {
    BASE64_STANDARD.encode(&Sha256::digest(line)[..HASH_LENGTH / 4 * 3])
}
