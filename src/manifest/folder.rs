//! Finds the manifest files in a folder.

use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::ManifestError;
use super::error::Problem;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Lists the manifests under `root` in path order, following links, with an error for all that could hide one.
pub(super) fn manifests(root: &Path) -> Vec<Result<PathBuf, ManifestError>> {
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut found: Vec<Result<PathBuf, ManifestError>> = walk
        .filter_entry(|entry| entry.depth() == 0 || !is_volume_internal(entry))
        .filter_map(|entry| match entry {
            Ok(entry) if entry.file_type().is_dir() || !has_manifest_extension(entry.path()) => None,
            Ok(entry) if entry.file_type().is_file() => Some(Ok(entry.into_path())),
            // Opening a named pipe would wait for ever.
            Ok(entry) => Some(Err(Problem::SpecialFile.in_file(entry.path().to_string_lossy()))),
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                let problem = error.into_io_error().map_or(Problem::LinkLoop, |cause| explain(&path, cause));
                Some(Err(problem.in_file(path.to_string_lossy())))
            }
        })
        .collect();
    if found.is_empty() {
        found.push(Err(Problem::NoManifests.in_file(root.to_string_lossy())));
    }
    // kapp sorts whole paths as text, which puts `a.yaml` before `a/b.yaml`.
    found.sort_by(|a, b| a.as_deref().ok().map(Path::as_os_str).cmp(&b.as_deref().ok().map(Path::as_os_str)));
    found
}

/// Says why `path` could not be opened. "No such file" would puzzle someone who can see a link of that name.
pub(super) fn explain(path: &Path, cause: io::Error) -> Problem {
    if cause.kind() == io::ErrorKind::NotFound && path.is_symlink() {
        Problem::DanglingLink
    } else {
        Problem::Unreadable(cause)
    }
}

/// A mounted ConfigMap keeps its files in `..<timestamp>/`, links that as `..data`, and links each file from there.
/// Following all three would read every file three times.
fn is_volume_internal(entry: &DirEntry) -> bool {
    entry.file_type().is_dir()
        && entry.file_name().as_encoded_bytes().starts_with(b"..")
        && entry.path().with_file_name("..data").is_symlink()
}

fn has_manifest_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}
