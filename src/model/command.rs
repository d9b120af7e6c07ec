//! What a caller can ask for, and the ways in which it can be turned down.
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    BrainSetup, Budget, MailId, NeedId, OnHost, Remedy, Reserve, SessionKey, Span, Wave,
    WorkCommand,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// With no session it is for all, and with no span it lasts until `Resume`.
    Pause {
        session: Option<String>,
        span: Option<Span>,
    },
    /// With no session it lifts every pause.
    Resume {
        session: Option<String>,
    },
    /// The person is away, until `Back`.
    Away,
    /// The person is present, for this long.
    Back {
        span: Span,
    },
    /// A `raw` text goes without its sender's name in front.
    Send {
        session: String,
        text: String,
        raw: bool,
    },
    Work(WorkCommand),
    /// The first word may name a need or a session.
    Escalate {
        words: Vec<String>,
    },
    /// With a session, that one becomes the brain.
    SetUpBrain {
        name: String,
        setup: BrainSetup,
        session: Option<String>,
    },
    /// Its session is ended, unless that was adopted.
    TearDownBrain {
        name: String,
    },
    /// The brain is nudged if there is news.
    Heartbeat {
        name: String,
    },
    /// With `as_text` the words are free text, even where they spell an option.
    Answer {
        need: String,
        words: Vec<String>,
        as_text: bool,
    },
    /// What is not given stays as it was.
    Limit {
        target: LimitTarget,
        budget: Option<Budget>,
        deadline: Option<Timestamp>,
        keep: Option<Reserve>,
    },
    /// Takes a `Limit` away.
    Clear {
        target: LimitTarget,
    },
    /// Ends a session, or writes off a lost one.
    Stop {
        session: String,
    },
    /// Starts a lost or stopped session again.
    Revive {
        session: String,
    },
    Remedy {
        need: OnHost<NeedId>,
        remedy: Remedy,
    },
}

impl Command {
    /// The one session that it is for, as that was written.
    pub fn session_mut(&mut self) -> Option<&mut String> {
        match self {
            Command::Pause { session, .. }
            | Command::Resume { session }
            | Command::Work(WorkCommand::Cancel { session, .. }) => session.as_mut(),
            Command::Send { session, .. }
            | Command::Stop { session }
            | Command::Revive { session }
            | Command::Limit { target: LimitTarget::Session(session), .. }
            | Command::Clear { target: LimitTarget::Session(session) }
            | Command::Work(WorkCommand::SetGoal { session, .. })
            | Command::Work(WorkCommand::ClearGoal { session }) => Some(session),
            _ => None,
        }
    }

    /// Whether another host may ask for it. Nothing that runs a command of the caller's may, and
    /// the limit on all sessions travels as state.
    pub fn may_cross_hub(&self) -> bool {
        match self {
            Command::Send { raw, .. } => !raw,
            Command::Limit { target, .. } | Command::Clear { target } => {
                matches!(target, LimitTarget::Session(_))
            }
            Command::Work(command) => matches!(command, WorkCommand::Cancel { .. }),
            Command::Pause { .. }
            | Command::Resume { .. }
            | Command::Answer { .. }
            | Command::Stop { .. }
            | Command::Revive { .. }
            | Command::Remedy { .. } => true,
            Command::Away
            | Command::Back { .. }
            | Command::Escalate { .. }
            | Command::SetUpBrain { .. }
            | Command::TearDownBrain { .. }
            | Command::Heartbeat { .. } => false,
        }
    }
}

/// Whom a person means a limit for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitTarget {
    All,
    Session(String),
    Account(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub message: String,
    /// The session that is now being stopped or revived, or has been given a limit.
    pub key: Option<OnHost<SessionKey>>,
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
    /// What is to be stopped in a fleet, in order.
    Stopping(Vec<Wave>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Person,
    /// The person, through a two-way channel.
    Phone,
    /// A process under, or started by, this watched session.
    Agent(SessionKey),
    /// The same on another host.
    AgentElsewhere {
        key: OnHost<SessionKey>,
        is_brain: bool,
    },
}

impl Caller {
    pub fn is_agent(self) -> bool {
        matches!(self, Caller::Agent(_) | Caller::AgentElsewhere { .. })
    }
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Denial {
    pub exit: Exit,
    pub message: String,
}

impl Exit {
    pub fn because(self, message: impl Into<String>) -> Denial {
        Denial { exit: self, message: message.into() }
    }
}

/// Returns a [`Denial`] with this exit code, and a message as for `format!`.
macro_rules! turn_down {
    ($exit:ident, $($message:tt)+) => {
        return Err($crate::model::Exit::$exit.because(format!($($message)+)))
    };
}
pub(crate) use turn_down;
