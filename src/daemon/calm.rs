//! While every session rests and nothing has changed, most scans ask only whether each process is
//! still there. So do most scans of a fleet so large that a whole pass is dear, as long as what
//! matters in each session would make a file event. Any such event, command or timer still brings a
//! whole pass at once.

use std::collections::HashSet;
use std::time::Duration;

use super::Daemon;
use crate::host::process;
use crate::model::{Session, State};

/// Whole passes in a row that must have changed nothing.
const SETTLED: u32 = 3;
/// One scan in this many is then a whole pass.
const ROTA: u32 = 5;
/// Each moment of a pass that only a scan has brought on is paid for with this many of rest.
const REST: u32 = 500;
/// With fewer sessions, a slow pass says more about the machine than about the fleet.
const CROWD: usize = 64;
const LONGEST_REST: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Calm {
    passes: u32,
    skipped: u32,
    /// The processor time of the last pass.
    pub cost: Duration,
}

impl Calm {
    pub fn after_pass(&mut self, is_unchanged: bool) {
        self.passes = if is_unchanged { self.passes.saturating_add(1) } else { 0 };
        self.skipped = 0;
    }
}

impl Daemon {
    /// Makes the short scan, if one will do. Returns whether it has found all as it was.
    pub(super) fn is_still_calm(&mut self) -> bool {
        self.waking.calm.skipped += 1;
        let (Calm { passes, skipped, cost }, interval) =
            (&self.waking.calm, self.runner.policy.settings.scan.interval.0);
        let is_dear = self.memory().sessions.len() >= CROWD
            && interval.std() * *skipped < (*cost * REST).min(LONGEST_REST);
        let is_settled = *passes >= SETTLED && *skipped < ROTA;
        let routine = HashSet::<_>::from_iter(self.runner.observer.routine.iter().map(|it| it.0));
        let rests = |it: &Session| {
            let would_tell = match it.seen.activity.state() {
                State::Idle => true,
                State::Error | State::Limited | State::Asking => is_dear,
                State::Working => {
                    is_dear && it.stop.is_none() && routine.contains(&it.seen.process)
                }
                _ => false,
            };
            would_tell && process::exists(it.seen.process.pid)
        };
        (is_settled || is_dear)
            && self.waking.watch.is_whole()
            && self.has_claim()
            && self.runner.policy.settings.queues.is_empty()
            && self.memory().mailbox.is_empty()
            && self.memory().live().all(rests)
            && self.runner.observer.is_at_rest(&self.runner.policy)
            && !self.has_news()
    }

    /// Whether a pass is owed to a change that has made no file event.
    pub(super) fn has_news(&self) -> bool {
        self.waking.watch.has_arrival() || self.runner.observer.has_news(&self.runner.policy)
    }
}
