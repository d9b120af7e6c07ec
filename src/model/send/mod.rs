//! Text on its way to a session, and what the gate reports about it.

mod mailbox;

pub use mailbox::Mailbox;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ChannelId, NeedId, SessionKey, words};

words! {
    /// Why a text is sent, which decides the caps and pauses that bind it.
    #[derive(Default)]
    Purpose {
        /// After a transient error.
        #[default]
        Retry = "retry",
        /// To learn whether an outage is over.
        Probe = "probe",
        /// After an outage, in the wake of the session that got through.
        Follow = "follow",
        /// After a usage limit.
        Resume = "resume",
        /// The one retry that a person has asked for. Holds and pauses bind it, and caps do not.
        Nudge = "nudge",
        /// The command that makes room in a full context.
        Compact = "compact",
        /// To a working session, shortly before a ceiling.
        WrapUp = "wrap-up",
        /// To a working session that repeats itself.
        Loop = "loop",
        /// Yes, to a session that has asked whether to go on.
        GoOn = "go-on",
        /// To a session that has stopped short of its goal.
        Goal = "goal-unmet",
        /// To a session that a reserve has interrupted, after the reset.
        CarryOn = "carry-on",
        /// To a brain, with the news.
        Heartbeat = "heartbeat",
        /// To an idle worker, for whom work waits.
        Wake = "wake",
        Person = "person",
        Agent = "agent",
    }
}

impl Purpose {
    /// It is for the turn that is under way. To a session at rest it would be a prompt.
    pub fn joins_turn(self) -> bool {
        matches!(self, Purpose::WrapUp | Purpose::Loop)
    }

    /// The daemon's own answer to an error.
    pub fn is_recovery(self) -> bool {
        use Purpose::{Compact, Follow, Nudge, Probe, Resume, Retry};
        matches!(self, Retry | Probe | Follow | Resume | Nudge | Compact)
    }
}

/// What its session was doing when a text was sent to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Queued {
    AtPrompt,
    AtDialog,
    #[default]
    InTurn,
}

/// How far a send has got. Each stage is on disk before the step after it is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Waiting,
    /// The text may be in the pane from here on, so it is never pasted again.
    Intended,
    Pasted,
    Submitted,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mail {
    pub session: SessionKey,
    pub text: String,
    pub purpose: Purpose,
    pub queued: Queued,
    /// For recovery, the error that it answers.
    pub error: Option<String>,
    /// It takes its turn among others that came due together.
    pub staggered: bool,
    /// It is dropped if it is still waiting then.
    pub expires: Option<Timestamp>,
    pub stage: Stage,
    pub intended_at: Option<Timestamp>,
    /// The last step, or the queueing.
    pub stepped_at: Timestamp,
    pub enters: u8,
    /// It has been counted against its caps.
    pub counted: bool,
    pub delay: Option<Delay>,
    /// Why no further key will be sent for it. The transcript may still confirm it.
    pub stuck: Option<String>,
    /// The need that it answers.
    pub answers: Option<NeedId>,
    /// It is meant for the rest that began then, and is moot once the session has moved on.
    pub rest: Option<Timestamp>,
    /// Its sender waits to hear how it ends, and not that it is held up.
    pub is_followed: bool,
    /// The channel that is told how it went.
    pub origin: Option<ChannelId>,
    /// That channel has been told that it waits.
    pub delay_told: bool,
    /// The gate is working on it. Not stored: a restart ends that work.
    pub busy: bool,
    /// Its session has said so. Not stored: the turn that learns this ends the mail.
    pub has_arrived: bool,
}

impl Mail {
    /// The gate has it, or has had.
    pub fn has_begun(&self) -> bool {
        self.busy || self.stage != Stage::Waiting
    }

    pub fn retry_at(&self) -> Option<Timestamp> {
        self.delay.as_ref()?.retry_at
    }

    /// No further key will be pressed for it: an Enter is repeated once.
    pub fn is_spent(&self) -> bool {
        self.stuck.is_some() || self.enters >= 2
    }

    /// It has been blocked for long enough to be a need.
    pub fn is_blocked(&self) -> bool {
        self.delay.as_ref().is_some_and(|delay| delay.escalated)
    }
}

/// Why a mail waits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    pub reason: String,
    /// Since when something that only a person can clear has been in the way.
    pub blocked_since: Option<Timestamp>,
    pub retry_at: Option<Timestamp>,
    /// It is expected to be over in a moment.
    pub brief: bool,
    /// It has been blocked for long enough to be a need.
    pub escalated: bool,
}

/// Why the gate will not type now.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    /// Their grace lasts until then.
    #[error("a person has just typed in its pane")]
    Typing { until: Timestamp },
    #[error("{0}")]
    Blocked(String),
    /// Waiting would not help, and nothing has been sent, so the gate tries the next route.
    #[error("{0}")]
    Unusable(String),
}

/// The gate's account of one step.
#[derive(Clone, Debug, PartialEq)]
pub enum SendStep {
    Refused(Obstacle),
    /// It asks leave to close a limit menu.
    Dismissing,
    /// It has pressed Escape at that menu, and will have to look again.
    Dismissed,
    /// Every check has passed, and it asks leave to paste.
    Ready,
    /// The paste's own guard refused, so nothing reached the session.
    Untyped,
    /// The text is in the box, and it asks leave to press Enter.
    Pasted,
    Submitted,
    /// In place of the text, the prompt that an interrupt had put back in the box.
    Resubmitted,
    /// The session itself says that it has taken the text.
    Arrived,
    /// The text cannot be shown to be in the box.
    Stuck(String),
}

/// How a mail left the mailbox.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Confirmed,
    Failed(String),
}
