//! All that is known of one session, whatever its engine.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::snapshot::Snapshot;
use super::source::{Fold, Source, TranscriptFile};
use super::state::{AHEAD, Context, TranscriptState};
use super::{Schedule, Turn};
use crate::engine::{Counter, Metered, PassInput, Reading, Watcher};
use crate::host::dirs::Dirs;
use crate::host::process::{self, Boot, Facts};
use crate::model::{
    Bookmarks, Conversation, EngineName, Heard, Loss, PaneRef, ProcessId, Question, Route,
    SessionId, Span, text,
};

/// The bytes of a prompt that any input box shows as it is.
const SHOWN_WHOLE: usize = 200;
/// How long a dialog is left unreported while tmux does not show it.
const SCREEN_WITHIN: Span = Span::secs(30);

/// What an engine tells the shared code about itself.
pub struct Cli {
    pub name: EngineName,
    /// The variable that moves its config directory, what is added to that, and its usual place.
    pub variable: &'static str,
    pub below_variable: &'static str,
    pub below_home: &'static str,
    pub watcher: fn(&'static Cli, &Dirs, &Bookmarks) -> Box<dyn Watcher>,
    pub counter: fn(&Value) -> Box<dyn Counter>,
    pub fold: Fold,
    /// Its command for resuming, to which the id is added.
    pub resume: &'static str,
    pub provider: &'static str,
    /// The variable that holds the address of another provider.
    pub gateway: &'static str,
    /// Whether a pid with this command line is the process that a session runs in or shows in, and
    /// no wrapper. It holds from the instant that the program starts, before it has written any file.
    pub is_session: fn(i32, &[String]) -> bool,
    /// The directories that it changes whenever it starts, given its config directory.
    pub signs: fn(&Path) -> Vec<PathBuf>,
    /// From the pid and the command line.
    pub mode: fn(i32, &[String]) -> Mode,
}

impl Cli {
    /// The config directory of a process. `home` stands in if its environment names none.
    pub fn config_of(&self, pid: i32, home: &Path) -> PathBuf {
        let (environment, cwd) = (process::environment(pid), process::cwd(pid).unwrap_or_default());
        let set = |name: &str| environment.get(name).filter(|value| !value.is_empty());
        let usual = set("HOME").map_or(home, Path::new).join(self.below_home);
        let moved = set(self.variable).map(|dir| cwd.join(dir).join(self.below_variable));
        let dir = moved.unwrap_or(usual);
        dir.canonicalize().unwrap_or(dir)
    }

    /// The main file of the conversation with this id.
    pub fn metered(&self, account: &Path, id: String, path: PathBuf) -> Metered {
        let conversation =
            Conversation { engine: self.name, account: account.into(), id: SessionId(id) };
        Metered { path, conversation, is_main: true, cwd: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// It takes one prompt after another.
    Open,
    /// It makes one turn and exits.
    OneShot,
    /// The same, and keeps no transcript.
    Unrecorded,
}

impl Mode {
    pub fn of(is_one_shot: bool) -> Mode {
        if is_one_shot { Mode::OneShot } else { Mode::Open }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Ended,
    Lost(Loss),
}

/// `own` is what its engine's `Interpreter` keeps. The large parts are boxed, since half of a map's
/// slots stand empty.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
pub struct Session<I> {
    pub process: ProcessId,
    #[serde(default)]
    pub boot: Boot,
    pub config: PathBuf,
    pub cwd: PathBuf,
    pub id: Option<String>,
    pub provider: String,
    pub socket: Option<PathBuf>,
    /// The tmux server that it runs under, if the death of that could explain its own.
    pub server: Option<ProcessId>,
    /// The interactive shell in its terminal, for as long as it would go with that.
    pub shell: Option<ProcessId>,
    /// The value of the variable that names its config directory.
    pub moved_to: Option<String>,
    pub zone: Option<String>,
    pub one_shot: bool,
    /// It was started with transcripts turned off.
    #[serde(default)]
    pub unrecorded: bool,
    /// Only the name of its program says that it is a session, so it is not reported yet.
    #[serde(default)]
    pub is_unproven: bool,
    /// Nothing in the conversation from before then was this process's doing.
    pub attached_at: Timestamp,
    /// A file that a clean exit removes. Only its name is ever read.
    pub token: Option<PathBuf>,
    /// The process that shows it, if its own is a server.
    pub viewer: Option<ProcessId>,
    #[serde(rename = "log")]
    pub transcript: Option<TranscriptFile>,
    #[serde(rename = "story")]
    pub state: Box<TranscriptState>,
    /// What its screen or its server says that it waits for, and since when.
    pub asked: Option<(Timestamp, Question)>,
    #[serde(default)]
    pub own: Box<I>,
    #[serde(skip)]
    pub live: Box<Live>,
}

/// What is found afresh after a restart.
#[derive(Default)]
pub struct Live {
    /// When this daemon first read it.
    pub found_at: Option<Timestamp>,
    pub facts: Option<Facts>,
    /// The first process of the pane that shows it.
    pub leader: Option<i32>,
    pub exit: Option<Exit>,
    /// Why what we hold may be out of date.
    pub doubt: Option<String>,
    pub snapshot: Option<Box<Snapshot>>,
    /// Its idle prompt has been recognised.
    pub known_layout: bool,
    /// In place of its transcript's file.
    pub source: Option<Box<dyn Source>>,
    /// In place of its pane.
    pub route: Option<Route>,
    /// Why not even its pane will do.
    pub unreachable: Option<&'static str>,
    /// What its engine cannot tell of it, and the setting that would.
    pub lack: Option<(&'static str, &'static str)>,
    /// When its screen last showed more of a reply.
    pub streamed_at: Option<Timestamp>,
    /// When a subagent last wrote.
    pub helped_at: Option<Timestamp>,
    /// When its process was last examined in full.
    pub probed_at: Option<Timestamp>,
    /// Probes in a row that have found no process, and when the clues to its exit will be whole.
    pub missed: Option<(u8, Timestamp)>,
    /// When it was first seen to outlive its shell.
    pub orphaned_at: Option<Timestamp>,
    /// When its sighting last changed by more than its turn's progress.
    pub changed_at: Option<Timestamp>,
    /// Its place in the agenda.
    pub due_at: Option<Timestamp>,
    /// Its `Interpreter::version` at its last bookmark.
    pub marked: Option<u64>,
}

impl<I> Session<I> {
    pub fn pane<'a>(&self, pass: &PassInput<'a>) -> Option<&'a PaneRef> {
        pass.panes.get(&self.live.leader?)
    }

    pub fn holds(&self, id: &str) -> bool {
        self.id.as_deref() == Some(id)
    }

    /// Its process is there, and not suspended.
    pub fn is_running(&self) -> bool {
        self.live.facts.as_ref().is_some_and(|facts| !facts.stopped)
    }

    pub fn path(&self) -> Option<&Path> {
        Some(&self.transcript.as_ref()?.path)
    }

    /// The last look at its screen, unless that was before this time.
    pub fn snapshot_since(&self, at: Timestamp) -> Option<&Snapshot> {
        self.live.snapshot.as_deref().filter(|snapshot| snapshot.at >= at)
    }

    /// Whether a look at its screen, wanted since this time, is still worth waiting for.
    pub fn is_screen_due(&self, since: Timestamp, pass: &PassInput) -> bool {
        (self.pane(pass).is_some() || pass.is_blind)
            && self.live.found_at.is_some_and(|at| pass.now < at.max(since) + SCREEN_WITHIN)
    }

    fn quiet_since(&self) -> Timestamp {
        self.state.progress_at.map_or(self.attached_at, |at| at.max(self.attached_at))
    }

    /// A turn that is on its way to a stall has its screen read, for the alert to quote.
    pub fn stall_schedule(&self, pass: &PassInput) -> Schedule {
        let is_waiting = self.state.turn == Turn::Open && self.state.calls.is_empty();
        let stall = is_waiting.then(|| pass.policy.shortest_stall());
        let near = stall.filter(|it| pass.now > self.quiet_since() + it.times(0.5));
        near.map_or(Schedule::Never, |it| Schedule::Every(it.times(0.1).max(Span::secs(1))))
    }

    /// By its transcript, or else by its screen, which tells of it only as it begins.
    pub fn overage(&self) -> Option<(Timestamp, Timestamp)> {
        let logged = self.state.quota.as_deref().and_then(|it| it.full_from.zip(it.past_full_at));
        let shown = self.live.snapshot.as_deref().filter(|it| it.signs.is_in_overage);
        let began = |at: Timestamp| self.state.turn_at.unwrap_or(at).clamp(at - Span::secs(30), at);
        logged.or(shown.map(|it| (began(it.since), it.at)))
    }

    pub fn wait_shown(&self) -> Option<String> {
        self.snapshot_since(self.quiet_since())?.slow_request.clone()
    }

    /// A clock that was set back leaves its start in the future, where every new error would seem
    /// inherited, and its last snapshot, after which no other would be due.
    pub fn begin_reading(&mut self, now: Timestamp) {
        self.live.doubt = None;
        self.state.pull_back(now, self.attached_at);
        self.attached_at = self.attached_at.min(now);
        self.live.snapshot.take_if(|snapshot| snapshot.at > now + AHEAD);
    }

    /// Folds in its new lines. A transcript that has gone is forgotten.
    pub fn read_lines(&mut self, cli: &Cli, pass: &PassInput, reading: &mut Reading) {
        self.live.found_at.get_or_insert(pass.now);
        let source: &mut dyn Source = match (&mut self.live.source, &mut self.transcript) {
            (Some(source), _) => source.as_mut(),
            (None, Some(file)) => file,
            (None, None) => return,
        };
        let mut context = Context::new(pass, self.zone.as_deref());
        match cli.fold.catch_up(&mut self.state, source, &mut context, &mut reading.budget) {
            Ok(true) => {}
            Ok(false) => {
                reading.behind = true;
                self.live.doubt = Some("its transcript is still being read".into());
            }
            Err(error) if error.kind() == ErrorKind::NotFound => self.transcript = None,
            Err(error) => self.live.doubt = Some(format!("its transcript cannot be read: {error}")),
        }
        if let Some((_, prompt, _)) = context.prompts.last() {
            let is_plain = prompt.len() <= SHOWN_WHOLE && !prompt.trim().contains('\n');
            let is_wanted = is_plain || !pass.policy.dialect(cli.name).draft_keeps_prompt;
            self.state.prompt_digest = is_wanted.then(|| text::digest(prompt));
        }
        let heard = |(at, text, framed)| Heard { process: self.process, at, text, framed };
        reading.heard.extend(context.prompts.into_iter().map(heard));
    }
}
