//! Lists an app's objects.

use std::collections::{BTreeSet, HashMap};

use serde_json::json;

use super::members::tolerate;
use super::record::Record;
use super::{App, Error, LastOperation};
use crate::cluster::{Detail, Query, Search};
use crate::object::json::put;
use crate::object::{Gap, Object, Selector, keys};
use crate::plan::shown_yaml;
use crate::rules::Rules;
use crate::run::surroundings::unavailable_groups;
use crate::status::Readiness;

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

impl App {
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
}
