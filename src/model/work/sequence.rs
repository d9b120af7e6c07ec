//! Steps that a session is given one by one, each when the turn before has ended.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{MailId, SessionKey, Span};

/// The verb picks it at random. All the sessions of one `sequence` command share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SequenceId(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SequenceOrder {
    pub id: SequenceId,
    pub keys: Vec<SessionKey>,
    pub steps: Vec<String>,
    pub raw: bool,
    pub timeout: Span,
    pub is_detached: bool,
}

/// One session's way through the steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sequence {
    pub id: SequenceId,
    /// The agent that started it; unset for a person.
    pub by: Option<SessionKey>,
    /// Those that have not reached the session, as they were written.
    pub steps: VecDeque<String>,
    pub total: usize,
    pub sent: usize,
    pub done: usize,
    pub raw: bool,
    pub timeout: Span,
    pub is_detached: bool,
    /// A person began it by hand during the present pause, which so does not hold it.
    pub despite_pause: bool,
    /// The rest that the present step is meant for, by `Session::since`.
    pub rest: Timestamp,
    /// The session's latest error when that step was posted. Any other is the step's.
    pub earlier_error: Option<String>,
    /// Since when the step's time has run. It is unset while that stands still.
    pub timed_from: Option<Timestamp>,
    /// What holds it up, beside a turn.
    pub delay: Option<String>,
    pub stage: StepStage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepStage {
    Waiting,
    Sending(MailId),
    Sent(Timestamp),
    Over(SequenceEnd),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SequenceEnd {
    pub at: Timestamp,
    /// Unset if every step is done.
    pub halt: Option<Halt>,
    /// The person knows of it.
    pub is_told: bool,
}

/// Why a sequence has stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    #[display("it was cancelled")]
    Cancelled,
    #[display("{_0}")]
    Because(String),
    /// Our own words, and the agent's, which no notice may carry.
    #[display("{_0}: {_1}")]
    Quoting(String, String),
}

impl Halt {
    pub fn without_quote(&self) -> String {
        if let Halt::Quoting(why, _) = self { why.clone() } else { self.to_string() }
    }
}

impl Sequence {
    pub fn end(&self) -> Option<&SequenceEnd> {
        if let StepStage::Over(end) = &self.stage { Some(end) } else { None }
    }

    pub fn halt(&self) -> Option<&Halt> {
        self.end()?.halt.as_ref()
    }

    /// `step 2 of 3`
    pub fn place(&self) -> String {
        format!("step {} of {}", (self.done + 1).min(self.total), self.total)
    }
}
