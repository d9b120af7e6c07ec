//! Bounds a log file that nothing else rotates.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::host::file;

const LONGEST: u64 = 5 << 20;

/// Moves the end of a long log to `NAME.1`. The file is emptied and not renamed, since its writers
/// keep it open; they append, and so carry on at its start.
pub fn rotate(path: &Path) -> io::Result<()> {
    let mut log = match file::open_with(File::options().read(true).write(true), path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        opened => opened?,
    };
    let Some(excess) = log.metadata()?.len().checked_sub(LONGEST) else { return Ok(()) };
    let mut keep = || {
        let mut options = File::options();
        options.create(true).write(true).truncate(true).mode(0o600);
        let mut older = file::open_with(&mut options, path.with_added_extension("1"))?;
        log.seek(SeekFrom::Start(excess))?;
        // What is written meanwhile is kept too.
        io::copy(&mut (&log).take(2 * LONGEST), &mut older).map(drop)
    };
    // On a full disk it is emptied all the same.
    let kept = keep();
    log.set_len(0).and(kept)
}
