//! The logs of an app's Pods, on request and during a deploy.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use futures::stream::{FuturesUnordered, select_all};
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use tokio_util::sync::CancellationToken;

use super::App;
use crate::cluster::{Detail, LogPart, Query, Watches};
use crate::error::Error;
use crate::event::Event;
use crate::object::json::text;
use crate::object::{ApiError, GroupKind, Object, kinds};
use crate::observe::{Lineage, Observer, SearchScope, pod_queries};
use crate::plan::{DeployLogs, Plan};
use crate::rules::ResourceFilter;
use crate::rules::annotations::{self, DEPLOY_LOGS_CONTAINERS, LoggedPods, deploy_logs};
use crate::status::blockers::containers;

/// How long a finished deploy still passes on lines, since a Job's last ones trail its completion.
const TRAILING_TIME: Duration = Duration::from_millis(500);
/// At most this many lines of a container wait for a slow listener.
const BATCH: usize = 1000;

/// Which logs to read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LogOptions {
    /// Go on with new lines and new Pods until cancelled.
    pub follow: bool,
    /// Begin this many lines before the end. `None` begins at the start.
    pub lines: Option<u64>,
    /// A pattern for Pod names, with `%` as a wildcard at either end.
    pub pod_name: Option<String>,
    /// Patterns for container names. Empty means all.
    pub container_names: Vec<String>,
}

impl App {
    /// Sends the log lines of the app's Pods to the listener.
    ///
    /// # Errors
    /// If the app does not exist, or its Pods cannot be listed. Unless it follows, also if it has Pods and could
    /// read no log.
    pub async fn logs(&self, options: &LogOptions) -> Result<(), Error> {
        let observer = Observer::load(&self.0).await?;
        let SearchScope { membership, inventory, .. } =
            observer.scope(&BTreeSet::new()).await?.ok_or_else(|| self.0.not_found())?;
        let detail = |kind: &GroupKind| match kind.is_custom() {
            true => Some(Detail::Metadata),
            false => (kind.is_any(kinds::WORKLOADS)
                || kind.is(kinds::CRON_JOB)
                || (kind.is(kinds::POD) && membership.named.is_some()))
            .then_some(Detail::Full),
        };
        let members = observer.list_members(&membership, &inventory, detail).await?.objects;
        let members = members.into_iter().filter(|member| membership.selects(member)).collect_vec();
        let namespaces = inventory.namespaces().into_iter().filter(|name| !name.is_empty()).collect();
        let queries = pod_queries(&membership, &namespaces, members.iter().filter(|member| !member.has_owners()));
        let mut lineage = Lineage::new(&self.0.cluster, &observer.catalog, &membership);
        let is_wanted = |pod: &Object, container: &str| {
            options.pod_name.as_ref().is_none_or(|pattern| ResourceFilter::is_like(pattern, pod.name()))
                && (options.container_names.is_empty()
                    || options.container_names.iter().any(|pattern| ResourceFilter::is_like(pattern, container)))
        };
        if options.follow {
            return self.follow_pods(queries, lineage, options.lines, is_wanted, &self.0.cancel).await;
        }
        let pods = lineage.keep_own(self.list_pods(&queries).await?).await;
        let containers = pods.iter().flat_map(|pod| started_containers(pod).map(move |(name, _)| (pod, name)));
        let wanted = containers.filter(|(pod, name)| is_wanted(pod, name)).collect_vec();
        let relays =
            wanted.iter().map(|&(pod, name)| self.relay(pod.clone(), name.to_owned(), options.lines, LogPart::SoFar));
        let mut outcomes = join_all(relays.collect_vec()).await;
        outcomes.sort_by_key(Result::is_err);
        match outcomes.into_iter().next() {
            Some(best) => best.map_err(Error::while_doing("No log could be read")),
            None if pods.is_empty() => {
                self.0.events.emit(Event::Warning(format!("app {self} has no Pods")));
                self.0.events.flush().await;
                Ok(())
            }
            None => Err(Error::Usage(format!(
                "App {self} has no such container that has started, so there is no log to read"
            ))),
        }
    }

    /// Notes which Pods exist, and returns the work of relaying logs until `finished`.
    pub(super) async fn deploy_logs<'a>(
        &'a self,
        plan: &'a Plan,
        choice: DeployLogs,
        finished: &'a CancellationToken,
    ) -> impl Future<Output = ()> + use<'a> {
        let has_logs = |object: &&Object| {
            object.pod().is_some_and(|pod| {
                choice == DeployLogs::All
                    || (choice == DeployLogs::Annotated
                        && pod["metadata"]["annotations"].get(annotations::DEPLOY_LOGS).is_some())
            })
        };
        let logged = plan.own_changes().map(|change| &change.object).filter(has_logs);
        let (logged, membership) = (logged.collect_vec(), &plan.app.membership);
        let namespaces = logged.iter().map(|object| object.namespace().to_owned()).collect();
        let (queries, lineage) = (
            pod_queries(membership, &namespaces, logged.into_iter()),
            Lineage::new(&self.0.cluster, &plan.catalog, membership),
        );
        let existing: HashSet<String> =
            self.list_pods(&queries).await.unwrap_or_default().iter().map(|pod| pod.uid().to_owned()).collect();
        let is_wanted = move |pod: &Object, container: &str| {
            let is_due = match deploy_logs(pod) {
                _ if choice == DeployLogs::All => return true,
                Some(LoggedPods::New) => !existing.contains(pod.uid()),
                Some(LoggedPods::Existing) => existing.contains(pod.uid()),
                choice => choice.is_some(),
            };
            is_due
                && pod
                    .annotation(DEPLOY_LOGS_CONTAINERS)
                    .is_none_or(|names| names.is_empty() || names.split(',').any(|name| name.trim() == container))
        };
        async move {
            if !queries.is_empty()
                && let Err(error) = self.follow_pods(queries, lineage, None, is_wanted, finished).await
            {
                self.0.events.emit(Event::Warning(error.to_string()));
            }
        }
    }

    pub(super) async fn list_pods(&self, queries: &[Query]) -> Result<Vec<Object>, Error> {
        let listings = try_join_all(queries.iter().map(|query| self.0.cluster.list(query))).await;
        let listings = listings.map_err(Error::while_doing("Listing the app's Pods"))?;
        Ok(listings.into_iter().flat_map(|listing| listing.objects).unique_by(|pod| pod.id().clone()).collect())
    }

    async fn follow_pods(
        &self,
        queries: Vec<Query>,
        mut lineage: Lineage<'_>,
        lines: Option<u64>,
        is_wanted: impl Fn(&Object, &str) -> bool,
        until: &CancellationToken,
    ) -> Result<(), Error> {
        let watches = Watches::new(&self.0.cluster);
        let mut updates =
            select_all(queries.iter().map(|query| watches.follow_all(query.clone()).enumerate().boxed()).collect_vec());
        let (mut relays, mut started) = (FuturesUnordered::new(), HashSet::new());
        let mut is_last = false;
        while !is_last {
            let (round, pods) = tokio::select! {
                Some((round, pods)) = updates.next() => (round, pods.map_err(Error::while_doing("Watching the app's Pods"))?),
                Some(_) = relays.next() => continue,
                () = until.cancelled() => {
                    is_last = true;
                    (0, self.list_pods(&queries).await?)
                }
            };
            for pod in &lineage.keep_own(pods).await {
                for (container, restarts) in started_containers(pod).filter(|(container, _)| is_wanted(pod, container))
                {
                    if started.insert((pod.uid().to_owned(), container.to_owned(), restarts)) {
                        // What starts while it is followed is shown from its first line.
                        let lines = lines.filter(|_| round == 0);
                        relays.push(self.relay(pod.clone(), container.to_owned(), lines, LogPart::Followed).boxed());
                    }
                }
            }
        }
        let _ = tokio::time::timeout(TRAILING_TIME, relays.count()).await;
        Ok(())
    }

    async fn relay(&self, pod: Object, container: String, lines: Option<u64>, part: LogPart) -> Result<(), ApiError> {
        let events = &self.0.events;
        match self.0.cluster.log(&pod, &container, lines, part).await {
            Ok(log) => {
                let mut batches = log.ready_chunks(BATCH);
                while let Some(lines) = batches.next().await {
                    for line in lines {
                        events.emit(Event::Log { pod: pod.name().to_owned(), container: container.clone(), line });
                    }
                    events.flush().await;
                }
                Ok(())
            }
            Err(error) => {
                events.emit(Event::Warning(format!("cannot read the log of {pod}, container {container}: {error}")));
                events.flush().await;
                Err(error)
            }
        }
    }
}

/// The containers that have a log, each with its count of restarts.
fn started_containers(pod: &Object) -> impl Iterator<Item = (&str, i64)> {
    let has_run = |status: &&serde_json::Value| {
        status["state"]["waiting"].is_null() || status["lastState"]["terminated"].is_object()
    };
    containers(pod).filter(has_run).map(|status| (text(&status["name"]), status["restartCount"].as_i64().unwrap_or(0)))
}
