//! Who an app is and what it remembers: its record, its lock, its history and its revisions.

mod helm;
mod history;
mod last_run;
mod lock;
mod record;
mod revision_secrets;
mod revisions;
mod selection;

use std::sync::Arc;

pub(crate) use helm::{Records, ReleaseProgress, live_releases, read_release, release_records};
pub use history::HistoryEntry;
pub use last_run::{AppChange, LastError, LastOperation, OperationState, Verb};
pub(crate) use lock::{Journal, Lock};
use parking_lot::Mutex;
pub(crate) use record::{Record, RevisionMarks, SUFFIX, config_maps};
pub(crate) use revision_secrets::Packed;
pub(crate) use revisions::Revisions;
pub use revisions::{Revision, RevisionOutcome};
pub use selection::AppSelection;
use tokio_util::sync::CancellationToken;

use crate::cluster::{Cluster, Detail, Guard, Guesses, Mode, Query};
use crate::error::Error;
use crate::event::Events;
use crate::object::{ApiError, ApiErrorKind, Object, ObjectId, Selector, is_dns_label, is_dns_subdomain, keys, kinds};
use crate::plan::{Input, Membership};

/// A deploy without changes that follows another this soon writes nothing.
const AGE_PRECISION: std::time::Duration = std::time::Duration::from_secs(2);

/// How an app's members are found. Only a named app has a record.
#[derive(Clone)]
pub(crate) enum Basis {
    Named,
    Label(Selector),
    Release(String),
    Files(Input),
}

/// One app's place in a cluster, and the caller who acts on it.
#[derive(Clone, derive_more::Display)]
#[display("'{name}' (namespace: {namespace})")]
pub(crate) struct Store {
    pub cluster: Cluster,
    /// Without the record's suffix; or `label:` and the selector; or `helm:` and the release.
    pub name: String,
    pub namespace: String,
    pub basis: Basis,
    pub events: Events,
    pub cancel: CancellationToken,
    /// How the caller is described to others who wait for the lock.
    pub holder: String,
    pub selection: AppSelection,
    /// The lists that were sent ahead for its next plan.
    pub guesses: Arc<Mutex<Option<Guesses>>>,
}

impl Store {
    pub fn new(cluster: &Cluster, name: &str, namespace: &str) -> Result<Self, Error> {
        let (basis, name) = match name.split_once(':') {
            Some(("label", selector)) => (Basis::Label(selector.parse().map_err(Error::Usage)?), name),
            Some(("helm", release)) => (Basis::Release(release_name(release)?.to_owned()), name),
            _ => (Basis::Named, name.trim_suffix(SUFFIX)),
        };
        if matches!(basis, Basis::Named) && !is_dns_subdomain(name) {
            return Err(Error::Usage(format!(
                "'{name}' is not an app name: use lower-case letters, digits, '-' and '.', or label:key=value, or helm:RELEASE"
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
            basis,
            events: Events::default(),
            cancel: CancellationToken::new(),
            holder: format!("process {}", std::process::id()),
            selection: AppSelection::default(),
            guesses: Arc::default(),
        })
    }

    /// Another app, for the same caller.
    pub fn sibling(&self, name: &str, namespace: &str) -> Result<Self, Error> {
        let other = Self::new(&self.cluster, name, namespace)?;
        if let Some(app) = [self, &other].into_iter().find(|app| !app.is_named()) {
            return Err(Error::Usage(format!("{} has no record, so it cannot be renamed", app.sort())));
        }
        Ok(Self { name: other.name, namespace: other.namespace, ..self.clone() })
    }

    pub fn is_named(&self) -> bool {
        matches!(self.basis, Basis::Named)
    }

    /// Begins a sentence.
    pub fn sort(&self) -> &'static str {
        match self.basis {
            Basis::Named => "An app",
            Basis::Label(_) => "A label: app",
            Basis::Release(_) => "A Helm release",
            Basis::Files(_) => "A set of files",
        }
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
        if !self.is_named() {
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

    /// For a deploy without changes. It is no part of what the lock guards, so it disturbs no other run.
    pub async fn note_deploy(&self, record: &Record) -> Result<(), ApiError> {
        let now = jiff::Timestamp::now();
        let is_noted = record.deployed.is_some_and(|time| now.duration_since(time).unsigned_abs() < AGE_PRECISION);
        let Some(record) = record.stored.as_ref().filter(|_| !is_noted) else { return Ok(()) };
        let patch = serde_json::json!({"metadata": {"annotations": {record::DEPLOYED: now}}});
        let (resource, guard) = (config_maps(), Guard::Same(record));
        match Self::write(ApiErrorKind::NotFound, || {
            self.cluster.merge(&resource, record, patch.clone(), guard, Mode::Real)
        })
        .await
        {
            Err(error) if error.is_stale() => Ok(()),
            outcome => outcome,
        }
    }

    pub async fn require_record(&self) -> Result<Record, Error> {
        self.demand(self.find_record().await?)
    }

    pub fn demand(&self, record: Option<Record>) -> Result<Record, Error> {
        match self.is_named() {
            false => Err(Error::Usage(format!("{} has no record and no history: name an app", self.sort()))),
            true => record.ok_or_else(|| self.not_found()),
        }
    }
}

/// The records in a namespace, or in all if it is empty.
pub(crate) async fn all_records(cluster: &Cluster, namespace: &str) -> Result<Vec<Object>, ApiError> {
    let query = Query::new(&config_maps(), namespace, Detail::Full).labelled(&Selector::exists(keys::IS_APP));
    Ok(cluster.list(&query).await?.objects)
}

pub(crate) fn release_name(name: &str) -> Result<&str, Error> {
    let malformed = || {
        Error::Usage(format!("'{name}' is not the name of a Helm release: use lower-case letters, digits, '-' and '.'"))
    };
    Some(name).filter(|name| is_dns_subdomain(name) && name.len() <= 63).ok_or_else(malformed)
}
