//! Why objects are not ready: what their Pods say, the Events about them, and the last words of a container that crashed.

use std::cmp::Reverse;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use futures::future::{OptionFuture, join_all, try_join_all};
use itertools::Itertools;

use super::Observer;
use crate::cluster::{Detail, LogPart, Query};
use crate::error::Finding;
use crate::object::escape::one_line;
use crate::object::json::{entries, items, text};
use crate::object::kinds::{self, Kind};
use crate::object::{Object, Resource, Selector};
use crate::plan::secrets_of;
use crate::status::blockers;

pub(super) const PODS_NAMED: usize = 3;
const LOG_LINES: u64 = 5;
/// A line of a log or of an Event is cut to this many characters.
const LINE_LENGTH: usize = 600;
/// A harmless warning that keeps coming back must not hide the one that tells.
const REASONS_SHOWN: usize = 3;
/// To strike out a shorter value would tell it by the gaps that it leaves.
const SHORTEST_MASKED: usize = 4;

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
        let secrets = self.secret_values(explained.iter().map(|(pod, _)| *pod)).await;
        let shown = |line: &str| -> String {
            let masked =
                secrets.iter().flatten().fold(line.to_owned(), |line, value| line.replace(value, "(value not shown)"));
            masked.chars().take(LINE_LENGTH).collect()
        };
        let mut reasons = explained.iter().map(|(pod, trouble)| format!("{pod}: {}", shown(trouble))).collect_vec();
        if let Some((pod, (container, part))) =
            explained.iter().filter(|_| secrets.is_some()).find_map(|(pod, _)| Some((pod, crashed_container(pod)?)))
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
                lines
                    .await
                    .iter()
                    .flatten()
                    .map(|line| format!("{} > {container} | {}", pod.name(), shown(&on_one_line(line)))),
            );
        }
        // A Pod that admission refuses never exists, so only an Event about its maker tells.
        if reasons.is_empty() {
            let sets = if object.is(kinds::DEPLOYMENT) { selected(kinds::REPLICA_SET).await } else { Vec::new() };
            let makers = sets.iter().filter(|set| set.status()["replicas"] != set.spec()["replicas"]).chain([object]);
            reasons.extend(makers.filter_map(|maker| warnings.latest(|subject, _| subject["uid"] == maker.uid())));
        }
        reasons
    }

    /// Each line of each value that these Pods get from a Secret, longest first. `None` if one cannot be read, and so
    /// could not be told in a log.
    async fn secret_values(&self, pods: impl Iterator<Item = &Object>) -> Option<Vec<String>> {
        let (ids, resource) =
            (pods.flat_map(secrets_of).unique().collect_vec(), Resource::core(kinds::SECRET, "secrets"));
        let secrets = try_join_all(ids.iter().map(|id| self.store.cluster.get(&resource, id))).await.ok()?;
        let encoded =
            secrets.iter().flatten().flat_map(|secret| entries(&secret.value()["data"])).map(|(_, value)| text(value));
        let forms = encoded.flat_map(|encoded| {
            let plain = BASE64_STANDARD.decode(encoded).unwrap_or_default();
            String::from_utf8_lossy(&plain).lines().chain([encoded]).map(on_one_line).collect_vec()
        });
        Some(forms.filter(|form| form.len() >= SHORTEST_MASKED).sorted_by_key(|form| Reverse(form.len())).collect())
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
    /// The latest of each reason.
    fn latest(&self, is_subject: impl Fn(&serde_json::Value, &str) -> bool) -> Option<String> {
        let about = self
            .0
            .iter()
            .map(Object::value)
            .filter(|event| is_subject(&event["involvedObject"], text(&event["reason"])));
        let time = |event: &&serde_json::Value| {
            [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]]
                .map(text)
                .into_iter()
                .max()
                .map(str::to_owned)
        };
        let newest = about.sorted_by_key(time).rev().unique_by(|event| text(&event["reason"])).take(REASONS_SHOWN);
        let describe = |event: &serde_json::Value| {
            format!("event {}: {}", one_line(text(&event["reason"])), on_one_line(text(&event["message"])))
        };
        Some(newest.map(describe).sorted().join("; ")).filter(|events| !events.is_empty())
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
    let own = warnings.latest(|subject, reason| (!is_telling || reason == "Unhealthy") && subject["uid"] == pod.uid());
    Some([status, own, warnings.latest(|subject, _| is_unbound_claim(subject))].into_iter().flatten().join("; "))
        .filter(|trouble| !trouble.is_empty())
}

fn crashed_container(pod: &Object) -> Option<(&str, LogPart)> {
    let has_failed = |state: &serde_json::Value| state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
    blockers::containers(pod).filter(|container| container["ready"] != true).find_map(|container| {
        let part = if container["state"]["running"].is_object() { LogPart::Previous } else { LogPart::SoFar };
        (has_failed(&container["state"]) || container["lastState"]["terminated"].is_object())
            .then(|| (text(&container["name"]), part))
    })
}

fn on_one_line(line: &str) -> String {
    one_line(&line.trim().replace('\n', " ")).into_owned()
}
