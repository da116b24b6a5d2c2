//! A deploy's part in the revisions: it copies the values that it overwrites, stores its own, and trims the rest.

use futures::future::{OptionFuture, try_join_all};
use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::error::{Code, Error};
use crate::event::Event;
use crate::object::{ApiError, ApiErrorKind, Object};
use crate::plan::{Content, DeployOptions, Plan, Target};
use crate::store::{Packed, Record, Revision, RevisionMarks, RevisionOutcome, Revisions, Store};

pub(super) struct Reviser<'a> {
    store: &'a Store,
    plan: &'a Plan,
    options: &'a DeployOptions,
    /// As planning saw them.
    before: &'a RevisionMarks,
    revisions: Result<&'a Revisions, &'a ApiError>,
    /// Set if this deploy makes a revision.
    number: Option<u64>,
    input: Option<String>,
    has_writes: bool,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    packed: Option<Packed>,
    is_stored: bool,
    lacks_a_copy: bool,
}

impl<'a> Reviser<'a> {
    pub fn new(
        store: &'a Store,
        plan: &'a Plan,
        options: &'a DeployOptions,
        record: &'a Record,
        revisions: Result<&'a Revisions, &'a ApiError>,
    ) -> Self {
        let before = revisions.map_or(&record.revisions, |revisions| &revisions.marks);
        let (input, has_writes) = (plan.draft.fingerprint(), plan.writes().next().is_some());
        let is_due = |revisions: &&Revisions| {
            let stands = revisions.current().is_some_and(|current| {
                current.outcome == RevisionOutcome::Succeeded
                    && before.current == before.successful
                    && (input.is_none() || current.input == input)
            });
            options.revision_limit > 0 && (has_writes || !stands)
        };
        let number = revisions.ok().filter(is_due).map(Revisions::next_number);
        Self { store, plan, options, before, revisions, number, input, has_writes, progress: Mutex::default() }
    }

    /// Whether there is anything to write, although the plan may be empty.
    pub fn has_work(&self) -> bool {
        let marks = self.announced();
        self.number.is_some()
            || marks.values_from != self.before.values_from
            || !self.surplus(&marks).is_empty()
            || !self.outdated_copies(&marks).is_empty()
    }

    /// What the record has to say before the first write.
    pub fn announced(&self) -> RevisionMarks {
        let mut marks = self.before.clone();
        if self.has_writes || self.number.is_some() {
            // Any other target is named again when the command is.
            let target = self.plan.rollback_to.filter(|_| self.options.recalls == Some(Target::Previous));
            (marks.current, marks.returning_to) = (self.number, target);
        }
        if !self.keeps_values() {
            let lost = u64::from(!self.plan.overwritten_secrets().is_empty());
            marks.values_from = marks.values_from.max(marks.successful.map_or(0, |number| number + lost));
        }
        if let Ok(revisions) = self.revisions {
            marks.namespaces = revisions
                .copies()
                .map(|(_, copy)| copy)
                .chain(self.to_copy())
                .map(|secret| secret.namespace().to_owned())
                .collect();
        }
        marks
    }

    fn keeps_values(&self) -> bool {
        match self.revisions {
            Ok(_) => self.options.keep_previous_secrets && self.options.revision_limit > 0,
            Err(_) => self.plan.overwritten_secrets().is_empty(),
        }
    }

    fn to_copy(&self) -> Vec<&'a Object> {
        let is_of_use =
            self.keeps_values() && self.before.successful.is_some_and(|base| base >= self.before.values_from);
        if is_of_use { self.plan.overwritten_secrets() } else { Vec::new() }
    }

    pub async fn copy_values(&self, record: &Record) {
        let base = self.before.successful.unwrap_or(0);
        let copies = self.to_copy().into_iter().map(|secret| self.store.copy_values(record, secret, base));
        if let Err(error) = try_join_all(copies).await {
            self.progress.lock().lacks_a_copy = true;
            self.warn(format!("the previous values of Secrets were not kept: {error}"));
        }
    }

    /// Runs beside the deploy, so it tries only once.
    pub async fn store(&self, record: &Record) {
        let Some((number, revisions)) = self.number.zip(self.revisions.ok()) else { return };
        let base = revisions.base().filter(|_| self.plan.draft.is_partial());
        let earlier = base.map(|base| self.store.read_revision(base));
        let caller = async {
            match &self.plan.caller {
                Some(name) => name.clone(),
                None => self.store.cluster.caller().await.username,
            }
        };
        let (earlier, user) = tokio::join!(OptionFuture::from(earlier), caller);
        let revision = Revision {
            number,
            time: Some(Timestamp::now()),
            user,
            outcome: RevisionOutcome::Unfinished,
            summary: self.plan.synopsis(),
            message: self.options.message.clone(),
            rollback_to: self.plan.rollback_to,
            input: self.input.clone(),
            ..Revision::default()
        };
        // The deploy's first requests go out before the packing holds this task up.
        tokio::task::yield_now().await;
        let packed = Packed::new(
            self.store,
            revision,
            &Content::of(self.plan, earlier.and_then(Result::ok), base.map(|base| base.number) != self.before.current),
        );
        let is_stored = self.store.store_revision(record, &packed).await.is_ok();
        let mut progress = self.progress.lock();
        (progress.packed, progress.is_stored) = (Some(packed), is_stored);
    }

    /// Stores the revision if that is still to do, and notes in `record` how the deploy ended. Returns the revision.
    pub async fn conclude(&self, record: &mut Record, error: Option<&Error>) -> Option<Revision> {
        let Progress { packed, is_stored, lacks_a_copy } = std::mem::take(&mut *self.progress.lock());
        let stored = match (&packed, self.revisions) {
            (Some(packed), _) if !is_stored => {
                Store::write(ApiErrorKind::Conflict, || self.store.store_revision(record, packed)).await
            }
            (None, Err(error)) if self.has_writes && self.options.revision_limit > 0 => Err(error.clone()),
            _ => Ok(()),
        };
        let (marks, base) = (&mut record.revisions, self.before.successful.unwrap_or(0));
        if lacks_a_copy {
            marks.values_from = base + 1;
        }
        if error.is_none() && (self.has_writes || self.before.current != self.before.successful) {
            marks.values_from = marks.values_from.max(base);
        }
        marks.returning_to = marks.returning_to.filter(|_| error.is_some());
        if let Err(error) = stored {
            marks.current = self.before.current.filter(|_| !self.has_writes);
            let hooks = if self.plan.hooks.during.on_delete { ", and its delete hooks are not stored" } else { "" };
            self.warn(format!("no revision was kept, so this deploy cannot be gone back to{hooks}: {error}"));
            return None;
        }
        let outcome = match error.map(Error::code) {
            None => RevisionOutcome::Succeeded,
            Some(Code::Cancelled) => RevisionOutcome::Interrupted,
            Some(_) => RevisionOutcome::Failed,
        };
        let revision = Revision { outcome, ..packed?.revision };
        marks.successful = if error.is_none() { Some(revision.number) } else { marks.successful };
        Some(revision)
    }

    /// Writes the outcomes and trims. The record need not be written first, since it can do without either.
    pub async fn close(&self, revision: Option<&Revision>, marks: &RevisionMarks) -> Result<(), ApiError> {
        // A kill may have left the record as the only witness of the last success.
        let earlier = self.revisions.ok().and_then(|revisions| revisions.unconfirmed()).filter(|_| revision.is_some());
        let closing =
            try_join_all(revision.into_iter().chain(earlier).map(|revision| self.store.close_revision(revision)));
        let surplus = self.surplus(marks);
        tokio::try_join!(closing, self.store.delete_secrets(&surplus)).map(drop)
    }

    /// Only once the record no longer promises them.
    pub async fn drop_outdated_copies(&self, marks: &RevisionMarks) -> Result<(), ApiError> {
        self.store.delete_secrets(&self.outdated_copies(marks)).await
    }

    fn surplus(&self, marks: &RevisionMarks) -> Vec<&'a Object> {
        let keep = self
            .options
            .revision_limit
            .saturating_sub(usize::from(self.number.is_some() && marks.current == self.number));
        self.revisions.map_or_default(|revisions| revisions.surplus(keep, &[marks.successful, marks.returning_to]))
    }

    fn outdated_copies(&self, marks: &RevisionMarks) -> Vec<&'a Object> {
        let copies = self.revisions.into_iter().flat_map(Revisions::copies);
        copies.filter(|(base, _)| *base < marks.values_from).map(|(_, copy)| copy).collect_vec()
    }

    fn warn(&self, warning: String) {
        self.store.events.emit(Event::Warning(warning));
    }
}
