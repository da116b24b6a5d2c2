//! Running a planned delete: the backup before it, and the proof after it.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use futures::future::OptionFuture;

use crate::app::members::tolerate;
use crate::app::operation::{Job, conclude};
use crate::app::record::{Record, Verb};
use crate::app::{Error, Operation};
use crate::cluster::Detail;
use crate::object::{Inventory, Object, ObjectId, keys, kinds};
use crate::plan::fallout::departing_owners;
use crate::plan::order::Draft;
use crate::plan::removal::Removal;
use crate::plan::{Action, Cause, Change, Wait, backup};
use crate::run::{Code, Event, Failure, Report, Run, RunOptions};

/// What a delete needs beyond its plan.
pub(in crate::app) struct Deletion {
    /// No member remains, so the record goes.
    pub ends: bool,
    pub inventory: Inventory,
    /// The members that leave the app.
    pub members: Vec<Object>,
    /// The UIDs of labelled objects that planning saw and did not doom.
    pub bystanders: HashSet<String>,
    /// Dependents that appear during the run are awaited too.
    pub wait: bool,
}

impl Operation {
    /// Writes the members that this delete removes to a new file that only its owner can read, as manifests that
    /// deploy accepts. It holds Secret values, and not the contents of volumes.
    ///
    /// # Errors
    /// If the file exists or cannot be written, or the plan was not made `with_contents`.
    pub fn write_backup(&self, path: &Path) -> Result<(), Error> {
        let members: Vec<Object> = match &self.job {
            Job::Delete(deletion) => {
                deletion.members.iter().filter(|object| self.plan.membership.is_member(object)).cloned().collect()
            }
            Job::Deploy(_) => return Err(Error::Usage("Only a delete has a backup".into())),
        };
        if members.iter().any(Object::is_metadata_only) {
            return Err(Error::Usage("A backup needs a plan that was made with the objects' contents".into()));
        }
        write_new_private_file(path, &backup::manifests(&members, self.plan.rules.remembered()))
            .map_err(|source| Error::Backup { path: path.to_owned(), source })
    }

    pub(in crate::app) async fn run_delete(&self, deletion: &Deletion, options: &RunOptions) -> Result<(), Error> {
        if self.record.is_none() && self.plan.is_empty() {
            return Ok(());
        }
        let (app, run) = (&self.app, self.runner(&self.plan, options));
        let locking: OptionFuture<_> = (self.record.clone())
            .map(|mut record| {
                record.set_inventory(deletion.inventory.clone(), &self.catalog);
                record.departing = departing_owners(&self.plan, &record.departing);
                self.begin(record, Verb::Delete, Some("delete".into()), options.timeout)
            })
            .into();
        let mut lock = locking.await.transpose()?;

        // A lost record leaves its history behind, under the label that the members have.
        let lost = self
            .plan
            .membership
            .selector
            .as_pair()
            .filter(|_| app.selector.is_none())
            .map(|(_, value)| Record::new(app, value.to_owned()));
        let ending = self.record.as_ref().or(lost.as_ref()).filter(|_| deletion.ends);
        let work = async {
            let listing: OptionFuture<_> = ending.map(|record| app.history_of(record)).into();
            let (outcome, history) = tokio::join!(run.execute(&self.plan.graph, &app.cancel), listing);
            outcome.map_err(Error::Run)?;
            let history =
                history.transpose().map_err(Error::while_doing("Listing the app's history"))?.unwrap_or_default();
            tokio::try_join!(self.confirm_gone(deletion, &run, options), app.forget(&history)).map(drop)
        };
        let mut outcome = Self::while_locked(lock.as_mut(), &run, work).await;
        if outcome.is_ok() && deletion.ends {
            outcome = self.take_final_step(lock.as_ref(), &run).await;
        }
        let record_remains = !matches!(outcome, Err(Error::LockLost(..))) && (outcome.is_err() || !deletion.ends);
        if let Some(mut lock) = lock.filter(|_| record_remains) {
            conclude(&mut lock.record, run.tally(), &outcome);
            outcome = outcome.and(lock.release().await);
        }
        outcome.inspect(|()| (app.listener)(&Event::Completed(run.tally())))
    }

    /// Looks once more for members that came back, and awaits dependents that appeared after planning.
    async fn confirm_gone(&self, deletion: &Deletion, run: &Run<'_>, options: &RunOptions) -> Result<(), Error> {
        let membership = &self.plan.membership;
        let mut places =
            deletion.inventory.clone().merged(&Inventory::of(self.plan.dependents().map(|change| &change.object)));
        for workload in
            self.plan.changes.iter().filter_map(Change::doomed).filter(|object| object.pod_template().is_some())
        {
            [kinds::POD, kinds::REPLICA_SET]
                .into_iter()
                .for_each(|kind| places.add(&kind.into(), workload.namespace()));
        }
        // A caller whose rights came from a Namespace's contents has lost them with it.
        let gone: Vec<&str> = self
            .plan
            .own_changes()
            .filter(|change| change.action == Action::Delete && change.object.is(kinds::NAMESPACE) && !change.is_last())
            .map(|change| change.object.name())
            .collect();
        places.0.values_mut().for_each(|namespaces| namespaces.retain(|namespace| !gone.contains(&namespace.as_str())));
        places.0.retain(|kind, _| self.plan.unsearched.iter().all(|gap| gap.forbidden || !gap.hides_kind(kind)));
        let mut found =
            self.app.list_labelled(&self.catalog, &membership.selector, &places, |_| Some(Detail::Metadata)).await?;
        let is_undefined = |kind: &crate::object::GroupKind| {
            self.plan.changes.iter().filter_map(Change::doomed).any(|object| {
                object.defined_kind().as_ref() == Some(kind)
                    || (object.is(kinds::API_SERVICE) && object.spec()["group"] == kind.group)
            })
        };
        found.gaps.retain(|gap| !is_undefined(&gap.kind));
        tolerate(found.gaps, &deletion.inventory, false)?;

        let planned: HashSet<&str> = self.plan.changes.iter().map(|change| change.object.uid()).collect();
        let new: Vec<&Object> = found
            .objects
            .iter()
            .filter(|object| !planned.contains(object.uid()) && !deletion.bystanders.contains(object.uid()))
            .collect();
        let removed: HashSet<&ObjectId> = deletion.members.iter().map(Object::id).collect();
        let returned = new
            .iter()
            .filter(|object| membership.is_member(object) && (deletion.ends || removed.contains(object.id())));
        let unawaited: HashSet<&str> = (self.plan.own_changes())
            .filter(|change| change.action == Action::Delete && change.wait == Wait::None)
            .map(|change| change.object.uid())
            .collect();
        let lingering = found
            .objects
            .iter()
            .filter(|object| unawaited.contains(object.uid()) && object.is_terminating())
            .map(lingers);
        let failures: Vec<Failure> = returned.map(|object| recreated(object)).chain(lingering).collect();
        if !failures.is_empty() {
            return Err(Error::Run(Box::new(Report::of(failures))));
        }

        let approved = run.approved();
        let stays = |uid: &str| deletion.bystanders.contains(uid) || (planned.contains(uid) && !approved.contains(uid));
        let is_late = |object: &&&Object| {
            deletion.wait
                && object.owners().any(|owner| owner.controller)
                && object.owners().all(|owner| !stays(owner.uid))
        };
        let late = new.iter().filter(is_late).map(|object| {
            let parent = object.owners().next().map(|owner| owner.uid.to_owned()).unwrap_or_default();
            Change {
                cause: Some(Cause { root: None, collateral: false, parent }),
                ..Change::on_live(Action::Cascade, object)
            }
        });
        let removal = Removal { changes: late.collect(), ..Removal::default() };
        let stragglers = Draft::of_removal(removal, Arc::clone(&self.plan.rules), membership.clone()).order()?;
        self.runner(&stragglers, options).execute(&stragglers.graph, &self.app.cancel).await.map_err(Error::Run)
    }
}

fn lingers(object: &Object) -> Failure {
    let message =
        "it is still terminating, so the app's record stays: run the command again, or drop --wait=false".to_owned();
    Failure { doing: "delete".into(), object: Some(object.clone()), code: Code::Blocked, message }
}

fn recreated(object: &Object) -> Failure {
    let wrote_label = |entry: &&crate::object::FieldManager| {
        entry.fields()["f:metadata"]["f:annotations"].get(format!("f:{}", keys::IDENTITY)).is_some()
    };
    let manager = object.managers().iter().find(wrote_label).map_or("an unknown field manager", |entry| &entry.manager);
    let message =
        format!("it was created again during the delete, by {manager}: stop that first, and run the command again");
    Failure { doing: "delete".into(), object: Some(object.clone()), code: Code::Blocked, message }
}

fn write_new_private_file(path: &Path, content: &str) -> std::io::Result<()> {
    let mut options = std::fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    // A part of a backup must not pass for the whole.
    file.write_all(content.as_bytes())
        .and_then(|()| file.sync_all())
        .inspect_err(|_| drop(std::fs::remove_file(path)))?;
    #[cfg(unix)]
    std::fs::File::open(path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new(".")))?
        .sync_all()?;
    Ok(())
}
