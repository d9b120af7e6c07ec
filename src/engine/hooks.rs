//! What a CLI tells its hooks, in terms that fit every engine.

use std::path::PathBuf;

use anyhow::Result;

use crate::host::process::Environment;
use crate::model::{EndState, EngineName};

pub trait Hooks {
    /// Reads a payload, and the hook's own environment. `None` if there is nothing to do.
    fn read(&self, event: &str, payload: &[u8]) -> Result<Option<(HookEvent, HookedSession)>>;

    /// What a hook prints to keep an edit from being made.
    fn edit_denial(&self, reason: &str) -> String;
}

pub enum HookEvent {
    Start,
    Prompt,
    /// This path is about to be written.
    Edit(PathBuf),
    /// A turn has finished, with these words.
    Reply(Option<String>),
    /// With how it ends if its last prompt had no finished reply, which is slow to tell.
    Exit(Box<dyn Fn() -> EndState>),
}

/// A session, as it presents itself.
pub struct HookedSession {
    pub engine: EngineName,
    /// Stands for its command line where that is not known.
    pub program: &'static str,
    pub conversation: String,
    /// The engine's own name for it: a job's id, or else the conversation's.
    pub name: String,
    pub one_shot: bool,
    pub pid: Option<i32>,
    pub cwd: Option<String>,
    pub transcript: Option<PathBuf>,
    /// Where the variables for its tools go.
    pub env_file: Option<PathBuf>,
    /// Whether it skips its approval prompts. If that is not said, its `flags` give a guess.
    pub bypasses: Option<bool>,
    pub flags: Vec<String>,
    /// What it was started with. It is empty for a background job.
    pub environment: Environment,
    /// That shows that a session of the same engine started it.
    pub is_child: bool,
    /// A background job's count, and the links that it has produced.
    pub tokens: Option<u64>,
    pub links: Vec<String>,
}

/// One that is blank is not set.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
