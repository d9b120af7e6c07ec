//! Keeps the set of CLI processes current: from the registries first, then from the panes, and
//! now and then from all of the user's processes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::DirEntry;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::deduce::Folders;
use super::jobs::Jobs;
use super::registry::Registry;
use super::session::Session;
use super::team::{self, Teammate};
use super::{classify, discover, fate, invocation};
use crate::engine::common::files;
use crate::engine::common::lookout::{self, Lookout};
use crate::engine::{Reading, Watcher, World};
use crate::host::dirs::Dirs;
use crate::host::process::{self, Facts};
use crate::host::screen::Screen;
use crate::model::{Bookmarks, ProcessId, Route, Sighting, Span, Stamp};
use crate::policy::Policy;

const DIRS_BOOKMARK: &str = "claude-code dirs";
const SESSION_BOOKMARK: &str = "claude-code session ";
/// A CLI takes about this long to write its registry file.
const STARTING: Span = Span::secs(2);
/// A container's session that has written no status for this long is taken to be gone.
const FOREIGN_FOR: Span = Span::hours(1);

pub struct Sessions {
    dirs: Dirs,
    /// Config directories that a session has been seen to use.
    learned: BTreeSet<PathBuf>,
    sessions: BTreeMap<ProcessId, Session>,
    jobs: Jobs,
    lookout: Lookout,
    folders: Folders,
}

/// What a file among the registry's tells, short of a session.
enum Entry {
    /// It is recent, and names a process which we cannot see.
    Foreign,
    Spare(i32),
    Names(i32),
}

impl Sessions {
    /// A bookmark that does not parse costs only a second reading.
    pub fn restore(dirs: &Dirs, bookmarks: &Bookmarks) -> Sessions {
        let saved = bookmarks.iter().filter(|(name, _)| name.starts_with(SESSION_BOOKMARK));
        let sessions = saved.filter_map(|(_, json)| serde_json::from_str::<Session>(json).ok());
        let learned = bookmarks.get(DIRS_BOOKMARK).and_then(|json| serde_json::from_str(json).ok());
        Sessions {
            dirs: dirs.clone(),
            learned: learned.unwrap_or_default(),
            jobs: Jobs::default(),
            lookout: Lookout::default(),
            folders: Folders::default(),
            sessions: sessions.map(|session| (session.process, session)).collect(),
        }
    }

    /// `before` has the registry files as they were in the last pass.
    fn read_registries(
        &mut self,
        config: &Path,
        before: &HashMap<i32, (ProcessId, Stamp)>,
        world: &World,
        reading: &mut Reading,
    ) {
        let folder = config.join("sessions");
        match folder.read_dir() {
            Ok(entries) => {
                let (mut named, mut spares, mut has_foreign) = (Vec::new(), Vec::new(), false);
                for entry in entries.flatten() {
                    match self.read_registry(config, &entry, before, world) {
                        Some(Entry::Foreign) => has_foreign = true,
                        Some(Entry::Names(pid)) => named.push((pid, entry)),
                        Some(Entry::Spare(pid)) => spares.push(pid),
                        None => {}
                    }
                }
                for (pid, entry) in named.into_iter().filter(|(pid, _)| !spares.contains(pid)) {
                    self.follow_name(pid, &entry.path(), config, world.now);
                }
                if has_foreign {
                    let folder = folder.display();
                    reading.problems.push(format!("{folder} lists a session in a container, which cannot be watched from outside it"));
                }
                reading.watch([folder]);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => reading.watch([config]),
            Err(error) => {
                reading.problems.push(format!("cannot read {}: {error}", folder.display()))
            }
        }
    }

    fn read_registry(
        &mut self,
        config: &Path,
        entry: &DirEntry,
        before: &HashMap<i32, (ProcessId, Stamp)>,
        world: &World,
    ) -> Option<Entry> {
        let name = entry.file_name();
        let (pid, kind) = name.to_str()?.split_once('.')?;
        let pid = pid.parse().ok()?;
        if kind != "json" {
            return kind.ends_with("key").then_some(Entry::Names(pid));
        }
        let file = entry.metadata().ok().filter(|file| file.is_file())?;
        let (stamp, written_at) =
            (Stamp::of(&file), Timestamp::try_from(file.modified().ok()?).ok()?);
        let is_foreign = || {
            (world.now < written_at + FOREIGN_FOR
                && Registry::read(&entry.path()).ok()?.is_foreign())
            .then_some(Entry::Foreign)
        };
        if let Some((id, _)) = before.get(&pid).filter(|(_, known)| *known == stamp) {
            self.sessions.get_mut(id)?.live.registered = Some(stamp);
            return None;
        }
        let Some(facts) = process::facts(pid).ok()? else { return is_foreign() };
        match Registry::read(&entry.path()) {
            Ok(registry) if registry.spare == Some(true) => return Some(Entry::Spare(pid)),
            Ok(registry) if registry.describes(&facts, written_at) => {
                let new = || Session::new(&facts, config.to_owned());
                let session = self.sessions.entry(facts.id).or_insert_with(new);
                session.config = discover::storable(config.to_owned());
                session.register(registry.redacted(&world.policy.redactor));
                self.learned.insert(session.config.clone());
                (session.live.registered, session.live.facts) = (Some(stamp), Some(facts));
            }
            Ok(_) => return is_foreign(),
            Err(error) => {
                let doubt = Some(format!("its registry file cannot be read: {error}"));
                self.sessions.entry(facts.id).and_modify(|session| session.live.doubt = doubt);
                return Some(Entry::Names(pid));
            }
        }
        None
    }

    /// Left, in an empty input box, moves a conversation into a background job. The job then is the
    /// session, with the same past, and the process in the pane only shows it.
    fn follow_moves(&mut self) {
        let moved = self.sessions.values().filter(|job| job.live.fate.is_none());
        let moved: Vec<_> =
            moved.filter_map(|job| Some((job.process, job.moved_from.clone()?))).collect();
        for (job, from) in moved {
            let handed_over = |old: &&mut Session| {
                !old.superseded
                    && old.id() == Some(&from)
                    && (old.process.start <= job.start || old.parked_job().is_some())
            };
            let Some(old) = self.sessions.values_mut().find(handed_over) else { continue };
            old.superseded = true;
            let attached_at = old.attached_at;
            self.sessions.entry(job).and_modify(|job| job.attached_at = attached_at);
        }
    }

    /// Finds the CLIs that no known registry lists: one at the trust dialog, an old version, or
    /// one with a config directory of its own.
    fn search_panes(&mut self, world: &World, reading: &mut Reading) {
        let known = self.sessions.values().filter(|session| !session.is_unproven);
        let running = known.filter_map(|session| session.live.facts.as_ref());
        reading
            .programs
            .taken
            .extend(running.filter(|facts| !facts.stopped).map(|facts| facts.leader));
        for facts in reading.programs.find(world, |_, command| invocation::is_session(command)) {
            let config = self.config_of(facts.id.pid);
            self.learn(&config, world, reading);
            self.enrol(facts, &config, world.now);
        }
    }

    /// The same, wherever they run.
    fn search_everywhere(
        &mut self,
        configs: &BTreeSet<PathBuf>,
        world: &World,
        reading: &mut Reading,
    ) {
        for facts in reading.programs.find_anywhere(|_, command| invocation::is_session(command)) {
            let pid = facts.id.pid;
            if self.sessions.contains_key(&facts.id) {
                continue;
            }
            let config = self.config_of(pid);
            if !lookout::is_ours(pid, &config, configs.contains(&config), &self.dirs.home) {
                continue;
            }
            self.learn(&config, world, reading);
            self.sessions.entry(facts.id).or_insert_with(|| {
                let mut session = Session::new(&facts, config);
                (session.is_unproven, session.live.facts) =
                    (session.teammate.is_none(), Some(facts));
                session
            });
        }
    }

    fn config_of(&self, pid: i32) -> PathBuf {
        let cwd = process::cwd(pid).unwrap_or_default();
        discover::config_dir(&process::environment(pid), &cwd, &self.dirs)
    }

    fn learn(&mut self, config: &Path, world: &World, reading: &mut Reading) {
        if self.learned.insert(discover::storable(config.to_owned())) {
            self.read_registries(config, &HashMap::new(), world, reading);
        }
    }

    /// Takes up a process that has no registry file, unless it may be about to write one.
    fn enrol(&mut self, facts: Facts, config: &Path, now: Timestamp) {
        let is_teammate = || {
            Teammate::of(&invocation::arguments(&process::command(facts.id.pid)), config).is_some()
        };
        if is_overdue(&facts, now) || is_teammate() {
            let session = self
                .sessions
                .entry(facts.id)
                .or_insert_with(|| Session::new(&facts, config.to_owned()));
            (session.is_unproven, session.live.facts) = (false, Some(facts));
        }
    }

    /// A key, or a registry file that cannot be read, still has a pid in its name.
    fn follow_name(&mut self, pid: i32, file: &Path, config: &Path, now: Timestamp) -> Option<()> {
        let is_key = file.extension().is_some_and(|extension| extension == "key");
        let mut known = self.sessions.range(ProcessId::new(pid, 0)..=ProcessId::new(pid, u64::MAX));
        if known.any(|(_, it)| it.key.as_deref() == Some(file)) {
            return None;
        }
        let facts = process::facts(pid).ok()??;
        let process = facts.id;
        (files::changed_at(file)? + Span::secs(1) >= facts.started_at).then_some(())?;
        let is_new = self.sessions.get(&process).is_none_or(|session| session.is_unproven);
        if is_new && invocation::is_session(&process::command(pid)) {
            self.enrol(facts, config, now);
        }
        self.sessions.get_mut(&process).filter(|_| is_key)?.key =
            Some(discover::storable(file.to_owned()));
        Some(())
    }

    /// A tie by elimination needs all the processes to be known, so it waits for a look at them.
    fn tie_transcripts(
        &mut self,
        configs: &BTreeSet<PathBuf>,
        world: &World,
        reading: &mut Reading,
    ) {
        let ties = self.folders.ties(&self.sessions, world.now, reading);
        let before = self.sessions.len();
        if ties.iter().any(|tie| tie.is_by_elimination) {
            self.search_everywhere(configs, world, reading);
        }
        let is_whole = self.sessions.len() == before;
        reading.behind |= !is_whole;
        for tie in ties.into_iter().filter(|tie| is_whole || !tie.is_by_elimination) {
            self.sessions.entry(tie.process).and_modify(|session| session.tie(tie.id, tie.path));
        }
    }
}

/// It would have written its registry file by now.
fn is_overdue(facts: &Facts, now: Timestamp) -> bool {
    now > facts.started_at + STARTING
}

impl Watcher for Sessions {
    fn read(&mut self, world: &World, reading: &mut Reading) {
        let mut before = HashMap::new();
        for (&id, session) in &mut self.sessions {
            if let Some(stamp) = session.live.registered.take() {
                before.insert(id.pid, (id, stamp));
                session.live.registered_at = Some(world.now);
            }
            session.live.doubt = None;
        }
        self.learned.retain(|dir| dir.is_dir());
        let configs = self.accounts(world.policy);
        for config in &configs {
            self.read_registries(config, &before, world, reading);
        }
        let registries = self.sessions.values().filter_map(|session| session.registry.as_ref());
        let running = registries.filter_map(|registry| registry.job_id.as_deref()).collect();
        self.jobs.read(&configs, &running, world, reading);

        reading.behind |= fate::probe(self.sessions.values_mut(), world.now);
        self.search_panes(world, reading);
        // Versions with no registry file make a list of tasks as they start.
        if self.lookout.is_due(configs.iter().map(|it| it.join("todos")), world.now, reading) {
            self.search_everywhere(&configs, world, reading);
        }
        self.follow_moves();
        self.tie_transcripts(&configs, world, reading);
        team::follow_leads(&mut self.sessions);

        for session in self.sessions.values_mut().filter(|session| !session.superseded) {
            session.read_transcripts(world, reading);
            if session.is_unproven
                && session.live.facts.as_ref().is_some_and(|it| is_overdue(it, world.now))
            {
                session.is_unproven = !session.has_proof();
            }
            if let Some(socket) =
                session.socket.as_ref().filter(|it| !reading.sockets.contains(*it))
            {
                reading.sockets.insert(socket.clone());
            }
            let pane = session.live.facts.as_ref().and_then(|facts| world.panes.get(&facts.leader));
            reading.expectant |= (pane.is_some() && session.awaits_dialog(world.now))
                || session.is_exiting(world.now)
                || session.is_coming_to_rest(world.now);
            if let Some(pane) = pane.filter(|_| session.wants_screen(world.now)) {
                reading.screens.push((session.process, pane.clone()));
            }
        }
    }

    fn show(&mut self, process: ProcessId, screen: &Screen, world: &World) {
        if let Some(session) = self.sessions.get_mut(&process) {
            session.show(screen, world);
        }
    }

    fn sightings(&mut self, world: &World) -> Vec<Sighting> {
        let mut holders: HashMap<(&Path, &str), u32> = HashMap::new();
        for session in self
            .sessions
            .values()
            .filter(|it| it.live.fate.is_none() && !it.superseded && !it.is_unproven)
        {
            if let Some(id) = session.id() {
                *holders.entry((&session.config, id)).or_default() += 1;
            }
        }
        let sight = |session: &Session| {
            let mut seen = classify::sighting(session, world);
            if let Some(job) =
                session.registry.as_ref().and_then(|registry| registry.job_id.as_deref())
            {
                let viewer = self.sessions.values().find(|viewer| viewer.parked_job() == Some(job));
                seen.pane = viewer
                    .and_then(|viewer| world.panes.get(&viewer.live.facts.as_ref()?.leader))
                    .cloned();
            }
            if session.id().is_some_and(|id| holders.get(&(&session.config, id)) > Some(&1)) {
                let reason = "two processes hold its conversation, so an error could be either's";
                seen.missing.push(reason.into());
                seen.route = Route::None(reason.into());
            }
            seen
        };
        let shown = self.sessions.values().filter(|it| !it.superseded && !it.is_unproven);
        let mut sightings = Vec::from_iter(shown.map(sight));
        team::note_waiting_leads(&mut sightings);
        self.sessions.retain(|_, session| session.live.fate.is_none());
        sightings
    }

    fn accounts(&self, policy: &Policy) -> BTreeSet<PathBuf> {
        &discover::config_dirs(&self.dirs, policy) | &self.learned
    }

    fn bookmark(&mut self, bookmarks: &mut Bookmarks) {
        bookmarks.extend(
            serde_json::to_string(&self.learned).map(|json| (DIRS_BOOKMARK.into(), json.into())),
        );
        for (ProcessId { pid, start, .. }, session) in &mut self.sessions {
            bookmarks.extend(
                session.bookmark().map(|json| (format!("{SESSION_BOOKMARK}{pid} {start}"), json)),
            );
        }
    }
}
