//! Finds the logs, which are `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;

use super::locks;
use crate::engine::Metered;
use crate::engine::common::files;
use crate::model::{EngineName, Span};

/// An id begins with the time at which it was made, and the folder is that day in some zone.
pub fn locate(home: &Path, id: &str) -> Option<PathBuf> {
    static KNOWN: Mutex<BTreeMap<(PathBuf, String), PathBuf>> = Mutex::new(BTreeMap::new());
    let key = (home.to_owned(), id.to_owned());
    if let Some(path) = KNOWN.lock().ok()?.get(&key).filter(|path| path.exists()) {
        return Some(path.clone());
    }
    let millis = i64::from_str_radix(id.replace('-', "").get(..12)?, 16).ok()?;
    let made = Timestamp::from_millisecond(millis).ok()?;
    let days = [made, made - Span::hours(24), made + Span::hours(24)];
    let folders = days.map(|day| home.join(day.strftime("sessions/%Y/%m/%d").to_string()));
    let path =
        folders.iter().flat_map(|it| files::entries(it)).find(|it| thread_of(it) == Some(id))?;
    KNOWN.lock().ok()?.insert(key, path.clone());
    Some(path)
}

fn thread_of(log: &Path) -> Option<&str> {
    let stem = files::name(log).strip_prefix("rollout-")?.strip_suffix(".jsonl")?;
    stem.get(stem.len().checked_sub(36)?..)
}

/// The thread itself, or for a subagent the one at the top of its tree.
pub fn root_of(log: &Path) -> Option<String> {
    files::owner(log, |head| {
        let is_subagent = head.contains("\"source\":{\"subagent\"");
        head.contains("\"source\":").then_some(())?;
        files::string_at(head, "session_id")
            .filter(|_| is_subagent)
            .or(files::string_at(head, "id"))
    })
}

pub fn metered(home: &Path, transcript: Option<&Path>) -> Vec<Metered> {
    let logs: Vec<PathBuf> = match transcript {
        Some(own) => {
            let loaded = locks::list(home).filter_map(|(id, _)| locate(home, &id));
            let root = root_of(own);
            loaded
                .filter(|log| log != own && root_of(log) == root)
                .chain([own.to_owned()])
                .collect()
        }
        None => {
            let walk = |folder| walkdir::WalkDir::new(home.join(folder)).max_depth(4);
            let all = ["sessions", "archived_sessions"].into_iter().flat_map(walk).flatten();
            all.map(walkdir::DirEntry::into_path).collect()
        }
    };
    let file = |path: PathBuf| {
        let (thread, root) = (thread_of(&path)?.to_owned(), root_of(&path)?);
        Some(Metered {
            is_main: thread == root,
            ..files::metered(EngineName::Codex, home, root, path)
        })
    };
    logs.into_iter().filter_map(file).collect()
}
