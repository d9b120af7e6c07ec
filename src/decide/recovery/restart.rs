//! Once the daemon has interrupted a turn that hung, or compacted a full context, the session is
//! merely idle. It is taken to have a transient error, so that it is retried like any other.

use std::borrow::Cow;

use jiff::Timestamp;

use crate::decide::pass::Pass;
use crate::model::{
    Activity, Failure, Fault, Memory, Rest, RestartStep, Seen, Session, Sighting, TurnRestart,
};

pub fn begin(session: &mut Session, step: RestartStep, since: Timestamp, text: String) {
    let seen = &session.seen;
    let is_interrupt = step != RestartStep::Compact;
    let restart = TurnRestart {
        step,
        since,
        conversation: seen.id.clone(),
        rested_at: None,
        id: format!("restart after {since}"),
        text,
        prompt_digest: seen.details.prompt_digest.clone().filter(|_| is_interrupt),
        retry_with: seen.details.retry_with.clone(),
    };
    session.restart = Some(restart.into());
}

/// The sightings, with that error in them.
pub fn observed<'a>(pass: &Pass, memory: &mut Memory, all: &'a [Seen]) -> Cow<'a, [Seen]> {
    let mut all = Cow::Borrowed(all);
    for session in memory.sessions.awake_mut() {
        let Some(mut restart) = session.restart.take() else { continue };
        let is_it =
            |seen: &Seen| (seen.process, &seen.id) == (session.seen.process, &restart.conversation);
        let Some(index) = all.iter().position(is_it) else { continue };
        let seen = &all[index];
        if restart.rested_at.is_none() && has_come_to_rest(&restart, seen) {
            (restart.rested_at, session.contact.touched_at) = (Some(pass.now), Some(pass.now));
        }
        if has_moved_on(&restart, seen) {
            continue;
        }
        if let Some(at) = restart.rested_at.filter(|_| seen.activity.is_at_prompt()) {
            stand_in_error(&restart, at, &mut all.to_mut()[index]);
        }
        session.restart = Some(restart);
    }
    all
}

fn has_come_to_rest(restart: &TurnRestart, seen: &Sighting) -> bool {
    match (&restart.step, &seen.activity) {
        (RestartStep::Compact, activity) => {
            matches!(activity, Activity::Idle(_))
                && seen.details.compacted_at >= Some(restart.since)
        }
        // Whoever has interrupted it, it was not the daemon.
        (RestartStep::Interrupt { obstacle: Some(_), .. }, _) => false,
        (_, Activity::Idle(Rest::Interrupted | Rest::Fresh)) => true,
        // A CLI that takes the prompt back shows the end of the turn before.
        (_, activity) => activity.is_at_prompt() && seen.since <= restart.since,
    }
}

fn has_moved_on(restart: &TurnRestart, seen: &Sighting) -> bool {
    match (restart.rested_at, &seen.activity) {
        (_, Activity::Unknown) | (None, Activity::Working(_)) => false,
        (_, Activity::Lost(_) | Activity::Ended(_)) => true,
        (None, Activity::Failed(failure)) => failure.at > restart.since,
        (None, _) => true,
        (Some(at), Activity::Idle(Rest::Interrupted | Rest::Fresh)) => seen.prompted_at > Some(at),
        (Some(at), _) => seen.since > at || seen.prompted_at.max(seen.output_at) > Some(at),
    }
}

fn stand_in_error(restart: &TurnRestart, at: Timestamp, seen: &mut Sighting) {
    let (id, text) = (restart.id.clone(), restart.text.clone());
    let failure = Failure { id, at, fault: Fault::Transient, text, ..Failure::default() };
    (seen.activity, seen.since) = (Activity::Failed(failure), at);
    seen.details.retry_with = seen.details.retry_with.take().or(restart.retry_with.clone());
    seen.evidence.push(restart.text.clone());
}
