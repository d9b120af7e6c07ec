//! Says, for each session in error, what happens next: a send, a wait or a person.

use jiff::Timestamp;

use super::case::{Case, Next};
use super::resend::WantedSend;
use super::{context, outage, resend, retry, usage_limit};
use crate::decide::pass::Pass;
use crate::decide::send::mailbox::IN_OVERAGE;
use crate::decide::session::sleep;
use crate::model::{
    Ability, Fault, Handling, Memory, OwnResume, Plan, Purpose, Session, Span, Stage, Unreachable,
};

/// A confirmed send that has started no turn by now never will.
const TURN_STARTS_WITHIN: Span = Span::secs(60);
/// A retry that is later than this was held up by something that may have held up many.
const OVERDUE: Span = Span::secs(30);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    usage_limit::announce(pass, memory);
    let (cases, limits) =
        (memory.sessions.awake().filter_map(Case::of), usage_limit::Standing::of(pass, memory));
    let steps: Vec<_> =
        cases.map(|case| (case.session.key, next(pass, memory, &limits, case))).collect();
    memory.sessions.awake_mut().for_each(|session| session.plan = None);

    let (earliest, just_woken) =
        (sleep::earliest_send(memory), sleep::has_just_woken(pass, memory));
    let mut wanted = Vec::new();
    for (key, step) in steps {
        // One that was queued on time, and waits only for its own pane, is part of no herd.
        let is_new = !memory.mail_for(key).any(|mail| mail.purpose.is_recovery());
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        session.plan = Some(match step {
            Next::Send { purpose, due, reason } => {
                let (due, incident) = (due.max(earliest), session.incident.as_deref());
                let is_hastened = incident.is_some_and(|it| it.handling == Handling::Hastened);
                if pass.reached(due) {
                    let is_overdue = is_new && pass.now > due + OVERDUE;
                    let staggered = !matches!(purpose, Purpose::Retry | Purpose::Compact)
                        || is_hastened
                        || just_woken
                        || is_overdue;
                    wanted.push(WantedSend { key, purpose, staggered, reason: reason.clone() });
                }
                promise(session, reason, due)
            }
            Next::Wait(text) => Plan { text, at: None, listed: false },
            Next::List(text) => Plan { text, at: None, listed: true },
            Next::Escalate(text) => {
                if raise_alarm(session, &text) {
                    // An outage may be presumed from it.
                    pass.reached(pass.now + Span::secs(1));
                }
                Plan { text, at: None, listed: false }
            }
        });
    }
    resend::sync(pass, memory, wanted);
}

/// The send is still queued for a session with no route, in case it gets one.
fn promise(session: &Session, reason: String, due: Timestamp) -> Plan {
    let Err(why) = session.seen.routes.able(Ability::Send) else {
        return Plan { text: reason, at: Some(due), listed: false };
    };
    // A plan with a time keeps the machine awake, which the CLI's own continue needs too.
    let (what, at) = match session.seen.activity.failure().map(|it| it.own_resume) {
        Some(OwnResume::Armed) => ("it should go on by itself after the reset;", Some(due)),
        _ => ("it waits for a person:", None),
    };
    Plan { text: format!("{what} fleet-atc cannot continue it, since {why}"), at, listed: false }
}

/// Returns whether it is new.
fn raise_alarm(session: &mut Session, why: &str) -> bool {
    let both = session.incident.as_deref_mut().zip(session.seen.activity.failure());
    both.is_some_and(|(it, failure)| it.alarm.replace(format!("{why}: {}", failure.text)).is_none())
}

fn next(pass: &mut Pass, memory: &Memory, limits: &usage_limit::Standing, case: Case) -> Next {
    let Case { session, incident, failure } = case;
    if let Some(why) = case.bygone() {
        return Next::List(format!("not continued, since {why}"));
    }
    if incident.handling == Handling::Halted {
        return Next::Wait("the last send failed, so it waits for a person".into());
    }
    let mut mail = memory.mail_for(session.key);
    if mail.any(|mail| mail.stage != Stage::Waiting) {
        return Next::Wait("a send is under way".into());
    }
    if let Handling::Answered(purpose, at) = incident.handling
        && purpose != Purpose::Compact
    {
        return if pass.reached(at + TURN_STARTS_WITHIN) {
            Next::Escalate("it was continued, and no turn started".into())
        } else {
            Next::Wait("continued; waiting for the turn to start".into())
        };
    }
    let step = match failure.fault {
        Fault::Transient => {
            outage::next(pass, memory, case).unwrap_or_else(|| retry::next(pass, case))
        }
        Fault::UsageLimit => usage_limit::next(pass, limits, case),
        Fault::Context => context::next(pass, case),
        Fault::Unknown => Next::Escalate("an error that is not known, so it is not retried".into()),
        fault => Next::Escalate(format!("a retry cannot fix this ({fault})")),
    };
    let Next::Send { purpose, due, .. } = step else { return step };
    let max_per_day = pass.terms(session).max_per_day;
    if purpose != Purpose::Probe && session.sends.len() >= max_per_day as usize {
        Next::Escalate(format!("it has had its {max_per_day} continues for the day (max_per_day)"))
    } else if session.is_held() || session.is_closing() {
        Next::List("not continued while a ceiling holds it".into())
    } else if session.in_overage {
        Next::List(format!("not continued while {IN_OVERAGE}"))
    } else if memory.is_paused(session) {
        Next::List("not continued while it is paused".into())
    } else if let Some(why @ Unreachable::HoldsMessages(_)) = session.seen.routes.lack()
        && (failure.own_resume != OwnResume::Armed || pass.reached(due))
    {
        Next::Escalate(format!("it cannot be continued, since {why}. Its error"))
    } else {
        step
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn no_retry_is_promised_to_a_session_with_no_route() {
        let (policy, mut memory) = (policy(""), memory([failed("e", Fault::Transient, at(0))]));
        let mut pass = Pass::new(&policy, at(1));
        super::super::incident::update(&mut pass, &mut memory);
        update(&mut pass, &mut memory);
        assert_eq!(first(&mut memory).plan.as_ref().unwrap().text, "retry 1 of 3");
        first(&mut memory).seen.routes = Routes::pane(None);
        update(&mut pass, &mut memory);
        let plan = first(&mut memory).plan.clone().unwrap();
        assert!(
            plan.at.is_none()
                && plan.text.contains("cannot continue it, since it is in no tmux pane")
        );
    }

    #[test]
    fn only_a_transient_error_with_retries_left_is_continued() {
        for (fault, retries, mail) in
            [(Fault::Transient, 2, 1), (Fault::Transient, 3, 0), (Fault::Auth, 0, 0)]
        {
            let (policy, mut memory) = (policy(""), memory([failed("e", fault, at(0))]));
            let mut pass = Pass::new(&policy, at(3000));
            super::super::incident::update(&mut pass, &mut memory);
            first(&mut memory).incident.as_deref_mut().unwrap().retries = retries;
            update(&mut pass, &mut memory);
            let is_alarmed = first(&mut memory).incident.as_deref().unwrap().alarm.is_some();
            assert_eq!((memory.mailbox.len(), is_alarmed), (mail, mail == 0));
        }
    }
}
