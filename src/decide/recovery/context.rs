//! A full context is compacted once in an incident, and its turn is then retried.

use super::case::{Case, Next};
use super::restart;
use crate::decide::pass::Pass;
use crate::model::{Ability, Handling, Memory, Purpose, RestartStep, Span, Stage};

/// A compaction shows this soon as work, or as done, unless its CLI shows nothing of it.
const STARTS_WITHIN: Span = Span::secs(10);

pub fn next(pass: &Pass, Case { session, incident, failure }: Case) -> Next {
    // The CLI may have found nothing to compact, having just done so itself.
    if let Handling::Answered(Purpose::Compact, at) = incident.handling {
        let unseen = pass.policy.dialect(session.seen.engine).compacts_unseen_for;
        let reason = "retry, unless its compaction is still under way".into();
        return Next::Send { purpose: Purpose::Retry, due: at + unseen.max(STARTS_WITHIN), reason };
    }
    if incident.compacted {
        return Next::Escalate("its context is still full after a compaction and a retry".into());
    }
    if !pass.policy.settings.recover.compact || incident.retries >= pass.terms(session).max_retries
    {
        return Next::Escalate(format!("a retry cannot fix this ({})", failure.fault));
    }
    if let Err(why) = session.seen.routes.able(Ability::Compact) {
        return Next::Escalate(format!("its context is full, and is not compacted, since {why}"));
    }
    let reason = "compact its full context, and then retry".into();
    Next::Send { purpose: Purpose::Compact, due: failure.at, reason }
}

/// Makes a retry owed from the moment that the command may have reached a session, and until a person
/// is told that it has failed.
pub fn update(memory: &mut Memory) {
    for session in memory.sessions.awake_mut() {
        let is_given_up = session.incident.as_deref().is_none_or(|it| it.alarm.is_some());
        let restart = &mut session.restart;
        restart
            .take_if(|it| is_given_up && it.rested_at.is_none() && it.step == RestartStep::Compact);
    }
    let mail = memory.mailbox.values();
    for mail in mail.filter(|it| it.purpose == Purpose::Compact && it.stage != Stage::Waiting) {
        let session = memory.sessions.get_mut(&mail.session).filter(|it| it.restart.is_none());
        let Some(session) = session else { continue };
        if let Some(since) = session.seen.activity.failure().map(|it| it.at) {
            let text = "its context was full, and has been compacted".into();
            restart::begin(session, RestartStep::Compact, since, text);
        }
    }
}
