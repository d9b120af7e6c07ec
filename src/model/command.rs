//! What a caller can ask for, and the ways in which it can be turned down.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{MailId, SessionKey, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Pause { session: Option<String>, span: Option<Span> },
    Resume { session: Option<String> },
    Away,
    Back { span: Span },
    Send { session: String, text: String, raw: bool },
}

/// What a command achieved.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Done(String),
    /// Its fate is still to come.
    Queued(MailId),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    Person,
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
