//! moshcode's roster of the panes that it runs.

use std::path::Path;

use serde_json::Value;

use super::json::{self, Object};
use super::{Approvals, Facts};
use crate::host::dirs;

/// The variable in which a pane has its name.
pub const NAME: &str = "MOSHCODE_HERD_NAME";

pub struct Row {
    pub name: String,
    pub member: Option<String>,
    /// That of the `script` which gives it a terminal, where there is no tmux.
    pub pid: Option<i32>,
    pub facts: Facts,
}

impl Row {
    pub fn is_of(&self, member: &str, facts: &Facts) -> bool {
        self.name == member
            || Some(&self.name) == facts.session.as_ref()
            || self.member.as_deref() == Some(member)
    }
}

/// `None` if it is missing or cannot be read, which is not the same as empty.
pub fn read(home: &Path) -> Option<Vec<Row>> {
    let dir = dirs::from_env("MOSHCODE_HERD_DIR").unwrap_or_else(|| home.join(".moshcode/herd"));
    let roster = json::read(&dir.join("sessions.json"))?;
    let (rows, blank) = (roster.get("sessions")?.as_object()?.iter(), Object::new());
    Some(rows.map(|(name, it)| row(name, it.as_object().unwrap_or(&blank))).collect())
}

fn row(name: &str, row: &Object) -> Row {
    let words = row.get("args").and_then(Value::as_array).into_iter().flatten();
    let words: Vec<String> = words.map(super::terms::plain).collect();
    let bypassed = row.get("agent") == Some(&Value::Bool(true)) || bypasses(&words);
    let created = row.get("created");
    let in_millis = || jiff::Timestamp::from_millisecond(created?.as_i64()?).ok();
    let facts = Facts {
        engine: json::text(row, "engine").map(|engine| format!("moshcode/{engine}")),
        started: created.and_then(json::time).or_else(in_millis),
        approvals: Approvals::of(row).or(Some(Approvals::bypassed(bypassed))),
        ..Facts::default()
    };
    let pid = row.get("pid").and_then(|pid| pid.as_i64()?.try_into().ok());
    Row { name: name.to_owned(), member: json::text(row, "member"), pid, facts }
}

/// Whether an agent's command line skips its approval prompts.
pub fn bypasses(words: &[String]) -> bool {
    const FLAGS: [&str; 5] = [
        "--dangerously-skip-permissions",
        "--permission-mode=bypassPermissions",
        "--dangerously-bypass-approvals-and-sandbox",
        "--yolo",
        "--turbo",
    ];
    let pairs = words.windows(2).map(|pair| pair.join("="));
    words.iter().cloned().chain(pairs).any(|word| FLAGS.contains(&word.as_str()))
}
