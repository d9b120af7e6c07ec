//! The settings files that a session reads.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::CLI;
use crate::engine::shared::arguments::Arguments;
use crate::host::{dirs, file};

const MANAGED: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Managed,
    Flag,
    Repository,
    User,
}

/// The config directory of a CLI that is started from here, whether or not it exists yet.
pub fn usual_config(home: &Path) -> PathBuf {
    dirs::from_env(CLI.variable).unwrap_or_else(|| home.join(CLI.below_home)).components().collect()
}

pub fn of_user(config: &Path) -> PathBuf {
    config.join("settings.json")
}

/// Those that can be read, the one that wins first.
pub fn loaded(
    arguments: &Arguments,
    config: &Path,
    cwd: &Path,
) -> impl Iterator<Item = (Origin, Value)> {
    let read = |path: PathBuf| file::read_text(path).ok();
    let given = arguments.value("--settings").and_then(|settings| match settings.trim_start() {
        json if json.starts_with('{') => Some(json.to_owned()),
        path => read(cwd.join(path)),
    });
    let sources = arguments.value("--setting-sources");
    let chosen = |name, path| sources.is_none_or(|it| it.contains(name)).then(|| read(path))?;
    let texts = [
        (Origin::Managed, read(MANAGED.into())),
        (Origin::Flag, given),
        (Origin::Repository, chosen("local", cwd.join(".claude/settings.local.json"))),
        (Origin::Repository, chosen("project", cwd.join(".claude/settings.json"))),
        (Origin::User, chosen("user", of_user(config))),
    ];
    texts.into_iter().filter_map(|(origin, text)| {
        Some((origin, serde_json::from_str(text?.trim_start_matches('\u{feff}')).ok()?))
    })
}
