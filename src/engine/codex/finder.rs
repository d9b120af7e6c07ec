//! Makes a session of each thread, and ties the threads in a server to the panes that show them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::clients::Clients;
use super::locks::{self, Held, Locks};
use super::poll::Polls;
use super::{CLI, is_server, is_titled, logs, server};
use crate::engine::shared::by_transcript::{ByTranscript, Session, SessionTable};
use crate::engine::shared::{Exit, Finder, Turn};
use crate::engine::{PassInput, Reading};
use crate::host::process;
use crate::host::watch::POLLS_FILES;
use crate::model::{Activity, Address, ProcessId, Question, Route, Sighting, Span, text};

/// A CLI has its thread and its title within this time.
const STARTING: Span = Span::secs(15);
/// A rewind gives up the thread's lock, and has it again within this time.
const REWINDS: Span = Span::secs(2);
const UNTIED: (&str, &str) = (
    "its pane is not known, so a plan cannot be approved from elsewhere, and a stop leaves its pane open",
    r#"add to ~/.codex/config.toml, under [tui], and restart Codex: terminal_title = ["activity", "run-state", "thread-id"]"#,
);

#[derive(Default)]
pub struct Threads {
    locks: Locks,
    clients: Clients,
    polls: Polls,
    /// Threads whose pane has gone while the server still holds them, and when that was.
    left: HashMap<String, Timestamp>,
    /// Threads of a server whose lock has just gone, and when that was.
    unheld: HashMap<String, Timestamp>,
    /// Where viewers of unknown threads have been killed. Such a thread is let go a minute later.
    killed: Vec<(PathBuf, Exit)>,
    /// Some viewer of an unknown thread shows the menu that follows a plan.
    offers_plan: bool,
}

fn is_viewer(session: &Session) -> bool {
    session.id.is_none() && !session.one_shot
}

fn live_viewers(table: &SessionTable) -> impl Iterator<Item = &Session> {
    table.sessions.values().filter(|it| is_viewer(it) && it.live.facts.is_some())
}

fn title(session: &Session) -> &str {
    session.live.snapshot.as_deref().map_or("", |snapshot| &snapshot.title)
}

fn take_up(session: &mut Session, home: &Path, held: &Held) {
    session.attach(&held.id, held.since);
    session.token = Some(held.lock.clone());
    if logs::locate(home, &held.id).is_some_and(|log| session.write_to(&log)) {
        session.asked = None;
    }
}

impl Threads {
    fn serve(&mut self, table: &mut SessionTable, home: &Path, held: &Held) {
        if let Some(left_at) = self.left.get(&held.id) {
            let is_quiet = logs::changed_at(home, &held.id) < Some(*left_at + Span::secs(2));
            if is_quiet && !live_viewers(table).any(|it| is_titled(title(it), &held.id)) {
                return;
            }
            self.left.remove(&held.id);
        }
        let is_it = |it: &&Session| it.process.whole() == held.holder.id && it.holds(&held.id);
        let known = table.sessions.values().find(is_it).map(|session| session.process);
        // An id begins with its time, so threads are listed as they were made.
        let made = u32::from_str_radix(held.id.get(..8).unwrap_or_default(), 16).unwrap_or(0);
        let part = Some(made << 16 | u32::from(fastrand::u16(..)));
        let process = known.unwrap_or(ProcessId { part, ..held.holder.id });
        let session = table.sessions.entry(process).or_insert_with(|| Session {
            process,
            cwd: PathBuf::new(),
            attached_at: (held.since - Span::secs(1)).max(held.holder.started_at),
            ..Session::new(&CLI, &held.holder, home)
        });
        take_up(session, home, held);
        let route = if server::listens(home, process) { Route::Server } else { Route::Queue };
        session.live.route = Some(route(Address { account: home.to_owned(), id: held.id.clone() }));
    }

    /// After `/new` a process holds two threads, and keys might reach either.
    fn embed(table: &mut SessionTable, home: &Path, all: &[&Held], pass: &PassInput) {
        let used_at = |held: &&&Held| logs::changed_at(home, &held.id).max(Some(held.since));
        let Some(held) = all.iter().max_by_key(used_at) else { return };
        let session = table.enrol(&held.holder, home);
        take_up(session, home, held);
        let is_in_view =
            session.pane(pass).is_some() && (all.len() == 1 || is_titled(title(session), &held.id));
        let address = Address { account: home.to_owned(), id: held.id.clone() };
        session.live.route = (!is_in_view).then_some(Route::Queue(address));
    }

    /// Gives each thread in a server its viewer, and its exit if that has gone.
    fn tie(&mut self, table: &mut SessionTable, now: Timestamp) {
        let state = |it: &Session| (it.process, title(it).to_owned(), it.live.leader, it.live.exit);
        let viewers = Vec::from_iter(table.sessions.values().filter(|it| is_viewer(it)).map(state));
        let mut tied = Vec::new();
        for thread in table.sessions.values_mut().filter(|it| it.process.part.is_some()) {
            let id = thread.id.clone().unwrap_or_default();
            let untitled = |(process, title, ..): &&(_, String, _, _)| {
                title.is_empty() && thread.viewer == Some(*process)
            };
            let shown = viewers.iter().filter(|it| is_titled(&it.1, &id) || untitled(it));
            let viewer = shown.min_by_key(|(.., exit)| exit.is_some());
            tied.extend(viewer.map(|it| it.0));
            (thread.viewer, thread.live.leader) =
                (viewer.map(|it| it.0), viewer.and_then(|it| it.2));
            thread.live.lack = viewer.is_none().then_some(UNTIED);
            let exit = viewer.and_then(|it| it.3).filter(|_| thread.state.turn != Turn::Open);
            if exit.is_some() && thread.live.exit.is_none() {
                thread.live.exit = exit;
                self.left.insert(id, now);
            }
        }
        self.offers_plan = false;
        let known = self.killed.len();
        for it in table.sessions.values().filter(|it| is_viewer(it) && !tied.contains(&it.process))
        {
            self.offers_plan |= it.live.snapshot.as_deref().is_some_and(|it| it.signs.offers_plan);
            let lost =
                it.live.exit.filter(|&it| it != Exit::Ended).map(|exit| (it.cwd.clone(), exit));
            self.killed.extend(lost.filter(|it| !self.killed[..known].contains(it)));
        }
    }
}

impl Finder for Threads {
    type Interpreter = ByTranscript;

    fn find(&mut self, table: &mut SessionTable, pass: &PassInput, reading: &mut Reading) {
        let is_starting = |it: &Session| is_viewer(it) && pass.now < it.attached_at + STARTING;
        let is_stirred = table.sessions.values().any(is_starting);
        let mut loaded = Vec::new();
        self.polls.helpers.clear();
        for home in table.configs.clone() {
            reading.watch([home.join(locks::FOLDER)]);
            let all = match self.locks.held(&home, is_stirred, pass.now) {
                Ok(all) => all,
                Err(error) => {
                    let problem = format!("cannot tell who holds the locks in {}", home.display());
                    return reading.problems.push(format!("{problem}: {error}"));
                }
            };
            let mut embedded: BTreeMap<ProcessId, Vec<&Held>> = BTreeMap::new();
            for held in &all {
                match logs::root_of_thread(&home, &held.id) {
                    Some(root) if root != held.id => {
                        self.polls.helpers.entry(root).or_default().push(held.id.clone());
                        continue;
                    }
                    _ if is_server(&held.command) => self.serve(table, &home, held),
                    _ => embedded.entry(held.holder.id).or_default().push(held),
                }
                loaded.push(held.id.clone());
            }
            embedded.values().for_each(|all| Self::embed(table, &home, all, pass));
        }
        self.left.retain(|id, _| loaded.contains(id));
        // A short run can let go of its lock before any pass has found its log.
        for run in table.sessions.values_mut().filter(|it| it.one_shot && it.transcript.is_none()) {
            if let Some(log) = run.id.as_ref().and_then(|id| logs::locate(&run.config, id)) {
                run.write_to(&log);
            }
        }
        let unheld = std::mem::take(&mut self.unheld);
        for session in table.sessions.values_mut().filter(|it| it.live.facts.is_some()) {
            let Some(id) = &session.id else {
                // A viewer keeps a folder of helper programs, and removes it when it quits.
                let is_due = is_starting(session) || session.live.snapshot.is_none();
                if session.token.is_none() && is_due {
                    let temp = session.config.join("tmp");
                    let mut open = process::open_files(session.process.pid).into_iter();
                    session.token = open.find(|it| it.starts_with(&temp) && it.ends_with(".lock"));
                }
                continue;
            };
            let helpers = self.polls.helpers.get(id).into_iter().flatten();
            let wrote = helpers.filter_map(|id| logs::changed_at(&session.config, id));
            session.live.helped_at = wrote.max();
            if session.process.part.is_some() && !loaded.contains(id) && session.live.exit.is_none()
            {
                // One with no route has not been held since we started.
                let since = unheld.get(id).copied().unwrap_or(pass.now);
                if session.live.route.is_some() && (since..since + REWINDS).contains(&pass.now) {
                    self.unheld.insert(id.clone(), since);
                    reading.expectant = true;
                    continue;
                }
                let cwd = session.state.cwd.as_ref().unwrap_or(&session.cwd);
                let killed = self.killed.iter().position(|(there, _)| there == cwd);
                session.live.exit =
                    Some(killed.map_or(Exit::Ended, |index| self.killed.remove(index).1));
            }
        }
    }

    fn follow(&mut self, table: &mut SessionTable, pass: &PassInput, reading: &mut Reading) {
        // The log of a fork or a rewind begins with no turn, and can be resumed all the same.
        let is_read = |it: &&mut Session| it.transcript.is_some() && it.live.doubt.is_none();
        for session in table.sessions.values_mut().filter(is_read) {
            session.state.since.get_or_insert(session.attached_at);
        }
        // The CLI keeps its log open, so on macOS the folder's watch does not tell of new lines.
        reading.watch(table.sessions.values().filter_map(Session::path).filter(|_| POLLS_FILES));
        self.tie(table, pass.now);
        self.polls.follow(table, pass, reading);
        self.clients.follow(table, pass, reading);
        for home in &table.configs {
            let mut own = table.sessions.values().filter(|it| it.config == *home);
            if own.any(|it| it.id.is_some() && it.transcript.is_none()) {
                reading.watch(logs::awaited_folders(home, pass.now));
            }
        }
        // Only a title says that a pane has gone over to another thread.
        let threads = || table.sessions.values().filter(|it| it.process.part.is_some());
        let is_new =
            threads().any(|it| it.viewer.is_none() && pass.now < it.attached_at + STARTING);
        let has_plan = threads().any(|it| it.viewer.is_none() && it.has_plan());
        let rest = Span::secs(if is_new || has_plan { 1 } else { 15 });
        live_viewers(table).for_each(|viewer| viewer.look_again(rest, pass, reading));
    }

    fn subagent_logs(&self, session: &Session) -> Vec<PathBuf> {
        let helpers = session.id.as_ref().and_then(|id| self.polls.helpers.get(id));
        helpers.into_iter().flatten().filter_map(|id| logs::locate(&session.config, id)).collect()
    }

    fn amend(&self, session: &Session, seen: Sighting, pass: &PassInput) -> Option<Sighting> {
        let mut seen = session.describe(&CLI, seen);
        if is_viewer(session) {
            let words = session.live.snapshot.as_deref()?.dialog()?;
            let is_starting = pass.policy.dialect(CLI.name).matches(|it| &it.start_up, words);
            return (is_starting && seen.activity.is_live()).then_some(seen);
        }
        let is_untied = session.viewer.is_none() && session.process.part.is_some();
        let is_offered =
            self.offers_plan && is_untied && session.has_plan() && seen.activity.is_at_prompt();
        if let Some(plan) = session.state.plan_question().filter(|_| is_offered) {
            seen.activity = Activity::Asking(Question::on_screen(text::excerpt(&plan)));
        }
        seen.details.client = self.clients.of(session.process);
        let unseen = |error| format!("an approval would not be seen, since {error}");
        seen.missing.extend(self.polls.error(session.process).map(unseen));
        // Until its log or its server describes it, it may be a subagent.
        Some(seen).filter(|seen| !seen.cwd.as_os_str().is_empty())
    }
}
