//! Moving an app's record to another name or namespace.

use std::time::Duration;

use futures::future::{try_join_all, try_join3};
use serde_json::json;

use super::App;
use crate::cluster::{Detail, Guard, Mode, Retry};
use crate::error::Error;
use crate::object::json::{entries, text};
use crate::object::{ApiError, ApiErrorKind, Object, Selector, keys};
use crate::observe::Observer;
use crate::plan::DEFAULT_TIMEOUT;
use crate::setting::NEW_NAME;
use crate::store::{HistoryEntry, Lock, Record, RevisionMarks, Revisions, Store, config_maps};

impl App {
    /// Gives the app another name, another namespace for its record, or both. Its objects keep running.
    /// An interrupted rename is finished by running it again.
    ///
    /// # Errors
    /// If the app does not exist, or another one has the new name.
    pub async fn rename(&self, name: &str, namespace: &str) -> Result<Self, Error> {
        let renamed = Self(self.0.sibling(name, namespace)?);
        if (renamed.name(), renamed.namespace()) == (self.name(), self.namespace()) {
            return Err(Error::Usage(format!("App {self} has that name already: pass another {NEW_NAME}")));
        }
        let attempt = || async { self.move_record(self.0.require_record().await?, &renamed, DEFAULT_TIMEOUT).await };
        let outcome = Retry::within(DEFAULT_TIMEOUT).run(attempt, Error::calls_for_new_plan).await;
        self.0.events.flush().await;
        outcome.map(|_| renamed)
    }

    pub(super) async fn move_record(
        &self,
        mut record: Record,
        App(to): &Self,
        patience: Duration,
    ) -> Result<Record, Error> {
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
        if record.revisions != RevisionMarks::default() {
            let failed = Error::while_doing("A rename moves the app's revisions, so ask for the rights to its Secrets");
            self.0.revisions(&record).await.map_err(failed)?;
        }
        let labels = record.stored.iter().flat_map(|stored| entries(&stored.metadata()["labels"]));
        let labels = labels.map(|(key, value)| (key.clone(), text(value).to_owned())).collect();
        let copy = Record { id: fresh.id, stored: None, renaming_to: None, labels, ..record.clone() };
        record.renaming_to = Some(destination);
        let mut lock = Lock::acquire(&self.0, record, patience).await?;
        let moved = match occupant {
            Some(moved) => moved,
            None => match store_copy(to, copy).await {
                Ok(moved) => moved,
                Err(error) => {
                    // Only a refusal shows that no copy was made.
                    if !error.is_transient() {
                        lock.record.renaming_to = None;
                        lock.release().await?;
                    }
                    return Err(Error::while_doing(format!("Creating the record of app {to}"))(error));
                }
            },
        };
        let (old, old_digest) = (lock.record.clone(), self.0.digest());
        let moves =
            try_join3(relabel(to, &moved, &old_digest), self.move_history(&old, to), self.move_revisions(&old, &moved));
        lock.hold(|| 0, Box::pin(moves)).await?;
        lock.delete_record().await.map_err(Error::while_doing(format!("Deleting the record of app {self}")))?;
        Ok(moved)
    }

    /// They would go with the old record, so a caller who cannot move them may not rename the app.
    async fn move_revisions(&self, old: &Record, new: &Record) -> Result<(), Error> {
        if old.revisions == RevisionMarks::default() {
            return Ok(());
        }
        let (failed, secrets) =
            (|| Error::while_doing("Moving the app's revisions"), self.list_revisions(old).await?.secrets);
        try_join_all(secrets.iter().map(|secret| self.0.pass_secret(secret, new))).await.map_err(failed())?;
        let left =
            secrets.iter().filter(|secret| secret.namespace() != new.id.namespace && !Revisions::is_copy(secret));
        self.0.delete_secrets(&left.collect::<Vec<_>>()).await.map_err(failed())
    }

    /// History is found by the app's label, in the record's namespace.
    async fn move_history(&self, record: &Record, to: &Store) -> Result<(), Error> {
        let (failed, stays_put) = (|| Error::while_doing("Moving the app's history"), self.namespace() == to.namespace);
        let mut entries = self.0.history(record).await.map_err(failed())?;
        entries.retain(|entry| !stays_put || entry.object.label(keys::CHANGE_APP_LABEL).is_none());
        let copy = async |entry: &HistoryEntry| {
            let name = if stays_put { to.new_entry_name() } else { entry.object.name().to_owned() };
            to.store_entry(record, &name, &entry.change).await
        };
        try_join_all(entries.iter().map(copy)).await.map_err(failed())?;
        self.delete_history(&entries).await
    }
}

async fn store_copy(store: &Store, copy: Record) -> Result<Record, ApiError> {
    let stored = store.cluster.post(&config_maps(), &copy.to_object(None), Mode::Real).await?.object().await?;
    Ok(Record { stored: Some(stored), ..copy })
}

/// Keeps the old name from ever finding the members, and lets the new one find them and what the app has released.
async fn relabel(store: &Store, record: &Record, old_digest: &str) -> Result<(), Error> {
    let (observer, membership) = (Observer::load(store).await?, record.membership(store));
    let (catalog, released) = (&observer.catalog, Selector::equal(keys::ORPHANED_BY, old_digest));
    let namespaces = record.inventory.namespaces();
    let (members, orphans) = tokio::try_join!(
        observer.list_labelled(&membership.selector, &record.inventory, |_| Some(Detail::Metadata)),
        observer.search_kinds(catalog.searchable().collect(), &released, &namespaces, false),
    )?;
    let is_stale = |object: &&Object| {
        membership.is_member(object)
            && object.label(keys::APP_DIGEST) == Some(old_digest)
            && old_digest != membership.digest
    };
    let stale = members.objects.iter().filter(is_stale).map(|member| (member, keys::APP_DIGEST));
    let stale: Vec<(&Object, &str)> =
        stale.chain(orphans.objects.iter().map(|orphan| (orphan, keys::ORPHANED_BY))).collect();
    let relabel = async |(object, label): (&Object, &str)| {
        let Some(resource) = catalog.preferred(object.kind()) else { return Ok(()) };
        let patch = json!({"metadata": {"labels": {label: membership.digest}}});
        let merge = || store.cluster.merge(resource, object, patch.clone(), Guard::Same(object), Mode::Real);
        Store::write(ApiErrorKind::NotFound, merge).await.map_err(Error::while_doing(format!("Labelling {object}")))
    };
    try_join_all(stale.into_iter().map(relabel)).await.map(drop)
}
