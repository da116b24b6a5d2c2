//! Who an app is and what it remembers: its record, its lock, its history and its revisions.

mod history;
mod last_run;
mod lock;
mod record;
mod revision_secrets;
mod revisions;

pub use history::HistoryEntry;
pub use last_run::{AppChange, LastError, LastOperation, OperationState, Verb};
pub(crate) use lock::Lock;
pub(crate) use record::{Record, RevisionMarks, SUFFIX, config_maps};
pub(crate) use revision_secrets::Packed;
pub(crate) use revisions::Revisions;
pub use revisions::{Revision, RevisionOutcome};
use tokio_util::sync::CancellationToken;

use crate::cluster::{Cluster, Detail, Query};
use crate::error::Error;
use crate::event::Events;
use crate::object::{ApiError, Object, ObjectId, Selector, is_dns_label, is_dns_subdomain, keys, kinds};
use crate::plan::Membership;

/// One app's place in a cluster, and the caller who acts on it.
#[derive(Clone, derive_more::Display)]
#[display("'{name}' (namespace: {namespace})")]
pub(crate) struct Store {
    pub cluster: Cluster,
    /// Without the record's suffix; or `label:` and the selector.
    pub name: String,
    pub namespace: String,
    /// Set for a `label:` app, which has no record.
    pub selector: Option<Selector>,
    pub events: Events,
    pub cancel: CancellationToken,
    /// How the caller is described to others who wait for the lock.
    pub holder: String,
}

impl Store {
    pub fn new(cluster: &Cluster, name: &str, namespace: &str) -> Result<Self, Error> {
        let selector = name.strip_prefix("label:").map(str::parse).transpose().map_err(Error::Usage)?;
        let name = name.strip_suffix(SUFFIX).filter(|_| selector.is_none()).unwrap_or(name);
        if selector.is_none() && !is_dns_subdomain(name) {
            return Err(Error::Usage(format!(
                "'{name}' is not an app name: use lower-case letters, digits, '-' and '.', or label:key=value"
            )));
        }
        if !is_dns_label(namespace) {
            return Err(Error::Usage(format!(
                "'{namespace}' is not a namespace name: use lower-case letters, digits and '-'"
            )));
        }
        Ok(Self {
            cluster: cluster.clone(),
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            selector,
            events: Events::default(),
            cancel: CancellationToken::new(),
            holder: format!("process {}", std::process::id()),
        })
    }

    /// Another app, for the same caller.
    pub fn sibling(&self, name: &str, namespace: &str) -> Result<Self, Error> {
        let Self { name, namespace, selector, .. } = Self::new(&self.cluster, name, namespace)?;
        if selector.is_some() || self.selector.is_some() {
            return Err(Error::Usage("A label: app has no record, so it cannot be renamed".into()));
        }
        Ok(Self { name, namespace, ..self.clone() })
    }

    /// The value of the `appctl/app` label.
    pub fn digest(&self) -> String {
        Membership::digest_of(&self.namespace, &self.name)
    }

    pub fn not_found(&self) -> Error {
        Error::NotFound { name: self.name.clone(), namespace: self.namespace.clone() }
    }

    /// The record under its long name, else under its short one. A `label:` app has none.
    pub async fn find_record(&self) -> Result<Option<Record>, Error> {
        if self.selector.is_some() {
            return Ok(None);
        }
        let get = async |name: String| {
            let found =
                self.cluster.get(&config_maps(), &ObjectId::new(kinds::CONFIG_MAP, &self.namespace, &name)).await;
            found.map_err(Error::while_doing(format!("Getting app {self}")))
        };
        let (long, short) = tokio::join!(get(format!("{}{SUFFIX}", self.name)), get(self.name.clone()));
        let found = match long? {
            Some(long) => Some(long),
            None => short?.filter(|config_map| config_map.label(keys::IS_APP).is_some()),
        };
        found.map(Record::parse).transpose()
    }

    pub async fn require_record(&self) -> Result<Record, Error> {
        self.demand(self.find_record().await?)
    }

    pub fn demand(&self, record: Option<Record>) -> Result<Record, Error> {
        match &self.selector {
            Some(_) => Err(Error::Usage("A label: app has no record and no history: name an app".into())),
            None => record.ok_or_else(|| self.not_found()),
        }
    }
}

/// The records in a namespace, or in all if it is empty.
pub(crate) async fn all_records(cluster: &Cluster, namespace: &str) -> Result<Vec<Object>, ApiError> {
    let query = Query::new(&config_maps(), namespace, Detail::Full).labelled(&Selector::exists(keys::IS_APP));
    Ok(cluster.list(&query).await?.objects)
}
