//! Moving an app's record to another name or namespace.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::json;

use super::lock::{Lock, retrying};
use super::record::{Record, config_maps};
use super::{App, Error};
use crate::cluster::{ApiError, ApiErrorKind, Detail, Guard, Mode};
use crate::object::{Object, Selector, keys};
use crate::run::{RunOptions, Tally};

impl App {
    /// Gives the app another name, another namespace for its record, or both. Its objects keep running.
    /// An interrupted rename is finished by running it again.
    ///
    /// # Errors
    /// If the app does not exist, or another one has the new name.
    pub async fn rename(&self, name: &str, namespace: &str) -> Result<Self, Error> {
        let renamed = self.sibling(name, namespace)?;
        if (&renamed.name, &renamed.namespace) == (&self.name, &self.namespace) {
            return Err(Error::Usage(format!(
                "App {self} has that name already: pass another --new-name or --new-namespace"
            )));
        }
        loop {
            match self.move_record(self.require_record().await?, &renamed, RunOptions::default().timeout).await {
                Err(Error::Overtaken) => {}
                outcome => return outcome.map(|_| renamed),
            }
        }
    }

    pub(super) async fn move_record(&self, mut record: Record, to: &Self, patience: Duration) -> Result<Record, Error> {
        let fresh = Record::new(to, record.spec.label_value.clone());
        let occupant = to.find_record().await?.filter(|occupant| occupant.id != record.id);
        let destination = format!("{}/{}", to.namespace, to.name);
        if occupant.as_ref().is_some_and(|occupant| occupant.spec.label_value != record.spec.label_value) {
            return Err(Error::Usage(format!(
                "App {to} already exists: choose another name, or delete that app first"
            )));
        } else if let Some(other) = record.renaming_to.as_ref().filter(|other| **other != destination) {
            return Err(Error::Usage(format!("App {self} is being renamed to {other}: finish that rename first")));
        }
        let copy = Record { id: fresh.id, stored: None, renaming_to: None, ..record.clone() };
        record.renaming_to = Some(destination);
        let mut lock = Lock::acquire(self, record, patience).await?;
        let moved = match occupant {
            Some(moved) => moved,
            None => match to.store_copy(copy).await {
                Ok(moved) => moved,
                // Only a refusal shows that no copy was made.
                Err(source) if !source.is_passing() => {
                    lock.record.renaming_to = None;
                    return lock
                        .release()
                        .await
                        .and(Err(Error::while_doing(format!("Creating the record of app {to}"))(source)));
                }
                Err(source) => return Err(Error::while_doing(format!("Creating the record of app {to}"))(source)),
            },
        };
        let (old, old_digest) = (lock.record.clone(), lock.record.membership(self).digest);
        tokio::select! {
            lost = lock.keep(Tally::default) => return Err(lost),
            outcome = futures::future::try_join(to.relabel(&moved, &old_digest), self.move_history(&old, to)) => outcome?,
        };
        lock.delete_record().await.map_err(Error::while_doing(format!("Deleting the record of app {self}")))?;
        Ok(moved)
    }

    async fn store_copy(&self, mut copy: Record) -> Result<Record, ApiError> {
        let (resource, content) = (config_maps(), copy.to_object(None));
        copy.stored = Some(self.cluster.create(&resource, &content, Mode::Real).await?.object().await?);
        Ok(copy)
    }

    /// Keeps the old name from ever finding the members, and lets the new one find them and what the app has released.
    async fn relabel(&self, record: &Record, old_digest: &str) -> Result<(), Error> {
        let (catalog, membership) = (self.discover().await?, record.membership(self));
        let (released, namespaces) = (Selector::equal(keys::ORPHANED_BY, old_digest), record.inventory.namespaces());
        let (members, orphans) = tokio::try_join!(
            self.list_labelled(&catalog, &membership.selector, &record.inventory, |_| Some(Detail::Metadata)),
            self.search_kinds(catalog.searchable().collect(), &released, &namespaces, false),
        )?;
        let is_stale = |object: &&Object| {
            membership.is_member(object)
                && object.label(keys::APP_DIGEST).is_some_and(|digest| digest != membership.digest)
        };
        let stale = members.objects.iter().filter(is_stale).map(|member| (member, keys::APP_DIGEST));
        let stale: Vec<(&Object, &str)> =
            stale.chain(orphans.objects.iter().map(|orphan| (orphan, keys::ORPHANED_BY))).collect();
        let relabel = async |(object, label): (&Object, &str)| {
            let Some(resource) = catalog.preferred(object.kind()) else { return Ok(()) };
            let patch = json!({"metadata": {"labels": {label: membership.digest}}});
            match retrying(|| self.cluster.merge(resource, object, patch.clone(), Guard::Same(object), Mode::Real))
                .await
            {
                Err(error) if !error.is(ApiErrorKind::NotFound) => {
                    Err(Error::while_doing(format!("Labelling {object}"))(error))
                }
                _ => Ok(()),
            }
        };
        try_join_all(stale.into_iter().map(relabel)).await.map(drop)
    }

    /// History is found by the app's label, in the record's namespace.
    async fn move_history(&self, record: &Record, to: &Self) -> Result<(), Error> {
        let failed = || Error::while_doing("Moving the app's history");
        let mut entries = self.history_of(record).await.map_err(failed())?;
        if self.namespace == to.namespace {
            entries.retain(|entry| entry.object.label(keys::CHANGE_APP_LABEL).is_none());
        }
        let copy = async |entry: &super::HistoryEntry| {
            let name = if self.namespace == to.namespace {
                super::history::new_entry_name(to)
            } else {
                entry.object.name().to_owned()
            };
            to.store_entry(record, &name, &entry.change).await
        };
        try_join_all(entries.iter().map(copy)).await.map_err(failed())?;
        self.forget(&entries).await
    }
}
