//! Which apps a command means, by their labels and their age.

use std::time::Duration;

use jiff::Timestamp;

use super::Record;
use crate::object::{Object, Selector};

/// The default takes every app.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AppSelection {
    /// The labels of the record pass each of these.
    pub selectors: Vec<Selector>,
    /// The last deploy, with or without changes, is longer ago than this.
    pub older_than: Option<Duration>,
}

impl AppSelection {
    /// Whether it takes the app with this record. An app of unknown age is not old.
    pub fn takes(&self, record: &Object, deployed: Option<Timestamp>) -> bool {
        let age = deployed.and_then(|time| Duration::try_from(Timestamp::now().duration_since(time)).ok());
        self.selectors.iter().all(|selector| selector.matches(record))
            && self.older_than.is_none_or(|limit| age > Some(limit))
    }

    pub(crate) fn takes_record(&self, record: &Record) -> bool {
        record.stored.as_ref().is_none_or(|stored| self.takes(stored, record.deployed))
    }
}
