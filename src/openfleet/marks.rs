//! Once-markers: whoever creates the file writes the line. Ours is also locked until then, so that a
//! marker whose writer died can be told from one whose writer is at work.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::host::{file, lock};

/// A writer that does not lock has appended its line long before its marker is this old.
const ABANDONED: Duration = Duration::from_secs(2);

pub enum Turn {
    Ours(Mark),
    /// The line is in the ledger.
    Written,
    /// Another writer has the marker, and either is about to write the line or has just died.
    Contested,
    /// A writer of ours has it, and is at work.
    Reserved,
}

/// The right to write one line. If that is not written, the marker is given back.
pub struct Mark {
    path: PathBuf,
    kept: bool,
    _lock: File,
}

impl Mark {
    pub(super) fn take(dir: &Path, name: &str) -> io::Result<Turn> {
        file::private_dir(dir)?;
        let path = dir.join(name);
        let made = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let (file, is_new) = match made {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => match file::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Turn::Contested),
                found => (found?, false),
            },
            made => (made?, true),
        };
        if is_new {
            // Another writer may be trying the lock, to learn just that.
            lock::within(&file, ABANDONED / 4);
        } else if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Ok(Turn::Reserved);
        } else if !is_old(&file)? || file.metadata()?.nlink() == 0 {
            return Ok(Turn::Contested);
        }
        Ok(Turn::Ours(Mark { path, kept: false, _lock: file }))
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

impl Drop for Mark {
    fn drop(&mut self) {
        if !self.kept {
            let _ = fs::remove_file(&self.path);
        }
    }
}
