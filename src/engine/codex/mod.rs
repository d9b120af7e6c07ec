//! Codex. A session is a thread, and belongs to the process that holds its lock. By default that is
//! a server which all threads share, and the process in the pane only shows one.

mod clients;
mod command;
mod finder;
mod line;
mod locks;
mod logs;
mod poll;
mod requests;
mod server;
mod usage;

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

#[cfg(test)]
pub use finder::Threads;

use super::common::roster;
use super::{Counter, Engine, Metered, Request, Watcher};
use crate::host::dirs::Dirs;
use crate::host::process::Environment;
use crate::host::screen::Screen;
use crate::model::{Bookmarks, ProcessId, Route, Sighting};

const HOME: &str = "CODEX_HOME";

pub struct Codex;

fn is_server(command: &[String]) -> bool {
    command.get(1..).is_some_and(|words| words.iter().any(|word| word == "app-server"))
}

/// The title has room for this much of an id.
fn is_titled(title: &str, id: &str) -> bool {
    id.get(..29).is_some_and(|start| title.contains(start))
}

impl Engine for Codex {
    fn watcher(&self, dirs: &Dirs, bookmarks: &Bookmarks) -> Box<dyn Watcher> {
        roster::watcher::<finder::Threads>(dirs, bookmarks)
    }

    fn variables(&self) -> &'static [&'static str] {
        &[HOME]
    }

    fn is_session(&self, pid: i32, command: &[String]) -> bool {
        <finder::Threads as roster::Finder>::is_session(pid, command)
    }

    fn request(&self, process: ProcessId, route: &Route, request: Request) -> Result<(), String> {
        let done = match route {
            Route::Server(address) => requests::of_server(process, address, request),
            Route::Queue(address) => requests::of_queue(process, address, request),
            _ => Err(anyhow::anyhow!("it is not reached by its id")),
        };
        done.map_err(|error| format!("{error:#}"))
    }

    fn is_showing(&self, screen: &Screen, id: &str) -> bool {
        is_titled(&screen.title, id)
    }

    fn metered(&self, account: &Path, transcript: Option<&Path>) -> Vec<Metered> {
        logs::metered(account, transcript)
    }

    fn counter(&self, saved: &Value) -> Box<dyn Counter> {
        Box::new(usage::Requests::deserialize(saved).unwrap_or_default())
    }

    fn has_on_file(&self, account: &Path, id: &str) -> bool {
        logs::locate(account, id).is_some()
    }

    fn is_shared(&self, command: &[String]) -> bool {
        is_server(command)
    }

    fn is_named_by(&self, environment: &Environment, session: &Sighting) -> bool {
        let id = session.id.as_ref().map(|id| &id.0);
        id.is_some()
            && ["CODEX_THREAD_ID", "CODEX_SESSION_ID"]
                .iter()
                .any(|name| environment.get(*name) == id)
    }
}
