//! The input and the live objects into a plan.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use rayon::prelude::*;

use super::DeployOptions;
use super::observe::Standing;
use super::validate::Validator;
use crate::app::record::Record;
use crate::app::{App, Error};
use crate::object::{Catalog, Inventory, Object, ObjectId, Survey, kinds};
use crate::plan::fallout::Subject;
use crate::plan::fit::{Fitter, LiveObjects};
use crate::plan::input::Wanted;
use crate::plan::order::Draft;
use crate::plan::removal::{Removal, Request};
use crate::plan::versioned::{self, Versions};
use crate::plan::{Action, Change, Plan, Problem, Wait};
use crate::rules::Rules;
use crate::run::surroundings::{Reach, survey};

const EMPTY_INPUT: &str = "Trying to apply empty set of resources will result in deletion of resources on cluster. \
    Refusing to continue unless --dangerous-allow-empty-list-of-resources is specified. Check -f and the filters";

pub(super) struct Planner<'a> {
    pub app: &'a App,
    pub options: &'a DeployOptions,
    pub rules: &'a Arc<Rules>,
    /// What the cluster serves before the deploy.
    pub served: &'a Catalog,
    pub standing: &'a Standing,
    pub live: LiveObjects,
}

/// What the deploy is about, once versions are named and filters applied.
pub(super) struct Selection {
    pub wanted: Vec<Wanted>,
    /// The whole input, whatever the filters say.
    pub input: Vec<Object>,
    pub pruned: Vec<Object>,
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

    pub fn select(&self, mut wanted: Vec<Wanted>) -> Result<Selection, Error> {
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

    pub async fn plan(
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
    pub fn announce(&self, mut record: Record, catalog: &Catalog) -> Record {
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
    pub fn inventory_after(&self, plan: &Plan, selection: &Selection) -> Inventory {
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
