//! What a record says about the app's last run.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::Code;
use crate::object::json::text;

/// One deploy or delete, in kapp's terms.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct AppChange {
    /// When it began.
    #[serde(with = "go_time")]
    pub started_at: Option<Timestamp>,
    /// When it ended.
    #[serde(with = "go_time")]
    pub finished_at: Option<Timestamp>,
    /// `None` while it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub successful: Option<bool>,
    /// A summary of its changes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// The namespaces of the app's objects, with `(cluster)` for the cluster scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
}

/// Go writes an unset time as the year 1.
mod go_time {
    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(time: &Option<Timestamp>, serializer: S) -> Result<S::Ok, S::Error> {
        time.map_or("0001-01-01T00:00:00Z".to_owned(), |time| time.to_string()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
        Ok(Option::<Timestamp>::deserialize(deserializer)?.filter(|time| *time > Timestamp::UNIX_EPOCH))
    }
}

/// What a run set out to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verb {
    /// Apply manifests.
    Deploy,
    /// Remove the app, or a part of it.
    Delete,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OperationState {
    /// It is running, or was killed.
    Processing,
    /// It finished.
    Succeeded,
    /// It stopped with an error.
    Failed,
}

/// The last run on an app.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LastOperation {
    /// What it set out to do.
    #[serde(rename = "type")]
    pub verb: Verb,
    /// How far it has come.
    pub state: OperationState,
    /// The changes that are done.
    pub done: usize,
    /// All of its changes.
    pub total: usize,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<LastError>,
}

/// Why the last run failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LastError {
    /// The sort of failure.
    pub code: Code,
    /// The steps that failed. It holds no text from the server, which could quote a Secret.
    pub message: String,
}

/// Formats as `delete failed (3/5 done): timeout`.
impl std::fmt::Display for LastOperation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} ({}/{} done)", text(&json!(self.verb)), text(&json!(self.state)), self.done, self.total)?;
        self.error.iter().try_for_each(|error| write!(f, ": {}", error.code))
    }
}
