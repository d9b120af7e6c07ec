//! What a person can do about a need with one tap.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Cause, ChannelId, EventKind, NeedId, SessionId, SessionKey, words};

words! {
    Remedy {
        Retry = "retry",
        Revive = "revive",
        /// A quarter more for a budget.
        Raise = "raise",
        /// Another hour for a deadline.
        Extend = "extend",
        /// It is open to every need, and so is never among the offers.
        Dismiss = "dismiss",
    }
}

impl Remedy {
    /// It lets more be spent, so a token that a stranger could have read is not enough.
    pub fn raises_ceiling(self) -> bool {
        matches!(self, Remedy::Raise | Remedy::Extend)
    }
}

/// A remedy that would work now. Its words are all ours, so any channel may show them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub action: Remedy,
    /// For its button.
    pub label: String,
    /// What it does, in words that follow the label.
    pub effect: String,
}

impl Offer {
    pub fn new(action: Remedy, label: impl Into<String>, effect: impl Into<String>) -> Offer {
        Offer { action, label: label.into(), effect: effect.into() }
    }
}

/// A need that stays away for as long as its cause stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dismissal {
    pub cause: Cause,
    pub key: Option<SessionKey>,
}

/// A session that is being started again at a person's word, until it is back or is given up on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRevival {
    pub key: SessionKey,
    /// By which it is known again, since the new process may bring a key of its own.
    pub conversation: SessionId,
    pub at: Timestamp,
    /// If it is to be told to carry on: the provider that it had, and must still have.
    pub continues_with: Option<String>,
    /// The channel that is told how it went.
    pub origin: Option<ChannelId>,
}

#[derive(Clone, Copy)]
pub enum RemedyEvent<'a> {
    Taken { need: NeedId, remedy: Remedy, sender: &'a str },
    Reviving { sender: &'a str },
    Revived(&'a str),
}

impl RemedyEvent<'_> {
    pub fn render(self) -> (EventKind, String) {
        match self {
            RemedyEvent::Taken { need, remedy, sender } => {
                (EventKind::Remedy, format!("{remedy} for {need}, from {sender}"))
            }
            RemedyEvent::Reviving { sender } => {
                (EventKind::Revive, format!("asked for by {sender}"))
            }
            RemedyEvent::Revived(words) => (EventKind::Remedy, words.into()),
        }
    }
}
