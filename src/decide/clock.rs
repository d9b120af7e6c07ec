//! A clock that is set back leaves past events in the future, where they would outrank or hold up
//! all that happens until then. They are taken to have happened when that is noticed.

use std::borrow::Cow;

use jiff::Timestamp;

use super::Pass;
use crate::model::{Activity, Memory, Observation, Sighting};

/// An engine reports the same time on every pass, and it has to be moved to the same place on each.
/// Were it moved to the present, an old reply would always be later than a new error.
pub fn observed<'a>(
    pass: &Pass,
    memory: &mut Memory,
    observation: &'a Observation,
) -> Cow<'a, Observation> {
    let before = std::mem::take(&mut memory.fleet.moved);
    let is_ahead = |seen: &Sighting| {
        let failed_at = seen.activity.failure().map(|failure| failure.at);
        seen.output_at.max(seen.progress_at).max(failed_at).max(Some(seen.since)) > Some(pass.now)
    };
    if before.is_empty() && !observation.sightings.iter().any(is_ahead) {
        return Cow::Borrowed(observation);
    }
    let mut observation = observation.clone();
    for seen in &mut observation.sightings {
        let mut pull_back = |at: &mut Timestamp, to: Timestamp| {
            if let Some(to) = before.get(at).copied().or((*at > pass.now).then_some(to)) {
                *at = *memory.fleet.moved.entry(*at).or_insert(to);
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
            Activity::Working { .. } => pull_back(&mut seen.since, latest),
            _ => {}
        }
        seen.output_at.iter_mut().chain(&mut seen.progress_at).for_each(|at| pull_back(at, latest));
    }
    Cow::Owned(observation)
}

pub fn remembered(pass: &Pass, memory: &mut Memory) {
    let pull_back = |at: &mut Timestamp| *at = pass.now.min(*at);
    let fleet = &mut memory.fleet;
    fleet.released_at.iter_mut().chain(&mut fleet.woke_at).for_each(pull_back);
    fleet.moved.values_mut().for_each(pull_back);
    for outage in fleet.outages.values_mut() {
        [&mut outage.since, &mut outage.probed_at].into_iter().for_each(pull_back);
    }
    for breach in fleet.breaches.values_mut() {
        pull_back(&mut breach.at);
        breach.counted.values_mut().for_each(pull_back);
    }
    memory.needs.values_mut().map(|need| &mut need.fields.since).for_each(pull_back);
    memory.mailbox.values_mut().map(|mail| &mut mail.stepped_at).for_each(pull_back);
    for session in memory.sessions.values_mut() {
        if let Some(incident) = &mut session.incident {
            pull_back(&mut incident.error_at);
            let answered_at = incident.answered.as_mut().map(|(_, at)| at);
            incident.retry_failed_at.iter_mut().chain(answered_at).for_each(pull_back);
        }
        let times = [
            &mut session.prompted_at,
            &mut session.own_prompt_at,
            &mut session.attended_at,
            &mut session.replied_at,
            &mut session.touched_at,
            &mut session.failed_at,
            // That of a session which has exited is never observed again.
            &mut session.seen.output_at,
        ];
        times.into_iter().flatten().for_each(pull_back);
        session.stop.iter_mut().for_each(|stop| stop.times().for_each(pull_back));
    }
}
