//! The engine and the route of one session, and what can befall it there.

use serde::Serialize;
use serde_json::{Value, json};

use super::episode::{Kind, Way};
use crate::support::{Agent, Engine, Lab, NO_PANE, until};

/// Copilot makes this many requests before it reports an error.
const COPILOT_TRIES: usize = 6;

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
        let name = format!("a{index}");
        if self.via == Via::Server {
            // The server lets a thread go a minute after its pane.
            let is_gone = |it: &Value| it["state"] == "lost" || it["state"] == "ended";
            until("its name", || {
                lab.sessions().iter().filter(|it| it["name"] == name).all(is_gone)
            });
        }
        if !self.engine.is_claude() {
            return self.engine.start(lab, &name);
        }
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
