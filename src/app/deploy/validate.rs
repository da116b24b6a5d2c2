//! Asks the server, by dry run, what each object of the input would do.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use rayon::prelude::*;

use super::DeployOptions;
use super::objections::{Remedies, explain};
use super::planner::Selection;
use crate::app::{App, Error};
use crate::cluster::{ApiError, ApiErrorKind, Guard, Mode};
use crate::object::json::put;
use crate::object::{Catalog, Object, Resource, kinds};
use crate::plan::access::Caller;
use crate::plan::fallout::is_being_emptied;
use crate::plan::fields::Ownership;
use crate::plan::fit::{Fitter, LiveObjects};
use crate::plan::input::Wanted;
use crate::plan::upsert::{self, Outcome};
use crate::plan::{Action, Adoption, Change, Problem};
use crate::rules::UpdateStrategy;
use crate::rules::annotations::EXISTS;

/// How often an object that changes between its listing and its dry run is read again.
const REREADS: usize = 2;
/// More than the client sends at once, so that its queue never runs dry.
const CONCURRENCY: usize = 128;

pub(super) struct Validator<'a> {
    pub app: &'a App,
    /// What the cluster serves before the deploy.
    pub served: &'a Catalog,
    pub fitter: &'a Fitter<'a>,
    pub options: &'a DeployOptions,
    pub selection: &'a Selection,
    /// The plan is only looked at, or a preflight check will name the rights.
    pub excuses_missing_rights: bool,
}

#[derive(Default)]
pub(super) struct Verdict {
    pub changes: Vec<Change>,
    pub problems: Vec<Problem>,
    /// Objects that exist and may not be taken.
    pub conflicts: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Default)]
struct Finding {
    change: Option<Change>,
    /// The server's objection, which the rest of the plan may yet overcome.
    objection: Option<ApiError>,
    /// The object exists although it is not among the app's.
    stranger: Option<Object>,
    warnings: Vec<String>,
}

impl Validator<'_> {
    /// Objects that turn out to exist are added to `live`.
    pub async fn judge(&self, live: &mut LiveObjects) -> Result<Verdict, Error> {
        let wanted = &self.selection.wanted;
        let mut findings = self.examine_all(wanted, live).await?;
        let strangers: Vec<Object> = findings.iter_mut().filter_map(|finding| finding.stranger.take()).collect();
        let is_known = strangers.is_empty();
        live.extend(strangers.into_iter().map(|object| (object.id().clone(), object)));
        let (adoptions, conflicts) = self.settle_ownership(wanted, live).await;
        if !is_known && conflicts.is_empty() {
            findings = self.examine_all(wanted, live).await?;
        }

        let written: Vec<&Change> = findings
            .iter()
            .filter_map(|finding| finding.change.as_ref())
            .filter(|change| change.action != Action::Await)
            .collect();
        let mut objections = findings.iter().filter_map(|finding| finding.objection.as_ref());
        let lacks_rights = !self.excuses_missing_rights && objections.any(|error| error.is(ApiErrorKind::Forbidden));
        let caller = if lacks_rights { self.app.cluster.caller().await } else { Caller::default() };
        let remedies = Remedies::among(&written, &caller, self);
        let mut verdict = Verdict { conflicts, ..Verdict::default() };
        for (one, mut finding) in wanted.iter().zip(findings) {
            verdict.warnings.extend(finding.warnings.iter().map(String::clone));
            if let Some(change) = finding.change.as_mut().filter(|change| change.adoption.is_some()) {
                change.adoption = adoptions.get(one.object.id()).cloned();
            }
            match (finding.objection, &mut finding.change) {
                (Some(error), change) if remedies.may_overcome(&error, &one.object) => {
                    change.iter_mut().for_each(|change| change.compared_locally = Some(error.message.clone()))
                }
                (Some(error), _) => verdict.problems.push(one.problem(explain(&error, &one.object))),
                (None, _) => {}
            }
            let position = Some(verdict.changes.len());
            verdict.changes.extend(finding.change.map(|change| Change { position, ..change }));
        }
        verdict.warnings = verdict.warnings.into_iter().unique().collect();
        Ok(verdict)
    }

    async fn examine_all(&self, wanted: &[Wanted], live: &LiveObjects) -> Result<Vec<Finding>, Error> {
        let Fitter { rules, membership, .. } = self.fitter;
        let pod_makers = self.fitter.pod_makers(wanted, live);
        // What is in a terminating Namespace or of a terminating CRD will be gone before it can be written.
        let ending: Vec<&Object> = live.values().filter(|object| is_being_emptied(object)).collect();
        let is_ending =
            |object: &Object| object.is_terminating() || ending.iter().any(|container| container.contains(object));
        // Each object is either proved unchanged, or left as a question for the server.
        let examine_locally = |one: &Wanted| {
            let current = live.get(one.object.id());
            let desired = self.fitter.fit(one, current, &pod_makers);
            let may_skip = |live: &&Object| {
                self.options.trust_last_applied && one.is_written() && membership.is_member(live) && !is_ending(live)
            };
            match current.filter(may_skip).filter(|live| Ownership::of(live, &desired, rules).proves_unchanged()) {
                Some(live) => (
                    Finding {
                        change: upsert::update(one, desired, live, Outcome::Unchanged, None, rules),
                        ..Finding::default()
                    },
                    None,
                ),
                None => (Finding::default(), Some(desired)),
            }
        };
        let (mut findings, questions): (Vec<Finding>, Vec<Option<Object>>) =
            wanted.par_iter().map(examine_locally).unzip();

        let is_new =
            |object: &&Object| object.is(kinds::NAMESPACE) && live.get(object.id()).is_none_or(Object::is_terminating);
        let new_namespaces: HashSet<&str> = self.selection.input.iter().filter(is_new).map(Object::name).collect();
        let ask = async |one: &Wanted, desired: Object, finding: &mut Finding| {
            let answer = match live.get(desired.id()) {
                _ if !one.is_written() => Box::pin(self.examine_external(desired)).await,
                Some(current) if !is_ending(current) => Box::pin(self.examine_update(one, desired, current)).await,
                current => Box::pin(self.examine_create(one, desired, current, &new_namespaces)).await,
            };
            answer.map(|answer| *finding = answer).map_err(Error::while_doing(format!("Checking {}", one.object)))
        };
        let requests = itertools::izip!(wanted, questions, &mut findings)
            .filter_map(|(one, desired, finding)| Some(ask(one, desired?, finding)));
        futures::stream::iter(requests.collect_vec()).buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
        Ok(findings)
    }

    async fn get(&self, object: &Object) -> Result<Option<Object>, ApiError> {
        match self.served.resource_of(object).or_else(|| self.served.preferred(object.kind())) {
            Some(resource) => self.app.cluster.get(resource, object.id()).await,
            None => Ok(None),
        }
    }

    async fn examine_external(&self, object: Object) -> Result<Finding, ApiError> {
        let change = match object.has_annotation(EXISTS) {
            true => match self.get(&object).await? {
                Some(live) => upsert::await_if_unready(object, &live, self.fitter.rules),
                None => Some(Change::new(Action::Exists, object, None)),
            },
            false => None,
        };
        Ok(Finding { change, ..Finding::default() })
    }

    async fn examine_create(
        &self,
        one: &Wanted,
        desired: Object,
        ending: Option<&Object>,
        new_namespaces: &HashSet<&str>,
    ) -> Result<Finding, ApiError> {
        let mut finding = Finding::default();
        let is_taken_unseen = !self.options.check_existing && one.directives.create.is_some();
        let outcome = match self.served.resource_of(&desired) {
            Some(resource) => self.app.cluster.apply(resource, &desired, Guard::Absent, Mode::DryRun).await,
            None => {
                Err(ApiError::new(ApiErrorKind::NotFound, "its CRD, or that version of it, is still to be created"))
            }
        };
        match outcome {
            Ok(written) => finding.warnings = written.warnings,
            Err(error) if error.is_about_the_connection() => {
                return Err(error);
            }
            Err(error) if error.is(ApiErrorKind::Conflict) && (ending.is_some() || is_taken_unseen) => {}
            Err(error)
                if new_namespaces.contains(desired.namespace())
                    && (error.missing == "namespaces" || error.message.contains("being terminated")) =>
            {
                finding.objection = Some(self.try_elsewhere(&desired).await.unwrap_or(error));
            }
            Err(error) => {
                finding.stranger = if ending.is_none() { self.get(&desired).await? } else { None };
                finding.objection =
                    Some(error).filter(|error| finding.stranger.is_none() && !error.is(ApiErrorKind::Conflict));
            }
        }
        finding.change = Some(upsert::create(one, desired, ending.cloned()));
        Ok(finding)
    }

    /// Validates an object whose Namespace is still to be created in one that exists. Only what
    /// does not depend on the namespace counts.
    async fn try_elsewhere(&self, desired: &Object) -> Option<ApiError> {
        let mut moved = desired.clone();
        moved.edit(|value| put(value, &["metadata", "namespace"], "default"));
        let error = self.app.cluster.create(self.served.resource_of(desired)?, &moved, Mode::DryRun).await.err()?;
        (error.is_about_schema() && !error.field_causes.is_empty()).then_some(error)
    }

    async fn examine_update(&self, one: &Wanted, desired: Object, listed: &Object) -> Result<Finding, ApiError> {
        let Fitter { rules, membership, .. } = self.fitter;
        let mut finding = Finding::default();
        let (live, preview) = self.steady_preview(&desired, listed, &mut finding.warnings).await?;
        let (live, ownership) = (&live, Ownership::of(&live, &desired, rules));
        let tolerant = ownership.same_input && self.options.trust_last_applied;
        let locally = || Outcome::of(live, ownership.predict(), rules, tolerant);
        let outcome = match preview {
            // The server accepts it, but its answer would show a busy controller's work as ours.
            Ok(predicted) if predicted.resource_version() != live.resource_version() => locally(),
            Ok(predicted) => Outcome::of(live, predicted, rules, tolerant),
            Err(error) if error.is_about_the_connection() => {
                return Err(error);
            }
            Err(error) => match one.directives.update {
                Some(UpdateStrategy::Skip) => locally(),
                Some(UpdateStrategy::FallbackOnReplace) if error.is_about_immutability() => {
                    Outcome::Immutable(ownership.predict())
                }
                Some(UpdateStrategy::AlwaysReplace) if error.is_about_schema() => {
                    Outcome::Immutable(ownership.predict())
                }
                _ => {
                    finding.objection = Some(error);
                    locally()
                }
            },
        };
        let adoption = (!membership.is_member(live)).then_some(Adoption::Unowned);
        finding.change = upsert::update(one, desired.clone(), live, outcome, adoption, rules);
        if let (Some(Action::Replace), Some(resource)) =
            (finding.change.as_ref().map(|change| change.action), self.served.resource_of(&desired))
        {
            finding.objection = finding.objection.or(self.objection_to_recreating(resource, &desired).await);
        }
        Ok(finding)
    }

    /// The dry run's answer, and the state of the object that it was last run against.
    async fn steady_preview(
        &self,
        desired: &Object,
        listed: &Object,
        warnings: &mut Vec<String>,
    ) -> Result<(Object, Result<Object, ApiError>), ApiError> {
        let mut live = listed.clone();
        let mut preview = self.preview(desired, &live, warnings).await;
        for _ in 0..REREADS {
            if !preview.as_ref().is_ok_and(|predicted| predicted.resource_version() != live.resource_version()) {
                break;
            }
            let membership = self.fitter.membership;
            let is_same = |fresh: &Object| {
                fresh.uid() == listed.uid() && membership.is_member(fresh) == membership.is_member(listed)
            };
            let Some(fresh) = self.get(listed).await?.filter(is_same) else { break };
            preview = self.preview(desired, &fresh, warnings).await;
            live = fresh;
        }
        Ok((live, preview))
    }

    async fn preview(&self, desired: &Object, live: &Object, warnings: &mut Vec<String>) -> Result<Object, ApiError> {
        let unserved = || ApiError::new(ApiErrorKind::NotFound, "that version of its CRD is still to be created");
        let (cluster, resource) = (&self.app.cluster, self.served.resource_of(desired).ok_or_else(unserved)?);
        let ownership = Ownership::of(live, desired, self.fitter.rules);
        let applied =
            cluster.apply(resource, desired, Guard::None, Mode::DryRun).await.map_err(|error| error.about(live));
        let is_malformed =
            applied.as_ref().is_err_and(|error| error.is(ApiErrorKind::Invalid) && error.field_causes.is_empty());
        // A dry run cannot show an apply that follows a preparing patch, so it is given the result of both.
        let mut written = match ownership.preparation() {
            Some(_) if !is_malformed => cluster.preview_update(resource, live, &ownership.predict()).await?,
            _ => applied?,
        };
        warnings.append(&mut written.warnings);
        written.object().await
    }

    /// The server validates a POST before it looks at the name, so "already exists" means that the manifest is sound.
    async fn objection_to_recreating(&self, resource: &Resource, desired: &Object) -> Option<ApiError> {
        let error = self.app.cluster.create(resource, desired, Mode::DryRun).await.err()?;
        let is_about_itself =
            error.is(ApiErrorKind::Conflict) || error.is_about_allocation() || error.message.contains("exceeded quota");
        (!is_about_itself).then_some(error)
    }
}
