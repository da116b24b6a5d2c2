//! Finds an app's objects, and all that their deletion could reach.

use std::collections::BTreeSet;

use futures::future::OptionFuture;

use crate::app::members::{Whereabouts, tolerate};
use crate::app::record::Record;
use crate::app::{App, Error};
use crate::cluster::Detail;
use crate::object::{Catalog, GroupKind, Inventory, Object, Selector, Survey, keys, kinds};
use crate::plan::Membership;
use crate::plan::access::Caller;
use crate::run::surroundings::{Reach, survey, unavailable_groups};

/// An app's objects and everything around them.
pub(in crate::app) struct Observation {
    pub membership: Membership,
    pub inventory: Inventory,
    pub survey: Survey,
    pub caller: Caller,
}

impl App {
    /// Sweeps every kind, in every place that the app's objects can reach.
    pub(in crate::app) async fn observe(
        &self,
        catalog: &mut Catalog,
        record: Option<&Record>,
        with_contents: bool,
        ignore_failing_apis: bool,
    ) -> Result<Observation, Error> {
        let mut gaps =
            self.complete_catalog(catalog, record.iter().flat_map(|record| record.inventory.kinds()).collect()).await?;
        let catalog = &*catalog;
        let Whereabouts { membership, inventory, gaps: beyond } =
            match self.locate(catalog, record, &BTreeSet::new()).await? {
                Some(whereabouts) => whereabouts,
                None => self.locate_lost(catalog).await?,
            };
        let wants_detail = |kind: &GroupKind| with_contents || !kind.is_any(kinds::INERT);
        let mut detailed = inventory.clone();
        for (_, namespaces) in inventory.0.iter().filter(|(kind, _)| kind.is_any(kinds::WORKLOADS)) {
            namespaces.iter().for_each(|namespace| detailed.add(&kinds::POD.into(), namespace));
        }
        if inventory.kinds().any(|kind| !kind.is_any(kinds::INERT)) {
            self.cluster.prepare_to_watch();
        }
        let is_unswept = |kind: &GroupKind| kind.is_any(kinds::UNSEARCHED);
        let reach = if inventory.0.is_empty() { Reach::default() } else { Reach::around(&inventory).with_labelled() };
        let caller: OptionFuture<_> =
            inventory.kinds().any(|kind| kind.is_any(kinds::BINDINGS)).then(|| self.cluster.caller()).into();
        let (surroundings, details, caller) = tokio::join!(
            survey(&self.cluster, catalog, &membership, reach),
            self.list_labelled(catalog, &membership.selector, &detailed, |kind| (wants_detail(kind)
                || is_unswept(kind))
            .then_some(Detail::Full)),
            caller,
        );
        let (mut survey, details) =
            (surroundings.map_err(Error::while_doing(format!("Listing the objects of app {self}")))?, details?);
        survey.refine(details.objects);
        gaps.extend(details.gaps);

        let is_sketchy =
            |object: &&Object| object.is_metadata_only() && wants_detail(object.kind()) && membership.is_member(object);
        let unrecorded = Inventory::of(survey.objects.iter().filter(is_sketchy));
        let details = self.list_labelled(catalog, &membership.selector, &unrecorded, |_| Some(Detail::Full)).await?;
        survey.refine(details.objects);
        let inventory = inventory.merged(&unrecorded);
        gaps.extend(details.gaps.into_iter().chain(beyond).chain(std::mem::take(&mut survey.gaps)));
        survey.gaps = tolerate(gaps, &inventory, ignore_failing_apis)?;

        Ok(Observation { membership, inventory, survey, caller: caller.unwrap_or_default() })
    }

    async fn locate_lost(&self, catalog: &Catalog) -> Result<Whereabouts, Error> {
        let mut lost =
            self.find_lost(catalog.searchable().collect(), &BTreeSet::from([self.namespace.clone()]), true).await?;
        lost.gaps.extend(unavailable_groups(catalog));
        let values: BTreeSet<String> =
            lost.objects.iter().filter_map(|object| object.label(keys::APP)).map(str::to_owned).collect();
        let membership = Membership {
            selector: Selector::any_of(keys::APP, values),
            digest: Membership::digest_of(&self.namespace, &self.name),
        };
        Ok(Whereabouts { membership, inventory: Inventory::of(&lost.objects), gaps: lost.gaps })
    }
}
