//! What a deploy reads before it compares: the record, the members, and schemas where it needs them.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;

use super::DeployOptions;
use crate::app::members::{Whereabouts, tolerate};
use crate::app::record::{Record, SUFFIX};
use crate::app::{App, Error};
use crate::cluster::{Detail, Query, Search};
use crate::object::{Catalog, Gap, Inventory, Object, ObjectId, Selector, Survey, keys, kinds};
use crate::plan::fit::LiveObjects;
use crate::plan::input::Wanted;
use crate::plan::normalise::{drop_unallowed_nulls, has_nulls};
use crate::plan::{Membership, Problem};

/// The app as it is before the deploy.
pub(super) struct Standing {
    /// `None` for a `label:` app.
    pub record: Option<Record>,
    pub membership: Membership,
    /// Where members are, or are about to be.
    pub inventory: Inventory,
    pub unsearched: Vec<Gap>,
}

impl App {
    pub(super) async fn find_standing(
        &self,
        served: &Catalog,
        record: Option<Record>,
        wanted: &[Wanted],
        mut gaps: Vec<Gap>,
        options: &DeployOptions,
    ) -> Result<(Standing, LiveObjects), Error> {
        let declared = Inventory::of(wanted.iter().filter(|one| one.is_written()).map(|one| &one.object));
        let record = match record {
            None if self.selector.is_none() => Some(self.new_record(served, &declared).await?),
            Some(record) if options.search_all_kinds => Some(Record { inventory_is_complete: false, ..record }),
            record => record,
        };
        let located = self.locate(served, record.as_ref(), &declared.namespaces()).await?;
        let Whereabouts { membership, inventory, gaps: beyond } = located.ok_or_else(|| self.not_found())?;
        let inventory = inventory.merged(&declared);
        let labelled = match &record {
            Some(Record { stored: None, inventory_is_complete: true, .. }) => Survey::default(),
            _ => self.list_in_input_versions(served, &membership.selector, &inventory, wanted).await?,
        };
        gaps.extend(labelled.gaps.into_iter().chain(beyond));
        let unsearched = tolerate(gaps, &inventory, options.changes.ignore_failing_apis)?;
        let live = labelled.objects.into_iter().map(|object| (object.id().clone(), object)).collect();
        Ok((Standing { record, membership, inventory, unsearched }, live))
    }

    /// Only a custom resource that has nulls needs its CRD. One that cannot be read leaves them to the server.
    pub(super) async fn settle_nulls(&self, catalog: &Catalog, wanted: &mut [Wanted]) {
        let mut definitions: HashMap<_, _> =
            wanted.iter().filter_map(|one| Some((one.object.defined_kind()?, Some(one.object.clone())))).collect();
        for one in wanted.iter_mut().filter(|one| one.object.kind().is_custom() && has_nulls(one.object.value())) {
            let kind = one.object.kind().clone();
            if let (None, Some(crds), Some(resource)) =
                (definitions.get(&kind), catalog.preferred(&kinds::CRD.into()), catalog.preferred(&kind))
            {
                let id = ObjectId::new(kinds::CRD, "", &format!("{}.{}", resource.plural, kind.group));
                definitions.insert(kind.clone(), self.cluster.get(crds, &id).await.ok().flatten());
            }
            if let Some(Some(crd)) = definitions.get(&kind) {
                drop_unallowed_nulls(&mut one.object, crd);
            }
        }
    }

    /// The record to plan against, and the app that it has to be moved from.
    pub(super) async fn record_to_deploy_on(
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
        selector: &Selector,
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

    pub(super) async fn check_record(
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
}
