//! An app and the verbs on it: plan a deploy or a delete, run it, inspect, rename.

mod delete;
mod deploy;
mod error;
mod history;
mod inspect;
mod last_run;
mod list;
mod lock;
mod logs;
mod members;
mod operation;
mod record;
mod rename;
mod volumes;
mod why;

use std::sync::Arc;

pub use delete::DeleteOptions;
pub use deploy::{DeployLogs, DeployOptions, Input, Preflight};
pub use error::Error;
pub use history::HistoryEntry;
pub use inspect::{Inspection, Item};
pub use last_run::{AppChange, LastError, LastOperation, OperationState, Verb};
pub use list::AppSummary;
pub use logs::LogOptions;
pub use operation::{ChangeOptions, Operation};
use tokio_util::sync::CancellationToken;
pub use why::Explanation;

use crate::cluster::Cluster;
use crate::object::{Selector, is_dns_label, is_dns_subdomain};
use crate::run::Listener;

/// A named set of objects in a cluster, or the set that a label selects.
#[derive(Clone)]
pub struct App {
    cluster: Cluster,
    /// Without the record's suffix; or `label:` and the selector.
    name: String,
    namespace: String,
    /// Set for a `label:` app, which has no record.
    selector: Option<Selector>,
    listener: Listener,
    cancel: CancellationToken,
    holder: String,
}

impl App {
    /// The app of this name whose record is in `namespace`. A name of the form `label:SELECTOR`
    /// stands for the objects that the selector finds.
    ///
    /// # Errors
    /// If the name, selector or namespace is malformed.
    pub fn new(cluster: &Cluster, name: &str, namespace: &str) -> Result<Self, Error> {
        let selector = name.strip_prefix("label:").map(str::parse).transpose().map_err(Error::Usage)?;
        let name = name.strip_suffix(record::SUFFIX).filter(|_| selector.is_none()).unwrap_or(name);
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
            listener: Arc::new(|_| {}),
            cancel: CancellationToken::new(),
            holder: format!("process {}", std::process::id()),
        })
    }

    /// Sends the events of runs to `listener`.
    pub fn with_listener(self, listener: Listener) -> Self {
        Self { listener, ..self }
    }

    /// Cancelling the token stops a run cleanly: writes in flight finish and the lock is freed.
    /// It cannot take back a deletion that the server has accepted.
    pub fn with_cancellation(self, cancel: CancellationToken) -> Self {
        Self { cancel, ..self }
    }

    /// How this run is described to others who wait for its lock.
    pub fn with_holder(self, holder: impl Into<String>) -> Self {
        Self { holder: holder.into(), ..self }
    }

    /// The app's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The namespace of its record.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Another app, with the same cluster, listener and cancellation.
    fn sibling(&self, name: &str, namespace: &str) -> Result<Self, Error> {
        let Self { name, namespace, selector, .. } = Self::new(&self.cluster, name, namespace)?;
        if selector.is_some() || self.selector.is_some() {
            return Err(Error::Usage("A label: app has no record, so it cannot be renamed".into()));
        }
        Ok(Self { name, namespace, ..self.clone() })
    }

    fn not_found(&self) -> Error {
        Error::NotFound { name: self.name.clone(), namespace: self.namespace.clone() }
    }
}

/// Formats as `'shop' (namespace: default)`.
impl std::fmt::Display for App {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "'{}' (namespace: {})", self.name, self.namespace)
    }
}
