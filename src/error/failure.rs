//! Why a run did not finish.

use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::repeats::{Complaint, gist_of, grouped};
use super::{Diagnosis, abridged, bullets};
use crate::object::{ApiError, ApiErrorKind, Object};

/// A stable name for a sort of failure, as records and JSON output give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// The input or the command line is wrong.
    Invalid,
    /// The app does not exist.
    NotFound,
    /// The caller lacks a right, or was not recognised.
    Forbidden,
    /// appctl will not destroy or take something without consent.
    Refused,
    /// Something in the cluster stands in the way.
    Blocked,
    /// Someone else changed the app or one of its objects meanwhile.
    Conflict,
    /// A deadline passed.
    Timeout,
    /// The cluster, or one of its APIs, does not answer.
    Unreachable,
    /// The run was interrupted.
    Cancelled,
    /// An object reported failure.
    #[serde(other)]
    Failed,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<&ApiError> for Code {
    fn from(error: &ApiError) -> Self {
        match error.kind {
            ApiErrorKind::Invalid | ApiErrorKind::NotFound => Self::Invalid,
            ApiErrorKind::Forbidden | ApiErrorKind::Unauthorized => Self::Forbidden,
            ApiErrorKind::Denied | ApiErrorKind::WebhookDown => Self::Blocked,
            ApiErrorKind::Conflict => Self::Conflict,
            ApiErrorKind::Throttled
            | ApiErrorKind::Unavailable
            | ApiErrorKind::Unreachable
            | ApiErrorKind::LoginFailed => Self::Unreachable,
        }
    }
}

/// One step that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// What the step was doing, such as `create` or `waiting on reconcile`.
    pub doing: String,
    /// The object, as last seen. `None` for a step that concerns several.
    pub object: Option<Object>,
    /// The sort of failure.
    pub code: Code,
    /// The cause.
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.doing)?;
        self.object.iter().try_for_each(|object| write!(f, " {object}"))?;
        write!(f, ": {}", self.message)
    }
}

/// What ended a run early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// A step failed.
    Failed,
    /// Nothing finished for this long.
    Timeout(Duration),
    /// The caller cancelled it.
    Cancelled,
}

/// Everything about a run that did not finish.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// What ended it.
    pub stop: Stop,
    /// Every step that failed.
    pub failures: Vec<Failure>,
    /// The steps that were under way, each with what it was waiting for.
    pub unfinished: Vec<Failure>,
    /// The objects whose turn never came.
    pub untouched: Vec<Object>,
    /// What the cluster shows about the failed and unfinished objects.
    pub diagnosis: Diagnosis,
}

impl Report {
    pub(crate) fn of(failures: Vec<Failure>) -> Self {
        let (unfinished, untouched, diagnosis) = Default::default();
        Self { stop: Stop::Failed, failures, unfinished, untouched, diagnosis }
    }

    /// The code of the first failure, or of what ended the run.
    pub fn code(&self) -> Code {
        match (self.stop, self.failures.first()) {
            (Stop::Cancelled, _) => Code::Cancelled,
            (_, Some(failure)) => failure.code,
            (_, None) if self.unfinished.iter().any(|step| step.code == Code::Unreachable) => Code::Unreachable,
            (_, None) => Code::Timeout,
        }
    }
}

/// Of steps that did not fail themselves, a report shows at most this many.
const SHOWN: usize = 20;

impl std::error::Error for Report {}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let explained = |step: &Failure| {
            let id = step.object.as_ref().map(Object::id);
            let finding = self.diagnosis.findings.iter().find(|finding| Some(finding.object.id()) == id);
            std::iter::once(&step.to_string()).chain(finding.iter().flat_map(|one| &one.reasons)).join("\n    ")
        };
        let complaint = |step: &Failure| {
            let (whole, name) = (explained(step), step.object.as_ref().map_or("", Object::name));
            let subject = step.object.iter().map(|object| format!("{} {object}", step.doing)).join("");
            let gist = gist_of(whole.strip_prefix(&format!("{subject}: ")).unwrap_or(&whole), name);
            Complaint { whole, subject, gist }
        };
        let failures = bullets(grouped(self.failures.iter().map(complaint)));
        match (self.stop, &self.failures[..]) {
            (Stop::Failed, [only]) => f.write_str(&explained(only))?,
            (Stop::Failed, all) => write!(f, "{} changes failed:{failures}", all.len())?,
            (Stop::Timeout(limit), _) => {
                write!(f, "Timed out waiting after {} for resources:{failures}", kube::core::Duration::from(limit))?
            }
            (Stop::Cancelled, _) => {
                write!(f, "Interrupted; the same command finishes the job. What remains:{failures}")?
            }
        }
        if self.stop == Stop::Failed && !self.unfinished.is_empty() {
            f.write_str("\nNot finished:")?;
        }
        f.write_str(&bullets(abridged(self.unfinished.iter().map(explained), SHOWN)))?;
        self.diagnosis.suspects.iter().try_for_each(|suspect| write!(f, "\nLikely cause: {suspect}"))?;
        if !self.untouched.is_empty() {
            write!(f, "\nNot started:{}", bullets(abridged(&self.untouched, SHOWN)))?;
        }
        Ok(())
    }
}
