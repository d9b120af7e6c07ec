//! Work queues, in terms that fit each of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ChannelId, NeedId, NeedKind, SessionId, SessionKey, words};

words! {
    QueueKind {
        Kraken = "kraken",
        Barkpark = "barkpark",
        Spur = "spur",
    }
}

/// One queue: an entry of the policy, and for one that is kept in a project, which project.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    pub name: String,
    pub dir: Option<PathBuf>,
}

impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let project = self.dir.as_ref().and_then(|dir| dir.file_name());
        write!(
            f,
            "{}{}",
            self.name,
            project.map_or(String::new(), |it| format!(" in {}", it.display()))
        )
    }
}

/// What a queue's files, or a process's environment, say of one session.
#[derive(Clone, Debug, PartialEq)]
pub struct Tie {
    pub site: Site,
    pub worker: String,
    pub session: SessionId,
    pub task: Option<String>,
}

/// A session's place as a worker. It outlasts the claim that showed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Post {
    pub site: Site,
    pub worker: String,
    /// The one that its claim file names.
    pub task: Option<String>,
    pub wakes: Vec<Timestamp>,
    /// The work that it was last woken for, and how often in a row.
    pub offered: (Vec<String>, u32),
    pub handing: Option<Handing>,
}

/// How far the handing back of a worker's lease has got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handing {
    pub tries: u32,
    /// Unset once it is over.
    pub next_try: Option<Timestamp>,
    #[serde(skip)]
    pub busy: bool,
}

/// What one reading of a queue found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Board {
    /// When the reading began.
    pub at: Timestamp,
    pub workers: BTreeMap<String, Desk>,
    /// The tasks that any worker may take.
    pub startable: Vec<String>,
    pub matters: Vec<Matter>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Desk {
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
pub struct Matter {
    pub id: String,
    /// `Ask` takes an answer, and `Idle` is only listed.
    pub kind: NeedKind,
    pub task: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueState {
    pub site: Site,
    /// The last that could be read.
    pub board: Board,
    /// Why the latest could not.
    pub error: Option<String>,
    /// For each task, how many workers have been lost on it, and when the last was.
    pub losses: BTreeMap<String, (u32, Timestamp)>,
    pub comments: Vec<Comment>,
}

/// A person's answer to a matter. It is on record before it is posted, and never posted twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comment {
    pub need: NeedId,
    pub origin: Option<ChannelId>,
    #[serde(skip)]
    pub busy: bool,
}

/// A session, as a queue's files may name it.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub worker: String,
    pub sessions: BTreeSet<SessionId>,
    /// A rule gives it that name, and no other session at work has it. So a claim in that name is
    /// its own, unless the claim names another session.
    pub owns_name: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum QueueJob {
    /// Give up the lease of this worker, if it is this session that holds it.
    HandBack {
        key: SessionKey,
        holder: Holder,
        reason: String,
        release: bool,
    },
    Answer {
        need: NeedId,
        matter: Matter,
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Handed {
    /// It held nothing.
    Nothing,
    Released(String),
    /// It still holds this task.
    Kept(String),
    /// It has left, and its mail waits.
    Left,
}

impl Board {
    /// The work that this worker could take now.
    pub fn waiting_for(&self, worker: &str) -> Vec<String> {
        let own = self.workers.get(worker).into_iter().flat_map(|desk| &desk.waiting);
        own.chain(&self.startable).cloned().collect()
    }
}

/// Fit to be an argument, and to be typed: no option, no space and no sign that means anything.
pub fn is_plain_name(name: &str) -> bool {
    (1..=200).contains(&name.len())
        && name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "._:/-".contains(c))
}
