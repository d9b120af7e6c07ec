//! The Gemini CLI. Its log marks no turns and is not held open, so the title of its pane and an
//! optional hook make up for that.

mod commands;
mod finder;
mod keys;
mod line;
mod moves;
mod runs;
mod usage;

use std::path::{Path, PathBuf};

use super::shared::keys::Setup;
use super::shared::{Cli, Fold, counter, files, watcher};
use super::{Engine, Metered, Purpose, Sieve};
use crate::host::file;
use crate::host::process::{self, Environment};
use crate::host::screen::Key;
use crate::model::{EngineName, ProcessId, Sighting};

/// How much of its id is in the name of a log.
const ID_START: usize = 8;

/// Each of these, where it is set, tells one terminal from another.
const PLACES: [&str; 9] = [
    "TMUX",
    "TMUX_PANE",
    "STY",
    "WINDOW",
    "SSH_TTY",
    "TERM_SESSION_ID",
    "WEZTERM_PANE",
    "KITTY_WINDOW_ID",
    "GNOME_TERMINAL_SCREEN",
];

pub const CLI: Cli = Cli {
    name: EngineName::listed("gemini"),
    variable: "GEMINI_CLI_HOME",
    below_variable: ".gemini",
    below_home: ".gemini",
    watcher: watcher::new::<finder::Chats>,
    counter: counter::<usage::Messages>,
    fold: Fold::Json(line::fold),
    resume: "gemini --resume ",
    provider: "Google",
    gateway: "GOOGLE_GEMINI_BASE_URL",
    is_session: finder::is_session,
    // It locks its list of projects there.
    signs: |config| vec![config.to_owned()],
    mode: finder::mode,
};

pub struct Gemini;

fn logs(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::entries(folder).filter(|path| files::name(path).ends_with(".jsonl") && path.is_file())
}

/// With the `.json` documents of older versions, which a resume copies to a log and leaves behind.
fn with_spend(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::entries(folder)
        .filter(|path| path.extension().is_some_and(|it| it == "jsonl" || it == "json"))
}

/// The folders that hold a conversation's subagents, which have the whole of its id.
fn subagents_of(log: &Path, id: &str) -> Vec<PathBuf> {
    match log.parent().filter(|_| id.len() == ID_START) {
        Some(chats) => files::entries(chats).filter(|it| files::name(it).starts_with(id)).collect(),
        None => vec![log.with_file_name(id.replace('/', ""))],
    }
}

/// A Gemini that starts removes the logs with no turn in them. Such a session then writes a new one
/// with no header, of which only the name holds the start of the id.
fn id_of(log: &Path) -> Option<String> {
    files::owner(log, |head| files::string_at(head, "sessionId")).or_else(|| {
        log.metadata().ok().filter(|it| it.len() > 0 || file::is_irregular(log))?;
        let start = log.file_stem()?.to_str()?.rsplit('-').next()?;
        (start.len() == ID_START).then(|| start.to_owned())
    })
}

/// The directory that a folder under `tmp/` is for.
fn root_of(project: &Path) -> Option<PathBuf> {
    Some(file::read_text(project.join(".project_root")).ok()?.trim_end().into())
}

impl Engine for Gemini {
    fn cli(&self) -> &'static Cli {
        &CLI
    }

    fn key_for(&self, process: ProcessId, purpose: Purpose) -> Result<Key, String> {
        keys::key_for(&Setup::of(&CLI, process), purpose)
    }

    fn metered(&self, account: &Path, transcript: Option<&Path>, is_wanted: Sieve) -> Vec<Metered> {
        let chats = |project: PathBuf| with_spend(&project.join("chats"));
        let all = || files::entries(&account.join("tmp")).flat_map(chats).collect();
        let mut found = Vec::new();
        for log in transcript.map_or_else(all, |log| vec![log.to_owned()]) {
            let Some(id) = id_of(&log) else { continue };
            let cwd = || log.ancestors().nth(2).and_then(root_of);
            let folders = subagents_of(&log, &id);
            let subagents = folders.iter().flat_map(|it| with_spend(it)).map(|path| (path, false));
            for (path, is_main) in
                subagents.chain([(log.clone(), true)]).filter(|it| is_wanted(&it.0))
            {
                let file = CLI.metered(account, id.clone(), path);
                found.push(Metered { is_main, cwd: cwd(), ..file });
            }
        }
        found
    }

    fn has_on_file(&self, account: &Path, id: &str) -> bool {
        self.metered(account, None, &mut |_| true).iter().any(|file| file.conversation.id.0 == id)
    }

    /// Its commands are told only that some Gemini runs them, so this goes by the terminal that they
    /// have inherited. A Gemini that is such a command itself leaves them to the one that started it.
    fn is_named_by(&self, environment: &Environment, session: &Sighting) -> bool {
        let pane = session.pane.as_ref().map(|pane| pane.id.to_string());
        let is_in_its_terminal = || {
            let own = process::environment(session.process.pid);
            !own.contains_key("GEMINI_CLI")
                && PLACES.iter().any(|name| own.contains_key(*name))
                && PLACES.iter().all(|name| own.get(*name) == environment.get(*name))
        };
        let is_in_pane = |pane| environment.get("TMUX_PANE") == Some(&pane);
        environment.contains_key("GEMINI_CLI") && pane.map_or_else(is_in_its_terminal, is_in_pane)
    }
}
