//! What holds objects back.

use crate::object::Object;

/// What is known about stuck objects.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Diagnosis {
    /// What each object, or its Pods, says.
    pub findings: Vec<Finding>,
    /// Dead APIServices, dead webhooks and scaled-down workloads that are the likely cause.
    pub suspects: Vec<String>,
}

/// What holds one object back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The object.
    pub object: Object,
    /// A line for each finalizer, failing condition, troubled Pod or Event, and the last lines of a container that crashed.
    pub reasons: Vec<String>,
}

impl Diagnosis {
    /// Whether it has nothing to say.
    pub fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.suspects.is_empty()
    }

    /// What this adds to an earlier diagnosis, and to what the waits say themselves.
    pub(crate) fn without(&self, earlier: &Self) -> Self {
        let is_known = |finding: &Finding| {
            earlier.findings.iter().any(|old| old.object.id() == finding.object.id() && old.reasons == finding.reasons)
        };
        let is_news = |finding: &&Finding| !finding.object.is_terminating() && !is_known(finding);
        Self {
            findings: self.findings.iter().filter(is_news).cloned().collect(),
            suspects: self.suspects.iter().filter(|suspect| !earlier.suspects.contains(suspect)).cloned().collect(),
        }
    }
}
