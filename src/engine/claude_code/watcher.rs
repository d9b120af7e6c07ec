//! Keeps the set of CLI processes current: from the registries first, then from the panes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::DirEntry;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::jobs::Jobs;
use super::registry::Registry;
use super::session::Session;
use super::{classify, discover, fate};
use crate::engine::{Reading, Watcher, World};
use crate::host::dirs::Dirs;
use crate::host::process;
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
                let foreign = entries.flatten().filter(|entry| {
                    self.read_registry(config, entry, before, world.now) == Some(true)
                });
                if foreign.count() > 0 {
                    let folder = folder.display();
                    reading.problems.push(format!("{folder} lists a session in a container, which cannot be watched from outside it"));
                }
                reading.watch([folder]);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                reading.problems.push(format!("cannot read {}: {error}", folder.display()))
            }
        }
    }

    /// `Some(true)` for a recent file that names a process which we cannot see.
    fn read_registry(
        &mut self,
        config: &Path,
        entry: &DirEntry,
        before: &HashMap<i32, (ProcessId, Stamp)>,
        now: Timestamp,
    ) -> Option<bool> {
        let pid = entry.file_name().to_str()?.strip_suffix(".json")?.parse().ok()?;
        let file = entry.metadata().ok().filter(|file| file.is_file())?;
        let (stamp, written_at) =
            (Stamp::of(&file), Timestamp::try_from(file.modified().ok()?).ok()?);
        let is_foreign = || {
            Some(now < written_at + FOREIGN_FOR && Registry::read(&entry.path()).ok()?.is_foreign())
        };
        if let Some((id, _)) = before.get(&pid).filter(|(_, known)| *known == stamp) {
            self.sessions.get_mut(id)?.live.registered = Some(stamp);
            return None;
        }
        let Some(facts) = process::facts(pid).ok()? else { return is_foreign() };
        match Registry::read(&entry.path()) {
            Ok(registry) if registry.spare == Some(true) => {}
            Ok(registry) if registry.describes(&facts, written_at) => {
                let new = || Session::new(&facts, config.to_owned());
                let session = self.sessions.entry(facts.id).or_insert_with(new);
                session.config = discover::storable(config.to_owned());
                session.register(registry);
                self.learned.insert(session.config.clone());
                (session.live.registered, session.live.facts) = (Some(stamp), Some(facts));
            }
            Ok(_) => return is_foreign(),
            Err(error) => {
                let session = self.sessions.get_mut(&facts.id)?;
                session.live.doubt = Some(format!("its registry file cannot be read: {error}"));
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
        let running = self.sessions.values().filter_map(|session| session.live.facts.as_ref());
        reading
            .programs
            .taken
            .extend(running.filter(|facts| !facts.stopped).map(|facts| facts.leader));
        for facts in reading.programs.find(world, |_, command| discover::is_session(command)) {
            let cwd = process::cwd(facts.id.pid).unwrap_or_default();
            let config =
                discover::config_dir(&process::environment(facts.id.pid), &cwd, &self.dirs);
            if self.learned.insert(discover::storable(config.clone())) {
                self.read_registries(&config, &HashMap::new(), world, reading);
            }
            if world.now > facts.started_at + STARTING {
                let session =
                    self.sessions.entry(facts.id).or_insert_with(|| Session::new(&facts, config));
                session.live.facts = Some(facts);
            }
        }
    }
}

impl Watcher for Sessions {
    fn read(&mut self, world: &World, reading: &mut Reading) {
        let mut before = HashMap::new();
        for (&id, session) in &mut self.sessions {
            before.extend(session.live.registered.take().map(|stamp| (id.pid, (id, stamp))));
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
        self.follow_moves();

        for session in self.sessions.values_mut().filter(|session| !session.superseded) {
            session.read_transcripts(world, reading);
            if let Some(socket) =
                session.socket.as_ref().filter(|it| !reading.sockets.contains(*it))
            {
                reading.sockets.insert(socket.clone());
            }
            let pane = session.live.facts.as_ref().and_then(|facts| world.panes.get(&facts.leader));
            reading.expectant |= pane.is_some() && session.awaits_dialog(world.now);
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
            .filter(|session| session.live.fate.is_none() && !session.superseded)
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
        let sightings =
            self.sessions.values().filter(|session| !session.superseded).map(sight).collect();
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
