//! Finds out which processes are gone, and how each went.

use jiff::Timestamp;

use super::interpreter::Interpreter;
use super::session::{Exit, Session};
use crate::engine::Reading;
use crate::host::process::{self, Facts};
use crate::model::{Loss, ProcessId, Span};

/// A dying server hangs up its panes first, so their processes can be gone this long before it is.
pub const SERVER_LINGERS: Span = Span::secs(2);
/// A process that runs for this long after its terminal was closed does not go because of that.
const HANGS_UP_WITHIN: Span = Span::secs(10);
/// Probes in a row that must find no process before it counts as lost.
const PROBES: u8 = 3;
/// Beyond this many, a pass examines only one process in `ROTA`, and asks of the others whether
/// they exist. Whatever sends a key or a signal examines its process itself.
const EXAMINED: usize = 24;
const ROTA: usize = 8;

pub fn is_gone(process: Option<ProcessId>) -> bool {
    process.is_some_and(|it| matches!(process::same(it), Ok(None)))
}

/// Its pane, its window or its terminal has been closed, by a person or by a server on its way out.
pub fn is_hung_up(pid: Option<i32>) -> bool {
    pid.is_some_and(|pid| matches!(process::has_terminal(pid), Ok(false)))
}

pub fn probe<I: Interpreter>(mut all: Vec<&mut Session<I>>, now: Timestamp, reading: &mut Reading) {
    // The longest unexamined go first.
    all.sort_by_key(|session| session.live.probed_at);
    let in_full = EXAMINED.max(all.len() / ROTA);
    for (index, session) in all.into_iter().enumerate() {
        let can_wait = index >= in_full && session.live.facts.is_some();
        if can_wait && I::is_vouched_for(session) && process::exists(session.process.pid) {
            continue;
        }
        session.live.probed_at = Some(now);
        match process::same(session.process) {
            Ok(Some(facts)) => session.note_alive(facts, now),
            Ok(None) => session.note_gone(now, reading),
            Err(error) => {
                session.live.doubt = Some(format!("its process cannot be examined: {error}"));
            }
        }
    }
}

impl<I: Interpreter> Session<I> {
    /// For a pass that leaves it to another to find out how it went.
    pub fn is_still_there(&mut self, now: Timestamp) -> bool {
        process::same(self.process)
            .ok()
            .flatten()
            .map(|facts| self.note_alive(facts, now))
            .is_some()
    }

    fn note_alive(&mut self, facts: Facts, now: Timestamp) {
        self.boot.confirm();
        if self.shell.is_some_and(|shell| !process::exists(shell.pid))
            && now > *self.live.orphaned_at.get_or_insert(now) + HANGS_UP_WITHIN
        {
            self.shell = None;
        }
        self.live.missed = None;
        (self.live.leader, self.live.facts) = (Some(facts.leader), Some(facts));
    }

    fn note_gone(&mut self, now: Timestamp, reading: &mut Reading) {
        let first = || (0, now + I::clues(self).map_or(Span::ZERO, |it| it.settle_in));
        let (before, settled_at) = self.live.missed.unwrap_or_else(first);
        let probes = before.saturating_add(1);
        (self.live.facts, self.live.missed) = (None, Some((probes, settled_at)));
        let exit = self.judge(now);
        let is_early = now < settled_at && exit != Exit::Lost(Loss::Server);
        let is_unconfirmed = exit != Exit::Ended && probes < PROBES;
        // The next run of a loop may be there already.
        if self.one_shot || !(is_early || is_unconfirmed) {
            self.live.exit = Some(exit);
        } else {
            self.live.doubt = Some("its process was not found".into());
            reading.expectant |= is_early;
            reading.behind |= !is_early;
        }
    }

    /// A one-shot run is judged again once the end of its transcript has been read.
    pub fn judge(&self, now: Timestamp) -> Exit {
        match I::clues(self) {
            Some(_) if self.boot.is_over(self.attached_at, now) => Exit::Lost(Loss::Reboot),
            Some(it) if it.needed_server && is_gone(self.server) => Exit::Lost(Loss::Server),
            Some(it) if it.was_killed => Exit::Lost(Loss::Killed),
            _ => Exit::Ended,
        }
    }
}
