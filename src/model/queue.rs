//! Work queues, in terms that fit each of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ChannelId, NeedId, NeedKind, SessionId, SessionKey, words};

words! {
    QueueKind {
        Kraken = "kraken",
        Barkpark = "barkpark",
        Spur = "spur",
    }
}

/// One queue: an entry of the policy, and for one that is kept in a project, which project.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueueId {
    pub name: String,
    pub dir: Option<PathBuf>,
}

impl std::fmt::Display for QueueId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let project = self.dir.as_ref().and_then(|dir| dir.file_name());
        f.write_str(&self.name)?;
        project.map_or(Ok(()), |it| write!(f, " in {}", it.display()))
    }
}

/// What a queue's files, or a process's environment, say of one session.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkerLink {
    pub queue_id: QueueId,
    pub worker: String,
    pub session: SessionId,
    pub task: Option<String>,
}

/// A session's place as a worker. It outlasts the claim that showed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueWorker {
    pub queue_id: QueueId,
    pub name: String,
    /// The one that its claim file names.
    pub task: Option<String>,
    pub wakes: Vec<Timestamp>,
    /// The work that it was last woken for, and how often in a row.
    pub offered: (Vec<String>, u32),
    pub lease_return: Option<LeaseReturn>,
}

/// How far the handing back of a worker's lease has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeaseReturn {
    pub tries: u32,
    /// Unset once it is over.
    pub next_try: Option<Timestamp>,
    #[serde(skip)]
    pub busy: bool,
}

/// What one reading of a queue found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueueSnapshot {
    /// When the reading began.
    pub at: Timestamp,
    pub workers: BTreeMap<String, WorkerStatus>,
    /// The tasks that any worker may take.
    pub startable: Vec<String>,
    #[serde(rename = "matters")]
    pub items: Vec<QueueItem>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerStatus {
    pub task: Option<String>,
    pub title: Option<String>,
    /// When its lease runs out, unless the worker renews it.
    pub lease_ends: Option<Timestamp>,
    /// What is addressed to it.
    pub waiting: Vec<String>,
    /// What it has answered, though the queue still lists that as waiting.
    pub answered: Vec<String>,
}

/// Something in a queue that needs a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueItem {
    pub id: String,
    /// `Ask` takes an answer, and `Idle` is only listed.
    pub kind: NeedKind,
    pub task: String,
    pub text: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueState {
    pub queue_id: QueueId,
    /// The last that could be read.
    pub snapshot: QueueSnapshot,
    /// Why the latest could not.
    pub error: Option<String>,
    /// For each task, how many workers have been lost on it, and when the last was.
    pub losses: BTreeMap<String, (u32, Timestamp)>,
    pub comments: Vec<Comment>,
}

/// A person's answer to an item. It is on record before it is posted, and never posted twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub need: NeedId,
    pub origin: Option<ChannelId>,
    #[serde(skip)]
    pub busy: bool,
}

/// A session, as a queue's files may name it.
#[derive(Clone, Debug, PartialEq)]
pub struct LeaseHolder {
    pub worker: String,
    pub sessions: BTreeSet<SessionId>,
    /// A rule gives it that name, and no other session at work has it. So a claim in that name is
    /// its own, unless the claim names another session.
    pub owns_name: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueueJob {
    /// Give up the lease of this worker, if it is this session that holds it.
    HandBack { key: SessionKey, holder: LeaseHolder, reason: String, release: bool },
    /// Post a person's answer to an item.
    Answer { need: NeedId, item: QueueItem, text: String },
}

#[derive(Clone, Debug, PartialEq)]
pub enum LeaseResult {
    /// It held nothing.
    Nothing,
    Released(String),
    /// It still holds this task.
    Kept(String),
    /// It has left, and its mail waits.
    Left,
}

impl QueueState {
    /// The one that the worker's claim file names, or else the queue itself.
    pub fn task_of<'a>(&'a self, worker: &'a QueueWorker) -> Option<&'a String> {
        worker.task.as_ref().or_else(|| self.snapshot.workers.get(&worker.name)?.task.as_ref())
    }
}

impl QueueSnapshot {
    /// The work that this worker could take now.
    pub fn waiting_for(&self, worker: &str) -> Vec<String> {
        let own = self.workers.get(worker).into_iter().flat_map(|status| &status.waiting);
        own.chain(&self.startable).cloned().collect()
    }
}

/// Fit to be an argument, and to be typed: no option, no space and no sign that means anything.
pub fn is_plain_name(name: &str) -> bool {
    (1..=200).contains(&name.len())
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "._:/-".contains(c))
}
