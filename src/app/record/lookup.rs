//! Finding records.

use super::{Record, SUFFIX, config_maps};
use crate::app::{App, Error};
use crate::cluster::{ApiError, Cluster, Detail, Query};
use crate::object::{Object, ObjectId, Selector, keys, kinds};

/// The records in a namespace, or in all if it is empty.
pub(in crate::app) async fn all_records(cluster: &Cluster, namespace: &str) -> Result<Vec<Object>, ApiError> {
    let query = Query::new(&config_maps(), namespace, Detail::Full).labelled(&Selector::exists(keys::IS_APP));
    Ok(cluster.list(&query).await?.objects)
}

impl App {
    /// The record under its long name, else under its short one. A `label:` app has none.
    pub(in crate::app) async fn find_record(&self) -> Result<Option<Record>, Error> {
        if self.selector.is_some() {
            return Ok(None);
        }
        let get = async |name: String| {
            self.cluster.get(&config_maps(), &ObjectId::new(kinds::CONFIG_MAP, &self.namespace, &name)).await
        };
        let (long, short) = tokio::join!(get(format!("{}{SUFFIX}", self.name)), get(self.name.clone()));
        let failed = || Error::while_doing(format!("Getting app {self}"));
        let found = match long.map_err(failed())? {
            Some(long) => Some(long),
            None => short.map_err(failed())?.filter(|config_map| config_map.label(keys::IS_APP).is_some()),
        };
        found.map(Record::parse).transpose()
    }

    /// As `find_record`, for a verb that must not act on half of a rename.
    pub(in crate::app) async fn find_settled_record(&self) -> Result<Option<Record>, Error> {
        match self.find_record().await? {
            Some(Record { renaming_to: Some(target), .. }) => Err(Error::Record(format!(
                "App {self} is being renamed to {target}: run the rename again to finish it"
            ))),
            record => Ok(record),
        }
    }

    pub(in crate::app) async fn require_record(&self) -> Result<Record, Error> {
        match &self.selector {
            Some(_) => Err(Error::Usage("A label: app has no record and no history: name an app".into())),
            None => self.find_record().await?.ok_or_else(|| self.not_found()),
        }
    }
}
