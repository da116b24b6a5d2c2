//! The file that holds each member as it was when a delete removed it.

use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::Run;
use super::context::{BackupFile, StepError};
use crate::cluster::Detail;
use crate::error::Error;
use crate::object::Object;
use crate::plan::backup::Backup;

/// Fails if no file can be made there, before the run has touched the app's record.
pub(crate) fn check_backup_path(path: &Path) -> Result<(), Error> {
    partial_file(path).map(drop).map_err(failed(path))
}

/// Writes a new file by the rules of a backup.
pub(crate) fn save_export(path: &Path, content: &str) -> Result<(), Error> {
    if path.symlink_metadata().is_ok() {
        return Err(Error::Usage(format!("{} already exists: name another file", path.display())));
    }
    save(path, content, false).map_err(failed(path))
}

impl Run<'_> {
    pub async fn back_up(&self, path: &Path) -> Result<(), Error> {
        let mut contents = Backup::of(self.plan);
        // A member that goes with its owner gets no second look of its own.
        if self.is_survey_stale() {
            let (membership, places) = (&self.plan.app.membership, contents.places());
            let current = self.observer().list_members(membership, &places, |_| Some(Detail::Full)).await?;
            current.objects.iter().for_each(|object| _ = contents.update(object));
        }
        save(path, &contents.to_string(), false).map_err(failed(path))?;
        *self.backup.lock() = Some(BackupFile { path: path.to_owned(), contents, is_saved: true });
        Ok(())
    }

    /// Ends once the backup, if there is one, holds this state of a member.
    pub(super) async fn keep_in_backup(&self, current: &Object) -> Result<(), StepError> {
        if let Some(backup) = &mut *self.backup.lock() {
            backup.is_saved &= !backup.contents.update(current);
        }
        // Other steps get to add theirs, so that one write serves many.
        tokio::task::yield_now().await;
        if let Some(backup) = self.backup.lock().as_mut().filter(|backup| !backup.is_saved) {
            let saved = save(&backup.path, &backup.contents.to_string(), true).map_err(failed(&backup.path));
            saved.map_err(|error| StepError::Failed(error.code(), error.to_string()))?;
            backup.is_saved = true;
        }
        Ok(())
    }
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Backup { path: path.to_owned(), source }
}

/// A file beside `path` that only its owner can read.
fn partial_file(path: &Path) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    tempfile::Builder::new().prefix(path.file_name().unwrap_or_default()).suffix(".partial").tempfile_in(folder)
}

/// The file gets its name only once it is whole, so that a part of a backup never passes for one.
fn save(path: &Path, content: &str, replaces: bool) -> io::Result<()> {
    let mut file = partial_file(path)?;
    file.write_all(content.as_bytes())?;
    file.as_file().sync_all()?;
    let folder = file.path().with_file_name("");
    if replaces { file.persist(path) } else { file.persist_noclobber(path) }?;
    if cfg!(unix) { std::fs::File::open(folder)?.sync_all() } else { Ok(()) }
}
