//! The verbs that only look: list, inspect and why.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::json;

use super::delete::Observation;
use super::members::tolerate;
use super::record::{AppChange, LastOperation, Record, all_records};
use super::{App, Error};
use crate::cluster::{Cluster, Detail, Query, Search};
use crate::object::json::put;
use crate::object::{Gap, Object, Selector, keys, kinds};
use crate::plan::fallout::{Subject, World};
use crate::plan::shown_yaml;
use crate::rules::Rules;
use crate::run::diagnose::diagnose;
use crate::run::surroundings::unavailable_groups;
use crate::run::{Diagnosis, Finding};
use crate::status::{Readiness, State};

/// What an app's record says.
#[derive(Clone, Debug)]
pub struct AppSummary {
    /// The app's name.
    pub name: String,
    /// The label of its objects, as `key=value`. Empty if the record is damaged.
    pub label: String,
    /// Its last deploy or delete, in kapp's terms.
    pub last_change: AppChange,
    /// Its last run, if appctl made it.
    pub last_operation: Option<LastOperation>,
    /// The ConfigMap.
    pub record: Object,
}

/// An object with the app's label.
#[derive(Clone, Debug)]
pub struct Item {
    /// The live object.
    pub object: Object,
    /// Whether the app deployed it, as opposed to a controller.
    pub is_member: bool,
    /// How far it has come.
    pub readiness: Readiness,
    /// The index of the item that it was made from.
    pub parent: Option<usize>,
}

/// An app's objects.
#[derive(Debug)]
pub struct Inspection {
    /// Sorted by namespace, name and kind.
    pub items: Vec<Item>,
    /// The app's last run.
    pub last_operation: Option<LastOperation>,
    /// Where appctl could not look.
    pub unsearched: Vec<Gap>,
    rules: Rules,
}

impl Inspection {
    /// An object as YAML, without the copies that other tools keep on it.
    pub fn yaml(&self, object: &Object, with_managed_fields: bool, mask: bool) -> String {
        let mut content = object.value().clone();
        if with_managed_fields {
            put(&mut content, &["metadata", "managedFields"], json!(object.managers()));
        }
        shown_yaml(object, content, &self.rules, mask)
    }
}

/// Why an app is not gone, or not ready.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// The app's last run.
    pub last_operation: Option<LastOperation>,
    /// What holds its objects back.
    pub diagnosis: Diagnosis,
}

impl App {
    /// The apps whose records are in `namespace`, or in any.
    ///
    /// # Errors
    /// If ConfigMaps cannot be listed there.
    pub async fn list(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<AppSummary>, Error> {
        let summarise = |stored: Object| {
            let record = Record::parse(stored.clone()).ok();
            AppSummary {
                name: stored.name().strip_suffix(super::record::SUFFIX).unwrap_or(stored.name()).to_owned(),
                label: record
                    .as_ref()
                    .map(|record| format!("{}={}", record.spec.label_key, record.spec.label_value))
                    .unwrap_or_default(),
                last_change: record.as_ref().map(|record| record.spec.last_change.clone()).unwrap_or_default(),
                last_operation: record.and_then(|record| record.operation),
                record: stored,
            }
        };
        let records =
            all_records(cluster, namespace.unwrap_or_default()).await.map_err(Error::while_doing("Listing apps"))?;
        let sorted: BTreeMap<_, _> = records
            .into_iter()
            .map(summarise)
            .map(|app| ((app.record.namespace().to_owned(), app.name.clone()), app))
            .collect();
        Ok(sorted.into_values().collect())
    }

    /// The selector that finds the app's objects.
    ///
    /// # Errors
    /// If the app does not exist.
    pub async fn selector(&self) -> Result<Selector, Error> {
        match &self.selector {
            Some(selector) => Ok(selector.clone()),
            None => Ok(self.require_record().await?.membership(self).selector),
        }
    }

    /// The objects that have the app's label, with their state.
    ///
    /// # Errors
    /// If the app does not exist, or one of its kinds cannot be listed.
    pub async fn inspect(&self, ignore_failing_apis: bool) -> Result<Inspection, Error> {
        let (mut catalog, record) = tokio::try_join!(self.discover(), self.find_record())?;
        let mut gaps = self
            .complete_catalog(&mut catalog, record.iter().flat_map(|record| record.inventory.kinds()).collect())
            .await?;
        let place = self.locate(&catalog, record.as_ref(), &BTreeSet::new()).await?.ok_or_else(|| self.not_found())?;
        let namespaces = place.inventory.namespaces();
        let searches = catalog.searchable().map(|resource| Search {
            query: Query::new(resource, "", Detail::Full).labelled(&place.membership.selector),
            namespaces: namespaces.clone(),
            everywhere: false,
        });
        let mut survey = self.search(searches.collect()).await?;
        gaps.extend(survey.gaps.drain(..).chain(place.gaps).chain(unavailable_groups(&catalog)));
        let unsearched = tolerate(gaps, &place.inventory, ignore_failing_apis)?;
        let rules = record.as_ref().map(Record::rules).transpose()?.unwrap_or_default();

        let mut objects = survey.objects;
        objects.retain(|object| place.membership.is_labelled(object));
        objects.sort_by(|one, other| one.sort_key().cmp(&other.sort_key()));
        let by_uid: HashMap<&str, usize> =
            objects.iter().enumerate().map(|(index, object)| (object.uid(), index)).collect();
        let members = objects.iter().enumerate().filter(|(_, object)| place.membership.is_member(object));
        let by_association: HashMap<&str, usize> =
            members.filter_map(|(index, object)| Some((object.label(keys::ASSOCIATION)?, index))).collect();
        let item = |object: &Object| {
            let is_member = place.membership.is_member(object);
            let associate = || by_association.get(object.label(keys::ASSOCIATION).filter(|_| !is_member)?);
            let parent = object.owners().find_map(|owner| by_uid.get(owner.uid)).or_else(associate).copied();
            Item { object: object.clone(), is_member, readiness: Readiness::of(object, &rules), parent }
        };
        let items = objects.iter().map(item).collect();
        Ok(Inspection { items, last_operation: record.and_then(|record| record.operation), unsearched, rules })
    }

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
        let stuck = futures::future::join_all(
            itertools::Itertools::unique_by(reached.filter(is_stuck), |object| object.uid()).map(in_full),
        )
        .await;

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
