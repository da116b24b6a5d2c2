//! Apps that are deployed together, and so may pass objects from one to another.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Change, Membership};
use crate::object::{Object, ObjectId};

/// Empty for an app that is deployed by itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub homes: Arc<HashMap<ObjectId, Home>>,
    /// What the apps before this one do, while they have yet to do it.
    pub earlier: Vec<Change>,
    /// The UIDs of the records and history that go with those apps.
    pub forgotten: Vec<String>,
    /// The names of the apps before this one.
    pub passed: Vec<String>,
    /// The group is being deployed, so that the delete of one of its apps is a prune.
    pub is_deployed: bool,
    /// Under which the plans of all its apps were approved together.
    pub digest: Option<String>,
}

/// A manifest, and the app whose input has it.
#[derive(Debug)]
pub(crate) struct Home {
    pub manifest: Object,
    pub app: String,
    pub digest: String,
}

impl Group {
    pub fn earlier_writes(&self) -> impl Iterator<Item = &Change> {
        self.earlier.iter().filter(|change| change.has_manifest())
    }

    /// The UIDs of what the earlier apps delete.
    pub fn deleted(&self) -> HashSet<&str> {
        let deleted = self.earlier.iter().filter_map(Change::deleted).map(Object::uid);
        deleted.chain(self.forgotten.iter().map(String::as_str)).collect()
    }

    /// The UIDs of what they take from other apps.
    pub fn taken(&self) -> HashSet<&str> {
        self.earlier
            .iter()
            .filter(|change| change.adoption().is_some())
            .filter_map(Change::live)
            .map(Object::uid)
            .collect()
    }

    pub fn others<'a>(&'a self, own: &'a Membership) -> impl Iterator<Item = &'a Object> {
        self.homes.values().filter(|home| home.digest != own.digest).map(|home| &home.manifest)
    }
}
