//! What a session is doing, and the verdict on that.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::prose::LastWords;
use crate::model::{Dialog, Question, Span, words};

words! {
    /// The verdict on a session.
    #[derive(Default)]
    State {
        Working = "working",
        Idle = "idle",
        Asking = "asking",
        Error = "error",
        Limited = "limited",
        Stalled = "stalled",
        Looping = "looping",
        Lost = "lost",
        Ended = "ended",
        #[default]
        Unknown = "unknown",
    }
}

words! {
    /// Why a turn failed. Only `Transient` and `UsageLimit` pass without a person.
    #[derive(Default)]
    Fault {
        Transient = "transient",
        UsageLimit = "usage-limit",
        Auth = "auth",
        Billing = "billing",
        Context = "context",
        Refusal = "refusal",
        BadRequest = "bad-request",
        #[default]
        Unknown = "unknown",
    }
}

/// What a session is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Working(Doing),
    Idle(Rest),
    /// A dialog is open.
    Asking(Question),
    /// Its last turn ended in an error.
    Failed(Failure),
    /// The process is gone, and nobody meant it to be.
    Lost(Loss),
    /// It exited; a one-shot run may have exited because of this failure.
    Ended(Option<Failure>),
    /// A probe failed, or there is nothing to probe.
    #[default]
    Unknown,
}

/// What a turn waits for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doing {
    Model,
    Tool,
    /// A tool that only waits for a queue to have work.
    Queue,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// It had no chance to clean up.
    Killed,
    /// Its tmux server died.
    Server,
    Reboot,
}

/// Why a session is idle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rest {
    /// No turn is on record.
    Fresh,
    Interrupted,
    Finished {
        words: LastWords,
        /// A command that it started is still running.
        background: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// Tells this error from a later one with the same words.
    pub id: String,
    pub at: Timestamp,
    pub fault: Fault,
    pub text: String,
    /// It was already in the conversation when this process took it up.
    pub inherited: bool,
    pub resets_at: Option<Timestamp>,
    /// In place of `resets_at`, where the error gives a time and no zone.
    pub unzoned_reset: Option<Unzoned>,
    /// Which of the account's limits was hit, where the engine says.
    pub limit: Option<String>,
    pub own_resume: OwnResume,
    /// Only its main turn has ended, and its subagents go on.
    #[serde(default)]
    pub subagents_work: bool,
}

/// What a clock will show in a zone that is not known. It is kept as if that were UTC.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unzoned(Timestamp);

impl Unzoned {
    pub fn from_utc(reading: Timestamp) -> Unzoned {
        Unzoned(reading)
    }

    /// When the first clocks on Earth show it.
    pub fn earliest(self) -> Timestamp {
        self.0 - Span::hours(14)
    }

    pub fn latest(self) -> Timestamp {
        self.0 + Span::hours(12)
    }
}

/// Whether the engine means to carry on by itself after a usage limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnResume {
    #[default]
    Unarmed,
    Armed,
    /// It was armed, and a person said no.
    Cancelled,
}

impl Activity {
    pub fn working(runs_tool: bool) -> Activity {
        Activity::Working(if runs_tool { Doing::Tool } else { Doing::Model })
    }

    pub fn waits_for_work(&self) -> bool {
        *self == Activity::Working(Doing::Queue)
    }

    pub fn state(&self) -> State {
        match self {
            Activity::Working(_) => State::Working,
            Activity::Idle(_) => State::Idle,
            Activity::Asking(_) => State::Asking,
            Activity::Failed(failure) if failure.fault == Fault::UsageLimit => State::Limited,
            Activity::Failed(_) => State::Error,
            Activity::Lost(_) => State::Lost,
            Activity::Ended(_) => State::Ended,
            Activity::Unknown => State::Unknown,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Activity::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    pub fn dialog(&self) -> Option<&Dialog> {
        match self {
            Activity::Asking(question) => question.dialog.as_ref(),
            _ => None,
        }
    }

    pub fn is_at_prompt(&self) -> bool {
        matches!(self, Activity::Idle(_) | Activity::Failed(_))
    }

    pub fn is_live(&self) -> bool {
        !matches!(self, Activity::Lost(_) | Activity::Ended(_))
    }
}
