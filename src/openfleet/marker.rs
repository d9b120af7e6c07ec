//! Once-markers: whoever creates the file writes the line. Ours is also locked until then, so that a
//! marker whose writer died can be told from one whose writer is at work.

use std::fs::TryLockError::WouldBlock;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::host::file;

/// A writer that does not lock has appended its line long before its marker is this old.
const ABANDONED: Duration = Duration::from_secs(2);

pub enum MarkerState {
    Ours(Marker),
    /// The line is in the ledger.
    Written,
    /// Another writer has the marker, and either is about to write the line or has just died.
    /// Or the loop has yet to read whether it is written.
    Contested,
    /// A writer of ours has it, and is at work.
    Reserved,
}

/// The right to write one line. If that is not written, the marker is given back.
pub struct Marker {
    path: PathBuf,
    kept: bool,
    _lock: File,
}

impl Marker {
    pub(super) fn take(dir: &Path, name: &str) -> io::Result<MarkerState> {
        file::private_dir(dir)?;
        let path = dir.join(name);
        // It is locked before it has its name, so nobody has to wait for that.
        let new = tempfile::NamedTempFile::new_in(dir)?;
        let _ = new.as_file().try_lock();
        let found = match new.persist_noclobber(&path) {
            Ok(file) => return Ok(MarkerState::Ours(Marker { path, kept: false, _lock: file })),
            Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => file::open(&path),
            Err(failed) => return Err(failed.error),
        };
        Ok(match found {
            Err(error) if error.kind() == ErrorKind::NotFound => MarkerState::Contested,
            Err(error) => return Err(error),
            Ok(file) if matches!(file.try_lock(), Err(WouldBlock)) => MarkerState::Reserved,
            Ok(file) if !is_old(&file)? || file.metadata()?.nlink() == 0 => MarkerState::Contested,
            Ok(file) => MarkerState::Ours(Marker { path, kept: false, _lock: file }),
        })
    }

    pub(super) fn keep(mut self) {
        self.kept = true;
    }
}

/// One from the future counts as old, or a clock that was set back would block its line.
fn is_old(marker: &File) -> io::Result<bool> {
    let age = marker.metadata()?.modified()?.elapsed();
    Ok(age.unwrap_or_else(|ahead| ahead.duration()) >= ABANDONED)
}

impl Drop for Marker {
    fn drop(&mut self) {
        if !self.kept {
            let _ = fs::remove_file(&self.path);
        }
    }
}
