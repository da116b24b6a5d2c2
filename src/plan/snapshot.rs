//! All that was seen in the cluster, and the questions by which the planner asks for more.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{HookMarks, Membership, Release};
use crate::error::Error;
use crate::object::kinds::{self, Kind};
use crate::object::{ApiError, Catalog, Inventory, Object, ObjectId, Reach, Resource, Survey, keys};
use crate::rules::{Location, Rules};

pub(crate) type LiveObjects = HashMap<ObjectId, Object>;

/// The app that is being planned for.
#[derive(Clone, Debug)]
pub(crate) struct AppInfo {
    pub name: String,
    /// Where its record is, or is to be.
    pub namespace: String,
    pub membership: Membership,
    pub rules: Arc<Rules>,
    /// The record, which has no UID if it is still to be created. `None` for a `label:` app, and for a lost one.
    pub record: Option<Object>,
    pub made_by_kapp: bool,
    /// The starts of the UIDs of owners that an unfinished delete set out to remove.
    pub deleted_owners: Vec<String>,
    /// The plan leaves no member, so the record goes too.
    pub is_being_deleted: bool,
    /// What tells this cluster from others. The first is for a digest; the rest are what a reviewer may have had.
    pub clusters: Vec<String>,
    pub approval: Option<Approval>,
    pub hooks: HookMarks,
    /// The Helm release that it is, that it takes over, or, for a delete, that it has taken over.
    pub release: Option<Arc<Release>>,
}

/// The reviewed plan that the last run set out to carry out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub digest: String,
    /// A hash of each change that it allows, one after another.
    pub changes: String,
}

impl AppInfo {
    pub fn has_deleted_owner(&self, uid: &str) -> bool {
        self.deleted_owners.iter().any(|start| uid.starts_with(start))
    }

    pub fn is_record(&self, object: &Object) -> bool {
        self.record.as_ref().is_some_and(|record| record.id() == object.id())
    }

    /// Oldest first.
    pub fn release_records(&self) -> &[Object] {
        self.release.as_ref().map_or(&[], |release| &release.records)
    }

    /// Whether it belongs to the release that a deploy takes over.
    pub fn is_handed_over(&self, object: &Object) -> bool {
        self.release.as_ref().is_some_and(|release| release.membership.is_member(object))
    }

    pub fn is_history(&self, object: &Object) -> bool {
        let label_value = self.membership.selector.as_pair().map(|(_, value)| value);
        (object.is(kinds::CONFIG_MAP)
            && object.namespace() == self.namespace
            && object.label(keys::IS_APP_CHANGE).is_some())
            && label_value.is_some_and(|value| object.label(keys::CHANGE_APP_LABEL) == Some(value))
    }
}

pub(crate) struct Snapshot {
    pub app: AppInfo,
    /// What the cluster serves now.
    pub catalog: Catalog,
    /// Where members are, or are about to be.
    pub inventory: Inventory,
    /// What has the app's label, and the objects of the input that turn out to exist without it.
    pub live: LiveObjects,
    /// What the search for them found and missed. For a delete, that takes in their surroundings.
    pub survey: Survey,
    pub answers: HashMap<Question, Answer>,
    pub now: Timestamp,
}

/// Something to find out. No question changes the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Question {
    /// What does a dry run say about creating this object?
    Create(Arc<Resource>, Object),
    /// What would admission and defaults make of this new object?
    Admit(Arc<Resource>, Object),
    /// Is it valid? This is a dry run by POST, which the server validates before it looks at the name.
    Validate(Arc<Resource>, Object),
    /// What does a dry run of the first object make of the second, which is live?
    Update(Arc<Resource>, Object, Object),
    Get(Arc<Resource>, ObjectId),
    /// What is there of this kind in this namespace?
    List(Arc<Resource>, String),
    /// What is there, whether or not it is the app's?
    Surroundings(Reach),
    /// Does Helm know the release of this namespace and name?
    IsRelease(String, String),
    /// Which live release names this hook object?
    ReleaseOfHook(ObjectId),
    /// Which apps are there?
    Apps,
    /// Who is the caller?
    Caller,
    /// Does a Service behind this webhook configuration lead nowhere?
    HasDeadBackend(Object),
    /// May the caller use this verb on this object?
    IsAllowed(&'static str, Arc<Resource>, ObjectId),
}

pub(crate) enum Answer {
    /// The server's warnings, or its objection.
    DryRun(Result<Vec<String>, ApiError>),
    Preview(Preview),
    Object(Result<Option<Object>, ApiError>),
    /// `None` if they cannot be listed.
    Objects(Option<Vec<Object>>),
    Survey(Survey),
    Apps(Vec<KnownApp>),
    /// Its namespace and name.
    Release(Option<(String, String)>),
    Caller(Caller),
    YesOrNo(bool),
}

/// The dry run of an update.
pub(crate) struct Preview {
    /// The state of the object that it was run against.
    pub before: Object,
    pub after: Result<Object, ApiError>,
    pub warnings: Vec<String>,
    /// The fields of others without which it succeeded.
    pub dropped: Vec<Location>,
}

/// An app whose record the caller can see.
pub(crate) struct KnownApp {
    pub name: String,
    pub namespace: String,
    pub label: (String, String),
}

/// Who the API server takes the caller for.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Caller {
    pub username: String,
    pub groups: Vec<String>,
}

/// Why the planner has no plan to give.
#[derive(Debug)]
pub(crate) enum Unplanned {
    /// Add the answers to the snapshot, and call it again.
    Asks(Vec<Question>),
    Rejected(Error),
}

impl<T: Into<Error>> From<T> for Unplanned {
    fn from(error: T) -> Self {
        Self::Rejected(error.into())
    }
}

/// Collects the results. If some have questions, it asks all of those in one round.
pub(super) fn gather<T>(results: impl IntoIterator<Item = Result<T, Unplanned>>) -> Result<Vec<T>, Unplanned> {
    let (mut values, mut questions) = (Vec::new(), Vec::new());
    for result in results {
        match result {
            Ok(value) => values.push(value),
            Err(Unplanned::Asks(more)) => questions.extend(more),
            Err(rejected) => return Err(rejected),
        }
    }
    if questions.is_empty() { Ok(values) } else { Err(Unplanned::Asks(questions.into_iter().unique().collect())) }
}

/// The content of the answer to a question. Without one, the calling function returns and asks for it.
macro_rules! ask {
    ($snapshot:expr, $question:expr => $variant:ident) => {{
        let question = $question;
        match $snapshot.answers.get(&question) {
            Some($crate::plan::Answer::$variant(content)) => content,
            _ => return Err($crate::plan::Unplanned::Asks(vec![question])),
        }
    }};
}
pub(super) use ask;

impl Snapshot {
    /// A cluster-scoped object, for a decision that can do without it. The outer `None` means that it cannot be read.
    pub(super) fn try_get(&self, kind: Kind, name: &str) -> Result<Option<Option<&Object>>, Unplanned> {
        let Some(resource) = self.catalog.preferred(&kind.into()) else { return Ok(None) };
        let found = ask!(self, Question::Get(Arc::clone(resource), ObjectId::new(kind, "", name)) => Object);
        Ok(found.as_ref().ok().map(Option::as_ref))
    }
}
