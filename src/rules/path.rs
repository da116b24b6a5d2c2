//! Paths into an object, as `Config` writes them.

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::object::json::{entries, items};

/// A pattern that stands for any number of places.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Path(Vec<Part>);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
enum Part {
    Key(String),
    Index(usize),
    AllIndexes,
    Regex(Regex),
}

impl TryFrom<Value> for Part {
    type Error = String;

    fn try_from(part: Value) -> Result<Self, String> {
        if let Some(key) = part.as_str() {
            Ok(Self::Key(key.to_owned()))
        } else if let Some(index) = part["index"].as_u64().and_then(|index| usize::try_from(index).ok()) {
            Ok(Self::Index(index))
        } else if part["allIndexes"] == true {
            Ok(Self::AllIndexes)
        } else if let Some(pattern) = part["regex"].as_str() {
            Regex::new(pattern).map(Self::Regex).map_err(|error| error.to_string())
        } else {
            Err(format!("{part} is not a path part: use a key, {{index: N}}, {{allIndexes: true}} or {{regex: R}}"))
        }
    }
}

/// One place in an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Location(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Step {
    Key(String),
    Index(usize),
}

impl Path {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The places that the path names in `root`. Keys need not exist; array elements must.
    pub fn locate(&self, root: &Value) -> Vec<Location> {
        let mut places = vec![(Location::default(), root)];
        for part in &self.0 {
            let mut next = Vec::new();
            for (location, value) in places {
                let mut descend = |step: Step, child| next.push((location.then(step), child));
                match part {
                    Part::Key(key) => descend(Step::Key(key.clone()), &value[key]),
                    Part::Index(index) => {
                        value.get(index).into_iter().for_each(|item| descend(Step::Index(*index), item))
                    }
                    Part::AllIndexes => {
                        items(value).iter().enumerate().for_each(|(i, item)| descend(Step::Index(i), item))
                    }
                    Part::Regex(pattern) => entries(value)
                        .filter(|(key, _)| pattern.is_match(key))
                        .for_each(|(key, child)| descend(Step::Key(key.clone()), child)),
                }
            }
            places = next;
        }
        places.into_iter().map(|(location, _)| location).collect()
    }

    /// Calls `visit` on each value that exists at the path.
    pub fn for_each_mut(&self, root: &mut Value, mut visit: impl FnMut(&mut Value)) {
        for location in self.locate(root) {
            location.get_mut(root).into_iter().for_each(&mut visit);
        }
    }

    pub fn remove(&self, root: &mut Value) {
        // Backwards, so that removing an element does not move the next one.
        self.locate(root).iter().rev().for_each(|location| location.remove(root));
    }
}

impl Location {
    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    /// Such as `spec.ports.0.`.
    pub fn dotted(&self) -> String {
        let step = |step: &Step| match step {
            Step::Key(key) => format!("{key}."),
            Step::Index(index) => format!("{index}."),
        };
        self.0.iter().map(step).collect()
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.to_owned()))
    }

    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        let found = self.0.iter().try_fold(root, |value, step| match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
        });
        found.filter(|value| !value.is_null())
    }

    fn get_mut<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        descend_mut(root, &self.0).filter(|value| !value.is_null())
    }

    /// Sets the value, making missing maps. Does nothing where an array element is missing.
    pub fn set(&self, root: &mut Value, new: Value) {
        let keys_from = self.0.iter().rposition(|step| matches!(step, Step::Index(_))).map_or(0, |last| last + 1);
        let (existing, keys) = self.0.split_at(keys_from);
        let slot = descend_mut(root, existing).and_then(|start| {
            keys.iter().try_fold(start, |value, step| {
                if value.is_null() {
                    *value = Value::Object(Map::new());
                }
                let Step::Key(key) = step else { return None };
                Some(value.as_object_mut()?.entry(key).or_insert(Value::Null))
            })
        });
        if let Some(slot) = slot {
            *slot = new;
        }
    }

    pub fn remove(&self, root: &mut Value) {
        let Some((last, parents)) = self.0.split_last() else { return };
        match (descend_mut(root, parents), last) {
            (Some(Value::Object(map)), Step::Key(key)) => drop(map.remove(key)),
            (Some(Value::Array(array)), Step::Index(index)) if *index < array.len() => drop(array.remove(*index)),
            _ => {}
        }
    }
}

fn descend_mut<'a>(root: &'a mut Value, steps: &[Step]) -> Option<&'a mut Value> {
    steps.iter().try_fold(root, |value, step| match step {
        Step::Key(key) => value.get_mut(key),
        Step::Index(index) => value.get_mut(index),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn each_form_finds_its_places() {
        let root = json!({"a": [{"x1": 1, "y": 2}, {"x2": 3}]});
        let found = |path: Value| -> Vec<Value> {
            Path::deserialize(path)
                .unwrap()
                .locate(&root)
                .iter()
                .filter_map(|place| place.get(&root).cloned())
                .collect()
        };
        assert_eq!(found(json!(["a", {"allIndexes": true}, {"regex": "^x"}])), [1, 3]);
        assert_eq!(found(json!(["a", {"index": 0}, "y"])), [2]);
        assert!(found(json!(["a", {"index": 5}, "y"])).is_empty());
    }

    fn any_value() -> impl Strategy<Value = Value> {
        prop_oneof![Just(Value::Null), (0..3).prop_map(Value::from)].prop_recursive(3, 20, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map("[ab]", inner, 0..3).prop_map(|map| json!(map)),
            ]
        })
    }

    fn any_path() -> impl Strategy<Value = Path> {
        let parts =
            vec![json!("a"), json!("b"), json!({"index": 1}), json!({"allIndexes": true}), json!({"regex": "."})];
        prop::collection::vec(prop::sample::select(parts), 0..3)
            .prop_map(|parts| Path::deserialize(Value::from([parts, vec![json!("a")]].concat())).unwrap())
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn nothing_is_left_after_removal(mut root in any_value(), path in any_path()) {
            path.remove(&mut root);
            prop_assert!(path.locate(&root).iter().all(|place| place.get(&root).is_none()));
        }

        #[test]
        fn a_set_either_lands_or_changes_nothing(root in any_value(), path in any_path()) {
            for place in path.locate(&root) {
                let mut changed = root.clone();
                place.set(&mut changed, json!("new"));
                prop_assert!(place.get(&changed) == Some(&json!("new")) || changed == root);
            }
        }
    }
}
