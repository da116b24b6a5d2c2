//! Cuts a text between documents, so that the parts can be parsed independently.
//!
//! YAML forbids a `---` marker at the start of a line inside any scalar, anchors end with their document, and no line
//! of JSON starts that way. So cutting there changes no meaning, and kubectl does the same.

use std::iter;
use std::sync::Arc;

use super::Origin;

pub(super) const BOM: char = '\u{feff}';

/// Some whole documents of a file.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub file: &'a Arc<str>,
    pub text: &'a str,
    lines_before: usize,
}

impl<'a> Part<'a> {
    pub fn whole(file: &'a Arc<str>, text: &'a str) -> Self {
        Self { file, text, lines_before: 0 }
    }

    /// Locates a line of this part, counted from 1, in the file.
    pub fn origin(&self, line: usize) -> Origin {
        Origin { file: self.file.clone(), line: self.lines_before + line }
    }

    /// Cuts at every start of a document that leaves at least `min_bytes` since the last cut.
    pub fn split(mut self, min_bytes: usize) -> impl Iterator<Item = Self> {
        iter::from_fn(move || {
            let (bytes, lines) = first_cut(self.text, min_bytes);
            let (text, rest) = self.text.split_at_checked(bytes)?;
            let part = Self { text, ..self };
            self = Self { text: rest, lines_before: self.lines_before + lines, ..self };
            (!text.is_empty()).then_some(part)
        })
    }

    /// Drops what kubectl accepts at the start of a document and a YAML 1.2 parser does not.
    pub fn without_prefix(self) -> Self {
        let text = self.text.trim_start_matches(BOM);
        let text = text.strip_prefix("---").filter(|rest| rest.starts_with(['#', BOM])).unwrap_or(text);
        Self { text: text.trim_start_matches(BOM), ..self }
    }
}

/// The line, counted from 1, that holds the byte at `offset`.
pub(super) fn line_of(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

/// Counts the bytes and lines before the first cut, which is the end of `text` if there is no other.
fn first_cut(text: &str, min_bytes: usize) -> (usize, usize) {
    let (mut bytes, mut lines) = (0, 0);
    // A directive such as `%YAML 1.1` belongs to the document whose marker follows it.
    let mut after_directive = false;
    for line in text.split_inclusive('\n') {
        // A byte order mark shows where another file was appended.
        let starts_document = line.starts_with(BOM) || (is_marker(line) && !after_directive);
        if starts_document && bytes >= min_bytes.max(1) {
            break;
        }
        after_directive = line.trim_start_matches(BOM).starts_with('%')
            || (after_directive && line.trim_start().chars().next().is_none_or(|first| first == '#'));
        bytes += line.len();
        lines += 1;
    }
    (bytes, lines)
}

fn is_marker(line: &str) -> bool {
    line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(['\n', '\r', ' ', '\t', '#', BOM]))
}
