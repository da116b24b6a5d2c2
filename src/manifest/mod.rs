//! Reads files, folders, standard input and URLs into documents that know their file and line.
//!
//! YAML and JSON mean here what they mean to kubectl: `0644` is 420 and `off` is false. Input that cannot be read in
//! full is an error and is never skipped, because an object that is missing from the input gets pruned.

mod budget;
mod download;
mod error;
mod folder;
mod input;
mod json;
mod limits;
mod list;
mod repeats;
mod scalar;
mod split;
mod text;
mod validate;
mod yaml;

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::thread;

use futures::channel::oneshot;
use futures::future::join_all;
use itertools::Itertools;
use rayon::prelude::*;
use serde_json::Value;

use self::budget::Budget;
pub use self::error::ManifestError;
use self::error::Problem;
use self::input::Input;

/// A place to read manifests from. `Debug` leaves out a text's content, and a URL's credentials and query.
#[derive(Clone, derive_more::Debug)]
#[non_exhaustive]
pub enum Source {
    /// A file with any name, or a folder that is searched recursively for `.yaml`, `.yml` and `.json` files.
    Path(PathBuf),
    /// The standard input of this process.
    Stdin,
    /// An `http://` or `https://` URL.
    Url(#[debug("{:?}", download::name(_0))] String),
    /// Manifests that are already in memory.
    Text {
        /// What messages call this text, in place of a file name.
        name: String,
        /// YAML or JSON.
        #[debug(skip)]
        text: String,
    },
}

impl Source {
    /// `None` for what is not a regular file, or a folder of those.
    #[cfg(feature = "cli")]
    pub(crate) fn size_on_disk(&self) -> Option<u64> {
        let Self::Path(path) = self else { return None };
        let size =
            |file: &std::path::Path| file.metadata().ok().filter(std::fs::Metadata::is_file).map(|file| file.len());
        if path.is_dir() { folder::manifests(path).into_iter().map(|file| size(&file.ok()?)).sum() } else { size(path) }
    }
}

impl FromStr for Source {
    type Err = !;

    /// Reads `-` as standard input, `http://…` and `https://…` as a URL, and anything else as a path.
    fn from_str(argument: &str) -> Result<Self, !> {
        let is_web = |scheme: &str| scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https");
        Ok(match argument.split_once("://") {
            Some((scheme, _)) if is_web(scheme) => Self::Url(argument.to_owned()),
            _ if argument == "-" => Self::Stdin,
            _ => Self::Path(argument.into()),
        })
    }
}

/// Where a document starts. Displays as `file:line`.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{file}{}", if *line == 0 { String::new() } else { format!(":{line}") })]
#[non_exhaustive]
pub struct Origin {
    /// A path, `stdin`, a URL without its credentials and query, or the name of a text.
    pub file: Arc<str>,
    /// The line, counted from 1. It is 0 in a stored revision, which has none.
    pub line: usize,
}

/// One YAML or JSON document, or one item of a list.
#[derive(Clone, derive_more::Debug)]
#[non_exhaustive]
pub struct Document {
    /// Its content. `Debug` leaves it out, since it may be a Secret's.
    #[debug(skip)]
    pub value: Value,
    /// Where it starts.
    pub origin: Origin,
}

/// What [`read`] found. It derefs to the documents.
#[derive(Clone, Debug, Default, derive_more::Deref, derive_more::DerefMut, derive_more::IntoIterator)]
#[non_exhaustive]
pub struct Documents {
    /// In the order of the sources.
    #[deref]
    #[deref_mut]
    #[into_iterator(owned, ref)]
    pub documents: Vec<Document>,
    /// The files that hold nothing, as a failed generator leaves them. A deploy does not prune beside one.
    pub empty_files: Vec<Arc<str>>,
}

/// Reads Kubernetes objects from all `sources`, in order, with lists unpacked and empty documents left out.
///
/// Every document returned is a mapping with `apiVersion`, `kind` and (but for a kapp `Config`) a name or
/// `generateName`. Its name, namespace, labels and annotations are strings where they are present and not null.
///
/// # Errors
///
/// Returns the problems of all sources together: one that cannot be read or parsed, a folder without manifests, a
/// document that is not an object as described above, or input past a limit on its size.
pub async fn read(sources: &[Source]) -> Result<Documents, Vec<ManifestError>> {
    let budget = Arc::new(Budget::default());
    let inputs = join_all(sources.iter().map(|source| Input::fetch(source, &budget))).await;

    // Not `spawn_blocking`: a runtime waits for those tasks as it shuts down, and stdin or a pipe may never end.
    let (sender, receiver) = oneshot::channel();
    let failed = |cause: std::io::Error| vec![Problem::Unreadable(cause).in_file("the manifests")];
    thread::Builder::new().spawn(move || drop(sender.send(read_inputs(inputs, &budget)))).map_err(failed)?;
    receiver.await.map_err(|stopped| failed(std::io::Error::other(stopped)))?
}

/// Parses YAML or JSON documents of any shape, with lists unpacked and empty documents left out.
///
/// `name` stands for the file in origins and errors.
///
/// ```
/// let documents = appctl::manifest::parse("example", "# A comment\n---\nmode: 0644\n")?;
/// assert_eq!(documents[0].value["mode"], 420);
/// assert_eq!(documents[0].origin.to_string(), "example:3");
/// # Ok::<(), appctl::manifest::ManifestError>(())
/// ```
///
/// # Errors
///
/// Returns the first syntax error, or says which limit on its size the text exceeds.
pub fn parse(name: &str, text: &str) -> Result<Vec<Document>, ManifestError> {
    let budget = Budget::default();
    budget.spend_input(text.len()).map_err(|problem| problem.in_file(name))?;
    text::parse(&name.into(), text, &budget)
}

fn read_inputs(inputs: Vec<Result<Input, ManifestError>>, budget: &Budget) -> Result<Documents, Vec<ManifestError>> {
    let inputs: Vec<Result<Input, ManifestError>> = inputs.into_iter().flat_map(Input::expand_folder).collect();
    let parsed: Vec<Result<Documents, ManifestError>> =
        inputs.into_par_iter().map(|input| input?.parse(budget)).collect();
    let empty_files = parsed.iter().flatten().flat_map(|file| file.empty_files.clone()).collect();
    let (documents, mut errors): (Vec<Document>, Vec<ManifestError>) =
        parsed.into_iter().flatten_ok().map(|document| document.and_then(validate::check)).partition_result();

    // Once a shared limit is reached every later file fails too, which is worth saying only once.
    let mut reported = false;
    errors.retain(|error| !error.is_shared_limit() || !std::mem::replace(&mut reported, true));
    if errors.is_empty() { Ok(Documents { documents, empty_files }) } else { Err(errors) }
}
