//! Follows one member: what its files name, whether it still runs, and how it would be stopped.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::terminal::{self, OLDEST, SLACK, Search, Terminal};
use super::{Machine, stop_method};
use crate::engine;
use crate::host::process;
use crate::model::{
    EndState, EngineName, Liveness, Member, ProcessId, SessionId, Sighting, Span, StopMethod,
    Stretch, is_ahead,
};
use crate::openfleet::{Facts, SessionLink, herd};

/// Its spawner, or its own hook, may be about to write how it ended.
const GRACE: Span = Span::secs(2);
/// The engine starts a killed background job again within this time.
const RESPAWN: Span = Span::secs(25);
/// A busy server has said whose a thread is within this time.
const TIED_WITHIN: Span = Span::secs(10);

/// What has been seen of a member, and is in none of OpenFleet's files. It outlasts a restart.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The conversations that it has taken up, and when.
    pub taken: BTreeSet<(SessionId, Timestamp)>,
    /// The CLI that it last ran in.
    pub cli: Option<ProcessId>,
    /// That CLI has exited in good order, and no hook would write this member's end.
    pub has_exited: bool,
    /// What other members, by their ids, have had of its conversations.
    pub ceded: BTreeSet<(String, Stretch)>,
    /// These stand for the times of a start line and an end line that were dated ahead.
    pub started_by: Option<Timestamp>,
    pub ended_by: Option<Timestamp>,
}

#[derive(Default)]
pub struct Tracking {
    pub history: History,
    saved: (History, Option<Arc<str>>),
    /// The conversations that it had at the last look.
    holding: Vec<SessionId>,
    /// Once found, these are followed by their start times.
    process: Option<ProcessId>,
    terminal: Option<Terminal>,
    witnessed: bool,
    gone_at: Option<Timestamp>,
    /// Since when its session cannot be told from others, and why.
    blind: Option<(Timestamp, String)>,
    /// Its last spend has been pointed out to the meter.
    settled: bool,
}

impl Tracking {
    pub fn restored(json: &str) -> Tracking {
        Tracking { history: serde_json::from_str(json).unwrap_or_default(), ..Tracking::default() }
    }

    /// `None` if there is nothing to keep.
    pub fn saved(&mut self) -> Option<Arc<str>> {
        if self.saved.0 != self.history {
            let json = serde_json::to_string(&self.history).ok();
            self.saved = (self.history.clone(), json.map(Arc::from));
        }
        self.saved.1.clone()
    }
}

/// One member, in the course of one pass.
pub struct Check<'a> {
    pub member: &'a mut Member,
    pub tracking: Tracking,
    facts: &'a Facts,
    machine: &'a Machine<'a>,
    pub links: &'a [SessionLink],
    /// The conversations that its id and its handle name.
    pub named: Vec<SessionId>,
    /// The id of its background job.
    pub job: Option<String>,
    /// It has not ended, or was lost and has been resumed.
    pub is_running: bool,
    /// By what its handle names, as opposed to its sessions.
    handle_runs: Runs,
    /// The live sessions that are this member.
    pub sessions: Vec<&'a Sighting>,
}

/// `None` if that cannot be told.
type Runs = Option<bool>;

fn runs(id: ProcessId) -> Runs {
    process::same(id).ok().map(|facts| facts.is_some())
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.chars().all(|c| c.is_ascii_hexdigit() || (c == '-' && length > 8))
}

/// The program that somebody started for this session. That of a thread in a server may not be known.
pub fn cli_of(seen: &Sighting) -> Option<ProcessId> {
    let own = Some(seen.process).filter(|id| id.part.is_none());
    seen.details.viewer.or(seen.details.client).or(own)
}

pub fn is_busy(seen: &Sighting) -> bool {
    !seen.activity.is_at_prompt()
}

impl<'a> Check<'a> {
    pub fn open(
        member: &'a mut Member,
        tracking: Tracking,
        facts: &'a Facts,
        links: &'a [SessionLink],
        machine: &'a Machine<'a>,
    ) -> Check<'a> {
        // A conversation that is resumed after its member ended becomes `<id>.2`.
        let own = member.place.member.split('.').next();
        let handles = || own.into_iter().chain(facts.session.as_deref());
        let named = handles().filter(|id| is_hex(id, 36)).map(|id| SessionId(id.into())).collect();
        let job = handles().find(|id| is_hex(id, 8)).map(String::from);
        let mut linked = links.iter().filter_map(|link| link.process);
        let is_running = match member.end {
            None => true,
            Some(EndState::Lost) => linked.any(|id| runs(id) == Some(true)),
            Some(_) => false,
        };
        let (handle_runs, sessions) = Default::default();
        let mut check = Check {
            member,
            tracking,
            facts,
            machine,
            links,
            named,
            job,
            is_running,
            handle_runs,
            sessions,
        };
        if is_running {
            check.handle_runs = check.follow_handle();
        }
        check
    }

    fn engine(&self) -> &str {
        self.facts.engine.as_deref().unwrap_or_default()
    }

    /// It is a pane, with whatever runs there.
    fn is_terminal(&self) -> bool {
        self.engine() == "tmux" || self.engine().starts_with("moshcode/")
    }

    /// It is one session of a CLI that is watched.
    fn is_agent(&self) -> bool {
        let is_one_shot = |name| engine::member_word(name, true) == self.engine();
        self.engine_name().is_some() || engine::ALL.into_iter().any(is_one_shot)
    }

    fn engine_name(&self) -> Option<EngineName> {
        self.engine().to_owned().try_into().ok()
    }

    /// Set if it is a background job.
    fn job_stop_command(&self) -> Option<Vec<String>> {
        let job = self.job.as_ref()?;
        engine::named(self.engine_name()?).job_stop_command(job)
    }

    /// The first process of its terminal, while that is open.
    pub fn leader(&self) -> Option<i32> {
        let terminal = self.tracking.terminal.as_ref().filter(|it| runs(it.first) == Some(true));
        Some(terminal?.first.pid)
    }

    /// Every CLI that it is known to have run in.
    pub fn clis(&self) -> impl Iterator<Item = ProcessId> {
        let linked = self.links.iter().filter_map(|link| link.process);
        linked.chain(self.tracking.process).chain(self.tracking.history.cli)
    }

    /// Fills in the means that its engine offers.
    fn follow_handle(&mut self) -> Runs {
        let handle = self.facts.session.clone().unwrap_or(self.member.place.member.clone());
        let (stop_method, runs) = if self.engine() == "tmux" {
            let runs =
                self.follow_terminal(|it| terminal::at_target(it.member, &handle, it.machine));
            let unsure =
                || StopMethod::None(format!("no one pane is known for certain to be {handle}"));
            (self.tracking.terminal.as_ref().map_or_else(unsure, Terminal::stop_method), runs)
        } else if self.is_terminal() {
            self.follow_herd(&handle)
        } else if let Some(command) = self.job_stop_command() {
            (StopMethod::Command(command), None)
        } else if self.is_agent() {
            self.member.stop_method = StopMethod::None("no running session has its id".into());
            return self.follow_pid(handle.parse().ok().filter(|&pid| pid > 1)?);
        } else {
            (StopMethod::None(format!("its engine, {:?}, is not known", self.engine())), None)
        };
        self.member.stop_method = stop_method;
        runs
    }

    fn follow_herd(&mut self, handle: &str) -> (StopMethod, Runs) {
        let rows = self.machine.herd.get_or_init(|| herd::read(self.machine.home)).as_deref();
        let is_its = |row: &&herd::Row| row.is_of(&self.member.place.member, self.facts);
        let row = rows.and_then(|rows| rows.iter().find(is_its));
        let name = row.map_or(handle, |row| &row.name);
        let runs = self.follow_terminal(|it| terminal::in_herd(it.member, name, row, it.machine));
        let command = ["moshcode", "herd", "kill", handle].map(String::from);
        let kill = match handle.starts_with('-') {
            true => StopMethod::None(format!("{handle:?} is no name of a pane")),
            false => StopMethod::Command(command.into()),
        };
        let is_listed = rows.map(|_| row.is_some());
        match &self.tracking.terminal {
            // moshcode may not be on our `PATH`, and finds a pane by a title that agents change.
            Some(it) => (StopMethod::Each(vec![kill, it.stop_method()]), runs.max(is_listed)),
            None => (kill, is_listed),
        }
    }

    fn follow_terminal(&mut self, search: impl Fn(&Check) -> Search) -> Runs {
        if self.tracking.terminal.is_none() {
            match search(self) {
                Search::Found(terminal) => self.tracking.terminal = Some(terminal),
                Search::Absent => return Some(false),
                Search::Unsure => return None,
            }
        }
        runs(self.tracking.terminal.as_ref()?.first)
    }

    fn follow_pid(&mut self, pid: i32) -> Runs {
        if self.tracking.process.is_none() {
            let Some(found) = process::facts(pid).ok()? else { return Some(false) };
            let doubt = format!("pid {pid} is far older than it, and may be another program");
            self.member.stop_method = StopMethod::None(doubt);
            if !terminal::is_its(&found, self.member, OLDEST)? {
                return Some(false);
            }
            self.tracking.process = Some(found.id);
        }
        runs(self.tracking.process?)
    }

    /// Notes what its sessions hold. `is_free` says that a hook has not given a conversation to
    /// another member, and `exits` are the sessions that have just ended in good order.
    pub fn remember(&mut self, is_free: impl Fn(&SessionId) -> bool, exits: &[&Sighting]) {
        let Tracking { history, holding, .. } = &mut self.tracking;
        let before = std::mem::take(holding);
        for seen in &self.sessions {
            let Some(id) = seen.id.as_ref().filter(|id| is_free(id)) else { continue };
            if !before.contains(id) {
                let at = seen.prompted_at.map_or(seen.attached_at, |at| at.max(seen.attached_at));
                history.taken.insert((id.clone(), at));
            }
            holding.push(id.clone());
        }
        self.sessions.sort_by_key(|seen| (is_busy(seen), seen.attached_at));
        if let Some(seen) = self.sessions.last() {
            (history.cli, history.has_exited) = (cli_of(seen).or(history.cli), false);
        }
        let linked = self.links.iter().map(|link| &link.conversation);
        let is_unhooked = |seen: &Sighting| {
            let is_linked = |id: &SessionId| linked.clone().any(|own| own == id);
            self.facts.continues.is_some()
                || (!self.links.is_empty() && !seen.id.as_ref().is_some_and(is_linked))
        };
        let is_its = |seen: &Sighting| {
            cli_of(seen).is_some_and(|cli| history.cli == Some(cli))
                || seen.id.as_ref().is_some_and(|id| before.contains(id))
        };
        history.has_exited |= exits.iter().any(|seen| is_its(seen) && is_unhooked(seen));
        let taken = history.taken.iter().map(|(id, _)| id);
        self.member.period.conversations =
            linked.chain(&self.named).chain(taken).cloned().collect();
    }

    /// `has_left` says that a CLI has gone over to another member.
    pub fn conclude(&mut self, has_left: impl Fn(ProcessId) -> bool) {
        let machine = self.machine;
        let (left, kept): (Vec<_>, Vec<_>) = self.clis().partition(|&id| has_left(id));
        let unseen = kept.iter().filter(|_| self.sessions.is_empty());
        let verdicts: Vec<Runs> = unseen.map(|&id| runs(id)).collect();
        let alive = kept.iter().zip(&verdicts).find(|(_, runs)| **runs == Some(true));
        self.member.process =
            self.sessions.last().map(|seen| seen.process).or(alive.map(|(&id, _)| id));
        let is_hooked = self.links.iter().any(|link| link.process.is_some());
        let runs = if self.member.process.is_some() {
            Some(true)
        } else if self.is_terminal() && (!is_hooked || !left.is_empty()) {
            self.handle_runs
        } else if is_hooked || !left.is_empty() {
            (!verdicts.contains(&None)).then_some(false)
        } else {
            self.handle_runs.or_else(|| self.is_known_gone().then_some(false))
        };
        self.member.is_done =
            self.tracking.history.has_exited || (!left.is_empty() && !self.is_terminal());
        self.set_liveness(runs);
        let since = self.tracking.blind.take().map_or(machine.now, |(since, _)| since);
        let terminal = self.tracking.terminal.as_ref().filter(|_| self.sessions.is_empty());
        let blind_spot = terminal.and_then(|terminal| stop_method::blind_spot(terminal, machine));
        self.tracking.blind = blind_spot.clone().map(|why| (since, why));
        let complete = || stop_method::complete(self.member, &self.sessions, machine);
        self.member.stop_method = blind_spot.map_or_else(complete, StopMethod::None);
    }

    /// Otherwise nothing would count until a start that is dated ahead, and work after such an end
    /// would not be stopped.
    pub fn correct_times(&mut self) {
        let History { started_by, ended_by, .. } = &mut self.tracking.history;
        let (period, now) = (&mut self.member.period, self.machine.now);
        period.from = period.from.min(started_by.unwrap_or(Timestamp::MAX));
        if is_ahead(period.from, now) {
            period.from =
                self.sessions.iter().map(|seen| seen.attached_at).fold(now, Timestamp::min);
            *started_by = Some(period.from);
        }
        period.until = period.until.map(|at| at.min(ended_by.unwrap_or(at)));
        match period.until {
            Some(at) if is_ahead(at, now) => (period.until, *ended_by) = (Some(now), Some(now)),
            Some(_) => {}
            None => *ended_by = None,
        }
    }

    /// For one that has no session and no process.
    fn is_known_gone(&self) -> bool {
        let Check { member, tracking, machine, facts, .. } = self;
        // One that the engine still lists can be woken, though it has no process now.
        if let Some(job) = self.job.as_ref().filter(|_| self.job_stop_command().is_some()) {
            return tracking.witnessed || is_on_file(job, machine) == Some(false);
        }
        let is_unsure_of_pid = facts.session.as_ref().is_some_and(|it| it.parse::<i32>().is_ok());
        let has_run = |id: &SessionId| is_on_file(&id.0, machine) == Some(true);
        // A paused virtual machine seems to have booted later than it did.
        let has_rebooted = || {
            !tracking.witnessed
                && process::booted_at(machine.now) > Some(member.period.from + SLACK)
        };
        self.is_agent()
            && !is_unsure_of_pid
            && (member.period.conversations.iter().any(has_run) || has_rebooted())
    }

    fn set_liveness(&mut self, runs: Runs) {
        let Check { member, tracking, job, machine, .. } = self;
        tracking.witnessed |= runs == Some(true);
        tracking.gone_at.take_if(|_| runs != Some(false));
        member.liveness = match runs {
            Some(true) => Liveness::Alive,
            Some(false) => {
                let grace = if job.is_some() { RESPAWN } else { GRACE };
                let grace = if machine.is_last { Span::ZERO } else { grace };
                let at = *tracking.gone_at.get_or_insert(machine.now) + grace;
                Liveness::Gone { at, witnessed: tracking.witnessed }
            }
            None => Liveness::Unknown,
        };
        if member.liveness == Liveness::Alive {
            member.period.until = None;
        }
    }

    pub fn lasting_blind_spot(&self) -> Option<&str> {
        let (since, why) = self.tracking.blind.as_ref().filter(|_| self.is_running)?;
        (self.machine.now > *since + TIED_WITHIN).then_some(why)
    }

    /// The transcripts that no session stands for, which the meter would find late.
    pub fn unwatched(&mut self) -> impl Iterator<Item = PathBuf> {
        let was_settled = std::mem::replace(&mut self.tracking.settled, !self.is_running);
        let links = self.links.iter().filter(move |_| !was_settled);
        links.filter(|_| self.sessions.is_empty()).filter_map(|link| link.transcript.clone())
    }
}

/// Whether a watched account has that conversation or job. `None` if none can be looked at.
fn is_on_file(id: &str, machine: &Machine) -> Option<bool> {
    let accounts = Some((machine.accounts)()).filter(|all| machine.is_whole && !all.is_empty())?;
    Some(accounts.iter().any(|(engine, dir)| engine::named(*engine).has_on_file(dir, id)))
}
