//! Lists an app's objects.

use std::collections::{BTreeSet, HashMap};

use itertools::chain;
use serde_json::json;

use super::App;
use super::revisions::missing;
use crate::cluster::{Detail, Query, Search};
use crate::error::Error;
use crate::object::json::put;
use crate::object::{Gap, Inventory, Object, keys};
use crate::observe::{Lineage, Observer, pod_queries};
use crate::plan::shown_yaml;
use crate::rules::Rules;
use crate::status::Readiness;
use crate::store::{Basis, LastOperation};

/// An object with the app's label, or a Pod that descends from one.
#[derive(Clone, Debug)]
#[non_exhaustive]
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
    /// The members that the current revision has and the cluster does not. Only their identity is filled in.
    pub missing: Vec<Object>,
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
        shown_yaml(content, &if mask { self.rules.masked_paths(object) } else { Vec::new() })
    }
}

impl App {
    /// The objects that have the app's label, and their Pods, with their state.
    ///
    /// # Errors
    /// If the app does not exist, or one of its kinds cannot be listed.
    pub async fn inspect(&self, ignore_failing_apis: bool) -> Result<Inspection, Error> {
        let mut observer = Observer::load(&self.0).await?;
        let mut place = observer.scope(&BTreeSet::new()).await?.ok_or_else(|| self.0.not_found())?;
        let namespaces = place.inventory.namespaces();
        let search = |resource| {
            Search::new(Query::new(resource, "", Detail::Full).labelled(&place.membership.selector), &namespaces)
        };
        let survey = async {
            match place.membership.named {
                Some(_) => observer.list_members(&place.membership, &place.inventory, |_| Some(Detail::Full)).await,
                None => observer.search(observer.catalog.searchable().map(search).collect()).await,
            }
        };
        let (survey, content) =
            tokio::join!(survey, self.current_content(observer.record.as_ref(), observer.release.as_deref()));
        let survey = survey?;
        observer.tell_apart(&mut place.membership, &survey.objects).await?;
        let gaps = chain!(observer.gaps.clone(), survey.gaps, place.gaps, observer.catalog.gaps());
        let mut rules = observer.rules()?;
        let unsearched = place.inventory.tolerate(gaps, ignore_failing_apis).map_err(Error::Unsearchable)?;

        let mut objects = survey.objects;
        objects.retain(|object| matches!(self.0.basis, Basis::Label(_)) || place.membership.is_labelled(object));
        let missing = missing(content, &objects, &unsearched);
        let (Observer { store, catalog, .. }, membership) = (&observer, &place.membership);
        let queries = pod_queries(membership, &BTreeSet::new(), objects.iter().filter(|object| !object.has_owners()));
        let places = Inventory::of(&objects);
        let (pods, reporting) =
            tokio::join!(self.list_pods(&queries), Observer::reporting(store, catalog, &places, &[]));
        rules.reporting = reporting;
        let mut lineage = Lineage::new(&store.cluster, catalog, membership);
        let descendants = lineage.keep_own(pods.unwrap_or_default()).await;
        objects.extend(
            descendants.iter().chain(lineage.own_owners()).filter(|object| !membership.selects(object)).cloned(),
        );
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
        Ok(Inspection {
            items,
            missing,
            last_operation: observer.record.and_then(|record| record.operation),
            unsearched,
            rules,
        })
    }
}
