//! A provider that fails for all of its sessions.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::SessionKey;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    /// When it was recognised, which takes several errors and a retry of each.
    pub since: Timestamp,
    #[serde(default)]
    pub first_error_at: Option<Timestamp>,
    /// The session that probes, and since when.
    pub prober: Option<(SessionKey, Timestamp)>,
    pub probed_at: Timestamp,
    /// Too few sessions have failed to prove it, so each has used up its retries and had its alert.
    #[serde(default)]
    pub is_presumed: bool,
}

impl Outage {
    /// As a person is told.
    pub fn began(&self) -> Timestamp {
        self.first_error_at.unwrap_or(self.since)
    }
}
