//! The app's history: one ConfigMap for each deploy that had changes.

use std::cmp::Reverse;

use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::{Value, json};

use super::record::{HISTORY_BY_LABEL, Record, config_maps};
use super::{AppChange, Store};
use crate::cluster::{Detail, Guard, Mode, Query};
use crate::object::json::text;
use crate::object::{ApiError, ApiErrorKind, Object, Selector, keys, random_suffix};

const LONGEST_LABEL_VALUE: usize = 63;

/// One earlier deploy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// What it did and how it ended. Empty if the entry is damaged.
    pub change: AppChange,
    /// The ConfigMap that stores it.
    pub object: Object,
}

impl Store {
    pub fn new_entry_name(&self) -> String {
        format!("{}-change-", self.name).chars().take(58).collect::<String>() + &random_suffix()
    }

    /// Newest first.
    pub async fn history(&self, record: &Record) -> Result<Vec<HistoryEntry>, ApiError> {
        let by_name = record.stored.as_ref().is_some_and(|stored| !stored.has_annotation(HISTORY_BY_LABEL))
            && record.app_name().len() <= LONGEST_LABEL_VALUE;
        let selector = match by_name {
            true => Selector::equal(keys::CHANGE_APP_NAME, record.app_name()),
            false => Selector::equal(keys::CHANGE_APP_LABEL, &record.spec.label_value),
        };
        let query = Query::new(&config_maps(), &record.id.namespace, Detail::Full).labelled(&selector);
        let objects = self.cluster.list(&query).await?.objects.into_iter();
        let entry = |object: Object| HistoryEntry {
            change: serde_json::from_str(text(&object.value()["data"]["spec"])).unwrap_or_default(),
            object,
        };
        let is_ours = |object: &Object| {
            object.label(keys::IS_APP_CHANGE).is_some()
                && (!record.shares_label
                    || object.label(keys::CHANGE_APP_NAME).is_none_or(|name| name == record.app_name()))
        };
        let entries = objects.filter(is_ours).map(entry);
        Ok(entries.sorted_by_key(|entry| Reverse(entry.change.started_at.or(entry.object.created()))).collect())
    }

    pub async fn delete_entries(&self, entries: &[HistoryEntry]) -> Result<(), ApiError> {
        let resource = &*config_maps();
        let delete = |entry| {
            Self::write(ApiErrorKind::NotFound, move || self.cluster.delete(resource, entry, Guard::Same(entry)))
        };
        try_join_all(entries.iter().map(|entry| &entry.object).map(delete)).await.map(drop)
    }

    /// Adds the record's last change, ends those that killed runs left open, and drops what is beyond `keep`.
    pub async fn open_entry(&self, record: &Record, keep: usize) -> Result<(), ApiError> {
        let name = &record.spec.last_change_name;
        let add =
            async { if keep == 0 { Ok(()) } else { self.store_entry(record, name, &record.spec.last_change).await } };
        let (added, earlier) = tokio::join!(add, self.history(record));
        let mut earlier = earlier?;
        earlier.retain(|entry| entry.object.name() != name);
        let (kept, surplus) = earlier.split_at(keep.saturating_sub(1).min(earlier.len()));
        for entry in kept.iter().filter(|entry| entry.change.successful.is_none() && entry.change.started_at.is_some())
        {
            let ended = AppChange {
                successful: Some(false),
                finished_at: record.spec.last_change.started_at,
                ..entry.change.clone()
            };
            self.close_entry(entry.object.name(), &ended).await?;
        }
        self.delete_entries(surplus).await.and(added)
    }

    pub async fn store_entry(&self, record: &Record, name: &str, change: &AppChange) -> Result<(), ApiError> {
        let mut entry = self.entry(name, change);
        entry["metadata"]["labels"] = json!({keys::IS_APP_CHANGE: "", keys::CHANGE_APP_LABEL: record.spec.label_value});
        if self.name.len() <= LONGEST_LABEL_VALUE {
            entry["metadata"]["labels"][keys::CHANGE_APP_NAME] = json!(self.name);
        }
        let (resource, entry) = (config_maps(), Object::new(entry));
        Self::write(ApiErrorKind::Conflict, || self.cluster.post(&resource, &entry, Mode::Urgent)).await
    }

    pub async fn close_entry(&self, name: &str, change: &AppChange) -> Result<(), ApiError> {
        let (resource, entry) = (config_maps(), Object::new(self.entry(name, change)));
        let close = || self.cluster.merge(&resource, &entry, entry.value().clone(), Guard::None, Mode::Urgent);
        Self::write(ApiErrorKind::NotFound, close).await
    }

    fn entry(&self, name: &str, change: &AppChange) -> Value {
        let spec = serde_json::to_string(change).unwrap_or_default();
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": self.namespace}, "data": {"spec": spec}})
    }
}
