//! The one pass over an engine's sessions. The engine supplies the finding of them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::interpreter::Interpreter;
use super::repeats::subagents::Subagents;
use super::session::{Cli, Mode, Session};
use super::table::SessionTable;
use super::{exit, files, sighting, storable};
use crate::engine::{PassInput, Reading, Watcher};
use crate::host::dirs::Dirs;
use crate::host::process::{self, Facts};
use crate::host::screen::Screen;
use crate::model::{Bookmarks, ProcessId, Sighting};
use crate::policy::Policy;

type Table<F> = SessionTable<<F as Finder>::Interpreter>;

/// Where a process of the CLI was found.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// One that no session has claimed.
    Pane,
    Elsewhere,
}

/// The steps of a pass are in the order in which they come.
pub trait Finder: Default + 'static {
    type Interpreter: Interpreter;

    /// Whether the usual config directories are stored, for a verb whose environment lacks the
    /// variable that named one.
    const STORES_USUAL: bool = true;

    /// Config directories beyond the usual ones.
    fn more_configs(_dirs: &Dirs, _policy: &Policy) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Reads any files that say which processes are there, before those are probed.
    fn list(&mut self, _table: &mut Table<Self>, _pass: &PassInput, _reading: &mut Reading) {}

    /// Takes up a process that was found by its command line, unless `find` can be left to.
    fn take_up(table: &mut Table<Self>, facts: &Facts, config: &Path, place: Place, _: Timestamp) {
        let mode = || (table.cli.mode)(facts.id.pid, &process::command(facts.id.pid));
        if place == Place::Pane || mode() != Mode::Open {
            table.enrol(facts, config);
        }
    }

    /// Adds the sessions that its files tell of, and gives each its id and its transcript.
    fn find(&mut self, table: &mut Table<Self>, pass: &PassInput, reading: &mut Reading);

    /// Comes after the transcripts have been read.
    fn follow(&mut self, _table: &mut Table<Self>, _pass: &PassInput, _reading: &mut Reading) {}

    /// The logs of a session's subagents, if nothing else reads them. They are read for loops.
    fn subagent_logs(&self, _session: &Session<Self::Interpreter>) -> Vec<PathBuf> {
        Vec::new()
    }

    /// `None` for a process that is no session of its own.
    fn amend(
        &self,
        session: &Session<Self::Interpreter>,
        seen: Sighting,
        pass: &PassInput,
    ) -> Option<Sighting>;

    /// Amends the sightings with what they say of each other.
    fn compare(_table: &Table<Self>, _sightings: &mut [Sighting], _pass: &PassInput) {}
}

struct Watch<F: Finder> {
    finder: F,
    table: Table<F>,
    subagents: BTreeMap<ProcessId, Subagents>,
    /// When each of the finder's signs had changed, and which minute it was, at the last pass.
    signs: (BTreeMap<PathBuf, Timestamp>, Option<i64>),
}

pub fn new<F: Finder>(cli: &'static Cli, dirs: &Dirs, bookmarks: &Bookmarks) -> Box<dyn Watcher> {
    let table = SessionTable::restore(cli, dirs, bookmarks);
    let (finder, subagents, signs) = Default::default();
    Box::new(Watch::<F> { finder, table, subagents, signs })
}

/// Lists all of the user's processes. That is how a CLI is found that has no pane to itself, and
/// no file that names its pid.
pub fn search_everywhere<F: Finder>(table: &mut Table<F>, now: Timestamp, reading: &mut Reading) {
    let mut found = reading.programs.find_anywhere(table.cli.is_session);
    found.retain(|facts| !table.sessions.contains_key(&facts.id));
    for facts in found {
        let config = table.config_of(facts.id.pid);
        if table.is_ours(facts.id.pid, &config) {
            F::take_up(table, &facts, &config, Place::Elsewhere, now);
        }
    }
}

/// These signs, or until the CLI has made one of them, the directory that it will be in.
pub fn made_signs(config: &Path, signs: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let made = Vec::from_iter(signs.into_iter().filter(|dir| dir.is_dir()));
    if made.is_empty() { vec![config.to_owned()] } else { made }
}

impl<F: Finder> Watch<F> {
    /// Takes up the programs in the free panes, and when one may have started, those elsewhere.
    fn search(&mut self, pass: &PassInput, reading: &mut Reading) {
        let table = &mut self.table;
        let running = table.sessions.values().filter(|it| it.is_running() && !it.is_unproven);
        let leaders = running.filter_map(|it| Some(it.live.facts.as_ref()?.leader));
        reading.programs.taken.extend(leaders);
        for facts in reading.programs.find(pass, table.cli.is_session) {
            F::take_up(table, &facts, &table.config_of(facts.id.pid), Place::Pane, pass.now);
        }
        let signs = table.configs.iter().flat_map(|config| (table.cli.signs)(config));
        let dated = signs.filter_map(|dir| files::changed_at(&dir).map(|at| (dir, at)));
        // One with an unknown config directory gives no sign, so a search is also due once a minute.
        // That goes by the clock, so that all the engines search in one pass and share one list.
        let signs = (BTreeMap::from_iter(dated), Some(pass.now.as_second() / 60));
        reading.watch(signs.0.keys());
        if signs != self.signs {
            self.signs = signs;
            search_everywhere::<F>(table, pass.now, reading);
        }
    }
}

/// Says what the next passes have to bring for this session.
fn look_ahead<I: Interpreter>(session: &Session<I>, pass: &PassInput, reading: &mut Reading) {
    reading.expectant |= I::is_about_to_change(session, pass.now);
    if let Some(socket) = session.socket.as_ref().filter(|it| !reading.sockets.contains(*it)) {
        reading.sockets.insert(socket.clone());
    }
    if let Some(pane) = session.pane(pass).filter(|_| session.is_running() && !session.one_shot) {
        reading.expectant |= I::awaits_dialog(session, pass.now);
        let schedules = [I::schedule(session, pass.now), session.stall_schedule(pass)];
        if schedules.iter().any(|it| it.is_due(session.live.snapshot.as_ref(), pass.now)) {
            reading.screens.push((session.viewer.unwrap_or(session.process), pane.clone()));
        }
    }
}

impl<F: Finder> Watcher for Watch<F> {
    fn read(&mut self, pass: &PassInput, reading: &mut Reading) {
        if F::STORES_USUAL {
            self.table.learned.extend(self.table.usual_configs().map(storable));
        }
        self.table.learned.retain(|dir| dir.is_dir());
        self.table.configs = self.accounts(pass.policy);
        for session in self.table.sessions.values_mut() {
            session.live.doubt = None;
            session.pull_back(pass.now);
        }
        self.finder.list(&mut self.table, pass, reading);
        exit::probe(self.table.sessions.values_mut().collect(), pass.now, reading);
        self.search(pass, reading);
        let Watch { finder, table, subagents, .. } = self;
        finder.find(table, pass, reading);
        for session in table.sessions.values_mut() {
            F::Interpreter::read(session, table.cli, pass, reading);
        }
        finder.follow(table, pass, reading);
        let mut before = std::mem::take(subagents);
        for session in table.sessions.values_mut() {
            let logs = finder.subagent_logs(session);
            if !logs.is_empty() {
                let mut own = before.remove(&session.process).unwrap_or_default();
                own.read(logs, table.cli.fold, pass, reading);
                subagents.insert(session.process, own);
            }
            if session.one_shot && session.live.exit.is_some() {
                session.live.exit = Some(session.judge(pass.now));
            }
            look_ahead(session, pass, reading);
        }
    }

    fn show(&mut self, process: ProcessId, screen: &Screen, pass: &PassInput) {
        let all = self.table.sessions.values_mut();
        for session in all.filter(|it| it.process == process || it.viewer == Some(process)) {
            session.show(self.table.cli, screen, pass);
        }
    }

    fn sightings(&mut self, pass: &PassInput) -> Vec<Sighting> {
        let proven = self.table.sessions.values().filter(|it| !it.is_unproven);
        let sight = |it: &Session<_>| {
            let mut seen = sighting::of(it, self.table.cli, pass);
            if let Some(subagents) = self.subagents.get(&it.process) {
                seen.details.repetition = it.state.repetition_with(subagents.states());
            }
            self.finder.amend(it, seen, pass)
        };
        let mut sightings = Vec::from_iter(proven.filter_map(sight));
        F::compare(&self.table, &mut sightings, pass);
        self.table.sessions.retain(|_, session| session.live.exit.is_none());
        sightings
    }

    fn bookmark(&mut self, bookmarks: &mut Bookmarks) {
        self.table.bookmark(bookmarks);
    }

    fn accounts(&self, policy: &Policy) -> BTreeSet<PathBuf> {
        let more = F::more_configs(&self.table.dirs, policy).into_iter();
        let existing =
            more.filter_map(|dir| dir.canonicalize().ok()).chain(self.table.usual_configs());
        existing.chain(self.table.learned.iter().cloned()).collect()
    }

    fn has_new_account(&self, policy: &Policy) -> bool {
        !self.accounts(policy).is_subset(&self.table.configs)
    }
}
