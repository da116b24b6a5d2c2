//! Changing objects. Every write is guarded, so that it never lands on an object other than the one meant.

use http::Method;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Cluster;
use super::reasons::warning_about;
use super::request::{Call, Reply, path};
use crate::object::escape::escape_controls;
use crate::object::json::{entries, put, to_text};
use crate::object::{ApiError, Decoded, Object, Resource, keys, kinds};
use crate::rules::Validation;

/// An apply refuses unknown fields in any case. Field validation would only parse the body again, for repeated keys.
const APPLY_PARAMETERS: [(&str, &str); 2] = [("force", "true"), ("fieldValidation", "Ignore")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Real,
    /// A real write that does not queue behind others.
    Urgent,
    DryRun,
}

/// What the server must find for a write to go ahead.
#[derive(Clone, Copy)]
pub(crate) enum Guard<'a> {
    /// Anything of that name, for names that only appctl uses.
    None,
    Absent,
    /// This object, in any state.
    Same(&'a Object),
    /// This object, in this state.
    Unchanged(&'a Object),
}

impl<'a> Guard<'a> {
    pub(super) fn preconditions(self) -> Vec<(&'static str, &'a str)> {
        let (live, fields): (_, &[&'static str]) = match self {
            Self::None => return Vec::new(),
            // No live object has this version, and Kubernetes' own storage ignores it when it creates one.
            Self::Absent => return vec![("resourceVersion", "1")],
            Self::Same(live) => (live, &["uid"]),
            Self::Unchanged(live) => (live, &["uid", "resourceVersion"]),
        };
        // Not every aggregated API gives its objects both.
        fields.iter().filter_map(|field| Some((*field, live.metadata()[field].as_str()?))).collect()
    }
}

pub(crate) enum DeleteResponse {
    Gone,
    /// The object as it is while something holds it back.
    Pending(Object),
}

impl Cluster {
    /// Server-side apply, taking over any declared field that another manager owns.
    pub(super) async fn apply(
        &self,
        resource: &Resource,
        object: &Object,
        guard: Guard<'_>,
        mode: Mode,
    ) -> Result<Reply, ApiError> {
        let mut metadata = object.metadata().clone();
        guard.preconditions().into_iter().for_each(|(field, value)| put(&mut metadata, &[field], value));
        // The server reads an apply as YAML, which folds or refuses some characters unless they are escaped.
        let body = escape_controls(serde_json::to_string(&WithMetadata(object.value(), &metadata)).unwrap_or_default());
        let target =
            path(resource, object.namespace(), &[object.name()], &[&parameters(mode)[..], &APPLY_PARAMETERS].concat());
        self.write(Call::write(Method::PATCH, target, "application/apply-patch+yaml", body), object, mode).await
    }

    /// A POST or a PUT of the whole object.
    pub(super) async fn send_whole(
        &self,
        method: Method,
        resource: &Resource,
        object: &Object,
        (manager, validation): (&str, Validation),
        mode: Mode,
    ) -> Result<Reply, ApiError> {
        let name: &[&str] = if method == Method::PUT { &[object.name()] } else { &[] };
        let parameters = [("fieldManager", manager), parameters(mode)[1], field_validation(validation)];
        let target = path(resource, object.namespace(), name, &parameters);
        self.write(Call::write(method, target, "application/json", to_text(object.value())), object, mode).await
    }

    pub(super) async fn merge_patch(
        &self,
        resource: &Resource,
        live: &Object,
        mut patch: Value,
        guard: Guard<'_>,
        mode: Mode,
    ) -> Result<Reply, ApiError> {
        guard.preconditions().into_iter().for_each(|(field, value)| put(&mut patch, &["metadata", field], value));
        let target = path(resource, live.namespace(), &[live.name()], &parameters(mode));
        self.write(Call::write(Method::PATCH, target, "application/merge-patch+json", patch.to_string()), live, mode)
            .await
    }

    /// What the server would make of `live` if it were changed into `wanted`.
    pub(super) async fn preview_update(
        &self,
        resource: &Resource,
        live: &Object,
        wanted: &Object,
        validation: Validation,
    ) -> Result<Reply, ApiError> {
        let patch = json!(json_patch::diff(live.value(), wanted.value())).to_string();
        let strict = [&parameters(Mode::DryRun)[..], &[field_validation(validation)]].concat();
        let target = path(resource, live.namespace(), &[live.name()], &strict);
        let call = Call::write(Method::PATCH, target, "application/json-patch+json", patch);
        self.write(call, wanted, Mode::DryRun).await
    }

    /// Deletes in the background, so that dependents follow. An object that is not found is gone.
    pub(crate) async fn delete(
        &self,
        resource: &Resource,
        live: &Object,
        guard: Guard<'_>,
    ) -> Result<DeleteResponse, ApiError> {
        let preconditions: Value = guard.preconditions().into_iter().collect();
        let options = json!({"propagationPolicy": "Background", "preconditions": preconditions});
        let target = path(resource, live.namespace(), &[live.name()], &[]);
        let call = Call::write(Method::DELETE, target, "application/json", options.to_string());
        let answer = match self.write(call, live, Mode::Real).await {
            Ok(reply) => reply.decode::<Decoded>().await?.into_object().into_live(),
            Err(error) if error.is_unserved() => return Err(error),
            Err(error) => return error.into_absence(resource).map(|()| DeleteResponse::Gone),
        };
        if answer.is_terminating() {
            Ok(DeleteResponse::Pending(answer))
        } else if answer.name() == live.name() || answer.status() == "Success" {
            Ok(DeleteResponse::Gone)
        } else {
            Err(ApiError::garbled())
        }
    }

    async fn write(&self, call: Call, subject: &Object, mode: Mode) -> Result<Reply, ApiError> {
        let call = Call { is_read: mode == Mode::DryRun, is_urgent: mode == Mode::Urgent, ..call };
        let reply = self.call(call).await;
        let is_secret = subject.is(kinds::SECRET) && !self.0.options.reveal_secrets;
        let reply = reply.map_err(|error| if is_secret { error.about_secret() } else { error })?;
        Ok(Reply {
            warnings: reply.warnings.iter().map(|warning| warning_about(warning, subject, is_secret)).collect(),
            ..reply
        })
    }
}

fn field_validation(validation: Validation) -> (&'static str, &'static str) {
    let value = match validation {
        Validation::Strict => "Strict",
        Validation::Warn => "Warn",
        Validation::Ignore => "Ignore",
    };
    ("fieldValidation", value)
}

fn parameters(mode: Mode) -> [(&'static str, &'static str); 2] {
    [("fieldManager", keys::FIELD_MANAGER), ("dryRun", if mode == Mode::DryRun { "All" } else { "" })]
}

/// An object with other metadata, which saves copying the rest of it.
struct WithMetadata<'a>(&'a Value, &'a Value);

impl Serialize for WithMetadata<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_map(entries(self.0).map(|(key, value)| (key, if key == "metadata" { self.1 } else { value })))
    }
}
