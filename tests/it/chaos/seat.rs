//! The engine and the route of one session, and what can befall it there.

use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Serialize;
use serde_json::{Value, json};

use super::episode::{Kind, Way};
use crate::support::{Agent, Engine, Lab, NO_PANE, until};

/// Copilot makes this many requests before it reports an error.
const COPILOT_TRIES: usize = 6;
static LAUNCHES: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Via {
    Pane,
    Plugin,
    Socket,
    Server,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Seat {
    pub engine: Engine,
    pub via: Via,
}

pub const PANE: Seat = Seat { engine: Engine::Claude, via: Via::Pane };
pub const PLUGIN: Seat = Seat { engine: Engine::Claude, via: Via::Plugin };
pub const SOCKET: Seat = Seat { engine: Engine::Claude, via: Via::Socket };
pub const EVERY: [Seat; 10] = [
    PANE,
    PLUGIN,
    SOCKET,
    Seat { engine: Engine::Codex, via: Via::Server },
    PLUGIN,
    Seat { engine: Engine::Copilot, via: Via::Pane },
    PANE,
    Seat { engine: Engine::Gemini, via: Via::Pane },
    SOCKET,
    Seat { engine: Engine::CodexEmbedded, via: Via::Pane },
];

impl Seat {
    pub fn launch<'a>(self, lab: &'a Lab, index: usize, has_plugin: bool) -> Agent<'a> {
        // Their names are those of their directories, and one that is lost keeps its own.
        if !self.engine.is_claude() {
            return self
                .engine
                .start(lab, &format!("a{index}x{}", LAUNCHES.fetch_add(1, Ordering::Relaxed)));
        }
        let name = format!("a{index}");
        // A terminal inside a pane outlasts that.
        until("its name to be free", || {
            let is_gone = |it: &Value| it["state"] == "lost" || it["state"] == "ended";
            let sessions = if self.via == Via::Socket { lab.sessions() } else { Vec::new() };
            let earlier = sessions.iter().find(|it| it["name"] == name && !is_gone(it));
            earlier
                .and_then(|it| it["pid"].as_i64())
                .map(|pid| kill(Pid::from_raw(pid as i32), Signal::SIGTERM))
                .is_none()
        });
        let auth = ("LAB_AUTH", if Seat::subscribes(index) { "subscription" } else { "key" });
        let mut args = vec!["--allowedTools", "Bash(sleep:*)", "Bash(claude:*)", "Bash(ls:*)"];
        if self.via != Via::Plugin && has_plugin {
            args.extend(["--settings", r#"{"enabledPlugins": {"fleet-atc@skills-dir": false}}"#]);
        }
        let settings = [auth].into_iter().chain((self.via == Via::Socket).then_some(NO_PANE));
        lab.claude_with(&name, &args, &Vec::from_iter(settings))
    }

    fn subscribes(index: usize) -> bool {
        index.is_multiple_of(2)
    }

    /// This kind, or one in its place that the lab can play here.
    pub fn kind(self, kind: Kind, index: usize) -> Kind {
        match (kind, self.engine) {
            (Kind::Limit, _) if !(self.engine.is_claude() && Seat::subscribes(index)) => {
                Kind::Error
            }
            (_, Engine::Claude) => kind,
            // It asks only in plan mode.
            (Kind::Question, Engine::Codex | Engine::CodexEmbedded) => Kind::Permission,
            // Its process is that of other sessions too.
            (Kind::Crash, Engine::Codex) => Kind::Stubborn,
            // Between two turns its crash looks like its exit.
            (Kind::Crash, Engine::Gemini) => Kind::Stubborn,
            _ if Kind::UNFINISHED.contains(&kind) => Kind::Prose,
            _ => kind,
        }
    }

    pub fn way(self, turn: usize) -> Way {
        Way::ALL[turn % if self.engine.is_claude() { Way::ALL.len() } else { 3 }]
    }

    /// What the API has received, without the CLI's own retries.
    pub fn requests(agent: &Agent) -> Vec<Value> {
        let mut tries = 0;
        let is_own = |mut request: Value| {
            let is_dropped = request["dropped"] == true;
            tries = if is_dropped { tries % COPILOT_TRIES + 1 } else { 0 };
            if is_dropped {
                request["status"] = json!(500);
            }
            (tries <= 1).then_some(request)
        };
        agent.requests().into_iter().filter_map(is_own).collect()
    }
}
