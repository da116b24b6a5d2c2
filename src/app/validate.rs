//! Asks the server, by dry run, what each object of the input would do.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use rayon::prelude::*;

use super::record::{Record, config_maps};
use super::{App, DeployOptions, Error};
use crate::cluster::{ApiError, ApiErrorKind, Detail, Guard, Mode, Query};
use crate::object::json::put;
use crate::object::kinds::{self, Kind};
use crate::object::{Catalog, GroupKind, Object, Resource, Selector, keys};
use crate::plan::fallout::is_being_emptied;
use crate::plan::fields::Ownership;
use crate::plan::fit::{Fitter, LiveObjects};
use crate::plan::input::Wanted;
use crate::plan::upsert::{self, Outcome};
use crate::plan::{Action, Adoption, Change, Problem, Prune};
use crate::rules::UpdateStrategy;
use crate::rules::annotations::{CHANGE_RULE, EXISTS};

/// More than the client sends at once, so that its queue never runs dry.
const CONCURRENCY: usize = 128;

const OVERRIDE_HINT: &str = "\n  To take it from that app, pass --dangerous-override-ownership-of-existing-resources";

/// Kinds whose creation or change can make the server admit what it refuses now.
const ENABLING: &[&[Kind]] = &[
    kinds::ROLES,
    kinds::BINDINGS,
    kinds::WEBHOOKS,
    kinds::POLICY_BINDINGS,
    &[
        kinds::NAMESPACE,
        kinds::SERVICE_ACCOUNT,
        kinds::PRIORITY_CLASS,
        kinds::RUNTIME_CLASS,
        kinds::RESOURCE_QUOTA,
        kinds::LIMIT_RANGE,
    ],
];

pub(super) struct Validator<'a> {
    pub app: &'a App,
    /// What the cluster serves before the deploy.
    pub served: &'a Catalog,
    pub fitter: &'a Fitter<'a>,
    pub options: &'a DeployOptions,
    /// The whole input, whatever the filters say.
    pub input: &'a [Object],
    pub pruned: &'a [Object],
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
    pub async fn judge(&self, wanted: &[Wanted], live: &mut LiveObjects) -> Result<Verdict, Error> {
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
        let helpers = Helpers::among(&written, self);
        let mut verdict = Verdict { conflicts, ..Verdict::default() };
        for (one, mut finding) in wanted.iter().zip(findings) {
            verdict.warnings.extend(finding.warnings.iter().map(String::clone));
            if let Some(change) = finding.change.as_mut().filter(|change| change.adoption.is_some()) {
                change.adoption = adoptions.get(one.object.id()).cloned();
            }
            match (finding.objection, &mut finding.change) {
                (Some(error), change) if helpers.may_overcome(&error, &one.object) => {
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
        let desired = self.fitter.fit_all(wanted, live);
        // What is in a terminating Namespace or of a terminating CRD will be gone before it can be written.
        let ending: Vec<&Object> = live.values().filter(|object| is_being_emptied(object)).collect();
        let is_ending =
            |object: &Object| object.is_terminating() || ending.iter().any(|container| container.contains(object));
        let is_proven = |desired: &Object| {
            let current = live.get(desired.id()).filter(|live| membership.is_member(live) && !is_ending(live));
            self.options.trust_last_applied
                && current.is_some_and(|live| Ownership::of(live, desired, rules).proves_unchanged())
        };
        let proven: Vec<bool> = desired.par_iter().map(is_proven).collect();
        let new_namespaces: HashSet<&str> = self
            .input
            .iter()
            .filter(|object| object.is(kinds::NAMESPACE) && live.get(object.id()).is_none_or(Object::is_terminating))
            .map(Object::name)
            .collect();
        let new_namespaces = &new_namespaces;

        let examinations =
            itertools::izip!(wanted, desired, proven).enumerate().map(|(index, (one, desired, proven))| {
                let current = live.get(desired.id());
                let is_ending = current.is_some_and(is_ending);
                async move {
                    let finding = match current {
                        _ if !one.is_written() => self.examine_external(desired).await,
                        Some(current) if proven => Ok(Finding {
                            change: upsert::update(one, desired, current, Outcome::Unchanged, None, rules),
                            ..Finding::default()
                        }),
                        Some(current) if !is_ending => Box::pin(self.examine_update(one, desired, current)).await,
                        _ => Box::pin(self.examine_create(one, desired, current, new_namespaces)).await,
                    };
                    finding
                        .map(|finding| (index, finding))
                        .map_err(Error::while_doing(format!("Checking {}", one.object)))
                }
            });
        let examinations: Vec<_> = examinations.collect();
        let mut findings: Vec<(usize, Finding)> =
            futures::stream::iter(examinations).buffer_unordered(CONCURRENCY).try_collect().await?;
        findings.sort_by_key(|(index, _)| *index);
        Ok(findings.into_iter().map(|(_, finding)| finding).collect())
    }

    async fn get(&self, object: &Object) -> Result<Option<Object>, ApiError> {
        match self.served.resource_of(object).or_else(|| self.served.preferred(object.kind())) {
            Some(resource) => self.app.cluster.get(resource, object.id()).await,
            None => Ok(None),
        }
    }

    async fn examine_external(&self, object: Object) -> Result<Finding, ApiError> {
        let change = match object.has_annotation(EXISTS) {
            true => match Box::pin(self.get(&object)).await? {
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
            Err(error) if matches!(error.kind, ApiErrorKind::Unreachable | ApiErrorKind::Unauthorized) => {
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

    async fn examine_update(&self, one: &Wanted, desired: Object, live: &Object) -> Result<Finding, ApiError> {
        let Fitter { rules, membership, .. } = self.fitter;
        let ownership = Ownership::of(live, &desired, rules);
        let tolerant = ownership.same_input && self.options.trust_last_applied;
        let locally = || Outcome::of(live, ownership.predict(), rules, tolerant);
        let mut finding = Finding::default();
        let outcome = match self.preview(&desired, live, &ownership, &mut finding.warnings).await {
            // An object that changed meanwhile would show its controller's work as ours.
            Ok(predicted) if predicted.resource_version() != live.resource_version() => match self.get(live).await? {
                Some(fresh)
                    if fresh.resource_version() == predicted.resource_version()
                        && matches!(Outcome::of(&fresh, predicted, rules, tolerant), Outcome::Unchanged) =>
                {
                    Outcome::Unchanged
                }
                _ => locally(),
            },
            Ok(predicted) => Outcome::of(live, predicted, rules, tolerant),
            Err(error) if matches!(error.kind, ApiErrorKind::Unreachable | ApiErrorKind::Unauthorized) => {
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

    async fn preview(
        &self,
        desired: &Object,
        live: &Object,
        ownership: &Ownership<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<Object, ApiError> {
        let unserved = || ApiError::new(ApiErrorKind::NotFound, "that version of its CRD is still to be created");
        let (cluster, resource) = (&self.app.cluster, self.served.resource_of(desired).ok_or_else(unserved)?);
        // A dry run cannot show an apply that follows a preparing patch, so it is given the result of both.
        let written = match ownership.preparation() {
            Some(_) => cluster.preview_update(resource, live, &ownership.predict()).await,
            None => {
                cluster.apply(resource, desired, Guard::None, Mode::DryRun).await.map_err(|error| error.about(live))
            }
        };
        let mut written = written?;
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

    /// Who has the objects that exist and are not members, and which of them may not be taken.
    async fn settle_ownership(
        &self,
        wanted: &[Wanted],
        live: &LiveObjects,
    ) -> (HashMap<crate::object::ObjectId, Adoption>, Vec<String>) {
        let membership = self.fitter.membership;
        let strangers: Vec<(&Wanted, &Object)> = wanted
            .iter()
            .filter(|one| one.is_written())
            .filter_map(|one| Some((one, live.get(one.object.id())?)))
            .filter(|(_, live)| !membership.is_member(live))
            .collect();
        let has_other_label = |object: &Object| object.label(keys::APP).is_some() && !membership.is_labelled(object);
        let records =
            if strangers.iter().any(|(_, live)| has_other_label(live)) { self.records().await } else { Vec::new() };
        let (mut adoptions, mut conflicts) = (HashMap::new(), Vec::new());
        let overriding = self.options.changes.consent.other_apps;
        for (one, live) in strangers {
            let record =
                records.iter().find(|record| live.label(&record.spec.label_key) == Some(&record.spec.label_value));
            let (adoption, objection) = if live.label(keys::IS_APP).is_some() {
                (Adoption::Unowned, Some("is the record of an app, and cannot be deployed over".to_owned()))
            } else if has_other_label(live) || membership.is_another_apps(live) {
                let name = record
                    .map(|record| format!("app '{}' namespace: {} ", record.app_name(), record.id.namespace))
                    .unwrap_or("app ".to_owned());
                let key = if live.label(keys::APP).is_some() { keys::APP } else { keys::APP_DIGEST };
                let app = format!("{name}(label '{key}={}')", live.label(key).unwrap_or_default());
                let is_yielding = record.is_some_and(|record| {
                    record.id.namespace == self.app.namespace
                        && self.options.adopt_from.iter().any(|name| name == record.app_name())
                });
                let objection = (!overriding && !is_yielding)
                    .then(|| format!("is already associated with a different {app}{OVERRIDE_HINT}"));
                (Adoption::FromApp(app), objection)
            } else {
                let was_ours = membership.has_released(live)
                    || (live.label(keys::APP).is_some() && !live.has_annotation(keys::IDENTITY));
                let is_free = self.options.adopt
                    || overriding
                    || one.directives.create.is_some()
                    || was_ours
                    || live.is(kinds::NAMESPACE);
                (
                    Adoption::Unowned,
                    (!is_free).then(|| {
                        format!("already exists and belongs to no app: pass --adopt to take it over ({})", one.origin)
                    }),
                )
            };
            conflicts.extend(objection.map(|objection| format!("Resource '{live}' {objection}")));
            adoptions.insert(live.id().clone(), adoption);
        }
        (adoptions, conflicts)
    }

    /// The records that the caller can see. They serve only to put a name to a label.
    async fn records(&self) -> Vec<Record> {
        let list = async |namespace: &str| {
            self.app
                .cluster
                .list(&Query::new(&config_maps(), namespace, Detail::Full).labelled(&Selector::exists(keys::IS_APP)))
                .await
        };
        let listing = match list("").await {
            Ok(everywhere) => everywhere,
            Err(_) => list(&self.app.namespace).await.unwrap_or_default(),
        };
        listing.objects.into_iter().filter_map(|stored| Record::parse(stored).ok()).collect()
    }
}

/// What the plan does that could change the server's mind about an object.
struct Helpers {
    redefined: HashSet<GroupKind>,
    new_namespaces: HashSet<String>,
    enablers: Vec<crate::object::ObjectId>,
    prunes_first: bool,
    excuses_missing_rights: bool,
}

impl Helpers {
    fn among(written: &[&Change], validator: &Validator<'_>) -> Self {
        let objects = || written.iter().map(|change| &change.object);
        let has_rules = |object: &Object| object.annotation_family(CHANGE_RULE).any(|(_, rule)| rule.contains("delet"));
        let is_ruled = objects().chain(validator.pruned).any(has_rules)
            || !validator.fitter.rules.config().change_rule_bindings.is_empty();
        let external = validator.input.iter().filter(|object| object.has_annotation(EXISTS));
        Self {
            redefined: objects().filter_map(Object::defined_kind).collect(),
            new_namespaces: objects()
                .chain(external)
                .filter(|object| object.is(kinds::NAMESPACE))
                .map(|namespace| namespace.name().to_owned())
                .collect(),
            enablers: objects()
                .filter(|object| ENABLING.iter().any(|kinds| object.is_any(kinds)))
                .map(|object| object.id().clone())
                .collect(),
            prunes_first: !validator.pruned.is_empty() && (validator.options.prune == Some(Prune::Before) || is_ruled),
            excuses_missing_rights: validator.excuses_missing_rights,
        }
    }

    fn may_overcome(&self, error: &ApiError, object: &Object) -> bool {
        let enablers = || self.enablers.iter().filter(|id| *id != object.id());
        match error.kind {
            _ if self.redefined.contains(object.kind()) => true,
            ApiErrorKind::WebhookDown | ApiErrorKind::Unavailable | ApiErrorKind::Throttled => true,
            ApiErrorKind::NotFound if error.missing == "namespaces" => self.new_namespaces.contains(object.namespace()),
            ApiErrorKind::Forbidden => {
                self.excuses_missing_rights || enablers().any(|id| id.kind.is_any(kinds::BINDINGS))
            }
            ApiErrorKind::Invalid => self.prunes_first && error.is_about_allocation(),
            // What a webhook or policy says stands, unless the plan changes one.
            ApiErrorKind::Denied if error.message.contains("denied") => {
                self.prunes_first
                    || enablers().any(|id| id.kind.is_any(kinds::WEBHOOKS) || id.kind.is_any(kinds::POLICY_BINDINGS))
            }
            _ => self.prunes_first || error.is_passing() && object.is(kinds::POD) || enablers().next().is_some(),
        }
    }
}

fn explain(error: &ApiError, object: &Object) -> String {
    if error.missing == "namespaces" {
        format!("namespace '{}' does not exist: create it, or add it to the input", object.namespace())
    } else if error.is_about_immutability() {
        format!(
            "{error} (if the field cannot be updated, the annotation kapp.k14s.io/update-strategy: fallback-on-replace recreates the object)"
        )
    } else {
        // The server's preamble only repeats which object it is.
        let cause = error
            .message
            .split_once("failed to create typed patch object")
            .and_then(|(_, rest)| rest.split_once("): "));
        cause.map_or(&*error.message, |(_, cause)| cause).replace("errors:\n  ", "").replace("\n  ", "; ")
    }
}
