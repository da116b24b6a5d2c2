//! Why a run did not finish.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Diagnosis;
use crate::cluster::{ApiError, ApiErrorKind};
use crate::object::Object;

/// A stable name for a sort of failure, as records and `-o json` give it.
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
pub enum Stop {
    /// A step failed.
    Failure,
    /// Nothing finished for this long.
    Timeout(Duration),
    /// The caller cancelled it.
    Cancelled,
}

/// Everything about a run that did not finish.
#[derive(Clone, Debug)]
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
        Self {
            stop: Stop::Failure,
            failures,
            unfinished: Vec::new(),
            untouched: Vec::new(),
            diagnosis: Diagnosis::default(),
        }
    }

    /// The code of the first failure, or of what ended the run.
    pub fn code(&self) -> Code {
        match (self.stop, self.failures.first()) {
            (Stop::Cancelled, _) => Code::Cancelled,
            (_, Some(failure)) => failure.code,
            (_, None) => self
                .unfinished
                .iter()
                .map(|step| step.code)
                .find(|code| *code == Code::Unreachable)
                .unwrap_or(Code::Timeout),
        }
    }
}

/// Of steps that did not fail themselves, a report shows at most this many.
const SHOWN: usize = 20;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_single = self.stop == Stop::Failure && self.failures.len() == 1;
        match self.stop {
            Stop::Failure if is_single => {}
            Stop::Failure => write!(f, "{} changes failed:", self.failures.len())?,
            Stop::Timeout(limit) => {
                write!(f, "Timed out waiting after {} for resources:", kube::core::Duration::from(limit))?
            }
            Stop::Cancelled => write!(f, "Interrupted; the same command finishes the job. What remains:")?,
        }
        let step = |f: &mut fmt::Formatter<'_>, bullet: &str, step: &Failure| {
            write!(f, "{bullet}{step}")?;
            let finding = self
                .diagnosis
                .findings
                .iter()
                .find(|finding| Some(finding.object.id()) == step.object.as_ref().map(Object::id));
            finding.into_iter().flat_map(|finding| &finding.reasons).try_for_each(|reason| write!(f, "\n    {reason}"))
        };
        self.failures.iter().try_for_each(|failure| step(f, if is_single { "" } else { "\n- " }, failure))?;
        if self.stop == Stop::Failure && !self.unfinished.is_empty() {
            f.write_str("\nNot finished:")?;
        }
        self.unfinished.iter().take(SHOWN).try_for_each(|unfinished| step(f, "\n- ", unfinished))?;
        and_more(f, self.unfinished.len())?;
        self.diagnosis.suspects.iter().try_for_each(|suspect| write!(f, "\nLikely cause: {suspect}"))?;
        if !self.untouched.is_empty() {
            f.write_str("\nNot started:")?;
        }
        self.untouched.iter().take(SHOWN).try_for_each(|object| write!(f, "\n- {object}"))?;
        and_more(f, self.untouched.len())
    }
}

fn and_more(f: &mut fmt::Formatter<'_>, count: usize) -> fmt::Result {
    if count > SHOWN { write!(f, "\n- and {} more", count - SHOWN) } else { Ok(()) }
}
