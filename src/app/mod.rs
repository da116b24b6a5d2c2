//! An app and the verbs on it: plan a deploy or a delete, run it, inspect, rename.

#[cfg(feature = "cli")]
mod group;
mod inspect;
mod logs;
mod lookalikes;
mod many;
mod operation;
mod rename;
mod revising;
mod revisions;
mod rollback;
mod transaction;
mod why;

#[cfg(feature = "cli")]
pub(crate) use group::{Turn, plan_group};
pub use inspect::{Inspection, Item};
use itertools::Itertools;
pub use logs::LogOptions;
pub use many::Deletions;
pub use operation::Operation;
pub use revisions::DriftReport;
use tokio_util::sync::CancellationToken;
pub use why::Explanation;

use crate::cluster::{Cluster, Detail};
use crate::error::Error;
use crate::event::{Events, Listener};
use crate::object::{Object, Selector};
use crate::plan::{AppInfo, DeleteOptions, DeployOptions, Input, Plan, Request, Target};
use crate::store::{
    AppChange, AppSelection, Basis, HistoryEntry, LastOperation, Record, Records, SUFFIX, Store, all_records,
    release_records,
};

/// A named set of objects in a cluster, or the set that a label selects. Formats as `'shop' (namespace: default)`.
#[derive(Clone, derive_more::Display)]
pub struct App(Store);

/// What an app's record says.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AppSummary {
    /// The app's name.
    pub name: String,
    /// The label of its objects, as `key=value`. Empty if the record is damaged.
    pub label: String,
    /// Its last deploy or delete, in kapp's terms.
    pub last_change: AppChange,
    /// Its last run, if appctl made it.
    pub last_operation: Option<LastOperation>,
    /// When it was last deployed, with or without changes. For an app that only kapp has deployed, its last change.
    pub last_deployed: Option<jiff::Timestamp>,
    /// The ConfigMap.
    pub record: Object,
}

/// What the newest record of a Helm release says.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReleaseSummary {
    /// The release's name.
    pub name: String,
    /// Its newest revision.
    pub revision: u64,
    /// Such as `deployed` or `pending-upgrade`.
    pub status: String,
    /// The metadata of the Secret or ConfigMap.
    pub record: Object,
}

impl App {
    /// The app of this name whose record is in `namespace`. A name of the form `label:SELECTOR`
    /// stands for the objects that the selector finds, and `helm:RELEASE` for that Helm release.
    ///
    /// # Errors
    /// If the name, selector or namespace is malformed.
    pub fn new(cluster: &Cluster, name: &str, namespace: &str) -> Result<Self, Error> {
        Store::new(cluster, name, namespace).map(Self)
    }

    /// The objects that these manifests name, in `namespace` where they name none. They can be deleted, and no more.
    ///
    /// # Errors
    /// If the namespace is malformed.
    pub fn of_files(cluster: &Cluster, input: impl Into<Input>, namespace: &str) -> Result<Self, Error> {
        Ok(Self(Store { basis: Basis::Files(input.into()), ..Store::new(cluster, "files", namespace)? }))
    }

    /// Whether it ought to have a record, or a release's records, and has none.
    fn is_unknown(&self, app: &AppInfo) -> bool {
        matches!(self.0.basis, Basis::Named | Basis::Release(_)) && app.record.is_none() && app.release.is_none()
    }

    /// Sends the events of runs to `listener`.
    pub fn with_listener(self, listener: Listener) -> Self {
        Self(Store { events: Events::to(listener), ..self.0 })
    }

    /// Cancelling the token stops a run cleanly: writes in flight finish and the lock is freed.
    /// It cannot take back a deletion that the server has accepted.
    pub fn with_cancellation(self, cancel: CancellationToken) -> Self {
        Self(Store { cancel, ..self.0 })
    }

    /// How this run is described to others who wait for its lock.
    pub fn with_holder(self, holder: impl Into<String>) -> Self {
        Self(Store { holder: holder.into(), ..self.0 })
    }

    /// It is planned for and changed only while `selection` takes it. Otherwise the error is [`Error::NotSelected`].
    pub fn selected_by(self, selection: AppSelection) -> Self {
        Self(Store { selection, ..self.0 })
    }

    /// The app's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The namespace of its record.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// Works out what deploying `input` would change. Nothing is written.
    ///
    /// # Errors
    /// [`Error::Input`] with everything that is wrong with the input, [`Error::Ownership`] for objects that are
    /// not the app's to change, and others if the cluster cannot be read.
    pub async fn plan_deploy(&self, input: impl Into<Input>, options: &DeployOptions) -> Result<Operation, Error> {
        Operation::plan_for(self, Request::deploy_of(input.into(), options.clone())).await
    }

    /// The same for a plan that is only looked at, and so cannot be run. It waits for no lock, and a caller without the
    /// right to write gets a local comparison.
    ///
    /// ```compile_fail,E0599
    /// # async fn example(app: appctl::App) -> Result<(), appctl::Error> {
    /// app.preview_deploy(Vec::new(), &Default::default()).await?.run(&Default::default()).await
    /// # }
    /// ```
    ///
    /// # Errors
    /// As [`plan_deploy`](Self::plan_deploy).
    pub async fn preview_deploy(&self, input: impl Into<Input>, options: &DeployOptions) -> Result<Plan, Error> {
        Ok(self.plan_deploy(input, &DeployOptions { preview: true, ..options.clone() }).await?.plan)
    }

    /// Works out what going back to a revision would change: to this one, or else to the last successful one before the
    /// current state. It is a deploy of that revision, for which the options' placement and validation play no part.
    ///
    /// # Errors
    /// As [`plan_deploy`](Self::plan_deploy), and if there is no such revision or it is damaged.
    pub async fn plan_rollback(&self, to: Option<u64>, options: &DeployOptions) -> Result<Operation, Error> {
        Operation::plan_for(self, rollback::request_for(to.map_or(Target::Previous, Target::Number), options)).await
    }

    /// Works out what deleting the app would destroy. Nothing is written. An app that does not exist gives an empty plan.
    ///
    /// # Errors
    /// [`Error::Unsearchable`] if one of the app's kinds cannot be listed, and [`Error::Input`] for a member with a
    /// malformed annotation.
    pub async fn plan_delete(&self, options: &DeleteOptions) -> Result<Operation, Error> {
        Operation::plan_for(self, Request::Delete(options.clone())).await
    }

    /// The selector that finds the app's objects.
    ///
    /// # Errors
    /// If the app does not exist.
    pub async fn selector(&self) -> Result<Selector, Error> {
        match &self.0.basis {
            Basis::Label(selector) => Ok(selector.clone()),
            Basis::Release(_) | Basis::Files(_) => {
                Err(Error::Usage(format!("{} has no label of its own: name an app", self.0.sort())))
            }
            Basis::Named => Ok(self.0.require_record().await?.membership(&self.0).selector),
        }
    }

    /// Does the `reading` of a large input, and meanwhile sends the lists that its plan will want.
    #[cfg(feature = "cli")]
    pub(crate) async fn look_ahead<T, E>(&self, reading: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        crate::observe::look_ahead(&self.0, reading).await
    }

    pub(crate) async fn stored_metadata(&self) -> Result<Option<String>, Error> {
        Ok(self.0.find_record().await?.and_then(|record| serde_json::to_string(&record.spec).ok()))
    }

    /// The deploys that had changes, newest first.
    ///
    /// # Errors
    /// If the app does not exist, or its history cannot be listed.
    pub async fn history(&self) -> Result<Vec<HistoryEntry>, Error> {
        self.0.history(&self.0.require_record().await?).await.map_err(Error::while_doing("Listing the app's history"))
    }

    /// Deletes these entries of the history.
    ///
    /// # Errors
    /// If the server refuses.
    pub async fn delete_history(&self, entries: &[HistoryEntry]) -> Result<(), Error> {
        self.0.delete_entries(entries).await.map_err(Error::while_doing("Deleting the app's history"))
    }

    /// The Helm releases in `namespace`, or in any.
    ///
    /// # Errors
    /// If Secrets cannot be listed there.
    pub async fn list_releases(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<ReleaseSummary>, Error> {
        let records = release_records(cluster, namespace.unwrap_or_default(), Records::All, Detail::Metadata).await;
        let summarise = |record: Object| {
            let label = |key| record.label(key).unwrap_or_default().to_owned();
            ReleaseSummary {
                name: label("name"),
                revision: label("version").parse().unwrap_or(0),
                status: label("status"),
                record,
            }
        };
        let newest_first =
            records.map_err(Error::while_doing("Listing Helm releases"))?.into_iter().rev().map(summarise);
        let mut releases = newest_first
            .unique_by(|release| (release.record.namespace().to_owned(), release.name.clone()))
            .collect_vec();
        releases.reverse();
        Ok(releases)
    }

    /// The apps whose records are in `namespace`, or in any.
    ///
    /// # Errors
    /// If ConfigMaps cannot be listed there.
    pub async fn list(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<AppSummary>, Error> {
        let summarise = |stored: Object| {
            let name = stored.name().trim_suffix(SUFFIX).to_owned();
            let parts = Record::parse(stored.clone()).map(|Record { spec, operation, deployed, .. }| {
                (format!("{}={}", spec.label_key, spec.label_value), spec.last_change, operation, deployed)
            });
            let (label, last_change, last_operation, last_deployed) = parts.unwrap_or_default();
            AppSummary { name, label, last_change, last_operation, last_deployed, record: stored }
        };
        let records =
            all_records(cluster, namespace.unwrap_or_default()).await.map_err(Error::while_doing("Listing apps"))?;
        // Of an app with a record under both names, the long one counts.
        let key = |app: &AppSummary| (app.record.namespace().to_owned(), app.name.clone());
        Ok(records.into_iter().rev().map(summarise).sorted_by_key(key).unique_by(key).collect())
    }
}
