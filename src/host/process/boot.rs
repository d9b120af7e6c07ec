//! Tells a restart of the machine from a clock that has moved. In WSL2 and in a paused virtual
//! machine the uptime stands still, so the time of the boot seems to move forward.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::platform::{boot_id, booted_at};

static CURRENT: LazyLock<Option<String>> = LazyLock::new(boot_id);

/// The run of the machine in which a process was seen, if the system names its runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Boot(Option<String>);

impl Boot {
    pub fn current() -> Boot {
        Boot(CURRENT.clone())
    }

    /// For a process that has just been seen running.
    pub fn confirm(&mut self) {
        if self.0.is_none() {
            *self = Boot::current();
        }
    }

    /// With no names to compare, it goes by `during`, some time in that run.
    pub fn is_over(&self, during: Timestamp, now: Timestamp) -> bool {
        match (&self.0, &*CURRENT) {
            (Some(then), Some(current)) => then != current,
            _ => booted_at(now).is_some_and(|boot| during < boot),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Span;

    #[test]
    fn a_clock_that_has_run_ahead_of_the_uptime_is_no_restart_and_another_name_is() {
        let now = Timestamp::now();
        let after_a_pause = now + Span::hours(24 * 3650);
        assert!(!Boot::current().is_over(now, after_a_pause));
        assert!(!Boot(None).is_over(now, after_a_pause));
        assert!(Boot(None).is_over(Timestamp::UNIX_EPOCH, now));
        assert!(Boot(Some("an earlier run".into())).is_over(now, now));
    }
}
