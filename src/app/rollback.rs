//! A rollback is a deploy whose input is a stored revision.

use itertools::Itertools;

use super::App;
use crate::error::{Error, Ground};
use crate::observe::Observer;
use crate::plan::{
    Change, ChangeOptions, DeleteOptions, DeployOptions, Input, Placement, Plan, Prune, Request, Target,
};
use crate::rules::{DiffFilter, Validation};
use crate::setting::{EXCEPT, NO_HOOKS};
use crate::store::Revisions;

pub(super) fn request_for(target: Target, options: &DeployOptions) -> Request {
    // Its objects have their namespaces, and its unknown fields were accepted when it was stored.
    let options = DeployOptions {
        recalls: Some(target),
        placement: Placement::default(),
        validation: Some(Validation::Ignore),
        rollback_on_failure: false,
        from_helm: None,
        ..options.clone()
    };
    Request::deploy_of(Input::from(Vec::new()), options)
}

/// Nobody sees this plan first. So it has none of the failed deploy's consent, and spares what that only adopted.
pub(super) fn rollback_after(failed: &Request, plan: &Plan) -> Request {
    let options = failed.deploy().cloned().unwrap_or_default();
    let ChangeOptions { filter, wait, wait_for_dependents, ignore_failing_apis, hooks, .. } = options.changes.clone();
    let adopted = plan.changes.iter().filter(|change| change.adoption().is_some());
    let options = DeployOptions {
        changes: ChangeOptions {
            filter,
            wait,
            wait_for_dependents,
            ignore_failing_apis,
            hooks,
            ..ChangeOptions::default()
        },
        except: adopted.map(|change: &Change| change.object.placed_name()).collect(),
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
        .map(|refusal| refusal.holder.placed_name())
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
    /// The request with the stored manifests that it needs, if any, and warnings about those.
    pub(super) async fn recall(
        &self,
        request: &Request,
        observer: &mut Observer,
    ) -> Result<Option<(Request, Vec<String>)>, Error> {
        if let Request::Delete(options) = request {
            return self.with_delete_hooks(options, observer).await;
        }
        let Some((options, target)) = request.deploy().and_then(|options| Some((options, options.recalls?))) else {
            return Ok(None);
        };
        let revisions = self.revisions_seen_by(observer).await?;
        let revision = revisions.find(target, &self.0)?;
        let input = self.0.read_revision(revision).await?.to_input(revisions.recall(revision.number));
        let options = DeployOptions { allow_empty: true, ..options.clone() };
        Ok(Some((Request::deploy_of(input, options), Vec::from_iter(revisions.gap_after(revision.number)))))
    }

    /// The delete hooks come from the newest revision, whatever came of that.
    async fn with_delete_hooks(
        &self,
        options: &DeleteOptions,
        observer: &mut Observer,
    ) -> Result<Option<(Request, Vec<String>)>, Error> {
        if !options.changes.hooks || options.orphan_all {
            return Ok(None);
        }
        let (mut hooks, mut warnings) =
            (observer.release.as_ref().and_then(|release| release.delete_hooks()), Vec::new());
        if observer.record.as_ref().is_some_and(|record| record.hooks.on_delete) {
            let unreadable = |error: Error| {
                Error::Record(format!(
                    "The app's delete hooks cannot be read. To delete without them, pass {NO_HOOKS}. {error}"
                ))
            };
            match self.revisions_seen_by(observer).await.map_err(unreadable)?.all.last() {
                Some(newest) => {
                    let (input, secrets) =
                        self.0.read_revision(newest).await.map_err(unreadable)?.delete_hooks(newest.number);
                    warnings.extend(
                        secrets.iter().map(|secret| {
                            format!("the hook {secret} is not made anew, since its values were not stored")
                        }),
                    );
                    hooks = Some(input);
                }
                None => warnings.push("the app's delete hooks are not stored, and do not run".to_owned()),
            }
        }
        let changes = ChangeOptions { diff_filter: DiffFilter::default(), ..options.changes.clone() };
        let writing = DeployOptions {
            changes,
            allow_empty: true,
            revision_limit: 0,
            validation: Some(Validation::Ignore),
            preflight: Some(Vec::new()),
            preview: true,
            ..DeployOptions::default()
        };
        let hooks = hooks.map(|input| Box::new((input.reseeded(), writing)));
        Ok(Some((Request::Delete(DeleteOptions { hooks, ..options.clone() }), warnings)))
    }

    pub(super) async fn revisions_seen_by(&self, observer: &mut Observer) -> Result<Revisions, Error> {
        let revisions = self.list_revisions(&self.0.demand(observer.record.clone())?).await?;
        observer.revisions = Some(Ok(revisions.clone()));
        Ok(revisions)
    }
}
