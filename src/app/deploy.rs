//! Planning a deploy.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use rayon::prelude::*;

use super::members::{Whereabouts, tolerate};
use super::operation::Job;
use super::record::{Record, SUFFIX};
use super::run_deploy::Deployment;
use super::validate::Validator;
use super::{App, ChangeOptions, Error, Operation, Preflight};
use crate::cluster::{Detail, Query, Search};
use crate::manifest::{Document, Origin};
use crate::object::{Catalog, Gap, Inventory, Object, ObjectId, Survey, keys, kinds};
use crate::plan::fallout::Subject;
use crate::plan::fit::{Fitter, LiveObjects};
use crate::plan::input::{Preparer, Wanted, extract_rules};
use crate::plan::order::Draft;
use crate::plan::removal::{Removal, Request};
use crate::plan::{Action, Change, Placement, Problem, Prune, Wait, versioned};
use crate::rules::{Rules, UpdateStrategy};
use crate::run::RunOptions;
use crate::run::surroundings::{Reach, survey};

/// Which Pods' logs a deploy passes on as events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeployLogs {
    /// None.
    Off,
    /// Those with the `kapp.k14s.io/deploy-logs` annotation.
    #[default]
    Annotated,
    /// All of the app's.
    All,
}

/// How to plan a deploy.
#[derive(Clone, Debug)]
pub struct DeployOptions {
    /// What it has in common with a delete.
    pub changes: ChangeOptions,
    /// Which namespaces the objects go to.
    pub placement: Placement,
    /// When to remove what left the input. `None` removes nothing.
    pub prune: Option<Prune>,
    /// Take objects that exist and belong to no app.
    pub adopt: bool,
    /// If off, an object with a create strategy is planned as a create even if it exists.
    pub check_existing: bool,
    /// Take objects from these apps of the same namespace.
    pub adopt_from: Vec<String>,
    /// Accept an input without objects, which prunes everything.
    pub allow_empty: bool,
    /// Look for members of every kind, and not only of the recorded ones.
    pub search_all_kinds: bool,
    /// Add the app's label to selectors. `None` does so only in an app that kapp created.
    pub narrow_selectors: Option<bool>,
    /// For objects without the annotation.
    pub default_update_strategy: Option<UpdateStrategy>,
    /// Trust that a manifest which was the last one applied needs no dry run, and honour the rules that excuse drift.
    pub trust_last_applied: bool,
    /// Checks to run on the plan. `None` runs those that the `Config` names.
    pub preflight: Option<Vec<Preflight>>,
    /// Labels for the record.
    pub record_labels: BTreeMap<String, String>,
    /// Move a record with kapp's short name to `<app>.apps.k14s.io`.
    pub migrate_record: bool,
    /// How many entries of history to keep.
    pub history_limit: usize,
    /// Whose logs to pass on.
    pub logs: DeployLogs,
    /// The plan is only to be looked at: a caller without the right to write gets a local comparison.
    pub preview: bool,
    /// How long planning waits for another run whose half-done work makes it fail.
    pub lock_timeout: Duration,
}

impl Default for DeployOptions {
    fn default() -> Self {
        Self {
            changes: ChangeOptions::default(),
            placement: Placement::default(),
            prune: Some(Prune::After),
            adopt: false,
            check_existing: true,
            adopt_from: Vec::new(),
            allow_empty: false,
            search_all_kinds: false,
            narrow_selectors: None,
            default_update_strategy: None,
            trust_last_applied: true,
            preflight: None,
            record_labels: BTreeMap::new(),
            migrate_record: false,
            history_limit: 200,
            logs: DeployLogs::default(),
            preview: false,
            lock_timeout: RunOptions::default().timeout,
        }
    }
}

/// Manifests and the rules among them. Cloning is cheap, for planning the same input again.
#[derive(Clone)]
pub struct Input {
    /// As JSON text, which takes a tenth of the memory.
    objects: Arc<[(String, Origin)]>,
    rules: Arc<Rules>,
    problems: Vec<Problem>,
}

impl From<Vec<Document>> for Input {
    fn from(mut documents: Vec<Document>) -> Self {
        let mut problems = Vec::new();
        let rules = Arc::new(extract_rules(&mut documents, &mut problems));
        Self {
            objects: documents
                .into_par_iter()
                .map(|document| (document.value.to_string(), document.origin))
                .collect::<Vec<_>>()
                .into(),
            rules,
            problems,
        }
    }
}

impl App {
    /// Works out what deploying `input` would change. Nothing is written.
    ///
    /// # Errors
    /// [`Error::Input`] with everything that is wrong with the input, [`Error::Ownership`] for objects that are
    /// not the app's to change, and others if the cluster cannot be read.
    pub async fn plan_deploy(&self, input: impl Into<Input>, options: &DeployOptions) -> Result<Operation, Error> {
        if self.selector.as_ref().is_some_and(|selector| selector.as_pair().is_none()) {
            return Err(Error::Usage(format!(
                "Deploying to '{}' needs exactly one label, as in label:key=value",
                self.name
            )));
        }
        let input = input.into();
        let patience = (!options.preview).then_some(options.lock_timeout);
        self.plan_undisturbed(patience, |catalog, record| Box::pin(self.draft_deploy(&input, options, catalog, record)))
            .await
    }

    async fn draft_deploy(
        &self,
        input: &Input,
        options: &DeployOptions,
        mut catalog: Catalog,
        record: Option<Record>,
    ) -> Result<Operation, Error> {
        let (record, moves_from) = self.record_to_deploy_on(record, options).await?;
        let rules = &input.rules;
        let parse = |(json, origin): &(String, Origin)| {
            (Object::new(serde_json::from_str(json).unwrap_or_default()), origin.clone())
        };
        let objects: Vec<(Object, Origin)> = input.objects.par_iter().map(parse).collect();
        let kinds = objects
            .iter()
            .map(|(object, _)| object.kind())
            .chain(record.iter().flat_map(|record| record.inventory.kinds()));
        let mut gaps = self.complete_catalog(&mut catalog, kinds.unique().collect()).await?;
        let served = catalog.clone();
        objects.iter().for_each(|(object, _)| catalog.add_definition(object));

        let mut problems = input.problems.clone();
        let default_namespace = options.placement.default_namespace.as_deref().unwrap_or(&self.namespace);
        let preparer = Preparer {
            catalog: &catalog,
            rules,
            placement: &options.placement,
            default_namespace,
            default_update: options.default_update_strategy,
        };
        let mut wanted = preparer.prepare(objects, &mut problems);
        let declared = Inventory::of(wanted.iter().filter(|one| one.is_written()).map(|one| &one.object));

        let record = match record {
            None if self.selector.is_none() => Some(self.new_record(&served, &declared).await?),
            Some(record) if options.search_all_kinds => Some(Record { inventory_is_complete: false, ..record }),
            record => record,
        };
        let Some(Whereabouts { membership, inventory, gaps: beyond }) =
            self.locate(&served, record.as_ref(), &declared.namespaces()).await?
        else {
            return Err(self.not_found());
        };
        let is_new = record.as_ref().is_some_and(|record| record.stored.is_none() && record.inventory_is_complete);
        let inventory = inventory.merged(&declared);
        let labelled = if is_new {
            Survey::default()
        } else {
            self.list_in_input_versions(&served, &membership.selector, &inventory, &wanted).await?
        };
        gaps.extend(labelled.gaps.into_iter().chain(beyond));
        let mut unsearched = tolerate(gaps, &inventory, options.changes.ignore_failing_apis)?;
        let mut live: LiveObjects = labelled.objects.into_iter().map(|object| (object.id().clone(), object)).collect();

        let fitter = Fitter {
            rules,
            membership: &membership,
            label: membership.selector.as_pair().unwrap_or_default(),
            narrows: options.narrow_selectors.unwrap_or(record.as_ref().is_some_and(|record| record.made_by_kapp)),
            keeps_narrowed: options.narrow_selectors != Some(false),
            now: Timestamp::now(),
        };
        wanted.iter_mut().filter(|one| one.is_written()).for_each(|one| fitter.stamp(&mut one.object));
        let filter = &options.changes.filter;
        let versions = versioned::resolve(&mut wanted, &live, &fitter, |object| filter.matches(object))
            .map_err(|problem| Error::Input(vec![problem]))?;
        let staying: Vec<Object> = wanted.iter().map(|one| one.object.clone()).collect();
        let staying_ids: HashSet<&ObjectId> = staying.iter().map(Object::id).chain(&versions.retained).collect();
        let is_ours = |object: &&Object| {
            membership.is_member(object)
                || (options.changes.delete_labelled
                    && membership.is_labelled(object)
                    && !object.has_owners()
                    && !object.is(kinds::ENDPOINTS))
        };
        let left: Vec<Object> =
            live.values().filter(is_ours).filter(|object| !staying_ids.contains(object.id())).cloned().collect();
        let pruned: Vec<Object> = left
            .iter()
            .filter(|object| options.prune.is_some() && options.changes.selects_removal(object))
            .cloned()
            .collect();
        wanted.retain(|one| {
            filter.matches(&one.object) || live.get(one.object.id()).is_some_and(|live| filter.matches(live))
        });
        if wanted.is_empty() && problems.is_empty() && options.prune.is_some() && !options.allow_empty {
            return Err(Error::Usage(
                "Trying to apply empty set of resources will result in deletion of resources on cluster. Refusing to continue \
                 unless --dangerous-allow-empty-list-of-resources is specified. Check -f and the filters".into(),
            ));
        }

        let checks = Preflight::chosen(options.preflight.as_deref(), rules)?;
        let excuses_missing_rights = options.preview || checks.contains(&Preflight::PermissionValidation);
        let validator = Validator {
            app: self,
            served: &served,
            fitter: &fitter,
            options,
            input: &staying,
            pruned: &pruned,
            excuses_missing_rights,
        };
        let mut verdict = validator.judge(&wanted, &mut live).await?;
        problems.append(&mut verdict.problems);
        problems.extend(self.check_record(record.as_ref(), &staying, &served, options).await?);
        if !problems.is_empty() {
            return Err(Error::Input(problems));
        } else if !verdict.conflicts.is_empty() {
            return Err(Error::Ownership(verdict.conflicts));
        }
        let mut upserts = verdict.changes;
        upserts.retain(|change| options.changes.selects(change));
        for change in upserts.iter_mut().filter(|change| change.action == Action::Create) {
            change.predicted =
                versions.predecessors.get(change.object.id()).map(|previous| renamed(previous, &change.object));
        }

        let subject = Subject {
            membership: &membership,
            rules,
            record: record.as_ref().map(|record| &record.id),
            departing: &[],
            ends: false,
        };
        let request = Request {
            subject,
            survey: &Survey::default(),
            targets: &pruned,
            replaced: &[],
            wanted: &staying,
            consent: options.changes.consent,
            partial: pruned.len() < left.len(),
            forget: false,
        };
        let (mut removal, gaps) = self.plan_prune(&served, request, &mut upserts, &live).await?;
        unsearched.extend(gaps);
        removal.warnings.extend(rules.warnings().chain(verdict.warnings));
        let draft = Draft {
            upserts,
            removal,
            unsearched,
            rules: Arc::clone(rules),
            membership: membership.clone(),
            prune: options.prune.unwrap_or_default(),
            wait: options.changes.wait,
            wait_for_dependents: options.changes.wait_for_dependents.unwrap_or(false),
        };
        let plan = draft.order()?;
        self.preflight(&plan, &catalog, &checks).await?;

        let leaving: HashSet<&str> =
            plan.own_changes().filter(|change| change.wait == Wait::Gone).map(|change| change.object.uid()).collect();
        let mut after = Inventory::of(
            live.values().filter(|object| membership.is_member(object) && !leaving.contains(object.uid())),
        )
        .merged(&declared);
        after.0.extend(
            inventory
                .0
                .iter()
                .filter(|(kind, _)| plan.unsearched.iter().any(|gap| gap.kind == **kind && !gap.forbidden))
                .map(|(kind, namespaces)| (kind.clone(), namespaces.clone())),
        );
        let during = record.clone().map(|mut record| {
            record.set_inventory(inventory, &catalog);
            record.departing.clear();
            record.labels.extend(options.record_labels.clone());
            // A deploy of a part of the input may not have been given the app's Config.
            if options.prune.is_some() || !rules.remembered().is_empty() {
                record.configs = rules.remembered().to_vec();
            }
            record
        });
        let deployment =
            Deployment { during, after, moves_from, history_limit: options.history_limit, logs: options.logs };
        Ok(Operation { app: self.clone(), plan, catalog, record, job: Job::Deploy(Box::new(deployment)) })
    }

    /// The record to plan against, and the app that it has to be moved from.
    async fn record_to_deploy_on(
        &self,
        own: Option<Record>,
        options: &DeployOptions,
    ) -> Result<(Option<Record>, Option<Self>), Error> {
        match (own, &options.changes.previous_name) {
            (Some(own), _) if options.migrate_record && !own.id.name.ends_with(SUFFIX) => {
                Ok((Some(own), Some(self.clone())))
            }
            (None, Some(name)) => {
                let previous = self.sibling(name, &self.namespace)?;
                let record = previous.find_record().await?;
                let moves_from = record.is_some().then_some(previous);
                Ok((record, moves_from))
            }
            (own, _) => Ok((own, None)),
        }
    }

    /// A record for an app that has none. It takes up the label of members whose record was lost.
    async fn new_record(&self, served: &Catalog, declared: &Inventory) -> Result<Record, Error> {
        let resources =
            declared.kinds().filter_map(|kind| served.preferred(kind)).filter(|resource| resource.stored).collect();
        let lost = self.find_lost(resources, &declared.namespaces(), false).await?;
        Ok(match lost.objects.iter().filter_map(|object| object.label(keys::APP)).max() {
            Some(label_value) => Record { inventory_is_complete: false, ..Record::new(self, label_value.to_owned()) },
            None => Record::new(self, Timestamp::now().as_nanosecond().to_string()),
        })
    }

    /// An object is compared in the version of its manifest, which need not be the preferred one.
    async fn list_in_input_versions(
        &self,
        served: &Catalog,
        selector: &crate::object::Selector,
        inventory: &Inventory,
        wanted: &[Wanted],
    ) -> Result<Survey, Error> {
        let resources = wanted
            .iter()
            .filter_map(|one| served.resource_of(&one.object))
            .unique()
            .into_group_map_by(|resource| &resource.kind);
        let (mut first, mut others) = (Vec::new(), Vec::new());
        for (kind, namespaces) in &inventory.0 {
            let versions = resources.get(kind).cloned().unwrap_or_else(|| served.preferred(kind).into_iter().collect());
            for (position, resource) in versions.into_iter().enumerate() {
                let search = Search {
                    query: Query::new(resource, "", Detail::Full).labelled(selector),
                    namespaces: namespaces.clone(),
                    everywhere: false,
                };
                if position == 0 { first.push(search) } else { others.push(search) }
            }
        }
        let (survey, others) = tokio::join!(
            self.search(first),
            futures::future::try_join_all(others.into_iter().map(|search| self.search(vec![search])))
        );
        let (mut survey, others) = (survey?, others?);
        if !others.is_empty() {
            let asked: HashSet<_> = wanted.iter().map(|one| (one.object.id(), one.object.api_version())).collect();
            survey.refine(
                others
                    .into_iter()
                    .flat_map(|other| other.objects)
                    .filter(|object| asked.contains(&(object.id(), object.api_version())))
                    .collect(),
            );
        }
        Ok(survey)
    }

    async fn check_record(
        &self,
        record: Option<&Record>,
        input: &[Object],
        served: &Catalog,
        options: &DeployOptions,
    ) -> Result<Vec<Problem>, Error> {
        let Some(record) = record else { return Ok(Vec::new()) };
        let changed = options
            .record_labels
            .iter()
            .filter(|(key, value)| record.labels.get(*key).is_some_and(|stored| stored != *value));
        let mut problems: Vec<Problem> = changed
            .map(|(key, _)| Problem::new(format!("--labels may not change the value of '{key}' on the app's record")))
            .collect();
        problems.extend(
            input
                .iter()
                .find(|object| *object.id() == record.id)
                .map(|object| Problem::about(object, "has the name of the app's record: rename it")),
        );
        // Any object that goes to the record's namespace has already shown whether that exists.
        let namespace = ObjectId::new(kinds::NAMESPACE, "", &self.namespace);
        if record.stored.is_none()
            && input.iter().all(|object| *object.id() != namespace && object.namespace() != self.namespace)
            && let Some(namespaces) = served.preferred(&namespace.kind)
            && matches!(self.cluster.get(namespaces, &namespace).await, Ok(None))
        {
            problems.push(Problem::new(format!(
                "namespace '{}' does not exist, and has to hold the app's record: create it, or pass another with -n",
                self.namespace
            )));
        }
        Ok(problems)
    }

    /// Prune and replace are a partial delete, and get the same look at their surroundings.
    async fn plan_prune(
        &self,
        served: &Catalog,
        request: Request<'_>,
        upserts: &mut [Change],
        live: &LiveObjects,
    ) -> Result<(Removal, Vec<Gap>), Error> {
        let replaced: Vec<Object> = upserts
            .iter()
            .filter(|change| change.action == Action::Replace)
            .filter_map(|change| change.live.clone())
            .collect();
        if request.targets.is_empty() && replaced.is_empty() {
            return Ok(Default::default());
        }
        let reach = Reach::around(&Inventory::of(request.targets.iter().chain(&replaced)));
        let mut surroundings = survey(&self.cluster, served, request.subject.membership, reach)
            .await
            .map_err(Error::while_doing("Looking for collateral"))?;
        surroundings.refine(live.values().cloned().collect());
        let mut removal =
            Request { survey: &surroundings, replaced: &replaced, ..request }.plan().map_err(Error::Input)?;
        tokio::join!(self.describe_volumes(served, &mut removal.changes), self.describe_volumes(served, upserts));
        Ok((removal, surroundings.gaps))
    }
}

/// The previous version of a versioned object under the new one's name, so that the diff shows only content.
fn renamed(previous: &Object, next: &Object) -> Object {
    let mut previous = previous.clone();
    previous.edit(|value| crate::object::json::put(value, &["metadata", "name"], next.name()));
    previous
}
