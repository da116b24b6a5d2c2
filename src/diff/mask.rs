//! Keeps secret values out of diffs and messages.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::Value;

use crate::object::json::{entries, take};
use crate::object::{Object, keys, kinds};
use crate::rules::Path;

/// Replaces values by numbered placeholders. Equal values share a number, so a change still shows.
#[derive(Default)]
pub(crate) struct Masker {
    seen: Vec<Value>,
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
        let index = self.seen.iter().position(|seen| seen == value).unwrap_or_else(|| {
            self.seen.push(value.clone());
            self.seen.len() - 1
        });
        *value = format!("{PLACEHOLDER} (#{})", index + 1).into();
    }
}

const PLACEHOLDER: &str = "<-- value not shown";

/// Shorter values occur in any sentence, so they are removed only where they stand as a word.
const DISTINCTIVE_LENGTH: usize = 4;

/// Removes a Secret's values, plain and in base64, from what the server or a webhook said about it.
pub(crate) fn redact(message: &str, object: &Object) -> String {
    if !object.is(kinds::SECRET) {
        return message.to_owned();
    }
    let spellings = entries(&object.value()["data"]).filter_map(|(_, value)| value.as_str()).flat_map(|encoded| {
        let plain = String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).trim().to_owned();
        let escaped = Value::from(plain.as_str()).to_string().trim_matches('"').to_owned();
        [encoded.to_owned(), escaped, plain]
    });
    let longest_first =
        spellings.filter(|value| !value.is_empty()).sorted_by_key(|value| std::cmp::Reverse(value.len()));
    let patterns = longest_first.filter(|value| message.contains(value)).map(|value| match regex::escape(&value) {
        pattern if value.len() < DISTINCTIVE_LENGTH => format!(r"\b{pattern}\b"),
        pattern => pattern,
    });
    match patterns.collect::<Vec<_>>().join("|") {
        any if any.is_empty() => message.to_owned(),
        any => regex::Regex::new(&any).map_or_else(
            |_| "(a message that quotes the Secret is not shown)".to_owned(),
            |pattern| pattern.replace_all(message, "(not shown)").into_owned(),
        ),
    }
}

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

    #[test]
    fn messages_lose_plain_and_encoded_values() {
        let secret = from_yaml("{apiVersion: v1, kind: Secret, data: {long: aHVudGVyMg==, short: YQ==}}");
        assert_eq!(redact("bad: hunter2, aHVudGVyMg==, 'a'", &secret), "bad: (not shown), (not shown), '(not shown)'");
    }
}
