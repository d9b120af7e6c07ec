//! Claude Code. Its registry says what each process is doing, its transcript says how the last turn
//! ended, and its screen says whether it is safe to type.

mod asked;
mod call;
mod describe;
mod finder;
mod fold;
mod hook;
pub mod hook_settings;
mod inbox;
mod interpreter;
mod invocation;
mod jobs;
mod keys;
mod launch;
mod line;
mod menu;
mod outline;
pub mod plugin;
#[cfg(test)]
mod recordings;
mod registry;
mod routes;
mod screen;
mod session;
mod settings;
mod steer;
mod team;
mod transcript;
mod unregistered;
mod upgrade;
mod usage;
mod verdict;

use std::path::Path;

use super::shared::keys::Setup;
use super::shared::{Cli, Fold, Mode, counter, holds_id, watcher};
use super::{Answering, Engine, Metered, Purpose, Sieve, Steered, View};
use crate::host::process::Environment;
use crate::host::screen::{Key, Screen};
use crate::model::{EngineName, ProcessId, Sighting};
use crate::policy::Dialect;

pub const CLI: Cli = Cli {
    name: EngineName::listed("claude-code"),
    variable: "CLAUDE_CONFIG_DIR",
    below_variable: "",
    below_home: ".claude",
    watcher: watcher::new::<finder::Registries>,
    counter: counter::<usage::Replies>,
    fold: Fold::Raw(fold::main),
    resume: "claude --resume ",
    provider: "Anthropic",
    gateway: "ANTHROPIC_BASE_URL",
    is_session: |_, command| invocation::is_session(command),
    // Versions with no registry file make a list of tasks as they start.
    signs: |config| vec![config.join("todos")],
    mode: |_, command| Mode::of(invocation::is_single_turn(command, || false)),
};

pub struct ClaudeCode;

pub use launch::confined;
pub use steer::trust;

impl Engine for ClaudeCode {
    fn cli(&self) -> &'static Cli {
        &CLI
    }

    fn view(&self, screen: &Screen, dialect: &Dialect) -> View {
        screen::view(screen, dialect)
    }

    fn steer(&self, screen: &Screen, answering: Answering, dialect: &Dialect) -> Steered {
        steer::next(screen, answering, dialect)
    }

    fn key_for(&self, process: ProcessId, purpose: Purpose) -> Result<Key, String> {
        keys::key_for(&Setup::of(&CLI, process), purpose)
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

    fn metered(&self, account: &Path, transcript: Option<&Path>, is_wanted: Sieve) -> Vec<Metered> {
        usage::files(account, transcript, is_wanted)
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

    fn one_shot_word(&self) -> Option<&'static str> {
        Some("claude-p")
    }

    fn job_stop_command(&self, job: &str) -> Option<Vec<String>> {
        Some(["claude", "stop", job].map(String::from).into())
    }

    fn is_named_by(&self, environment: &Environment, session: &Sighting) -> bool {
        environment.get("CLAUDE_PID") == Some(&session.process.pid.to_string())
            || holds_id(environment.get("CLAUDE_CODE_SESSION_ID"), session)
    }
}
