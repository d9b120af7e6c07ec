//! What a need or a notice is about. While its cause stands a need stays open, so it opens only once.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Amount, CeilingId, EngineName, Fault, HostName, NeedKind, QueueId, SessionKey};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The state that a session has been in since then.
    State(NeedKind, SessionKey, Timestamp),
    /// A fault of an account, by its config directory.
    Account(Fault, PathBuf),
    /// The gate cannot get a text through.
    Blocked(SessionKey),
    /// A dialog, by the id of its call.
    Call(SessionKey, String),
    Ceiling(NeedKind, CeilingId),
    Damage(String),
    /// The one-shot runs that fail in a directory.
    Exit(PathBuf, Fault),
    /// By when it opened.
    Incident(SessionKey, Timestamp, Fault),
    /// Spend past a ceiling, by the amount at the last alert.
    Leak(CeilingId, Amount),
    /// An error about which nothing will be done.
    Listed(SessionKey),
    /// By the first of the sessions that went together.
    Lost(SessionKey, Timestamp),
    Outage {
        provider: String,
        since: Timestamp,
        is_exhausted: bool,
    },
    /// A background job that waits with no process.
    Detached(SessionKey),
    Escalation(SessionKey, Timestamp, String),
    QueueItem(QueueId, String),
    /// A task on which too many workers have been lost.
    DeadlyTask(QueueId, String),
    /// By the config directory, and when it began.
    Overage(PathBuf, Timestamp),
    /// Another host, by when it was last heard.
    Silence(HostName, Timestamp),
    Summary(SessionKey, Timestamp),
    Undelivered(SessionKey, Timestamp),
    Unmetered(SessionKey),
    Unstoppable(SessionKey),
    /// By the member's id.
    UnstoppableMember(String),
    Unwoken(SessionKey),
    /// By when it was found to loop.
    Loop(SessionKey, Timestamp),
    Work(SessionKey, crate::model::WorkCause),
}

/// What has had its one notice.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Problem(String),
    /// With the engine's version.
    Layout(EngineName, String),
    /// By the brain's name.
    BrainTimer(String),
    BrainExit(String),
}
