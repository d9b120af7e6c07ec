//! Opens files so that nothing under a file's name can make us wait, and writes them so that nobody
//! ever reads half of one.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_DIRECTORY, O_NOCTTY, O_NONBLOCK};

/// The most that is read whole. Some CLIs keep a conversation in one document.
const LARGEST: u64 = 256 << 20;

/// For reading. Anything but a regular file is an error that says what it is: opening a FIFO waits
/// for a writer, and a device may never end.
pub fn open(path: impl AsRef<Path>) -> io::Result<File> {
    open_with(File::options().read(true), path)
}

pub fn open_with(options: &mut OpenOptions, path: impl AsRef<Path>) -> io::Result<File> {
    // Merely opening a device or a FIFO can have effects.
    refuse_irregular(path.as_ref())?;
    // It may have been replaced since. The flags mean nothing to a regular file.
    let file = options.custom_flags(O_NONBLOCK | O_NOCTTY).open(path)?;
    ensure_regular(&file.metadata()?)?;
    Ok(file)
}

/// For a path from the command line, which may be a pipe from the caller's shell, as `<(...)` is.
pub fn open_argument(path: &Path) -> io::Result<File> {
    let is_ours = ["/dev/stdin", "/dev/fd", "/proc/self/fd"].iter().any(|it| path.starts_with(it));
    if is_ours { File::open(path) } else { open(path) }
}

/// For writing to a FIFO, without waiting. It fails unless some process has that open to read.
pub fn open_pipe(path: &Path) -> io::Result<File> {
    if !path.symlink_metadata()?.file_type().is_fifo() {
        return Err(io::Error::other("it is not a FIFO"));
    }
    File::options().write(true).custom_flags(O_NONBLOCK | O_NOCTTY).open(path)
}

pub fn open_dir(path: impl AsRef<Path>) -> io::Result<File> {
    File::options().read(true).custom_flags(O_DIRECTORY).open(path)
}

pub fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (open(path)?, Vec::new());
    let is_over = file.metadata()?.len() > LARGEST
        || file.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 > LARGEST;
    if is_over { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

pub fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    io::read_to_string(&read(path)?[..])
}

/// The path, if SQLite can be left to open it and the files that it keeps beside it.
pub fn database(path: &Path) -> io::Result<&Path> {
    for suffix in ["", "-wal", "-shm", "-journal"] {
        let mut part = path.as_os_str().to_owned();
        part.push(suffix);
        refuse_irregular(part.as_ref())
            .map_err(|error| io::Error::other(format!("{}: {error}", part.display())))?;
    }
    Ok(path)
}

/// Whether something has this name that `open` would refuse.
pub fn is_irregular(path: &Path) -> bool {
    refuse_irregular(path).is_err()
}

/// What keeps a path from being examined is left for the opening to report.
fn refuse_irregular(path: &Path) -> io::Result<()> {
    path.metadata().map_or(Ok(()), |found| ensure_regular(&found))
}

/// `/dev/null` passes, since a link to it is the usual way to say "empty".
fn ensure_regular(found: &Metadata) -> io::Result<()> {
    let is_null = || fs::metadata("/dev/null").is_ok_and(|null| null.rdev() == found.rdev());
    let what = match found.file_type() {
        kind if kind.is_file() || (kind.is_char_device() && is_null()) => return Ok(()),
        kind if kind.is_dir() => "a directory",
        kind if kind.is_fifo() => "a FIFO",
        kind if kind.is_socket() => "a socket",
        _ => "a device",
    };
    Err(io::Error::other(format!("it is {what}, not a regular file")))
}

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
