//! Tells the meter's thread what to count after each turn of the loop.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Daemon;
use crate::decide::{ceiling, members};
use crate::model::{Observation, SessionKey, Spend, State};
use crate::observe::meter::Brief;

/// How each session stood at the last turn.
pub type Marks = HashMap<SessionKey, (Timestamp, Option<Timestamp>)>;

impl Daemon {
    /// `entered` is that of the count on which this turn decided. Returns whether a budget is being kept.
    pub(super) fn brief_meter(
        &mut self,
        observation: &Observation,
        entered: Spend,
        now: Timestamp,
    ) -> bool {
        let sessions = || self.memory.sessions.values();
        let marks: Marks = sessions()
            .map(|session| (session.key, (session.seen.since, session.seen.progress_at)))
            .collect();
        let active = sessions()
            .filter(|s| {
                matches!(s.state, State::Working | State::Stalled | State::Asking | State::Unknown)
                    || (s.is_held() && s.is_live())
                    || self.marks.get(&s.key) != marks.get(&s.key)
            })
            .map(|session| &session.seen);
        // A run of a loop can end, and the next take its place, in one pass.
        let exited = observation.sightings.iter().filter(|seen| !seen.activity.is_live());
        let active = active.chain(exited).filter_map(|seen| {
            Some((seen.engine, seen.account.dir.clone(), seen.transcript.clone()?))
        });
        let accounts = self.observer.accounts(&self.policy);
        let unwatched = self.observer.members.unwatched.iter().filter_map(|transcript| {
            let real = transcript.canonicalize().ok()?;
            let (engine, dir) = accounts.iter().find(|(_, dir)| real.starts_with(dir))?;
            Some((*engine, dir.clone(), real))
        });
        let headroom = ceiling::headroom(&self.ceilings, &self.memory, &self.policy, now);
        self.meter.brief(Brief {
            policy: self.policy.clone(),
            alarm: headroom.map(|room| entered + room),
            starts: ceiling::starts(self.ceilings.iter().map(|(ceiling, _)| ceiling)),
            stints: members::all(observation).map(|member| member.stint.clone()).collect(),
            window: (!self.memory.fleet.breaches.is_empty()).then_some(ceiling::WINDOW),
            active: active.chain(unwatched).collect(),
            accounts,
        });
        self.marks = marks;
        headroom.is_some()
    }
}
