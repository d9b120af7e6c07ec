//! The `action` of a log entry. These words are in the database, the journal and `log --json`.

use serde_with::SerializeDisplay;

use crate::model::{NeedKind, Purpose, State};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, SerializeDisplay)]
#[strum(serialize_all = "kebab-case")]
pub enum EventKind {
    /// A session has come into this state.
    #[strum(transparent)]
    State(State),
    /// The daemon means to send something.
    #[strum(transparent)]
    Send(Purpose),
    NeedOpened(Option<NeedKind>),
    Answer,
    Answered,
    Away,
    Brain,
    BrainSetup,
    BrainTeardown,
    Budget,
    Confirmed,
    Deadline,
    Deferred,
    Dismiss,
    Escalated,
    Finished,
    Found,
    Goal,
    GoalMet,
    GoalMissed,
    Held,
    Hub,
    Interrupted,
    Kept,
    Lifted,
    Limit,
    LimitEnded,
    MemberEnded,
    MemberStarted,
    NearLimit,
    NeedClosed,
    NotReleased,
    Notice,
    Outage,
    OutageOver,
    Paused,
    Phone,
    Present,
    Problem,
    ProblemOver,
    PushDropped,
    PushFailed,
    PushFallback,
    Pushed,
    QueueUnknown,
    Queued,
    Recovered,
    Refused,
    ReleaseFailed,
    Released,
    Reloaded,
    Remedy,
    Restart,
    Revive,
    ReviveFailed,
    Sent,
    Sequence,
    SequenceDone,
    SequenceStopped,
    Started,
    Stop,
    StopFailed,
    Stopped,
    SwarmEnded,
    Unanswered,
    Undelivered,
    Unpaused,
    Unstick,
    Warning,
    Withdrawn,
    Woke,
    Worker,
    WouldSend,
}

impl EventKind {
    /// From the columns of a stored entry.
    pub fn read(word: &str, need: Option<NeedKind>) -> Option<EventKind> {
        match word.parse() {
            Ok(EventKind::NeedOpened(_)) => Some(EventKind::NeedOpened(need)),
            Ok(kind) => Some(kind),
            Err(_) => {
                let state = State::try_from(word.to_owned()).map(EventKind::State);
                state.or(Purpose::try_from(word.to_owned()).map(EventKind::Send)).ok()
            }
        }
    }

    /// The journal has it as a warning.
    pub fn is_trouble(self) -> bool {
        use EventKind::*;
        matches!(self, Warning | Problem | Undelivered | Unanswered | QueueUnknown | PushFallback)
            || matches!(self, PushFailed | PushDropped | StopFailed | ReleaseFailed | ReviveFailed)
    }
}

impl<'de> serde::Deserialize<'de> for EventKind {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<EventKind, D::Error> {
        Ok(EventKind::read(&String::deserialize(from)?, None).unwrap_or(EventKind::Warning))
    }
}
