//! Finds the CLI's processes: by their registry files, and failing that by their command lines.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::jobs::Jobs;
use super::registry::Registry;
use super::session::{ByRegistry, Session};
use super::team::Teammate;
use super::unregistered::Folders;
use super::{describe, inbox, interpreter, invocation, plugin, settings};
use crate::engine::shared::table::SessionTable;
use crate::engine::shared::{Finder, Place, files, finder, storable};
use crate::engine::{PassInput, Reading};
use crate::host::dirs::Dirs;
use crate::host::process::{self, Facts};
use crate::model::{ProcessId, Sighting, Span, Stamp};
use crate::policy::Policy;

/// A CLI takes about this long to write its registry file.
const STARTING: Span = Span::secs(2);
/// A container's session that has written no status for this long is taken to be gone.
const FOREIGN_FOR: Span = Span::hours(1);

type Table = SessionTable<ByRegistry>;

#[derive(Default)]
pub struct Registries {
    /// The files as they were in the last pass, by pid.
    before: HashMap<i32, (ProcessId, Stamp)>,
    /// The config directories that have been read in this pass.
    listed: BTreeSet<PathBuf>,
    jobs: Jobs,
    folders: Folders,
}

/// What a file among the registry's tells, short of a session.
enum Entry {
    /// It is recent, and names a process which we cannot see.
    Foreign,
    Spare(i32),
    Names(i32),
}

impl Registries {
    fn read_new_configs(&mut self, table: &mut Table, pass: &PassInput, reading: &mut Reading) {
        for config in &table.configs - &self.listed {
            let folder = config.join("sessions");
            let entries = files::listed(&folder, reading);
            reading.watch([if entries.is_some() { &folder } else { &config }]);
            let (mut named, mut spares, mut has_foreign) = (Vec::new(), Vec::new(), false);
            for entry in entries.into_iter().flatten().flatten() {
                match self.read_file(table, &config, &entry, pass) {
                    Some(Entry::Foreign) => has_foreign = true,
                    Some(Entry::Names(pid)) => named.push((pid, entry)),
                    Some(Entry::Spare(pid)) => spares.push(pid),
                    None => {}
                }
            }
            for (pid, entry) in named.into_iter().filter(|(pid, _)| !spares.contains(pid)) {
                follow_name(table, pid, &entry.path(), &config, pass.now);
            }
            if has_foreign {
                let folder = folder.display();
                reading.problems.push(format!("{folder} lists a session in a container, which cannot be watched from outside it"));
            }
            self.listed.insert(config);
        }
    }

    fn read_file(
        &self,
        table: &mut Table,
        config: &Path,
        entry: &DirEntry,
        pass: &PassInput,
    ) -> Option<Entry> {
        let name = entry.file_name();
        let (pid, kind) = name.to_str()?.split_once('.')?;
        let pid = pid.parse().ok()?;
        if kind != "json" {
            return kind.ends_with("key").then_some(Entry::Names(pid));
        }
        let file = entry.metadata().ok().filter(|file| file.is_file())?;
        let (stamp, written_at) = (Stamp::of(&file), files::modified(&file)?);
        let is_recent = pass.now < written_at + FOREIGN_FOR;
        let read = || Registry::read(&entry.path());
        let foreign = || (is_recent && read().ok()?.is_foreign()).then_some(Entry::Foreign);
        if let Some((id, _)) = self.before.get(&pid).filter(|(_, known)| *known == stamp) {
            table.sessions.get_mut(id)?.own.live.registered = Some(stamp);
            return None;
        }
        let Some(facts) = process::facts(pid).ok()? else { return foreign() };
        match read() {
            Ok(registry) if registry.spare == Some(true) => Some(Entry::Spare(pid)),
            Ok(registry) if registry.describes(&facts, written_at) => {
                let session = table.enrol(&facts, config);
                session.config = storable(config.to_owned());
                session.register(registry.redacted(&pass.policy.redactor));
                (session.own.live.registered, session.live.facts) = (Some(stamp), Some(facts));
                None
            }
            Ok(_) => foreign(),
            Err(error) => {
                let doubt = Some(format!("its registry file cannot be read: {error}"));
                table.sessions.entry(facts.id).and_modify(|session| session.live.doubt = doubt);
                Some(Entry::Names(pid))
            }
        }
    }

    /// A tie by elimination needs all the processes to be known, so it waits for a look at them.
    fn tie_transcripts(&mut self, table: &mut Table, pass: &PassInput, reading: &mut Reading) {
        let ties = self.folders.ties(&table.sessions, pass.now, reading);
        let before = table.sessions.len();
        if ties.iter().any(|tie| tie.is_by_elimination) {
            finder::search_everywhere::<Self>(table, pass.now, reading);
            self.read_new_configs(table, pass, reading);
        }
        let is_whole = table.sessions.len() == before;
        reading.behind |= !is_whole;
        for tie in ties.into_iter().filter(|tie| is_whole || !tie.is_by_elimination) {
            table.sessions.entry(tie.process).and_modify(|session| session.tie(tie.id, tie.path));
        }
    }
}

/// It would have written its registry file by now.
fn is_overdue(facts: &Facts, now: Timestamp) -> bool {
    now > facts.started_at + STARTING
}

/// A key, or a registry file that cannot be read, still has a pid in its name.
fn follow_name(table: &mut Table, pid: i32, file: &Path, config: &Path, now: Timestamp) {
    let is_key = file.extension().is_some_and(|extension| extension == "key");
    let mut known = table.sessions.range(ProcessId::new(pid, 0)..=ProcessId::new(pid, u64::MAX));
    if known.any(|(_, it)| it.token.as_deref() == Some(file)) {
        return;
    }
    let is_its =
        |it: &Facts| files::changed_at(file).is_some_and(|at| at + Span::secs(1) >= it.started_at);
    let Some(facts) = process::facts(pid).ok().flatten().filter(is_its) else { return };
    let is_new = table.sessions.get(&facts.id).is_none_or(|session| session.is_unproven);
    if is_new && invocation::is_session(&process::command(pid)) {
        enrol_unregistered(table, &facts, config, now);
    }
    if let Some(session) = table.sessions.get_mut(&facts.id).filter(|_| is_key) {
        session.token = Some(storable(file.to_owned()));
    }
}

/// Takes up a process that has no registry file, unless it may be about to write one.
fn enrol_unregistered(table: &mut Table, facts: &Facts, config: &Path, now: Timestamp) {
    let teammate = || Teammate::of(&invocation::arguments(&process::command(facts.id.pid)), config);
    if is_overdue(facts, now) || teammate().is_some() {
        table.enrol(facts, config).is_unproven = false;
    }
}

/// Left, in an empty input box, moves a conversation into a background job. The job then is the
/// session, with the same past, and the process in the pane only shows it.
fn follow_moves(sessions: &mut BTreeMap<ProcessId, Session>) {
    let jobs = sessions.values().filter(|job| job.live.exit.is_none());
    let moved = jobs.filter_map(|job| Some((job.process, job.own.moved_from.clone()?)));
    for (job, from) in Vec::from_iter(moved) {
        let mut holders = sessions.values_mut().filter(|it| !it.own.superseded && it.holds(&from));
        let old = holders.find(|it| it.process.start <= job.start || it.parked_job().is_some());
        let Some(old) = old else { continue };
        old.own.superseded = true;
        let attached_at = old.attached_at;
        sessions.entry(job).and_modify(|job| job.attached_at = attached_at);
    }
}

/// A team outlives its lead's `/clear`, after which a teammate's command line names the wrong conversation.
fn follow_leads(sessions: &mut BTreeMap<ProcessId, Session>) {
    let mates = sessions.values().filter_map(|it| Some((it.process, it.own.teammate.clone()?)));
    for (process, mut mate) in Vec::from_iter(mates) {
        let is_lead =
            |it: &Session| mate.lead_pid.map_or(it.holds(&mate.lead), |pid| pid == it.process.pid);
        let mut older = sessions.values_mut().filter(|it| it.process.start <= process.start);
        let Some(lead) = older.find(|it| is_lead(it)) else { continue };
        (lead.own.has_team, mate.lead_pid) = (true, Some(lead.process.pid));
        mate.lead = lead.id.clone().unwrap_or(mate.lead);
        sessions.entry(process).and_modify(|session| session.own.teammate = Some(mate));
    }
}

/// `changed_at` gives that of the user's settings.
fn read_routes(
    session: &mut Session,
    may_have_plugin: bool,
    changed_at: impl Fn() -> Option<Timestamp>,
    pass: &PassInput,
) {
    plugin::read(session, may_have_plugin, pass);
    if session.registry().is_some_and(|it| it.messaging_socket_path.is_some()) {
        inbox::update(session, changed_at(), pass.now);
    }
}

/// `None` if its file has gone, cannot be read, or tells of another conversation.
fn read_registry_again(session: &mut Session, pass: &PassInput) -> Option<()> {
    let path = session.registry_path();
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    let stamp = Some(Stamp::of(&file));
    if session.own.live.registered != stamp {
        let registry =
            Registry::read(&path).ok().filter(|it| it.is_plain() && it.session_id == session.id)?;
        registry.describes(session.live.facts.as_ref()?, files::modified(&file)?).then_some(())?;
        session.register(registry.redacted(&pass.policy.redactor));
    }
    (session.own.live.registered, session.own.live.registered_at) = (stamp, Some(pass.now));
    Some(())
}

impl Finder for Registries {
    const STORES_USUAL: bool = false;
    const KNOWS_EACH_ALONE: bool = true;
    type Interpreter = ByRegistry;

    /// Those in the policy, and those beside the usual one that are named like it.
    fn more_configs(dirs: &Dirs, policy: &Policy) -> Vec<PathBuf> {
        let beside = [&dirs.home, &dirs.config_home].into_iter().flat_map(|dir| dir.read_dir());
        let is_alike = |name: &str| name.trim_start_matches('.').starts_with("claude");
        let alike = (beside.flatten().flatten())
            .filter(|entry| is_alike(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .filter(|dir| dir.join("sessions").is_dir() || dir.join("projects").is_dir());
        let listed = policy.settings.scan.config_dirs.iter().map(|dir| policy.path(&dir.0));
        alike.chain(listed).collect()
    }

    fn list(&mut self, table: &mut Table, pass: &PassInput, reading: &mut Reading) {
        self.before.clear();
        self.listed.clear();
        for (&id, session) in &mut table.sessions {
            if let Some(stamp) = session.own.live.registered.take() {
                self.before.insert(id.pid, (id, stamp));
                session.own.live.registered_at = Some(pass.now);
            }
        }
        self.read_new_configs(table, pass, reading);
        let running = table.sessions.values().filter_map(|it| it.registry()?.job_id.as_deref());
        self.jobs.read(&table.configs, &running.collect(), pass, reading);
    }

    /// It is at the trust dialog, or an old version, or has a config directory of its own.
    fn take_up(table: &mut Table, facts: &Facts, config: &Path, place: Place, now: Timestamp) {
        table.learn(config);
        if place == Place::Pane {
            enrol_unregistered(table, facts, config, now);
        } else {
            let session = table.enrol(facts, config);
            session.is_unproven = session.own.teammate.is_none();
        }
    }

    fn find(&mut self, table: &mut Table, pass: &PassInput, reading: &mut Reading) {
        self.read_new_configs(table, pass, reading);
        let mut tenants: HashMap<ProcessId, u32> = HashMap::new();
        for server in table.sessions.values().filter_map(|session| session.server) {
            *tenants.entry(server).or_default() += 1;
        }
        for session in table.sessions.values_mut() {
            // The pane of one that has gone is no longer its own.
            session.live.leader = session.live.facts.as_ref().map(|facts| facts.leader);
            if session.live.probed_at.is_none_or(|at| at == pass.now) {
                let has_company = session.server.is_some_and(|server| tenants[&server] > 1);
                interpreter::note_company(session, has_company);
            }
        }
        follow_moves(&mut table.sessions);
        self.tie_transcripts(table, pass, reading);
        follow_leads(&mut table.sessions);
    }

    fn follow(&mut self, table: &mut Table, pass: &PassInput, reading: &mut Reading) {
        for config in &table.configs {
            let changed_at = files::changed_at(&settings::of_user(config));
            let has_plugin = plugin::watch(config, reading);
            for session in table.sessions.values_mut().filter(|it| it.config == *config) {
                read_routes(session, has_plugin, || changed_at, pass);
            }
        }
        for session in table.sessions.values_mut().filter(|it| it.is_unproven) {
            let is_due = session.live.facts.as_ref().is_some_and(|it| is_overdue(it, pass.now));
            session.is_unproven = !(is_due && session.has_proof());
        }
    }

    fn find_one(&self, session: &mut Session, pass: &PassInput) -> bool {
        session.is_plain() && read_registry_again(session, pass).is_some()
    }

    fn follow_one(&self, session: &mut Session, pass: &PassInput) -> bool {
        let (settings, has_plugin) =
            (settings::of_user(&session.config), session.own.live.plugin.is_some());
        read_routes(session, has_plugin, || files::changed_at(&settings), pass);
        session.is_plain()
    }

    fn entangled(table: &Table) -> BTreeSet<ProcessId> {
        describe::entangled(&table.sessions)
    }

    fn amend(&self, session: &Session, seen: Sighting, pass: &PassInput) -> Option<Sighting> {
        (!session.own.superseded).then(|| describe::one(session, seen, pass))
    }

    fn compare(table: &Table, sightings: &mut [Sighting], pass: &PassInput) {
        describe::together(&table.sessions, sightings, pass);
    }
}
