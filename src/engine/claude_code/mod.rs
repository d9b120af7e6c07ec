//! Claude Code. Its registry says what each process is doing, its transcript says how the last turn
//! ended, and its screen says whether it is safe to type.

mod asked;
mod call;
mod classify;
mod deduce;
mod digest;
mod discover;
mod fate;
mod glance;
mod invocation;
mod jobs;
mod launch;
mod line;
mod menu;
mod outline;
#[cfg(test)]
mod recordings;
mod registry;
mod screen;
mod session;
mod steer;
mod team;
mod transcript;
mod usage;
mod watcher;

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{Counter, Course, Engine, Metered, Move, View, Watcher};
use crate::host::dirs::Dirs;
use crate::host::process::Environment;
use crate::host::screen::Screen;
use crate::host::tmux::Key;
use crate::model::{Bookmarks, EndState, Sighting};
use crate::policy::Dialect;

pub struct ClaudeCode;

pub use launch::confined;
pub use steer::trust;

/// `Failed` if a transcript ends in an error, `Stopped` if in the middle of a turn, else `Done`.
pub fn last_turn(transcript: &Path) -> EndState {
    transcript::last_turn(transcript).unwrap_or(EndState::Done)
}

impl Engine for ClaudeCode {
    fn watcher(&self, dirs: &Dirs, bookmarks: &Bookmarks) -> Box<dyn Watcher> {
        Box::new(watcher::Sessions::restore(dirs, bookmarks))
    }

    fn variables(&self) -> &'static [&'static str] {
        &[discover::CONFIG_DIR]
    }

    fn is_session(&self, _: i32, command: &[String]) -> bool {
        invocation::is_session(command)
    }

    fn view(&self, screen: &Screen, dialect: &Dialect) -> View {
        screen::view(screen, dialect)
    }

    fn steer(
        &self,
        screen: &Screen,
        course: Course,
        dialect: &Dialect,
    ) -> Result<Move, &'static str> {
        steer::next(screen, course, dialect)
    }

    fn escape_amid_typing(&self) -> Key {
        Key::WholeEscape
    }

    /// The CLI presents this to the model as a peer's message, which can approve nothing.
    fn frame(&self, text: &str) -> Vec<u8> {
        let line =
            serde_json::json!({"type": "user", "message": {"role": "user", "content": text}});
        format!("{line}\n").into_bytes()
    }

    fn metered(&self, account: &Path, transcript: Option<&Path>) -> Vec<Metered> {
        usage::files(account, transcript)
    }

    fn counter(&self, saved: &Value) -> Box<dyn Counter> {
        Box::new(usage::Replies::deserialize(saved).unwrap_or_default())
    }

    fn has_on_file(&self, account: &Path, id: &str) -> bool {
        !id.contains('/')
            && (account.join("jobs").join(id).exists()
                || transcript::locate(account, account, id, true).is_some())
    }

    /// The first session to make a background job starts the supervisor of all of them.
    fn is_shared(&self, command: &[String]) -> bool {
        command.windows(2).take(3).any(|pair| pair == ["daemon", "run"])
    }

    fn is_named_by(&self, environment: &Environment, session: &Sighting) -> bool {
        let id = environment.get("CLAUDE_CODE_SESSION_ID");
        environment.get("CLAUDE_PID") == Some(&session.process.pid.to_string())
            || (id.is_some() && id == session.id.as_ref().map(|id| &id.0))
    }
}
