//! Planning a delete.

mod final_step;
mod run;

pub(super) use self::run::Deletion;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use futures::future::{OptionFuture, join_all};
use tokio::time::Instant;

use crate::app::members::{Whereabouts, tolerate};
use crate::app::operation::Job;
use crate::app::record::Record;
use crate::app::{App, ChangeOptions, Error, Operation};
use crate::cluster::Detail;
use crate::object::json::{put, text};
use crate::object::{Catalog, GroupKind, Inventory, Object, ObjectId, Selector, Survey, keys, kinds};
use crate::plan::access::{Caller, set_aside};
use crate::plan::fallout::Subject;
use crate::plan::order::Draft;
use crate::plan::removal::Request;
use crate::plan::{Action, Change, Membership, Timing, Volume};
use crate::rules::annotations::OWNED_FOR_DELETION;
use crate::run::diagnose::{dead_backend, is_asleep};
use crate::run::surroundings::{Reach, survey, unavailable_groups};
use crate::status::blockers::foreign_finalizers;

/// How to plan a delete.
#[derive(Clone, Debug, Default)]
pub struct DeleteOptions {
    /// What it has in common with a deploy.
    pub changes: ChangeOptions,
    /// Release every member and leave it running.
    pub forget: bool,
    /// Scale the app's Deployments and StatefulSets from 0 to 1 before deleting objects that have finalizers.
    pub wake_controllers: bool,
    /// Fetch every member in full, as diffs and [`Operation::write_backup`] need.
    pub with_contents: bool,
}

/// An app's objects and everything around them.
pub(super) struct Observation {
    pub membership: Membership,
    pub inventory: Inventory,
    pub survey: Survey,
    pub caller: Caller,
}

impl App {
    /// Works out what deleting the app would destroy. Nothing is written. An app that does not exist gives an empty plan.
    ///
    /// # Errors
    /// [`Error::Unsearchable`] if one of the app's kinds cannot be listed, and [`Error::Input`] for a member with a
    /// malformed annotation.
    pub async fn plan_delete(&self, options: &DeleteOptions) -> Result<Operation, Error> {
        self.plan_undisturbed(None, |catalog, record| Box::pin(self.draft_delete(options, catalog, record))).await
    }

    async fn draft_delete(
        &self,
        options: &DeleteOptions,
        mut catalog: Catalog,
        mut record: Option<Record>,
    ) -> Result<Operation, Error> {
        let mut app = self.clone();
        if let (None, Some(name)) = (&record, &options.changes.previous_name) {
            let previous = self.sibling(name, &self.namespace)?;
            record = previous.find_settled_record().await?;
            app = if record.is_some() { previous } else { app };
        }
        let rules = Arc::new(record.as_ref().map(Record::rules).transpose()?.unwrap_or_default());
        let Observation { membership, inventory, survey, caller } = app
            .observe(&mut catalog, record.as_ref(), options.with_contents, options.changes.ignore_failing_apis)
            .await?;

        let surveyed = Instant::now();
        let is_handed_over = |object: &Object| {
            !options.forget && (options.changes.delete_labelled || object.has_annotation(OWNED_FOR_DELETION))
        };
        let is_ours = |object: &&Object| {
            membership.is_member(object) || (membership.is_labelled(object) && is_handed_over(object))
        };
        let (targets, excluded): (Vec<Object>, Vec<Object>) =
            survey.objects.iter().filter(is_ours).cloned().partition(|object| options.changes.selects_removal(object));
        let ends = excluded.is_empty();
        let subject = Subject {
            membership: &membership,
            rules: &rules,
            record: record.as_ref().map(|record| &record.id),
            departing: record.as_ref().map_or(&[], |record| &record.departing),
            ends,
        };
        let request = Request {
            subject,
            survey: &survey,
            targets: &targets,
            replaced: &[],
            wanted: &[],
            consent: options.changes.consent,
            partial: !ends,
            forget: options.forget,
        };
        let mut removal = request.plan().map_err(Error::Input)?;
        if ends {
            set_aside(&mut removal.changes, &caller, record.as_ref().map(|record| record.id.namespace.as_str()));
        }
        app.describe_volumes(&catalog, &mut removal.changes).await;
        app.put_dead_webhooks_first(&catalog, &mut removal.changes).await;
        let has_finalizers =
            removal.changes.iter().filter_map(Change::doomed).any(|object| foreign_finalizers(object).next().is_some());
        let sleepers = targets
            .iter()
            .chain(&excluded)
            .filter(|member| options.wake_controllers && has_finalizers && is_asleep(member));
        removal.changes.extend(sleepers.map(wake));

        let doomed: HashSet<&str> = removal.changes.iter().filter_map(Change::doomed).map(Object::uid).collect();
        let bystanders =
            survey.objects.iter().filter(|object| membership.is_labelled(object) && !doomed.contains(object.uid()));
        let deletion = Deletion {
            ends,
            inventory,
            bystanders: bystanders.map(|object| object.uid().to_owned()).collect(),
            members: targets,
            wait: options.changes.wait && options.changes.wait_for_dependents != Some(false),
        };
        let draft = Draft {
            unsearched: survey.gaps,
            wait: options.changes.wait,
            wait_for_dependents: options.changes.wait_for_dependents.unwrap_or(true),
            ..Draft::of_removal(removal, rules, membership)
        };
        Ok(Operation { app, plan: draft.order()?, catalog, record, surveyed, job: Job::Delete(deletion) })
    }

    /// Sweeps every kind, in every place that the app's objects can reach.
    pub(super) async fn observe(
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

    /// Notes on each claim that goes which volume is behind it, and what becomes of that.
    pub(super) async fn describe_volumes(&self, catalog: &Catalog, changes: &mut [Change]) {
        let describe = async |change: &mut Change| {
            let name = change.doomed().and_then(|claim| claim.spec()["volumeName"].as_str()).map(str::to_owned);
            let lookup: OptionFuture<_> =
                (catalog.preferred(&kinds::PV.into()).zip(name.as_deref()))
                    .map(|(volumes, name)| async move {
                        self.cluster.get(volumes, &ObjectId::new(kinds::PV, "", name)).await
                    })
                    .into();
            let reclaim_policy = lookup
                .await
                .and_then(Result::ok)
                .flatten()
                .map(|volume| text(&volume.spec()["persistentVolumeReclaimPolicy"]).to_owned());
            change.volume = Some(Volume { name, reclaim_policy });
        };
        join_all(
            changes
                .iter_mut()
                .filter(|change| change.doomed().is_some_and(|object| object.is(kinds::PVC)))
                .map(describe),
        )
        .await;
    }

    async fn put_dead_webhooks_first(&self, catalog: &Catalog, changes: &mut [Change]) {
        let examine = async |change: &mut Change| {
            if dead_backend(&self.cluster, catalog, &change.object).await.is_some() {
                change.timing = Timing::First;
            }
        };
        join_all(
            changes
                .iter_mut()
                .filter(|change| change.action == Action::Delete && change.object.is_any(kinds::WEBHOOKS))
                .map(examine),
        )
        .await;
    }
}

fn wake(workload: &Object) -> Change {
    let mut awake = workload.clone();
    awake.edit(|value| put(value, &["spec", "replicas"], 1));
    Change { predicted: Some(awake), ..Change::on_live(Action::Wake, workload) }
}
