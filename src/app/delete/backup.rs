//! The backup before a delete.

use std::io::Write;
use std::path::Path;

use crate::app::operation::Job;
use crate::app::{Error, Operation};
use crate::object::Object;
use crate::plan::backup;

impl Operation {
    /// Writes the members that this delete removes to a new file that only its owner can read, as manifests that
    /// deploy accepts. It holds Secret values, and not the contents of volumes.
    ///
    /// # Errors
    /// If the file exists or cannot be written, or the plan was not made `with_contents`.
    pub fn write_backup(&self, path: &Path) -> Result<(), Error> {
        let members: Vec<Object> = match &self.job {
            Job::Delete(deletion) => {
                deletion.members.iter().filter(|object| self.plan.membership.is_member(object)).cloned().collect()
            }
            Job::Deploy(_) => return Err(Error::Usage("Only a delete has a backup".into())),
        };
        if members.iter().any(Object::is_metadata_only) {
            return Err(Error::Usage("A backup needs a plan that was made with the objects' contents".into()));
        }
        write_new_private_file(path, &backup::manifests(&members, self.plan.rules.remembered()))
            .map_err(|source| Error::Backup { path: path.to_owned(), source })
    }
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
