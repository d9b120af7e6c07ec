//! OpenFleet's fleets and members, as far as a decision needs them.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Amount, EngineName, Gauge, PaneRef, ProcessId, Routes, SessionId, Span, Spend, StopOrder, words,
};

words! {
    /// How a member or a swarm ended. A swarm takes the first of these that any member has.
    EndState {
        Failed = "failed",
        Stopped = "stopped",
        Budget = "budget",
        Timeout = "timeout",
        /// The only one that a later end line replaces.
        Lost = "lost",
        Done = "done",
    }
}

/// One fleet as it stands.
#[derive(Clone, Debug, Default)]
pub struct FleetState {
    pub fleet: String,
    /// The fleet's own first.
    pub ceilings: Vec<FleetCeiling>,
    /// Those of this host that have started, and are running or have lately ended.
    pub members: Vec<Member>,
    /// The paths of the swarms in which all have ended, and which have no end line yet.
    pub unclosed: Vec<Vec<String>>,
    pub successors: Vec<Successor>,
}

/// A session that works on after its member has ended, and is to be a new member.
#[derive(Clone, Debug, PartialEq)]
pub struct Successor {
    pub fleet: String,
    /// The member that has ended, which may be of another fleet.
    pub continues: String,
    /// The member whose swarm, parent and depth it gets. Unset for a root.
    pub beside: Option<String>,
    pub conversation: SessionId,
    pub engine: EngineName,
    pub one_shot: bool,
    pub cwd: PathBuf,
    pub bypasses: bool,
    pub from: Timestamp,
}

/// A budget or a deadline that a fleet or a swarm sets for all that is under it.
#[derive(Clone, Debug)]
pub struct FleetCeiling {
    pub swarm: Option<String>,
    pub since: Timestamp,
    /// With what the ledgers of all hosts have on record.
    pub gauge: Option<Gauge>,
    pub until: Option<Timestamp>,
    /// How a person lifts the budget, and the deadline.
    pub remedies: [String; 2],
}

#[derive(Clone, Debug)]
pub struct Member {
    pub place: Membership,
    pub end: Option<EndState>,
    /// The one that governs it.
    pub budget: Option<Amount>,
    /// The total of its last spend line, and when that was written.
    pub reported: Option<(Amount, Timestamp)>,
    pub period: SpendPeriod,
    pub liveness: Liveness,
    /// If it is gone, it went in good order, and nothing else will write its end.
    pub is_done: bool,
    /// The agent's process, where that is known.
    pub process: Option<ProcessId>,
    pub stop_method: StopMethod,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Display)]
#[display("member {member} of the fleet {fleet}")]
pub struct Membership {
    pub fleet: String,
    pub member: String,
    /// From the top swarm down to its own.
    pub swarms: Vec<String>,
}

/// The spend that is a member's: that of these conversations, in this time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SpendPeriod {
    pub conversations: BTreeSet<SessionId>,
    pub from: Timestamp,
    pub until: Option<Timestamp>,
    /// The parts of that which count for another member.
    pub ceded: BTreeSet<Stretch>,
}

/// A conversation, for some time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Stretch {
    pub conversation: SessionId,
    pub from: Timestamp,
    pub until: Timestamp,
}

/// Whether a time cannot have come yet. A line may be a moment newer than the look that reads it.
pub fn is_ahead(at: Timestamp, now: Timestamp) -> bool {
    at > now + Span::secs(5)
}

impl SpendPeriod {
    /// The times in which one of its conversations counts for it.
    pub fn times_of(&self, id: &SessionId) -> Vec<Range<Timestamp>> {
        let (mut from, until) = (self.from, self.until.unwrap_or(Timestamp::MAX));
        let mut times = Vec::new();
        for ceded in self.ceded.iter().filter(|ceded| ceded.conversation == *id) {
            times.push(from..ceded.from.min(until));
            from = from.max(ceded.until);
        }
        times.into_iter().chain(Some(from..until)).filter(|time| !time.is_empty()).collect()
    }
}

/// One that has not been counted yet is absent.
pub type SpendByPeriod = HashMap<SpendPeriod, Spend>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    Alive,
    /// It counts as lost from `at`. It is `witnessed` if it was seen alive before.
    Gone {
        at: Timestamp,
        witnessed: bool,
    },
    Unknown,
}

/// How a member's engine stops it.
#[derive(Clone, Debug, PartialEq)]
pub enum StopMethod {
    Signal(ProcessId),
    /// The pane, and its first process.
    Pane(PaneRef, ProcessId),
    Command(Vec<String>),
    /// One of several sessions, or the CLI that shows one. It is ended as any session is.
    Session(EngineName, ProcessId, Routes),
    /// All of these, in order. The others make up for a command that fails.
    Each(Vec<StopMethod>),
    /// It cannot, for this reason.
    None(String),
}

/// What an end line says.
#[derive(Clone, Debug, PartialEq)]
pub struct EndLine {
    pub place: Membership,
    pub state: EndState,
    pub total: Option<Amount>,
    pub summary: Option<String>,
}

/// All that is needed to stop a member.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberStopOrder {
    pub end_line: EndLine,
    pub stop_method: StopMethod,
    /// Set if it is a watched session.
    pub session: Option<StopOrder>,
}

/// A line that a ledger lacks.
#[derive(Clone, Debug, PartialEq)]
pub enum LedgerWrite {
    Start(Successor),
    Spend(Membership, Amount),
    /// For a member that is no longer running. With `tell`, nothing else reports that.
    End {
        end_line: EndLine,
        tell: bool,
    },
    Close {
        fleet: String,
        swarm: String,
    },
}

/// A fleet as its ledgers have it, on all hosts, for a caller who wants some of it stopped.
#[derive(Clone, Debug, Default)]
pub struct FleetOutline {
    pub fleet: String,
    /// Each with whether it is beyond the ceiling that governs it now.
    pub members: Vec<(Membership, bool)>,
    /// The path of each, and whether the caller spawned it.
    pub swarms: Vec<(Vec<String>, bool)>,
}

#[derive(Clone, Debug)]
pub struct MemberStopRequest {
    /// The member that is asking; unset for a person.
    pub agent: Option<String>,
    pub outline: FleetOutline,
    pub selection: Selection,
}

/// What of a fleet is to be stopped.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    Fleet,
    Swarm(String),
    Member(String),
    /// The running members, of this swarm or else of the fleet, that a new cap does not allow.
    BeyondCap(Option<String>),
}

/// Members that are stopped together, and the swarms that end with them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wave {
    pub members: Vec<MemberEnd>,
    pub swarms: Vec<String>,
}

/// With neither an order nor a line, the member does not run on this host.
#[derive(Clone, Debug, PartialEq)]
pub struct MemberEnd {
    pub member: String,
    pub order: Option<MemberStopOrder>,
    /// For one that seems gone. It is written unless the order stops it after all.
    pub lost: Option<EndLine>,
}

impl Member {
    /// A lost member that was resumed is running again.
    pub fn is_open(&self) -> bool {
        self.end.is_none_or(|end| end == EndState::Lost && self.liveness == Liveness::Alive)
    }
}

impl Membership {
    /// No id has a slash, so this names one member of all fleets.
    pub fn id(&self) -> String {
        format!("{}/{}", self.fleet, self.member)
    }

    /// Whether it is in this fleet, and under this swarm if one is given.
    pub fn is_under(&self, fleet: &str, swarm: Option<&String>) -> bool {
        self.fleet == fleet && swarm.is_none_or(|swarm| self.swarms.contains(swarm))
    }
}

impl LedgerWrite {
    pub fn fleet(&self) -> &str {
        match self {
            LedgerWrite::Spend(place, _)
            | LedgerWrite::End { end_line: EndLine { place, .. }, .. } => &place.fleet,
            LedgerWrite::Close { fleet, .. } | LedgerWrite::Start(Successor { fleet, .. }) => fleet,
        }
    }
}
