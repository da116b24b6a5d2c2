//! Why objects are not ready: what their Pods say, the Events about them, and the last words of a container that crashed.

use futures::StreamExt;
use futures::future::{OptionFuture, join_all};
use itertools::Itertools;

use super::Observer;
use crate::cluster::{Detail, LogPart, Query};
use crate::error::Finding;
use crate::object::escape::one_line;
use crate::object::json::{items, text};
use crate::object::kinds::{self, Kind};
use crate::object::{Object, Selector};
use crate::status::blockers;

pub(super) const PODS_NAMED: usize = 3;
const LOG_LINES: u64 = 5;
/// A line of a log or of an Event is cut to this many characters.
const LINE_LENGTH: usize = 400;

impl Observer {
    pub(super) async fn rollouts(&self, objects: &[&Object]) -> Vec<Finding> {
        // The Events of a cluster-scoped object are in `default`.
        let live = objects.iter().filter(|object| !object.uid().is_empty());
        let namespaces =
            live.map(|object| Some(object.namespace()).filter(|name| !name.is_empty()).unwrap_or("default")).unique();
        let lists = namespaces
            .map(|namespace| self.list(("", "Event"), namespace, |query| query.with_field("type", "Warning")));
        let warnings = &Warnings(join_all(lists.collect_vec()).await.concat());
        let finding = async |object: &&Object| Finding {
            object: (*object).clone(),
            reasons: self.rollout(object, warnings).await,
        };
        join_all(objects.iter().map(finding).collect_vec()).await
    }

    async fn rollout(&self, object: &Object, warnings: &Warnings) -> Vec<String> {
        let selector = Selector::of_workload(&object.spec()["selector"]).filter(|_| object.is_any(kinds::WORKLOADS));
        let selected = |kind| {
            let list = selector
                .as_ref()
                .map(|selector| self.list(kind, object.namespace(), move |query| query.labelled(selector)));
            async { OptionFuture::from(list).await.unwrap_or_default() }
        };
        let pods = if object.is(kinds::POD) { vec![object.clone()] } else { selected(kinds::POD).await };
        let is_troubled = |pod: &&Object| {
            !pod.is_terminating() && pod.condition("Ready", "True").is_none() && pod.status()["phase"] != "Succeeded"
        };
        let troubled = pods.iter().filter(is_troubled).sorted_by_key(|pod| pod.created()).rev();
        let explained =
            troubled.filter_map(|pod| Some((pod, trouble_of(pod, warnings)?))).take(PODS_NAMED).collect_vec();
        let mut reasons = explained.iter().map(|(pod, trouble)| format!("{pod}: {trouble}")).collect_vec();
        if let Some((pod, (container, part))) =
            explained.iter().find_map(|(pod, _)| Some((pod, crashed_container(pod)?)))
        {
            let lines = OptionFuture::from(
                self.store
                    .cluster
                    .log(pod, container, Some(LOG_LINES), part)
                    .await
                    .ok()
                    .map(StreamExt::collect::<Vec<_>>),
            );
            reasons.extend(
                lines.await.iter().flatten().map(|line| format!("{} > {container} | {}", pod.name(), shortened(line))),
            );
        }
        // A Pod that admission refuses never exists, so only an Event about its maker tells.
        if reasons.is_empty() {
            let sets = if object.is(kinds::DEPLOYMENT) { selected(kinds::REPLICA_SET).await } else { Vec::new() };
            let makers = sets.iter().filter(|set| set.status()["replicas"] != set.spec()["replicas"]).chain([object]);
            reasons.extend(makers.filter_map(|maker| warnings.latest(|subject| subject["uid"] == maker.uid())));
        }
        reasons
    }

    pub(super) async fn list(&self, kind: Kind, namespace: &str, narrow: impl FnOnce(Query) -> Query) -> Vec<Object> {
        let Some(resource) = self.catalog.preferred(&kind.into()) else { return Vec::new() };
        let query = narrow(Query::new(resource, namespace, Detail::Full));
        self.store.cluster.list(&query).await.unwrap_or_default().objects
    }
}

/// Events of the type Warning.
struct Warnings(Vec<Object>);

impl Warnings {
    fn latest(&self, is_subject: impl Fn(&serde_json::Value) -> bool) -> Option<String> {
        let about = self.0.iter().map(Object::value).filter(|event| is_subject(&event["involvedObject"]));
        let time = |event: &&serde_json::Value| {
            [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]]
                .map(text)
                .into_iter()
                .max()
                .map(str::to_owned)
        };
        about
            .max_by_key(time)
            .map(|event| format!("event {}: {}", one_line(text(&event["reason"])), shortened(text(&event["message"]))))
    }
}

/// A Pod's status names an image that cannot be pulled, or a crash. Only Events name a probe or a mount that fails.
fn trouble_of(pod: &Object, warnings: &Warnings) -> Option<String> {
    let claims =
        items(&pod.spec()["volumes"]).iter().map(|volume| &volume["persistentVolumeClaim"]["claimName"]).collect_vec();
    let is_unbound_claim = |subject: &serde_json::Value| {
        pod.spec()["nodeName"].is_null()
            && subject["kind"] == "PersistentVolumeClaim"
            && subject["namespace"] == pod.namespace()
            && claims.contains(&&subject["name"])
    };
    let status = blockers::pod_trouble(pod);
    let is_telling = status.as_ref().is_some_and(|status| {
        !["ContainerCreating", "PodInitializing", "exit code 137", "exit code 143"]
            .iter()
            .any(|vague| status.ends_with(vague))
    });
    let own = warnings.latest(|subject| !is_telling && subject["uid"] == pod.uid());
    Some([status, own, warnings.latest(is_unbound_claim)].into_iter().flatten().join("; "))
        .filter(|trouble| !trouble.is_empty())
}

fn crashed_container(pod: &Object) -> Option<(&str, LogPart)> {
    let has_failed = |state: &serde_json::Value| state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
    blockers::containers(pod).filter(|container| container["ready"] != true).find_map(|container| {
        let part = if container["state"]["running"].is_object() { LogPart::Previous } else { LogPart::SoFar };
        (has_failed(&container["state"]) || has_failed(&container["lastState"]))
            .then(|| (text(&container["name"]), part))
    })
}

fn shortened(line: &str) -> String {
    one_line(&line.trim().replace('\n', " ")).chars().take(LINE_LENGTH).collect()
}
