//! What one look at the machine found, in terms that fit every engine.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{
    Activity, AncestorKind, CopyOnWrite, Doing, EngineName, FleetState, Launch, Member, Origin,
    PaneRef, ProcessId, QueueId, QueueSnapshot, QuotaWindow, Repetition, Reply, Resolution, Routes,
    SessionId, SessionKey, SpendByPeriod, Tallies, WorkerLink, words,
};

words! {
    /// How an account pays.
    #[derive(Default)]
    Billing {
        ApiKey = "api-key",
        Subscription = "subscription",
        /// What a subscription is charged for past its quota. No transcript says so.
        Overage = "overage",
        #[default]
        Unknown = "unknown",
    }
}

/// Sessions of one account share its usage limits.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub dir: PathBuf,
    pub billing: Billing,
}

/// The result of one pass over every source.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub sightings: Vec<Seen>,
    /// Prompts that reached a transcript since the last pass.
    pub heard: Vec<Heard>,
    /// What could not be looked at, and why.
    pub problems: Vec<String>,
    /// Background jobs that wait for something, and have no process.
    pub detached: Vec<Sighting>,
    /// How each further source stands, by its name.
    pub sources: BTreeMap<String, String>,
    /// When a person last used any tmux client.
    pub client_used_at: Option<Timestamp>,
    /// When each pane that a terminal such as iTerm2 shows last had input, ours included.
    pub pane_inputs: Vec<(PaneRef, Timestamp)>,
    /// When a session outside tmux last had input.
    pub typed_at: Option<Timestamp>,
    pub links: Vec<WorkerLink>,
    /// Each queue that is watched, with its reading if one has just come in.
    pub snapshots: Vec<(QueueId, Option<Result<QueueSnapshot, String>>)>,
    /// Those of the one-shot runs that are new.
    pub origins: BTreeMap<ProcessId, Origin>,
    /// For each session that is between two runs, what could still start the next.
    pub launchers: BTreeMap<SessionKey, Option<AncestorKind>>,
    pub fleet_states: Vec<FleetState>,
    pub periods: Arc<SpendByPeriod>,
    pub tallies: Arc<Tallies>,
    /// The latest, oldest first, while any ceiling is reached.
    pub replies: Arc<Vec<Reply>>,
    /// The meter has more to read, so the tallies may be too low.
    pub counting: bool,
    /// When the machine last woke, or its clock last jumped.
    pub woke_at: Option<Timestamp>,
    /// The last pass before that.
    pub slept_at: Option<Timestamp>,
    /// Only a daemon that has a hub sees this.
    pub hub: Option<crate::model::HubSighting>,
}

/// A sighting stands for as long as nothing changes, and the observer and the memory hold it together.
pub type Seen = CopyOnWrite<Sighting>;

/// One agent process at one moment. By default nothing is known of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sighting {
    pub engine: EngineName,
    pub process: ProcessId,
    pub id: Option<SessionId>,
    /// The conversation that this one carries on under a new id.
    pub continues: Option<SessionId>,
    pub name: String,
    pub cwd: PathBuf,
    pub version: Option<String>,
    pub account: Account,
    /// Sessions with one provider fail together.
    pub provider: String,
    pub kind: SessionKind,
    pub pane: Option<PaneRef>,
    pub routes: Routes,
    pub transcript: Transcript,
    pub activity: Activity,
    /// When the activity began.
    pub since: Timestamp,
    /// The last message in any of its transcripts, subagents included.
    pub progress_at: Option<Timestamp>,
    /// The last reply that the model finished. Text that an error cut short does not count.
    pub output_at: Option<Timestamp>,
    /// When the process took up this conversation.
    pub attached_at: Timestamp,
    /// When a person, or our typing, last gave it a prompt.
    pub prompted_at: Option<Timestamp>,
    pub last_words: Option<String>,
    /// Those of its latest calls.
    pub resolutions: Vec<Resolution>,
    /// The `NEED:` lines of its latest replies.
    pub flagged: Vec<(Timestamp, String)>,
    pub details: Details,
    /// What a person would run to resume its conversation.
    pub resume_line: Option<String>,
    /// For one that is lost: how to start it again as it was, or why that cannot be done. With no
    /// transcript it would come back blank. A prompt may be added to the words.
    pub relaunch: Option<Result<Arc<Launch>, String>>,
    /// Set if its engine would start it again after a signal, and so has to be asked.
    pub stop_command: Option<Arc<Launch>>,
    /// What the verdict rests on.
    pub evidence: Vec<String>,
    /// What cannot be seen or done for this session, apart from any lack of a route.
    pub missing: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionKind {
    #[default]
    Interactive,
    /// It exits after one turn, so nobody is waiting at it.
    OneShot,
    /// With the conversation of its lead.
    Teammate(SessionId),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transcript {
    #[default]
    NotFound,
    At(PathBuf),
    /// It keeps none. One that has resumed a conversation has the old file.
    Off(Option<PathBuf>),
}

/// What is known of a session beyond its process and its conversation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// A person chose its name.
    pub is_named: bool,
    /// What the model calls its conversation.
    pub title: Option<String>,
    /// Other names that it answers to.
    pub aliases: Vec<String>,
    pub group: Option<String>,
    /// A `WAITING:` line that it has posted for its peers.
    pub summary: Option<String>,
    /// It is a background job whose process has gone, and this is what it still waits for.
    pub detached_wait: Option<String>,
    /// The process in its pane, if that only shows it.
    pub viewer: Option<ProcessId>,
    /// The CLI that started or resumed it, if it runs in a server. That may show another by now.
    pub client: Option<ProcessId>,
    /// What undoes its present error, where the policy's message would not.
    pub retry_with: Option<String>,
    /// Text that is sent during a turn starts another, and does not reach that one.
    pub queues_text: bool,
    /// It is at its prompt, by its own account, on a screen that no layout matches.
    pub strange_layout: bool,
    /// Its process is stopped, by Ctrl-Z or a signal.
    pub is_suspended: bool,
    /// Its model, if that has no price.
    pub unpriced: Option<String>,
    /// A setting of its engine that would supply what is missing.
    pub advice: Option<String>,
    /// Its account's, as of its last reply.
    pub quota: Vec<QuotaWindow>,
    /// From when it has worked past the end of that quota, and when that was last seen.
    pub overage: Option<(Timestamp, Timestamp)>,
    pub repetition: Option<Box<Repetition>>,
    /// What its CLI says of a request that takes long, such as which retry it is on.
    pub wait_shown: Option<String>,
    /// The digest of its latest prompt, by which that is known if an interrupt puts it back in the box.
    pub prompt_digest: Option<String>,
    pub compacted_at: Option<Timestamp>,
}

impl Observation {
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.fleet_states.iter().flat_map(|fleet| &fleet.members)
    }
}

impl Transcript {
    pub fn new(path: Option<PathBuf>, is_off: bool) -> Transcript {
        if is_off {
            Transcript::Off(path)
        } else {
            path.map_or(Transcript::NotFound, Transcript::At)
        }
    }

    pub fn path(&self) -> Option<&PathBuf> {
        match self {
            Transcript::At(path) | Transcript::Off(Some(path)) => Some(path),
            Transcript::NotFound | Transcript::Off(None) => None,
        }
    }

    pub fn is_off(&self) -> bool {
        matches!(self, Transcript::Off(_))
    }
}

impl Sighting {
    pub fn shares_place_with(&self, other: &Sighting) -> bool {
        (self.engine, &self.cwd, &self.account.dir)
            == (other.engine, &other.cwd, &other.account.dir)
    }

    /// Whether the later one shows no more than that the same turn has got on.
    pub fn is_just_before(&self, later: &Sighting) -> bool {
        let is_at_work =
            |it: &Sighting| matches!(it.activity, Activity::Working(Doing::Model | Doing::Tool));
        let is_as_full = |(old, new): (&QuotaWindow, &QuotaWindow)| {
            (&old.window, old.used) == (&new.window, new.used)
        };
        let rest = || Sighting {
            activity: self.activity.clone(),
            since: self.since,
            progress_at: self.progress_at,
            output_at: self.output_at,
            last_words: self.last_words.clone(),
            resolutions: self.resolutions.clone(),
            evidence: self.evidence.clone(),
            details: Details {
                quota: self.details.quota.clone(),
                wait_shown: self.details.wait_shown.clone(),
                ..later.details.clone()
            },
            ..later.clone()
        };
        is_at_work(self)
            && is_at_work(later)
            && self.details.quota.len() == later.details.quota.len()
            && self.details.quota.iter().zip(&later.details.quota).all(is_as_full)
            && *self == rest()
    }

    pub fn is_one_shot(&self) -> bool {
        self.kind == SessionKind::OneShot
    }

    pub fn lead(&self) -> Option<&SessionId> {
        if let SessionKind::Teammate(lead) = &self.kind { Some(lead) } else { None }
    }

    /// All that cannot be seen or done for it.
    pub fn lacks(&self) -> impl Iterator<Item = String> {
        let route = self.routes.lack().filter(|_| self.activity.is_live());
        route.map(ToString::to_string).into_iter().chain(self.missing.iter().cloned())
    }
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let Details { aliases, title, .. } = &self.details;
        [&self.name].into_iter().chain(aliases).chain(title).map(String::as_str)
    }
}

/// A prompt in a transcript: the only proof that a send arrived.
#[derive(Clone, Debug, PartialEq)]
pub struct Heard {
    pub process: ProcessId,
    pub at: Timestamp,
    pub text: String,
    /// The engine has put words of its own around what was sent.
    pub framed: bool,
}
