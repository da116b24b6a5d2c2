//! Which cluster this is, and whether the record can be taken at its word.

use std::collections::BTreeSet;

use futures::future::join_all;
use itertools::Itertools;

use super::Observer;
use crate::error::{Error, bullets};
use crate::object::{ApiErrorKind, Object, ObjectId, keys, kinds};
use crate::plan::{Claimant, Membership};
use crate::store::{Record, Store, all_records, config_maps};

/// The UID of the ConfigMap that Kubernetes puts into the record's namespace, which whoever may read the record may read
/// too. Before that namespace exists, the one in `default` serves, and failing that the server's URL.
pub(super) async fn cluster_ids(store: &Store, wants_all: bool) -> Vec<String> {
    let mut ids = Vec::new();
    for namespace in [&*store.namespace, "default"].into_iter().dedup() {
        if ids.is_empty() || wants_all {
            let found = store
                .cluster
                .get(&config_maps(), &ObjectId::new(kinds::CONFIG_MAP, namespace, "kube-root-ca.crt"))
                .await;
            ids.extend(found.ok().flatten().map(|found| found.uid().to_owned()));
        }
    }
    ids.push(store.cluster.server().to_owned());
    ids
}

impl Observer {
    /// A copy of a record names the same label as its original. If `found` gives cause to, this looks for such records,
    /// so that `membership` can tell their members from its own.
    pub async fn tell_apart(&mut self, membership: &mut Membership, found: &[Object]) -> Result<(), Error> {
        let Some(record) = self.record.as_mut().filter(|record| record.stored.is_some()) else { return Ok(()) };
        let is_doubtful = |object: &&Object| {
            let stamp = object.label(keys::APP_DIGEST);
            let is_accounted_for = || {
                record.inventory_is_complete
                    && !record.shares_label
                    && record.inventory.covers(object.kind(), object.namespace())
            };
            stamp.map_or_else(|| !is_accounted_for(), |stamp| stamp != membership.digest)
                && membership.is_member(object)
        };
        let mut namespaces: BTreeSet<&str> = found.iter().filter(is_doubtful).map(Object::namespace).collect();
        if namespaces.is_empty() && !record.is_restored {
            return Ok(());
        }
        let cluster = &self.store.cluster;
        namespaces.insert(&self.store.namespace);
        let records = match all_records(cluster, "").await {
            Err(error) if error.is(ApiErrorKind::Forbidden) => {
                join_all(namespaces.iter().map(|name| all_records(cluster, name))).await.into_iter().flatten().concat()
            }
            everywhere => everywhere.map_err(Error::while_doing("Listing app records"))?,
        };
        // The record that a rename leaves behind has handed its members on.
        let is_rival =
            |other: &Record| other.spec.label_value == record.spec.label_value && other.renaming_to.is_none();
        let claimant = |other: Record| Claimant {
            // A deploy may be about to give the record another name.
            digest: if other.id == record.id {
                membership.digest.clone()
            } else {
                Membership::digest_of(&other.id.namespace, other.app_name())
            },
            created: other.stored.as_ref().and_then(Object::created),
            namespace: other.id.namespace,
        };
        let records = records.into_iter().flat_map(Record::parse).filter(is_rival);
        // Times are in whole seconds, and of two that are equal the one that appctl wrote is the original.
        membership.claimants = records.sorted_by_key(|other| other.is_restored).map(claimant).collect();
        record.shares_label = membership.claimants.iter().any(|app| app.digest != membership.digest);
        Ok(())
    }

    /// An old export may be of an earlier app of this name, and know nothing of the one that runs now.
    pub(super) async fn check_restored_record(&self) -> Result<(), Error> {
        let Some(record) = self.record.as_ref().filter(|record| record.is_restored) else { return Ok(()) };
        let namespaces = &record.inventory.namespaces() | &[self.store.namespace.clone()].into();
        let strays = self.find_lost(self.catalog.searchable().collect(), &namespaces, true).await?.objects;
        if strays.is_empty() {
            return Ok(());
        }
        Err(Error::Record(format!(
            "The record of app {} was put back from an export, and is older than these objects of the app:{}\n\
             Delete the ConfigMap {}, and run the command again: appctl then finds them by their labels",
            self.store,
            bullets(&strays),
            record.id.name
        )))
    }
}
