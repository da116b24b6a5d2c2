//! What a verb can fail with.

use itertools::Itertools;

use crate::cluster::{ApiError, ConnectError};
use crate::manifest::ManifestError;
use crate::object::Gap;
use crate::plan::order::OrderError;
use crate::plan::{Cycle, Problem, Refusal};
use crate::run::{Code, Report};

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
    #[error("Validation errors:{}", bullets(.0))]
    Input(Vec<Problem>),
    /// Objects of the input exist and are not the app's. Nothing was changed.
    #[error("Ownership errors:{}", bullets(.0))]
    Ownership(Vec<String>),
    /// The change rules contradict each other. Nothing was changed.
    #[error(transparent)]
    Cycle(#[from] Cycle),
    /// The plan would destroy more than the app's own objects. Nothing was changed.
    #[error("Refusing to destroy what is not the app's:{}", bullets(.0.iter().map(describe_refusal)))]
    Refused(Vec<Refusal>),
    /// One of the app's kinds cannot be listed, so nothing can be said about its objects.
    #[error("Cannot list all of the app's objects, so nothing is taken as gone:{}", bullets(.0.iter().map(|gap| format!("{gap}: {}", gap.reason))))]
    Unsearchable(Vec<Gap>),
    /// A request failed.
    #[error("{doing}: {source}")]
    Api {
        /// What the request was for.
        doing: String,
        /// How it failed.
        source: ApiError,
    },
    /// There is no such app.
    #[error("App '{name}' (namespace: {namespace}) does not exist")]
    NotFound {
        /// The app's name.
        name: String,
        /// Where its record was looked for.
        namespace: String,
    },
    /// The app's record is damaged, lost or in an unknown format.
    #[error("{0}")]
    Record(String),
    /// Another run changed the app after the plan was made. Nothing was changed; plan again.
    #[error("The app was changed by another run after the plan was made: run the command again")]
    Overtaken,
    /// Another run, described by the text, held the lock until the deadline.
    #[error("Timed out waiting for the app's lock, held by {0}: let that run finish, or raise --wait-timeout")]
    Locked(String),
    /// The lock could not be kept, so the run stopped.
    #[error("Lost the app's lock, and stopped: {1}. Run the command again to finish")]
    LockLost(Code, String),
    /// The caller cancelled before anything was changed.
    #[error("Interrupted; nothing was changed")]
    Cancelled,
    /// The run began and did not finish.
    #[error("{0}")]
    Run(Box<Report>),
    /// The backup could not be written. Nothing was changed.
    #[error("Writing the backup {}: {source}", .path.display())]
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
            Self::Overtaken => Code::Conflict,
            Self::Locked(_) => Code::Timeout,
            Self::LockLost(code, _) => *code,
            Self::Cancelled => Code::Cancelled,
            Self::Run(report) => report.code(),
        }
    }

    /// Whether the plan had gone out of date, so that a new one may well succeed.
    pub fn calls_for_new_plan(&self) -> bool {
        match self {
            Self::Run(report) => {
                report.code() == Code::Conflict && report.failures.iter().all(|failure| failure.code == Code::Conflict)
            }
            other => matches!(other, Self::Overtaken),
        }
    }

    pub(super) fn while_doing(doing: impl Into<String>) -> impl FnOnce(ApiError) -> Self {
        move |source| Self::Api { doing: doing.into(), source }
    }
}

impl From<Vec<ManifestError>> for Error {
    fn from(errors: Vec<ManifestError>) -> Self {
        Self::Input(errors.iter().map(|error| Problem::new(error.to_string())).collect())
    }
}

impl From<OrderError> for Error {
    fn from(error: OrderError) -> Self {
        match error {
            OrderError::Rule(problem) => Self::Input(vec![problem]),
            OrderError::Cycle(cycle) => Self::Cycle(cycle),
        }
    }
}

fn bullets(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| format!("\n- {item}")).join("")
}

fn describe_refusal(refusal: &Refusal) -> String {
    const NAMED: usize = 10;
    let objects = refusal.objects.iter().take(NAMED).map(ToString::to_string);
    let more = refusal.objects.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    let unsearched =
        refusal.unsearched.iter().take(NAMED).map(|gap| format!("whatever there is of {gap}: {}", gap.reason));
    format!("{} would take with it:\n    {}", refusal.holder, objects.chain(more).chain(unsearched).join("\n    "))
}
