//! One file for each system of work queues, behind one trait. Each works through the system's own
//! CLI and files, and none ever beats, pulses, claims or renews for a worker.

mod barkpark;
mod kraken;
mod run;
mod spur;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
pub use barkpark::{Spent, spent};
use serde::de::DeserializeOwned;

use crate::host::process::Environment;
use crate::model::{Board, Handed, Holder, Matter, QueueKind, SessionId, Site, Tie};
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
pub struct At<'a> {
    pub site: &'a Site,
    pub entry: &'a policy::Queue,
    pub policy: &'a Policy,
}

/// The methods that run its CLI block, and an error from them means that nothing is known.
pub trait System {
    /// Where its files show that it is in use, on this machine or in this project.
    fn trace(&self, home: &Path, cwd: Option<&Path>) -> Option<PathBuf>;

    /// What its files say. One that cannot be read now is left out.
    fn ties(&self, _at: At) -> Vec<Tie> {
        Vec::new()
    }

    /// The worker that a process with this environment is.
    fn worker(&self, _environment: &Environment) -> Option<String> {
        None
    }

    /// Whether this command only waits for work.
    fn is_parked(&self, command: &[String]) -> bool;

    /// `workers` are those on this machine.
    fn read(&self, at: At, workers: &BTreeSet<String>, before: &Board) -> Result<Board>;

    /// Without `release` it only finds what the worker holds.
    fn hand_back(&self, at: At, holder: &Holder, reason: &str, release: bool) -> Result<Handed>;

    fn answer(&self, _at: At, _matter: &Matter, _text: &str) -> Result<()> {
        bail!("it takes no answers")
    }
}

impl<'a> At<'a> {
    pub fn of(site: &'a Site, policy: &'a Policy) -> Option<At<'a>> {
        Some(At { site, entry: policy.queue(site)?, policy })
    }

    pub fn system(self) -> &'static dyn System {
        of(self.entry.kind)
    }

    fn tie(self, worker: String, session: String, task: Option<String>) -> Tie {
        Tie { site: self.site.clone(), worker, session: SessionId(session), task }
    }
}

/// The sites of every entry. One that names no project is in each that these directories lie in.
pub fn sites<'a>(policy: &Policy, cwds: impl Iterator<Item = &'a Path> + Clone) -> BTreeSet<Site> {
    let mut sites = BTreeSet::new();
    for entry in &policy.settings.queues {
        let site = policy.site(entry);
        if entry.kind == QueueKind::Spur && site.dir.is_none() {
            let dirs = cwds.clone().filter_map(|cwd| spur::Spur.trace(&policy.home, Some(cwd)));
            sites.extend(dirs.map(|dir| Site { dir: Some(dir), ..site.clone() }));
        } else {
            sites.insert(site);
        }
    }
    sites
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
