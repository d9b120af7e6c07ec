//! Answers the sessions that ask leave for a request to their model. Far from a ceiling that is done
//! from the last turn. Near one, the answer waits until the session's last reply has been counted.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::oneshot;

use super::{Daemon, Mode};
use crate::engine::plugin::{self, leave::Spent};
use crate::model::{Session, Span, Spend, State};
use crate::{decide, host};

/// The plugin waits for 2 s.
const PATIENCE: Duration = Duration::from_millis(1500);
/// The meter has read a reply by then.
const COUNTED_WITHIN: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Span = Span::millis(20);

pub struct Ask {
    pub pid: i32,
    pub spent: Spent,
    /// It is given the reason for a refusal, and dropped for leave.
    pub refuse: oneshot::Sender<String>,
}

#[derive(Default)]
pub struct Asks {
    /// Each with when it came, and the request to the meter whose count will have its replies.
    waiting: Vec<(Ask, Instant, Option<u64>)>,
    /// What the sessions have said that they have just spent.
    recent: VecDeque<(Instant, Spend)>,
    /// The processes that have asked, and have turned out to be no session that we can see.
    strangers: BTreeSet<i32>,
    /// Unset until the first turn.
    is_inviting: Option<bool>,
}

impl Daemon {
    fn session_of(&self, pid: i32) -> Option<&Session> {
        self.memory().live().find(|it| it.seen.process.pid == pid)
    }

    /// Returns whether it has to wait for a turn.
    pub(super) fn take_ask(&mut self, ask: Ask) -> bool {
        let (now, recent) = (Instant::now(), &mut self.asks.recent);
        recent.retain(|(at, _)| now < *at + COUNTED_WITHIN);
        recent.push_back((now, ask.spent.at_most(&self.runner.policy)));
        let more = recent.iter().map(|(_, it)| *it).sum::<Spend>() + self.meter.uncounted();
        let (core, policy) = (&self.runner.core, &self.runner.policy);
        let is_clear = match self.session_of(ask.pid) {
            None => self.asks.strangers.contains(&ask.pid),
            Some(it) => {
                let may_reach_reserve = ask.spent.is_quota_new
                    && decide::reserve_of(core.memory(), policy, it).is_some();
                !it.is_held()
                    && !may_reach_reserve
                    && !decide::could_cross(core.ceilings(), core.memory(), policy, it, more)
            }
        };
        self.asks.waiting.extend((!is_clear).then_some((ask, now, None)));
        !is_clear
    }

    /// After a turn that had the count for the meter's request number `counted`. Returns when
    /// another turn is wanted.
    pub(super) fn answer_asks(&mut self, counted: u64) -> Option<Timestamp> {
        let now = host::now();
        for (ask, came_at, mut awaited) in std::mem::take(&mut self.asks.waiting) {
            let is_overdue = came_at.elapsed() > PATIENCE;
            let Some(session) = self.session_of(ask.pid) else {
                match is_overdue {
                    true => drop(self.asks.strangers.insert(ask.pid)),
                    false => self.asks.waiting.push((ask, came_at, None)),
                }
                continue;
            };
            if let Some(reason) = decide::request_refusal(self.memory(), session, now) {
                let _ = ask.refuse.send(reason);
                continue;
            }
            let is_written =
                session.seen.progress_at >= ask.spent.since() && session.state != State::Unknown;
            let is_settled = session.is_held()
                || session.seen.transcript.is_off()
                || awaited.is_some_and(|it| counted >= it);
            if !is_settled && !is_overdue {
                awaited = awaited.or(is_written.then_some(self.meter.requests));
                self.asks.waiting.push((ask, came_at, awaited));
            }
        }
        (!self.asks.waiting.is_empty()).then(|| now + LOOK_AGAIN)
    }

    /// Sessions ask only while there is something that they could be refused for.
    pub(super) fn invite_asks(&mut self, is_staying: bool) {
        let Mode::Real(claim) = &self.mode else { return };
        let is_wanted = is_staying
            && (!self.runner.core.ceilings().is_empty()
                || self.runner.policy.has_reserve()
                || self.memory().sessions.awake().any(|it| it.is_live() && it.is_held()));
        if self.asks.is_inviting.replace(is_wanted) == Some(false) && !is_wanted {
            return;
        }
        let accounts = self.meter.accounts.iter().filter(|(engine, _)| *engine == plugin::ENGINE);
        for (_, config) in accounts {
            // Its sessions are then stopped as those with no plugin are.
            let _ = plugin::leave::invite(config, is_wanted.then(|| claim.socket()));
        }
    }
}
