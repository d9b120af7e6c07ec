//! Messages to a person, and their way through the outbox.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ChannelId, NeedFields, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alert {
    Opened(NeedFields),
    Closed(NeedFields),
    /// News that asks for no answer.
    Notice(String),
}

impl Alert {
    pub fn need(&self) -> Option<&NeedFields> {
        match self {
            Alert::Opened(need) | Alert::Closed(need) => Some(need),
            Alert::Notice(_) => None,
        }
    }
}

impl std::fmt::Display for Alert {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Alert::Opened(need) => write!(f, "need {}", need.id),
            Alert::Closed(need) => write!(f, "the closing of need {}", need.id),
            Alert::Notice(_) => f.write_str("a notice"),
        }
    }
}

/// A notice that has not yet gone to the outbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
    /// If set, it waits while the person is present, and is moot from this time on.
    pub waits_until: Option<Timestamp>,
}

impl Notice {
    pub const TEST: &str = "This is a test from `fleet-atc doctor`.";
}

/// One alert for one channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// The same on every attempt, so that a receiver can drop repeats.
    pub message_id: String,
    pub channel: ChannelId,
    pub alert: Alert,
    pub at: Timestamp,
    pub attempts: u32,
    pub due: Timestamp,
    /// An attempt is under way. Not stored: a restart ends the attempt.
    #[serde(skip)]
    pub busy: bool,
}

/// How one attempt went.
#[derive(Clone, Debug, PartialEq)]
pub enum Posted {
    Delivered,
    /// The channel is an optional one, and is not there.
    Skipped,
    /// Worth another try, and no sooner than the receiver asked.
    Failed {
        reason: String,
        retry_after: Option<Span>,
    },
    /// The receiver wants no further try.
    Rejected(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChannelHealth {
    pub delivered_at: Option<Timestamp>,
    /// Why the latest attempt failed, if it did.
    pub failing: Option<String>,
    /// The receiver asked for quiet until then.
    pub quiet_until: Option<Timestamp>,
}
