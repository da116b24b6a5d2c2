//! The path of a line, in the YAML that [`to_yaml`](super::to_yaml) makes of a value.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::Value;

use crate::object::json::{entries, items};

/// Such as `.spec`, `.containers` and `[web]`.
pub(super) type Steps = Vec<String>;

/// By the number of each `wanted` line.
pub(super) fn of_lines(value: &Value, yaml: &str, wanted: &BTreeSet<usize>) -> BTreeMap<usize, Steps> {
    let mut finder = Finder { lines: yaml.lines().collect(), wanted, steps: Vec::new(), found: BTreeMap::new() };
    finder.walk(value, 0, finder.lines.len(), 0);
    finder.found
}

/// What all have in common, or else the first.
pub(super) fn shared(paths: &[&Steps]) -> Option<String> {
    let first = paths.first()?;
    let common =
        first.iter().enumerate().take_while(|(depth, step)| paths.iter().all(|path| path.get(*depth) == Some(step)));
    let depth = Some(common.count()).filter(|depth| *depth > 0).unwrap_or(first.len());
    Some(first[..depth].concat().strip_prefix('.')?.to_owned())
}

struct Finder<'a> {
    lines: Vec<&'a str>,
    wanted: &'a BTreeSet<usize>,
    steps: Steps,
    found: BTreeMap<usize, Steps>,
}

impl Finder<'_> {
    /// The value takes the lines from `start` to `end`, and its keys or dashes stand in `column`.
    fn walk(&mut self, value: &Value, start: usize, end: usize, column: usize) {
        let begins_child = |number: &usize| {
            let rest = self.lines[*number].trim_start_matches(' ');
            let is_item = rest == "-" || rest.starts_with("- ");
            *number == start || (self.indent(*number) == column && !rest.is_empty() && is_item == value.is_array())
        };
        let bounds = (start..end).filter(begins_child).chain([end]).collect_vec();
        let fields = entries(value).map(|(key, child)| (format!(".{key}"), child));
        let elements = items(value).iter().enumerate().map(|(index, child)| {
            (child["name"].as_str().map_or(format!("[{index}]"), |name| format!("[{name}]")), child)
        });
        for ((step, child), (from, to)) in fields.chain(elements).zip(bounds.into_iter().tuple_windows()) {
            if self.wanted.range(from..to).next().is_none() {
                continue;
            }
            self.steps.push(step);
            self.found.extend(self.wanted.range(from..to).map(|number| (*number, self.steps.clone())));
            if value.is_array() {
                self.walk(child, from, to, column + 2);
            } else if from + 1 < to {
                self.walk(child, from + 1, to, self.indent(from + 1));
            }
            self.steps.pop();
        }
    }

    fn indent(&self, number: usize) -> usize {
        self.lines[number].bytes().take_while(|byte| *byte == b' ').count()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::diff::Diff;

    #[test]
    fn each_hunk_has_the_path_that_its_changes_share() {
        let app = |script: &str, env: serde_json::Value, port: u16| {
            let web = json!({"args": ["- a: b", script], "env": env, "image": "app", "name": "web", "tty": true});
            json!({"a": {}, "spec": {"containers": [{"name": "first"}, web], "grid": [[1, 2], [3, port]], "z": "-"}})
        };
        let before = app("one\n\n- two\nkey: 1\n", json!([{"name": "A", "value": "1"}]), 80);
        let paths = |after| {
            Diff::between(Some(&before), Some(&after), Some(0))
                .lines
                .into_iter()
                .filter_map(|line| line.path)
                .collect::<Vec<_>>()
        };

        let after = app("one\n\n- two\nkey: 2\n", json!([{"name": "A", "value": "2"}]), 81);
        assert_eq!(
            paths(after),
            ["spec.containers[web].args[1]", "spec.containers[web].env[A].value", "spec.grid[1][1]"]
        );
        assert_eq!(paths(app("one\n\n- two\nkey: 1\n", json!([]), 80)), ["spec.containers[web].env"]);
        assert!(Diff::between(None, Some(&before), None).lines.iter().all(|line| line.path.is_none()));
    }
}
