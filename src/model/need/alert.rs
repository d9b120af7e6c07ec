//! Messages to a person, and their way through the outbox.

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ChannelId, NeedFields, Remedy, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum Alert {
    #[display("need {}", _0.id)]
    Opened(NeedFields),
    #[display("the closing of need {}", _0.id)]
    Closed(NeedFields),
    /// News that asks for no answer.
    #[display("a notice")]
    Notice(String),
    /// For the one channel from which a person has asked something.
    #[display("a reply")]
    Reply { title: String, text: String },
}

impl Alert {
    pub fn need(&self) -> Option<&NeedFields> {
        match self {
            Alert::Opened(need) | Alert::Closed(need) => Some(need),
            Alert::Notice(_) | Alert::Reply { .. } => None,
        }
    }
}

/// A notice that has not yet gone to the outbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
    /// If set, it waits while the person is present, and is moot from this time on.
    pub waits_until: Option<Timestamp>,
    /// As a delivery's.
    #[serde(default)]
    pub topic: Option<String>,
}

impl Notice {
    pub const TEST: &str = "This is a test from fleet-atc.";
}

/// One alert for one channel.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    /// The same on every attempt, so that a receiver can drop repeats.
    pub message_id: String,
    pub channel: ChannelId,
    pub alert: Alert,
    pub at: Timestamp,
    pub attempts: u32,
    pub due: Timestamp,
    pub presentation: Presentation,
    /// It is moot from then on.
    pub expires: Option<Timestamp>,
    /// Set if other hosts may have the same to tell. Only the first to claim the topic tells it.
    pub topic: Option<String>,
    /// An attempt has begun whose result is not known, so the receiver may have it.
    pub in_doubt: bool,
    /// An attempt is under way. Not stored: a restart ends the attempt.
    pub busy: bool,
}

/// What a phone gets beyond the alert itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Presentation {
    pub kind: PushKind,
    /// It is about a need that may wake a person.
    pub is_urgent: bool,
    /// Which of a dialog's questions it puts, from zero.
    pub part: usize,
    pub buttons: Vec<Label>,
    /// A line of our own, above the rest.
    pub note: Option<String>,
    /// The service's ids for the earlier messages about the same need.
    pub earlier: Vec<String>,
}

impl Presentation {
    /// For an open need that is put on a channel once more, where it is seen.
    pub fn again(note: Option<String>) -> Presentation {
        Presentation { kind: PushKind::Again, note, ..Presentation::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PushKind {
    #[default]
    First,
    /// It rings again.
    Again,
    /// It makes no sound, and takes the place of an earlier message where it can.
    Quiet,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub text: String,
    pub token: String,
    #[serde(default)]
    pub remedy: Option<Remedy>,
}

/// The channel that a test goes through.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestChannel {
    Known(ChannelId),
    /// One that is not in the policy yet, as a `[[channel]]` entry with its secrets written out.
    New(String),
}

/// How one attempt went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Posted {
    Delivered,
    /// Delivered, as the message that the service knows by this id.
    Placed(String),
    /// The channel is an optional one, and is not there.
    Skipped,
    /// Another host has told of its topic.
    Elsewhere,
    /// Worth another try, and no sooner than the receiver asked.
    Failed {
        reason: String,
        retry_after: Option<Span>,
    },
    /// The receiver wants no further try.
    Rejected(String),
}

impl Posted {
    pub fn failed(reason: String) -> Posted {
        Posted::Failed { reason, retry_after: None }
    }

    pub fn failure(&self) -> Option<&str> {
        match self {
            Posted::Failed { reason, .. } | Posted::Rejected(reason) => Some(reason),
            Posted::Delivered | Posted::Placed(_) | Posted::Skipped | Posted::Elsewhere => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChannelHealth {
    pub delivered_at: Option<Timestamp>,
    /// Why the latest attempt failed, if it did.
    pub failing: Option<String>,
    /// Why its replies cannot be fetched.
    pub deaf: Option<String>,
    /// The receiver asked for quiet until then.
    pub quiet_until: Option<Timestamp>,
}
