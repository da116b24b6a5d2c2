//! Turns a source into text.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::budget::Budget;
use super::error::Problem;
use super::limits::{MAX_INPUT_BYTES, MIB};
use super::split::line_of;
use super::{Documents, ManifestError, Origin, Source, download, folder, text};

/// A source with the network part done, so that only blocking work remains.
pub(super) enum Input {
    Path(PathBuf),
    Stdin,
    Bytes { name: Arc<str>, bytes: Vec<u8> },
}

impl Input {
    pub async fn fetch(source: &Source, budget: &Budget) -> Result<Self, ManifestError> {
        Ok(match source {
            Source::Path(path) => Self::Path(path.clone()),
            Source::Stdin => Self::Stdin,
            Source::Url(url) => {
                let name: Arc<str> = download::name(url).into();
                Self::Bytes {
                    bytes: download::get(url, budget).await.map_err(|problem| problem.in_file(name.clone()))?,
                    name,
                }
            }
            Source::Text { name, text } => {
                budget.spend_input(text.len()).map_err(|problem| problem.in_file(name.as_str()))?;
                Self::Bytes { name: name.as_str().into(), bytes: text.clone().into_bytes() }
            }
        })
    }

    /// Replaces a folder with its manifest files, and passes anything else on.
    pub fn expand_folder(input: Result<Self, ManifestError>) -> Vec<Result<Self, ManifestError>> {
        match input {
            Ok(Self::Path(path)) if path.is_dir() => {
                folder::manifests(&path).into_iter().map(|file| file.map(Self::Path)).collect()
            }
            other => vec![other],
        }
    }

    pub fn parse(self, budget: &Budget) -> Result<Documents, ManifestError> {
        let (file, bytes): (Arc<str>, Result<Vec<u8>, Problem>) = match self {
            Self::Path(path) => (path.to_string_lossy().into(), read_file(&path, budget)),
            Self::Stdin => ("stdin".into(), read_all(io::stdin().lock(), 0, budget)),
            Self::Bytes { name, bytes } => (name, Ok(bytes)),
        };
        let bytes = bytes.map_err(|problem| problem.in_file(file.clone()))?;

        // A byte order mark overrides UTF-8, which is how PowerShell's UTF-16 is read.
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            let line = line_of(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default());
            return Err(Problem::Encoding(encoding.name()).at(Origin { file, line }));
        }
        let documents = text::parse(&file, &text, budget)?;
        Ok(Documents { documents, empty_files: text.trim().is_empty().then_some(file).into_iter().collect() })
    }
}

fn read_file(path: &Path, budget: &Budget) -> Result<Vec<u8>, Problem> {
    let file = File::open(path).map_err(|cause| folder::explain(path, cause))?;
    match usize::try_from(file.metadata().map_err(Problem::Unreadable)?.len()) {
        Ok(size) if size <= MAX_INPUT_BYTES => read_all(file, size, budget),
        _ => Err(Problem::TooManyBytes),
    }
}

/// Reads in steps, because a pipe or a device has no size and may have no end.
pub(super) fn read_all(mut reader: impl Read, expected: usize, budget: &Budget) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::with_capacity(expected);
    loop {
        match reader.by_ref().take(MIB as u64).read_to_end(&mut bytes).map_err(Problem::Unreadable)? {
            // A short step has met the end. Reading on would make a terminal ask for a second Ctrl-D.
            count if count < MIB => return budget.spend_input(count).map(|()| bytes),
            count => budget.spend_input(count)?,
        }
    }
}
