//! Tells when a file whose lines are worth no pass grows as fast as only a tight loop makes it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Writes to one file since the last pass. A call and its result are two or three.
const WRITES: u32 = 5;
/// Between two passes that bursts bring on.
const REST: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Bursts {
    writes: HashMap<PathBuf, u32>,
    told_at: Option<Instant>,
}

impl Bursts {
    pub fn after_pass(&mut self) {
        self.writes.clear();
    }

    /// Takes one write, and returns whether it is worth a pass.
    pub fn note(&mut self, path: &Path, now: Instant) -> bool {
        let writes = self.writes.entry(path.into()).or_default();
        *writes += 1;
        let is_due = *writes >= WRITES && self.told_at.is_none_or(|at| now >= at + REST);
        if is_due {
            self.told_at = Some(now);
        }
        is_due
    }
}

#[test]
fn only_a_burst_in_one_file_is_worth_a_pass() {
    let (mut bursts, now) = (Bursts::default(), Instant::now());
    for _ in 0..3 {
        assert!(!["a", "b"].repeat(4).iter().any(|file| bursts.note(file.as_ref(), now)));
        bursts.after_pass();
    }
    assert_eq!((0..50).filter(|_| bursts.note("a".as_ref(), now)).count(), 1);
    assert!(bursts.note("a".as_ref(), now + REST));
}
