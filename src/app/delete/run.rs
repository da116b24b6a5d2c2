//! Running a planned delete: the record, the lock and the history around the runner's work.

use std::collections::HashSet;

use futures::future::OptionFuture;

use crate::app::last_run::{Verb, conclude};
use crate::app::record::Record;
use crate::app::{Error, Operation};
use crate::object::{Inventory, Object};
use crate::plan::fallout::departing_owners;
use crate::run::{Event, RunOptions};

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
}
