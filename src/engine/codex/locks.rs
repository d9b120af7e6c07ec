//! Says which process holds each thread, by `thread-writer-locks/ID.lock`.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::engine::shared::files;
use crate::host::process::{self, Facts};
use crate::model::{ProcessId, Span};

pub const FOLDER: &str = "thread-writer-locks";
/// A lock outlives SIGKILL, and a resume takes it again without a sign.
const RECHECK: Span = Span::secs(15);
/// A file is there a moment before it is locked.
const YOUNG: Span = Span::secs(3);

pub struct Held {
    pub id: String,
    pub lock: PathBuf,
    pub holder: Facts,
    pub command: Vec<String>,
    pub since: Timestamp,
}

#[derive(Default)]
pub struct Locks(HashMap<PathBuf, Known>);

struct Known {
    checked_at: Timestamp,
    made_at: Timestamp,
    holder: Option<(ProcessId, Vec<String>)>,
}

pub fn list(home: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    files::entries(&home.join(FOLDER)).filter_map(|lock| {
        let id = files::name(&lock).strip_suffix(".lock").filter(|id| !id.starts_with('.'))?;
        Some((id.to_owned(), lock))
    })
}

impl Locks {
    /// With `is_stirred`, some process has just started, and may have taken any lock.
    pub fn held(&mut self, home: &Path, is_stirred: bool, now: Timestamp) -> io::Result<Vec<Held>> {
        let dated = list(home).filter_map(|(id, lock)| Some((id, files::changed_at(&lock)?, lock)));
        let all: Vec<_> = dated.collect();
        let made: HashMap<_, _> = all.iter().map(|(_, at, lock)| (lock.as_os_str(), at)).collect();
        self.0.retain(|lock, known| {
            made.get(lock.as_os_str()) == Some(&&known.made_at) || !lock.starts_with(home)
        });
        let mut facts: HashMap<ProcessId, Option<Facts>> = HashMap::new();
        for known in self.0.values_mut() {
            let Some((id, _)) = &known.holder else { continue };
            if !facts.contains_key(id) {
                facts.insert(*id, process::same(*id)?);
            }
            known.holder.take_if(|(id, _)| facts[id].is_none());
        }
        let is_due = |known: &Known| {
            let is_eager = is_stirred || now < known.made_at + YOUNG;
            let rest = if is_eager { Span::millis(200) } else { RECHECK };
            known.holder.is_none() && now > known.checked_at + rest
        };
        let due = Vec::from_iter(all.iter().filter(|(.., it)| self.0.get(it).is_none_or(is_due)));
        if !due.is_empty() {
            let paths: Vec<PathBuf> = due.iter().map(|(.., lock)| lock.clone()).collect();
            let is_recheck = paths.iter().all(|it| self.0.contains_key(it));
            let holders = match process::lock_holders(&paths) {
                // These stay due, and a later pass has the answer.
                Err(error) if is_recheck && error.kind() == io::ErrorKind::WouldBlock => Vec::new(),
                holders => holders?,
            };
            for ((_, made_at, lock), pid) in due.into_iter().zip(holders) {
                let found = pid.map(process::facts).transpose()?.flatten();
                let holder = found.as_ref().map(|it| (it.id, process::command(it.id.pid)));
                facts.extend(found.map(|it| (it.id, Some(it))));
                self.0.insert(lock.clone(), Known { checked_at: now, made_at: *made_at, holder });
            }
        }
        let held = all.into_iter().filter_map(|(id, since, lock)| {
            let (holder, command) = self.0.get(&lock)?.holder.clone()?;
            Some(Held { id, lock, holder: facts.get(&holder)?.clone()?, command, since })
        });
        Ok(held.collect())
    }
}
