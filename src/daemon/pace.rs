//! Keeps the passes that file events bring on within a share of one core. A burst is served at
//! once, and only a flood has to wait.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

/// File events come in bursts.
const GATHER: Duration = Duration::from_millis(25);
/// While they go on being no news, they are taken in batches this far apart.
const BETWEEN_SKIMS: Duration = Duration::from_millis(80);
/// Each moment of a pass is paid for with this many of rest: if it found nothing to log, and if it did.
const REST: [u32; 2] = [50, 8];
/// How much rest can be owed before any has to be taken.
const CREDIT: Duration = Duration::from_secs(30);

pub struct Pace {
    paid_at: Instant,
    /// When file events were last found to be no news.
    skimmed_at: Option<Instant>,
    /// Set while file events are the cause of the present work.
    is_stirred: bool,
    /// The thread's CPU time when that began.
    began: Duration,
}

impl Pace {
    pub fn new() -> Pace {
        Pace { paid_at: Instant::now(), skimmed_at: None, is_stirred: false, began: cpu_time() }
    }

    /// When a file event that comes now is to be looked at, and whether that is put off by a flood.
    pub fn turn(&self) -> (Instant, bool) {
        let now = Instant::now();
        let soon = (now + GATHER).max(self.skimmed_at.map_or(now, |at| at + BETWEEN_SKIMS));
        let paid = now + self.paid_at.saturating_duration_since(now + CREDIT);
        (soon.max(paid), paid > soon)
    }

    pub fn begin(&mut self, is_stirred: bool) {
        (self.is_stirred, self.began) = (is_stirred, cpu_time());
    }

    /// Returns the processor time since the beginning.
    pub fn end(&mut self, was_eventful: bool) -> Duration {
        let cost = cpu_time().saturating_sub(self.began);
        if std::mem::take(&mut self.is_stirred) {
            self.paid_at =
                self.paid_at.max(Instant::now()) + cost * REST[usize::from(was_eventful)];
        }
        cost
    }

    pub fn end_skim(&mut self) {
        self.end(false);
        self.skimmed_at = Some(Instant::now());
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from).unwrap_or_default()
}
