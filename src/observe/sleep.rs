//! Notices that the machine has slept or its clock has jumped: the wall clock has then moved by a
//! different amount than the monotonic one, which stands still during a suspend. A paused virtual
//! machine shows only as a scan that is long overdue.

use std::time::Instant;

use jiff::Timestamp;

use crate::model::Span;

const TOLERANCE_SECS: f64 = 10.0;

#[derive(Default)]
pub struct Detector {
    last: Option<(Timestamp, Instant)>,
    pub woke_at: Option<Timestamp>,
    /// The last look before that.
    pub slept_at: Option<Timestamp>,
    is_set_back: bool,
}

impl Detector {
    /// Returns when the machine last woke.
    pub fn look(&mut self, interval: Span) -> Option<Timestamp> {
        self.at(crate::host::now(), Instant::now(), interval)
    }

    /// Whether the clock has been set back since this was last asked.
    pub fn take_set_back(&mut self, interval: Span) -> bool {
        self.look(interval);
        std::mem::take(&mut self.is_set_back)
    }

    fn at(&mut self, wall: Timestamp, monotonic: Instant, interval: Span) -> Option<Timestamp> {
        if let Some((last_wall, last_monotonic)) = self.last.replace((wall, monotonic)) {
            let gap = (monotonic - last_monotonic).as_secs_f64();
            let drift = wall.duration_since(last_wall).as_secs_f64() - gap;
            self.is_set_back |= drift < -TOLERANCE_SECS;
            if drift.abs().max(gap - interval.std().as_secs_f64()) > TOLERANCE_SECS {
                (self.slept_at, self.woke_at) = (Some(last_wall), Some(wall));
            }
        }
        self.woke_at
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn notices_a_suspend_a_pause_and_a_clock_set_either_way() {
        let (wall, monotonic) = (Timestamp::UNIX_EPOCH, Instant::now());
        for (wall_secs, monotonic_secs, woke) in
            [(3, 3, false), (8, 8, false), (3600, 3, true), (-3600, 3, true), (600, 600, true)]
        {
            let mut detector = Detector::default();
            assert_eq!(detector.at(wall, monotonic, Span::secs(3)), None);
            let later = Timestamp::from_second(wall_secs).unwrap();
            let found =
                detector.at(later, monotonic + Duration::from_secs(monotonic_secs), Span::secs(3));
            assert_eq!(found, woke.then_some(later), "{wall_secs} {monotonic_secs}");
            assert_eq!(detector.is_set_back, wall_secs < 0);
        }
    }
}
