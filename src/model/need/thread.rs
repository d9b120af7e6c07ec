//! The exchange with a person about one need, and what a phone sends back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ChannelId, Choice, Dialog, NeedId, Remedy, SessionKey, Stage};

/// It outlasts its need, so that a late reply can be told what became of the question.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    pub name: String,
    pub key: Option<SessionKey>,
    pub dialog: Option<Dialog>,
    pub asked_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    /// Someone has answered it, here or at the pane.
    pub answered: bool,
    /// The answer that we delivered or are delivering, and whose it is.
    pub answer: Option<String>,
    pub attempt: Option<Attempt>,
    /// The answers to its first questions, which a phone gives one at a time.
    pub draft: Vec<Choice>,
    /// The options that are ticked so far in the question after those.
    pub ticked: Vec<usize>,
    /// By token.
    pub buttons: BTreeMap<String, Button>,
    /// Each service's own ids for the messages about it.
    pub messages: BTreeMap<ChannelId, Vec<String>>,
    /// Since when it has been left to a brain.
    pub deferred_at: Option<Timestamp>,
    /// The first push, or the latest reminder.
    pub pushed_at: Option<Timestamp>,
    pub reminders: usize,
    /// The channels that have refused it or keep failing to take it, with why.
    pub missed: BTreeMap<ChannelId, String>,
    /// The channels that were given it for that reason alone.
    pub fallbacks: BTreeSet<ChannelId>,
}

impl Thread {
    /// It holds an answer in someone's own words, which has yet to be typed.
    pub fn has_text(&self) -> bool {
        let sending = self.attempt.iter().flat_map(|attempt| &attempt.choices);
        self.draft.iter().chain(sending).any(|choice| choice.text.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub channel: ChannelId,
    pub part: usize,
    /// Unset for the button that sends what is ticked.
    pub option: Option<usize>,
    /// Set if it answers no question.
    #[serde(default)]
    pub remedy: Option<Remedy>,
    pub used: bool,
    /// A tap on it has been told that it came too late, which is said once.
    pub told: bool,
}

/// An answer on its way into a dialog.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempt {
    /// Any text in them is as it will be typed.
    pub choices: Vec<Choice>,
    /// What the transcript has to show.
    pub expected: Vec<String>,
    pub approves: Option<bool>,
    pub summary: String,
    pub by_agent: bool,
    /// The channel that is told how it went.
    pub origin: Option<ChannelId>,
    /// `Intended` from its first key on, and `Submitted` from the one that sends the answer.
    pub stage: Stage,
    pub stepped_at: Timestamp,
    pub failure: Option<String>,
    /// Not stored: a restart ends the work.
    pub busy: bool,
}

/// One message from a phone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incoming {
    /// The service's own, by which a repeat is known.
    pub id: String,
    /// By the service's clock.
    pub at: Timestamp,
    /// Nobody but the person could have sent it.
    pub authenticated: bool,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// A button's token.
    Tap(String),
    Text {
        text: String,
        reply_to: Option<String>,
    },
}

/// How far a channel's replies have been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inbox {
    /// Text from before the channel was in the policy was not meant for this daemon.
    pub opened_at: Timestamp,
    pub latest: Timestamp,
    pub seen: VecDeque<String>,
    /// When text was last turned down for having no sender that could be trusted.
    pub refused_at: Option<Timestamp>,
    #[serde(default)]
    pub gap: Gap,
}

/// A stretch in which a channel's taps were not fetched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gap {
    /// While it lasts: the needs with buttons there, and since when a tap could have been missed.
    pub unheard: Option<BTreeMap<NeedId, Timestamp>>,
    /// After it: the needs to ask again, and when it ended.
    pub to_repeat: BTreeMap<NeedId, Timestamp>,
}
