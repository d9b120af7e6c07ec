//! While every session rests and nothing has changed, most scans ask only whether each process is
//! still there. Any file event, command or timer still brings a whole pass at once.

use super::Daemon;
use crate::host::process;
use crate::model::{Session, State};

/// Whole passes in a row that must have changed nothing.
const SETTLED: u32 = 3;
/// One scan in this many is then a whole pass.
const ROTA: u32 = 5;

#[derive(Default)]
pub struct Calm {
    passes: u32,
    skipped: u32,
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
        let rests = |it: &Session| {
            it.seen.activity.state() == State::Idle && process::exists(it.seen.process.pid)
        };
        self.waking.calm.passes >= SETTLED
            && self.waking.calm.skipped < ROTA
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
