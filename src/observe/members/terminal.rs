//! Finds the terminal that a `tmux` or a moshcode member runs in, and makes sure that it is the same
//! one. A pid, a pane's number and a pane's name are all given out again.

use super::Machine;
use crate::host::process::{self, Facts};
use crate::model::{Member, PaneRef, ProcessId, Span, StopMethod};
use crate::observe::servers::Pane;
use crate::openfleet::herd;

/// A start line's time is cut to its second, and a process's is worked out from the uptime.
pub const SLACK: Span = Span::secs(2);
/// A process that is older than this at its member's start has to name that member.
pub const OLDEST: Span = Span::hours(1);
/// The same for a pane that is known only by a number, which every tmux server has.
const OLDEST_NUMBERED: Span = Span::mins(1);

#[derive(Clone, PartialEq)]
pub struct Terminal {
    /// Unset where moshcode has no tmux.
    pane: Option<PaneRef>,
    /// It leads every process in the terminal. An agent's tools have leaders of their own.
    pub first: ProcessId,
}

pub enum Search {
    Found(Terminal),
    Absent,
    Unsure,
}

impl Terminal {
    pub fn stop_method(&self) -> StopMethod {
        let Terminal { pane, first } = self.clone();
        pane.map_or(StopMethod::Signal(first), |pane| StopMethod::Pane(pane, first))
    }

    /// Whether a process in it passes this test of its pid and its command.
    pub fn runs(&self, test: impl Fn(i32, &[String]) -> bool) -> bool {
        let mut queue = vec![self.first.pid];
        while let Some(pid) = queue.pop() {
            if process::facts(pid).ok().flatten().is_some_and(|it| it.leader == self.first.pid) {
                if test(pid, &process::command(pid)) {
                    return true;
                }
                queue.extend(process::recent_children(pid));
            }
        }
        false
    }
}

/// Whether the process, or one just under it, was started with this variable at this value.
fn has(pid: i32, variable: &str, value: &str) -> bool {
    let mut pids = [pid].into_iter().chain(process::recent_children(pid));
    pids.any(|pid| process::environment(pid).get(variable).is_some_and(|set| set == value))
}

fn names(pid: i32, member: &Member) -> bool {
    has(pid, "OPENFLEET_MEMBER", &member.place.member)
}

/// Whether this is the process that had its pid when the member started. `None` if that cannot be told.
pub fn is_its(process: &Facts, member: &Member, oldest: Span) -> Option<bool> {
    let (born, started) = (process.started_at, member.period.from);
    if (started - oldest..=started + SLACK).contains(&born) || names(process.id.pid, member) {
        Some(true)
    } else {
        (born > started).then_some(false)
    }
}

fn is_herd(pane: &Pane) -> bool {
    pane.socket.ends_with("moshcode")
}

pub fn at_target(member: &Member, target: &str, machine: &Machine) -> Search {
    let age = if target.contains(char::is_alphabetic) { OLDEST } else { OLDEST_NUMBERED };
    best_pane(member, age, machine, &|pane| pane.listed.is_at(target))
}

/// moshcode moves its panes between tmux sessions and the agents change their titles, so only the
/// environment keeps a pane's name.
pub fn in_herd(member: &Member, name: &str, row: Option<&herd::Row>, machine: &Machine) -> Search {
    let is_named = |pid| has(pid, herd::NAME, name);
    let under_script = row.and_then(|row| row.pid).into_iter().flat_map(process::recent_children);
    let first =
        under_script.filter(|&pid| is_named(pid)).find_map(|pid| process::facts(pid).ok()?);
    match first.filter(|first| is_its(first, member, OLDEST) == Some(true)) {
        Some(first) => Search::Found(Terminal { pane: None, first: first.id }),
        None => best_pane(member, OLDEST, machine, &|pane| {
            (is_herd(pane) || pane.listed.is_at(name)) && is_named(pane.listed.pid)
        }),
    }
}

type Fits<'a> = dyn Fn(&Pane) -> bool + 'a;

/// A pane outside the herd that is over `age` older than its member has to name that.
fn best_pane(member: &Member, age: Span, machine: &Machine, fits: &Fits) -> Search {
    let mut found = Vec::new();
    for pane in machine.panes.iter().filter(|pane| fits(pane)) {
        let Ok(first) = process::facts(pane.listed.pid) else { return Search::Unsure };
        let Some(first) = first else { continue };
        let verdict = is_its(&first, member, if is_herd(pane) { OLDEST } else { age });
        let rank = (verdict, names(pane.listed.pid, member), is_herd(pane));
        let terminal = Terminal { pane: Some(pane.reference()), first: first.id };
        found.extend((verdict != Some(false)).then_some((rank, terminal)));
    }
    found.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    // A window that is linked into two sessions is listed twice.
    found.dedup();
    match &found[..] {
        [] if machine.is_whole => Search::Absent,
        [(best, _), (next, _), ..] if best == next => Search::Unsure,
        [((Some(true), ..), terminal), ..] => Search::Found(terminal.clone()),
        _ => Search::Unsure,
    }
}
