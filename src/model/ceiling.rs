//! Budgets and deadlines, and what is done to a session that has reached one.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Budget, Job, Membership, NeedKind, SessionKey, Span};

/// Whose spend is counted together, and who is stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    All,
    Session(SessionKey),
    /// By its config directory.
    Account(PathBuf),
    /// The sessions that the policy's rule at this index matches.
    Rule(usize),
    /// A brain, by its name, through all its restarts.
    Brain(String),
    /// The members of an OpenFleet fleet, or those under one of its swarms.
    Fleet {
        fleet: String,
        swarm: Option<String>,
    },
}

impl Scope {
    pub fn is_fleet(&self) -> bool {
        matches!(self, Scope::Fleet { .. })
    }

    pub fn has(&self, place: &Membership) -> bool {
        matches!(self, Scope::Fleet { fleet, swarm } if place.is_under(fleet, swarm.as_ref()))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ceiling {
    /// Differs for each day and each amount, so that each has a warning and a need of its own.
    pub id: String,
    pub scope: Scope,
    /// Spend counts from here.
    pub since: Timestamp,
    pub budget: Option<Budget>,
    pub deadline: Option<Timestamp>,
    pub ends: Timestamp,
    /// The policy key that sets it; unset for one that `limit` gave.
    pub key: Option<String>,
}

/// A ceiling's hold on one session: nothing automatic is sent to it, and no turn is let run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Restraint {
    pub ceiling: String,
    pub scope: Scope,
    /// `Budget` or `Deadline`.
    pub kind: NeedKind,
    /// Which ceiling was reached, and how to lift it.
    pub reason: String,
    pub remedy: String,
    pub at: Timestamp,
    /// Its ceiling ended at this deadline, so only a person's own work after that lifts it.
    pub lasts_from: Option<Timestamp>,
    /// It had a turn running or pending.
    pub affected: bool,
    /// Tries at interrupting the present turn, and the time of the last.
    pub tries: u8,
    pub tried_at: Option<Timestamp>,
    /// What kept the last try's key from going in.
    pub obstacle: Option<String>,
    /// It has been seen at rest since then.
    pub rested: bool,
    /// A person is typing, and has their grace until then.
    pub deferred_until: Option<Timestamp>,
    /// An interrupt is under way. Not stored: a restart ends it.
    #[serde(skip)]
    pub busy: bool,
}

/// A decision to end a session's process. It is on record before any signal, so that the exit is
/// never taken for a loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub reason: String,
    pub by_hand: bool,
    pub next_try: Timestamp,
    /// Its process has been seen to go.
    pub done: bool,
    /// Why the last try failed.
    pub failure: Option<String>,
    /// Where the text in its input box was saved.
    pub draft: Option<PathBuf>,
    #[serde(skip)]
    pub busy: bool,
}

impl Ending {
    pub fn new(reason: String, by_hand: bool, now: Timestamp) -> Ending {
        Ending {
            reason,
            by_hand,
            next_try: now,
            done: false,
            failure: None,
            draft: None,
            busy: false,
        }
    }
}

/// All that is needed to interrupt or to end a session.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub key: SessionKey,
    /// Whom it is for, and whose typing defers it. It has no text.
    pub job: Job,
    /// The engine's own command for ending it, in place of a signal.
    pub stop_command: Option<Arc<Launch>>,
    pub kill_after: Span,
    /// A person asked for it, so nothing defers it.
    pub by_hand: bool,
}

/// How an order went.
#[derive(Clone, Debug, PartialEq)]
pub enum Enforced {
    /// The key went in; the session's files will say whether it worked.
    Interrupted,
    Ended {
        draft: Option<PathBuf>,
    },
    /// Not while a person types, or while the process is suspended.
    Deferred {
        until: Timestamp,
    },
    Failed(String),
}

/// A command with its environment. Either may hold secrets, so it is never stored or shown.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub words: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub cwd: PathBuf,
}

impl std::fmt::Debug for Launch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Launch").field("program", &self.words.first()).finish_non_exhaustive()
    }
}
