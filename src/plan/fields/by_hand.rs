//! Fields that a manifest declared and that a person then set with kubectl. The edit takes them from appctl, so that an
//! apply would leave them when the manifest drops them. A fingerprint of each declared field's path says what was ours.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde_json::Value;

use super::removals::FREE_FORM;
use super::set::{self, Member, is_leaf, members};
use crate::object::json::{entries, items};
use crate::object::{FieldManager, Object, keys};

/// The characters of one fingerprint.
const LENGTH: usize = 6;
/// An object with more fields than this, such as a CRD, gets none.
const MOST: usize = 2000;

/// The path of a field, as a running FNV-1a hash. A list's elements count only if they have names.
#[derive(Clone, Copy)]
struct PathHash(u32);

impl PathHash {
    const ROOT: Self = Self(0x811c_9dc5);

    fn then(self, name: &str) -> Self {
        Self(name.bytes().chain([0]).fold(self.0, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)))
    }

    fn of(self, member: &Member<'_>) -> Self {
        match member {
            Member::Field(name) => self.then(name),
            Member::Keyed(key) => self.then(key["name"].as_str().unwrap_or("\0")),
            Member::Scalar(_) => self.then("\0"),
        }
    }

    fn text(self) -> String {
        BASE64_STANDARD_NO_PAD.encode(self.0.to_be_bytes())
    }
}

/// The value of the annotation `appctl/fields` for this manifest.
pub(crate) fn fingerprints(manifest: &Object) -> Option<String> {
    fn walk(value: &Value, path: PathHash, found: &mut String) -> Option<()> {
        let named = items(value).iter().filter_map(|element| Some((element["name"].as_str()?, element)));
        for (name, child) in entries(value).map(|(name, child)| (name.as_str(), child)).chain(named) {
            if !keys::is_bookkeeping(name) {
                *found += &path.then(name).text();
                (found.len() <= MOST * LENGTH).then(|| walk(child, path.then(name), found))??;
            }
        }
        Some(())
    }
    let mut found = String::new();
    walk(manifest.value(), PathHash::ROOT, &mut found).map(|()| found)
}

pub(super) struct Edits<'a> {
    /// The fields that kubectl's interactive commands own.
    edited: Value,
    desired: &'a Value,
    /// What appctl still owns, and the fingerprints of all that it last declared.
    declared: &'a Value,
    fingerprints: HashSet<&'a [u8]>,
}

impl<'a> Edits<'a> {
    /// `None` if nobody has edited the object by hand.
    pub fn of(
        live: &'a Object,
        desired: &'a Object,
        others: impl Iterator<Item = &'a FieldManager>,
        declared: &'a Value,
    ) -> Option<Self> {
        let by_hand = others.filter(|entry| entry.is_by_hand() && !desired.has_annotation(keys::BORROWED));
        let edited = Some(set::union(by_hand.map(FieldManager::fields))).filter(Value::is_object)?;
        let fingerprints = live.annotation(keys::FIELDS).unwrap_or_default().as_bytes().chunks(LENGTH).collect();
        Some(Self { edited, desired: desired.value(), declared, fingerprints })
    }

    pub fn remove_dropped(&self, result: &mut Value) {
        self.remove(result, self.desired, &self.edited, self.declared, PathHash::ROOT);
    }

    pub fn removes_from(&self, live: &Value) -> bool {
        let mut result = live.clone();
        self.remove_dropped(&mut result);
        result != *live
    }

    /// Whether the manifest declares an edited field that the last one to be written did not.
    pub fn are_unclaimed(&self) -> bool {
        fn walk(edits: &Edits<'_>, desired: &Value, edited: &Value, declared: &Value, path: PathHash) -> bool {
            members(edited).any(|(key, member, child)| {
                let Some(wanted) = member.find(desired).filter(|_| !keys::is_bookkeeping(&key[2..])) else {
                    return false;
                };
                !edits.was_declared(&declared[key], path.of(&member))
                    || walk(edits, wanted, child, &declared[key], path.of(&member))
            })
        }
        !self.fingerprints.is_empty() && walk(self, self.desired, &self.edited, self.declared, PathHash::ROOT)
    }

    fn was_declared(&self, owned: &Value, path: PathHash) -> bool {
        owned.is_object() || self.fingerprints.contains(path.text().as_bytes())
    }

    fn remove(&self, value: &mut Value, desired: &Value, edited: &Value, declared: &Value, path: PathHash) {
        for (key, member, child) in members(edited) {
            let (wanted, path) = (member.find(desired), path.of(&member));
            if wanted.is_none() && !self.was_declared(&declared[key], path) {
                continue;
            }
            // A list, or a map of the user's own keys, may also hold what was never declared.
            let is_shared =
                |value: &Value| value.is_array() || matches!(member, Member::Field(name) if FREE_FORM.contains(&name));
            let goes_whole =
                wanted.is_none() && (is_leaf(child) || member.find(value).is_some_and(|value| !is_shared(value)));
            match (&member, &mut *value) {
                (Member::Field(name), Value::Object(map)) if goes_whole => drop(map.remove(*name)),
                (_, Value::Array(list)) if goes_whole => list.retain(|element| !member.is(element)),
                (_, value) => {
                    let inner = member.find_mut(value).into_iter();
                    inner.for_each(|inner| {
                        self.remove(inner, wanted.unwrap_or(&Value::Null), child, &declared[key], path)
                    });
                }
            }
        }
    }
}
