//! A turn that the daemon brings to rest itself, in order to retry it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::SessionId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TurnRestart {
    pub step: RestartStep,
    /// When the turn last got anywhere.
    pub since: Timestamp,
    pub conversation: Option<SessionId>,
    /// When the session was first seen at its prompt. From then on it counts as having an error.
    pub rested_at: Option<Timestamp>,
    /// The id and the words of that error.
    pub id: String,
    pub text: String,
    /// These are as they were before the step, which can take them out of the transcript.
    pub prompt_digest: Option<String>,
    pub retry_with: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RestartStep {
    /// For a turn that hangs. With why the latest attempt came to nothing.
    Interrupt { tries: u8, tried_at: Timestamp, obstacle: Option<String> },
    /// For a full context.
    Compact,
}
