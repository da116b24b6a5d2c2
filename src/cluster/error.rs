//! What can go wrong between appctl and the API server.

use itertools::Itertools;
use serde_json::Value;

use crate::diff::redact;
use crate::object::json::{items, text};
use crate::object::{Object, Resource};

/// The kubeconfig or its credentials cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{doing}: {cause}")]
pub struct ConnectError {
    doing: String,
    cause: String,
}

impl ConnectError {
    pub(super) fn new(doing: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { doing: doing.into(), cause: cause.into() }
    }
}

/// An error with its causes, each said once.
pub(super) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).fold(
        String::new(),
        |said, next| {
            if said.contains(&next) {
                said
            } else if said.is_empty() {
                next
            } else {
                format!("{said}: {next}")
            }
        },
    )
}

/// The sort of an [`ApiError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ApiErrorKind {
    /// No such object or kind.
    NotFound,
    /// It exists already, or has changed since it was read.
    Conflict,
    /// The object breaks its schema or validation.
    Invalid,
    /// The caller lacks the right.
    Forbidden,
    /// The credentials were not accepted.
    Unauthorized,
    /// The credentials expired, and could not be renewed.
    LoginFailed,
    /// Admission control said no: a webhook, a policy or a quota.
    Denied,
    /// An admission webhook did not answer.
    WebhookDown,
    /// The server asks for fewer requests.
    Throttled,
    /// The server, or an API behind it, failed.
    Unavailable,
    /// No reply came.
    Unreachable,
}

/// A request that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The sort of failure.
    pub kind: ApiErrorKind,
    /// What the server said, without Secret values.
    pub message: String,
    /// The complaints about single fields, each as `reason message`.
    pub(crate) field_causes: Vec<String>,
    /// The plural of the kind that was not found.
    pub(crate) missing: String,
    pub(crate) retry_after: Option<std::time::Duration>,
    /// The reply has the header that an API server puts on all of its own.
    pub(super) is_audited: bool,
}

impl ApiError {
    pub(crate) fn new(kind: ApiErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            field_causes: Vec::new(),
            missing: String::new(),
            retry_after: None,
            is_audited: false,
        }
    }

    /// It leaves out the parser's message, which may quote a value.
    pub(super) fn garbled() -> Self {
        Self::new(ApiErrorKind::Unavailable, "the reply is not what a Kubernetes API server sends")
    }

    pub(super) fn from_reply(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match status["message"].as_str() {
            Some(message) if code == 401 => {
                format!("{message}: the cluster does not accept the kubeconfig's credentials; log in again")
            }
            Some(message) => message.to_owned(),
            None => format!("HTTP {code}: {}", String::from_utf8_lossy(body).trim().chars().take(200).join("")),
        };
        let says = |words: &str| message.contains(words);
        // The server's status codes do not tell these cases apart; only its sentences do.
        let kind = match code {
            _ if says("failed calling webhook") => ApiErrorKind::WebhookDown,
            _ if says("denied the request") || says("denied request") => ApiErrorKind::Denied,
            _ if says("failed to create typed patch object") || says("request is too large") => ApiErrorKind::Invalid,
            _ if says("failed to convert new object") && !says("webhook") => ApiErrorKind::Invalid,
            401 => ApiErrorKind::Unauthorized,
            403 if says("forbidden: User ") || says("attempting to grant RBAC") || status.is_null() => {
                ApiErrorKind::Forbidden
            }
            403 => ApiErrorKind::Denied,
            404 => ApiErrorKind::NotFound,
            409 => ApiErrorKind::Conflict,
            429 => ApiErrorKind::Throttled,
            408 | 410 | 500.. => ApiErrorKind::Unavailable,
            _ => ApiErrorKind::Invalid,
        };
        let causes = items(&status["details"]["causes"]).iter().filter(|cause| !text(&cause["field"]).is_empty());
        Self {
            field_causes: causes
                .map(|cause| format!("{} {}", text(&cause["reason"]), text(&cause["message"])))
                .collect(),
            missing: text(&status["details"]["kind"]).to_owned(),
            ..Self::new(kind, message)
        }
    }

    pub(crate) fn is(&self, kind: ApiErrorKind) -> bool {
        self.kind == kind
    }

    /// Whether the same request may succeed later with nobody's help.
    pub(crate) fn is_passing(&self) -> bool {
        use ApiErrorKind::{Denied, Throttled, Unavailable, Unreachable, WebhookDown};
        // A controller has yet to fill a new namespace or count a new quota.
        let is_warming_up = ["error looking up service account", "status unknown for quota"]
            .iter()
            .any(|words| self.message.contains(words));
        matches!(self.kind, Throttled | Unavailable | Unreachable | WebhookDown) || (self.is(Denied) && is_warming_up)
    }

    /// Whether the 404 is for the kind or its version, and so says nothing about the object.
    pub(crate) fn is_unserved(&self) -> bool {
        self.is(ApiErrorKind::NotFound) && self.missing.is_empty()
    }

    /// Turns a 404 into `Ok` if it shows that there is no such object: it names the resource, or it is the API server's
    /// own word on a kind that can itself be gone. A gateway without a route knows nothing about what exists.
    pub(super) fn into_absence(self, resource: &Resource) -> Result<(), Self> {
        if !self.is(ApiErrorKind::NotFound) {
            Err(self)
        } else if self.missing == resource.plural || (self.is_audited && resource.kind.is_custom()) {
            Ok(())
        } else {
            let message = format!(
                "{self}, which says nothing about {}: check the kubeconfig's server, and any gateway",
                resource.plural
            );
            Err(Self::new(ApiErrorKind::Unavailable, message))
        }
    }

    /// Whether no other request would fare better.
    pub(crate) fn is_about_the_connection(&self) -> bool {
        matches!(self.kind, ApiErrorKind::Unauthorized | ApiErrorKind::LoginFailed | ApiErrorKind::Unreachable)
    }

    pub(crate) fn is_lack_of_access(&self) -> bool {
        matches!(self.kind, ApiErrorKind::Forbidden | ApiErrorKind::Unauthorized)
    }

    /// Whether the server objects to changing a field, as opposed to its value.
    pub(crate) fn is_about_immutability(&self) -> bool {
        const SIGNS: &[&str] = &["immutable", "updates to ", "may not change", "may not be changed", "cannot change"];
        self.is(ApiErrorKind::Invalid)
            && self.field_causes.iter().any(|cause| SIGNS.iter().any(|sign| cause.contains(sign)))
    }

    /// Whether the only complaint is a port or address that some Service has.
    pub(crate) fn is_about_allocation(&self) -> bool {
        !self.field_causes.is_empty() && self.field_causes.iter().all(|cause| cause.contains("already allocated"))
    }

    pub(crate) fn is_about_schema(&self) -> bool {
        self.is(ApiErrorKind::Invalid) && !self.is_about_allocation()
    }

    /// The name of the webhook that did not answer.
    pub(crate) fn dead_webhook(&self) -> Option<&str> {
        self.message.split_once("failed calling webhook \"")?.1.split('"').next()
    }

    /// Removes the object's secret values from the message.
    pub(crate) fn about(mut self, object: &Object) -> Self {
        self.message = redact(&self.message, object);
        self.field_causes.iter_mut().for_each(|cause| *cause = redact(cause, object));
        self
    }
}
