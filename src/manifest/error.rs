//! What can be wrong with the input. No message quotes a value from a manifest, since it may be a Secret's.

use std::io;
use std::sync::Arc;

use super::Origin;
use super::limits::{MAX_ALIAS_BYTES, MAX_DEPTH, MAX_INPUT_BYTES, MAX_OBJECTS, MAX_PARSED_BYTES, MIB};

/// Why some input cannot be used. Displays the file, the line if there is one, the cause and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {problem}", .line.map_or_default(|line| format!(":{line}")))]
pub struct ManifestError {
    file: Arc<str>,
    line: Option<usize>,
    problem: Problem,
}

impl ManifestError {
    pub(super) fn is_shared_limit(&self) -> bool {
        matches!(
            self.problem,
            Problem::TooManyBytes | Problem::TooManyObjects | Problem::TooMuchMemory | Problem::AliasExpansion
        )
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("cannot be read: {0}; check the path and its permissions")]
    Unreadable(io::Error),
    #[error("is a link to something that does not exist; repair or remove the link")]
    DanglingLink,
    #[error("is a link to a folder that contains it; remove the loop")]
    LinkLoop,
    #[error("is not a regular file; move it out of the folder, or name it by itself")]
    SpecialFile,
    #[error("the folder has no .yaml, .yml or .json files; check the path")]
    NoManifests,
    #[error("cannot be fetched: {0}; check the URL, or download the file and pass its path")]
    Download(String),

    #[error("the text is not valid {0}; save the file as UTF-8")]
    Encoding(&'static str),
    #[error("found a NUL character, as in a binary file or UTF-16 without a byte order mark; save the file as UTF-8")]
    Nul,
    #[error("invalid {format} at column {column}: {cause}; {advice}")]
    Syntax { format: &'static str, column: usize, cause: String, advice: &'static str },
    #[error("a mapping or sequence is used as a key; if this is a {{{{ template }}}}, render or quote it")]
    CollectionKey,
    #[error("a Secret has a key without a colon, which may be the rest of a value; quote values that have commas")]
    BareKey,
    #[error("this key is null or too large a number; quote it")]
    UnusableKey,
    #[error("JSON has no infinity or NaN; quote the value if it is text")]
    NotFinite,
    #[error("the value does not fit its !!{0} tag; correct the value or remove the tag")]
    TagMismatch(&'static str),
    #[error("the !!binary value is not base64 of UTF-8 text; remove the tag to keep it as base64")]
    Binary,
    #[error("the merge key << needs a mapping or a sequence of mappings; quote it if it is an ordinary key")]
    Merge,
    #[error("an alias is used inside its own anchor; remove the cycle")]
    AliasCycle,
    #[error(
        "kind or items appears twice, so one object would hide another; separate them with ---, or with - in a list"
    )]
    MissingSeparator,
    #[error("the list is one page of a longer one, as metadata.continue shows; export it again in full")]
    PartialList,

    #[error("the document is {0}, not a Kubernetes object; make it a mapping with apiVersion, kind and metadata")]
    NotAnObject(&'static str),
    #[error("{0} is missing or empty; add it, or leave the file out if it is not a manifest")]
    Missing(&'static str),
    #[error("apiVersion or kind has a space in it; check the indentation of the next line")]
    RunOn,
    #[error("metadata.name is missing; add it, or set kind to exactly Config if this is kapp configuration")]
    AlmostConfig,
    #[error("{field} is {found}, not {expected}; {advice}")]
    WrongType { field: String, found: &'static str, expected: &'static str, advice: &'static str },

    #[error("the input exceeds the limit of {} MiB; split it into several apps", MAX_INPUT_BYTES / MIB)]
    TooManyBytes,
    #[error("the input exceeds the limit of {MAX_OBJECTS} objects; split it into several apps")]
    TooManyObjects,
    #[error("parsing exceeds the limit of {} MiB of memory; split it into several apps", MAX_PARSED_BYTES / MIB)]
    TooMuchMemory,
    #[error("nesting exceeds the depth limit of {MAX_DEPTH} levels; flatten the document")]
    TooDeep,
    #[error("aliases expand past the limit of {} MiB; use fewer, or split the input into several apps", MAX_ALIAS_BYTES / MIB)]
    AliasExpansion,
}

impl Problem {
    /// A syntax error at `line` of `text`. Parsers notice a slip in pasted text a little late and do not name it, and
    /// the message cannot show the line, so this looks for the usual ones.
    pub fn syntax(format: &'static str, cause: String, text: &str, line: usize, column: usize) -> Self {
        let slip = |line: &str| match line.trim_start() {
            start if start.starts_with("```") => Some("remove the Markdown code fence"),
            start if start.starts_with("//") || start.starts_with("/*") => Some("remove the // or /* comment"),
            _ if line.contains('\u{a0}') => Some("replace the no-break space there or just before with a plain space"),
            _ if line.contains("{{") => Some("if this is a {{ template }}, render or quote it"),
            _ => None,
        };
        let advice = text.lines().take(line).skip(line.saturating_sub(3)).find_map(slip);
        Self::Syntax { format, column, cause, advice: advice.unwrap_or("correct the syntax there or just before") }
    }

    pub fn in_file(self, file: impl Into<Arc<str>>) -> ManifestError {
        ManifestError { file: file.into(), line: None, problem: self }
    }

    pub fn at(self, origin: Origin) -> ManifestError {
        ManifestError { file: origin.file, line: Some(origin.line), problem: self }
    }
}
