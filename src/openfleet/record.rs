//! A member's record, and the facts about it that a start line repeats.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::home::is_safe;
use super::json::{self, Object};
use super::terms::Approvals;

pub const VERSION: &str = "0.1";

/// Kept as it was written, so that unknown keys survive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Object")]
pub struct Record(pub Object);

impl TryFrom<Object> for Record {
    type Error = &'static str;

    fn try_from(object: Object) -> Result<Record, Self::Error> {
        let is_id = |key| object.get(key).and_then(Value::as_str).is_some_and(is_safe);
        let is_sound = is_id("fleet") && is_id("member");
        is_sound.then_some(Record(object)).ok_or("it names no fleet or no member")
    }
}

impl Record {
    pub fn read(path: &Path) -> Option<Record> {
        json::read(path)?.try_into().ok()
    }

    pub fn fleet(&self) -> &str {
        self.0["fleet"].as_str().unwrap_or_default()
    }

    pub fn member(&self) -> &str {
        self.0["member"].as_str().unwrap_or_default()
    }

    pub fn facts(&self) -> Facts {
        Facts::of(&self.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    pub parent: Option<String>,
    pub orphan: bool,
    pub swarm: Option<String>,
    pub task: Option<String>,
    pub title: Option<String>,
    pub owns: Vec<String>,
    pub depth: Option<u64>,
    pub engine: Option<String>,
    /// The engine's own handle: a conversation or job id, a pid or a tmux target.
    pub session: Option<String>,
    pub host: Option<String>,
    pub cwd: Option<String>,
    pub started: Option<Timestamp>,
    pub approvals: Option<Approvals>,
    /// The member after whose end its session worked on. The key is our own.
    pub continues: Option<String>,
}

impl Facts {
    pub fn of(object: &Object) -> Facts {
        let text = |key| json::text(object, key);
        let piece = object.get("piece").and_then(Value::as_object);
        Facts {
            parent: text("parent"),
            orphan: object.get("orphan") == Some(&Value::Bool(true)),
            swarm: text("swarm"),
            task: text("task"),
            depth: object.get("depth").and_then(Value::as_u64),
            engine: text("engine").map(|engine| engine.to_lowercase()),
            session: text("session"),
            host: text("host"),
            cwd: text("cwd"),
            started: object.get("started").and_then(json::time),
            approvals: Approvals::of(object),
            continues: text("continues"),
            ..piece.map(Facts::of_piece).unwrap_or_default()
        }
    }

    pub fn of_piece(piece: &Object) -> Facts {
        let owns = piece.get("owns").and_then(Value::as_array).into_iter().flatten();
        Facts {
            title: json::text(piece, "title"),
            owns: owns.filter_map(|path| Some(path.as_str()?.to_owned())).collect(),
            ..Facts::default()
        }
    }

    /// With each gap filled from `other`. Either source can tell of a bypass.
    pub fn or(self, other: Facts) -> Facts {
        Facts {
            parent: self.parent.or(other.parent),
            orphan: self.orphan || other.orphan,
            swarm: self.swarm.or(other.swarm),
            task: self.task.or(other.task),
            title: self.title.or(other.title),
            owns: if self.owns.is_empty() { other.owns } else { self.owns },
            depth: self.depth.or(other.depth),
            engine: self.engine.or(other.engine),
            session: self.session.or(other.session),
            host: self.host.or(other.host),
            cwd: self.cwd.or(other.cwd),
            started: self.started.or(other.started),
            approvals: self.approvals.max(other.approvals),
            continues: self.continues.or(other.continues),
        }
    }

    /// What a start line says of a member, but for its piece.
    pub(super) fn start_line(&self, member: &str) -> Object {
        json::present(json!({
            "member": member,
            "session": self.session,
            "swarm": self.swarm,
            "parent": self.parent,
            "depth": self.depth.unwrap_or(0),
            "engine": self.engine,
            "cwd": self.cwd,
            "approvals": self.approvals,
        }))
    }

    pub fn approvals(&self) -> Approvals {
        self.approvals.unwrap_or(Approvals::Native)
    }
}
