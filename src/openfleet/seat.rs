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
use crate::model::{ProcessId, SessionId, Span, Stamp, words};

words! {
    /// How a session came by its record.
    Kind {
        Claim = "claim",
        Derive = "derive",
        Root = "root",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Seat {
    /// Unset if a ceiling refused it one.
    pub record: Option<Record>,
    #[serde(rename = "recordPath")]
    pub record_path: Option<PathBuf>,
    pub member: String,
    pub fleet: String,
    pub swarm: Option<String>,
    pub last_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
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

impl Seat {
    fn path(home: &Home, conversation: &str) -> PathBuf {
        home.sessions_dir().join(format!("{conversation}.json"))
    }

    /// It holds the id of the conversation that this process last had.
    fn pointer(home: &Home, process: ProcessId) -> PathBuf {
        home.sessions_dir().join(format!("{}-{}.process", process.pid, process.start))
    }

    pub fn read(home: &Home, conversation: &str) -> Option<Seat> {
        serde_json::from_value(json::read(&Seat::path(home, conversation))?.into()).ok()
    }

    /// That of the conversation which this process had before `/clear` or `/resume`.
    pub fn of_process(home: &Home, process: ProcessId) -> Option<Seat> {
        let conversation = file::read_text(Seat::pointer(home, process)).ok()?;
        let seat = Seat::read(home, super::home::checked(&conversation).ok()?)?;
        (seat.ours.process == Some(process)).then_some(seat)
    }

    pub fn write(&self, home: &Home, conversation: &str) -> io::Result<()> {
        json::write(&Seat::path(home, conversation), self)?;
        let Some(pointer) = self.ours.process.map(|id| Seat::pointer(home, id)) else {
            return Ok(());
        };
        match file::read_text(&pointer) {
            Ok(known) if known == conversation => Ok(()),
            _ => file::replace(&pointer, conversation.as_bytes()),
        }
    }

    /// For a process that is exiting.
    pub fn vacate(&self, home: &Home) {
        let _ = self.ours.process.map(|id| std::fs::remove_file(Seat::pointer(home, id)));
    }
}

/// What one such file says.
#[derive(Clone, Debug, PartialEq)]
pub struct Seating {
    pub conversation: SessionId,
    pub process: Option<ProcessId>,
    pub transcript: Option<PathBuf>,
}

/// All of them, kept current.
#[derive(Default)]
pub struct Seats {
    stamp: Option<Stamp>,
    /// By conversation: the file's stamp, its fleet and member, and the rest.
    files: BTreeMap<String, (Stamp, String, Seating)>,
    by_member: HashMap<String, Vec<Seating>>,
}

impl Seats {
    /// Every write is a rename, so it shows in the directory. Returns whether any tie is new.
    pub fn refresh(&mut self, home: &Home) -> bool {
        let dir = home.sessions_dir();
        let metadata = dir.metadata().ok();
        // Two changes in one tick of the clock share a stamp.
        let is_fresh = |file: &std::fs::Metadata| {
            let age = file.modified().ok().and_then(|at| at.elapsed().ok());
            age.is_some_and(|age| age < Span::millis(50).std())
        };
        let stamp = metadata.as_ref().filter(|dir| !is_fresh(dir)).map(Stamp::of);
        if std::mem::replace(&mut self.stamp, stamp) == stamp && stamp.is_some() {
            return false;
        }
        let mut before = std::mem::take(&mut self.files);
        for entry in dir.read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let Some(id) = name.strip_suffix(".json") else { continue };
            let Ok(stamp) = entry.metadata().map(|file| Stamp::of(&file)) else { continue };
            let read = || {
                let Seat { fleet, member, ours, .. } =
                    Seat::read(home, id).filter(|seat| seat.record.is_some())?;
                let (conversation, Ours { process, transcript, .. }) = (SessionId(id.into()), ours);
                let seating = Seating { conversation, process, transcript };
                Some((stamp, format!("{fleet}/{member}"), seating))
            };
            let known = before.remove(id).filter(|(known, ..)| *known == stamp);
            self.files.extend(known.or_else(read).map(|file| (id.to_owned(), file)));
        }
        let before = std::mem::take(&mut self.by_member);
        for (_, member, seating) in self.files.values() {
            self.by_member.entry(member.clone()).or_default().push(seating.clone());
        }
        self.by_member != before
    }

    pub fn of(&self, fleet: &str, member: &str) -> &[Seating] {
        self.by_member.get(&format!("{fleet}/{member}")).map_or(&[], Vec::as_slice)
    }

    /// The fleet and the member that a hook has tied this conversation to.
    pub fn member_of(&self, conversation: &SessionId) -> Option<(&str, &str)> {
        self.files.get(&conversation.0)?.1.split_once('/')
    }
}
