//! Opens an incident at a session's first error, follows it from error to error, and ends it when
//! the model has finished a reply. A spinner, a cleared conversation or a restart ends nothing.

use jiff::Timestamp;

use super::usage_limit;
use crate::decide::pass::Pass;
use crate::model::{
    Event, Failure, Fault, Handling, Incident, Memory, Purpose, Session, Span, State, Unzoned,
};

/// A one-shot run exits on its error, which is then its exit's to report.
const EXITS_WITHIN: Span = Span::secs(5);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    for session in memory.sessions.awake_mut() {
        if is_dealt_with(pass, session) {
            session.incident.iter_mut().for_each(|incident| incident.alarm = None);
        }
        if !session.is_supervised() {
            continue;
        }
        let output_at = session.seen.output_at;
        if let Some(over) = session.incident.take_if(|open| output_at > Some(open.error_at)) {
            let took = Span::between(over.opened_at, output_at.unwrap_or(pass.now));
            pass.log_since(Some(over.opened_at), Some(session), Event::Recovered(&over, took));
        }
        let Some(failure) = session.seen.activity.failure() else { continue };
        if session.seen.is_one_shot() && !pass.reached(failure.at + EXITS_WITHIN) {
            continue;
        }
        if session.incident.as_deref().is_none_or(|open| open.error != failure.id) {
            session.sends.retain(|&at| failure.at < at + Span::hours(24));
            let restart = session.restart.as_deref().filter(|it| it.id == failure.id);
            let opened_at = restart.map_or(failure.at, |it| it.since);
            let new = Incident { opened_at, ..Incident::default() };
            let open = session.incident.get_or_insert(new.into());
            open.returned_prompt = restart.and_then(|it| it.prompt_digest.clone());
            usage_limit::discount_probe(open, &mut session.sends, failure);
            take_error(pass, open, failure);
        }
    }
}

/// Someone has left the error behind, as by `/compact`, `/clear`, an interrupt or an exit. The incident
/// and its counts go on, but only another error is news. A dialog such as `/login` may lead back to
/// the same one, and nobody has seen to a session that is revived.
fn is_dealt_with(pass: &Pass, session: &Session) -> bool {
    let Some(incident) = &session.incident else { return false };
    match session.state {
        State::Idle | State::Ended => true,
        State::Asking => session.contact.prompted_at > Some(incident.error_at),
        State::Lost => !pass.terms(session).revive,
        _ => false,
    }
}

/// The counts go on, and all that is about one error begins afresh.
fn take_error(pass: &Pass, open: &mut Incident, failure: &Failure) {
    if failure.fault == Fault::Transient
        && matches!(open.handling, Handling::Answered(Purpose::Retry, _))
    {
        open.retry_failed_at = Some(failure.at);
    }
    open.alarm.take_if(|_| open.fault != failure.fault);
    (open.error, open.error_at, open.fault) = (failure.id.clone(), failure.at, failure.fault);
    open.handling = if is_too_old(pass, failure) { Handling::Stale } else { Handling::Open };
}

/// A usage limit ages from its reset, since nothing could have been done before that.
fn is_too_old(pass: &Pass, failure: &Failure) -> bool {
    let reset = failure.resets_at.or(failure.unzoned_reset.map(Unzoned::latest));
    let from = reset.map_or(failure.at, |reset| reset.max(failure.at));
    Span::between(from, pass.now) > pass.policy.settings.recover.max_age
}

/// A daemon that has been off for longer than `max_age` sees its old errors as if for the first
/// time: starting it again next week must not restart this week's work.
pub fn after_downtime(pass: &mut Pass, memory: &mut Memory, last_scan: Timestamp) {
    if Span::between(last_scan, pass.now) <= pass.policy.settings.recover.max_age {
        return;
    }
    for Session { seen, incident, .. } in memory.sessions.values_mut() {
        if let (Some(failure), Some(incident)) = (seen.activity.failure(), incident)
            && is_too_old(pass, failure)
        {
            incident.handling = Handling::Stale;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn counts_outlast_a_new_error_and_end_with_a_reply() {
        let (policy, mut memory) = (policy(""), memory([failed("a", Fault::Transient, at(1))]));
        update(&mut Pass::new(&policy, at(2)), &mut memory);
        first(&mut memory).incident.as_deref_mut().unwrap().retries = 2;
        first(&mut memory).seen.activity = failed("b", Fault::Transient, at(3));
        update(&mut Pass::new(&policy, at(4)), &mut memory);
        assert_eq!(first(&mut memory).incident.as_deref().unwrap().retries, 2);
        let seen = &mut first(&mut memory).seen;
        (seen.activity, seen.output_at) = (IDLE, Some(at(5)));
        update(&mut Pass::new(&policy, at(6)), &mut memory);
        assert_eq!(first(&mut memory).incident, None);
    }
}
