//! One engine's sessions, and the config directories that they use.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::interpreter::Interpreter;
use super::session::{Cli, Session};
use super::storable;
use crate::host::dirs::{self, Dirs};
use crate::host::process::{self, Facts};
use crate::model::{Bookmarker, Bookmarks, ProcessId};

pub struct SessionTable<I> {
    pub cli: &'static Cli,
    pub dirs: Dirs,
    /// The config directories of this pass.
    pub configs: BTreeSet<PathBuf>,
    /// Those that are stored, such as any that a session has been seen to use.
    pub learned: BTreeSet<PathBuf>,
    pub sessions: BTreeMap<ProcessId, Session<I>>,
    /// Those that have gone since the last bookmarks were made. Unset before the first.
    exited: Option<Vec<ProcessId>>,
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
            exited: None,
        }
    }

    /// Of these sessions, and of those that have gone.
    pub fn bookmark(
        &mut self,
        some: impl IntoIterator<Item = ProcessId>,
        marker: &mut Bookmarker,
        afresh: bool,
    ) {
        let (prefix, dirs) =
            (format!("{} session ", self.cli.name), format!("{} dirs", self.cli.name));
        let id = |it: &ProcessId| format!("{} {} {}", it.pid, it.start, it.part.unwrap_or(0));
        match serde_json::to_string(&self.learned).ok().filter(|_| !self.learned.is_empty()) {
            Some(json) => marker.put(dirs, json),
            None => marker.remove(dirs),
        }
        match self.exited.replace(Vec::new()) {
            Some(exited) => exited.iter().for_each(|it| marker.remove(prefix.clone() + &id(it))),
            None => {
                let ids = HashSet::<_>::from_iter(self.sessions.keys().map(id));
                marker.retain(&prefix, |id| ids.contains(id));
            }
        }
        for process in some {
            let Some(session) = self.sessions.get_mut(&process) else { continue };
            let version = I::version(session);
            let is_same = std::mem::replace(&mut session.live.marked, version) == version;
            if (afresh || !is_same || version.is_none())
                && let Ok(json) = serde_json::to_string(session)
            {
                marker.put(prefix.clone() + &id(&process), json);
            }
        }
    }

    pub fn take_exited(&mut self) -> Vec<ProcessId> {
        let exited = self.sessions.extract_if(.., |_, session| session.live.exit.is_some());
        let exited = Vec::from_iter(exited.map(|(process, _)| process));
        self.exited.iter_mut().for_each(|all| all.extend(&exited));
        exited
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
