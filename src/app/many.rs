//! Deletes many apps at once: one search serves all their plans, and none waits for another without need.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};
use itertools::Itertools;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{App, Operation};
use crate::cluster::Pool;
use crate::error::Error;
use crate::object::Object;
use crate::plan::{Change, DeleteOptions, Plan, digest_of_all};
use crate::run::RunOptions;
use crate::store::Store;

/// How many apps are planned for, or hold their locks, at a time.
pub(super) const APPS_AT_ONCE: usize = 100;

/// The planned deletes of several apps. Nothing has been written yet.
pub struct Deletions {
    /// For each app in turn, its delete or why there is none.
    pub planned: Vec<(App, Result<Operation, Error>)>,
    /// For each app, those that have to go first, since it holds their objects.
    after: Vec<Vec<usize>>,
    /// Each app comes after those that it waits for.
    order: Vec<usize>,
}

impl App {
    /// The same apps, whose searches share their requests.
    pub(super) fn pooled(apps: &[Self]) -> (Vec<Self>, Arc<Pool>) {
        let pool = Pool::for_namespaces(apps.iter().map(Self::namespace).unique().count());
        (apps.iter().map(|app| Self(Store { cluster: app.0.cluster.pooled(&pool), ..app.0.clone() })).collect(), pool)
    }

    /// Works out what deleting all these apps of one cluster would destroy. Their [`Deletions::digest`] serves as an
    /// expected digest too. An app that is no longer selected is left out. A backup is for one app, so none is made.
    pub async fn plan_delete_all(apps: &[Self], options: &DeleteOptions) -> Deletions {
        let ((apps, pool), mut options) = (Self::pooled(apps), DeleteOptions { backup: None, ..options.clone() });
        let (began, mut deletions) = (Instant::now(), Deletions::of(&apps, &options).await);
        if !options.changes.expected_digests.is_empty()
            && let Some(digest) = Some(deletions.digest()).filter(|all| options.changes.expected_digests.contains(all))
        {
            options.changes.expected_digests.extend(deletions.plans().map(Plan::digest));
            options.changes.group.digest = Some(digest);
            deletions = Deletions::of(&apps, &options).await;
        }
        pool.want_fresh();
        // The last plan has the same lists as the first.
        let operations = deletions.planned.iter_mut().flat_map(|(_, operation)| operation);
        operations.for_each(|operation| operation.surveyed = began);
        deletions
    }
}

impl Deletions {
    async fn of(apps: &[App], options: &DeleteOptions) -> Self {
        let plans = stream::iter(apps.iter().map(|app| app.plan_delete(options)).collect_vec()).buffered(APPS_AT_ONCE);
        let planned = apps.iter().cloned().zip(plans.collect::<Vec<_>>().await);
        let planned = planned.filter(|(_, operation)| !matches!(operation, Err(Error::NotSelected))).collect_vec();
        let (count, after) = (planned.len(), vec![Vec::new(); planned.len()]);
        let (mut all, mut options) =
            (Self { planned, after, order: (0..count).collect() }, vec![options.clone(); count]);
        loop {
            let freed =
                (0..count).filter_map(|index| Some((index, all.making_way(index, &mut options[index])?))).collect_vec();
            if freed.is_empty() {
                return all;
            }
            let replans = freed.iter().map(|(index, _)| all.planned[*index].0.plan_delete(&options[*index]));
            let replanned = join_all(replans).await;
            for ((index, earlier), operation) in freed.into_iter().zip(replanned) {
                all.planned[index].1 = operation;
                all.after[index].extend(earlier);
                all.order.retain(|other| *other != index);
                all.order.push(index);
            }
        }
    }

    /// If this app is refused for objects of further apps that go too: those apps. The options then count on them.
    fn making_way(&self, index: usize, options: &mut DeleteOptions) -> Option<Vec<usize>> {
        let refusals = &self.planned[index].1.as_ref().ok()?.plan().refusals;
        let at_stake = refusals.iter().flat_map(|refusal| &refusal.objects).collect_vec();
        let mut earlier = Vec::new();
        for (other, (_, operation)) in self.planned.iter().enumerate().filter(|_| !at_stake.is_empty()) {
            let Some(plan) = operation.as_ref().ok().map(Operation::plan).filter(|plan| plan.refusals.is_empty())
            else {
                continue;
            };
            let deleted: HashSet<&str> = plan.changes.iter().filter_map(Change::deleted).map(Object::uid).collect();
            let is_stored = |object: &Object| {
                plan.app.is_being_deleted && (plan.app.is_record(object) || plan.app.is_history(object))
            };
            let going =
                at_stake.iter().filter(|object| deleted.contains(object.uid()) || is_stored(object)).collect_vec();
            if !going.is_empty() && !self.after[index].contains(&other) {
                earlier.push(other);
                options.changes.group.earlier.extend(plan.changes.iter().cloned());
                options.changes.group.forgotten.extend(going.iter().map(|object| object.uid().to_owned()));
            }
        }
        (!earlier.is_empty()).then_some(earlier)
    }

    fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.planned.iter().flat_map(|(_, operation)| operation).map(Operation::plan)
    }

    /// Identifies all the plans together.
    pub fn digest(&self) -> String {
        digest_of_all(self.plans())
    }

    /// Runs the deletes side by side. Each app that has a plan, and is still selected, has an outcome in its place.
    pub async fn run(&self, options: &RunOptions) -> Vec<Option<Result<(), Error>>> {
        let ended = self.planned.iter().map(|_| CancellationToken::new()).collect_vec();
        let run = async |index: usize| {
            let ((_, operation), _on_exit) = (&self.planned[index], ended[index].drop_guard_ref());
            let Ok(operation) = operation else { return (index, None) };
            // If one of them stays, the last look of this run finds its objects, and stops.
            join_all(self.after[index].iter().map(|other| ended[*other].cancelled())).await;
            let options =
                RunOptions { just_planned: options.just_planned && self.after[index].is_empty(), ..options.clone() };
            (index, Some(operation.run(&options).await).filter(|ran| !matches!(ran, Err(Error::NotSelected))))
        };
        let in_turn = self.order.iter().copied().map(run).collect_vec();
        let outcomes: Vec<_> = stream::iter(in_turn).buffer_unordered(APPS_AT_ONCE).collect().await;
        outcomes.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, outcome)| outcome).collect()
    }
}
