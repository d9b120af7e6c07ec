//! A supervising session, and what it has been told.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Cadence, Cause, MailId, NeedId, SessionKey, Span, words};

words! {
    /// What sets off a heartbeat.
    HeartbeatSource {
        /// The system's service manager.
        Timer = "timer",
        Daemon = "daemon",
        /// Only `brain heartbeat`.
        Hand = "none",
    }
}

/// What `brain setup` decides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BrainSetup {
    pub dir: PathBuf,
    pub cadence: Cadence,
    #[serde(rename = "pacer")]
    pub heartbeat_source: HeartbeatSource,
    pub idle_pause: Span,
    /// The tmux server in which it is started.
    pub socket: PathBuf,
    /// It is a session that someone else started.
    pub adopted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Brain {
    pub setup: BrainSetup,
    pub session: Option<SessionKey>,
    /// The last heartbeat, or the set-up.
    pub beat_at: Timestamp,
    /// A heartbeat waits to be made into a nudge.
    pub due: bool,
    pub nudged_at: Option<Timestamp>,
    pub told: Told,
    /// The nudge in its mailbox, and what it will have been told once that has gone.
    pub nudge: Option<(MailId, Told)>,
    /// Its `NEED:` lines have been read up to here.
    pub heard_until: Timestamp,
    pub restarts: Vec<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Told {
    pub needs: BTreeSet<NeedId>,
    /// Of the turns that ended up to here.
    pub finished_until: Timestamp,
    pub problems: BTreeSet<String>,
}

/// Something that an agent has asked a person for, with `escalate` or a `NEED:` line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Escalation {
    pub key: SessionKey,
    pub text: String,
    pub at: Timestamp,
    /// A person who reaches its session after this has seen to it.
    pub unseen_at: Timestamp,
}

impl Escalation {
    pub fn cause(&self) -> Cause {
        Cause::Escalation(self.key, self.at, self.text.clone())
    }
}
