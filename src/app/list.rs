//! Lists apps.

use std::collections::BTreeMap;

use super::record::{Record, SUFFIX, all_records};
use super::{App, AppChange, Error, LastOperation};
use crate::cluster::Cluster;
use crate::object::Object;

/// What an app's record says.
#[derive(Clone, Debug)]
pub struct AppSummary {
    /// The app's name.
    pub name: String,
    /// The label of its objects, as `key=value`. Empty if the record is damaged.
    pub label: String,
    /// Its last deploy or delete, in kapp's terms.
    pub last_change: AppChange,
    /// Its last run, if appctl made it.
    pub last_operation: Option<LastOperation>,
    /// The ConfigMap.
    pub record: Object,
}

impl App {
    /// The apps whose records are in `namespace`, or in any.
    ///
    /// # Errors
    /// If ConfigMaps cannot be listed there.
    pub async fn list(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<AppSummary>, Error> {
        let summarise = |stored: Object| {
            let record = Record::parse(stored.clone()).ok();
            AppSummary {
                name: stored.name().strip_suffix(SUFFIX).unwrap_or(stored.name()).to_owned(),
                label: record
                    .as_ref()
                    .map(|record| format!("{}={}", record.spec.label_key, record.spec.label_value))
                    .unwrap_or_default(),
                last_change: record.as_ref().map(|record| record.spec.last_change.clone()).unwrap_or_default(),
                last_operation: record.and_then(|record| record.operation),
                record: stored,
            }
        };
        let records =
            all_records(cluster, namespace.unwrap_or_default()).await.map_err(Error::while_doing("Listing apps"))?;
        let sorted: BTreeMap<_, _> = records
            .into_iter()
            .map(summarise)
            .map(|app| ((app.record.namespace().to_owned(), app.name.clone()), app))
            .collect();
        Ok(sorted.into_values().collect())
    }
}
