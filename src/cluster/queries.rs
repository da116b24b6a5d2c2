//! Questions to the server that are more than a list: who am I, may I, does this Service answer, what did a Pod say.

use futures::{Stream, StreamExt};
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Cluster;
use super::request::{Call, path};

use crate::object::{ApiError, Object, ObjectId, Resource, kinds};
use crate::plan::Caller;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LogPart {
    SoFar,
    Followed,
    /// Of the run before the last restart.
    Previous,
}

impl Cluster {
    /// Nobody, if the server does not say.
    pub(crate) async fn caller(&self) -> Caller {
        let review = self.review("authentication.k8s.io", "SelfSubjectReview", Value::Null).await.unwrap_or_default();
        Caller::deserialize(&review["status"]["userInfo"]).unwrap_or_default()
    }

    pub(crate) async fn is_allowed(&self, verb: &str, resource: &Resource, id: &ObjectId) -> Result<bool, ApiError> {
        let attributes = json!({"verb": verb, "group": resource.kind.group, "resource": resource.plural, "namespace": id.namespace, "name": id.name});
        let review = self
            .review("authorization.k8s.io", "SelfSubjectAccessReview", json!({"resourceAttributes": attributes}))
            .await?;
        Ok(review["status"]["allowed"] == true)
    }

    async fn review(&self, group: &str, kind: &str, spec: Value) -> Result<Value, ApiError> {
        let mut body = json!({"apiVersion": format!("{group}/v1"), "kind": kind});
        if !spec.is_null() {
            body["spec"] = spec;
        }
        let target = format!("/apis/{group}/v1/{}s", kind.to_lowercase());
        let call = Call::write(Method::POST, target, "application/json", body.to_string());
        self.call(Call { is_read: true, ..call }).await?.decode().await
    }

    /// The columns that `kubectl get` shows. Unlike the CRD, they are open to whoever may list the kind.
    pub(crate) async fn columns(&self, resource: &Resource, namespace: &str) -> Value {
        let target = path(resource, namespace, &[], &[("limit", "1"), ("includeObject", "None")]);
        let call =
            Call { accept: "application/json;as=Table;g=meta.k8s.io;v=v1", is_optional: true, ..Call::get(target) };
        let table = async { self.call(call).await?.decode::<Value>().await };
        table.await.map_or_default(|table| table["columnDefinitions"].clone())
    }

    /// The lines of a container's log, from the last `tail` of them on.
    pub(crate) async fn log(
        &self,
        pod: &Object,
        container: &str,
        tail: Option<u64>,
        part: LogPart,
    ) -> Result<impl Stream<Item = String> + Unpin + use<>, ApiError> {
        let tail = tail.map_or_default(|lines| lines.to_string());
        let switch = |wanted| if part == wanted { "true" } else { "" };
        let parameters = [
            ("container", container),
            ("tailLines", &tail),
            ("follow", switch(LogPart::Followed)),
            ("previous", switch(LogPart::Previous)),
        ];
        let target = path(&Resource::core(kinds::POD, "pods"), pod.namespace(), &[pod.name(), "log"], &parameters);
        let lines = self.lines(&Call { accept: "*/*", ..Call::get(target) }, self.0.traffic.stream_lane()).await?;
        Ok(lines.map(|line| String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).to_owned()))
    }
}
