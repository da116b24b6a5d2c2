//! Kinds whose columns promise that a controller will say whether an object is ready.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::object::json::{is_empty, items, text};
use crate::object::{GroupKind, Object};

/// Some objects of such a kind are never reported on. One that has gone without for this long is taken as it is.
const NEW_FOR: SignedDuration = SignedDuration::from_hours(1);

const BEFORE_PATH: &str = "(in JSONPath format): ";

#[derive(Clone, Copy, Debug)]
enum Promise {
    ReadyCondition,
    /// A column is called Ready, and where its value comes from is not known.
    AnyStatus,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Reporting {
    kinds: HashMap<GroupKind, Promise>,
    now: Timestamp,
}

impl Reporting {
    pub fn at(now: Timestamp) -> Self {
        Self { kinds: HashMap::new(), now }
    }

    /// Takes a CRD's `additionalPrinterColumns`, or a Table's `columnDefinitions`. In those, the description holds the
    /// path unless the CRD gives one of its own.
    pub fn learn(&mut self, kind: &GroupKind, columns: &Value) {
        let promise = |column: &Value| {
            let in_description = text(&column["description"]).split_once(BEFORE_PATH).map(|(_, path)| path);
            match column["jsonPath"].as_str().or(in_description).map(|path| path.replace([' ', '"', '\''], "")) {
                Some(path) => (path.contains(".conditions[") && path.contains(".type==Ready)]"))
                    .then_some(Promise::ReadyCondition),
                None => (text(&column["name"]).eq_ignore_ascii_case("ready") && column["type"] == "string")
                    .then_some(Promise::AnyStatus),
            }
        };
        self.kinds.remove(kind);
        self.kinds.extend(items(columns).iter().find_map(promise).map(|promise| (kind.clone(), promise)));
    }

    /// Whether a column of a Table may be about readiness, and only the CRD can tell.
    pub fn is_unclear(columns: &Value) -> bool {
        items(columns).iter().any(|column| {
            let name = text(&column["name"]).to_lowercase();
            ["ready", "stat", "health", "avail"].iter().any(|word| name.contains(word))
                && !text(&column["description"]).contains(BEFORE_PATH)
        })
    }

    pub fn is_awaited(&self, object: &Object) -> bool {
        let is_unreported = |promise: &Promise| match promise {
            Promise::ReadyCondition => object.conditions().all(|condition| condition.name != "Ready"),
            Promise::AnyStatus => is_empty(object.status()),
        };
        self.kinds.get(object.kind()).is_some_and(is_unreported)
            && object.created().is_none_or(|created| self.now.duration_since(created) < NEW_FOR)
    }
}
