//! Says how much of a pass each cause has to bring on. In a small fleet every pass is whole, and most
//! scans are short only while every session is idle. In a crowd, a pass reads only what has been touched,
//! and none is made for lines that only show a turn getting on.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Daemon;
use crate::model::{Session, State};

/// From this many sessions on, the dead ones too, they are a crowd.
const CROWD: usize = 32;
/// Passes in a row that must have changed nothing in a small fleet.
const SETTLED: u32 = 3;
/// One scan in this many is then a whole pass; and in a crowd.
const ROTA: [u32; 2] = [5, 10];
/// Where a whole pass is dear, each moment of it is paid for with this many of rest.
const REST: u32 = 500;
const LONGEST_REST: Duration = Duration::from_secs(60);
/// In a crowd, the commands of a script share a whole pass for this long. No agent starts and runs one sooner.
const FRESH_FOR: Duration = Duration::from_millis(500);

pub struct Calm {
    passes: u32,
    scanned_at: Instant,
    /// When the last whole pass ended, and its processor time.
    whole: (Instant, Duration),
}

impl Calm {
    pub fn new() -> Calm {
        Calm { passes: 0, scanned_at: Instant::now(), whole: (Instant::now(), Duration::ZERO) }
    }

    pub fn after_pass(&mut self, is_unchanged: bool) {
        self.passes = if is_unchanged { self.passes.saturating_add(1) } else { 0 };
    }

    pub fn after_whole_pass(&mut self, cost: Duration) {
        (self.scanned_at, self.whole) = (Instant::now(), (Instant::now(), cost));
    }

    /// The time until the next scan.
    pub fn until_scan(&self, interval: Duration) -> Duration {
        interval.saturating_sub(self.scanned_at.elapsed())
    }
}

impl Daemon {
    fn is_crowd(&self) -> bool {
        self.memory().sessions.len() >= CROWD && self.waking.watch.is_whole()
    }

    /// Before a pass. `is_asked` says that it is for a command, whose session may have only just started.
    pub(super) fn choose_sessions(&mut self, is_asked: bool) {
        let is_crowd = self.is_crowd();
        if is_crowd && self.waking.calm.until_scan(self.scan_every()).is_zero() {
            self.scan();
        }
        let is_owed =
            is_asked && (self.waking.calm.whole.0.elapsed() >= FRESH_FOR || self.has_news());
        let observer = &mut self.runner.observer;
        observer.is_whole_due |= is_owed || !is_crowd;
        observer.note(self.waking.watch.take_changes());
        observer.attend_to(self.runner.core.at_hand().map(|it| it.seen.process));
    }

    pub(super) fn scan_every(&self) -> Duration {
        let interval = self.runner.policy.settings.scan.interval.0.std();
        interval.min(self.supervisor.feed_every.unwrap_or(Duration::MAX))
    }

    /// Looks for what makes no file event, and says when a whole pass is due.
    fn scan(&mut self) {
        let (is_crowd, Calm { whole: (at, cost), .. }) = (self.is_crowd(), &self.waking.calm);
        let rest = self.scan_every() * ROTA[usize::from(is_crowd)];
        let is_due =
            at.elapsed() >= rest.max((*cost * REST).min(LONGEST_REST) * u32::from(is_crowd));
        self.runner.observer.is_whole_due |=
            is_due || self.waking.watch.has_arrival() || !self.has_claim();
        self.runner.observer.scan(&self.runner.policy, self.runner.core.memory());
        self.waking.calm.scanned_at = Instant::now();
    }

    /// Makes the short scan, if one will do. Returns whether it has found all as it was.
    pub(super) fn is_still_calm(&mut self) -> bool {
        let (memory, is_crowd) = (self.memory(), self.is_crowd());
        let live = || memory.sessions.awake().filter(|it| it.is_live());
        // A reply that one session gets can bring another's retry forward.
        let is_reply_awaited = live().any(|it| it.incident.is_some());
        let would_tell = |it: &Session| match it.seen.activity.state() {
            State::Idle => true,
            State::Error | State::Limited | State::Asking => is_crowd,
            State::Working => is_crowd && it.stop.is_none() && !is_reply_awaited,
            _ => false,
        };
        let may_be_short = (is_crowd || self.waking.calm.passes >= SETTLED)
            && self.waking.watch.is_whole()
            && self.runner.record_error.is_none()
            && self.runner.policy.settings.queues.is_empty()
            && memory.mailbox.is_empty()
            && live().all(would_tell)
            && self.runner.observer.is_at_rest();
        may_be_short && {
            self.scan();
            !self.skim()
        }
    }

    /// Whether the file events that have come are worth a pass.
    pub(super) fn are_events_news(&mut self) -> bool {
        !self.is_crowd() || self.skim()
    }

    fn skim(&mut self) -> bool {
        let (core, observer) = (&self.runner.core, &mut self.runner.observer);
        let awaited =
            LazyCell::new(|| HashSet::<_>::from_iter(core.awaited().map(|it| it.seen.process)));
        observer.note(self.waking.watch.take_changes());
        observer.skim(&self.runner.policy, |process| awaited.contains(&process))
    }

    /// Whether a whole pass is owed to a change that has made no file event.
    pub(super) fn has_news(&mut self) -> bool {
        let has_news =
            self.waking.watch.has_arrival() || self.runner.observer.has_news(&self.runner.policy);
        self.runner.observer.is_whole_due |= has_news;
        has_news
    }
}
