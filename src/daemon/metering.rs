//! Tells the meter's thread what to count after each turn of the loop.

use std::collections::HashMap;

use jiff::Timestamp;

use super::runner::Runner;
use crate::decide;
use crate::model::{Observation, Session, SessionKey, Spend, State};
use crate::observe::meter::{CountRequest, Worker};

type Marks = HashMap<SessionKey, (Timestamp, Option<Timestamp>)>;

pub struct Metering {
    pub worker: Worker,
    /// How each session stood at the last turn.
    marks: Marks,
}

impl Metering {
    pub fn new(worker: Worker) -> Metering {
        Metering { worker, marks: Marks::new() }
    }
    /// `entered` is that of the count on which this turn decided. Returns whether a budget is being kept.
    pub fn brief(&mut self, runner: &Runner, observation: &Observation, entered: Spend) -> bool {
        let Runner { core, policy, observer, .. } = runner;
        let (memory, ceilings) = (core.memory(), core.ceilings());

        let mark = |it: &Session| (it.key, (it.seen.since, it.seen.progress_at));
        let marks: Marks = memory.sessions.values().map(mark).collect();
        let is_active = |it: &&Session| {
            matches!(it.state, State::Working | State::Stalled | State::Asking | State::Unknown)
                || (it.is_held() && it.is_live())
                || self.marks.get(&it.key) != marks.get(&it.key)
        };
        let active = memory.sessions.values().filter(is_active).map(|session| &session.seen);
        // A run of a loop can end, and the next take its place, in one pass.
        let exited = observation.sightings.iter().filter(|seen| !seen.activity.is_live());
        let active = active.chain(exited).filter_map(|seen| {
            Some((seen.engine, seen.account.dir.clone(), seen.transcript.path()?.clone()))
        });
        let accounts = observer.accounts(policy);
        let unwatched = observer.members.unwatched.iter().filter_map(|transcript| {
            let real = transcript.canonicalize().ok()?;
            let (engine, dir) = accounts.iter().find(|(_, dir)| real.starts_with(dir))?;
            Some((*engine, dir.clone(), real))
        });
        let headroom = decide::headroom(ceilings, memory, policy, crate::host::now());
        self.worker.request(CountRequest {
            policy: policy.clone(),
            alarm: headroom.map(|room| entered + room),
            starts: decide::starts(ceilings.iter().map(|(ceiling, _)| ceiling)),
            periods: observation.members().map(|member| member.period.clone()).collect(),
            window: (!memory.ceilings.breaches.is_empty()).then_some(decide::REPLY_WINDOW),
            active: active.chain(unwatched).collect(),
            accounts,
        });
        self.marks = marks;
        headroom.is_some()
    }
}
