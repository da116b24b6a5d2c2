//! The backup before a delete.

use std::io::Write;
use std::path::Path;

use crate::error::Error;
use crate::object::Object;
use crate::plan::{Plan, backup};

/// Writes the members that the plan removes to a new file that only its owner can read.
pub(super) fn write(path: &Path, plan: &Plan) -> Result<(), Error> {
    let members: Vec<Object> =
        plan.leaving.iter().filter(|object| plan.app.membership.is_member(object)).cloned().collect();
    write_new_private_file(path, &backup::manifests(&members, plan.rules.remembered()))
        .map_err(|source| Error::Backup { path: path.to_owned(), source })
}

/// The file gets its name only once it is whole, so that a part of a backup never passes for one.
fn write_new_private_file(path: &Path, content: &str) -> std::io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut file =
        tempfile::Builder::new().prefix(path.file_name().unwrap_or_default()).suffix(".partial").tempfile_in(folder)?;
    file.write_all(content.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    #[cfg(unix)]
    std::fs::File::open(folder)?.sync_all()?;
    Ok(())
}
