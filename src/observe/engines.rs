//! Has the engines read their sessions: all of them, or only those that something has touched.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::path::PathBuf;

use jiff::Timestamp;

use super::meter::Accounts;
use crate::engine::{self, Chosen, PassInput, Reading, Reason, Watcher};
use crate::host::dirs::Dirs;
use crate::host::process;
use crate::host::screen::Screen;
use crate::host::watch::Paths;
use crate::model::{Bookmarker, Bookmarks, ProcessId, Seen};
use crate::policy::Policy;

/// Processes at rest of which one scan asks whether they still exist.
const ASKED: usize = 2000;

pub struct Engines {
    watchers: Vec<Box<dyn Watcher>>,
    /// Those that the next pass is to read, beside those that are due or in mid-turn.
    chosen: Chosen,
    /// Those whose turn to be asked after is yet to come.
    unasked: Vec<ProcessId>,
}

impl Engines {
    pub fn new(dirs: &Dirs, bookmarks: &Bookmarks) -> Engines {
        let watchers = engine::ALL.map(|name| engine::named(name).watcher(dirs, bookmarks));
        Engines { watchers: watchers.into(), chosen: Chosen::new(), unasked: Vec::new() }
    }

    pub fn choose(&mut self, processes: impl IntoIterator<Item = ProcessId>, reason: Reason) {
        for process in processes {
            self.chosen.entry(process).and_modify(|it| *it = reason.max(*it)).or_insert(reason);
        }
    }

    /// Chooses those whose files these are. Returns whether each is some session's.
    pub fn choose_owners(&mut self, paths: &Paths) -> bool {
        let owner = |path| self.watchers.iter().find_map(|it| it.owner(path));
        let owners = paths.iter().map(|path| owner(path)).collect::<Option<Vec<_>>>();
        owners.map(|owners| self.choose(owners, Reason::Lines)).is_some()
    }

    /// Those whose lines may have made no event.
    pub fn choose_routine(&mut self) {
        self.choose(Vec::from_iter(self.routine().map(|(process, _)| *process)), Reason::Lines);
    }

    pub fn choose_due(&mut self, now: Timestamp) {
        self.choose(Vec::from_iter(self.watchers.iter().flat_map(|it| it.due(now))), Reason::Due);
    }

    /// Of those that are not `pressing`, it asks after only so many at a time.
    pub fn choose_gone(&mut self, pressing: impl Iterator<Item = ProcessId>) {
        if self.unasked.is_empty() {
            self.unasked.extend(self.watchers.iter().flat_map(|it| it.processes()));
        }
        let mut some = self.unasked.split_off(self.unasked.len().saturating_sub(ASKED));
        some.extend(pressing);
        some.sort_unstable();
        some.dedup_by_key(|process| process.pid);
        self.choose(some.into_iter().filter(|it| !process::exists(it.pid)), Reason::Due);
    }

    pub fn has_chosen_due(&self) -> bool {
        self.chosen.values().any(|&reason| reason == Reason::Due)
    }

    pub fn read(&mut self, pass: &PassInput, reading: &mut Reading) {
        reading.programs = Default::default();
        for watcher in &mut self.watchers {
            if reading.is_whole || !watcher.read_some(&self.chosen, pass, reading) {
                watcher.read(pass, reading);
            }
        }
    }

    /// Reads those that are chosen, and keeps chosen those that a pass has to see: all that have changed by
    /// more than their progress, and those whose progress `is_awaited`. Returns whether there is any.
    pub fn skim(
        &mut self,
        pass: &PassInput,
        reading: &mut Reading,
        is_awaited: impl Fn(ProcessId) -> bool,
    ) -> bool {
        let was_routine =
            Vec::from_iter(self.chosen.keys().copied().filter(|it| self.is_routine(it)));
        if !self.watchers.iter_mut().all(|it| it.read_some(&self.chosen, pass, reading)) {
            return true;
        }
        // The last lines of a turn come after its registry file says that it is over, and only a pass
        // has them watched for.
        let ending = Vec::from_iter(was_routine.into_iter().filter(|it| !self.is_routine(it)));
        let changes = self.watchers.iter_mut().flat_map(|it| it.changes(pass));
        let news = changes.filter(|&(process, is_news)| is_news || is_awaited(process));
        self.chosen = news.map(|it| it.0).chain(ending).map(|it| (it, Reason::Due)).collect();
        !self.chosen.is_empty()
    }

    pub fn show(&mut self, process: ProcessId, screen: &Screen, pass: &PassInput) {
        self.watchers.iter_mut().for_each(|watcher| watcher.show(process, screen, pass));
        self.choose([process], Reason::Due);
    }

    /// It ends a pass.
    pub fn sightings(&mut self, pass: &PassInput) -> Vec<Seen> {
        self.chosen.clear();
        self.watchers.iter_mut().flat_map(|it| it.sightings(pass)).collect()
    }

    pub fn routine(&self) -> impl Iterator<Item = (&ProcessId, &Vec<PathBuf>)> {
        self.watchers.iter().map(|it| it.routine()).flat_map(BTreeMap::iter)
    }

    fn is_routine(&self, process: &ProcessId) -> bool {
        self.watchers.iter().any(|it| it.routine().contains_key(process))
    }

    pub fn bookmark(&mut self, marker: &mut Bookmarker, afresh: bool) {
        self.watchers.iter_mut().for_each(|watcher| watcher.bookmark(marker, afresh));
    }

    /// As they are now.
    pub fn accounts(&self, policy: &Policy) -> Accounts {
        let engines = engine::ALL.into_iter().zip(&self.watchers);
        engines.flat_map(|(engine, it)| repeat(engine).zip(it.accounts(policy))).collect()
    }

    /// As the last pass left them.
    pub fn known_accounts(&self) -> Accounts {
        let engines = engine::ALL.into_iter().zip(&self.watchers);
        engines.flat_map(|(engine, it)| repeat(engine).zip(it.known_accounts().clone())).collect()
    }
}
