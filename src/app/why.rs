//! Says what holds an app back.

use std::collections::HashMap;

use futures::future::join_all;
use itertools::Itertools;

use super::App;
use super::revisions::missing;
use crate::error::{Diagnosis, Error, Finding};
use crate::object::{Object, kinds};
use crate::observe::Observer;
use crate::plan::cascade::OwnerGraph;
use crate::plan::{AppInfo, DeleteOptions, Request, Snapshot};
use crate::rules::Rules;
use crate::status::{Readiness, State};
use crate::store::LastOperation;

/// Why an app is not gone, or not ready.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The app's last run.
    pub last_operation: Option<LastOperation>,
    /// What holds its objects back.
    pub diagnosis: Diagnosis,
    /// The members that the current revision has and the cluster does not. Only their identity is filled in.
    pub missing: Vec<Object>,
}

impl App {
    /// Says what holds back each of the app's objects that is terminating or not ready. Nothing is written.
    ///
    /// # Errors
    /// If the app does not exist, or the cluster cannot be read.
    pub async fn why(&self) -> Result<Explanation, Error> {
        let (mut observer, mut options) = (Observer::load(&self.0).await?, DeleteOptions::default());
        options.changes.ignore_failing_apis = true;
        let (request, record, release) = (Request::Delete(options), observer.record.clone(), observer.release.clone());
        let (planner, content) =
            tokio::join!(observer.planner(&request), self.current_content(record.as_ref(), release.as_deref()));
        let Snapshot { app, survey, catalog, inventory, .. } = planner?.snapshot;
        let mut rules = Rules::clone(&app.rules);
        rules.reporting = Observer::reporting(&self.0, &catalog, &inventory, &[]).await;
        let app = AppInfo { is_being_deleted: true, rules: rules.into(), ..app };
        let (owners, AppInfo { membership, rules, .. }) = (OwnerGraph::new(&survey), &app);
        let is_ours = |object: &&Object| membership.is_labelled(object) || owners.was_left_behind(object, &app);
        let ours = survey.objects.iter().filter(is_ours).collect_vec();
        if self.is_unknown(&app) && ours.is_empty() {
            return Err(self.0.not_found());
        }
        let members: Vec<Object> =
            ours.iter().filter(|object| membership.is_member(object)).map(|object| (*object).clone()).collect();
        let cascade = owners.cascade(&ours, &Default::default(), &app);
        let contents = cascade.collateral.iter().filter(|link| link.root.is_terminating());
        let reached = ours.iter().copied().chain(cascade.dependents.iter().chain(contents).map(|link| link.object));
        let is_stuck = |object: &&Object| {
            object.is_terminating()
                || (membership.is_member(object) && Readiness::of(object, rules).state != State::Ready)
        };
        let in_full = async |object: &Object| {
            let lacks_detail = object.is_metadata_only() && !object.is_any(kinds::METADATA_ONLY);
            let Some(resource) = catalog.preferred(object.kind()).filter(|_| lacks_detail) else {
                return object.clone();
            };
            self.0.cluster.get(resource, object.id()).await.ok().flatten().unwrap_or_else(|| object.clone())
        };
        let stuck = join_all(reached.filter(is_stuck).unique_by(|object| object.uid()).map(in_full)).await;

        let mut diagnosis = observer.diagnose(&stuck, &members).await;
        let mut details: HashMap<_, _> =
            diagnosis.findings.drain(..).map(|finding| (finding.object.id().clone(), finding.reasons)).collect();
        for object in stuck {
            let details = details.remove(object.id()).unwrap_or_default();
            let headline =
                (!object.is_terminating() || details.is_empty()).then(|| Readiness::of(&object, rules).message);
            diagnosis.findings.push(Finding { reasons: headline.into_iter().chain(details).collect(), object });
        }
        let down = survey.gaps.iter().filter(|gap| !gap.forbidden && !gap.kind.kind.is_empty());
        diagnosis.suspects.extend(down.map(|gap| format!("{gap} cannot be listed: {}", gap.reason)));
        Ok(Explanation {
            last_operation: observer.record.and_then(|record| record.operation),
            diagnosis,
            missing: missing(content, &members, &survey.gaps),
        })
    }
}
