//! Notices that the machine has slept or its clock has jumped: the wall clock has then moved by a
//! different amount than the monotonic one, which stands still during a suspend.

use std::time::Instant;

use jiff::Timestamp;

const TOLERANCE_SECS: f64 = 10.0;

#[derive(Default)]
pub struct Detector {
    last: Option<(Timestamp, Instant)>,
    woke_at: Option<Timestamp>,
}

impl Detector {
    pub fn woke_at(&mut self) -> Option<Timestamp> {
        self.at(Timestamp::now(), Instant::now())
    }

    fn at(&mut self, wall: Timestamp, monotonic: Instant) -> Option<Timestamp> {
        if let Some((last_wall, last_monotonic)) = self.last.replace((wall, monotonic)) {
            let drift = wall.duration_since(last_wall).as_secs_f64()
                - (monotonic - last_monotonic).as_secs_f64();
            if drift.abs() > TOLERANCE_SECS {
                self.woke_at = Some(wall);
            }
        }
        self.woke_at
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::Span;

    #[test]
    fn a_gap_in_only_the_wall_clock_is_a_sleep() {
        let (wall, monotonic) = (Timestamp::UNIX_EPOCH, Instant::now());
        let mut detector = Detector::default();
        assert_eq!(detector.at(wall, monotonic), None);
        let later = monotonic + Duration::from_secs(3600);
        assert_eq!(detector.at(wall + Span::hours(1), later), None);
        assert_eq!(detector.at(wall + Span::hours(8), later), Some(wall + Span::hours(8)));
    }
}
