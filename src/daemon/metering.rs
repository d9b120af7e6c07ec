//! Tells the meter's thread what to count after each turn of the loop.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Daemon;
use crate::decide::ceiling;
use crate::model::{SessionKey, State};
use crate::observe::meter::Brief;

/// How each session stood at the last turn.
pub type Marks = HashMap<SessionKey, (Timestamp, Option<Timestamp>)>;

impl Daemon {
    pub(super) fn brief_meter(&mut self, now: Timestamp) {
        let sessions = || self.memory.sessions.values();
        let marks: Marks = sessions()
            .map(|session| (session.key, (session.seen.since, session.seen.progress_at)))
            .collect();
        let active = sessions()
            .filter(|s| {
                matches!(s.state, State::Working | State::Stalled | State::Asking)
                    || self.marks.get(&s.key) != marks.get(&s.key)
            })
            .filter_map(|session| {
                Some((
                    session.seen.engine,
                    session.seen.account.clone(),
                    session.seen.transcript.clone()?,
                ))
            });
        self.meter.brief(Brief {
            policy: self.policy.clone(),
            accounts: self.observer.accounts(&self.policy),
            starts: ceiling::starts(&ceiling::in_force(&self.memory, &self.policy, now)),
            active: active.collect(),
        });
        self.marks = marks;
    }
}
