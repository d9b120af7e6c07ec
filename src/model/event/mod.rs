//! What has happened, as the log has it. A rule gives an [`Event`], and `wording` makes its sentence.

mod kind;
mod wording;

pub use kind::EventKind;

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Alert, ChannelId, Command, Denial, EndReason, EndState, HeartbeatSource, Hold, HubEvent,
    Incident, LoopEvent, Membership, NeedFields, NeedId, NeedKind, ProcessId, Purpose, QueueId,
    QuotaWindow, RemedyEvent, RowKind, SessionKey, Sighting, Span, State, Successor, WorkEvent,
    text,
};

/// One line of the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    pub at: Timestamp,
    pub key: Option<SessionKey>,
    pub name: Option<String>,
    #[serde(rename = "action")]
    pub kind: EventKind,
    /// For people: nothing reads it.
    pub reason: String,
    /// When what it tells of began, if that was earlier.
    pub since: Option<Timestamp>,
    /// Where its session was found, or finished a turn.
    #[serde(skip)]
    pub cwd: Option<std::path::PathBuf>,
}

impl std::fmt::Display for LogEntry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let (Some(key), Some(name)) = (self.key, &self.name) {
            write!(f, "{} ({key}) ", text::one_line(name))?;
        }
        write!(f, "{}: {}", self.kind, text::one_line(&self.reason))
    }
}

/// A `&str` is a name, another program's words, or a message that a person has been given too.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    // The daemon
    Started { is_dry_run: bool },
    Exiting,
    Reloaded(&'a Path),
    PolicyWarning(&'a str),
    SleepRefused(&'a str),
    RowSetAside(RowKind),
    Problem(&'a str),
    ProblemOver(&'a str),
    Notice(&'a str),
    Woke,
    Presence(Sign),

    // Sessions
    Found(&'a Sighting),
    Verdict { state: State, evidence: &'a str },
    Stalled(Span),
    Finished(&'a str),
    Paused(&'a str),
    Unpaused { is_all: bool, by_hand: bool },
    Reviving { of_the_day: usize },
    RevivalFailed(&'a str),

    // Recovery and sends
    Recovering(Purpose, &'a str),
    Withdrawn(Purpose),
    Unsticking(&'a str),
    Resubmitted,
    Recovered(&'a Incident, Span),
    Outage { provider: &'a str, sessions: usize, within: Span },
    OutagePresumed { provider: &'a str },
    OutageOver { provider: &'a str, lasted: Span },
    OutageMoot { provider: &'a str },
    Queued { sender: &'a str },
    NotTyped(&'a str),
    Dismissing,
    Sent(&'a str),
    WouldSend(&'a str),
    Stuck(&'a str),
    Confirmed,
    Undelivered(&'a str),

    Loop(LoopEvent<'a>),
    Work(WorkEvent<'a>),
    GoingOn { of_the_day: usize },
    Remedy(RemedyEvent<'a>),

    // Ceilings
    Limit(&'a str),
    LimitEnded { subject: &'a str },
    WrapUp(NeedKind),
    Held(&'a Hold),
    MemberHeld(&'a Hold, &'a Membership),
    Lifted(Lift),
    Deferred { until: Timestamp },
    Interrupted(Option<&'a Hold>),
    NotInterrupted(&'a str),
    Stopping(&'a EndReason),
    Stopped(&'a str),
    StopFailed(Option<&'a Membership>, &'a str),
    LoopReleased(ProcessId),
    CarryingOn,
    NearLimit(&'a QuotaWindow),

    // OpenFleet
    MemberStarted(&'a Successor),
    MemberStopped(&'a Membership),
    MemberEnded(&'a Membership, EndState),
    SwarmEnded { fleet: &'a str, swarm: &'a str },

    // Needs and channels
    NeedOpened(&'a NeedFields),
    NeedClosed(&'a NeedFields),
    Escalated(NeedId, &'a str),
    Answer { need: NeedId, sender: &'a str, summary: &'a str },
    AnswerRefused { need: NeedId, sender: &'a str, why: &'a str },
    Answered(Result<&'a str, &'a str>),
    Refused(&'a Denial),
    Pushed(&'a Alert, &'a ChannelId),
    PushFailed(&'a Alert, &'a ChannelId, &'a str),
    PushDropped(&'a Alert, &'a ChannelId, &'a str),
    TestPushed(&'a ChannelId),
    TestDropped(&'a ChannelId, &'a str),
    PushFallback(NeedId, &'a ChannelId),
    Deaf(&'a ChannelId, &'a str),
    Listening(&'a ChannelId),
    PhoneText(&'a str),
    TapRefused(&'a Denial),
    OpenTopicText(&'a ChannelId),

    // Brains
    BrainSetUp(&'a str, HeartbeatSource),
    BrainTornDown(&'a str),
    BrainBound(&'a str),
    BrainRestarted { of_the_day: usize },
    BrainCommand(&'a Command, Option<&'a Denial>),
    BrainNeed { line: &'a str, outcome: &'a str },
    Heartbeat(&'a str),

    // Other hosts
    Hub(HubEvent<'a>),

    // Queues
    Worker(&'a str, &'a QueueId),
    Wake(&'a QueueId, &'a [String]),
    QueueUnknown(&'a QueueId, &'a str),
    LeaseGone { worker: &'a str, queue: &'a QueueId, task: &'a str },
    LeaseReturned(&'a str),
    LeaseKept(&'a str),
    LeaseStuck(&'a str),
}

/// What tells whether a person is there.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sign {
    Said { is_present: bool },
    Client,
    ControlClient,
    Terminal,
    NoneFor(Span),
}

/// Why a ceiling's hold ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lift {
    Ignored,
    TakenUp,
    NotBinding,
    FleetNotBinding,
    ByHand,
}
