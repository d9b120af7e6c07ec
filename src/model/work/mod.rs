//! The work that is lined up for a session: a goal, and sequences of steps.

mod event;
mod goal;
mod sequence;

pub use event::*;
pub use goal::*;
pub use sequence::*;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Mail, Purpose, SessionKey, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    pub goal: Option<Goal>,
    /// Oldest first. Only the first that is not over takes steps.
    pub sequences: Vec<Sequence>,
}

impl Work {
    pub fn is_empty(&self) -> bool {
        self.goal.is_none() && self.sequences.is_empty()
    }

    pub fn is_checking(&self) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.run() != CheckRun::Unstarted)
    }

    pub fn has_steps(&self) -> bool {
        self.sequences.iter().any(|it| it.end().is_none())
    }

    /// The texts that are kept as they were written, secrets and all.
    pub fn written(&self) -> impl Iterator<Item = &String> {
        let steps = self.sequences.iter().flat_map(|it| &it.steps);
        self.goal.iter().map(|goal| &goal.check).chain(steps)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkCommand {
    SetGoal {
        session: String,
        check: String,
        max: u32,
        timeout: Span,
    },
    ClearGoal {
        session: String,
    },
    Start(SequenceOrder),
    /// The caller has seen how this sequence ended in these sessions, so nobody need be told.
    Collect {
        id: SequenceId,
        keys: Vec<SessionKey>,
    },
    /// The caller ends this sequence, wherever it still runs.
    Abandon {
        id: SequenceId,
    },
    /// With no session it is for all.
    Cancel {
        session: Option<String>,
        parts: QueuedParts,
    },
}

/// Which of the things that wait for a session are meant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedParts {
    pub goal: bool,
    pub steps: bool,
    pub messages: bool,
}

impl WorkCommand {
    pub fn is_for_agents(&self) -> bool {
        match self {
            WorkCommand::SetGoal { .. } | WorkCommand::ClearGoal { .. } => false,
            WorkCommand::Start(order) => !order.raw,
            WorkCommand::Collect { .. } | WorkCommand::Abandon { .. } => true,
            WorkCommand::Cancel { parts, .. } => parts.steps,
        }
    }

    /// As the log has it, if a brain gives it.
    pub fn words(&self) -> String {
        match self {
            WorkCommand::SetGoal { session, .. } => format!("goal {session} --check"),
            WorkCommand::ClearGoal { session } => format!("goal {session} --clear"),
            WorkCommand::Start(order) => format!("sequence {:?}", order.steps),
            WorkCommand::Collect { .. } => "see its sequence end".into(),
            WorkCommand::Abandon { .. } => "cancel its sequence".into(),
            WorkCommand::Cancel { session, .. } => {
                format!("cancel {}", session.as_deref().unwrap_or("--all"))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkAction {
    Check(Box<CheckOrder>),
    /// Nobody waits for this session's check any more.
    EndCheck(SessionKey),
}

#[derive(Clone, Debug, PartialEq)]
pub enum WorkResult {
    Began(Box<CheckOrder>),
    Checked(Box<CheckOrder>, CheckResult),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkCause {
    /// By the rest in which the goal was given up.
    Missed(Timestamp),
    /// Background work has kept the check from running in the rest that began then.
    Background(Timestamp),
}

impl Mail {
    /// Somebody's own text, and no step of a sequence.
    pub fn is_plain_message(&self) -> bool {
        matches!(self.purpose, Purpose::Person | Purpose::Agent) && !self.is_followed
    }
}
