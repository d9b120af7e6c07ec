//! What a caller can ask for, and the ways in which it can be turned down.

use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Budget, Charter, MailId, NeedId, SessionKey, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Pause {
        session: Option<String>,
        span: Option<Span>,
    },
    Resume {
        session: Option<String>,
    },
    Away,
    Back {
        span: Span,
    },
    Send {
        session: String,
        text: String,
        raw: bool,
    },
    /// A send that is dropped unless it can go within this time, and before the session moves on.
    Step {
        key: SessionKey,
        text: String,
        raw: bool,
        rest: Timestamp,
        within: Span,
    },
    Escalate {
        words: Vec<String>,
    },
    Appoint {
        name: String,
        charter: Charter,
        session: Option<String>,
    },
    Dismiss {
        name: String,
    },
    Beat {
        name: String,
    },
    Answer {
        need: String,
        words: Vec<String>,
        /// The words are free text, even where they spell an option.
        as_text: bool,
    },
    Limit {
        target: Target,
        budget: Option<Budget>,
        deadline: Option<Timestamp>,
    },
    Clear {
        target: Target,
    },
    Stop {
        session: String,
    },
}

/// Whom a person means a limit for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    All,
    Session(String),
    Account(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub message: String,
    /// The session that is now being stopped.
    pub key: Option<SessionKey>,
}

impl<T: Into<String>> From<T> for Effect {
    fn from(message: T) -> Effect {
        Effect::Done(Done { message: message.into(), key: None })
    }
}

/// What a command achieved.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Done(Done),
    /// Its fate is still to come.
    Queued(MailId),
    /// The same, for an answer to a dialog.
    Answering(NeedId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    Person,
    /// The person, through a two-way channel.
    Phone,
    /// A process under, or started by, this watched session.
    Agent(SessionKey),
}

/// The exit codes other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Failed = 1,
    Usage = 2,
    /// Not found, or not delivered.
    Missing = 3,
    Refused = 4,
}

/// An error that knows its exit code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub exit: Exit,
    pub message: String,
}

impl Exit {
    pub fn because(self, message: impl Into<String>) -> Denial {
        Denial { exit: self, message: message.into() }
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Denial {}
