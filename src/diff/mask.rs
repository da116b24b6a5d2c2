//! Keeps secret values out of diffs.

use std::collections::HashMap;

use serde_json::Value;

use crate::object::json::take;
use crate::object::keys;
use crate::rules::Path;

/// Replaces values by numbered placeholders. Equal values share a number, so a change still shows.
#[derive(Default)]
pub(crate) struct Masker {
    seen: HashMap<Value, usize>,
}

impl Masker {
    pub fn mask(&mut self, content: &mut Value, paths: &[Path]) {
        for path in paths {
            path.for_each_mut(content, |masked| match masked {
                Value::Object(map) => map.values_mut().for_each(|value| self.replace(value)),
                value => self.replace(value),
            });
            for copy in keys::COPIES {
                take(content, &["metadata", "annotations", copy]);
            }
        }
    }

    fn replace(&mut self, value: &mut Value) {
        if value.as_str().is_some_and(|text| text.starts_with(PLACEHOLDER)) {
            return;
        }
        let next = self.seen.len() + 1;
        let number = *self.seen.entry(value.take()).or_insert(next);
        *value = format!("{PLACEHOLDER} (#{number})").into();
    }
}

const PLACEHOLDER: &str = "<-- value not shown";

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::from_yaml;
    use crate::rules::Rules;

    #[test]
    fn equal_values_share_a_number() {
        let secret = from_yaml("{apiVersion: v1, kind: Secret, data: {a: eA==, b: eQ==, c: eA==}}");
        let mut content = secret.value().clone();
        Masker::default().mask(&mut content, &Rules::built_in().masked_paths(&secret));
        let shown = |number: u8| format!("<-- value not shown (#{number})");
        assert_eq!(content["data"], json!({"a": shown(1), "b": shown(2), "c": shown(1)}));
    }
}
