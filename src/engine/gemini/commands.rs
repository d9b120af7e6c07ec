//! The commands that are typed into Gemini, which are not in its chats. A project's `logs.json` has
//! all that is typed, under the id with which each process started.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::engine::shared::files;
use crate::engine::shared::json::{items, word};

pub struct Command {
    pub at: Timestamp,
    pub first_id: String,
    pub text: String,
}

pub fn file(chats: &Path) -> PathBuf {
    chats.with_file_name("logs.json")
}

/// Those of the project that has this folder of chats, oldest first.
pub fn after(chats: &Path, since: Timestamp) -> Vec<Command> {
    let typed = files::document(&file(chats));
    let commands = items(&typed).iter().filter_map(|it| {
        let text = Some(word(&it["message"])).filter(|text| text.starts_with('/'))?;
        let at = word(&it["timestamp"]).parse().ok().filter(|&at| at > since)?;
        Some(Command { at, first_id: word(&it["sessionId"]).into(), text: text.into() })
    });
    commands.collect()
}
