//! One engine's sessions, as a watcher. The engine supplies only the finding of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::lookout::{self, Lookout};
use super::session::{Cli, Mode, Session};
use super::{storable, verdict};
use crate::engine::{Reading, Watcher, World};
use crate::host::dirs::{self, Dirs};
use crate::host::process::{self, Facts};
use crate::host::screen::Screen;
use crate::model::{Bookmarks, ProcessId, Sighting};
use crate::policy::Policy;

pub trait Finder: Default {
    const CLI: Cli;

    /// Whether this is the process that a session runs in or shows in, and no wrapper.
    fn is_session(pid: i32, command: &[String]) -> bool;

    /// The directories that it changes whenever it starts.
    fn signs(config: &Path) -> Vec<PathBuf>;

    /// Whether a process that is found outside the free panes has to be taken up at once. Any other
    /// is left to `find`.
    fn is_sought(mode: Mode) -> bool {
        mode != Mode::Open
    }

    /// Adds the sessions that its files tell of, and gives each its id and its log.
    fn find(&mut self, roster: &mut Roster, world: &World, reading: &mut Reading);

    /// Comes after the logs have been read.
    fn follow(&mut self, _roster: &mut Roster, _world: &World, _reading: &mut Reading) {}

    /// `None` for a process that is no session of its own.
    fn amend(&self, _session: &Session, seen: Sighting, _world: &World) -> Option<Sighting> {
        Some(seen)
    }
}

pub struct Roster {
    cli: &'static Cli,
    home: PathBuf,
    /// The config directories that exist.
    pub configs: BTreeSet<PathBuf>,
    pub sessions: BTreeMap<ProcessId, Session>,
}

impl Roster {
    pub fn enrol(&mut self, facts: &Facts, config: &Path) -> &mut Session {
        self.sessions.entry(facts.id).or_insert_with(|| Session::new(self.cli, facts, config))
    }

    fn config_of(&self, pid: i32) -> PathBuf {
        let (environment, cwd) = (process::environment(pid), process::cwd(pid).unwrap_or_default());
        let set = |name: &str| environment.get(name).filter(|value| !value.is_empty());
        let usual = set("HOME").map_or(self.home.clone(), PathBuf::from).join(self.cli.below_home);
        let dir =
            set(self.cli.variable).map_or(usual, |dir| cwd.join(dir).join(self.cli.below_variable));
        storable(dir.canonicalize().unwrap_or(dir))
    }

    fn usual(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let named = dirs::from_env(self.cli.variable).map(|dir| dir.join(self.cli.below_variable));
        let all = named.into_iter().chain([self.home.join(self.cli.below_home)]);
        all.filter_map(|dir| dir.canonicalize().ok()).map(storable)
    }
}

struct Watch<F> {
    finder: F,
    roster: Roster,
    lookout: Lookout,
}

impl<F: Finder> Watch<F> {
    /// Takes up the programs in the free panes, and when one may have started, those elsewhere.
    fn search(&mut self, world: &World, reading: &mut Reading) {
        let Watch { roster, lookout, .. } = self;
        let mut found = reading.programs.find(world, F::is_session);
        let mut signs = Vec::new();
        for config in &roster.configs {
            let made = Vec::from_iter(F::signs(config).into_iter().filter(|dir| dir.is_dir()));
            signs.extend(if made.is_empty() { vec![config.clone()] } else { made });
        }
        if lookout.is_due(signs, world.now, reading) {
            let is_new = |facts: &Facts| {
                let (pid, config) = (facts.id.pid, roster.config_of(facts.id.pid));
                lookout::is_ours(pid, &config, roster.configs.contains(&config), &roster.home)
                    && F::is_sought((F::CLI.mode)(pid, &process::command(pid)))
            };
            let all = reading.programs.find_anywhere(F::is_session).into_iter();
            found.extend(all.filter(|it| !roster.sessions.contains_key(&it.id) && is_new(it)));
        }
        for facts in found {
            let config = roster.config_of(facts.id.pid);
            roster.enrol(&facts, &config);
            roster.configs.insert(config);
        }
    }
}

/// A bookmark that does not parse costs only a second reading.
pub fn watcher<F: Finder + 'static>(dirs: &Dirs, bookmarks: &Bookmarks) -> Box<dyn Watcher> {
    let cli: &'static Cli = const { &F::CLI };
    let prefix = format!("{} session ", cli.name);
    let saved = bookmarks.iter().filter(|(name, _)| name.starts_with(&prefix));
    let sessions = saved.filter_map(|(_, json)| serde_json::from_str::<Session>(json).ok());
    let configs = bookmarks.get(&format!("{} dirs", cli.name));
    let roster = Roster {
        cli,
        home: dirs.home.clone(),
        configs: configs.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default(),
        sessions: sessions.map(|session| (session.process, session)).collect(),
    };
    Box::new(Watch { finder: F::default(), roster, lookout: Lookout::default() })
}

impl<F: Finder> Watcher for Watch<F> {
    fn read(&mut self, world: &World, reading: &mut Reading) {
        let roster = &mut self.roster;
        roster.configs.extend(roster.usual());
        roster.configs.retain(|dir| dir.is_dir());
        for session in roster.sessions.values_mut() {
            session.pull_back(world.now);
            session.probe(world.now, reading);
            let running = session.live.facts.as_ref().filter(|facts| !facts.stopped);
            reading.programs.taken.extend(running.map(|facts| facts.leader));
        }
        self.search(world, reading);
        let Watch { finder, roster, .. } = self;
        finder.find(roster, world, reading);
        roster.sessions.values_mut().for_each(|it| it.read_log(roster.cli, world, reading));
        finder.follow(roster, world, reading);
        for session in roster.sessions.values_mut() {
            session.settle_run(world.now);
            reading.expectant |= session.is_about_to_change(world.now);
            reading.sockets.extend(session.socket.clone());
            let is_running = session.live.facts.as_ref().is_some_and(|facts| !facts.stopped);
            let Some(pane) = session.pane(world).filter(|_| is_running && !session.one_shot) else {
                continue;
            };
            reading.expectant |= session.awaits_dialog(world.now);
            if session.wants_screen(world.now) && (session.viewer.is_none() || session.has_plan()) {
                reading.screens.push((session.viewer.unwrap_or(session.process), pane.clone()));
            }
        }
    }

    fn show(&mut self, process: ProcessId, screen: &Screen, world: &World) {
        let is_shown = |it: &&mut Session| it.process == process || it.viewer == Some(process);
        for session in self.roster.sessions.values_mut().filter(is_shown) {
            session.show(self.roster.cli, screen, world);
        }
    }

    fn sightings(&mut self, world: &World) -> Vec<Sighting> {
        let Roster { cli, sessions, .. } = &mut self.roster;
        let sight = |it: &Session| self.finder.amend(it, verdict::sighting(cli, it, world), world);
        let sightings = sessions.values().filter_map(sight).collect();
        sessions.retain(|_, session| session.live.fate.is_none());
        sightings
    }

    fn bookmark(&mut self, bookmarks: &mut Bookmarks) {
        let Roster { cli, configs, sessions, .. } = &self.roster;
        if !configs.is_empty() {
            bookmarks.extend(
                serde_json::to_string(configs)
                    .map(|json| (format!("{} dirs", cli.name), json.into())),
            );
        }
        for (ProcessId { pid, start, part }, session) in sessions {
            let name = format!("{} session {pid} {start} {}", cli.name, part.unwrap_or(0));
            bookmarks.extend(serde_json::to_string(session).map(|json| (name, json.into())));
        }
    }

    fn accounts(&self, _: &Policy) -> BTreeSet<PathBuf> {
        self.roster.usual().chain(self.roster.configs.iter().cloned()).collect()
    }
}
