//! One engine's sessions, and the config directories that they use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::interpreter::Interpreter;
use super::session::{Cli, Session};
use super::storable;
use crate::host::dirs::{self, Dirs};
use crate::host::process::{self, Facts};
use crate::model::{Bookmarks, ProcessId};

pub struct SessionTable<I> {
    pub cli: &'static Cli,
    pub dirs: Dirs,
    /// The config directories of this pass.
    pub configs: BTreeSet<PathBuf>,
    /// Those that are stored, such as any that a session has been seen to use.
    pub learned: BTreeSet<PathBuf>,
    pub sessions: BTreeMap<ProcessId, Session<I>>,
}

impl<I: Interpreter> SessionTable<I> {
    pub fn restore(cli: &'static Cli, dirs: &Dirs, bookmarks: &Bookmarks) -> SessionTable<I> {
        let prefix = format!("{} session ", cli.name);
        let saved = bookmarks.iter().filter(|(name, _)| name.starts_with(&prefix));
        let sessions = saved.filter_map(|(_, json)| I::restore(json));
        let learned = bookmarks.get(&format!("{} dirs", cli.name));
        SessionTable {
            cli,
            dirs: dirs.clone(),
            configs: BTreeSet::new(),
            learned: learned.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
            sessions: sessions.map(|session| (session.process, session)).collect(),
        }
    }

    pub fn bookmark(&mut self, bookmarks: &mut Bookmarks) {
        let engine = self.cli.name.to_string();
        let learned =
            serde_json::to_string(&self.learned).ok().filter(|_| !self.learned.is_empty());
        bookmarks.extend(learned.map(|json| (format!("{engine} dirs"), json.into())));
        for (ProcessId { pid, start, part }, session) in &mut self.sessions {
            let name = format!("{engine} session {pid} {start} {}", part.unwrap_or(0));
            bookmarks.extend(I::bookmark(session).map(|json| (name, json)));
        }
    }

    pub fn learn(&mut self, config: &Path) {
        self.learned.insert(storable(config.to_owned()));
        self.configs.insert(config.to_owned());
    }

    pub fn enrol(&mut self, facts: &Facts, config: &Path) -> &mut Session<I> {
        self.learn(config);
        self.sessions.entry(facts.id).or_insert_with(|| Session::new(self.cli, facts, config))
    }

    pub fn config_of(&self, pid: i32) -> PathBuf {
        self.cli.config_of(pid, &self.dirs.home)
    }

    /// The one that our own environment names, and the one in our home, if they exist.
    pub fn usual_configs(&self) -> impl Iterator<Item = PathBuf> + use<I> {
        let named = dirs::from_env(self.cli.variable).map(|dir| dir.join(self.cli.below_variable));
        let both = named.into_iter().chain([self.dirs.home.join(self.cli.below_home)]);
        both.filter_map(|dir| dir.canonicalize().ok())
    }

    /// Whether a process with this config directory is ours to supervise. One under another home has
    /// a daemon of its own or none, and the same path in a container is another directory.
    pub fn is_ours(&self, pid: i32, config: &Path) -> bool {
        let is_at_home =
            || process::environment(pid).get("HOME").is_some_and(|it| self.dirs.home == *it);
        (self.configs.contains(config) || is_at_home()) && process::shares(pid, config)
    }
}
