//! Why a verb did not finish.

mod diagnosis;
mod failure;
mod problem;
mod refusal;
mod repeats;

use std::fmt::Display;

pub use diagnosis::{Diagnosis, Finding};
pub use failure::{Code, Failure, Report, Stop};
use itertools::Itertools;
pub use problem::{Cycle, Problem};
pub use refusal::{Ground, Refusal};
pub(crate) use repeats::Conflict;

use crate::manifest::ManifestError;
use crate::object::{ApiError, Gap};
use crate::setting::TIMEOUT;

/// A list of errors stops at this many, and counts the rest.
pub(crate) const ERRORS_SHOWN: usize = 50;

/// The kubeconfig or its credentials cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{doing}: {cause}")]
pub struct ConnectError {
    pub(crate) doing: String,
    pub(crate) cause: String,
    pub(crate) is_transient: bool,
}

impl ConnectError {
    pub(crate) fn new(doing: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { doing: doing.into(), cause: cause.into(), is_transient: false }
    }
}

/// Why a verb did not finish. No variant holds a Secret's value in its text.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kubeconfig or its credentials cannot be used.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// The request makes no sense as given.
    #[error("{0}")]
    Usage(String),
    /// The input is wrong. Nothing was changed.
    #[error("Validation errors:{}", bullets(repeats::grouped(.0.iter().map(Problem::complaint))))]
    Input(Vec<Problem>),
    /// Objects of the input exist and are not the app's. Nothing was changed.
    #[error("Ownership errors:{}", bullets(.0))]
    Ownership(Vec<String>),
    /// The change rules contradict each other. Nothing was changed.
    #[error(transparent)]
    Cycle(#[from] Cycle),
    /// The plan would destroy something that needs consent, or that has to stay. Nothing was changed.
    #[error("{}", refusal::by_ground(.0))]
    Refused(Vec<Refusal>),
    /// The plan has none of the expected digests. Nothing was changed.
    #[error("The plan is not the one that was reviewed: its digest is {actual}, not {expected}. Review it again")]
    #[non_exhaustive]
    Unreviewed {
        /// The plan's digest.
        actual: String,
        /// Those that were expected.
        expected: String,
    },
    /// One of the app's kinds cannot be listed, so nothing can be said about its objects.
    #[error("Cannot list all of the app's objects, so nothing is taken as gone:{}", bullets(.0.iter().map(|gap| format!("{gap}: {}", gap.reason))))]
    Unsearchable(Vec<Gap>),
    /// A request failed.
    #[error("{doing}: {source}")]
    #[non_exhaustive]
    Api {
        /// What the request was for.
        doing: String,
        /// How it failed.
        source: ApiError,
    },
    /// There is no such app.
    #[error("App '{name}' (namespace: {namespace}) does not exist")]
    #[non_exhaustive]
    NotFound {
        /// The app's name.
        name: String,
        /// Where its record was looked for.
        namespace: String,
    },
    /// The app's record is damaged, lost or in an unknown format.
    #[error("{0}")]
    Record(String),
    /// The app changed after the plan was made, so that it no longer holds. Nothing was done that the plan did not show.
    #[error("The app was changed by another run after the plan was made: run the command again")]
    Overtaken,
    /// The app has been deployed or labelled since it was selected. It was not changed.
    #[error("The app no longer matches the selection, and is left as it is")]
    NotSelected,
    /// Another run, described by the text, held the lock until the deadline.
    #[error("Timed out waiting for the app's lock, held by {0}: let that run finish, or raise {TIMEOUT}")]
    Locked(String),
    /// The lock could not be kept, so the run stopped.
    #[error("Lost the app's lock, and stopped: {1}. Run the command again to finish")]
    LockLost(Code, String),
    /// The caller cancelled before anything was changed.
    #[error("Interrupted; nothing was changed")]
    Cancelled,
    /// The run began and did not finish.
    #[error(transparent)]
    Run(#[from] Box<Report>),
    /// The deploy failed, and was to be rolled back.
    #[error("{failure}\n{}", match .rollback {
        Ok(number) => format!("Rolled back to revision {number}."),
        Err(error) if matches!(**error, Error::Run(_) | Error::LockLost(..)) => format!("The rollback failed too: {error}"),
        Err(error) => format!("Not rolled back, and left as it is: {error}"),
    })]
    #[non_exhaustive]
    RolledBack {
        /// Why the deploy failed.
        failure: Box<Error>,
        /// The revision that the app is back at, or why it is not.
        rollback: Result<u64, Box<Error>>,
    },
    /// The backup could not be written. Nothing was deleted.
    #[error("Writing the backup {}: {source}", .path.display())]
    #[non_exhaustive]
    Backup {
        /// The file.
        path: std::path::PathBuf,
        /// How it failed.
        source: std::io::Error,
    },
}

impl Error {
    /// A stable name for the sort of failure.
    pub fn code(&self) -> Code {
        match self {
            Self::Connect(_) => Code::Unreachable,
            Self::Usage(_) | Self::Input(_) | Self::Cycle(_) | Self::Record(_) | Self::Backup { .. } => Code::Invalid,
            Self::Ownership(_) | Self::Refused(_) => Code::Refused,
            Self::Unsearchable(gaps) if gaps.iter().any(|gap| gap.forbidden) => Code::Forbidden,
            Self::Unsearchable(_) => Code::Unreachable,
            Self::Api { source, .. } => source.into(),
            Self::NotFound { .. } => Code::NotFound,
            Self::Overtaken | Self::NotSelected | Self::Unreviewed { .. } => Code::Conflict,
            Self::Locked(_) => Code::Timeout,
            Self::LockLost(code, _) => *code,
            Self::Cancelled => Code::Cancelled,
            Self::Run(report) => report.code(),
            Self::RolledBack { rollback: Err(error), .. } if error.code() == Code::Cancelled => Code::Cancelled,
            Self::RolledBack { failure, .. } => failure.code(),
        }
    }

    /// Whether the plan had gone out of date, so that a new one may well succeed.
    pub(crate) fn calls_for_new_plan(&self) -> bool {
        match self {
            Self::Run(report) => {
                report.code() == Code::Conflict && report.failures.iter().all(|failure| failure.code == Code::Conflict)
            }
            other => matches!(other, Self::Overtaken),
        }
    }

    /// What failed, without a word from the server, so that it can be stored.
    pub(crate) fn summary(&self) -> String {
        match self {
            Self::Run(report) => {
                let steps = report.failures.iter().chain(&report.unfinished);
                steps
                    .map(|step| {
                        std::iter::once(step.doing.clone()).chain(step.object.iter().map(ToString::to_string)).join(" ")
                    })
                    .join("; ")
            }
            Self::Api { doing, .. } => doing.clone(),
            Self::Unsearchable(gaps) => format!("Listing {}", gaps.iter().join(", ")),
            other => other.code().to_string(),
        }
    }

    pub(crate) fn check(problems: Vec<Problem>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self::Input(problems)) }
    }

    pub(crate) fn while_doing(doing: impl Into<String>) -> impl FnOnce(ApiError) -> Self {
        move |source| Self::Api { doing: doing.into(), source }
    }
}

impl From<Vec<ManifestError>> for Error {
    fn from(errors: Vec<ManifestError>) -> Self {
        Self::Input(errors.iter().map(|error| Problem::new(error.to_string())).collect())
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Input(vec![problem])
    }
}

pub(crate) fn bullets(items: impl IntoIterator<Item = impl Display>) -> String {
    abridged(items, ERRORS_SHOWN).map(|item| format!("\n- {item}")).join("")
}

/// The first `limit` items, and then how many more there are.
pub(crate) fn abridged(items: impl IntoIterator<Item = impl Display>, limit: usize) -> impl Iterator<Item = String> {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(limit).map(|item| item.to_string()).collect_vec();
    shown.into_iter().chain(Some(items.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")))
}
