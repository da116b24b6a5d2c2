//! Why objects are stuck. It only reads, and what it may not read it leaves out.

use futures::future::join_all;
use itertools::Itertools;

use super::Observer;
use super::rollout::PODS_NAMED;
use crate::cluster::{Detail, Query};
use crate::error::{Diagnosis, Finding};
use crate::object::json::{items, text};
use crate::object::kinds;
use crate::object::{Object, ObjectId, Selector};
use crate::plan::order::backends;
use crate::plan::volumes::is_held_by;
use crate::rules::annotations::DISABLE_ASSOCIATED_WAIT;
use crate::setting::WAKE_CONTROLLERS;
use crate::status::blockers;

/// At most this many objects are looked into.
const EXAMINED: usize = 20;

impl Observer {
    /// `members` are the app's objects, among which a controller may be that is scaled to 0.
    pub async fn diagnose(&self, stuck: &[Object], members: &[Object]) -> Diagnosis {
        let (leaving, starting): (Vec<&Object>, Vec<&Object>) =
            stuck.iter().partition(|object| object.is_terminating());
        let starting = starting.into_iter().filter(|object| !object.has_annotation(DISABLE_ASSOCIATED_WAIT));
        let starting = starting.sorted_by_key(|object| object.pod().is_none()).take(EXAMINED).collect_vec();
        let (held, rollouts, services, webhooks) = tokio::join!(
            self.deletions(&leaving),
            self.rollouts(&starting),
            self.dead_api_services(&leaving),
            self.dead_webhooks(&leaving),
        );
        let needs_controller = leaving.iter().any(|object| blockers::foreign_finalizers(object).next().is_some());
        let idle = members.iter().filter(|member| needs_controller && blockers::is_scaled_to_zero(member));
        let idle = idle.map(|member| {
            format!("{member} is scaled to 0, so it clears no finalizers; {WAKE_CONTROLLERS} scales it up")
        });
        Diagnosis {
            findings: held.into_iter().chain(rollouts).filter(|finding| !finding.reasons.is_empty()).collect(),
            suspects: idle.chain(services).chain(webhooks).collect(),
        }
    }

    /// The first Service behind a webhook configuration that leads nowhere, as `namespace/name`.
    pub(super) async fn dead_backend(&self, configuration: &Object) -> Option<String> {
        let check = async |(namespace, name): (&str, &str)| {
            (self.is_dead(namespace, name).await == Some(true)).then(|| format!("{namespace}/{name}"))
        };
        join_all(backends(configuration).map(check).collect_vec()).await.into_iter().flatten().next()
    }

    /// Whether the Service leads nowhere. `None` if that cannot be checked.
    async fn is_dead(&self, namespace: &str, name: &str) -> Option<bool> {
        let (cluster, id) = (&self.store.cluster, ObjectId::new(kinds::SERVICE, namespace, name));
        let slices = Query::new(self.catalog.preferred(&kinds::ENDPOINT_SLICE.into())?, namespace, Detail::Full);
        let slices = slices.labelled(&Selector::equal("kubernetes.io/service-name", name));
        let (service, slices) =
            tokio::join!(cluster.get(self.catalog.preferred(&id.kind)?, &id), cluster.list(&slices));
        let (Some(service), slices) = (service.ok()?, slices.ok()) else { return Some(true) };
        let mut endpoints = slices.as_ref()?.objects.iter().flat_map(|slice| items(&slice.value()["endpoints"]));
        Some(service.spec()["type"] != "ExternalName" && endpoints.all(|one| one["conditions"]["ready"] == false))
    }

    async fn deletions(&self, leaving: &[&Object]) -> Vec<Finding> {
        let in_use = leaving.iter().filter(|object| object.finalizers().contains(&"kubernetes.io/pvc-protection"));
        let namespaces = in_use.map(|claim| claim.namespace()).unique();
        let lists = namespaces.take(EXAMINED).map(|namespace| self.list(kinds::POD, namespace, |query| query));
        let pods = join_all(lists.collect_vec()).await.concat();
        let finding = |object: &&Object| {
            let users = pods.iter().filter(|pod| object.is(kinds::PVC) && is_held_by(object, pod));
            let users = users.take(PODS_NAMED).map(|pod| format!("in use by {pod}"));
            Finding {
                object: (*object).clone(),
                reasons: blockers::holding_back(object).into_iter().chain(users).collect(),
            }
        };
        leaving.iter().map(finding).collect()
    }

    async fn dead_api_services(&self, leaving: &[&Object]) -> Vec<String> {
        if !leaving.iter().any(|object| object.is(kinds::NAMESPACE) || object.kind().is_custom()) {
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
                && let Some(service) = self.dead_backend(configuration).await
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
