//! Tells the meter's thread what to count after each turn of the loop.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::runner::Runner;
use crate::decide;
use crate::model::{Observation, Session, SessionKey, Spend, State};
use crate::observe::meter::{Accounts, CountRequest, Worker};

/// Where no rule waits for a count, a session that shows no change is metered no more often than this.
const AT_MOST: Duration = Duration::from_secs(1);

type Marks = HashMap<SessionKey, (Timestamp, Option<Timestamp>)>;

pub struct Metering {
    pub worker: Worker,
    /// How each session stood at the last turn.
    marks: Marks,
    /// When every session in mid-turn was last given to the meter.
    listed_at: Option<Instant>,
    /// Those of the last turn.
    pub accounts: Accounts,
    /// What the meter had entered for the count on which the last turn decided.
    entered: Spend,
    /// How many have been made.
    pub requests: u64,
}

impl Metering {
    pub fn new(worker: Worker) -> Metering {
        let (marks, accounts, entered) = Default::default();
        Metering { worker, marks, listed_at: None, accounts, entered, requests: 0 }
    }

    /// What the meter has entered since the last turn.
    pub fn uncounted(&self) -> Spend {
        let Spend { usd, tokens, .. } = self.worker.count().entered;
        let (usd, tokens) = (usd - self.entered.usd, tokens.saturating_sub(self.entered.tokens));
        Spend { usd: usd.max(0.into()), tokens, unpriced_tokens: 0 }
    }

    /// `entered` is that of the count on which this turn decided. Returns whether a budget is being kept.
    pub fn brief(&mut self, runner: &Runner, observation: &Observation, entered: Spend) -> bool {
        let Runner { core, policy, observer, .. } = runner;
        let (memory, ceilings) = (core.memory(), core.ceilings());

        let now = crate::host::now();
        let headroom = decide::headroom(ceilings, memory, policy, now);
        let mut starts = decide::starts(ceilings.iter().map(|(ceiling, _)| ceiling));
        starts.extend(decide::loop_starts(memory, now));
        let periods = Vec::from_iter(observation.members().map(|member| member.period.clone()));
        let lists_all = !(ceilings.is_empty() && periods.is_empty())
            || self.listed_at.is_none_or(|at| at.elapsed() >= AT_MOST);
        self.listed_at = lists_all.then(Instant::now).or(self.listed_at);

        let mark = |it: &Session| (it.key, (it.seen.since, it.seen.progress_at));
        let marks: Marks = memory.sessions.awake().map(mark).collect();
        let is_active = |it: &&Session| {
            let state = it.seen.activity.state();
            (lists_all && matches!(state, State::Working | State::Asking | State::Unknown))
                || (it.is_held() && it.is_live())
                || self.marks.get(&it.key) != marks.get(&it.key)
        };
        let active = memory.sessions.awake().filter(is_active).map(|session| &session.seen);
        // A run of a loop can end, and the next take its place, in one pass.
        let exited = observation.sightings.iter().filter(|seen| !seen.activity.is_live());
        let active = active.chain(exited).filter_map(|seen| {
            Some((seen.engine, seen.account.dir.clone(), seen.transcript.path()?.clone()))
        });
        let accounts = observer.known_accounts();
        let unwatched = observer.members.unwatched.iter().filter_map(|transcript| {
            let real = transcript.canonicalize().ok()?;
            let (engine, dir) = accounts.iter().find(|(_, dir)| real.starts_with(dir))?;
            Some((*engine, dir.clone(), real))
        });
        self.requests += 1;
        self.worker.request(CountRequest {
            number: self.requests,
            policy: policy.clone(),
            alarm: headroom.map(|room| entered + room),
            starts,
            periods,
            window: (!memory.ceilings.breaches.is_empty()).then_some(decide::REPLY_WINDOW),
            active: active.chain(unwatched).collect(),
            accounts: accounts.clone(),
        });
        (self.marks, self.accounts, self.entered) = (marks, accounts, entered);
        headroom.is_some()
    }
}
