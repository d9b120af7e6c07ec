//! Codex. A session is a thread, and belongs to the process that holds its lock. By default that is
//! a server which all threads share, and the process in the pane only shows one.

mod clients;
mod command;
mod finder;
mod keys;
mod line;
mod locks;
mod logs;
mod poll;
mod quota;
mod requests;
mod server;
mod usage;

use std::path::Path;

use super::shared::keys::Setup;
use super::shared::{Cli, Fold, counter, holds_id, watcher};
use super::{Engine, Metered, Purpose, Request, Sieve};
use crate::host::process::Environment;
use crate::host::screen::{Key, Screen};
use crate::model::{EngineName, ProcessId, Route, Sighting};

pub const CLI: Cli = Cli {
    name: EngineName::listed("codex"),
    variable: "CODEX_HOME",
    below_variable: "",
    below_home: ".codex",
    watcher: watcher::new::<finder::Threads>,
    counter: counter::<usage::Requests>,
    fold: Fold::Json(line::fold),
    resume: "codex resume ",
    provider: "OpenAI",
    gateway: "OPENAI_BASE_URL",
    is_session: command::is_session,
    signs: command::signs,
    mode: command::mode,
};

pub struct Codex;

fn is_server(command: &[String]) -> bool {
    command.get(1..).is_some_and(|words| words.iter().any(|word| word == "app-server"))
}

/// The title has room for this much of an id.
fn is_titled(title: &str, id: &str) -> bool {
    id.get(..29).is_some_and(|start| title.contains(start))
}

impl Engine for Codex {
    fn cli(&self) -> &'static Cli {
        &CLI
    }

    fn request(&self, process: ProcessId, route: &Route, request: Request) -> Result<(), String> {
        let done = match route {
            Route::Server(address) => requests::of_server(process, address, request),
            Route::Queue(address) => requests::of_queue(process, address, request),
            _ => Err(anyhow::anyhow!("it is not reached by its id")),
        };
        done.map_err(|error| format!("{error:#}"))
    }

    fn key_for(&self, process: ProcessId, purpose: Purpose) -> Result<Key, String> {
        keys::key_for(&Setup::of(&CLI, process), purpose)
    }

    fn is_showing(&self, screen: &Screen, id: &str) -> bool {
        is_titled(&screen.title, id)
    }

    fn metered(&self, account: &Path, transcript: Option<&Path>, is_wanted: Sieve) -> Vec<Metered> {
        logs::metered(account, transcript, is_wanted)
    }

    fn has_on_file(&self, account: &Path, id: &str) -> bool {
        logs::locate(account, id).is_some()
    }

    fn is_shared(&self, command: &[String]) -> bool {
        is_server(command)
    }

    fn is_named_by(&self, environment: &Environment, session: &Sighting) -> bool {
        let holds = |variable| holds_id(environment.get(variable), session);
        holds("CODEX_THREAD_ID") || holds("CODEX_SESSION_ID")
    }
}
