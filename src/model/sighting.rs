//! What one look at the machine found, in terms that fit every engine.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::prose::LastWords;
use super::{
    Ancestor, Board, Dialog, Launch, Origin, PaneRef, ProcessId, Question, Reply, Resolution, Roll,
    SessionId, SessionKey, Site, Stints, Tallies, Tie, words,
};

/// How far each file has been read, and what it said, in a form that only its engine knows.
pub type Bookmarks = BTreeMap<String, Arc<str>>;

words! {
    /// An agent CLI.
    EngineName {
        ClaudeCode = "claude-code",
        Codex = "codex",
        Copilot = "copilot",
        Gemini = "gemini",
    }
}

words! {
    /// The verdict on a session.
    State {
        Working = "working",
        Idle = "idle",
        Asking = "asking",
        Error = "error",
        Limited = "limited",
        Stalled = "stalled",
        Lost = "lost",
        Ended = "ended",
        Unknown = "unknown",
    }
}

words! {
    /// Why a turn failed. Only `Transient` and `UsageLimit` pass without a person.
    Fault {
        Transient = "transient",
        UsageLimit = "usage-limit",
        Auth = "auth",
        Billing = "billing",
        Context = "context",
        Refusal = "refusal",
        BadRequest = "bad-request",
        Unknown = "unknown",
    }
}

words! {
    /// How an account pays.
    Billing {
        ApiKey = "api-key",
        Subscription = "subscription",
        Unknown = "unknown",
    }
}

/// Sessions of one account share its usage limits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub dir: PathBuf,
    pub billing: Billing,
}

/// The result of one pass over every source.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub sightings: Vec<Sighting>,
    /// Prompts that reached a transcript since the last pass.
    pub heard: Vec<Heard>,
    /// What could not be looked at, and why.
    pub problems: Vec<String>,
    /// Background jobs that wait for something, and have no process.
    pub parked: Vec<Sighting>,
    /// How each further source stands, by its name.
    pub sources: BTreeMap<String, String>,
    /// When a person last used any tmux client.
    pub client_used_at: Option<Timestamp>,
    /// When each pane that a terminal such as iTerm2 shows last had input, ours included.
    pub pane_inputs: Vec<(PaneRef, Timestamp)>,
    /// When a session outside tmux last had input.
    pub typed_at: Option<Timestamp>,
    pub ties: Vec<Tie>,
    /// Each queue that is watched, with its reading if one has just come in.
    pub boards: Vec<(Site, Option<Result<Board, String>>)>,
    /// Those of the one-shot runs that are new.
    pub origins: BTreeMap<ProcessId, Origin>,
    /// For each session that is between two runs, what could still start the next.
    pub launchers: BTreeMap<SessionKey, Option<Ancestor>>,
    pub rolls: Vec<Roll>,
    pub stints: Arc<Stints>,
    pub tallies: Arc<Tallies>,
    /// The latest, oldest first, while any ceiling is reached.
    pub replies: Arc<Vec<Reply>>,
    /// The meter has more to read, so the tallies may be too low.
    pub counting: bool,
    /// When the machine last woke, or its clock last jumped.
    pub woke_at: Option<Timestamp>,
    /// The last pass before that.
    pub slept_at: Option<Timestamp>,
}

/// One agent process at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// It exits after one turn, so nobody is waiting at it.
    pub one_shot: bool,
    pub pane: Option<PaneRef>,
    pub route: Route,
    pub transcript: Option<PathBuf>,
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
    /// It keeps no transcript.
    pub unrecorded: bool,
    pub last_words: Option<String>,
    /// Those of its latest calls.
    #[serde(default)]
    pub resolutions: Vec<Resolution>,
    /// The `NEED:` lines of its latest replies.
    #[serde(default)]
    pub flagged: Vec<(Timestamp, String)>,
    #[serde(default)]
    pub tags: Tags,
    /// What a person would run to resume its conversation.
    pub resume_line: Option<String>,
    /// For one that is lost: how to start it again as it was, or why that cannot be done. With no
    /// transcript it would come back blank. A prompt may be added to the words.
    #[serde(skip)]
    pub relaunch: Option<Result<Arc<Launch>, String>>,
    /// Set if its engine would start it again after a signal, and so has to be asked.
    #[serde(skip)]
    pub stop_command: Option<Arc<Launch>>,
    /// It is at its prompt, by its own account, on a screen that no layout matches.
    pub strange_layout: bool,
    /// What the verdict rests on.
    pub evidence: Vec<String>,
    /// What cannot be seen or done for this session.
    pub missing: Vec<String>,
}

/// What is known of a session beyond its process and its conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tags {
    /// A person chose its name.
    pub is_named: bool,
    /// Other names that it answers to.
    pub aliases: Vec<String>,
    pub group: Option<String>,
    /// A `WAITING:` line that it has posted for its peers.
    pub summary: Option<String>,
    /// It is a background job whose process has gone, and this is what it still waits for.
    pub parked: Option<String>,
    /// The process in its pane, if that only shows it.
    pub viewer: Option<ProcessId>,
    /// The CLI that started or resumed it, if it runs in a server. That may show another by now.
    pub client: Option<ProcessId>,
    /// What undoes its present error, where the policy's message would not.
    pub retry_with: Option<String>,
    /// Text that is sent during a turn starts another, and does not reach that one.
    pub queues: bool,
    /// Its running tool only waits for a queue to have work.
    pub is_parked: bool,
    /// Its process is stopped, by Ctrl-Z or a signal.
    pub is_suspended: bool,
    /// The conversation whose teammate it is.
    pub lead: Option<SessionId>,
    /// Its model, if that has no price.
    pub unpriced: Option<String>,
    /// A setting of its engine that would supply what is missing.
    pub advice: Option<String>,
}

impl Sighting {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.tags.aliases).map(String::as_str)
    }
}

/// How text reaches a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Pane(PaneRef),
    /// A socket that the engine offers.
    Socket(PathBuf),
    /// The claude-peers broker, on this port of the loopback.
    Broker {
        port: u16,
        peer: String,
    },
    /// The server in which its turns run, which also takes answers and interrupts.
    Server(Address),
    /// Its engine's command for queueing a message.
    Queue(Address),
    /// It does not, for this reason.
    None(String),
}

/// A conversation, for an engine that can be asked for one by its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub account: PathBuf,
    pub id: String,
}

impl Route {
    /// Whether a turn can be interrupted, and a dialog answered, this way.
    pub fn has_controls(&self) -> bool {
        matches!(self, Route::Pane(_) | Route::Server(_))
    }

    /// The reason for a session that lacks nothing but a pane.
    pub const NO_PANE: &str = "it is in no tmux pane that can be seen";
}

/// What a session is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Working {
        tool_running: bool,
    },
    Idle(Rest),
    /// A dialog is open.
    Asking(Question),
    /// Its last turn ended in an error.
    Failed(Failure),
    /// The process is gone, and nobody meant it to be.
    Lost(Loss),
    /// It exited; a one-shot run may have exited because of this failure.
    Ended(Option<Failure>),
    /// A probe failed, or there is nothing to probe.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// It had no chance to clean up.
    Killed,
    /// Its tmux server died.
    Server,
    Reboot,
}

/// Why a session is idle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rest {
    /// No turn is on record.
    Fresh,
    Interrupted,
    Finished {
        words: LastWords,
        /// A command that it started is still running.
        background: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// Tells this error from a later one with the same words.
    pub id: String,
    pub at: Timestamp,
    pub fault: Fault,
    pub text: String,
    /// It was already in the conversation when this process took it up.
    pub inherited: bool,
    pub resets_at: Option<Timestamp>,
    /// Which of the account's limits was hit, where the engine says.
    pub limit: Option<String>,
    pub own_resume: OwnResume,
}

/// Whether the engine means to carry on by itself after a usage limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OwnResume {
    #[default]
    Unarmed,
    Armed,
    /// It was armed, and a person said no.
    Cancelled,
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

impl Activity {
    pub fn state(&self) -> State {
        match self {
            Activity::Working { .. } => State::Working,
            Activity::Idle(_) => State::Idle,
            Activity::Asking(_) => State::Asking,
            Activity::Failed(failure) if failure.fault == Fault::UsageLimit => State::Limited,
            Activity::Failed(_) => State::Error,
            Activity::Lost(_) => State::Lost,
            Activity::Ended(_) => State::Ended,
            Activity::Unknown => State::Unknown,
        }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Activity::Failed(failure) => Some(failure),
            _ => None,
        }
    }

    pub fn dialog(&self) -> Option<&Dialog> {
        match self {
            Activity::Asking(question) => question.dialog.as_ref(),
            _ => None,
        }
    }

    pub fn is_at_prompt(&self) -> bool {
        matches!(self, Activity::Idle(_) | Activity::Failed(_))
    }

    pub fn is_live(&self) -> bool {
        !matches!(self, Activity::Lost(_) | Activity::Ended(_))
    }
}
