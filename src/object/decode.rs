//! Objects from the server's JSON.
//!
//! Field sets are often larger than the object and seldom needed, so they stay text until asked for.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Object;
use super::json::put;

/// One entry of `metadata.managedFields`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct FieldManager {
    pub manager: String,
    pub operation: String,
    pub api_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<jiff::Timestamp>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subresource: String,
    pub fields_type: String,
    pub fields_v1: Option<Box<RawValue>>,
}

impl FieldManager {
    /// Whether it stands for one of kubectl's commands or a console, and does not scale.
    pub fn is_by_hand(&self) -> bool {
        (self.manager.starts_with("kubectl") || ["oc", "k9s", "dashboard", "Mozilla"].contains(&&*self.manager))
            && self.subresource.is_empty()
    }

    /// The fields that it owns, as a tree with keys such as `f:spec`, `k:{"name":"main"}` and `v:"x"`.
    pub fn fields(&self) -> Value {
        self.fields_v1.as_ref().and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }
}

/// Whether a field set has the field at this path of names.
pub(crate) fn has_field(set: &Value, path: &[&str]) -> bool {
    path.iter().try_fold(set, |set, name| set.get(format!("f:{name}"))).is_some()
}

/// An object as it came over the wire.
pub(crate) struct Decoded {
    pub value: Value,
    managers: Vec<FieldManager>,
}

impl Decoded {
    pub fn into_object(self) -> Object {
        Object::from_parts(self.value, self.managers, false)
    }

    /// For list items and partial objects, which do not state their own type.
    pub fn into_typed(mut self, api_version: &str, kind: &str, metadata_only: bool) -> Object {
        put(&mut self.value, &["apiVersion"], api_version);
        put(&mut self.value, &["kind"], kind);
        Object::from_parts(self.value, self.managers, metadata_only)
    }
}

impl Object {
    /// As a list of metadata would have it.
    pub(crate) fn into_metadata(mut self) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        inner
            .value
            .as_object_mut()
            .into_iter()
            .for_each(|map| map.retain(|key, _| ["apiVersion", "kind", "metadata"].contains(&key.as_str())));
        inner.metadata_only = true;
        self
    }

    /// Its managers keep their names and times.
    pub(crate) fn without_field_sets(mut self) -> Self {
        Arc::make_mut(&mut self.0).managers.iter_mut().for_each(|entry| entry.fields_v1 = None);
        self
    }

    /// For an object that the server has sent.
    pub(crate) fn into_live(mut self) -> Self {
        if self.uid().is_empty() {
            let stand_in = format!("{} {}", self.id().key(), self.metadata()["creationTimestamp"]);
            Arc::make_mut(&mut self.0).stand_in = Some(stand_in.into());
        }
        self
    }
}

impl<'de> Deserialize<'de> for Decoded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Level::Top)
    }
}

#[derive(Clone, Copy)]
enum Level {
    Top,
    Metadata,
}

impl<'de> serde::de::DeserializeSeed<'de> for Level {
    type Value = Decoded;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Decoded, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Level {
    type Value = Decoded;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Decoded, A::Error> {
        let (mut map, mut managers) = (Map::new(), Vec::new());
        while let Some(key) = access.next_key::<String>()? {
            match (self, key.as_str()) {
                (Level::Top, "metadata") => {
                    let metadata = access.next_value_seed(Level::Metadata)?;
                    managers = metadata.managers;
                    map.insert(key, metadata.value);
                }
                (Level::Metadata, "managedFields") => managers = access.next_value::<Option<_>>()?.unwrap_or_default(),
                _ => {
                    map.insert(key, access.next_value()?);
                }
            }
        }
        Ok(Decoded { value: Value::Object(map), managers })
    }
}
