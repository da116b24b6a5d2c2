//! A rollback is a deploy whose input is a stored revision.

use itertools::Itertools;

use super::App;
use crate::error::{Error, Ground};
use crate::observe::Observer;
use crate::plan::{Change, ChangeOptions, DeployOptions, Input, Placement, Plan, Prune, Request, Target};
use crate::rules::Validation;
use crate::setting::EXCEPT;
use crate::store::Revisions;

pub(super) fn request_for(target: Target, options: &DeployOptions) -> Request {
    // Its objects have their namespaces, and its unknown fields were accepted when it was stored.
    let options = DeployOptions {
        recalls: Some(target),
        placement: Placement::default(),
        validation: Some(Validation::Ignore),
        rollback_on_failure: false,
        ..options.clone()
    };
    Request::deploy_of(Input::from(Vec::new()), options)
}

/// Nobody sees this plan first. So it has none of the failed deploy's consent, and spares what that only adopted.
pub(super) fn rollback_after(failed: &Request, plan: &Plan) -> Request {
    let options = failed.deploy().cloned().unwrap_or_default();
    let ChangeOptions { wait, wait_for_dependents, ignore_failing_apis, .. } = options.changes;
    let adopted = plan.changes.iter().filter(|change| change.adoption().is_some());
    let options = DeployOptions {
        changes: ChangeOptions { wait, wait_for_dependents, ignore_failing_apis, ..ChangeOptions::default() },
        except: adopted.map(|change: &Change| change.object.short_name()).collect(),
        prune: Some(options.prune.unwrap_or(Prune::After)),
        message: String::new(),
        adopt: false,
        adopt_from: Vec::new(),
        revert_drift: false,
        preflight: Some(Vec::new()),
        ..options
    };
    request_for(Target::LastSuccessful, &options)
}

/// Leaves alone what the plan is refused for, such as a new claim. Returns whether there was any.
pub(super) fn spare_refused(request: &mut Request, plan: &Plan) -> bool {
    let Request::Deploy(_, options) = request else { return false };
    let refused = plan.refusals.iter().filter(|refusal| !matches!(refusal.ground, Ground::EmptyFile(_)));
    let new = refused
        .map(|refusal| refusal.holder.short_name())
        .filter(|name| !options.except.contains(name))
        .unique()
        .collect_vec();
    options.except.extend(new.iter().cloned());
    !new.is_empty()
}

pub(super) fn with_way_round(error: Error) -> Error {
    let Error::Input(mut problems) = error else { return error };
    for problem in &mut problems {
        if let Some((name, _)) = problem.object.as_ref().and_then(|object| object.split_once(" (")) {
            problem.message += &format!(". To leave it out, pass {EXCEPT} {name}");
        }
    }
    Error::Input(problems)
}

impl App {
    /// If the request names a revision: the request with that as its input, and a warning if the app has moved on.
    pub(super) async fn recall(
        &self,
        request: &Request,
        observer: &mut Observer,
    ) -> Result<Option<(Request, Option<String>)>, Error> {
        let Some((options, target)) = request.deploy().and_then(|options| Some((options, options.recalls?))) else {
            return Ok(None);
        };
        let revisions = self.revisions_seen_by(observer).await?;
        let revision = revisions.find(target, &self.0)?;
        let input = self.0.read_revision(revision).await?.to_input(revisions.recall(revision.number));
        let options = DeployOptions { allow_empty: true, ..options.clone() };
        Ok(Some((Request::deploy_of(input, options), revisions.staleness())))
    }

    pub(super) async fn revisions_seen_by(&self, observer: &mut Observer) -> Result<Revisions, Error> {
        let revisions = self.list_revisions(&self.0.demand(observer.record.clone())?).await?;
        observer.revisions = Some(Ok(revisions.clone()));
        Ok(revisions)
    }
}
