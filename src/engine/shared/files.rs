//! Small readings of the files in a config directory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{Metadata, ReadDir};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;
use serde_json::Value;

use crate::engine::Reading;
use crate::host::file;

pub fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// One that is there and cannot be read is a problem.
pub fn listed(dir: &Path, reading: &mut Reading) -> Option<ReadDir> {
    let entries = dir.read_dir();
    if let Some(error) = entries.as_ref().err().filter(|it| it.kind() != ErrorKind::NotFound) {
        reading.problems.push(format!("cannot read {}: {error}", dir.display()));
    }
    entries.ok()
}

pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// No more than so many of its bytes.
pub fn start(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file::open(path)?.take(most).read_to_end(&mut bytes).map(|_| bytes)
}

/// Null if it cannot be read.
pub fn document(path: &Path) -> Value {
    serde_json::from_slice(&file::read(path).unwrap_or_default()).unwrap_or_default()
}

pub fn changed_at(path: &Path) -> Option<Timestamp> {
    modified(&path.metadata().ok()?)
}

pub fn modified(file: &Metadata) -> Option<Timestamp> {
    file.modified().ok()?.try_into().ok()
}

/// The conversation that a log belongs to, by `find` from its first bytes. A log is opened for this
/// only once, however often the meter lists it.
pub fn owner(path: &Path, find: fn(&str) -> Option<&str>) -> Option<String> {
    static KNOWN: Mutex<BTreeMap<OsString, String>> = Mutex::new(BTreeMap::new());
    if let Some(id) = KNOWN.lock().ok()?.get(path.as_os_str()) {
        return Some(id.clone());
    }
    let id = find(&String::from_utf8_lossy(&start(path, 4096).ok()?))?.to_owned();
    KNOWN.lock().ok()?.insert(path.into(), id.clone());
    Some(id)
}

/// The first plain string under this key, in JSON that may be cut short.
pub fn string_at<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    let key = format!("\"{key}\":");
    let mut values = json.match_indices(&key).map(|(at, _)| json[at + key.len()..].trim_start());
    let value = values.find_map(|value| value.strip_prefix('"'))?;
    Some(value.split_once('"')?.0)
}
