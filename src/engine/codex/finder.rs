//! Makes a session of each thread, and ties the threads in a server to the panes that show them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::clients::Clients;
use super::locks::{self, Held, Locks};
use super::poll::{self, Poll};
use super::{HOME, command, is_server, is_titled, line, logs, server};
use crate::engine::common::fate::Fate;
use crate::engine::common::files;
use crate::engine::common::roster::{Finder, Roster};
use crate::engine::common::session::{Cli, Session};
use crate::engine::common::story::{Log, Turn, word};
use crate::engine::{Reading, View, World};
use crate::host::process;
use crate::model::{
    Activity, Address, EngineName, ProcessId, Question, Route, Sighting, Span, text,
};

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
    polls: HashMap<ProcessId, Poll>,
    /// Why a server could not be asked.
    errors: HashMap<ProcessId, String>,
    /// For each thread, those of its subagents.
    helpers: HashMap<String, Vec<String>>,
    /// Threads whose pane has gone while the server still holds them, and when that was.
    left: HashMap<String, Timestamp>,
    /// Threads of a server whose lock has just gone, and when that was.
    unheld: HashMap<String, Timestamp>,
    /// Where viewers of unknown threads have been killed. Such a thread is let go a minute later.
    killed: Vec<(PathBuf, Fate)>,
    /// Some viewer of an unknown thread shows the menu that follows a plan.
    offers_plan: bool,
}

fn is_viewer(session: &Session) -> bool {
    session.id.is_none() && !session.one_shot
}

fn title(session: &Session) -> &str {
    session.live.glance.as_ref().map_or("", |glance| &glance.title)
}

fn take_up(session: &mut Session, home: &Path, held: &Held) {
    session.attach(&held.id, held.since);
    session.token = Some(held.lock.clone());
    if let Some(log) = logs::locate(home, &held.id).map(|path| Log::new(&path))
        && session.log.as_ref().is_none_or(|known| known.path != log.path)
    {
        (session.log, session.asked) = (Some(log), None);
    }
}

/// Where a first log, or the first folder on the way to it, will appear. A day is the CLI's own.
fn awaited_folders(home: &Path, now: Timestamp) -> impl Iterator<Item = PathBuf> {
    [now - Span::hours(24), now, now + Span::hours(24)].into_iter().filter_map(move |day| {
        let folder = home.join(day.strftime("sessions/%Y/%m/%d").to_string());
        folder.ancestors().take(5).find(|it| it.is_dir()).map(Into::into)
    })
}

impl Threads {
    fn serve(&mut self, roster: &mut Roster, home: &Path, held: &Held) {
        let is_shown = |it: &Session| {
            is_viewer(it) && is_titled(title(it), &held.id) && it.live.facts.is_some()
        };
        if let Some(left_at) = self.left.get(&held.id) {
            let wrote_at = logs::locate(home, &held.id).and_then(|log| files::changed_at(&log));
            if wrote_at < Some(*left_at + Span::secs(2)) && !roster.sessions.values().any(is_shown)
            {
                return;
            }
            self.left.remove(&held.id);
        }
        let is_it = |it: &&Session| {
            it.process.whole() == held.holder.id && it.id.as_ref() == Some(&held.id)
        };
        let known = roster.sessions.values().find(is_it).map(|session| session.process);
        // An id begins with its time, so threads are listed as they were made.
        let made = u32::from_str_radix(held.id.get(..8).unwrap_or_default(), 16).unwrap_or(0);
        let part = Some(made << 16 | u32::from(fastrand::u16(..)));
        let process = known.unwrap_or(ProcessId { part, ..held.holder.id });
        let session = roster.sessions.entry(process).or_insert_with(|| Session {
            process,
            cwd: PathBuf::new(),
            attached_at: (held.since - Span::secs(1)).max(held.holder.started_at),
            ..Session::new(&Self::CLI, &held.holder, home)
        });
        take_up(session, home, held);
        session.live.route = Some(match server::listens(home, process) {
            true => Route::Server(Address { account: home.to_owned(), id: held.id.clone() }),
            false => Route::Queue(Address { account: home.to_owned(), id: held.id.clone() }),
        });
    }

    /// After `/new` a process holds two threads, and keys might reach either.
    fn embed(roster: &mut Roster, home: &Path, all: &[&Held], world: &World) {
        let used_at = |held: &&&Held| {
            logs::locate(home, &held.id)
                .and_then(|log| files::changed_at(&log))
                .max(Some(held.since))
        };
        let Some(held) = all.iter().max_by_key(used_at) else { return };
        let session = roster.enrol(&held.holder, home);
        take_up(session, home, held);
        let is_in_view = session.pane(world).is_some()
            && (all.len() == 1 || is_titled(title(session), &held.id));
        let address = Address { account: home.to_owned(), id: held.id.clone() };
        session.live.route = (!is_in_view).then_some(Route::Queue(address));
    }

    /// Gives each thread in a server its viewer, and its fate if that has gone.
    fn tie(&mut self, roster: &mut Roster, now: Timestamp) {
        let viewers = roster.sessions.values().filter(|it| is_viewer(it));
        let viewers: Vec<_> = viewers
            .map(|it| (it.process, title(it).to_owned(), it.live.leader, it.live.fate))
            .collect();
        let mut tied = Vec::new();
        for thread in roster.sessions.values_mut().filter(|it| it.process.part.is_some()) {
            let id = thread.id.clone().unwrap_or_default();
            let untitled = |(process, title, ..): &&(_, String, _, _)| {
                title.is_empty() && thread.viewer == Some(*process)
            };
            let shown = viewers.iter().filter(|it| is_titled(&it.1, &id) || untitled(it));
            let viewer = shown.min_by_key(|(.., fate)| fate.is_some());
            tied.extend(viewer.map(|it| it.0));
            (thread.viewer, thread.live.leader) =
                (viewer.map(|it| it.0), viewer.and_then(|it| it.2));
            thread.live.lack = viewer.is_none().then_some(UNTIED);
            match viewer.and_then(|it| it.3) {
                Some(fate) if thread.story.turn != Turn::Open && thread.live.fate.is_none() => {
                    thread.live.fate = Some(fate);
                    self.left.insert(id, now);
                }
                _ => {}
            }
        }
        let untied =
            || roster.sessions.values().filter(|it| is_viewer(it) && !tied.contains(&it.process));
        self.offers_plan =
            untied().any(|it| it.live.glance.as_ref().is_some_and(|it| it.offers_plan));
        let lost = untied()
            .filter_map(|it| Some((it.cwd.clone(), it.live.fate.filter(|&it| it != Fate::Ended)?)));
        let lost: Vec<_> = lost.filter(|it| !self.killed.contains(it)).collect();
        self.killed.extend(lost);
    }

    fn ask_servers(&mut self, roster: &mut Roster, world: &World, reading: &mut Reading) {
        let mut servers: BTreeMap<ProcessId, Vec<&mut Session>> = BTreeMap::new();
        let is_served = |it: &&mut Session| {
            matches!(it.live.route, Some(Route::Server(_))) && it.live.facts.is_some()
        };
        for session in roster.sessions.values_mut().filter(is_served) {
            servers.entry(session.process.whole()).or_default().push(session);
        }
        self.polls.retain(|process, _| servers.contains_key(process));
        self.errors.retain(|process, _| servers.contains_key(process));
        for (process, mut threads) in servers {
            let tree = |session: &Session| {
                let helpers = session.id.as_ref().and_then(|id| self.helpers.get(id));
                Vec::from_iter(session.id.iter().chain(helpers.into_iter().flatten()).cloned())
            };
            let asked_at = self.polls.get(&process).map_or(Timestamp::MIN, |poll| poll.asked_at);
            match self.polls.get_mut(&process).and_then(Poll::take) {
                Some(Ok(standings)) => {
                    self.errors.remove(&process);
                    for session in &mut threads {
                        let ids = tree(session);
                        let its: Vec<_> =
                            standings.iter().filter(|it| ids.contains(&it.id)).collect();
                        let Some(own) = its.first() else { continue };
                        if own.thread["parentThreadId"].is_null() && own.thread["ephemeral"] != true
                        {
                            session.cwd = word(&own.thread["cwd"]).into();
                        }
                        // An answer that is older than the last result may be about that very call.
                        let is_stale =
                            session.story.resolved.last().is_some_and(|it| it.at > asked_at);
                        let request =
                            its.iter().find_map(|it| it.request.as_ref()).filter(|_| !is_stale);
                        if !session.has_plan() {
                            session.ask(
                                request.map(|it| poll::question(it, &world.policy.redactor)),
                                world.now,
                            );
                        }
                    }
                }
                Some(Err(error)) => drop(self.errors.insert(process, format!("{error:#}"))),
                None => {}
            }
            let may_wait = |it: &&&mut Session| {
                let is_unknown = it.cwd.as_os_str().is_empty() && it.log.is_none();
                is_unknown
                    || !it.story.calls.is_empty()
                    || (it.asked.is_some() && !it.has_plan())
                    || tree(it).len() > 1
            };
            let due: Vec<_> = threads.iter().filter(may_wait).collect();
            let changed_at = due
                .iter()
                .map(|it| it.story.progress_at.max(it.live.helped_at).unwrap_or(it.attached_at))
                .max();
            let is_lively = changed_at.is_some_and(|at| world.now < at + Span::secs(20));
            let rest = if is_lively { Span::millis(500) } else { Span::secs(5) };
            let is_out = self.polls.get(&process).is_some_and(Poll::is_out);
            if let Some(first) =
                due.first().filter(|_| !is_out && Span::between(asked_at, world.now) > rest)
            {
                let ids = due.iter().flat_map(|it| tree(it)).collect();
                self.polls
                    .insert(process, Poll::start(first.config.clone(), process, ids, world.now));
            }
            let is_awaited =
                |poll: &Poll| poll.is_out() && world.now < poll.asked_at + Span::secs(1);
            reading.expectant |= self.polls.get(&process).is_some_and(is_awaited);
        }
    }
}

impl Finder for Threads {
    const CLI: Cli = Cli {
        name: EngineName::Codex,
        variable: HOME,
        below_variable: "",
        below_home: ".codex",
        fold: line::fold,
        resume: "codex resume ",
        provider: "OpenAI",
        gateway: "OPENAI_BASE_URL",
        mode: command::mode,
    };

    fn is_session(_: i32, command: &[String]) -> bool {
        command::is_session(command)
    }

    fn signs(home: &Path) -> Vec<PathBuf> {
        command::signs(home)
    }

    fn find(&mut self, roster: &mut Roster, world: &World, reading: &mut Reading) {
        let is_starting = |it: &Session| is_viewer(it) && world.now < it.attached_at + STARTING;
        let is_stirred = roster.sessions.values().any(is_starting);
        let mut loaded = Vec::new();
        self.helpers.clear();
        for home in roster.configs.clone() {
            reading.watch([home.join(locks::FOLDER)]);
            let all = match self.locks.held(&home, is_stirred, world.now) {
                Ok(all) => all,
                Err(error) => {
                    reading.problems.push(format!(
                        "cannot tell who holds the locks in {}: {error}",
                        home.display()
                    ));
                    return;
                }
            };
            let mut embedded: BTreeMap<ProcessId, Vec<&Held>> = BTreeMap::new();
            for held in &all {
                match logs::root_of_thread(&home, &held.id) {
                    Some(root) if root != held.id => {
                        self.helpers.entry(root).or_default().push(held.id.clone());
                        continue;
                    }
                    _ if is_server(&held.command) => self.serve(roster, &home, held),
                    _ => embedded.entry(held.holder.id).or_default().push(held),
                }
                loaded.push(held.id.clone());
            }
            embedded.values().for_each(|all| Self::embed(roster, &home, all, world));
        }
        self.left.retain(|id, _| loaded.contains(id));
        // A short run can let go of its lock before any pass has found its log.
        for run in roster.sessions.values_mut().filter(|it| it.one_shot && it.log.is_none()) {
            run.log =
                run.id.as_ref().and_then(|id| Some(Log::new(&logs::locate(&run.config, id)?)));
        }
        let unheld = std::mem::take(&mut self.unheld);
        for session in roster.sessions.values_mut().filter(|it| it.live.facts.is_some()) {
            let Some(id) = &session.id else {
                // A viewer keeps a folder of helper programs, and removes it when it quits.
                let is_token = |path: &PathBuf| {
                    path.starts_with(session.config.join("tmp")) && path.ends_with(".lock")
                };
                if session.token.is_none()
                    && (is_starting(session) || session.live.glance.is_none())
                {
                    session.token =
                        process::open_files(session.process.pid).into_iter().find(is_token);
                }
                continue;
            };
            let helpers = self.helpers.get(id).into_iter().flatten();
            let wrote =
                helpers.filter_map(|id| files::changed_at(&logs::locate(&session.config, id)?));
            session.live.helped_at = wrote.max();
            if session.process.part.is_some() && !loaded.contains(id) && session.live.fate.is_none()
            {
                // One with no route has not been held since we started.
                let since = unheld.get(id).copied().unwrap_or(world.now);
                if session.live.route.is_some() && (since..since + REWINDS).contains(&world.now) {
                    self.unheld.insert(id.clone(), since);
                    reading.expectant = true;
                    continue;
                }
                let cwd = session.story.cwd.as_ref().unwrap_or(&session.cwd);
                let killed = self.killed.iter().position(|(there, _)| there == cwd);
                session.live.fate =
                    Some(killed.map_or(Fate::Ended, |index| self.killed.remove(index).1));
            }
        }
    }

    fn follow(&mut self, roster: &mut Roster, world: &World, reading: &mut Reading) {
        // The log of a fork or a rewind begins with no turn, and can be resumed all the same.
        let is_read = |it: &&mut Session| it.log.is_some() && it.live.doubt.is_none();
        for session in roster.sessions.values_mut().filter(is_read) {
            session.story.since.get_or_insert(session.attached_at);
        }
        self.tie(roster, world.now);
        self.ask_servers(roster, world, reading);
        self.clients.follow(roster, world, reading);
        for home in &roster.configs {
            let is_unprompted =
                |it: &Session| it.config == *home && it.id.is_some() && it.log.is_none();
            if roster.sessions.values().any(is_unprompted) {
                reading.watch(awaited_folders(home, world.now));
            }
        }
        // Only a title says that a pane has gone over to another thread.
        let threads = || roster.sessions.values().filter(|it| it.process.part.is_some());
        let is_new =
            threads().any(|it| it.viewer.is_none() && world.now < it.attached_at + STARTING);
        let has_plan = threads().any(|it| it.viewer.is_none() && it.has_plan());
        let rest = Span::secs(if is_new || has_plan { 1 } else { 15 });
        for viewer in roster.sessions.values().filter(|it| is_viewer(it) && it.live.facts.is_some())
        {
            let is_due = viewer.live.glance.as_ref().is_some_and(|it| world.now > it.at + rest);
            let is_asked = reading.screens.iter().any(|(process, _)| *process == viewer.process);
            if let Some(pane) = viewer.pane(world).filter(|_| is_due && !is_asked) {
                reading.screens.push((viewer.process, pane.clone()));
            }
        }
    }

    fn amend(&self, session: &Session, mut seen: Sighting, world: &World) -> Option<Sighting> {
        if is_viewer(session) {
            let dialect = world.policy.dialect(EngineName::Codex);
            let View::Dialog(words) = &session.live.glance.as_ref()?.view else { return None };
            return dialect
                .matches(|it| &it.start_up, words)
                .then_some(seen)
                .filter(|it| it.activity.is_live());
        }
        if let (true, None, Some((plan, _))) =
            (self.offers_plan && session.has_plan(), session.viewer, &session.story.plan)
            && session.process.part.is_some()
            && seen.activity.is_at_prompt()
        {
            let text = text::excerpt(&format!("Implement this plan?\n{plan}"));
            seen.activity = Activity::Asking(Question::on_screen(text));
        }
        seen.tags.client = self.clients.of(session.process);
        let error = self.errors.get(&session.process.whole());
        seen.missing
            .extend(error.map(|error| format!("an approval would not be seen, since {error}")));
        // Until its log or its server describes it, it may be a subagent.
        Some(seen).filter(|seen| !seen.cwd.as_os_str().is_empty())
    }
}
