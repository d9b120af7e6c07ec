//! Follows one member: what its files name, whether it still runs, and how it would be stopped.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::terminal::{self, OLDEST, SLACK, Search, Terminal};
use super::{Scene, means};
use crate::engine;
use crate::host::process;
use crate::model::{
    EndState, EngineName, Life, Means, Member, ProcessId, SessionId, Sighting, Span, Stretch,
    is_ahead,
};
use crate::openfleet::{Facts, Seating, herd};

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
pub struct Trace {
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

impl Trace {
    pub fn restored(json: &str) -> Trace {
        Trace { history: serde_json::from_str(json).unwrap_or_default(), ..Trace::default() }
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
pub struct Case<'a> {
    pub member: &'a mut Member,
    pub trace: Trace,
    facts: Facts,
    pub seatings: &'a [Seating],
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
    seen.tags.viewer.or(seen.tags.client).or(Some(seen.process).filter(|id| id.part.is_none()))
}

pub fn is_busy(seen: &Sighting) -> bool {
    !seen.activity.is_at_prompt()
}

impl<'a> Case<'a> {
    pub fn open<'h>(
        member: &'a mut Member,
        trace: Trace,
        facts: Facts,
        seatings: &'a [Seating],
        herd: impl Fn() -> Option<&'h [herd::Row]>,
        scene: &Scene,
    ) -> Case<'a> {
        // A conversation that is resumed after its member ended becomes `<id>.2`.
        let own = member.place.member.split('.').next();
        let handles = || own.into_iter().chain(facts.session.as_deref());
        let named = handles().filter(|id| is_hex(id, 36)).map(|id| SessionId(id.into())).collect();
        let job = handles().find(|id| is_hex(id, 8)).map(String::from);
        let mut seated = seatings.iter().filter_map(|seat| seat.process);
        let is_running = match member.end {
            None => true,
            Some(EndState::Lost) => seated.any(|id| runs(id) == Some(true)),
            Some(_) => false,
        };
        let (handle_runs, sessions) = Default::default();
        let mut case =
            Case { member, trace, facts, seatings, named, job, is_running, handle_runs, sessions };
        if is_running {
            case.handle_runs = case.follow_handle(herd, scene);
        }
        case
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
        self.engine() == "claude-p" || EngineName::try_from(self.engine().to_owned()).is_ok()
    }

    /// The first process of its terminal, while that is open.
    pub fn leader(&self) -> Option<i32> {
        let terminal = self.trace.terminal.as_ref().filter(|it| runs(it.first) == Some(true));
        Some(terminal?.first.pid)
    }

    /// Every CLI that it is known to have run in.
    pub fn clis(&self) -> impl Iterator<Item = ProcessId> {
        let seated = self.seatings.iter().filter_map(|seat| seat.process);
        seated.chain(self.trace.process).chain(self.trace.history.cli)
    }

    /// Fills in the means that its engine offers.
    fn follow_handle<'h>(
        &mut self,
        herd: impl Fn() -> Option<&'h [herd::Row]>,
        scene: &Scene,
    ) -> Runs {
        let handle = self.facts.session.clone().unwrap_or(self.member.place.member.clone());
        let command =
            |words: &[&str]| Means::Command(words.iter().map(|&word| word.into()).collect());
        match (self.engine(), &self.job) {
            ("tmux", _) => {
                let runs = self.follow_terminal(|it| terminal::at_target(it, &handle, scene));
                let unsure =
                    || Means::None(format!("no one pane is known for certain to be {handle}"));
                self.member.means =
                    self.trace.terminal.as_ref().map_or_else(unsure, Terminal::means);
                runs
            }
            _ if self.is_terminal() => {
                let is_its = |row: &&herd::Row| row.is_of(&self.member.place.member, &self.facts);
                let row = herd().map(|rows| rows.iter().find(is_its));
                let name = row.flatten().map_or(&handle, |row| &row.name);
                let runs =
                    self.follow_terminal(|it| terminal::in_herd(it, name, row.flatten(), scene));
                let kill = match handle.starts_with('-') {
                    true => Means::None(format!("{handle:?} is no name of a pane")),
                    false => command(&["moshcode", "herd", "kill", &handle]),
                };
                // moshcode may not be on our `PATH`, and finds a pane by a title that agents change.
                self.member.means = match &self.trace.terminal {
                    Some(terminal) => Means::Each(vec![kill, terminal.means()]),
                    None => kill,
                };
                let seen = runs.filter(|_| self.trace.terminal.is_some());
                seen.max(row.map(|row| row.is_some()))
            }
            ("claude-code", Some(job)) => {
                self.member.means = command(&["claude", "stop", job]);
                None
            }
            _ if self.is_agent() => {
                self.member.means = Means::None("no running session has its id".into());
                handle.parse().ok().filter(|&pid| pid > 1).and_then(|pid| self.follow_pid(pid))
            }
            (other, _) => {
                self.member.means = Means::None(format!("its engine, {other:?}, is not known"));
                None
            }
        }
    }

    fn follow_terminal(&mut self, search: impl Fn(&Member) -> Search) -> Runs {
        if self.trace.terminal.is_none() {
            match search(self.member) {
                Search::Found(terminal) => self.trace.terminal = Some(terminal),
                Search::Absent => return Some(false),
                Search::Unsure => return None,
            }
        }
        runs(self.trace.terminal.as_ref()?.first)
    }

    fn follow_pid(&mut self, pid: i32) -> Runs {
        if self.trace.process.is_none() {
            let Some(found) = process::facts(pid).ok()? else { return Some(false) };
            self.member.means =
                Means::None(format!("pid {pid} is far older than it, and may be another program"));
            if !terminal::is_its(&found, self.member, OLDEST)? {
                return Some(false);
            }
            self.trace.process = Some(found.id);
        }
        runs(self.trace.process?)
    }

    /// Notes what its sessions hold. `is_free` says that a hook has not given a conversation to
    /// another member, and `exits` are the sessions that have just ended in good order.
    pub fn remember(&mut self, is_free: impl Fn(&SessionId) -> bool, exits: &[&Sighting]) {
        let Trace { history, holding, .. } = &mut self.trace;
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
        let seated = self.seatings.iter().map(|seat| &seat.conversation);
        let is_unhooked = |seen: &Sighting| {
            let is_seated = |id: &SessionId| seated.clone().any(|own| own == id);
            self.facts.continues.is_some()
                || (!self.seatings.is_empty() && !seen.id.as_ref().is_some_and(is_seated))
        };
        let is_its = |seen: &Sighting| {
            cli_of(seen).is_some_and(|cli| history.cli == Some(cli))
                || seen.id.as_ref().is_some_and(|id| before.contains(id))
        };
        history.has_exited |= exits.iter().any(|seen| is_its(seen) && is_unhooked(seen));
        let taken = history.taken.iter().map(|(id, _)| id);
        self.member.stint.conversations = seated.chain(&self.named).chain(taken).cloned().collect();
    }

    /// `has_left` says that a CLI has gone over to another member.
    pub fn conclude(&mut self, has_left: impl Fn(ProcessId) -> bool, scene: &Scene) {
        let (left, kept): (Vec<_>, Vec<_>) = self.clis().partition(|&id| has_left(id));
        let unseen = kept.iter().filter(|_| self.sessions.is_empty());
        let verdicts: Vec<Runs> = unseen.map(|&id| runs(id)).collect();
        let alive = kept.iter().zip(&verdicts).find(|(_, runs)| **runs == Some(true));
        self.member.process =
            self.sessions.last().map(|seen| seen.process).or(alive.map(|(&id, _)| id));
        let is_hooked = self.seatings.iter().any(|seat| seat.process.is_some());
        let runs = if self.member.process.is_some() {
            Some(true)
        } else if self.is_terminal() && (!is_hooked || !left.is_empty()) {
            self.handle_runs
        } else if is_hooked || !left.is_empty() {
            (!verdicts.contains(&None)).then_some(false)
        } else {
            self.handle_runs.or_else(|| self.is_known_gone(scene).then_some(false))
        };
        self.member.is_done =
            self.trace.history.has_exited || (!left.is_empty() && !self.is_terminal());
        self.set_life(runs, scene);
        let since = self.trace.blind.take().map_or(scene.now, |(since, _)| since);
        let terminal = self.trace.terminal.as_ref().filter(|_| self.sessions.is_empty());
        let blind_spot = terminal.and_then(|terminal| means::blind_spot(terminal, scene));
        self.trace.blind = blind_spot.clone().map(|why| (since, why));
        self.member.means = blind_spot
            .map_or_else(|| means::complete(self.member, &self.sessions, scene), Means::None);
    }

    /// Otherwise nothing would count until a start that is dated ahead, and work after such an end
    /// would not be stopped.
    pub fn correct_times(&mut self, now: Timestamp) {
        let (History { started_by, ended_by, .. }, stint) =
            (&mut self.trace.history, &mut self.member.stint);
        stint.from = stint.from.min(started_by.unwrap_or(Timestamp::MAX));
        if is_ahead(stint.from, now) {
            stint.from =
                self.sessions.iter().map(|seen| seen.attached_at).fold(now, Timestamp::min);
            *started_by = Some(stint.from);
        }
        stint.until = stint.until.map(|at| at.min(ended_by.unwrap_or(at)));
        match stint.until {
            Some(at) if is_ahead(at, now) => (stint.until, *ended_by) = (Some(now), Some(now)),
            Some(_) => {}
            None => *ended_by = None,
        }
    }

    /// For one that has no session and no process.
    fn is_known_gone(&self, scene: &Scene) -> bool {
        let is_unsure_of_pid =
            self.facts.session.as_ref().is_some_and(|it| it.parse::<i32>().is_ok());
        match &self.job {
            // One that the engine still lists can be woken, though it has no process now.
            Some(job) if self.engine() == "claude-code" => {
                self.trace.witnessed || is_on_file(job, scene) == Some(false)
            }
            _ if !self.is_agent() || is_unsure_of_pid => false,
            _ => {
                let mut conversations = self.member.stint.conversations.iter();
                conversations.any(|id| is_on_file(&id.0, scene) == Some(true))
                    // A paused virtual machine seems to have booted later than it did.
|| (!self.trace.witnessed && process::booted_at(scene.now).is_some_and(|boot| self.member.stint.from + SLACK < boot))
            }
        }
    }

    fn set_life(&mut self, runs: Runs, scene: &Scene) {
        let Case { member, trace, job, .. } = self;
        trace.witnessed |= runs == Some(true);
        trace.gone_at.take_if(|_| runs != Some(false));
        member.life = match runs {
            Some(true) => Life::Alive,
            Some(false) => {
                let grace = if job.is_some() { RESPAWN } else { GRACE };
                let grace = if scene.is_last { Span::ZERO } else { grace };
                let at = *trace.gone_at.get_or_insert(scene.now) + grace;
                Life::Gone { at, witnessed: trace.witnessed }
            }
            None => Life::Unknown,
        };
        if member.life == Life::Alive {
            member.stint.until = None;
        }
    }

    pub fn lasting_blind_spot(&self, scene: &Scene) -> Option<&str> {
        let (since, why) = self.trace.blind.as_ref().filter(|_| self.is_running)?;
        (scene.now > *since + TIED_WITHIN).then_some(why)
    }

    /// The transcripts that no session stands for, which the meter would find late.
    pub fn unwatched(&mut self) -> impl Iterator<Item = PathBuf> {
        let was_settled = std::mem::replace(&mut self.trace.settled, !self.is_running);
        let seatings = self.seatings.iter().filter(move |_| !was_settled);
        seatings.filter(|_| self.sessions.is_empty()).filter_map(|seat| seat.transcript.clone())
    }
}

/// Whether a watched account has that conversation or job. `None` if none can be looked at.
fn is_on_file(id: &str, scene: &Scene) -> Option<bool> {
    let accounts = Some((scene.accounts)()).filter(|all| scene.is_whole && !all.is_empty())?;
    Some(accounts.iter().any(|(engine, dir)| engine::named(*engine).has_on_file(dir, id)))
}
