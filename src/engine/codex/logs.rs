//! Finds the logs, which are `sessions/YYYY/MM/DD/rollout-TIME-ID.jsonl`. A thread that is rewound
//! goes on in `rollout-TIME-ID_PART.jsonl`, under that day, and leaves its earlier logs as they are.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::time::Instant;

use itertools::Itertools;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use jiff::Timestamp;
use walkdir::{DirEntry, WalkDir};

use super::locks;
use crate::engine::shared::files;
use crate::engine::{Metered, Sieve};
use crate::host::file;
use crate::model::Span;

/// A folder is a day in the CLI's own zone.
const ZONES: Span = Span::hours(24);
/// Two changes to a folder within this time may leave it with the same stamp.
const TICK: Span = Span::millis(50);

/// A thread's logs, and how things stood when they were listed.
struct Known {
    logs: Vec<PathBuf>,
    at: Timestamp,
    recent: [Option<Timestamp>; 3],
}

static KNOWN: LazyLock<Mutex<HashMap<(OsString, String), Known>>> = LazyLock::new(Mutex::default);

/// The one that it writes to.
pub fn locate(home: &Path, id: &str) -> Option<PathBuf> {
    all_of(home, id, Timestamp::now())?.pop()
}

pub fn changed_at(home: &Path, id: &str) -> Option<Timestamp> {
    files::changed_at(&locate(home, id)?)
}

/// Where a first log, or the first folder on the way to it, will appear.
pub fn awaited_folders(home: &Path, now: Timestamp) -> impl Iterator<Item = PathBuf> {
    let days = [now - ZONES, now, now + ZONES].map(|day| folder(home, day)).into_iter();
    days.filter_map(|day| day.ancestors().take(5).find(|it| it.is_dir()).map(Into::into))
}

fn folder(home: &Path, day: Timestamp) -> PathBuf {
    home.join(day.strftime("sessions/%Y/%m/%d").to_string())
}

/// Oldest first. No folder is listed again until one in which a new log could be has changed.
fn all_of(home: &Path, id: &str, now: Timestamp) -> Option<Vec<PathBuf>> {
    let key = (home.into(), id.to_owned());
    let recent = [now - ZONES, now, now + ZONES].map(|day| files::changed_at(&folder(home, day)));
    let (mut logs, since) = match KNOWN.lock().ok()?.get(&key) {
        Some(known) if known.logs.last().is_some_and(|log| log.exists()) => {
            let is_settled = recent.iter().flatten().all(|&at| at + TICK < known.at);
            if known.recent == recent && is_settled && now < known.at + ZONES {
                return Some(known.logs.clone());
            }
            (known.logs.clone(), known.at)
        }
        // An id begins with the time at which it was made.
        _ => {
            let millis = i64::from_str_radix(id.replace('-', "").get(..12)?, 16).ok()?;
            (Vec::new(), Timestamp::from_millisecond(millis).ok()?)
        }
    };
    let first = folder(home, since.min(now) - ZONES);
    let is_late_enough = |it: &DirEntry| it.path() >= first || first.starts_with(it.path());
    let walk = WalkDir::new(home.join("sessions")).follow_links(true).max_depth(4).into_iter();
    let found = walk.filter_entry(is_late_enough).flatten().map(DirEntry::into_path);
    logs.extend(found.filter(|log| ids_of(log).is_some_and(|(thread, _)| thread == id)));
    logs.sort_by(|a, b| ids_of(a).cmp(&ids_of(b)));
    logs.dedup();
    if !logs.is_empty() {
        KNOWN.lock().ok()?.insert(key, Known { logs: logs.clone(), at: now, recent });
    }
    Some(logs)
}

/// Its thread's, and its own if it follows a rewind.
fn ids_of(log: &Path) -> Option<(&str, &str)> {
    let stem = files::name(log).strip_prefix("rollout-")?.strip_suffix(".jsonl")?;
    let (stem, part) = stem.split_once('_').unwrap_or((stem, ""));
    Some((stem.get(stem.len().checked_sub(36)?..)?, part))
}

/// The thread itself, or for a subagent the one at the top of its tree. Older versions (0.130) name
/// only a subagent's parent. A side chat belongs to the thread that it was opened from.
fn root_of(log: &Path) -> Option<String> {
    files::owner(log, |head| {
        let is_subagent = head.contains("\"source\":{\"subagent\"");
        // 0.58 puts all of AGENTS.md before the source.
        (head.contains("\"source\":") || head.contains("\"instructions\":")).then_some(())?;
        if files::string_at(head, "thread_source") == Some("tui_side_chat") {
            return files::string_at(head, "forked_from_id");
        }
        let above = ["session_id", "parent_thread_id"].map(|key| files::string_at(head, key));
        above[0].or(above[1]).filter(|_| is_subagent).or(files::string_at(head, "id"))
    })
}

/// The same by its id. That never changes, so for a known thread no file is looked at.
pub fn root_of_thread(home: &Path, id: &str) -> Option<String> {
    let key = (home.into(), id.to_owned());
    let known = KNOWN.lock().ok()?.get(&key).and_then(|known| known.logs.first().cloned());
    known.and_then(|log| root_of(&log)).or_else(|| root_of(&locate(home, id)?))
}

/// The subagents of a thread that are loaded. The meter asks this of one thread after another, so
/// those of all threads are listed together, and stand for a moment.
fn helpers_of(home: &Path, root: &str) -> Vec<String> {
    type Listed = (Instant, PathBuf, HashMap<String, Vec<String>>);
    thread_local!(static LISTED: RefCell<Option<Listed>> = const { RefCell::new(None) });
    LISTED.with_borrow_mut(|listed| {
        listed.take_if(|(at, of, _)| at.elapsed() > TICK.std() || of != home);
        let (.., helpers) = listed.get_or_insert_with(|| {
            let rooted =
                locks::list(home).filter_map(|(id, _)| Some((root_of_thread(home, &id)?, id)));
            let helpers = rooted.filter(|(root, id)| root != id).into_group_map();
            (Instant::now(), home.to_owned(), helpers)
        });
        helpers.get(root).cloned().unwrap_or_default()
    })
}

pub fn metered(home: &Path, transcript: Option<&Path>, is_wanted: Sieve) -> Vec<Metered> {
    let is_wanted = |log: &PathBuf| ids_of(log).is_some() && is_wanted(log);
    let logs: Vec<PathBuf> = match transcript {
        Some(own) => {
            let (root, now) = (root_of(own), Timestamp::now());
            let helpers = root.as_ref().map(|it| helpers_of(home, it)).unwrap_or_default();
            let tree = helpers.into_iter().chain(root.clone());
            let logs = tree.filter_map(|id| all_of(home, &id, now)).flatten();
            logs.filter(|log| log != own).chain([own.to_owned()]).filter(is_wanted).collect()
        }
        None => {
            let walk = |folder| WalkDir::new(home.join(folder)).max_depth(4);
            let all = ["sessions", "archived_sessions"].into_iter().flat_map(walk).flatten();
            all.map(DirEntry::into_path).filter(is_wanted).collect()
        }
    };
    let file = |path: PathBuf| {
        let ids = ids_of(&path)?;
        // The meter reports one that it cannot open.
        let root = root_of(&path).or_else(|| file::is_irregular(&path).then(|| ids.0.into()))?;
        let is_main = ids == (&root, "");
        Some(Metered { is_main, ..super::CLI.metered(home, root, path) })
    };
    logs.into_iter().filter_map(file).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_a_thread_through_rewinds_on_later_days() {
        let home = tempfile::tempdir().unwrap();
        // It was made on 2026-12-31.
        let id = "01a2cd4d-a436-7451-9cf4-a11721aa1d4a";
        let write = |day: &str, part: &str| {
            let name = format!("sessions/{day}/rollout-2027-01-01T00-00-00-{id}{part}.jsonl");
            let log = home.path().join(name);
            std::fs::create_dir_all(log.parent().unwrap()).unwrap();
            std::fs::write(&log, "").unwrap();
            log
        };
        let on = |day: &str| all_of(home.path(), id, format!("{day}T12:00Z").parse().unwrap());
        let mut logs = vec![write("2026/12/31", ""), write("2027/01/09", "_01a2f000")];
        assert_eq!(on("2027-02-01").unwrap(), logs);
        logs.push(write("2027/02/02", "_01a37000"));
        assert_eq!(on("2027-02-01").unwrap(), logs);
        logs.push(write("2027/02/10", "_01a3a000"));
        assert_eq!(on("2027-03-01").unwrap(), logs);
    }
}
