//! A clock that is set back leaves past events in the future, where they would outrank or hold up
//! all that happens until then. They are taken to have happened when that is noticed.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::decide::pass::Pass;
use crate::model::{Activity, Handling, Memory, RestartStep, Seen};

/// An engine reports the same time on every pass, and it has to be moved to the same place on each.
/// Were it moved to the present, an old reply would always be later than a new error.
pub fn observed<'a>(pass: &Pass, memory: &mut Memory, all: &'a [Seen]) -> Cow<'a, [Seen]> {
    let before = std::mem::take(&mut memory.clock.moved);
    let is_ahead = |seen: &Seen| {
        let failed_at = seen.activity.failure().map(|failure| failure.at);
        seen.output_at.max(seen.progress_at).max(failed_at).max(Some(seen.since)) > Some(pass.now)
    };
    if before.is_empty() && !all.iter().any(is_ahead) {
        return Cow::Borrowed(all);
    }
    let mut all = all.to_vec();
    for seen in all.iter_mut().map(|it| &mut **it) {
        let mut pull_back = |at: &mut Timestamp, to: Timestamp| {
            if let Some(to) = before.get(at).copied().or((*at > pass.now).then_some(to)) {
                *at = *memory.clock.moved.entry(*at).or_insert(to);
            }
        };
        // Whatever else it has written came before an error that stands.
        let mut latest = pass.now;
        match &mut seen.activity {
            Activity::Failed(failure) => {
                pull_back(&mut failure.at, latest);
                latest = latest.min(failure.at);
            }
            // In other states this time tells one need from the next, and so is left alone.
            Activity::Working(_) => pull_back(&mut seen.since, latest),
            _ => {}
        }
        seen.output_at.iter_mut().chain(&mut seen.progress_at).for_each(|at| pull_back(at, latest));
    }
    Cow::Owned(all)
}

pub fn remembered(pass: &Pass, memory: &mut Memory) {
    let pull_back = |at: &mut Timestamp| *at = pass.now.min(*at);
    let clock = &mut memory.clock;
    clock.released_at.iter_mut().chain(&mut clock.woke_at).for_each(pull_back);
    clock.moved.values_mut().for_each(pull_back);
    for outage in memory.outages.values_mut() {
        [&mut outage.since, &mut outage.probed_at].into_iter().for_each(pull_back);
    }
    for breach in memory.ceilings.breaches.values_mut() {
        pull_back(&mut breach.at);
        breach.counted.values_mut().for_each(pull_back);
    }
    let ahead = memory.needs.values_mut().filter(|need| need.fields.since > pass.now);
    ahead.for_each(|need| need.fields.since = pass.now);
    memory.mailbox.values_mut().map(|mail| &mut mail.stepped_at).for_each(pull_back);
    for session in memory.sessions.awake_mut() {
        if let Some(incident) = &mut session.incident {
            pull_back(&mut incident.error_at);
            incident.retry_failed_at.iter_mut().for_each(pull_back);
            if let Handling::Answered(_, at) = &mut incident.handling {
                pull_back(at);
            }
        }
        if let Some(restart) = &mut session.restart {
            restart.rested_at.iter_mut().chain([&mut restart.since]).for_each(pull_back);
            if let RestartStep::Interrupt { tried_at, .. } = &mut restart.step {
                pull_back(tried_at);
            }
        }
        let times = [
            &mut session.contact.prompted_at,
            &mut session.contact.own_prompt_at,
            &mut session.contact.attended_at,
            &mut session.contact.agent_answered_at,
            &mut session.replied_at,
            &mut session.contact.touched_at,
        ];
        times.into_iter().flatten().for_each(pull_back);
        // That of a session which has exited is never observed again.
        if session.seen.output_at > Some(pass.now) {
            session.seen.output_at = Some(pass.now);
        }
        session.stop.iter_mut().for_each(|stop| stop.times().for_each(pull_back));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn an_error_from_the_future_is_moved_to_one_place_on_every_pass() {
        let ahead = [session(1, failed("e", Fault::Transient, at(900))).seen];
        let (policy, mut memory) = (policy(""), memory([]));
        for now in [10, 20] {
            let seen = observed(&Pass::new(&policy, at(now)), &mut memory, &ahead);
            assert_eq!(seen[0].activity.failure().unwrap().at, at(10));
        }
    }
}
