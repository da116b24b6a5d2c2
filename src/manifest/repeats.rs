//! Keys that a mapping has twice.
//!
//! The last one wins, as in kubectl. But where a forgotten `---` or `-` has run two objects together, that would drop
//! the first from the input and so have it pruned.

use serde_json::map::Entry;
use serde_json::{Map, Value};

use super::error::Problem;

/// What has been repeated in one mapping.
pub(super) struct Repeats {
    is_document: bool,
    kind: bool,
    /// Something that shows a second object, and not a line that a template wrote twice.
    content: bool,
}

impl Repeats {
    pub fn new(is_document: bool) -> Self {
        Self { is_document, kind: false, content: false }
    }

    pub fn insert(&mut self, map: &mut Map<String, Value>, key: String, value: Value) -> Result<(), Problem> {
        let mut entry = match map.entry(key) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(entry) => {
                entry.insert(value);
                return Ok(());
            }
        };
        let (key, earlier) = (entry.key().as_str(), entry.get());
        let is_telling = earlier.is_object() || earlier.is_array() || (key == "kind" && *earlier != value);
        self.kind |= key == "kind";
        self.content |= key == "metadata" || (self.is_document && is_telling);
        if (self.kind && self.content) || (self.is_document && key == "items") {
            return Err(Problem::MissingSeparator);
        }
        entry.insert(value);
        Ok(())
    }
}
