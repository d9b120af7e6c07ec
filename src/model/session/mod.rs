//! What the daemon remembers of one session.

mod activity;
mod bookmarks;
mod incident;
mod lineage;
mod lookup;
pub mod prose;
mod repetition;
mod restart;
mod route;
mod sessions;
mod sighting;

pub use activity::*;
pub use bookmarks::*;
pub use incident::*;
pub use lineage::*;
pub use repetition::*;
pub use restart::*;
pub use route::*;
pub use sessions::*;
pub use sighting::*;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    AwaitedReset, Cause, ChannelId, Conversation, End, Hold, Mail, Membership, PaneRef, Pause,
    QueueWorker, SessionId, SessionKey, Span, Stop, StopStage, Work,
};

/// The large parts that few sessions have are boxed, since there may be thousands of these.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    pub key: SessionKey,
    pub seen: Seen,
    /// What it is called while nobody has named it: its first directory, and perhaps a number.
    pub short_name: Option<String>,
    pub state: State,
    pub since: Timestamp,
    /// What it is doing had begun more than `max_age` before it was first seen.
    pub dated: bool,
    /// A rule in the policy says to leave it alone.
    pub ignored: bool,
    pub pause: Option<Pause>,
    /// It has been taken out of the present pause on all sessions.
    pub exempt: bool,
    pub incident: Option<Box<Incident>>,
    /// The sends that count against the daily cap. Old ones go only at a new error, so that a
    /// session which was reported as out of sends does not start by itself as the day moves on.
    pub sends: Vec<Timestamp>,
    pub plan: Option<Plan>,
    pub restart: Option<Box<TurnRestart>>,
    /// Every conversation that it has held. Their spend is its spend.
    pub conversations: BTreeSet<SessionId>,
    pub contact: Contact,
    pub stop: Option<Box<Stop>>,
    /// The last reply that the meter saw while a ceiling held it.
    pub replied_at: Option<Timestamp>,
    pub metering: Metering,
    /// The session whose teammate it is, or whose tool started it.
    pub owner: Option<SessionKey>,
    pub owned: BTreeSet<SessionKey>,
    /// Set if it is made of one-shot runs.
    pub runs: Option<Box<Runs>>,
    pub last_known: LastKnown,
    /// Set while it is lost.
    pub loss_report: Option<LossReport>,
    pub revivals: Vec<Timestamp>,
    pub membership: Option<Membership>,
    pub worker: Option<Box<QueueWorker>>,
    /// The brain that it is or was, whose budget its spend counts against.
    pub brain: Option<String>,
    /// When its present `WAITING:` summary was first seen.
    pub summary_at: Option<Timestamp>,
    pub looping: Option<Box<Looping>>,
    pub work: Option<Box<Work>>,
    /// Its subscription is being billed past its quota, so nothing automatic is sent to it.
    pub in_overage: bool,
    pub awaits_reset: Option<Box<AwaitedReset>>,
    /// The end of its last turn that finished with its quota nearly used up.
    pub near_limit_at: Option<Timestamp>,
    /// When its "shall I go on?" was answered for the person, in the last day.
    pub go_ons: Vec<Timestamp>,
}

/// Who has reached a session, and when.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contact {
    /// When we last sent a key to its pane.
    pub touched_at: Option<Timestamp>,
    /// When a person last answered its dialog, or reached it with `send`.
    pub attended_at: Option<Timestamp>,
    /// When the last text that was not a person's reached it. A transcript cannot tell who typed.
    pub own_prompt_at: Option<Timestamp>,
    /// When a key of another agent's answer last went into its dialog.
    pub agent_answered_at: Option<Timestamp>,
    /// When it last had a prompt that may be a person's, by our own clock.
    pub prompted_at: Option<Timestamp>,
    /// The last message from a person or an agent that did not arrive, and why.
    pub undelivered: Option<(Timestamp, String)>,
    /// The channel that waits for its reply, and since when.
    pub awaited: Option<(ChannelId, Timestamp)>,
}

/// How a session stood when it was last live, and its state known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LastKnown {
    pub pane: Option<PaneRef>,
    pub was_working: bool,
}

/// Whether a budget can count what a session spends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metering {
    #[default]
    Counted,
    /// It has worked since then, and its meter has not moved.
    Doubted(Timestamp),
    Blind,
}

/// What has been made of a session's loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LossReport {
    /// The cause of its need, which sessions that went together share.
    pub cause: Cause,
    pub revival: Option<Revival>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Revival {
    Started(Timestamp),
    Refused(String),
}

impl Session {
    pub fn new(key: SessionKey, seen: impl Into<Seen>) -> Session {
        let seen = seen.into();
        Session { key, since: seen.since, seen, ..Session::default() }
    }

    /// A lost session that needs no more reporting, and no revival.
    pub fn write_off(&mut self) {
        (self.state, self.seen.activity, self.loss_report) =
            (State::Ended, Activity::Ended(None), None);
    }

    /// Whether what may start its next run starts nothing else, and so can be watched.
    pub fn has_launcher(&self) -> bool {
        self.runs.as_deref().is_some_and(|runs| runs.waits_on != AncestorKind::Manager)
    }

    /// Whether its launcher is watched for a next run, which is to be held back.
    pub fn awaits_run(&self) -> bool {
        let is_between = !self.is_live() && self.may_go_on() && self.has_launcher();
        let Some(stop) = self.stop.as_deref().filter(|_| is_between) else { return false };
        // A fleet's hooks refuse the next run, which may also belong to another fleet.
        let is_held = self.is_held() && !self.is_held_by_fleet();
        let is_over = matches!(stop.end(), Some(End::LoopHeld(_) | End::LoopBroken));
        (is_held || (stop.is_by_hand() && self.is_loop())) && !is_over
    }
    pub fn is_live(&self) -> bool {
        self.seen.activity.is_live()
    }

    /// Its turn is getting on, if only round and round.
    pub fn is_working(&self) -> bool {
        matches!(self.seen.activity, Activity::Working(_)) && self.state != State::Stalled
    }

    /// Live, and not ignored.
    pub fn is_supervised(&self) -> bool {
        self.is_live() && !self.ignored
    }

    /// Live, or between two runs.
    pub fn may_go_on(&self) -> bool {
        self.is_live() || self.runs.as_deref().is_some_and(|runs| !runs.is_over)
    }

    pub fn is_loop(&self) -> bool {
        self.runs.as_deref().is_some_and(Runs::is_loop)
    }

    pub fn is_listed(&self, now: Timestamp) -> bool {
        self.may_go_on() || now < self.listed_until()
    }

    /// Once it has exited. One that was lost or stopped in the night is still there in the morning.
    pub fn listed_until(&self) -> Timestamp {
        let stopped = self.is_ending() && !self.is_stopped_by_hand();
        let is_kept =
            stopped || self.state == State::Lost || self.seen.details.detached_wait.is_some();
        self.since + Span::hours(if is_kept { 24 } else { 1 })
    }

    pub fn has_held(&self, conversation: &Conversation) -> bool {
        self.conversations.contains(&conversation.id)
            && self.seen.account.dir == conversation.account
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.stop.as_deref()?.hold.as_ref()
    }

    pub fn is_held_by_fleet(&self) -> bool {
        self.hold().is_some_and(|hold| hold.scope.is_fleet())
    }

    pub fn stop_stage(&self) -> Option<&StopStage> {
        Some(&self.stop.as_deref()?.stage)
    }

    pub fn is_held(&self) -> bool {
        self.hold().is_some()
    }

    /// We have set out to end it, or have done so.
    pub fn is_ending(&self) -> bool {
        self.stop.as_deref().is_some_and(|stop| stop.end_reason().is_some())
    }

    /// The same, unless that had to leave it open, so that a person can take it up again.
    pub fn is_closing(&self) -> bool {
        self.is_ending() && self.stop.as_deref().and_then(Stop::end) != Some(&End::LeftOpen)
    }

    /// It is under a stop, and has not been seen to stop spending.
    pub fn is_unstopped(&self) -> bool {
        let is_at_work =
            matches!(self.seen.activity, Activity::Working(_)) && !self.seen.details.is_suspended;
        self.is_live()
            && self.stop.as_deref().is_some_and(|stop| is_at_work || stop.is_unfinished())
    }

    /// It is at rest because of its stop, and not because its turn came to an end in time.
    pub fn is_cut_short(&self) -> bool {
        match &self.seen.activity {
            Activity::Idle(Rest::Finished { .. }) => {
                !matches!(self.stop_stage(), Some(StopStage::Held { interrupted_at: None, .. }))
            }
            activity => matches!(activity, Activity::Idle(_)),
        }
    }

    pub fn is_held_by_reserve(&self) -> bool {
        self.hold().is_some_and(|hold| hold.ceiling.is_reserve())
    }

    pub fn is_stopped_by_hand(&self) -> bool {
        self.stop.as_deref().is_some_and(Stop::is_by_hand)
    }

    /// The digest of a prompt of its own that may go in place of this mail.
    pub fn returned_prompt(&self, mail: &Mail) -> Option<&String> {
        let incident = self.incident.as_deref().filter(|it| mail.error.as_ref() == Some(&it.error));
        incident?.returned_prompt.as_ref()
    }

    /// When a person last set it to work.
    pub fn person_at(&self) -> Option<Timestamp> {
        let Contact { prompted_at, own_prompt_at, attended_at, .. } = self.contact;
        prompted_at.filter(|&at| Some(at) > own_prompt_at).max(attended_at)
    }
}
