//! Follows a send through the gate's steps to its end. Only the transcript confirms one.

use super::thread::NO_LONGER_ASKED;
use super::{Pass, chat, mailbox};
use crate::model::{
    Heard, Mail, MailId, Memory, Obstacle, Outcome, Purpose, Report, Route, Session, Span, Stage,
    State, text,
};

/// How long the transcript has to confirm a send for which no further key will be pressed.
const CONFIRMED_WITHIN: Span = Span::secs(10);
/// An Enter, and one repeat while the text is still in the box.
const ENTERS: u8 = 2;

/// Takes the gate's account of a step. The answer is its leave to take the next one.
pub fn report(pass: &mut Pass, memory: &mut Memory, id: MailId, report: Report) -> bool {
    let Some(objection) = memory.mailbox.get(&id).map(|mail| mailbox::objection(memory, mail))
    else {
        return false;
    };
    let Memory { mailbox, sessions, fleet, .. } = memory;
    let Some(mail) = mailbox.get_mut(&id) else { return false };
    let Some(session) = sessions.get_mut(&mail.session) else { return false };
    mail.busy = false;
    match (report, objection) {
        (Report::Refused(obstacle), _) => mailbox::hold(pass, mail, session, obstacle),
        (Report::Dismissing | Report::Ready, Some(reason)) => {
            mailbox::hold(pass, mail, session, Obstacle::Blocked(reason));
        }
        (Report::Dismissing, None) => {
            pass.log(Some(session), "dismiss", "closing the usage limit menu with Escape");
            (mail.busy, session.touched_at) = (true, Some(pass.now));
        }
        (Report::Ready, None) => {
            (mail.busy, mail.intended_at) = (true, Some(pass.now));
            step(pass, mail, session, Stage::Intended);
            if mail.staggered {
                fleet.released_at = Some(pass.now);
            }
        }
        (Report::Dismissed, _) => {
            // A second Escape soon after the first would open the CLI's rewind menu.
            let reason = "the usage limit menu has not closed";
            mailbox::look_again(pass, mail, reason, Span::secs(2));
        }
        (Report::Untyped, _) => {
            (mail.stage, mail.intended_at) = (Stage::Waiting, None);
            mailbox::look_again(pass, mail, "its screen keeps changing", Span::millis(100));
        }
        (Report::Pasted, objection) => {
            step(pass, mail, session, Stage::Pasted);
            mail.busy = objection.is_none();
            mail.stuck =
                objection.map(|reason| format!("its text was left in the box, since {reason}"));
        }
        (Report::Submitted, _) => {
            (mail.enters, mail.hold) = (mail.enters + 1, None);
            step(pass, mail, session, Stage::Submitted);
            // The session may take up what is queued much later.
            match session.seen.route {
                Route::Broker { .. } => mailbox::entrust(pass, mail, "the claude-peers broker"),
                Route::Queue(_) => mailbox::entrust(pass, mail, "its engine's queue"),
                _ => {}
            }
            pass.log(
                Some(session),
                "sent",
                format!("{:?}", pass.policy.redactor.clip(&mail.text, 200)),
            );
        }
        (Report::Stuck(mut reason), _) => {
            if mail.enters > 0 && matches!(session.seen.route, Route::Pane(_)) {
                reason = "Enter was pressed, and its transcript does not show the text; the CLI may have refused it, as it does an unknown command".into();
            }
            pass.log(Some(session), "held", format!("no further key is sent: {reason}"));
            (mail.stuck, mail.stepped_at) = (Some(reason), pass.now);
        }
    }
    mail.busy
}

fn step(pass: &Pass, mail: &mut Mail, session: &mut Session, stage: Stage) {
    (mail.stage, mail.stepped_at, session.touched_at) = (stage, pass.now, Some(pass.now));
}

/// No further key will be pressed for it.
pub fn is_spent(mail: &Mail) -> bool {
    mail.stuck.is_some() || mail.enters >= ENTERS
}

/// Takes out of the mailbox whatever has arrived or never will.
pub fn settle(pass: &mut Pass, memory: &mut Memory, heard: &[Heard]) {
    let Memory { mailbox, sessions, fleet, .. } = memory;
    for session in sessions.values_mut() {
        let process = session.seen.process;
        // A later prompt means that someone has been there since.
        session.undelivered.take_if(|(at, _)| {
            pass.now > *at + Span::hours(24)
                || heard.iter().any(|h| h.process == process && h.at > *at)
        });
    }
    let mut settled = Vec::new();
    mailbox.retain(|&id, mail| {
        let Some(session) = sessions.get_mut(&mail.session) else { return false };
        let outcome = outcome(pass, mail, session, heard);
        // While the gate is at `Intended`, its paste may yet be refused, and then nothing was sent.
        let may_be_typed = match mail.stage {
            Stage::Waiting => false,
            Stage::Intended => !mail.busy || outcome.is_some(),
            Stage::Pasted | Stage::Submitted => true,
        };
        if may_be_typed && !std::mem::replace(&mut mail.counted, true) {
            count(pass, mail, session);
            let outage = fleet.outages.get_mut(&session.seen.provider);
            if let Some(outage) = outage.filter(|_| mail.purpose == Purpose::Probe) {
                outage.probed_at = pass.now;
            }
        }
        let Some(outcome) = outcome else { return true };
        match &outcome {
            Outcome::Confirmed => {
                session.touched_at =
                    session.touched_at.max(Some(pass.now.min(mail.stepped_at + Span::secs(2))));
                if mail.purpose == Purpose::Person {
                    session.attended_at = Some(pass.now);
                } else {
                    session.own_prompt_at = Some(pass.now);
                }
                pass.log(Some(session), "confirmed", "the text is in its transcript");
            }
            Outcome::Failed(reason) => fail(pass, mail, session, reason),
        }
        settled.push((mail.clone(), outcome.clone()));
        pass.out.settled.push((id, outcome));
        false
    });
    for (mail, outcome) in settled {
        if let Some(thread) = mail.answers.and_then(|need| memory.threads.get_mut(&need)) {
            thread.answered |= outcome == Outcome::Confirmed;
        }
        chat::report(pass, memory, &mail, &outcome);
    }
}

fn outcome(pass: &mut Pass, mail: &Mail, session: &Session, heard: &[Heard]) -> Option<Outcome> {
    let is_ours = |prompt: &Heard| {
        let (text, ours) = (text::squeezed(&prompt.text), text::squeezed(&mail.text));
        text == ours || (prompt.framed && text.contains(&ours))
    };
    let since = |prompt: &Heard| mail.intended_at.is_some_and(|at| prompt.at >= at);
    let mut prompts = heard.iter().filter(|prompt| prompt.process == session.seen.process);
    let reason = if prompts.any(|prompt| since(prompt) && is_ours(prompt)) {
        return Some(Outcome::Confirmed);
    } else if !session.is_live() {
        "the session has exited".to_owned()
    } else if is_moot(mail, session) {
        mail.answers.map_or("the session has moved on".into(), |_| {
            format!("the question is {NO_LONGER_ASKED}")
        })
    } else if mail.busy {
        return None;
    } else if is_spent(mail) && pass.reached(mail.stepped_at + CONFIRMED_WITHIN) {
        mail.stuck.clone().unwrap_or_else(|| "Enter was pressed twice, to no effect".into())
    } else if let Some(hold) = &mail.hold
        && mail.expires.is_some_and(|at| pass.reached(at))
    {
        format!("it expired while it waited ({})", hold.reason)
    } else {
        return None;
    };
    Some(Outcome::Failed(reason))
}

/// It was meant for a rest from which the session has moved on.
fn is_moot(mail: &Mail, session: &Session) -> bool {
    let has_moved = mail.rest.is_some_and(|since| since != session.since);
    has_moved && mail.stage == Stage::Waiting && session.state != State::Unknown
}

fn count(pass: &Pass, mail: &Mail, session: &mut Session) {
    let max_retries = pass.policy.terms(&session.seen).max_retries;
    if matches!(mail.purpose, Purpose::Retry | Purpose::Follow | Purpose::Resume) {
        session.sends.push(pass.now);
    }
    let Some(incident) = session.incident.as_mut().filter(|_| mail.purpose.is_recovery()) else {
        return;
    };
    match mail.purpose {
        Purpose::Follow if incident.retries >= max_retries => incident.followed = true,
        Purpose::Retry | Purpose::Follow => incident.retries += 1,
        Purpose::Resume => incident.resumes += 1,
        _ => {}
    }
    if mail.error.as_ref() == Some(&incident.error) {
        incident.answered = Some((mail.purpose, pass.now));
    }
}

fn fail(pass: &mut Pass, mail: &Mail, session: &mut Session, reason: &str) {
    let text = pass.policy.redactor.clip(mail.text.trim(), 200);
    let what = format!("{text:?} did not arrive: {reason}");
    pass.log(Some(session), "undelivered", &what);
    if matches!(mail.purpose, Purpose::Person | Purpose::Agent | Purpose::Heartbeat) {
        // A sender who waits for it is told directly.
        let is_dismissed = session.is_stopped_by_hand();
        if mail.origin.is_none() && !mail.is_followed && !is_dismissed && !is_moot(mail, session) {
            session.undelivered = Some((pass.now, what));
        }
    } else if let Some(incident) = &mut session.incident
        && mail.error.as_ref() == Some(&incident.error)
        && mail.stage != Stage::Waiting
    {
        incident.halted = true;
        incident.alarm = Some(what);
    }
}
