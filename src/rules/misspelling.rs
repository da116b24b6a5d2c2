//! Annotations that were probably meant for appctl, and that it does not know.

use strsim::damerau_levenshtein as distance;

use super::annotations::{CHANGE_GROUP, CHANGE_RULE, CONFIG_LABEL, EXPLICIT_REF, KNOWN};
use crate::object::json::entries;
use crate::object::{Object, keys};

/// How many slips a whole key may have for its prefix to count as a misspelling too.
const SLIPS: usize = 2;

/// A warning for each, on the object and on its Pod template.
pub(crate) fn misspellings(object: &Object) -> Vec<String> {
    let places = std::iter::once(object.value()).chain(object.pod_template()).map(|place| &place["metadata"]);
    let annotations = places.flat_map(|metadata| entries(&metadata["annotations"])).filter_map(|(key, _)| {
        Some(format!("{object} has the unknown annotation {key}, which is ignored: did you mean {}?", nearest(key)?))
    });
    let labels = entries(&object.metadata()["labels"]).map(|(key, _)| key.as_str());
    let labels = labels.filter(|key| KNOWN.contains(key) && *key != CONFIG_LABEL && !object.has_annotation(key));
    annotations
        .chain(labels.map(|key| format!("{object} has {key} as a label, which is ignored: make it an annotation")))
        .collect()
}

/// `None` for a key that is known, or is someone else's.
fn nearest(key: &str) -> Option<&'static str> {
    let has_suffix = |base: &&str| key.strip_prefix(base).is_some_and(|rest| rest.starts_with('.'));
    let lower = key.to_lowercase();
    let (prefix, name) = lower.split_once('/').unwrap_or((&lower, ""));
    let is_ours = ["kapp.k14s.io", "appctl"].contains(&prefix);
    if KNOWN.contains(&key)
        || keys::is_bookkeeping(key)
        || [CHANGE_GROUP, CHANGE_RULE, EXPLICIT_REF].iter().any(has_suffix)
        || !(is_ours || prefix.contains("k14s") || prefix.contains("ctl") || prefix.contains("app"))
    {
        return None;
    }
    let name_of = |known: &'static str| known.split_once('/').map_or(known, |(_, name)| name);
    if is_ours {
        return KNOWN.iter().copied().min_by_key(|known| distance(name, name_of(known)));
    }
    let has_our_name = prefix.starts_with("kapp.") || prefix.starts_with("appctl.");
    let is_near = |known: &&'static str| {
        (has_our_name && name == name_of(known))
            || (lower.len().abs_diff(known.len()) <= SLIPS && distance(&lower, known) <= SLIPS)
    };
    KNOWN.iter().copied().find(is_near)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_finds_the_key_that_was_meant() {
        for (key, meant) in [
            ("kapp.k14s.io/delete-stratgy", Some("kapp.k14s.io/delete-strategy")),
            ("kapp.k8s.io/delete-strategy", Some("kapp.k14s.io/delete-strategy")),
            ("kapp.carvel.dev/versioned", Some("kapp.k14s.io/versioned")),
            ("appctl/protected", Some("appctl/protect")),
            ("appctl/Protect", Some("appctl/protect")),
            ("appctl.io/protect", Some("appctl/protect")),
            ("apctl/protect", Some("appctl/protect")),
            ("kapp.k14s.io/protect", Some("appctl/protect")),
            ("kapp.k14s.io/change-rule.first", None),
            ("kapp.k14s.io/identity", None),
            ("kappctrl.k14s.io/app", None),
            ("app.kubernetes.io/name", None),
        ] {
            assert_eq!(nearest(key), meant, "{key}");
        }
    }
}
