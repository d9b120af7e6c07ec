//! When the machine should stay awake, and what a sleep does to the plans.

use jiff::Timestamp;

use crate::decide::pass::Pass;
use crate::model::{Event, Mail, Memory, Span, Stage};

/// After a sleep the network takes a moment to come back, and a retry without it is wasted.
const NETWORK: Span = Span::secs(15);
/// A sleep breaks every stream at once, so retries take turns for this long after it.
const AFTERMATH: Span = Span::mins(2);

/// Returns since when the machine slept, if it has just woken.
pub fn update(pass: &mut Pass, memory: &mut Memory) -> Option<Timestamp> {
    (pass.observation.woke_at > memory.clock.woke_at.filter(|&at| at <= pass.now)).then(|| {
        memory.clock.woke_at = pass.observation.woke_at;
        pass.log_since(pass.observation.slept_at, None, Event::Woke);
        pass.observation.slept_at.unwrap_or(pass.now)
    })
}

/// The earliest time at which a session may be continued.
pub fn earliest_send(memory: &Memory) -> Timestamp {
    memory.clock.woke_at.map_or(Timestamp::MIN, |at| at + NETWORK)
}

pub fn has_just_woken(pass: &Pass, memory: &Memory) -> bool {
    memory.clock.woke_at.is_some_and(|at| pass.now < at + AFTERMATH)
}

/// While some session works, or waits for something that the daemon will do by itself.
pub fn must_stay_awake(pass: &Pass, memory: &Memory) -> bool {
    let busy = memory.supervised().any(|session| {
        let blocked = memory.mail_for(session.key).any(Mail::is_blocked);
        let sending = memory.mail_for(session.key).any(|mail| mail.stage != Stage::Waiting);
        let waiting = session.plan.as_ref().is_some_and(|plan| plan.at.is_some());
        (session.is_working() && !session.seen.activity.waits_for_work())
            || session.work.as_deref().is_some_and(|work| work.is_checking())
            || (!blocked && (sending || waiting))
    });
    let probe_for = pass.policy.settings.outage.probe_for;
    let probing = memory.outages.values().any(|outage| pass.now < outage.since + probe_for);
    pass.policy.settings.sleep.inhibit && (busy || probing)
}
