//! A session's errors, and what is done about them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Fault, Purpose, Unzoned};

/// What the daemon will do next about a session's error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub text: String,
    pub at: Option<Timestamp>,
    /// Nothing will be done and nobody is woken, so the error is listed among the needs.
    pub listed: bool,
}

/// A run of errors with no finished model output between them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Incident {
    pub opened_at: Timestamp,
    pub retries: u32,
    pub resumes: u32,
    /// When a retry last ended in another transient error.
    pub retry_failed_at: Option<Timestamp>,
    /// It has had the one send after an outage that is allowed with no retry left.
    pub followed: bool,
    /// It has had the one retry that another session's reply brings forward.
    pub hastened: bool,
    /// It has had its one compaction.
    pub compacted: bool,
    /// The probes that it has made after its last retry.
    pub late_probes: u32,
    /// The resume time that a notice has covered.
    pub announced: Option<Timestamp>,
    /// What the person has been told. It stands until the error is left behind or the fault changes.
    pub alarm: Option<String>,

    // The rest is about the latest error alone.
    pub error: String,
    pub error_at: Timestamp,
    pub fault: Fault,
    pub unzoned_reset: Option<Unzoned>,
    pub handling: Handling,
    /// The digest of a prompt that our interrupt may have put back in the box. That is then the retry.
    pub returned_prompt: Option<String>,
}

/// What has been done about one error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    #[default]
    Open,
    /// The outage that held it is over.
    Released,
    /// Another session of its provider has had a reply since.
    Hastened,
    /// It has had this send.
    Answered(Purpose, Timestamp),
    /// A send for it has failed, and there will be no other.
    Halted,
    /// It was past `max_age` when first seen.
    Stale,
}
