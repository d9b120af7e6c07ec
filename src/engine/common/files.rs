//! Small readings of the files in a config directory.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;

use crate::engine::Metered;
use crate::host::file;
use crate::model::{Conversation, EngineName, SessionId};

pub fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

pub fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub fn changed_at(path: &Path) -> Option<Timestamp> {
    path.metadata().ok()?.modified().ok()?.try_into().ok()
}

/// The conversation that a log belongs to, by `find` from its first bytes. A log is opened for this
/// only once, however often the meter lists it.
pub fn owner(path: &Path, find: fn(&str) -> Option<&str>) -> Option<String> {
    static KNOWN: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());
    if let Some(id) = KNOWN.lock().ok()?.get(path) {
        return Some(id.clone());
    }
    let mut head = Vec::new();
    file::open(path).ok()?.take(4096).read_to_end(&mut head).ok()?;
    let id = find(&String::from_utf8_lossy(&head))?.to_owned();
    KNOWN.lock().ok()?.insert(path.to_owned(), id.clone());
    Some(id)
}

/// The first plain string under this key, in JSON that may be cut short.
pub fn string_at<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    let key = format!("\"{key}\":");
    let value = json
        .match_indices(&key)
        .find_map(|(at, _)| json[at + key.len()..].trim_start().strip_prefix('"'))?;
    Some(value.split_once('"')?.0)
}

pub fn metered(engine: EngineName, account: &Path, id: String, path: PathBuf) -> Metered {
    let conversation = Conversation { engine, account: account.to_owned(), id: SessionId(id) };
    Metered { path, conversation, is_main: true, cwd: None }
}
