//! What the daemon tells systemd. With no manager listening, all of it comes to nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use itertools::Itertools;
use sd_notify::NotifyState::{Ready, Status, Stopping, Watchdog};

use crate::model::{Memory, State, text};

pub struct Supervisor {
    /// A third of the watchdog's time, if one is set.
    pub feed_every: Option<Duration>,
    status: String,
    told_at: Option<Instant>,
}

impl Supervisor {
    pub fn new() -> Supervisor {
        Supervisor {
            feed_every: sd_notify::watchdog_enabled().map(|limit| limit / 3),
            status: String::new(),
            told_at: None,
        }
    }

    /// Only a turn or a scan feeds the watchdog, so a loop that hangs anywhere is replaced.
    pub fn turned(&mut self, memory: &Memory) {
        let status = summary(memory);
        if std::mem::replace(&mut self.status, status) != self.status {
            self.told_at = None;
        }
        self.scanned();
    }

    pub fn scanned(&mut self) {
        let is_stale = |at: Instant| self.feed_every.is_some_and(|every| at.elapsed() >= every / 2);
        if self.told_at.is_none_or(is_stale) {
            let _ = sd_notify::notify(&[Ready, Watchdog, Status(&self.status)]);
            self.told_at = Some(Instant::now());
        }
    }

    pub fn stopping(&self) {
        let _ = sd_notify::notify(&[Stopping]);
    }
}

fn summary(memory: &Memory) -> String {
    let mut states: BTreeMap<State, usize> = BTreeMap::new();
    memory.live().for_each(|session| *states.entry(session.state).or_default() += 1);
    let sessions = text::counted(states.values().sum::<usize>(), "session", "sessions");
    let mut line = format!("Watching {sessions}");
    if !states.is_empty() {
        let counts = states.iter().map(|(state, count)| format!("{count} {state}")).join(", ");
        line += &format!(" ({counts})");
    }
    let needs = memory.pressing_needs();
    let needs = (needs > 0).then(|| text::counted(needs, "need", "needs"));
    let paused = memory.pause.map(|_| "paused".to_owned());
    let rest = needs.into_iter().chain(paused).chain(memory.problems().next());
    text::one_line(&rest.fold(line, |line, part| format!("{line}; {part}")))
}
