//! Something that waits for a person.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ChannelId, NeedId, PaneId, SessionId, SessionKey, words};

words! {
    NeedKind {
        /// A question, a permission prompt, a plan or another dialog.
        Ask = "ask",
        /// An error that the daemon will not or cannot clear.
        Err = "err",
        Idle = "idle",
        /// The agent wrote a `WAITING:` line.
        Wait = "wait",
        Stall = "stall",
        Lost = "lost",
        Budget = "budget",
        Deadline = "deadline",
        Daemon = "daemon",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Need {
    pub fields: NeedFields,
    /// What it is about. While the cause stands the need stays open, so it opens only once.
    pub cause: String,
    /// Listed, and never pushed.
    pub quiet: bool,
    /// The channels whose outbox has been given it.
    pub pushed: BTreeSet<ChannelId>,
}

/// A need as `needs --json` and the channels show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NeedFields {
    pub id: NeedId,
    pub kind: NeedKind,
    pub key: Option<SessionKey>,
    pub session: Option<SessionId>,
    pub name: String,
    pub pane: Option<PaneId>,
    pub cwd: Option<PathBuf>,
    pub text: String,
    pub options: Vec<String>,
    pub since: Timestamp,
}

impl NeedKind {
    /// What follows a session's name in a title.
    pub fn headline(self) -> &'static str {
        match self {
            NeedKind::Ask => "asks",
            NeedKind::Err => "is stuck",
            NeedKind::Idle => "is idle",
            NeedKind::Wait => "is waiting",
            NeedKind::Stall => "has stalled",
            NeedKind::Lost => "is lost",
            NeedKind::Budget => "is at its budget",
            NeedKind::Deadline => "is at its deadline",
            NeedKind::Daemon => "is not running",
        }
    }
}

impl NeedFields {
    /// About no session, and with no words yet.
    pub fn blank(id: NeedId, kind: NeedKind, since: Timestamp) -> NeedFields {
        let (name, text, options) = Default::default();
        NeedFields {
            id,
            kind,
            key: None,
            session: None,
            name,
            pane: None,
            cwd: None,
            text,
            options,
            since,
        }
    }
}
