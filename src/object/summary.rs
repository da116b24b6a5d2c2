//! What planning asks of every object many times over, kept in one place.
//!
//! Each look into the metadata leads through several trees, and with thousands of objects those are seldom in the
//! processor's cache.

use itertools::Itertools;
use serde_json::Value;

use super::json::{entries, text};
use super::{ObjectId, keys};

/// The labels that tell whose an object is.
const LABELS: [&str; 2] = [keys::APP, keys::APP_DIGEST];

#[derive(Clone)]
pub(super) struct Summary {
    pub uid: Box<str>,
    pub is_terminating: bool,
    /// The API version in the identity annotation, if that annotation names this very object.
    pub identified_version: Option<Box<str>>,
    labels: [Option<Box<str>>; LABELS.len()],
    /// The [`bit`] of each annotation's key.
    annotations: u64,
}

impl Summary {
    pub fn of(value: &Value, id: &ObjectId) -> Self {
        let metadata = &value["metadata"];
        let (labels, annotations) = (&metadata["labels"], &metadata["annotations"]);
        Self {
            uid: text(&metadata["uid"]).into(),
            is_terminating: metadata["deletionTimestamp"].is_string(),
            identified_version: version_in(text(&annotations[keys::IDENTITY]), id).map(Box::from),
            labels: LABELS.map(|key| labels[key].as_str().map(Box::from)),
            annotations: entries(annotations).fold(0, |bits, (key, _)| bits | bit(key)),
        }
    }

    /// The outer `None` means that this label is not kept here.
    pub fn label(&self, key: &str) -> Option<Option<&str>> {
        LABELS.iter().zip(&self.labels).find(|(known, _)| **known == key).map(|(_, value)| value.as_deref())
    }

    pub fn may_have_annotation(&self, key: &str) -> bool {
        self.annotations & bit(key) != 0
    }
}

/// Keys that share one only cost a look into the metadata.
fn bit(key: &str) -> u64 {
    1 << ((key.len() * 7 + usize::from(key.bytes().last().unwrap_or(0))) % 64)
}

/// The namespace, group, kind and name in an identity annotation, and its API version.
pub(super) fn split_identity(identity: &str) -> Option<([&str; 4], &str)> {
    let (key, version) = identity.strip_prefix("v1;")?.rsplit_once(';')?;
    Some((key.splitn(4, '/').collect_array()?, version))
}

fn version_in<'a>(identity: &'a str, ObjectId { namespace, name, kind }: &ObjectId) -> Option<&'a str> {
    let (address, version) = split_identity(identity)?;
    (address == [namespace, &kind.group, &kind.kind, name]).then_some(version)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use serde_json::json;

    use super::*;
    use crate::object::Object;
    use crate::object::json::{put, take};

    const KEYS: &[&str] = &[keys::APP, keys::APP_DIGEST, keys::IDENTITY, keys::APPLIED, "", "ab", "bb", "é"];

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn an_object_tells_what_its_metadata_has_after_any_edit(
            edits in prop::collection::vec((select(&["labels", "annotations"][..]), select(KEYS), prop::option::of("[xy]?")), 0..12),
        ) {
            let mut object = Object::new(json!({}));
            for (section, key, value) in edits {
                object.edit(|object| match value {
                    Some(value) => put(object, &["metadata", section, key], value),
                    None => drop(take(object, &["metadata", section, key])),
                });
                for key in KEYS {
                    prop_assert_eq!(object.label(key), object.metadata()["labels"][key].as_str());
                    prop_assert_eq!(object.annotation(key), object.metadata()["annotations"][key].as_str());
                }
            }
        }
    }

    #[test]
    fn an_identity_is_lost_with_the_name() {
        let mut object = Object::new(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}}));
        let identity = object.identity();

        object.edit(|value| put(value, &["metadata", "annotations", keys::IDENTITY], identity));
        assert_eq!(object.identified_version(), Some("apps/v1"));
        object.edit(|value| put(value, &["metadata", "name"], "b"));
        assert_eq!((object.name(), object.identified_version()), ("b", None));
    }
}
