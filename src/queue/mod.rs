//! One file for each system of work queues, behind one trait. Each works through the system's own
//! CLI and files, and none ever beats, pulses, claims or renews for a worker.

mod barkpark;
mod kraken;
mod run;
mod spur;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
pub use barkpark::{SpendRow, spent};
use serde::de::DeserializeOwned;

use crate::host::process::Environment;
use crate::model::{
    LeaseHolder, LeaseResult, NeedKind, QueueId, QueueItem, QueueKind, QueueSnapshot, SessionId,
    WorkerLink,
};
use crate::policy::{self, Policy};

pub const KINDS: [QueueKind; 3] = [QueueKind::Kraken, QueueKind::Barkpark, QueueKind::Spur];
/// These say where a system's files are, so a service has to be given them.
pub const VARIABLES: [&str; 3] = [kraken::STATE_DIR, kraken::TTL, barkpark::HOME];

pub fn of(kind: QueueKind) -> &'static dyn System {
    match kind {
        QueueKind::Kraken => &kraken::Kraken,
        QueueKind::Barkpark => &barkpark::Barkpark,
        QueueKind::Spur => &spur::Spur,
    }
}

/// One queue, with its settings.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub queue_id: &'a QueueId,
    pub entry: &'a policy::Queue,
    pub policy: &'a Policy,
}

pub struct HandBack<'a> {
    pub holder: &'a LeaseHolder,
    pub reason: &'a str,
    /// Without it, what the worker holds is only found.
    pub release: bool,
}

/// The names of the workers on this machine.
type Workers = BTreeSet<String>;

/// The methods that run its CLI block, and an error from them means that nothing is known.
pub trait System {
    /// Where its files show that it is in use, on this machine or in this project.
    fn trace(&self, home: &Path, cwd: Option<&Path>) -> Option<PathBuf>;

    /// What its files say. One that cannot be read now is left out.
    fn links(&self, _cli: Client) -> Vec<WorkerLink> {
        Vec::new()
    }

    /// The worker that a process with this environment is.
    fn worker(&self, _environment: &Environment) -> Option<String> {
        None
    }

    /// Whether this command only waits for work.
    fn is_parked(&self, command: &[String]) -> bool;

    fn read(&self, cli: Client, local: &Workers, before: &QueueSnapshot) -> Result<QueueSnapshot>;

    fn hand_back(&self, cli: Client, request: HandBack) -> Result<LeaseResult>;

    fn answer(&self, _cli: Client, _item: &QueueItem, _text: &str) -> Result<()> {
        bail!("it takes no answers")
    }
}

impl<'a> Client<'a> {
    pub fn of(queue_id: &'a QueueId, policy: &'a Policy) -> Option<Client<'a>> {
        Some(Client { queue_id, entry: policy.queue(queue_id)?, policy })
    }

    pub fn system(self) -> &'static dyn System {
        of(self.entry.kind)
    }

    fn link(self, worker: String, session: String, task: Option<String>) -> WorkerLink {
        WorkerLink { queue_id: self.queue_id.clone(), worker, session: SessionId(session), task }
    }
}

/// The sites of every entry. One that names no project is in each that these directories lie in.
pub fn queue_ids<'a>(
    policy: &Policy,
    cwds: impl Iterator<Item = &'a Path> + Clone,
) -> BTreeSet<QueueId> {
    let mut queue_ids = BTreeSet::new();
    for entry in &policy.settings.queues {
        let queue_id = policy.queue_id(entry);
        if entry.kind == QueueKind::Spur && queue_id.dir.is_none() {
            let dirs = cwds.clone().filter_map(|cwd| spur::Spur.trace(&policy.home, Some(cwd)));
            queue_ids.extend(dirs.map(|dir| QueueId { dir: Some(dir), ..queue_id.clone() }));
        } else {
            queue_ids.insert(queue_id);
        }
    }
    queue_ids
}

fn item(id: String, kind: NeedKind, task: &str, text: String) -> QueueItem {
    QueueItem { id, kind, task: task.into(), text }
}

/// The small JSON files in a folder whose names start so. Nobody writes them atomically.
fn records<T: DeserializeOwned>(dir: &Path, prefix: &str) -> Vec<T> {
    let read = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let is_small = entry.metadata().is_ok_and(|file| file.is_file() && file.len() < 1 << 20);
        (name.starts_with(prefix) && name.ends_with(".json") && is_small).then_some(())?;
        let text = crate::host::file::read_text(entry.path()).ok()?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
    };
    dir.read_dir().into_iter().flatten().flatten().filter_map(read).collect()
}

/// Whether a command has these words, in this order.
fn has_words(command: &[String], wanted: &[&str]) -> bool {
    let mut words = command.iter().map(|word| word.rsplit('/').next().unwrap_or_default());
    wanted.iter().all(|wanted| words.any(|word| word == *wanted))
}
