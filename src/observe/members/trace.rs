//! Finds the process or the pane that a member's record names, and makes sure that it is the same
//! one. A pid and a pane id are both given out again.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::engine;
use crate::host::process::{self, Facts as Process};
use crate::host::tmux::Listed;
use crate::model::{EndState, Life, Means, Member, PaneRef, ProcessId, SessionId, Sighting, Span};
use crate::observe::meter::Accounts;
use crate::openfleet::{Facts, Seats, herd};

/// A start line's time is cut to its second, and a process's is worked out from the uptime.
const SLACK: Span = Span::secs(2);
/// A process that is older than this at its member's start has to name that member.
const OLDEST: Span = Span::hours(1);
/// The same for a pane that is known only by a number, which every tmux server has.
const OLDEST_NUMBERED: Span = Span::mins(1);
/// Its spawner, or its own hook, may be about to write how it ended.
const GRACE: Span = Span::secs(2);
/// The engine starts a killed background job again within this time.
const RESPAWN: Span = Span::secs(25);

pub struct Scene<'a> {
    pub now: Timestamp,
    pub sightings: &'a [Sighting],
    pub panes: &'a [(&'a PathBuf, &'a Listed)],
    pub accounts: &'a dyn Fn() -> Accounts,
    /// Nothing was out of sight, so what was not found is not there.
    pub is_whole: bool,
    /// It looks once, so there is no later look to wait for.
    pub is_last: bool,
}

/// What has been learnt about one member.
#[derive(Default)]
pub struct Trace {
    conversations: Vec<SessionId>,
    /// Once found, it is followed by its start time.
    process: Option<ProcessId>,
    pane: Option<(PaneRef, ProcessId)>,
    witnessed: bool,
    gone_at: Option<Timestamp>,
    /// Its last spend has been pointed out to the meter.
    settled: bool,
    pub unwatched: Vec<PathBuf>,
}

/// `None` if that cannot be told.
type Runs = Option<bool>;

fn runs(id: ProcessId) -> Runs {
    process::same(id).ok().map(|facts| facts.is_some())
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.chars().all(|c| c.is_ascii_hexdigit() || (c == '-' && length > 8))
}

/// Whether the process, or one just under it, was started as this member.
fn names(pid: i32, member: &str) -> bool {
    let mut pids = [pid].into_iter().chain(process::recent_children(pid));
    pids.any(|pid| process::environment(pid).get("OPENFLEET_MEMBER").is_some_and(|id| id == member))
}

/// Whether this is the process that had its pid when the member started.
fn is_its(process: &Process, member: &Member, oldest: Span) -> Runs {
    let (born, started) = (process.started_at, member.stint.from);
    if (started - oldest..=started + SLACK).contains(&born)
        || names(process.id.pid, &member.place.member)
    {
        Some(true)
    } else {
        (born > started).then_some(false)
    }
}

impl Trace {
    pub fn follow<'a>(
        &mut self,
        member: &mut Member,
        facts: &Facts,
        seats: &Seats,
        herd: impl Fn() -> Option<&'a [herd::Row]>,
        scene: &Scene,
    ) {
        let seatings = seats.of(&member.place.fleet, &member.place.member);
        // A conversation that is resumed after its member ended becomes `<id>.2`.
        let own = member.place.member.split('.').next().unwrap_or_default().to_owned();
        let handles: Vec<&String> = [&own].into_iter().chain(&facts.session).collect();
        let named = handles.iter().filter(|id| is_hex(id, 36)).map(|&id| SessionId(id.clone()));
        member.stint.conversations = (seatings.iter().map(|seat| seat.conversation.clone()))
            .chain(named)
            .chain(self.conversations.iter().cloned())
            .collect();

        let seated: Vec<ProcessId> = seatings.iter().filter_map(|seat| seat.process).collect();
        let is_running = match member.end {
            None => true,
            Some(EndState::Lost) => seated.iter().any(|&id| runs(id) == Some(true)),
            Some(_) => false,
        };
        if is_running {
            let job = handles.into_iter().find(|id| is_hex(id, 8));
            let by_engine = self.ask_engine(member, facts, job, seats, herd, scene);
            let verdicts: Vec<Runs> = seated.iter().map(|&id| runs(id)).collect();
            let alive = seated.iter().zip(&verdicts).find(|(_, runs)| **runs == Some(true));
            member.process =
                alive.map(|(&id, _)| id).or(member.process.filter(|_| seated.is_empty()));
            let is_sure = !verdicts.contains(&None);
            let runs = if seated.is_empty() {
                by_engine
            } else {
                (alive.is_some() || is_sure).then_some(alive.is_some())
            };
            self.conclude(member, runs, if job.is_some() { RESPAWN } else { GRACE }, scene);
        }
        let sighted = scene.sightings.iter().find(|seen| Some(seen.process) == member.process);
        if let Some(id) = sighted.and_then(|seen| seen.id.as_ref())
            && !seats.has(id)
            && member.stint.conversations.insert(id.clone())
        {
            self.conversations.push(id.clone());
        }
        if sighted.is_none() && !self.settled {
            self.unwatched = seatings.iter().filter_map(|seat| seat.transcript.clone()).collect();
        }
        self.settled = !is_running;
    }

    fn conclude(&mut self, member: &mut Member, runs: Runs, grace: Span, scene: &Scene) {
        self.witnessed |= runs == Some(true);
        self.gone_at.take_if(|_| runs != Some(false));
        member.life = match runs {
            Some(true) => Life::Alive,
            Some(false) => {
                let grace = if scene.is_last { Span::ZERO } else { grace };
                let at = *self.gone_at.get_or_insert(scene.now) + grace;
                Life::Gone { at, witnessed: self.witnessed }
            }
            None => Life::Unknown,
        };
        if member.life == Life::Alive {
            member.stint.until = None;
        }
        if let (Means::None(_), Some(process)) = (&member.means, member.process) {
            member.means = Means::Signal(process);
        }
    }

    /// Fills in the member's means and its process.
    fn ask_engine<'a>(
        &mut self,
        member: &mut Member,
        facts: &Facts,
        job: Option<&String>,
        seats: &Seats,
        herd: impl Fn() -> Option<&'a [herd::Row]>,
        scene: &Scene,
    ) -> Runs {
        let handle = facts.session.clone().unwrap_or(member.place.member.clone());
        let command =
            |words: &[&str]| Means::Command(words.iter().map(|&word| word.into()).collect());
        let is_its_own = |seen: &&Sighting| {
            let is_named = |id: &SessionId| {
                let is_job = !seats.has(id) && job.is_some_and(|job| id.0.starts_with(job));
                is_job || member.stint.conversations.contains(id)
            };
            seen.activity.is_live() && seen.id.as_ref().is_some_and(is_named)
        };
        member.process = scene.sightings.iter().find(is_its_own).map(|seen| seen.process);
        let sighted = member.process.map(|_| true);
        match (facts.engine.as_deref().unwrap_or_default(), job) {
            ("tmux", _) => self.find_pane(member, &handle, scene),
            (engine, _) if engine.starts_with("moshcode/") => {
                member.means = match handle.starts_with('-') {
                    true => Means::None(format!("{handle:?} is no name of a pane")),
                    false => command(&["moshcode", "herd", "kill", &handle]),
                };
                sighted.or_else(|| {
                    Some(herd()?.iter().any(|row| row.is_of(&member.place.member, facts)))
                })
            }
            ("claude-code", Some(job)) => {
                member.means = command(&["claude", "stop", job]);
                // One that the engine still lists can be woken, though it has no process now.
                sighted.or_else(|| (self.witnessed || !is_on_file(job, scene)?).then_some(false))
            }
            ("claude-code" | "claude-p", _) => {
                member.means = Means::None("no running session has its id".into());
                let conversations = &member.stint.conversations;
                let is_known =
                    || conversations.iter().any(|id| is_on_file(&id.0, scene) == Some(true));
                match (sighted, handle.parse()) {
                    (Some(_), _) => sighted,
                    (None, Ok(pid @ 2..)) => self.find_process(member, pid),
                    (None, _) => (is_known() || has_rebooted(member, scene)).then_some(false),
                }
            }
            (other, _) => {
                member.means = Means::None(format!("its engine, {other:?}, is not known"));
                sighted
            }
        }
    }

    fn find_process(&mut self, member: &mut Member, pid: i32) -> Runs {
        if self.process.is_none() {
            let Some(found) = process::facts(pid).ok()? else { return Some(false) };
            member.means =
                Means::None(format!("pid {pid} is far older than it, and may be another program"));
            if !is_its(&found, member, OLDEST)? {
                return Some(false);
            }
            self.process = Some(found.id);
        }
        member.process = self.process;
        runs(self.process?)
    }

    fn find_pane(&mut self, member: &mut Member, target: &str, scene: &Scene) -> Runs {
        if self.pane.is_none() {
            let is_numbered = !target.contains(char::is_alphabetic);
            let mut found = Vec::new();
            for (socket, pane) in scene.panes.iter().filter(|(_, pane)| pane.is_at(target)) {
                let Some(first) = process::facts(pane.pid).ok()? else { continue };
                let is_herd = socket.ends_with("moshcode");
                let oldest = if is_numbered && !is_herd { OLDEST_NUMBERED } else { OLDEST };
                let verdict = is_its(&first, member, oldest);
                let rank = (verdict, names(pane.pid, &member.place.member), is_herd);
                let pane = PaneRef { socket: socket.to_path_buf(), id: pane.id };
                found.extend((verdict != Some(false)).then_some((rank, pane, first.id)));
            }
            found.sort_by_key(|(rank, ..)| std::cmp::Reverse(*rank));
            // A window that is linked into two sessions is listed twice.
            found.dedup();
            member.means = Means::None(format!("no one pane is known for certain to be {target}"));
            match &found[..] {
                [] => return scene.is_whole.then_some(false),
                [(best, ..), (next, ..), ..] if best == next => return None,
                [((verdict, ..), pane, first), ..] => {
                    self.pane = verdict.map(|_| (pane.clone(), *first))
                }
            }
        }
        let (pane, first) = self.pane.clone()?;
        let inside = scene.sightings.iter().find(|seen| seen.pane.as_ref() == Some(&pane));
        member.process = member.process.or(inside.map(|seen| seen.process));
        member.means = Means::Pane(pane, first);
        runs(first)
    }
}

/// Whether a watched account has that conversation or job. `None` if none can be looked at.
fn is_on_file(id: &str, scene: &Scene) -> Option<bool> {
    let accounts = Some((scene.accounts)()).filter(|all| scene.is_whole && !all.is_empty())?;
    Some(accounts.iter().any(|(engine, dir)| engine::named(*engine).has_on_file(dir, id)))
}

fn has_rebooted(member: &Member, scene: &Scene) -> bool {
    process::booted_at(scene.now).is_some_and(|boot| member.stint.from + SLACK < boot)
}
