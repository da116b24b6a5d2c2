//! Builds values from JSON: one object, or several in a row as `jq` prints them.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Value};

use super::budget::Meter;
use super::error::Problem;
use super::limits::MAX_DEPTH;
use super::list::{Root, Sink};
use super::repeats::Repeats;
use super::split::{BOM, Part, line_of};
use super::{ManifestError, scalar};

/// Whether `text` opens as a JSON object does.
pub(super) fn is_likely(text: &str) -> bool {
    text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with(['"', '}']))
}

pub(super) fn parse(part: Part, meter: &mut Meter, sink: &mut Sink) -> Result<(), ManifestError> {
    let mut lines = Lines { rest: part.text, line: 1 };
    let mut rest = part.text;
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n', BOM]);
        if rest.is_empty() {
            return Ok(());
        }
        let line = lines.advance_to(rest);
        let mut deserializer = Deserializer::from_str(rest);
        let mut exceeded = None;
        let value =
            Builder { meter, exceeded: &mut exceeded, depth: 0 }.deserialize(&mut deserializer).map_err(|error| {
                exceeded.unwrap_or_else(|| syntax(&error, rest)).at(part.origin(line + error.line().max(1) - 1))
            })?;
        let length = deserializer.into_iter::<de::IgnoredAny>().byte_offset();
        let (source, after) = rest.split_at_checked(length).unwrap_or((rest, ""));

        let items = value.get("items").and_then(|_| serde_json::from_str::<ItemSources>(source).ok());
        let item_lines = items.iter().flat_map(|list| &list.items).map(|item| lines.advance_to(item.get())).collect();
        sink(Root { value, line, item_lines })?;
        rest = after;
    }
}

fn syntax(error: &serde_json::Error, text: &str) -> Problem {
    let message = error.to_string();
    // serde_json appends a position, which counts from the start of this object and not of the file.
    let cause = message.split(" at line ").next().unwrap_or_default().to_owned();
    Problem::syntax("JSON", cause, text, error.line(), error.column())
}

#[derive(Deserialize)]
struct ItemSources<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

/// Finds the lines of successive slices of one text, counting each line break once.
struct Lines<'a> {
    rest: &'a str,
    line: usize,
}

impl Lines<'_> {
    fn advance_to(&mut self, slice: &str) -> usize {
        let offset = slice.as_ptr().addr().saturating_sub(self.rest.as_ptr().addr());
        self.line += line_of(self.rest, offset) - 1;
        self.rest = self.rest.get(offset..).unwrap_or_default();
        self.line
    }
}

/// Does what `Value::deserialize` does, but within the limits and with kubectl's numbers.
struct Builder<'a, 'b> {
    meter: &'a mut Meter<'b>,
    /// The problem that stopped the parser, since serde's errors carry only text.
    exceeded: &'a mut Option<Problem>,
    depth: usize,
}

impl<'b> Builder<'_, 'b> {
    fn child(&mut self) -> Builder<'_, 'b> {
        Builder { meter: self.meter, exceeded: self.exceeded, depth: self.depth + 1 }
    }

    fn stop<E: de::Error>(&mut self, problem: Problem) -> E {
        E::custom(self.exceeded.insert(problem))
    }

    fn check_depth<E: de::Error>(&mut self) -> Result<(), E> {
        if self.depth < MAX_DEPTH { Ok(()) } else { Err(self.stop(Problem::TooDeep)) }
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_, '_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(mut self, deserializer: D) -> Result<Value, D::Error> {
        let value = deserializer.deserialize_any(&mut self)?;
        self.meter.count(&value).map_err(|problem| self.stop(problem))?;
        Ok(value)
    }
}

impl<'de> Visitor<'de> for &mut Builder<'_, '_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(i64::try_from(value).map_or_else(|_| scalar::number(value as f64), Value::from))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(scalar::number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        self.check_depth()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(self.child())? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        self.check_depth()?;
        let (mut map, mut repeats) = (Map::new(), Repeats::new(self.depth == 0));
        while let Some(key) = access.next_key::<String>()? {
            self.meter.count_key(&key).map_err(|problem| self.stop(problem))?;
            let value = access.next_value_seed(self.child())?;
            repeats.insert(&mut map, key, value).map_err(|problem| self.stop(problem))?;
        }
        Ok(Value::Object(map))
    }
}
