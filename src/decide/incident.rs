//! Opens an incident at a session's first error, follows it from error to error, and ends it when
//! the model has finished a reply. A spinner, a cleared conversation or a restart ends nothing.

use jiff::Timestamp;

use super::Pass;
use crate::model::{Failure, Fault, Incident, Memory, Purpose, Session, Span, State, text};

/// A one-shot run exits on its error, which is then its exit's to report.
const EXITS_WITHIN: Span = Span::secs(5);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    for session in memory.sessions.values_mut() {
        if is_dealt_with(pass, session) {
            session.incident.iter_mut().for_each(|incident| incident.alarm = None);
        }
        if !session.is_supervised() {
            continue;
        }
        let output_at = session.seen.output_at;
        if let Some(over) = session.incident.take_if(|open| output_at > Some(open.error_at)) {
            let took = Span::between(over.opened_at, output_at.unwrap_or(pass.now)).rough();
            let tries = match (over.retries, over.resumes) {
                (0, resumes @ 1..) => text::counted(resumes, "resume", "resumes"),
                (retries, _) => text::counted(retries, "retry", "retries"),
            };
            pass.log_since(
                Some(over.opened_at),
                Some(session),
                "recovered",
                format!("the model answered after {took} and {tries}"),
            );
        }
        let Some(failure) = session.seen.activity.failure() else { continue };
        if session.seen.one_shot && !pass.reached(failure.at + EXITS_WITHIN) {
            continue;
        }
        if session.incident.as_ref().is_none_or(|open| open.error != failure.id) {
            session.sends.retain(|&at| failure.at < at + Span::hours(24));
            session.incident = Some(with_error(pass, session.incident.take(), failure));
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
        State::Asking => session.prompted_at > Some(incident.error_at),
        State::Lost => !pass.policy.terms(&session.seen).revive,
        _ => false,
    }
}

fn with_error(pass: &Pass, before: Option<Incident>, failure: &Failure) -> Incident {
    let fresh = Incident {
        opened_at: failure.at,
        retries: 0,
        resumes: 0,
        retry_failed_at: None,
        followed: false,
        announced: None,
        alarm: None,
        error: failure.id.clone(),
        error_at: failure.at,
        fault: failure.fault,
        stale: is_too_old(pass, failure),
        answered: None,
        halted: false,
        released: false,
    };
    let Some(before) = before else { return fresh };
    let retry_failed =
        failure.fault == Fault::Transient && matches!(before.answered, Some((Purpose::Retry, _)));
    Incident {
        opened_at: before.opened_at,
        retries: before.retries,
        resumes: before.resumes,
        retry_failed_at: retry_failed.then_some(failure.at).or(before.retry_failed_at),
        followed: before.followed,
        announced: before.announced,
        alarm: before.alarm.filter(|_| before.fault == failure.fault),
        ..fresh
    }
}

/// A usage limit ages from its reset, since nothing could have been done before that.
fn is_too_old(pass: &Pass, failure: &Failure) -> bool {
    let from = failure.resets_at.map_or(failure.at, |reset| reset.max(failure.at));
    Span::between(from, pass.now) > pass.policy.settings.recover.max_age
}

/// A daemon that has been off for longer than `max_age` sees its old errors as if for the first
/// time: starting it again next week must not restart this week's work.
pub fn after_downtime(pass: &mut Pass, memory: &mut Memory, last_scan: Timestamp) {
    if Span::between(last_scan, pass.now) <= pass.policy.settings.recover.max_age {
        return;
    }
    for Session { seen, incident, .. } in memory.sessions.values_mut() {
        if let (Some(failure), Some(incident)) = (seen.activity.failure(), incident) {
            incident.stale |= is_too_old(pass, failure);
        }
    }
}
