//! Text differences between two states of an object, with secret values masked.

mod mask;
mod paths;
mod view;

use std::time::{Duration, Instant};

use itertools::Itertools;
pub(crate) use mask::Masker;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;
use similar::{Algorithm, ChangeTag, TextDiff};
pub(crate) use view::{strip_bookkeeping, strip_nested_labels, visible};

use crate::object::escape::one_line;
use crate::object::keys;

/// After this long, a correct but longer diff is good enough.
const REFINEMENT_TIME: Duration = Duration::from_millis(500);

/// What happens to a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LineKind {
    /// It stays.
    Same,
    /// It goes.
    Removed,
    /// It is new.
    Added,
    /// It stands for unchanged lines that are left out.
    Gap,
}

/// One line of a diff.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Line {
    /// What happens to it.
    pub kind: LineKind,
    /// Its number before the change, from 0.
    pub old_number: Option<usize>,
    /// Its number after the change, from 0.
    pub new_number: Option<usize>,
    /// Its text in pieces, each with whether those words changed.
    pub pieces: Vec<(bool, String)>,
    /// On the first line of a hunk, where its changes are, such as `spec.template.spec.containers[web].env`.
    pub path: Option<String>,
}

impl Line {
    /// `-`, `+` or a space.
    pub fn sign(&self) -> char {
        match self.kind {
            LineKind::Removed => '-',
            LineKind::Added => '+',
            LineKind::Same | LineKind::Gap => ' ',
        }
    }
}

/// How to show a diff.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Unchanged lines around each change; `None` shows all.
    pub context: Option<usize>,
    /// Hide secret values.
    pub mask: bool,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self { context: Some(2), mask: true }
    }
}

/// The lines that differ between two YAML texts, with their context.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Diff {
    /// Empty when nothing differs.
    pub lines: Vec<Line>,
}

impl Diff {
    pub(crate) fn between(before: Option<&Value>, after: Option<&Value>, context: Option<usize>) -> Self {
        let sides = before.zip(after);
        let [before, after] = [before, after].map(|value| value.map_or_default(to_yaml));
        let deadline = Instant::now() + REFINEMENT_TIME;
        let diff = TextDiff::configure().algorithm(Algorithm::Myers).deadline(deadline).diff_lines(&before, &after);
        let (mut lines, mut starts) = (Vec::new(), Vec::new());
        for hunk in diff.grouped_ops(context.unwrap_or(usize::MAX).min(before.len())) {
            starts.push(lines.len());
            if hunk.first().is_some_and(|op| op.old_range().start > 0) {
                let pieces = vec![(false, "...".into())];
                lines.push(Line { kind: LineKind::Gap, old_number: None, new_number: None, pieces, path: None });
            }
            for change in hunk.iter().flat_map(|op| diff.iter_inline_changes_deadline(op, Some(deadline))) {
                lines.push(Line {
                    kind: match change.tag() {
                        ChangeTag::Equal => LineKind::Same,
                        ChangeTag::Delete => LineKind::Removed,
                        ChangeTag::Insert => LineKind::Added,
                    },
                    old_number: change.old_index(),
                    new_number: change.new_index(),
                    path: None,
                    pieces: (change.iter_strings_lossy())
                        .map(|(changed, words)| (changed, words.trim_end_matches('\n').to_owned()))
                        .collect(),
                });
            }
        }
        if let Some((old, new)) = sides {
            name_hunks(&mut lines, &starts, [(old, &before), (new, &after)]);
        }
        Self { lines }
    }
}

fn name_hunks(lines: &mut [Line], starts: &[usize], sides: [(&Value, &String); 2]) {
    // The first and the last changed line of a side have in common what all of its lines do.
    let ends = |(start, end): (usize, usize)| {
        [LineKind::Removed, LineKind::Added].map(|kind| {
            let mut numbers = lines[start..end]
                .iter()
                .filter(|line| line.kind == kind)
                .filter_map(|line| line.old_number.or(line.new_number));
            [numbers.next(), numbers.next_back()].into_iter().flatten().collect_vec()
        })
    };
    let hunks = starts.iter().copied().chain([lines.len()]).tuple_windows().map(ends).collect_vec();
    let found = [0, 1].map(|side| {
        paths::of_lines(sides[side].0, sides[side].1, &hunks.iter().flat_map(|hunk| &hunk[side]).copied().collect())
    });
    for (start, hunk) in starts.iter().zip(&hunks) {
        let paths =
            hunk.iter().zip(&found).flat_map(|(numbers, found)| numbers.iter().filter_map(|number| found.get(number)));
        lines[*start].path = paths::shared(&paths.collect_vec());
    }
}

/// Plain lines, each starting with its sign. With `{:#}`, a hunk begins with its path in place of `...`.
impl std::fmt::Display for Diff {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.lines.iter().try_for_each(|line| {
            if let Some(path) = line.path.as_ref().filter(|_| f.alternate()) {
                writeln!(f, "@@ {} @@", one_line(path))?;
                if line.kind == LineKind::Gap {
                    return Ok(());
                }
            }
            writeln!(f, "{} {}", line.sign(), line.pieces.iter().map(|(_, words)| words.as_str()).collect::<String>())
        })
    }
}

/// YAML with sorted keys, in which a multi-line string takes a line for each of its own.
pub fn to_yaml(value: &Value) -> String {
    // Folding a long line would spread a one-word change over the lines that follow.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    let value = Yaml { value, is_name: false };
    serde_saphyr::to_string_with_options(&value, options).unwrap_or_else(|_| format!("{:#}\n", value.value))
}

/// A value in which a name stays on one line, whatever it holds.
struct Yaml<'a> {
    value: &'a Value,
    is_name: bool,
}

impl Serialize for Yaml<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.value {
            Value::String(name) if self.is_name && name.contains('\n') => DoubleQuoted(name).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(|value| Yaml { value, ..*self })),
            Value::Object(map) => serializer.collect_map(map.iter().map(|(key, value)| {
                (
                    key,
                    Yaml {
                        value,
                        is_name: ["name", "generateName", "resourceNames", keys::IDENTITY].contains(&key.as_str()),
                    },
                )
            })),
            scalar => scalar.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_multi_line_value_differs_line_by_line() {
        let file = |middle: &str| json!({"data": {"file": format!("1\n2\n3\n{middle}\n5\n6\n7\n")}});
        let diff = Diff::between(Some(&file("colour blue")), Some(&file("colour green")), Some(1));
        assert_eq!(diff.to_string(), "  ...\n      3\n-     colour blue\n+     colour green\n      5\n");
        assert!(diff.lines[3].pieces.contains(&(true, "green".to_owned())));
    }

    #[test]
    fn yaml_reads_back_as_it_was() {
        let value =
            json!({"on": ["yes", "0644", "1_000", "", " a\n b \n", "a\r\nb", "\u{85}\u{1b}", "x ".repeat(200)]});
        assert_eq!(crate::manifest::parse("test", &to_yaml(&value)).unwrap()[0].value, value);
    }
}
