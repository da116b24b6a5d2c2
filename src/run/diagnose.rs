//! Why objects are stuck. It only reads, and what it may not read it leaves out.

use futures::future::join_all;
use itertools::Itertools;

use crate::cluster::{Cluster, Detail, Query};
use crate::object::json::{items, text};
use crate::object::kinds::{self, Kind};
use crate::object::{Catalog, Object, Selector};
use crate::plan::order::backends;
use crate::plan::volumes::is_held_by;
use crate::rules::annotations::DISABLE_ASSOCIATED_WAIT;
use crate::status::blockers;

/// The Pods of at most this many workloads are looked at, and this many of each are named.
const WORKLOADS_EXAMINED: usize = 20;
const PODS_NAMED: usize = 3;

/// What is known about stuck objects.
#[derive(Clone, Debug, Default)]
pub struct Diagnosis {
    /// What each object, or its Pods, says.
    pub findings: Vec<Finding>,
    /// Dead APIServices, dead webhooks and scaled-down workloads that are the likely cause.
    pub suspects: Vec<String>,
}

/// What holds one object back.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The object.
    pub object: Object,
    /// A line for each finalizer, failing condition or troubled Pod.
    pub reasons: Vec<String>,
}

impl Diagnosis {
    /// Whether it has nothing to say.
    pub fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.suspects.is_empty()
    }

    /// What this adds to an earlier diagnosis, and to what the waits say themselves.
    pub(super) fn without(&self, earlier: &Self) -> Self {
        let is_known = |finding: &Finding| {
            earlier.findings.iter().any(|old| old.object.id() == finding.object.id() && old.reasons == finding.reasons)
        };
        Self {
            findings: self
                .findings
                .iter()
                .filter(|finding| !finding.object.is_terminating() && !is_known(finding))
                .cloned()
                .collect(),
            suspects: self.suspects.iter().filter(|suspect| !earlier.suspects.contains(suspect)).cloned().collect(),
        }
    }
}

/// `members` are the app's objects, among which a sleeping controller may be.
pub(crate) async fn diagnose(cluster: &Cluster, catalog: &Catalog, stuck: &[Object], members: &[Object]) -> Diagnosis {
    let examiner = Examiner { cluster, catalog };
    let (leaving, starting): (Vec<&Object>, Vec<&Object>) = stuck.iter().partition(|object| object.is_terminating());
    let workloads = starting
        .into_iter()
        .filter(|object| object.is_any(kinds::WORKLOADS) && !object.has_annotation(DISABLE_ASSOCIATED_WAIT));
    let (rollouts, services, webhooks) = tokio::join!(
        join_all(workloads.take(WORKLOADS_EXAMINED).map(|workload| examiner.rollout(workload))),
        examiner.dead_api_services(&leaving),
        examiner.dead_webhooks(&leaving),
    );
    let held = join_all(
        leaving.iter().enumerate().map(|(position, object)| examiner.departure(object, position < WORKLOADS_EXAMINED)),
    )
    .await
    .into_iter();
    let needs_controller = leaving.iter().any(|object| blockers::foreign_finalizers(object).next().is_some());
    let asleep = members.iter().filter(|member| needs_controller && is_asleep(member));
    let asleep = asleep
        .map(|member| format!("{member} is scaled to 0, so it clears no finalizers; --wake-controllers scales it up"));
    Diagnosis {
        findings: held.chain(rollouts).filter(|finding| !finding.reasons.is_empty()).collect(),
        suspects: asleep.chain(services).chain(webhooks).collect(),
    }
}

pub(crate) fn is_asleep(object: &Object) -> bool {
    object.is_any(&[kinds::DEPLOYMENT, kinds::STATEFUL_SET])
        && object.spec()["replicas"] == 0
        && !object.is_terminating()
}

/// The first Service behind a webhook configuration that leads nowhere, as `namespace/name`.
pub(crate) async fn dead_backend(cluster: &Cluster, catalog: &Catalog, configuration: &Object) -> Option<String> {
    let services: Vec<(&str, &str)> = backends(configuration).collect();
    let verdicts = join_all(services.iter().map(|(namespace, name)| cluster.is_dead(catalog, namespace, name))).await;
    services
        .iter()
        .zip(verdicts)
        .find(|(_, is_dead)| *is_dead)
        .map(|((namespace, name), _)| format!("{namespace}/{name}"))
}

struct Examiner<'a> {
    cluster: &'a Cluster,
    catalog: &'a Catalog,
}

impl Examiner<'_> {
    async fn list(&self, kind: Kind, namespace: &str, narrow: impl FnOnce(Query) -> Query) -> Vec<Object> {
        let Some(resource) = self.catalog.preferred(&kind.into()) else { return Vec::new() };
        self.cluster.list(&narrow(Query::new(resource, namespace, Detail::Full))).await.unwrap_or_default().objects
    }

    async fn departure(&self, object: &Object, in_depth: bool) -> Finding {
        let mut reasons = blockers::holding_back(object);
        if in_depth && object.is(kinds::PVC) {
            let pods = self.list(kinds::POD, object.namespace(), |query| query).await;
            reasons.extend(
                pods.iter()
                    .filter(|pod| is_held_by(object, pod))
                    .take(PODS_NAMED)
                    .map(|pod| format!("in use by {pod}")),
            );
        }
        Finding { object: object.clone(), reasons }
    }

    async fn rollout(&self, workload: &Object) -> Finding {
        let mut reasons = Vec::new();
        if let Some(selector) = Selector::of_workload(&workload.spec()["selector"]) {
            let pods = self.list(kinds::POD, workload.namespace(), |query| query.labelled(&selector)).await;
            reasons.extend(
                pods.iter().filter_map(|pod| Some(format!("{pod}: {}", blockers::pod_trouble(pod)?))).take(PODS_NAMED),
            );
        }
        // A Pod that admission refuses never exists, so only an Event tells.
        if reasons.is_empty() && !workload.uid().is_empty() {
            let events = self
                .list(("", "Event"), workload.namespace(), |query| {
                    query.with_field("involvedObject.uid", workload.uid())
                })
                .await;
            let warning = events
                .iter()
                .filter(|event| event.value()["type"] == "Warning")
                .max_by_key(|event| text(&event.value()["lastTimestamp"]));
            reasons.extend(
                warning.map(|event| {
                    format!("event {}: {}", text(&event.value()["reason"]), text(&event.value()["message"]))
                }),
            );
        }
        Finding { object: workload.clone(), reasons }
    }

    async fn dead_api_services(&self, leaving: &[&Object]) -> Vec<String> {
        if leaving.is_empty() {
            return Vec::new();
        }
        // A Namespace cannot go until every API has confirmed that it is empty.
        let matters = |service: &&Object| {
            leaving.iter().any(|object| object.is(kinds::NAMESPACE) || service.spec()["group"] == object.kind().group)
        };
        let describe = |service: &Object| {
            Some(format!("APIService {} is down ({})", service.name(), service.condition("Available", "False")?))
        };
        self.list(kinds::API_SERVICE, "", |query| query).await.iter().filter(matters).filter_map(describe).collect()
    }

    async fn dead_webhooks(&self, leaving: &[&Object]) -> Vec<String> {
        if leaving.is_empty() {
            return Vec::new();
        }
        let configurations =
            join_all(kinds::WEBHOOKS.iter().map(|kind| self.list(*kind, "", |query| query))).await.concat();
        let mut suspects = Vec::new();
        for configuration in &configurations {
            let webhooks =
                items(&configuration.value()["webhooks"]).iter().filter(|webhook| webhook["failurePolicy"] == "Fail");
            let names = webhooks
                .filter(|webhook| leaving.iter().any(|object| self.guards(webhook, object)))
                .map(|webhook| text(&webhook["name"]))
                .join(", ");
            if !names.is_empty()
                && let Some(service) = dead_backend(self.cluster, self.catalog, configuration).await
            {
                suspects.push(format!(
                    "webhook {names} of {configuration} is down: Service {service} has no ready endpoints"
                ));
            }
        }
        suspects
    }

    /// Whether the webhook is asked before the object, or anything in it, is deleted or loses a finalizer.
    fn guards(&self, webhook: &serde_json::Value, object: &Object) -> bool {
        let plural = self.catalog.preferred(object.kind()).map_or("", |resource| &resource.plural);
        items(&webhook["rules"]).iter().any(|rule| {
            let has = |field: &str, value: &str| {
                items(&rule[field]).iter().any(|entry| entry == value || text(entry).starts_with('*'))
            };
            let on_object = has("apiGroups", &object.kind().group) && has("resources", plural);
            (on_object && has("operations", "UPDATE"))
                || ((on_object || object.is(kinds::NAMESPACE)) && has("operations", "DELETE"))
        })
    }
}
