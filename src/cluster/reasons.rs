//! The one place that reads the server's wording. Its status codes leave out much that only its sentences tell.

use itertools::Itertools;
use serde_json::Value;

use crate::object::escape::one_line;
use crate::object::json::{items, text};
use crate::object::{ApiError, ApiErrorKind, Object, Reason, Resource};
use crate::setting::UNMASKED;

const WORDS: &[(&str, Reason)] = &[
    ("denied the request", Reason::DeniedByWebhook),
    ("denied request", Reason::DeniedByPolicy),
    ("service account", Reason::ServiceAccount),
    ("error looking up service account", Reason::ServiceAccountPending),
    ("PriorityClass", Reason::PriorityClass),
    ("RuntimeClass", Reason::RuntimeClass),
    (" per ", Reason::LimitRange),
    ("PodSecurity", Reason::PodSecurity),
    ("quota", Reason::Quota),
    ("exceeded quota", Reason::QuotaExceeded),
    ("status unknown for quota", Reason::QuotaPending),
    ("being terminated", Reason::NamespaceTerminating),
    ("definition is terminating", Reason::CrdTerminating),
    ("attempting to grant RBAC", Reason::Escalation),
    ("cannot patch resource", Reason::NeedsPlainWrite),
    // An apply is stricter than a create: about keys that repeat or are missing in a list, and about unknown fields.
    (UNTYPED, Reason::NeedsPlainWrite),
    // A map that an apply empties becomes null.
    ("Invalid value: \"null\"", Reason::NeedsPlainWrite),
    ("field not declared in schema", Reason::UnknownField),
    ("unknown field", Reason::UnknownField),
    ("invalid group/version", Reason::StaleManagers),
    ("no corresponding type for", Reason::StaleManagers),
    ("failed to create manager for existing fields", Reason::StaleManagers),
];
/// The server answers 500 for these, although no later try would differ.
const CANNOT_APPLY: &[&str] = &[
    "failed to create typed live object",
    "failed to create manager for existing fields",
    "request to convert CR to an invalid group/version",
    "no corresponding type for",
];
const IMMUTABLE: &[&str] = &["immutable", "updates to ", "may not change", "may not be changed", "cannot change"];
const UNTYPED: &str = "failed to create typed patch object";

impl ApiError {
    pub(crate) fn from_reply(code: u16, body: &[u8]) -> Self {
        let status: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match status["message"].as_str() {
            Some(message) if code == 401 => {
                format!("{message}: the cluster does not accept the kubeconfig's credentials; log in again")
            }
            Some(message) => message.to_owned(),
            None => format!("HTTP {code}: {}", String::from_utf8_lossy(body).trim().chars().take(200).join("")),
        };
        let says = |words: &str| message.contains(words);
        let kind = match code {
            _ if says("failed calling webhook") => ApiErrorKind::WebhookDown,
            _ if says("denied the request") || says("denied request") => ApiErrorKind::Denied,
            _ if says(UNTYPED) || says("request is too large") => ApiErrorKind::Invalid,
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

        let (missing, is_invalid) = (text(&status["details"]["kind"]), kind == ApiErrorKind::Invalid);
        let fields = items(&status["details"]["causes"]).iter().filter(|cause| !text(&cause["field"]).is_empty());
        let paths = fields.clone().map(|cause| text(&cause["field"]).to_owned()).collect();
        let fields: Vec<&str> = fields.map(|cause| text(&cause["message"])).collect();
        let is_immutable = fields.iter().cartesian_product(IMMUTABLE).any(|(cause, words)| cause.contains(words));
        let is_allocated = !fields.is_empty() && fields.iter().all(|cause| cause.contains("already allocated"));
        let webhook = message.split_once("failed calling webhook \"").and_then(|(_, rest)| rest.split('"').next());
        let lower = message.to_lowercase();
        let minds_version =
            matches!(code, 400 | 422 | 500) && kind != ApiErrorKind::Denied && lower.contains("resourceversion");
        let cannot_apply = minds_version || CANNOT_APPLY.iter().any(|words| says(words));
        let is_unsupported =
            kind != ApiErrorKind::Denied && ["support", "implement", "unknown"].iter().any(|word| lower.contains(word));
        let lacks_dry_run = is_unsupported && fields.is_empty() && lower.replace([' ', '-'], "").contains("dryrun");
        let is_about_patches =
            is_unsupported && !lacks_dry_run && ["apply", "patch"].iter().any(|word| lower.contains(word));
        let reasons = WORDS.iter().map(|(words, reason)| (says(words), reason.clone())).chain([
            (webhook.is_some(), Reason::WebhookDown(webhook.unwrap_or_default().to_owned())),
            (missing == "namespaces", Reason::NamespaceMissing),
            (!fields.is_empty(), Reason::InvalidFields),
            (is_invalid && !fields.is_empty(), Reason::Fields(paths)),
            (is_allocated, Reason::AlreadyAllocated),
            (is_invalid && is_immutable, Reason::Immutable),
            (is_invalid && says("metadata.uid"), Reason::UidChanged),
            (cannot_apply || lacks_dry_run || matches!(code, 501 | 505), Reason::Permanent),
            (
                cannot_apply || matches!(code, 405 | 415 | 501) || (code == 400 && is_about_patches),
                Reason::NeedsPlainWrite,
            ),
            (lacks_dry_run, Reason::NoDryRun),
        ]);
        let reasons = reasons.filter(|(holds, _)| *holds).map(|(_, reason)| reason).collect();
        // The preamble of a schema error only repeats which object it is.
        let cause = message.split_once(UNTYPED).and_then(|(_, rest)| rest.split_once("): "));
        let cause = cause.or(message.split_once("\" is invalid: ").filter(|_| is_immutable));
        let cause = cause.map_or(&*message, |(_, cause)| cause).to_owned();
        let cause = fields
            .iter()
            .fold(cause, |cause, said| cause.replace(said, &without_dump(said)))
            .replace("errors:\n  ", "")
            .replace("\n  ", "; ");
        let cause = cause.lines().map(str::trim).filter(|line| !line.is_empty()).map(one_line).join(" ");
        let own_words = own_words(kind, code, &cause, &status).map(Box::from);
        Self { reasons, missing: missing.into(), own_words, ..Self::new(kind, cause) }
    }

    pub(super) fn unreachable(server: &str, cause: &str) -> Self {
        let reasons = cause.contains("invalid peer certificate").then_some(Reason::Permanent).into_iter().collect();
        Self {
            reasons,
            ..Self::new(ApiErrorKind::Unreachable, format!("cannot reach the cluster at {server}: {cause}"))
        }
    }

    pub(super) fn unsent(server: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let is_unread = |cause: &(dyn std::error::Error + 'static)| {
            let reason =
                cause.downcast_ref::<h2::Error>().and_then(|error| Some((error.reason()?, error.is_go_away())));
            matches!(reason, Some((h2::Reason::NO_ERROR, true) | (h2::Reason::REFUSED_STREAM, _)))
                || cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_canceled)
        };
        let unreachable = Self::unreachable(server, &chain(error));
        match std::iter::successors(Some(error), |error| error.source()).any(is_unread) {
            true => Self { reasons: [Reason::Unread].into(), ..unreachable },
            false => unreachable,
        }
    }

    /// For a request that is not worth a second wait.
    pub(super) fn silent(limit: std::time::Duration) -> Self {
        Self {
            reasons: [Reason::Permanent].into(),
            ..Self::new(ApiErrorKind::Unavailable, format!("it gave no answer in {limit:?}"))
        }
    }

    /// It leaves out the parser's message, which may quote a value.
    pub(super) fn garbled() -> Self {
        Self::new(ApiErrorKind::Unavailable, "the reply is not what a Kubernetes API server sends")
    }

    /// Turns a 404 into `Ok` if it shows that there is no such object: it names the resource, or it is the API server's
    /// own word on a kind that can itself be gone. A gateway without a route knows nothing about what exists.
    pub(super) fn into_absence(self, resource: &Resource) -> Result<(), Self> {
        if !self.is(ApiErrorKind::NotFound) {
            Err(self)
        } else if *self.missing == resource.plural || (self.is_audited && resource.kind.is_custom()) {
            Ok(())
        } else {
            let plural = &resource.plural;
            let message =
                format!("{self}, which says nothing about {plural}: check the kubeconfig's server, and any gateway");
            Err(Self::new(ApiErrorKind::Unavailable, message))
        }
    }

    /// Leaves out of the message all that could quote a Secret.
    pub(super) fn about_secret(self) -> Self {
        let Some(words) = &self.own_words else { return self };
        Self { message: format!("{words} ({})", withheld()), ..self }
    }
}

/// What the server says of a field, less the whole structure or its diff, which can run to pages.
fn without_dump(said: &str) -> String {
    const LONGEST_VALUE: usize = 80;
    let line = said.lines().next().unwrap_or_default();
    let end = ["}: ", "]: ", "\": "].iter().find_map(|end| Some(line.rfind(end)? + end.len()));
    match end.filter(|end| line.starts_with("Invalid value: ") && *end > LONGEST_VALUE + "Invalid value: ".len()) {
        Some(end) => line[end..].to_owned(),
        None => line.to_owned(),
    }
}

fn withheld() -> String {
    format!("the rest may quote the Secret's values, and only {UNMASKED} shows it")
}

/// The part of a message that the server writes itself, from no value of the object. `None` if that is all of it.
///
/// Searching a message for the values would miss the old ones and parts of them, and would give a value away by what is
/// struck out. So this depends on the sort of message alone.
fn own_words(kind: ApiErrorKind, code: u16, message: &str, status: &Value) -> Option<String> {
    let denial = ["denied the request", "denied request"]
        .iter()
        .filter_map(|words| Some(message.find(words)? + words.len()))
        .min();
    let outage =
        message.find("failed calling webhook").and_then(|start| Some(start + message[start..].find("\":")? + 1));
    if let Some(end) = denial.into_iter().chain(outage).min() {
        return Some(message[..end].to_owned());
    }
    let describe = |cause: &Value| match (text(&cause["field"]), text(&cause["message"])) {
        (field, said) if IMMUTABLE.iter().any(|words| said.contains(words)) => format!("{field}: field is immutable"),
        (field, said) => format!("{field}: {}", said.split(':').next().unwrap_or_default()),
    };
    let causes = items(&status["details"]["causes"]).iter().filter(|cause| !text(&cause["field"]).is_empty());
    match (kind, causes.map(describe).join(", ")) {
        _ if message.contains("request is too large") => None,
        (ApiErrorKind::Invalid, causes) if !causes.is_empty() => Some(one_line(&causes).into_owned()),
        (ApiErrorKind::Invalid | ApiErrorKind::Unavailable | ApiErrorKind::WebhookDown, _) => {
            Some(format!("the server answered HTTP {code}"))
        }
        _ => None,
    }
}

/// A warning that came with a write, as it can be shown.
pub(super) fn warning_about(warning: &str, object: &Object, is_secret: bool) -> String {
    if !is_secret {
        return if warning.starts_with("unknown field") { format!("{object}: {warning}") } else { warning.to_owned() };
    }
    let policy =
        warning.split_once("': ").filter(|_| warning.starts_with("Validation failed for ValidatingAdmissionPolicy"));
    let start = policy.map_or("the server has a warning".to_owned(), |(start, _)| format!("{start}'"));
    format!("{object}: {start} ({})", withheld())
}

/// An error with its causes, each said once.
pub(super) fn chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut said = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !said.contains(&cause) {
            said = format!("{said}: {cause}");
        }
    }
    said
}

#[cfg(test)]
mod tests {
    use ApiErrorKind::{Denied, Forbidden, Invalid, NotFound, Throttled, Unavailable, WebhookDown};
    use serde_json::json;

    use super::*;

    fn reply(code: u16, message: &str, details: &Value) -> ApiError {
        ApiError::from_reply(code, json!({"message": message, "details": details}).to_string().as_bytes())
    }

    #[test]
    fn a_sentence_becomes_a_kind_and_a_reason() {
        let down = Reason::WebhookDown("a.example.com".into());
        for (code, message, kind, reason, is_transient) in [
            (500, r#"Internal error occurred: failed calling webhook "a.example.com": EOF"#, WebhookDown, down, true),
            (400, r#"admission webhook "a" denied the request: no"#, Denied, Reason::DeniedByWebhook, false),
            (
                422,
                "ValidatingAdmissionPolicy 'p' with binding 'b' denied request",
                Denied,
                Reason::DeniedByPolicy,
                false,
            ),
            (403, "is forbidden: exceeded quota: small", Denied, Reason::QuotaExceeded, false),
            (403, "is forbidden: status unknown for quota: small", Denied, Reason::QuotaPending, true),
            (403, "error looking up service account a/default", Denied, Reason::ServiceAccountPending, true),
            (403, "in namespace a because it is being terminated", Denied, Reason::NamespaceTerminating, false),
            (403, "user \"a\" is attempting to grant RBAC permissions", Forbidden, Reason::Escalation, false),
            (422, "metadata.uid: Invalid value: \"1\": field is immutable", Invalid, Reason::UidChanged, false),
            (500, "failed to create typed live object (a/b): duplicate entries", Unavailable, Reason::Permanent, false),
            (501, "not implemented", Unavailable, Reason::Permanent, false),
        ] {
            let error = reply(code, message, &Value::Null);
            assert_eq!((error.kind, error.has(reason), error.is_transient()), (kind, true, is_transient), "{message}");
        }
    }

    #[test]
    fn no_message_about_a_secret_quotes_a_value() {
        let invalid = json!({"causes": [{"field": "data[a]", "message": "Invalid value: \"hunter2\": bad"}]});
        for (code, message, details, start) in [
            (
                400,
                "admission webhook \"a\" denied the request: hunter2 denied request",
                &Value::Null,
                "admission webhook \"a\" denied the request (",
            ),
            (
                422,
                "Policy 'p' with binding 'b' denied request: hunter2",
                &invalid,
                "Policy 'p' with binding 'b' denied request (",
            ),
            (500, "failed calling webhook \"a\": bad reply: hunter2", &Value::Null, "failed calling webhook \"a\" ("),
            (422, "is invalid: hunter2", &invalid, "data[a]: Invalid value ("),
            (500, "cannot convert hunter2", &Value::Null, "the server answered HTTP 500 ("),
            (
                403,
                "secrets \"a\" is forbidden: User \"b\" cannot",
                &Value::Null,
                "secrets \"a\" is forbidden: User \"b\" cannot",
            ),
        ] {
            let shown = reply(code, message, details).about_secret().message;
            assert!(shown.starts_with(start) && !shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn a_code_alone_says_whether_to_try_again() {
        for (code, kind, is_transient) in
            [(429, Throttled, true), (503, Unavailable, true), (404, NotFound, false), (403, Forbidden, false)]
        {
            let error = ApiError::from_reply(code, b"<html>");
            assert_eq!((error.kind, error.is_transient()), (kind, is_transient), "{code}");
        }
        assert!(ApiError::unreachable("server", "Connection refused").is_transient());
        assert!(!ApiError::unreachable("server", "invalid peer certificate: UnknownIssuer").is_transient());
    }

    #[test]
    fn complaints_about_fields_are_told_apart() {
        let about = |causes: &[&str]| {
            let causes: Value = causes.iter().map(|cause| json!({"field": "spec", "message": cause})).collect();
            let error = reply(422, "is invalid", &json!({"causes": causes}));
            (error.has(Reason::Immutable), error.has(Reason::AlreadyAllocated), error.is_schema_error())
        };
        assert_eq!(about(&["field is immutable"]), (true, false, true));
        assert_eq!(about(&["provided port is already allocated"]), (false, true, false));
        assert_eq!(about(&["provided port is already allocated", "Required value"]), (false, false, true));
    }
}
