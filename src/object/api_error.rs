//! A request that failed, as data that the planner can judge.

use std::time::Duration;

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

/// A cause that the server gives only in words. `cluster::reasons` reads them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    DeniedByWebhook,
    DeniedByPolicy,
    /// The admission webhook of this name did not answer.
    WebhookDown(String),
    ServiceAccount,
    PriorityClass,
    RuntimeClass,
    LimitRange,
    PodSecurity,
    Quota,
    QuotaExceeded,
    /// A controller has yet to count a new quota.
    QuotaPending,
    /// A controller may have yet to create a new namespace's ServiceAccount.
    ServiceAccountPending,
    NamespaceMissing,
    NamespaceTerminating,
    CrdTerminating,
    /// A role or binding would grant rights that the caller lacks.
    Escalation,
    /// The name now belongs to an object of another UID.
    UidChanged,
    /// The server names the fields that it objects to.
    InvalidFields,
    /// A field may not be changed, whatever its new value.
    Immutable,
    /// The only complaint is a port or address that some Service has.
    AlreadyAllocated,
    /// The server cannot apply or patch the object, and may well take a plain create or update.
    NeedsPlainWrite,
    UnknownField,
    /// The managers of the live object's fields name a version that is gone.
    StaleManagers,
    /// The paths of the fields that the server objects to.
    Fields(Vec<String>),
    /// The server, or one of its webhooks, has no dry run.
    NoDryRun,
    /// The server turned the request away before it read it.
    Unread,
    /// It looks like an outage, and will not end by itself.
    Permanent,
}

/// A request that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The sort of failure.
    pub kind: ApiErrorKind,
    /// What the server said, without Secret values.
    pub message: String,
    pub(crate) reasons: Box<[Reason]>,
    /// The plural of the kind that was not found.
    pub(crate) missing: Box<str>,
    /// What the message says without quoting anything, where that is not all of it.
    pub(crate) own_words: Option<Box<str>>,
    pub(crate) retry_after: Option<Duration>,
    /// The reply has the header that an API server puts on all of its own.
    pub(crate) is_audited: bool,
}

impl ApiError {
    pub(crate) fn new(kind: ApiErrorKind, message: impl Into<String>) -> Self {
        let (message, missing) = (message.into(), Box::default());
        Self { kind, message, missing, reasons: Box::default(), own_words: None, retry_after: None, is_audited: false }
    }

    pub(crate) fn is(&self, kind: ApiErrorKind) -> bool {
        self.kind == kind
    }

    pub(crate) fn has(&self, reason: Reason) -> bool {
        self.reasons.contains(&reason)
    }

    /// Whether the same request may succeed later with nobody's help.
    pub(crate) fn is_transient(&self) -> bool {
        use ApiErrorKind::{Denied, Throttled, Unavailable, Unreachable, WebhookDown};
        match self.kind {
            Throttled | WebhookDown => true,
            Unavailable | Unreachable => !self.has(Reason::Permanent),
            Denied => self.has(Reason::QuotaPending) || self.has(Reason::ServiceAccountPending),
            _ => false,
        }
    }

    /// Whether the 404 is for the kind or its version, and so says nothing about the object.
    pub(crate) fn is_unserved(&self) -> bool {
        self.is(ApiErrorKind::NotFound) && self.missing.is_empty()
    }

    /// Whether a guarded write failed because its object is no longer as it was seen.
    pub(crate) fn is_stale(&self) -> bool {
        matches!(self.kind, ApiErrorKind::Conflict | ApiErrorKind::NotFound) || self.has(Reason::UidChanged)
    }

    /// Whether no other request would fare better.
    pub(crate) fn is_connection_error(&self) -> bool {
        matches!(self.kind, ApiErrorKind::Unauthorized | ApiErrorKind::LoginFailed | ApiErrorKind::Unreachable)
    }

    pub(crate) fn is_access_error(&self) -> bool {
        matches!(self.kind, ApiErrorKind::Forbidden | ApiErrorKind::Unauthorized)
    }

    /// Whether the object is invalid in itself, whatever else is in the cluster.
    pub(crate) fn is_schema_error(&self) -> bool {
        self.is(ApiErrorKind::Invalid) && !self.has(Reason::AlreadyAllocated)
    }

    pub(crate) fn invalid_fields(&self) -> &[String] {
        self.reasons
            .iter()
            .find_map(|reason| if let Reason::Fields(paths) = reason { Some(&paths[..]) } else { None })
            .unwrap_or_default()
    }

    /// The name of the webhook that did not answer.
    pub(crate) fn dead_webhook(&self) -> Option<&str> {
        self.reasons.iter().find_map(|reason| if let Reason::WebhookDown(name) = reason { Some(&**name) } else { None })
    }
}
