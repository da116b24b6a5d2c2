//! Apps that are deployed together, and so may pass objects from one to another.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Change, Membership};
use crate::object::{Object, ObjectId};

/// Empty for an app that is deployed by itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub homes: Arc<HashMap<ObjectId, Home>>,
    /// What the apps before this one write, while they have yet to do so.
    pub earlier: Vec<Change>,
}

/// A manifest, and the app whose input has it.
#[derive(Debug)]
pub(crate) struct Home {
    pub manifest: Object,
    pub app: String,
    pub digest: String,
}

impl Group {
    pub fn others<'a>(&'a self, own: &'a Membership) -> impl Iterator<Item = &'a Object> {
        self.homes.values().filter(|home| home.digest != own.digest).map(|home| &home.manifest)
    }
}
