//! A command that has to pass before a session may stop, and one run of that command.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{MailId, ProcessId, SessionKey, Span};

/// A rest is the time between two turns, and is known by `Session::since`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    /// A shell command, as it was written.
    pub check: String,
    /// How often the agent may be sent back, and how often it has been.
    pub max: u32,
    pub rounds: u32,
    /// For one run of the check.
    pub timeout: Span,
    /// The rest that has had its round.
    pub judged: Option<Timestamp>,
    pub stage: GoalStage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GoalStage {
    /// With what it waits for.
    Waiting(String),
    Checking {
        rest: Timestamp,
        /// How often the check has been started in this rest.
        starts: u32,
        /// Not stored: a check ends with the daemon that started it.
        #[serde(skip)]
        run: CheckRun,
    },
    /// The result counts once a scan has shown that the session is still in that rest.
    Checked {
        rest: Timestamp,
        result: CheckResult,
    },
    Sending {
        rest: Timestamp,
        mail: MailId,
    },
    /// It is given up, and is kept for the sake of its need.
    Missed {
        rest: Timestamp,
        at: Timestamp,
        why: String,
        output: String,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CheckRun {
    #[default]
    Unstarted,
    /// Only a real daemon goes on from here, and no dry run or verb.
    Ordered,
    Running,
}

impl Goal {
    pub fn run(&self) -> CheckRun {
        if let GoalStage::Checking { run, .. } = self.stage { run } else { CheckRun::Unstarted }
    }

    /// The rest that its present stage is about.
    pub fn rest(&self) -> Option<Timestamp> {
        match self.stage {
            GoalStage::Waiting(_) => None,
            GoalStage::Checking { rest, .. }
            | GoalStage::Checked { rest, .. }
            | GoalStage::Sending { rest, .. }
            | GoalStage::Missed { rest, .. } => Some(rest),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckOrder {
    pub key: SessionKey,
    pub rest: Timestamp,
    pub command: String,
    pub timeout: Span,
    pub cwd: PathBuf,
    /// The session that the check counts as.
    pub agent: ProcessId,
    /// The CLI that shows the session, if that runs in a server which others share.
    pub client: Option<ProcessId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub end: CheckEnd,
    /// The end of both its streams, as plain text.
    pub output: String,
}

/// Each is worded to follow "the check".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, derive_more::Display)]
#[serde(rename_all = "snake_case")]
pub enum CheckEnd {
    #[display("passed")]
    Passed,
    #[display("failed with exit code {_0}")]
    Failed(i32),
    #[display("was ended by signal {_0}")]
    Signalled(i32),
    #[display("did not finish within {_0}")]
    TimedOut(Span),
    /// It never got to judge the agent's work.
    #[display("cannot be run: {_0}")]
    Unrunnable(String),
    /// Something ended it from outside, so it says nothing of that work either.
    #[display("was cut short")]
    CutShort,
}

impl From<CheckEnd> for CheckResult {
    fn from(end: CheckEnd) -> CheckResult {
        CheckResult { end, output: String::new() }
    }
}
