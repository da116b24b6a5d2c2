//! Planning a deploy: prepare the input, find the app, compare, and put the changes in order.

mod objections;
mod observe;
mod options;
mod ownership;
mod preflight;
mod run;
mod validate;

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use rayon::prelude::*;
use tokio::time::Instant;

use self::observe::Standing;
pub use self::options::{DeployLogs, DeployOptions};
pub use self::preflight::Preflight;
pub(super) use self::run::Deployment;
use self::validate::Validator;
use super::operation::Job;
use super::record::Record;
use super::{App, Error, Operation};
use crate::manifest::{Document, Origin};
use crate::object::{Catalog, Inventory, Object, ObjectId, Survey, kinds};
use crate::plan::fallout::Subject;
use crate::plan::fit::{Fitter, LiveObjects};
use crate::plan::input::{Preparer, Wanted, extract_rules};
use crate::plan::order::Draft;
use crate::plan::removal::{Removal, Request};
use crate::plan::versioned::{self, Versions};
use crate::plan::{Action, Change, Plan, Problem, Wait};
use crate::rules::Rules;
use crate::run::surroundings::{Reach, survey};

const EMPTY_INPUT: &str = "Trying to apply empty set of resources will result in deletion of resources on cluster. \
    Refusing to continue unless --dangerous-allow-empty-list-of-resources is specified. Check -f and the filters";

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

impl Input {
    fn objects(&self) -> Vec<(Object, Origin)> {
        self.objects
            .par_iter()
            .map(|(json, origin)| (Object::new(serde_json::from_str(json).unwrap_or_default()), origin.clone()))
            .collect()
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
        mut served: Catalog,
        record: Option<Record>,
    ) -> Result<Operation, Error> {
        let (record, moves_from) = self.record_to_deploy_on(record, options).await?;
        let (objects, rules, mut problems) = (input.objects(), &input.rules, input.problems.clone());
        let recorded = record.iter().flat_map(|record| record.inventory.kinds());
        let kinds = objects.iter().map(|(object, _)| object.kind()).chain(recorded).unique().collect();
        let gaps = self.complete_catalog(&mut served, kinds).await?;
        let mut catalog = served.clone();
        objects.iter().for_each(|(object, _)| catalog.add_definition(object));

        let preparer = Preparer {
            catalog: &catalog,
            rules,
            placement: &options.placement,
            default_namespace: options.placement.default_namespace.as_deref().unwrap_or(&self.namespace),
            default_update: options.default_update_strategy,
        };
        let mut wanted = preparer.prepare(objects, &mut problems);
        self.settle_nulls(&served, &mut wanted).await;
        let (standing, live) = self.find_standing(&served, record, &wanted, gaps, options).await?;

        let mut planner = Planner { app: self, options, rules, served: &served, standing: &standing, live };
        let selection = planner.select(wanted)?;
        let checks = Preflight::chosen(options.preflight.as_deref(), rules)?;
        let plan = planner.plan(&selection, problems, checks.contains(&Preflight::PermissionValidation)).await?;
        let surveyed = Instant::now();
        self.preflight(&plan, &catalog, &checks).await?;
        let deployment = Deployment {
            during: standing.record.clone().map(|record| planner.announce(record, &catalog)),
            after: planner.inventory_after(&plan, &selection),
            moves_from,
            history_limit: options.history_limit,
            logs: options.logs,
        };
        Ok(Operation {
            app: self.clone(),
            plan,
            catalog,
            record: standing.record,
            surveyed,
            job: Job::Deploy(Box::new(deployment)),
        })
    }
}

struct Planner<'a> {
    app: &'a App,
    options: &'a DeployOptions,
    rules: &'a Arc<Rules>,
    /// What the cluster serves before the deploy.
    served: &'a Catalog,
    standing: &'a Standing,
    live: LiveObjects,
}

/// What the deploy is about, once versions are named and filters applied.
struct Selection {
    wanted: Vec<Wanted>,
    /// The whole input, whatever the filters say.
    input: Vec<Object>,
    pruned: Vec<Object>,
    /// Some members have left the input and are not pruned.
    is_partial: bool,
    versions: Versions,
}

impl<'a> Planner<'a> {
    fn fitter(&self) -> Fitter<'a> {
        let Standing { membership, record, .. } = self.standing;
        Fitter {
            rules: self.rules,
            membership,
            label: membership.selector.as_pair().unwrap_or_default(),
            narrows: self.options.narrow_selectors.unwrap_or(record.as_ref().is_some_and(|record| record.made_by_kapp)),
            keeps_narrowed: self.options.narrow_selectors != Some(false),
            now: Timestamp::now(),
        }
    }

    fn select(&self, mut wanted: Vec<Wanted>) -> Result<Selection, Error> {
        let (fitter, changes, membership) = (self.fitter(), &self.options.changes, &self.standing.membership);
        wanted.par_iter_mut().filter(|one| one.is_written()).for_each(|one| fitter.stamp(&mut one.object));
        let versions = versioned::resolve(&mut wanted, &self.live, &fitter, |object| changes.filter.matches(object));
        let versions = versions.map_err(|problem| Error::Input(vec![problem]))?;
        let input: Vec<Object> = wanted.iter().map(|one| one.object.clone()).collect();
        wanted.retain(|one| {
            std::iter::once(&one.object)
                .chain(self.live.get(one.object.id()))
                .any(|object| changes.filter.matches(object))
        });

        let staying: HashSet<&ObjectId> = input.iter().map(Object::id).chain(&versions.retained).collect();
        let is_stray =
            |object: &Object| membership.is_labelled(object) && !object.has_owners() && !object.is(kinds::ENDPOINTS);
        let is_ours = |object: &&Object| membership.is_member(object) || (changes.delete_labelled && is_stray(object));
        let left = self.live.values().filter(is_ours).filter(|object| !staying.contains(object.id())).cloned();
        let (pruned, spared): (Vec<Object>, Vec<Object>) =
            left.partition(|object| self.options.prune.is_some() && changes.selects_removal(object));
        Ok(Selection { wanted, input, pruned, is_partial: !spared.is_empty(), versions })
    }

    async fn plan(
        &mut self,
        selection: &Selection,
        mut problems: Vec<Problem>,
        checks_rights: bool,
    ) -> Result<Plan, Error> {
        let Self { app, options, rules, served, standing, .. } = *self;
        if selection.wanted.is_empty() && problems.is_empty() && options.prune.is_some() && !options.allow_empty {
            return Err(Error::Usage(EMPTY_INPUT.into()));
        }
        let validator = Validator {
            app,
            served,
            fitter: &self.fitter(),
            options,
            selection,
            excuses_missing_rights: options.preview || checks_rights,
        };
        let verdict = validator.judge(&mut self.live).await?;
        problems.extend(verdict.problems);
        problems.extend(app.check_record(standing.record.as_ref(), &selection.input, served, options).await?);
        if !problems.is_empty() {
            return Err(Error::Input(problems));
        } else if !verdict.conflicts.is_empty() {
            return Err(Error::Ownership(verdict.conflicts));
        }
        let mut upserts = verdict.changes;
        upserts.retain(|change| options.changes.selects(change));
        for change in upserts.iter_mut().filter(|change| change.action == Action::Create) {
            change.predicted = selection.versions.predecessors.get(change.object.id()).cloned();
        }

        let (mut removal, surroundings) = self.plan_removal(selection, &mut upserts).await?;
        removal.warnings.extend(rules.warnings().chain(verdict.warnings));
        let draft = Draft {
            upserts,
            removal,
            unsearched: standing.unsearched.iter().cloned().chain(surroundings.gaps).collect(),
            rules: Arc::clone(rules),
            membership: standing.membership.clone(),
            prune: options.prune.unwrap_or_default(),
            wait: options.changes.wait,
            wait_for_dependents: options.changes.wait_for_dependents.unwrap_or(false),
        };
        Ok(draft.order()?)
    }

    /// Prune and replace are a partial delete, and get the same look at their surroundings.
    async fn plan_removal(&self, selection: &Selection, upserts: &mut [Change]) -> Result<(Removal, Survey), Error> {
        let (app, Standing { membership, record, .. }) = (self.app, self.standing);
        let replaced: Vec<Object> = upserts.iter().filter_map(Change::doomed).cloned().collect();
        if selection.pruned.is_empty() && replaced.is_empty() {
            return Ok(Default::default());
        }
        let reach = Reach::around(&Inventory::of(selection.pruned.iter().chain(&replaced)));
        let mut surroundings = survey(&app.cluster, self.served, membership, reach)
            .await
            .map_err(Error::while_doing("Looking for collateral"))?;
        surroundings.refine(self.live.values().cloned().collect());
        let request = Request {
            subject: Subject {
                membership,
                rules: self.rules,
                record: record.as_ref().map(|record| &record.id),
                departing: &[],
                ends: false,
            },
            survey: &surroundings,
            targets: &selection.pruned,
            replaced: &replaced,
            wanted: &selection.input,
            consent: self.options.changes.consent,
            partial: selection.is_partial,
            forget: false,
        };
        let mut removal = request.plan().map_err(Error::Input)?;
        tokio::join!(
            app.describe_volumes(self.served, &mut removal.changes),
            app.describe_volumes(self.served, upserts)
        );
        Ok((removal, surroundings))
    }

    /// The record as it has to be before the first write.
    fn announce(&self, mut record: Record, catalog: &Catalog) -> Record {
        record.set_inventory(self.standing.inventory.clone(), catalog);
        record.departing.clear();
        record.labels.extend(self.options.record_labels.clone());
        // A deploy of a part of the input may not have been given the app's Config.
        if self.options.prune.is_some() || !self.rules.remembered().is_empty() {
            record.configs = self.rules.remembered().to_vec();
        }
        record
    }

    /// A place is forgotten only if it was searched, and all that was there is seen to go.
    fn inventory_after(&self, plan: &Plan, selection: &Selection) -> Inventory {
        let leaving: HashSet<&str> =
            plan.own_changes().filter(|change| change.wait == Wait::Gone).map(|change| change.object.uid()).collect();
        let remaining =
            self.live.values().filter(|object| plan.membership.is_member(object) && !leaving.contains(object.uid()));
        let written = selection.wanted.iter().filter(|one| one.is_written()).map(|one| &one.object);
        let mut unseen = self.standing.inventory.clone();
        unseen.0.retain(|kind, _| plan.unsearched.iter().any(|gap| gap.kind == *kind && !gap.forbidden));
        Inventory::of(remaining.chain(written)).merged(&unseen)
    }
}
