//! Waits out a usage limit, lets the engine's own resume go first, and then brings an account's
//! sessions back one at a time.

use jiff::Timestamp;

use super::case::{Case, Next};
use crate::decide::pass::Pass;
use crate::model::{
    Event, Fault, Handling, Memory, Notice, OwnResume, Purpose, Session, SessionKey, Span, Stage,
    State, text,
};

/// How long the others wait for the first session's first reply.
const LEAD: Span = Span::mins(5);
/// Resume times this close together share one notice.
const SAME_RESET: Span = Span::mins(15);

pub fn next(pass: &Pass, memory: &Memory, case: Case) -> Next {
    let max = pass.policy.settings.usage_limit.max_resumes;
    if case.failure.own_resume == OwnResume::Cancelled {
        return Next::List("not resumed, since a person cancelled the automatic continue".into());
    }
    if case.incident.resumes >= max {
        let tries = text::counted(max, "resume", "resumes");
        return Next::Escalate(format!("still at its usage limit after {tries} (max_resumes)"));
    }
    let reason = match (reset(case), case.failure.own_resume) {
        (None, _) => "try whether the usage limit has lifted",
        (Some(_), OwnResume::Armed) => "resume after the reset, unless it does so by itself",
        (Some(_), _) => "resume after the reset",
    };
    Next::Send { purpose: Purpose::Resume, due: due(pass, memory, case), reason: reason.into() }
}

/// A reset that had passed when the error was written is one that did not happen.
fn reset(case: Case) -> Option<Timestamp> {
    case.failure.resets_at.filter(|&reset| reset > case.failure.at)
}

fn own_due(pass: &Pass, case: Case) -> Timestamp {
    let settings = &pass.policy.settings.usage_limit;
    reset(case).map_or(case.failure.at + settings.probe_every, |reset| reset + settings.grace)
}

/// A session that hit the same limit after this one's reset has shown that it still stands.
fn due(pass: &Pass, memory: &Memory, case: Case) -> Timestamp {
    let lifted = reset(case).unwrap_or(case.failure.at);
    let output_at = of_account(memory, case.session).filter_map(|it| it.seen.output_at).max();
    limited(memory, case.session)
        .filter(|other| other.failure.limit == case.failure.limit && other.failure.at >= lifted)
        .filter(|other| output_at <= Some(other.failure.at))
        .map(|other| own_due(pass, other))
        .fold(own_due(pass, case), Timestamp::max)
}

fn of_account<'a>(memory: &'a Memory, like: &'a Session) -> impl Iterator<Item = &'a Session> {
    memory.sessions.values().filter(|session| session.seen.account == like.seen.account)
}

fn limited<'a>(memory: &'a Memory, like: &'a Session) -> impl Iterator<Item = Case<'a>> {
    of_account(memory, like)
        .filter_map(Case::of)
        .filter(|case| case.failure.fault == Fault::UsageLimit)
}

/// The session of the same account that went first and has yet to show that the limit is over.
pub fn leader<'a>(pass: &mut Pass, memory: &'a Memory, key: SessionKey) -> Option<&'a Session> {
    let case @ Case { session, .. } = Case::of(memory.session(key)?)?;
    let lifted = reset(case).unwrap_or(case.failure.at);
    if of_account(memory, session).any(|other| other.seen.output_at > Some(lifted)) {
        return None;
    }
    of_account(memory, session).filter(|other| other.key != session.key).find(|other| {
        let mut mail = memory.mail_for(other.key);
        let handling = other.incident.as_deref().map(|incident| incident.handling);
        mail.any(|mail| mail.purpose == Purpose::Resume && mail.stage == Stage::Intended)
            || (matches!(other.state, State::Working | State::Limited)
                && matches!(handling, Some(Handling::Answered(Purpose::Resume, at)) if !pass.reached(at + LEAD)))
    })
}

/// One notice for each account and reset, however many sessions hit the limit.
pub fn announce(pass: &mut Pass, memory: &mut Memory) {
    for key in memory.keys_where(|session| session.state == State::Limited) {
        let session = &memory.sessions[&key];
        let Some(case) = Case::of(session).filter(|&case| will_resume(memory, case)) else {
            continue;
        };
        let due = own_due(pass, case);
        let covers = |told: Timestamp| {
            reset(case).is_none() || (told - SAME_RESET..told + SAME_RESET).contains(&due)
        };
        if case.incident.announced.is_some_and(covers) {
            continue;
        }
        let told = of_account(memory, session)
            .filter_map(|s| s.incident.as_deref()?.announced)
            .any(covers);
        let news = (!told).then(|| news(pass, memory, case, due));
        if let Some(incident) =
            memory.sessions.get_mut(&key).and_then(|s| s.incident.as_deref_mut())
        {
            incident.announced = Some(due);
        }
        if let Some(text) = news {
            pass.log(memory.session(key), Event::Notice(&text));
            memory.notify.notices.push(Notice { text, waits_until: Some(due) });
        }
    }
}

fn will_resume(memory: &Memory, case: Case) -> bool {
    case.bygone().is_none()
        && case.failure.own_resume != OwnResume::Cancelled
        && !memory.is_paused(case.session)
        && !case.session.is_held()
}

fn news(pass: &Pass, memory: &Memory, case: Case, due: Timestamp) -> String {
    let names: Vec<&str> = limited(memory, case.session)
        .filter(|&other| will_resume(memory, other) && other.failure.limit == case.failure.limit)
        .map(|other| other.session.seen.name.as_str())
        .collect();
    let (names, due) = (text::clip(&names.join(", "), 200), pass.clock(due));
    match reset(case) {
        Some(reset) => format!(
            "Usage limit reached ({names}). It resets at {}, and the account's sessions will resume from {due}.",
            pass.clock(reset)
        ),
        None => format!(
            "Usage limit reached ({names}), with no reset time to go by. One session will try to resume at {due}, and then every {}.",
            pass.policy.settings.usage_limit.probe_every
        ),
    }
}
