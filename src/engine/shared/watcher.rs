//! The passes over an engine's sessions, all of them or some. The engine supplies the finding of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::PathBuf;

use jiff::Timestamp;

use super::agenda::Agenda;
use super::finder::{Finder, Place, Table, search_everywhere};
use super::interpreter::Interpreter;
use super::repeats::subagents::Subagents;
use super::session::{Cli, Session};
use super::table::SessionTable;
use super::{exit, files, sighting, storable};
use crate::engine::{Chosen, PassInput, Reading, Reason, Watcher};
use crate::host::dirs::Dirs;
use crate::host::screen::Screen;
use crate::model::{Bookmarker, Bookmarks, ProcessId, Seen, Sighting};
use crate::policy::Policy;

struct Watch<F: Finder> {
    finder: F,
    table: Table<F>,
    subagents: BTreeMap<ProcessId, Subagents>,
    /// When each of the finder's signs had changed, and which minute it was, at the last pass.
    signs: (BTreeMap<PathBuf, Timestamp>, Option<i64>),
    agenda: Agenda,
    /// Each stands until its session is read again.
    sightings: BTreeMap<ProcessId, Seen>,
    routine: BTreeMap<ProcessId, Vec<PathBuf>>,
    /// Those that have been read since their sightings were made, and since their bookmarks were.
    unsighted: Which,
    unmarked: Which,
    /// Those whose sightings rest on another session's, and so cannot be read alone.
    entangled: BTreeSet<ProcessId>,
    /// The threads that each viewer shows.
    shown: Vec<(ProcessId, ProcessId)>,
    /// The last pass over all has left something for the next.
    is_unsettled: bool,
}

enum Which {
    All,
    Some(BTreeSet<ProcessId>),
}

impl Which {
    fn add(&mut self, process: ProcessId) {
        if let Which::Some(some) = self {
            some.insert(process);
        }
    }

    fn take(&mut self) -> Which {
        std::mem::replace(self, Which::Some(BTreeSet::new()))
    }
}

pub fn new<F: Finder>(cli: &'static Cli, dirs: &Dirs, bookmarks: &Bookmarks) -> Box<dyn Watcher> {
    let table = SessionTable::restore(cli, dirs, bookmarks);
    let (finder, subagents, signs, agenda, sightings, routine, entangled, shown) =
        Default::default();
    Box::new(Watch::<F> {
        finder,
        table,
        subagents,
        signs,
        agenda,
        sightings,
        routine,
        unsighted: Which::All,
        unmarked: Which::All,
        entangled,
        shown,
        is_unsettled: true,
    })
}

impl<F: Finder> Watch<F> {
    /// Takes up the programs in the free panes, and when one may have started, those elsewhere.
    fn search(&mut self, pass: &PassInput, reading: &mut Reading) {
        let table = &mut self.table;
        let running = table.sessions.values().filter(|it| it.is_running() && !it.is_unproven);
        for facts in running.filter_map(|it| it.live.facts.as_ref()) {
            reading.programs.taken.insert(facts.leader);
            reading.programs.known.insert(facts.id.pid);
        }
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

    fn read_all(&mut self, pass: &PassInput, reading: &mut Reading) {
        for session in self.table.sessions.values_mut() {
            session.begin_reading(pass.now);
        }
        self.finder.list(&mut self.table, pass, reading);
        exit::probe(self.table.sessions.values_mut().collect(), pass.now, reading);
        if reading.is_whole {
            self.search(pass, reading);
        }
        let Watch { finder, table, subagents, routine, .. } = self;
        finder.find(table, pass, reading);
        routine.clear();
        for session in table.sessions.values_mut() {
            read_files(session, table.cli, routine, pass, reading);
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
        self.shown =
            table.sessions.values().filter_map(|it| Some((it.viewer?, it.process))).collect();
        (self.unsighted, self.unmarked) = (Which::All, Which::All);
    }

    /// `None` if that cannot be done without the others.
    fn read_one(
        &mut self,
        process: ProcessId,
        reason: Reason,
        pass: &PassInput,
        reading: &mut Reading,
    ) -> Option<()> {
        let Some(session) = self.table.sessions.get_mut(&process) else { return Some(()) };
        let is_alone = !self.entangled.contains(&process) && session.live.missed.is_none();
        (is_alone && (reason == Reason::Lines || F::KNOWS_EACH_ALONE)).then_some(())?;
        session.begin_reading(pass.now);
        let is_there = reason == Reason::Lines || session.is_still_there(pass.now);
        (is_there && self.finder.find_one(session, pass)).then_some(())?;
        self.unsighted.add(process);
        self.unmarked.add(process);
        self.routine.remove(&process);
        read_files(session, self.table.cli, &mut self.routine, pass, reading);
        self.finder.follow_one(session, pass).then(|| look_ahead(session, pass, reading))
    }

    fn sight(&self, session: &Session<F::Interpreter>, pass: &PassInput) -> Option<Sighting> {
        (!session.is_unproven).then_some(())?;
        let mut seen = sighting::of(session, self.table.cli, pass);
        if let Some(subagents) = self.subagents.get(&session.process) {
            seen.details.repetition = session.state.repetition_with(subagents.states());
        }
        self.finder.amend(session, seen, pass)
    }

    /// Makes this the session's sighting. Returns whether that differs by more than its progress, if it differs.
    fn keep(
        &mut self,
        process: ProcessId,
        seen: Option<Sighting>,
        pass: &PassInput,
    ) -> Option<bool> {
        let (session, before) =
            (self.table.sessions.get_mut(&process)?, self.sightings.get(&process));
        let is_progress =
            || before.zip(seen.as_ref()).is_some_and(|(old, new)| old.is_just_before(new));
        let change = (before.map(|it| &**it) != seen.as_ref()).then(|| !is_progress());
        if change == Some(true) || session.live.changed_at.is_none() {
            session.live.changed_at = Some(pass.now);
        }
        self.agenda.enter(session, pass);
        match seen {
            _ if change.is_none() => {}
            Some(seen) => drop(self.sightings.insert(process, seen.into())),
            None => drop(self.sightings.remove(&process)),
        }
        change
    }

    fn sight_all(&mut self, pass: &PassInput) {
        self.agenda.clear();
        self.entangled = F::entangled(&self.table);
        let mut together = Vec::new();
        for process in Vec::from_iter(self.table.sessions.keys().copied()) {
            match self.sight(&self.table.sessions[&process], pass) {
                Some(seen) if self.entangled.contains(&process) => together.push(seen),
                seen => drop(self.keep(process, seen, pass)),
            }
        }
        F::compare(&self.table, &mut together, pass);
        together.into_iter().for_each(|seen| _ = self.keep(seen.process, Some(seen), pass));
    }
}

fn read_files<I: Interpreter>(
    session: &mut Session<I>,
    cli: &Cli,
    routine: &mut BTreeMap<ProcessId, Vec<PathBuf>>,
    pass: &PassInput,
    reading: &mut Reading,
) {
    I::read(session, cli, pass, reading);
    let files = std::mem::take(&mut reading.routine);
    routine.extend((!files.is_empty()).then_some((session.process, files)));
}

/// Says what the next passes have to bring for this session.
fn look_ahead<I: Interpreter>(session: &Session<I>, pass: &PassInput, reading: &mut Reading) {
    reading.expectant |= I::is_about_to_change(session, pass.now);
    if let Some(socket) = session.socket.as_ref().filter(|it| !reading.sockets.contains(*it)) {
        reading.sockets.insert(socket.clone());
    }
    if let Some((pane, schedules)) = session.pane(pass).zip(session.schedules(pass)) {
        reading.expectant |= I::awaits_dialog(session, pass.now);
        if schedules.iter().any(|it| it.is_due(session.live.snapshot.as_deref(), pass.now)) {
            reading.screens.push((session.viewer.unwrap_or(session.process), pane.clone()));
        }
    }
}

impl<F: Finder> Watcher for Watch<F> {
    fn read(&mut self, pass: &PassInput, reading: &mut Reading) {
        if reading.is_whole {
            if F::STORES_USUAL {
                self.table.learned.extend(self.table.usual_configs().map(storable));
            }
            self.table.learned.retain(|dir| dir.is_dir());
            self.table.configs = self.accounts(pass.policy);
        }
        let others = [&mut reading.behind, &mut reading.expectant].map(std::mem::take);
        self.read_all(pass, reading);
        self.is_unsettled = reading.behind || reading.expectant;
        (reading.behind, reading.expectant) =
            (reading.behind || others[0], reading.expectant || others[1]);
    }

    fn read_some(&mut self, chosen: &Chosen, pass: &PassInput, reading: &mut Reading) -> bool {
        let mut each = chosen.iter().map(|(&process, &reason)| (process, reason));
        !self.is_unsettled
            && matches!(self.unsighted, Which::Some(_))
            && each.all(|(process, reason)| self.read_one(process, reason, pass, reading).is_some())
    }

    fn owner(&self, path: &OsStr) -> Option<ProcessId> {
        self.agenda.owner(path)
    }

    fn due(&self, now: Timestamp) -> Vec<ProcessId> {
        self.agenda.due(now).collect()
    }

    fn routine(&self) -> &BTreeMap<ProcessId, Vec<PathBuf>> {
        &self.routine
    }

    fn show(&mut self, process: ProcessId, screen: &Screen, pass: &PassInput) {
        let threads = self.shown.iter().filter(|(viewer, _)| *viewer == process).map(|it| it.1);
        for process in threads.chain([process]) {
            if let Some(session) = self.table.sessions.get_mut(&process) {
                session.show(self.table.cli, screen, pass);
            }
        }
    }

    fn changes(&mut self, pass: &PassInput) -> Vec<(ProcessId, bool)> {
        let Which::Some(some) = self.unsighted.take() else {
            self.sight_all(pass);
            return Vec::new();
        };
        let change = |process| {
            let seen = self.sight(self.table.sessions.get(&process)?, pass);
            Some((process, self.keep(process, seen, pass)?))
        };
        some.into_iter().filter_map(change).collect()
    }

    fn sightings(&mut self, pass: &PassInput) -> Vec<Seen> {
        let has_read_all = matches!(self.unsighted, Which::All);
        self.changes(pass);
        let sightings = self.sightings.values().cloned().collect();
        if has_read_all {
            for process in self.table.take_exited() {
                self.sightings.remove(&process);
                self.routine.remove(&process);
            }
        }
        sightings
    }

    fn processes(&self) -> Vec<ProcessId> {
        self.table.sessions.keys().copied().collect()
    }

    fn bookmark(&mut self, marker: &mut Bookmarker, afresh: bool) {
        match self.unmarked.take() {
            Which::Some(some) if !afresh => self.table.bookmark(some, marker, false),
            _ => self.table.bookmark(self.processes(), marker, afresh),
        }
    }

    fn accounts(&self, policy: &Policy) -> BTreeSet<PathBuf> {
        let more = F::more_configs(&self.table.dirs, policy).into_iter();
        let existing =
            more.filter_map(|dir| dir.canonicalize().ok()).chain(self.table.usual_configs());
        existing.chain(self.table.learned.iter().cloned()).collect()
    }

    fn known_accounts(&self) -> &BTreeSet<PathBuf> {
        &self.table.configs
    }
}
