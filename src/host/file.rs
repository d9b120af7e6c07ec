//! Writes files so that nobody ever reads half of one.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// Makes the directory and any above it, for this user alone.
pub fn private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A link stays a link and a file keeps its mode; a new file gets 0600.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    write(path, content, false)
}

/// The same for a person's own file, which has to outlast a power cut.
pub fn replace_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    write(path, content, true)
}

fn write(path: &Path, content: &[u8], durable: bool) -> io::Result<()> {
    let follow = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    let path = std::iter::successors(Some(std::path::absolute(path)?), follow).take(40).last();
    let path = path.unwrap_or_default();
    let dir = path.parent().unwrap_or(&path);
    private_dir(dir)?;
    let mut file = tempfile::Builder::new().suffix(".tmp").tempfile_in(dir)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(content)?;
    if durable {
        file.as_file().sync_all()?;
    }
    file.persist(&path).map(drop).map_err(|failed| failed.error)
}
