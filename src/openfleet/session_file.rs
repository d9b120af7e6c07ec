//! `sessions/<id>.json`, which ties a conversation to its member. The reference tool's hooks keep
//! the same file, and leave the keys that we add.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::json::{self, Object};
use super::record::Record;
use super::{Approvals, Home};
use crate::host::file;
use crate::model::{ProcessId, SessionId, Span, Stamp};

/// How a session came by its record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordKind {
    Claim,
    Derive,
    Root,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionFile {
    /// Unset if a ceiling refused it one.
    pub record: Option<Record>,
    #[serde(rename = "recordPath")]
    pub record_path: Option<PathBuf>,
    pub member: String,
    pub fleet: String,
    pub swarm: Option<String>,
    pub last_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<RecordKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approvals: Option<Approvals>,
    #[serde(rename = "fleet_atc")]
    pub ours: Ours,
    #[serde(flatten)]
    pub others: Object,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ours {
    pub process: Option<ProcessId>,
    pub transcript: Option<PathBuf>,
    /// Where the variables for its tools go.
    pub env_file: Option<PathBuf>,
    /// This process has passed the ceiling, so its prompts need no further check.
    pub admitted: bool,
    /// Its last prompt has had a finished reply.
    pub answered: bool,
    /// The last refusal that is in the ledger.
    pub refused: Option<String>,
}

impl SessionFile {
    fn path(home: &Home, conversation: &str) -> PathBuf {
        home.sessions_dir().join(format!("{conversation}.json"))
    }

    /// It holds the id of the conversation that this process last had.
    fn pointer(home: &Home, process: ProcessId) -> PathBuf {
        home.sessions_dir().join(format!("{}-{}.process", process.pid, process.start))
    }

    pub fn read(home: &Home, conversation: &str) -> Option<SessionFile> {
        serde_json::from_value(json::read(&SessionFile::path(home, conversation))?.into()).ok()
    }

    /// That of the conversation which this process had before `/clear` or `/resume`.
    pub fn of_process(home: &Home, process: ProcessId) -> Option<SessionFile> {
        let conversation = file::read_text(SessionFile::pointer(home, process)).ok()?;
        let file = SessionFile::read(home, super::home::checked(&conversation).ok()?)?;
        (file.ours.process == Some(process)).then_some(file)
    }

    pub fn write(&self, home: &Home, conversation: &str) -> io::Result<()> {
        json::write(&SessionFile::path(home, conversation), self)?;
        let Some(process) = self.ours.process else { return Ok(()) };
        let pointer = SessionFile::pointer(home, process);
        match file::read_text(&pointer) {
            Ok(known) if known == conversation => Ok(()),
            _ => file::replace(&pointer, conversation.as_bytes()),
        }
    }

    /// For a process that is exiting.
    pub fn vacate(&self, home: &Home) {
        let _ = self.ours.process.map(|id| std::fs::remove_file(SessionFile::pointer(home, id)));
    }
}

/// What one such file says.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionLink {
    pub fleet: String,
    pub member: String,
    pub conversation: SessionId,
    pub process: Option<ProcessId>,
    pub transcript: Option<PathBuf>,
}

/// All of them, kept current.
#[derive(Default)]
pub struct SessionLinks {
    /// Goes up whenever any link has changed.
    pub version: u64,
    stamp: Option<Stamp>,
    /// By conversation.
    files: BTreeMap<String, (Stamp, Option<SessionLink>)>,
    /// By fleet and by member, as of the last whole reading.
    by_member: HashMap<String, HashMap<String, Vec<SessionLink>>>,
}

impl SessionLinks {
    /// Every write is a rename, so it shows in the directory. Returns whether the budget was enough.
    pub fn catch_up(&mut self, home: &Home, budget: &mut u64) -> bool {
        let dir = home.sessions_dir();
        // Two changes in one tick of the clock share a stamp.
        let is_fresh = |file: &std::fs::Metadata| {
            let age = file.modified().ok().and_then(|at| at.elapsed().ok());
            age.is_some_and(|age| age < Span::millis(50).std())
        };
        let stamp = dir.metadata().ok().filter(|dir| !is_fresh(dir)).as_ref().map(Stamp::of);
        if stamp.is_some() && stamp == self.stamp {
            return true;
        }
        let mut before = std::mem::take(&mut self.files);
        for entry in dir.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some((id, file)) = name.strip_suffix(".json").zip(entry.metadata().ok()) else {
                continue;
            };
            if *budget == 0 {
                self.files.append(&mut before);
                return false;
            }
            let known = before.remove(id).filter(|(known, _)| *known == Stamp::of(&file));
            let read = || {
                *budget = budget.saturating_sub(file.len());
                (Stamp::of(&file), SessionLink::read(home, id))
            };
            self.files.insert(id.to_owned(), known.unwrap_or_else(read));
        }
        let before = std::mem::take(&mut self.by_member);
        for link in self.files.values().filter_map(|(_, link)| link.as_ref()) {
            let members = self.by_member.entry(link.fleet.clone()).or_default();
            members.entry(link.member.clone()).or_default().push(link.clone());
        }
        self.version += u64::from(self.by_member != before);
        self.stamp = stamp;
        true
    }

    pub fn members(&self, fleet: &str) -> impl Iterator<Item = &String> {
        self.by_member.get(fleet).into_iter().flat_map(HashMap::keys)
    }

    pub fn of_member(&self, fleet: &str, member: &str) -> &[SessionLink] {
        self.by_member.get(fleet).and_then(|it| it.get(member)).map_or(&[], Vec::as_slice)
    }

    pub fn of_conversation(&self, id: &SessionId) -> Option<&SessionLink> {
        self.files.get(&id.0)?.1.as_ref()
    }
}

impl SessionLink {
    fn read(home: &Home, id: &str) -> Option<SessionLink> {
        let file = SessionFile::read(home, id).filter(|file| file.record.is_some())?;
        let SessionFile { fleet, member, ours: Ours { process, transcript, .. }, .. } = file;
        Some(SessionLink { fleet, member, conversation: SessionId(id.into()), process, transcript })
    }
}
