//! One folder for each agent CLI, behind one trait. Nothing outside knows one CLI from another.

mod claude_code;
mod codex;
mod common;
mod copilot;
mod gemini;
pub mod reset;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

pub use common::programs::Programs;

use crate::host::dirs::Dirs;
use crate::host::process::Environment;
use crate::host::screen::Screen;
use crate::host::tmux::Key;
use crate::host::watch::Paths;
use crate::model::{
    Bookmarks, Charge, Choice, Conversation, Dialog, EngineName, Heard, PaneRef, Particulars,
    ProcessId, Route, Sighting,
};
use crate::policy::{Dialect, Policy};

/// The engine of a brain that we start, and how it is confined and let into its folder.
pub const BRAIN: EngineName = EngineName::ClaudeCode;
pub use claude_code::{confined, last_turn, trust};

pub const ALL: [EngineName; 4] =
    [EngineName::ClaudeCode, EngineName::Codex, EngineName::Copilot, EngineName::Gemini];

pub fn named(name: EngineName) -> &'static dyn Engine {
    match name {
        EngineName::ClaudeCode => &claude_code::ClaudeCode,
        EngineName::Codex => &codex::Codex,
        EngineName::Copilot => &copilot::Copilot,
        EngineName::Gemini => &gemini::Gemini,
    }
}

pub trait Engine {
    /// Something that follows this engine's sessions, from where its bookmarks left off.
    fn watcher(&self, dirs: &Dirs, bookmarks: &Bookmarks) -> Box<dyn Watcher>;

    /// The variables that say where its files are, which a service has to be given.
    fn variables(&self) -> &'static [&'static str];

    /// Whether this is the process that a session runs in or shows in, and no wrapper. It holds from
    /// the instant that the program starts, before it has written any file.
    fn is_session(&self, pid: i32, command: &[String]) -> bool;

    fn view(&self, screen: &Screen, dialect: &Dialect) -> View {
        common::screen::view(screen, dialect)
    }

    /// The next step in answering a dialog, if the screen shows that very dialog; or else why not.
    fn steer(
        &self,
        screen: &Screen,
        course: Course,
        dialect: &Dialect,
    ) -> Result<Move, &'static str> {
        common::steer::next(screen, course, dialect)
    }

    /// The key that interrupts a turn while a person is typing too.
    fn escape_amid_typing(&self) -> Key {
        Key::Escape
    }

    /// What to write to a session's socket to give it this text.
    fn frame(&self, text: &str) -> Vec<u8> {
        format!("{text}\n").into_bytes()
    }

    /// Does this for the session at the end of a route with an address. It blocks, for seconds at most.
    fn request(
        &self,
        _process: ProcessId,
        _route: &Route,
        _request: Request,
    ) -> Result<(), String> {
        Err("its engine has no such route".into())
    }

    /// Whether the screen of a viewer is that of this conversation.
    fn is_showing(&self, _screen: &Screen, _id: &str) -> bool {
        false
    }

    /// The files that hold spend: those of one transcript's conversation, or all of an account's.
    fn metered(&self, account: &Path, transcript: Option<&Path>) -> Vec<Metered>;

    /// Something that reads the spend in one such file, going on from what it last saved.
    fn counter(&self, saved: &Value) -> Box<dyn Counter>;

    /// Whether this account has the files of a conversation, or of a background job, with this id.
    fn has_on_file(&self, account: &Path, id: &str) -> bool;

    /// Whether this is the command of a process that serves other sessions too.
    fn is_shared(&self, _command: &[String]) -> bool {
        false
    }

    /// Whether a process with this environment was started by this session.
    fn is_named_by(&self, environment: &Environment, session: &Sighting) -> bool;
}

#[derive(Clone, Debug)]
pub enum Request {
    /// Nothing, but to find that the route works.
    Check,
    Send(String),
    Answer(Box<Dialog>, Vec<Choice>),
    /// End its turn and its commands, and no other session's.
    Halt,
}

pub trait Watcher {
    /// Finds the sessions, and reads what they have written since the last call.
    fn read(&mut self, world: &World, reading: &mut Reading);

    /// Takes a screen that `read` asked for.
    fn show(&mut self, process: ProcessId, screen: &Screen, world: &World);

    /// A session that has exited is in these once.
    fn sightings(&mut self, world: &World) -> Vec<Sighting>;

    fn bookmark(&mut self, bookmarks: &mut Bookmarks);

    /// The config directories that it knows.
    fn accounts(&self, policy: &Policy) -> BTreeSet<PathBuf>;
}

/// A record is a line, or the whole of a `.json` file.
pub trait Counter {
    /// The spend in the next record. The record may instead add to the particulars.
    fn count(&mut self, record: &[u8], particulars: &mut Particulars) -> Vec<Charge>;

    /// What it has to remember of the records so far.
    fn save(&self) -> Value {
        Value::Null
    }
}

#[derive(Clone)]
pub struct Metered {
    pub path: PathBuf,
    pub conversation: Conversation,
    /// It is the conversation's own, and no subagent's.
    pub is_main: bool,
    /// Where it was started, if its lines do not say.
    pub cwd: Option<PathBuf>,
}

pub struct World<'a> {
    pub policy: &'a Policy,
    pub now: Timestamp,
    /// By the pid of each pane's first process.
    pub panes: &'a HashMap<i32, PaneRef>,
    /// Some tmux server has not answered, so a session may have a pane that is not among those.
    pub is_blind: bool,
}

/// What the engines have found in one pass, and what they want.
#[derive(Debug, Default)]
pub struct Reading {
    /// Bytes that may still be read in this pass, so that a backlog delays nothing else.
    pub budget: u64,
    /// Another pass is wanted at once.
    pub behind: bool,
    /// A screen is about to change in a way that matters, so it is wanted at once and again soon.
    pub expectant: bool,
    pub heard: Vec<Heard>,
    pub problems: Vec<String>,
    /// Background jobs that wait for something, and have no process.
    pub parked: Vec<Sighting>,
    /// Directories in which a change is worth a pass.
    pub dirs: Paths,
    /// Files that will grow, and whose growth changes no verdict: the end of their turn shows elsewhere.
    /// Their directories need not be among `dirs`.
    pub routine: Vec<(ProcessId, PathBuf)>,
    /// Bytes that were read from those.
    pub routine_bytes: u64,
    /// tmux servers that sessions say they run under.
    pub sockets: BTreeSet<PathBuf>,
    pub screens: Vec<(ProcessId, PaneRef)>,
    pub programs: Programs,
}

impl Reading {
    pub fn watch(&mut self, dirs: impl IntoIterator<Item = impl AsRef<Path>>) {
        for dir in dirs {
            if !self.dirs.contains(dir.as_ref().as_os_str()) {
                self.dirs.insert(dir.as_ref().into());
            }
        }
    }

    /// Watches a directory, or if that is yet to be made, the nearest above it within `root`.
    pub fn watch_for(&mut self, dir: &Path, root: &Path) {
        self.watch(dir.ancestors().take_while(|it| it.starts_with(root)).find(|it| it.is_dir()));
    }
}

/// An answer, and how much of it is in the dialog.
#[derive(Clone, Copy)]
pub struct Course<'a> {
    pub dialog: &'a Dialog,
    pub choices: &'a [Choice],
    pub done: Done,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Done {
    /// How many questions have their answer.
    pub parts: usize,
    /// A row has been made to take the text for the next one.
    pub opened: bool,
    /// That text has been pasted.
    pub pasted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub stroke: Stroke,
    /// The rows that show that it is the right one.
    pub rows: Range<usize>,
    /// Unset if it sends the answer.
    pub then: Option<Done>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stroke {
    Press(Key),
    Paste(String),
    /// The page has its answer, and another is in view.
    Nothing,
}

/// What a screen shows.
#[derive(Clone, Debug, PartialEq)]
pub enum View {
    /// The input box, with no dialog.
    Prompt {
        rows: Range<usize>,
        input: Input,
    },
    /// The menu after a usage limit, which Escape closes without choosing anything.
    LimitMenu {
        rows: Range<usize>,
    },
    /// Any other dialog, with its words.
    Dialog(String),
    /// The prompt is out of reach for this ordinary reason.
    Covered(&'static str),
    Unrecognised,
}

/// What the input box holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    /// Nothing, or only a suggestion.
    Empty,
    Text(String),
    /// The end of a text that is too long for the box.
    Tail(String),
    /// The token that stands for one long paste.
    Pasted,
}
