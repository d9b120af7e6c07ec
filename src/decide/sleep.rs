//! When the machine should stay awake, and what a sleep does to the plans.

use jiff::Timestamp;

use super::{Pass, lost_taps, outage};
use crate::model::{Memory, Observation, Span, Stage, State};

/// After a sleep the network takes a moment to come back, and a retry without it is wasted.
const NETWORK: Span = Span::secs(15);
/// A sleep breaks every stream at once, so retries take turns for this long after it.
const AFTERMATH: Span = Span::mins(2);

pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    if observation.woke_at > memory.fleet.woke_at.filter(|&at| at <= pass.now) {
        memory.fleet.woke_at = observation.woke_at;
        lost_taps::unheard_since(pass, memory, observation.slept_at.unwrap_or(pass.now));
        pass.log_since(
            observation.slept_at,
            None,
            "woke",
            "the machine slept, or its clock jumped",
        );
    }
}

/// The earliest time at which a session may be continued.
pub fn earliest_send(memory: &Memory) -> Timestamp {
    memory.fleet.woke_at.map_or(Timestamp::MIN, |at| at + NETWORK)
}

pub fn has_just_woken(pass: &Pass, memory: &Memory) -> bool {
    memory.fleet.woke_at.is_some_and(|at| pass.now < at + AFTERMATH)
}

/// While some session works, or waits for something that the daemon will do by itself.
pub fn must_stay_awake(pass: &Pass, memory: &Memory) -> bool {
    let mut sessions = memory.sessions.values().filter(|session| session.is_supervised());
    let busy = sessions.any(|session| {
        let blocked = memory
            .mail_for(session.key)
            .any(|mail| mail.hold.as_ref().is_some_and(|hold| hold.escalated));
        let sending = memory.mail_for(session.key).any(|mail| mail.stage != Stage::Waiting);
        let waiting = session.plan.as_ref().is_some_and(|plan| plan.at.is_some());
        (session.state == State::Working && !session.seen.tags.is_parked)
            || (!blocked && (sending || waiting))
    });
    let probing =
        memory.fleet.outages.values().any(|each| pass.now < outage::probing_ends(pass, each));
    pass.policy.settings.sleep.inhibit && (busy || probing)
}
