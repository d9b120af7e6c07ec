//! One folder for each agent CLI, behind one trait. Nothing outside knows one CLI from another.

mod claude_code;
mod codex;
mod copilot;
#[cfg(test)]
mod gateway_errors;
mod gemini;
pub mod hooks;
#[cfg(test)]
mod recordings;
pub mod reset;
#[cfg(test)]
mod screens;
mod shared;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;
use shared::Cli;
pub use shared::Labels;
pub use shared::input::find as input_box;
pub use shared::programs::Programs;
pub use shared::screen::blockers;

use crate::host::dirs::Dirs;
use crate::host::process::Environment;
use crate::host::screen::{Key, Screen};
use crate::host::watch::Paths;
use crate::model::{
    Bookmarker, Bookmarks, Charge, Choice, Conversation, ConversationInfo, Dialog, EngineName,
    Heard, PaneRef, ProcessId, Route, Seen, Sighting,
};
use crate::policy::{Dialect, Policy};

/// The engine of a brain that we start, and how it is confined and let into its folder.
pub const BRAIN: EngineName = claude_code::CLI.name;
pub use claude_code::{confined, trust};

/// The hooks of the one CLI that has them, and their entries in its settings.
pub const HOOKS: &dyn hooks::Hooks = &claude_code::ClaudeCode;
pub use claude_code::hook_settings;
/// Our plugin for the one CLI that takes it.
pub use claude_code::plugin;

pub const ALL: [EngineName; EngineName::ALL.len()] = EngineName::ALL;

pub fn named(name: EngineName) -> &'static dyn Engine {
    macro_rules! engines {
        ($($_word:literal => $engine:path,)+) => { [$(&$engine),+] };
    }
    const ENGINES: [&dyn Engine; ALL.len()] = include!("../../policy/engines.in");
    ENGINES[name.index()]
}

/// What OpenFleet's files call the engine of such a session.
pub fn member_word(name: EngineName, one_shot: bool) -> &'static str {
    named(name).one_shot_word().filter(|_| one_shot).unwrap_or(name.word())
}

pub trait Engine {
    /// Something that follows this engine's sessions, from where its bookmarks left off.
    fn watcher(&self, dirs: &Dirs, bookmarks: &Bookmarks) -> Box<dyn Watcher> {
        (self.cli().watcher)(self.cli(), dirs, bookmarks)
    }

    fn cli(&self) -> &'static Cli;

    /// The variables that say where its files are, which a service has to be given.
    fn variables(&self) -> &'static [&'static str] {
        std::slice::from_ref(&self.cli().variable)
    }

    fn is_session(&self, pid: i32, command: &[String]) -> bool {
        (self.cli().is_session)(pid, command)
    }

    fn view(&self, screen: &Screen, dialect: &Dialect) -> View {
        shared::screen::view(screen, dialect)
    }

    /// The next step in answering a dialog, if the screen shows that very dialog.
    fn steer(&self, screen: &Screen, answering: Answering, dialect: &Dialect) -> Steered {
        shared::steer::next(screen, answering, dialect)
    }

    /// The key that does this under the bindings of that process, or why none that can be sent does.
    fn key_for(&self, _: ProcessId, purpose: Purpose) -> Result<Key, String> {
        Ok(purpose.usual_key())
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
    fn request(&self, _: ProcessId, _: &Route, _: Request) -> Result<(), String> {
        Err("its engine has no such route".into())
    }

    /// Whether the screen of a viewer is that of this conversation.
    fn is_showing(&self, _screen: &Screen, _id: &str) -> bool {
        false
    }

    /// The files that hold spend: those of one transcript's conversation, or all of an account's.
    /// One that is not wanted costs as little as it can, since an account may have a great many.
    fn metered(&self, account: &Path, transcript: Option<&Path>, is_wanted: Sieve) -> Vec<Metered>;

    fn metered_with(&self, account: &Path, transcript: &Path) -> Vec<Metered> {
        self.metered(account, Some(transcript), &mut |_| true)
    }

    /// Something that reads the spend in one such file, going on from what it last saved.
    fn counter(&self, saved: &Value) -> Box<dyn Counter> {
        (self.cli().counter)(saved)
    }

    /// Whether this account has the files of a conversation, or of a background job, with this id.
    fn has_on_file(&self, account: &Path, id: &str) -> bool;

    /// Whether this is the command of a process that serves other sessions too.
    fn is_shared(&self, _command: &[String]) -> bool {
        false
    }

    /// OpenFleet's word for a one-shot run of it, if that is not its name.
    fn one_shot_word(&self) -> Option<&'static str> {
        None
    }

    /// The command that stops a background job, if it has such jobs.
    fn job_stop_command(&self, _job: &str) -> Option<Vec<String>> {
        None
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
    /// End its turn, and leave its commands running.
    Interrupt,
    /// End its turn and its commands, and no other session's.
    Halt,
}

pub trait Watcher {
    /// Finds the sessions, and reads what they have written since the last call.
    fn read(&mut self, pass: &PassInput, reading: &mut Reading);

    /// Reads the files of these alone. False if it takes `read` to know how they stand.
    fn read_some(&mut self, chosen: &Chosen, pass: &PassInput, reading: &mut Reading) -> bool;

    /// The session whose file this is.
    fn owner(&self, path: &OsStr) -> Option<ProcessId>;

    /// Those that are to be read by now, even if none of their files has changed.
    fn due(&self, now: Timestamp) -> Vec<ProcessId>;

    fn processes(&self) -> Vec<ProcessId>;

    /// Files that will grow, and whose growth changes no verdict: the end of their turn shows elsewhere.
    /// Their directories need not be among `Reading::dirs`.
    fn routine(&self) -> &BTreeMap<ProcessId, Vec<PathBuf>>;

    /// Takes a screen that was asked for.
    fn show(&mut self, process: ProcessId, screen: &Screen, pass: &PassInput);

    /// Those that `read_some` has found changed, each with whether that is more than its turn's progress.
    fn changes(&mut self, pass: &PassInput) -> Vec<(ProcessId, bool)>;

    /// A session that has exited is in these once.
    fn sightings(&mut self, pass: &PassInput) -> Vec<Seen>;

    /// Gives those that may have changed, or with `afresh` all.
    fn bookmark(&mut self, marker: &mut Bookmarker, afresh: bool);

    /// The config directories that there are now.
    fn accounts(&self, policy: &Policy) -> BTreeSet<PathBuf>;

    /// Those that it has read, and watches.
    fn known_accounts(&self) -> &BTreeSet<PathBuf>;
}

pub type Chosen = BTreeMap<ProcessId, Reason>;

/// Why a session is read in a pass that is not whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// Its files may have changed.
    Lines,
    /// So may its process, its screen, or what the time makes of it.
    Due,
}

/// A record is a line, or the whole of a `.json` file.
pub trait Counter {
    /// The spend in the next record. The record may instead add to `info`.
    fn count(&mut self, record: &[u8], info: &mut ConversationInfo) -> Vec<Charge>;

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

pub type Sieve<'a> = &'a mut dyn FnMut(&Path) -> bool;

pub struct PassInput<'a> {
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
    /// Every session is read, and new ones are looked for everywhere.
    pub is_whole: bool,
    /// Bytes that may still be read in this pass, so that a backlog delays nothing else.
    pub budget: u64,
    /// Another pass is wanted at once.
    pub behind: bool,
    /// A screen is about to change in a way that matters, so it is wanted at once and again soon.
    pub expectant: bool,
    pub heard: Vec<Heard>,
    pub problems: Vec<String>,
    /// Background jobs that wait for something, and have no process.
    pub detached: Vec<Sighting>,
    /// Directories in which a change is worth a pass.
    pub dirs: Paths,
    /// What the session that is being read adds to `Watcher::routine`.
    pub routine: Vec<PathBuf>,
    /// Bytes that were read from such files.
    pub routine_bytes: u64,
    /// tmux servers that sessions say they run under.
    pub sockets: BTreeSet<PathBuf>,
    /// Some config directory has our plugin.
    pub has_plugin: bool,
    pub screens: Vec<(ProcessId, PaneRef)>,
    pub programs: Programs,
}

impl Reading {
    /// What only a whole pass can tell stands until the next.
    pub fn begin(&mut self, is_whole: bool, budget: u64) {
        if is_whole {
            *self = Reading { heard: std::mem::take(&mut self.heard), ..Reading::default() };
        }
        (self.behind, self.expectant, self.routine_bytes, self.screens) = Default::default();
        (self.is_whole, self.budget) = (is_whole, budget);
    }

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
pub struct Answering<'a> {
    pub dialog: &'a Dialog,
    pub choices: &'a [Choice],
    pub done: AnswerProgress,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AnswerProgress {
    /// How many questions have their answer.
    pub parts: usize,
    /// A row has been made to take the text for the next one.
    pub opened: bool,
    /// That text has been pasted.
    pub pasted: bool,
}

impl AnswerProgress {
    fn next_part(self) -> AnswerProgress {
        AnswerProgress { parts: self.parts + 1, ..AnswerProgress::default() }
    }
}

/// A step, or why there is none.
pub type Steered = Result<DialogStep, &'static str>;

#[derive(Clone, Debug, PartialEq)]
pub struct DialogStep {
    pub stroke: Keystroke,
    /// The rows that show that it is the right one.
    pub rows: Range<usize>,
    /// Unset if it sends the answer.
    pub then: Option<AnswerProgress>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Keystroke {
    Press(Key),
    Paste(String),
    /// The page has its answer, and another is in view.
    Nothing,
}

/// What a key is pressed for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Submit,
    Interrupt,
    /// To submit the text in a dialog's field.
    SubmitAnswer,
    /// What this key does in a menu by default.
    Menu(Key),
}

impl Purpose {
    pub fn usual_key(self) -> Key {
        match self {
            Purpose::Submit | Purpose::SubmitAnswer => Key::Enter,
            Purpose::Interrupt => Key::Escape,
            Purpose::Menu(key) => key,
        }
    }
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
    /// The box of a subagent or a side conversation, which would get the keys.
    Aside,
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
