//! What tells one object from another.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::text;
use super::kinds::{self, Kind};

/// An API group and a kind, without a version.
#[derive(Clone, Debug, Default, Eq, Hash, Serialize, Deserialize)]
#[expect(clippy::derived_hash_with_manual_eq, reason = "it compares the same fields")]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct GroupKind {
    /// Empty for the core group.
    pub group: String,
    /// As in a manifest's `kind`.
    pub kind: String,
}

impl GroupKind {
    pub(crate) fn new(group: &str, kind: &str) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned() }
    }

    pub(crate) fn of(api_version: &str, kind: &str) -> Self {
        Self::new(group_of(api_version), kind)
    }

    pub(crate) fn is(&self, (group, kind): (&str, &str)) -> bool {
        self.kind == kind && compare_groups(&self.group, group).is_eq()
    }

    pub(crate) fn is_any(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.is(*kind))
    }

    /// Whether the kind comes from a CRD or an aggregated API.
    pub(crate) fn is_custom(&self) -> bool {
        !self.group.is_empty() && !kinds::BUILT_IN_GROUPS.contains(&self.group.as_str())
    }
}

/// Not by `memcmp`, which on some processors takes many times as long for an empty string, such as the core group.
fn compare_groups(one: &str, other: &str) -> Ordering {
    one.bytes().cmp(other.bytes())
}

impl Ord for GroupKind {
    fn cmp(&self, other: &Self) -> Ordering {
        compare_groups(&self.group, &other.group).then_with(|| self.kind.cmp(&other.kind))
    }
}

impl PartialOrd for GroupKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for GroupKind {
    fn eq(&self, other: &Self) -> bool {
        self.is((&other.group, &other.kind))
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl From<Kind> for GroupKind {
    fn from((group, kind): Kind) -> Self {
        Self::new(group, kind)
    }
}

/// Formats as `Deployment.apps`, or `Service` in the core group.
impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group.as_str() {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// The name of an object in a cluster. Sorts by namespace, name and kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ObjectId {
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// `metadata.name`.
    pub name: String,
    /// The API group and kind.
    pub kind: GroupKind,
}

impl ObjectId {
    pub(crate) fn new(kind: impl Into<GroupKind>, namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), kind: kind.into() }
    }

    pub(super) fn of(value: &Value) -> Self {
        let mut id = Self::default();
        id.follow(value);
        id
    }

    /// Becomes the identity of `value`, in the memory that it has.
    pub(super) fn follow(&mut self, value: &Value) {
        let metadata = &value["metadata"];
        group_of(text(&value["apiVersion"])).clone_into(&mut self.kind.group);
        text(&value["kind"]).clone_into(&mut self.kind.kind);
        text(&metadata["namespace"]).clone_into(&mut self.namespace);
        text(&metadata["name"]).clone_into(&mut self.name);
    }

    /// kapp's key: `namespace/group/Kind/name`.
    pub(crate) fn key(&self) -> String {
        format!("{}/{}/{}/{}", self.namespace, self.kind.group, self.kind.kind, self.name)
    }
}

/// Whether one name may be a slip for the other, or the other without its beginning or its ending.
pub(crate) fn is_similar(one: &str, other: &str) -> bool {
    let slips = (one.len().min(other.len()) / 3).clamp(1, 2);
    let is_part =
        |part: &str, whole: &str| whole.starts_with(&format!("{part}-")) || whole.ends_with(&format!("-{part}"));
    strsim::damerau_levenshtein(one, other) <= slips || is_part(one, other) || is_part(other, one)
}

pub(crate) fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_dns_subdomain(name)
}

pub(crate) fn is_dns_subdomain(name: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty()
            && !part.starts_with('-')
            && !part.ends_with('-')
            && part.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
    };
    name.len() <= 253 && name.split('.').all(is_part)
}

/// Five characters of the sort that the server appends to a `generateName`.
pub(crate) fn name_suffix(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..5).filter_map(|_| random.choice(b"bcdfghjklmnpqrstvwxz2456789")).map(|byte| char::from(*byte)).collect()
}

pub(crate) fn random_suffix() -> String {
    name_suffix(fastrand::u64(..))
}
