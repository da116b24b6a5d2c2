//! Planning a delete.

mod backup;
mod confirm;
mod final_step;
mod observe;
mod run;
use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use tokio::time::Instant;

pub(super) use self::observe::Observation;
pub(super) use self::run::Deletion;
use crate::app::operation::Job;
use crate::app::record::Record;
use crate::app::{App, ChangeOptions, Error, Operation};
use crate::object::json::put;
use crate::object::{Catalog, Object, kinds};
use crate::plan::access::set_aside;
use crate::plan::fallout::Subject;
use crate::plan::order::Draft;
use crate::plan::removal::Request;
use crate::plan::{Action, Change, Timing};
use crate::rules::annotations::OWNED_FOR_DELETION;
use crate::run::diagnose::{dead_backend, is_asleep};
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
