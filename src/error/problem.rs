//! What planning can object to.

use std::fmt;

use itertools::Itertools;

use super::repeats::{Complaint, gist_of};
use crate::manifest::Origin;
use crate::object::Object;
use crate::object::escape::one_line;

/// Change rules that contradict each other.
#[derive(Clone, Debug, thiserror::Error)]
#[error("The change rules form a cycle: {}. Remove one of the kapp.k14s.io/change-rule annotations on it", .steps.join(" -> "))]
#[non_exhaustive]
pub struct Cycle {
    /// Each step has to precede the next; the last is the first again.
    pub steps: Vec<String>,
}

/// Something wrong with one manifest or object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The file and line, if the object came from a manifest.
    pub origin: Option<Origin>,
    /// The object's description, if there is one.
    pub object: Option<String>,
    /// The cause and the next step.
    pub message: String,
    /// It is down to the state of the cluster, which the deploy of another app may change.
    pub(crate) may_pass: bool,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { origin: None, object: None, message: message.into(), may_pass: false }
    }

    pub(crate) fn about(object: &Object, message: impl Into<String>) -> Self {
        Self { object: Some(object.to_string()), ..Self::new(message) }
    }

    pub(super) fn complaint(&self) -> Complaint {
        let name = self.object.as_ref().and_then(|object| object.split_once('/')?.1.split(" (").next());
        let subject = self.origin.iter().map(ToString::to_string).chain(self.object.clone()).join(": ");
        let gist = gist_of(&one_line(&self.message), name.unwrap_or_default());
        Complaint { whole: self.to_string(), subject: one_line(&subject).into_owned(), gist }
    }

    pub(crate) fn at(self, origin: &Origin) -> Self {
        Self { origin: Some(origin.clone()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.iter().try_for_each(|origin| write!(f, "{}: ", one_line(&origin.to_string())))?;
        self.object.iter().try_for_each(|object| write!(f, "{object}: "))?;
        f.write_str(&one_line(&self.message))
    }
}
