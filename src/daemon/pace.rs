//! Keeps the passes that file events bring on within a share of one core. A burst is served at
//! once, and only a flood has to wait.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

/// File events come in bursts.
pub const GATHER: Duration = Duration::from_millis(25);
/// Each moment of a pass is paid for with this many of rest: if it found nothing to log, and if it did.
const REST: [u32; 2] = [50, 8];
/// How much rest can be owed before any has to be taken.
const CREDIT: Duration = Duration::from_secs(30);

pub struct Pace {
    paid_at: Instant,
    /// The thread's CPU time when a file event began the present pass.
    began: Option<Duration>,
}

impl Pace {
    pub fn new() -> Pace {
        Pace { paid_at: Instant::now(), began: None }
    }

    /// How long a file event has to wait now.
    pub fn delay(&self) -> Duration {
        self.paid_at.saturating_duration_since(Instant::now() + CREDIT).max(GATHER)
    }

    pub fn begin(&mut self, is_stirred: bool) {
        self.began = is_stirred.then(cpu_time).flatten();
    }

    pub fn end(&mut self, was_eventful: bool) {
        if let Some((began, ended)) = self.began.take().zip(cpu_time()) {
            self.paid_at = self.paid_at.max(Instant::now())
                + ended.saturating_sub(began) * REST[usize::from(was_eventful)];
        }
    }
}

pub fn cpu_time() -> Option<Duration> {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).ok().map(Duration::from)
}
