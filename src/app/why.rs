//! Says what holds an app back.

use std::collections::HashMap;

use futures::future::join_all;
use itertools::Itertools;

use super::delete::Observation;
use super::record::Record;
use super::{App, Error, LastOperation};
use crate::object::{Object, kinds};
use crate::plan::fallout::{Subject, World};
use crate::run::diagnose::diagnose;
use crate::run::{Diagnosis, Finding};
use crate::status::{Readiness, State};

/// Why an app is not gone, or not ready.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// The app's last run.
    pub last_operation: Option<LastOperation>,
    /// What holds its objects back.
    pub diagnosis: Diagnosis,
}

impl App {
    /// Says what holds back each of the app's objects that is terminating or not ready. Nothing is written.
    ///
    /// # Errors
    /// If the app does not exist, or the cluster cannot be read.
    pub async fn why(&self) -> Result<Explanation, Error> {
        let (mut catalog, record) = tokio::try_join!(self.discover(), self.find_record())?;
        let Observation { membership, survey, .. } = self.observe(&mut catalog, record.as_ref(), false, true).await?;
        let rules = record.as_ref().map(Record::rules).transpose()?.unwrap_or_default();
        let departing = record.as_ref().map_or(&[][..], |record| &record.departing);
        let (world, subject) = (
            World::new(&survey),
            Subject { membership: &membership, rules: &rules, record: None, departing, ends: true },
        );
        let ours: Vec<&Object> = survey
            .objects
            .iter()
            .filter(|object| membership.is_labelled(object) || world.was_left_behind(object, subject))
            .collect();
        if record.is_none() && self.selector.is_none() && ours.is_empty() {
            return Err(self.not_found());
        }
        let members: Vec<Object> =
            ours.iter().filter(|object| membership.is_member(object)).map(|object| (*object).clone()).collect();
        let fallout = world.fallout(&ours, &Default::default(), subject);
        let contents = fallout.collateral.iter().filter(|link| link.root.is_terminating());
        let reached = ours.iter().copied().chain(fallout.dependents.iter().chain(contents).map(|link| link.object));
        let is_stuck = |object: &&Object| {
            object.is_terminating()
                || (membership.is_member(object) && Readiness::of(object, &rules).state != State::Ready)
        };
        let in_full = async |object: &Object| match catalog
            .preferred(object.kind())
            .filter(|_| object.is_metadata_only() && !object.is_any(kinds::INERT))
        {
            Some(resource) => {
                self.cluster.get(resource, object.id()).await.ok().flatten().unwrap_or_else(|| object.clone())
            }
            None => object.clone(),
        };
        let stuck = join_all(reached.filter(is_stuck).unique_by(|object| object.uid()).map(in_full)).await;

        let mut diagnosis = diagnose(&self.cluster, &catalog, &stuck, &members).await;
        let mut details: HashMap<_, _> =
            diagnosis.findings.drain(..).map(|finding| (finding.object.id().clone(), finding.reasons)).collect();
        for object in stuck {
            let details = details.remove(object.id()).unwrap_or_default();
            let headline =
                (!object.is_terminating() || details.is_empty()).then(|| Readiness::of(&object, &rules).message);
            diagnosis.findings.push(Finding { reasons: headline.into_iter().chain(details).collect(), object });
        }
        let down = survey.gaps.iter().filter(|gap| !gap.forbidden && !gap.kind.kind.is_empty());
        diagnosis.suspects.extend(down.map(|gap| format!("{gap} cannot be listed: {}", gap.reason)));
        Ok(Explanation { last_operation: record.and_then(|record| record.operation), diagnosis })
    }
}
