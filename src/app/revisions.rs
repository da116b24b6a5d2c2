//! The verbs that read revisions: their list, one's diff, drift and export.

use std::path::Path;

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::App;
use super::many::APPS_AT_ONCE;
use super::rollback::{request_for, with_way_round};
use crate::error::Error;
use crate::event::Event;
use crate::object::{Extent, Gap, Object};
use crate::observe::Observer;
use crate::plan::backup::Backup;
use crate::plan::{
    ChangeOptions, Content, DeleteOptions, DeployOptions, Drifted, PastChange, Planner, Recall, Release, Request,
    Target,
};
use crate::rules::Validation;
use crate::run::save_export;
use crate::store::{Basis, Record, Revision, RevisionOutcome, Revisions};

/// How an app differs from its last revision.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DriftReport {
    /// The revision that it was compared with. `None` if it has none.
    pub revision: Option<Revision>,
    /// A later run changed the app and kept no revision, so that its changes count as drift.
    pub is_out_of_date: bool,
    /// Sorted by namespace, name and kind.
    pub objects: Vec<Drifted>,
}

impl App {
    pub(super) async fn list_revisions(&self, record: &Record) -> Result<Revisions, Error> {
        self.0.revisions(record).await.map_err(Error::while_doing(format!("Listing the revisions of app {self}")))
    }

    /// The stored revisions, oldest first.
    ///
    /// # Errors
    /// If the app does not exist, or Secrets cannot be listed in its namespace.
    pub async fn revisions(&self) -> Result<Vec<Revision>, Error> {
        let revisions = self.list_revisions(&self.0.require_record().await?).await?;
        self.warn(revisions.staleness()).await;
        Ok(revisions.all)
    }

    /// What one revision changed, with `context` unchanged lines around each change, or all.
    ///
    /// # Errors
    /// If there is no such revision, or it is damaged.
    pub async fn revision(&self, number: u64, context: Option<usize>) -> Result<(Revision, Vec<PastChange>), Error> {
        let record = self.0.require_record().await?;
        let revision = self.list_revisions(&record).await?.find(Target::Number(number), &self.0)?.clone();
        let changes = self.0.read_revision(&revision).await?.changes(&record.rules()?, context);
        Ok((revision, changes))
    }

    /// How the cluster differs from the last revision. Nothing is written.
    ///
    /// # Errors
    /// If the app does not exist, its revision is damaged, or the cluster cannot be read.
    pub async fn drift(&self) -> Result<DriftReport, Error> {
        self.drift_seen_by(Observer::load(&self.0).await?).await
    }

    /// The same for many apps of one cluster, in their order.
    ///
    /// # Errors
    /// If the cluster's kinds cannot be discovered.
    pub async fn drift_of_all(apps: &[Self]) -> Result<Vec<Result<DriftReport, Error>>, Error> {
        let (apps, _) = Self::pooled(apps);
        if let Some(first) = apps.first() {
            first.0.cluster.discover().await.map_err(Error::while_doing("Discovering the cluster's kinds"))?;
        }
        Ok(stream::iter(apps.iter().map(Self::drift).collect_vec()).buffered(APPS_AT_ONCE).collect().await)
    }

    async fn drift_seen_by(&self, mut observer: Observer) -> Result<DriftReport, Error> {
        let (report, input) = match (&self.0.basis, observer.release.clone()) {
            (Basis::Release(_), release) => {
                let release = release.ok_or_else(|| self.0.not_found())?;
                let newest = release.revisions.last().ok_or_else(|| self.0.not_found())?;
                let outcome = match newest.status.as_str() {
                    "deployed" => RevisionOutcome::Succeeded,
                    "failed" => RevisionOutcome::Failed,
                    _ => RevisionOutcome::Unfinished,
                };
                let revision = Some(Revision { number: newest.number, outcome, ..Revision::default() });
                (DriftReport { revision, is_out_of_date: false, objects: Vec::new() }, release.as_applied(newest))
            }
            _ => {
                let revisions = self.revisions_seen_by(&mut observer).await?;
                let report = DriftReport {
                    revision: revisions.all.last().cloned(),
                    is_out_of_date: revisions.staleness().is_some(),
                    objects: Vec::new(),
                };
                let Some(revision) = revisions.all.last() else { return Ok(report) };
                let recall = Recall { number: revision.number, is_compared: true, ..Recall::default() };
                (report, self.0.read_revision(revision).await?.to_input(recall))
            }
        };
        let mut options = DeployOptions {
            preview: true,
            revert_drift: true,
            validation: Some(Validation::Ignore),
            ..DeployOptions::default()
        };
        options.changes.wait = false;
        let request = Request::deploy_of(input, options);
        let mut planner = observer.planner(&request).await?;
        Ok(DriftReport { objects: observer.serve(&mut planner, Vec::new(), Planner::drift).await?, ..report })
    }

    /// What the current revision holds, if there is one and the caller can read it.
    pub(super) async fn current_content(&self, record: Option<&Record>, release: Option<&Release>) -> Option<Content> {
        if let Some(release) = release {
            return release
                .revisions
                .last()
                .filter(|newest| newest.status != "uninstalled")
                .map(|newest| Content::of_objects(&newest.objects));
        }
        let revisions = self.0.revisions(record.filter(|record| record.revisions.current.is_some())?).await.ok()?;
        self.0.read_revision(revisions.current()?).await.ok()
    }

    /// Writes the live app, or one of its revisions, to a new file that a deploy accepts and only its owner can read.
    /// It holds the values of Secrets. `except` leaves objects out of a revision, as [`DeployOptions::except`] does.
    ///
    /// # Errors
    /// If the file exists, the app or the revision does not, or the values of one of the revision's Secrets are gone.
    pub async fn export(&self, revision: Option<u64>, except: &[String], path: &Path) -> Result<(), Error> {
        let Some(number) = revision else {
            let delete = self
                .plan_delete(&DeleteOptions {
                    with_contents: true,
                    changes: ChangeOptions { hooks: false, ..ChangeOptions::default() },
                    ..DeleteOptions::default()
                })
                .await?;
            return if delete.finds_nothing() {
                Err(self.0.not_found())
            } else {
                save_export(path, &Backup::of(delete.plan()).to_string())
            };
        };
        let request = request_for(
            Target::Number(number),
            &DeployOptions { preview: true, except: except.to_vec(), ..DeployOptions::default() },
        );
        let mut observer = Observer::load(&self.0).await?;
        let recalled = match observer.release.as_ref().zip(request.deploy()) {
            Some((release, options)) => {
                let absent = || {
                    Error::Usage(format!(
                        "The release has no revision {number}: choose one of {}",
                        release.revisions.iter().map(|revision| revision.number).join(", ")
                    ))
                };
                Request::deploy_of(
                    release.revisions.iter().find(|revision| revision.number == number).ok_or_else(absent)?.to_input(),
                    options.clone(),
                )
            }
            None => self.recall(&request, &mut observer).await?.map_or(request, |(recalled, _)| recalled),
        };
        let mut planner = observer.planner(&recalled).await?;
        let text = observer.serve(&mut planner, Vec::new(), Planner::export).await.map_err(with_way_round)?;
        self.warn(planner.warnings().iter().cloned()).await;
        save_export(path, &text)
    }

    async fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        warnings.into_iter().for_each(|warning| self.0.events.emit(Event::Warning(warning)));
        self.0.events.flush().await;
    }
}

/// The members that the revision has and that were not `found`, unless their kind could not be searched.
pub(super) fn missing(content: Option<Content>, found: &[Object], gaps: &[Gap]) -> Vec<Object> {
    let mut missing = content.map_or_default(|content| content.missing(found.iter()));
    missing.retain(|object| {
        !gaps.iter().any(|gap| gap.hides_kind(object.kind()) && gap.extent != Extent::OtherNamespaces)
    });
    missing
}
