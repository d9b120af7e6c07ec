//! Follows a send through the gate's steps to its end. Only the session confirms one: by its
//! transcript, or through its plugin.

use super::mailbox;
use crate::decide::pass::Pass;
use crate::model::{
    Ability, Event, Handling, Handover, Heard, Mail, MailId, Memory, Obstacle, Outage, Outcome,
    Purpose, Route, SendStep, Session, Span, Stage, State, text,
};

/// How long the transcript has to confirm a send for which no further key will be pressed.
const CONFIRMED_WITHIN: Span = Span::secs(10);

/// Takes the gate's account of a step. The answer is its leave to take the next one.
pub fn report(pass: &mut Pass, memory: &mut Memory, id: MailId, report: SendStep) -> bool {
    let objection = memory.mailbox.get(&id).and_then(|mail| mailbox::objection(memory, mail));
    let Memory { mailbox, sessions, clock, .. } = memory;
    let Some(mail) = mailbox.get_mut(&id) else { return false };
    let Some(session) = sessions.get_mut(&mail.session) else { return false };
    mail.busy = false;
    let handover = session.seen.routes.able(Ability::Send).ok().map(Route::handover);
    match (report, objection) {
        (SendStep::Refused(obstacle), _) => mailbox::delay(pass, mail, session, obstacle),
        (SendStep::Dismissing | SendStep::Ready, Some(reason)) => {
            mailbox::delay(pass, mail, session, Obstacle::Blocked(reason));
        }
        (SendStep::Dismissing, None) => {
            pass.log(Some(session), Event::Dismissing);
            (mail.busy, session.contact.touched_at) = (true, Some(pass.now));
        }
        (SendStep::Ready, None) => {
            (mail.busy, mail.intended_at) = (true, Some(pass.now));
            step(pass, mail, session, Stage::Intended);
            if mail.staggered {
                clock.released_at = Some(pass.now);
            }
        }
        (SendStep::Dismissed, _) => {
            // A second Escape soon after the first would open the CLI's rewind menu.
            let reason = "the usage limit menu has not closed";
            mailbox::look_again(pass, mail, reason, Span::secs(2));
        }
        (SendStep::Untyped, _) => {
            (mail.stage, mail.intended_at) = (Stage::Waiting, None);
            mailbox::look_again(pass, mail, "its screen keeps changing", Span::millis(100));
        }
        (SendStep::Pasted, objection) => {
            step(pass, mail, session, Stage::Pasted);
            mail.busy = objection.is_none();
            mail.stuck =
                objection.map(|reason| format!("its text was left in the box, since {reason}"));
        }
        (last @ (SendStep::Submitted | SendStep::Resubmitted | SendStep::Arrived), _) => {
            mail.has_arrived = last == SendStep::Arrived;
            (mail.enters, mail.delay) = (mail.enters + 1, None);
            step(pass, mail, session, Stage::Submitted);
            if let Some(Handover::KeptBy(keeper)) = handover {
                mailbox::entrust(pass, mail, keeper);
            }
            let text = pass.policy.redactor.clip(&mail.text, 200);
            let is_own = last == SendStep::Resubmitted
                && session.returned_prompt(mail) != Some(&text::digest(&mail.text));
            pass.log(Some(session), if is_own { Event::Resubmitted } else { Event::Sent(&text) });
        }
        (SendStep::Stuck(mut reason), _) => {
            if mail.enters > 0 && handover == Some(Handover::Typed) {
                reason = "Enter was pressed, and its transcript does not show the text; the CLI may have refused it, as it does an unknown command".into();
            }
            pass.log(Some(session), Event::Stuck(&reason));
            (mail.stuck, mail.stepped_at) = (Some(reason), pass.now);
        }
    }
    mail.busy
}

fn step(pass: &Pass, mail: &mut Mail, session: &mut Session, stage: Stage) {
    (mail.stage, mail.stepped_at, session.contact.touched_at) = (stage, pass.now, Some(pass.now));
}

/// Takes out of the mailbox whatever has arrived or never will, and returns that.
pub fn settle(pass: &mut Pass, memory: &mut Memory, heard: &[Heard]) -> Vec<(Mail, Outcome)> {
    let Memory { mailbox, sessions, outages, .. } = memory;
    for session in sessions.awake_mut() {
        let process = session.seen.process;
        // A later prompt means that someone has been there since.
        session.contact.undelivered.take_if(|(at, _)| {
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
            let outage = outages.get_mut(&session.seen.provider);
            if let Some(outage) = outage.filter(|_| mail.purpose == Purpose::Probe) {
                count_probe(pass, outage, session);
            }
        }
        let Some(outcome) = outcome else { return true };
        match &outcome {
            Outcome::Confirmed => {
                let touched_at = Some(pass.now.min(mail.stepped_at + Span::secs(2)));
                session.contact.touched_at = session.contact.touched_at.max(touched_at);
                if mail.purpose == Purpose::Person {
                    session.contact.attended_at = Some(pass.now);
                } else {
                    session.contact.own_prompt_at = Some(pass.now);
                }
                // On a busy machine the transcript has it before the gate has reported its last key.
                if mail.enters == 0 && session.returned_prompt(mail).is_none() {
                    pass.log(
                        Some(session),
                        Event::Sent(&pass.policy.redactor.clip(&mail.text, 200)),
                    );
                }
                pass.log(Some(session), Event::Confirmed);
            }
            Outcome::Failed(reason) => fail(pass, mail, session, reason),
        }
        settled.push((mail.clone(), outcome.clone()));
        pass.out.settled.push((id, mail.session, outcome));
        false
    });
    for (mail, outcome) in &settled {
        if let Some(thread) = mail.answers.and_then(|need| memory.threads.get_mut(&need)) {
            thread.answered |= *outcome == Outcome::Confirmed;
        }
    }
    settled
}

fn outcome(pass: &mut Pass, mail: &Mail, session: &Session, heard: &[Heard]) -> Option<Outcome> {
    let is_ours = |prompt: &Heard| {
        let (text, ours) = (text::squeezed(&prompt.text), text::squeezed(&mail.text));
        let is_returned =
            session.returned_prompt(mail).is_some_and(|it| *it == text::digest(&text));
        text == ours || is_returned || (prompt.framed && text.contains(&ours))
    };
    let since = |prompt: &Heard| mail.intended_at.is_some_and(|at| prompt.at >= at);
    let mut prompts = heard.iter().filter(|prompt| prompt.process == session.seen.process);
    // Few CLIs log that command, and none before its work is done. Recovery sees to whether it was.
    let has_left_box = mail.stuck.is_some() || session.state != State::Error;
    let is_taken = mail.purpose == Purpose::Compact
        && mail.enters > 0
        && (has_left_box || session.restart.as_deref().is_some_and(|it| it.rested_at.is_some()));
    let reason =
        if mail.has_arrived || is_taken || prompts.any(|prompt| since(prompt) && is_ours(prompt)) {
            return Some(Outcome::Confirmed);
        } else if !session.is_live() {
            "the session has exited".to_owned()
        } else if is_moot(mail, session) {
            mail.answers
                .map_or("the session has moved on", |_| "the question is no longer being asked")
                .into()
        } else if mail.busy {
            return None;
        } else if mail.is_spent() && pass.reached(mail.stepped_at + CONFIRMED_WITHIN) {
            mail.stuck.clone().unwrap_or_else(|| "Enter was pressed twice, to no effect".into())
        } else if let Some(delay) = &mail.delay
            && mail.expires.is_some_and(|at| pass.reached(at))
        {
            format!("it expired while it waited ({})", delay.reason)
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
    let max_retries = pass.terms(session).max_retries;
    if matches!(mail.purpose, Purpose::Retry | Purpose::Follow | Purpose::Resume) {
        session.sends.push(pass.now);
    }
    let Some(incident) = session.incident.as_deref_mut().filter(|_| mail.purpose.is_recovery())
    else {
        return;
    };
    match mail.purpose {
        Purpose::Follow if incident.retries >= max_retries => incident.followed = true,
        Purpose::Retry | Purpose::Follow => incident.retries += 1,
        Purpose::Resume => incident.resumes += 1,
        Purpose::Compact => incident.compacted = true,
        _ => {}
    }
    let is_final = matches!(incident.handling, Handling::Halted | Handling::Stale);
    if mail.error.as_ref() == Some(&incident.error) && !is_final {
        incident.handling = Handling::Answered(mail.purpose, pass.now);
    }
}

fn count_probe(pass: &Pass, outage: &mut Outage, session: &mut Session) {
    outage.probed_at = pass.now;
    if outage.is_presumed {
        session.sends.push(pass.now);
        session.incident.iter_mut().for_each(|it| it.late_probes += 1);
    }
}

fn fail(pass: &mut Pass, mail: &Mail, session: &mut Session, reason: &str) {
    let text = pass.policy.redactor.clip(mail.text.trim(), 200);
    let what = format!("{text:?} did not arrive: {reason}");
    pass.log(Some(session), Event::Undelivered(&what));
    if matches!(
        mail.purpose,
        Purpose::Person | Purpose::Agent | Purpose::Heartbeat | Purpose::CarryOn
    ) {
        // A sender who waits for it is told directly.
        let is_dismissed = session.is_stopped_by_hand();
        if mail.origin.is_none() && !mail.is_followed && !is_dismissed && !is_moot(mail, session) {
            session.contact.undelivered = Some((pass.now, what));
        }
    } else if let Some(incident) = &mut session.incident
        && mail.error.as_ref() == Some(&incident.error)
        && mail.stage != Stage::Waiting
    {
        (incident.handling, incident.alarm) = (Handling::Halted, Some(what));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn only_the_same_text_in_the_transcript_confirms_a_send() {
        let (policy, mut memory) = (policy(""), memory([IDLE]));
        let (mut pass, process) = (Pass::new(&policy, at(9)), first(&mut memory).seen.process);
        let id = mailbox::queue(&pass, &mut memory, S1, "go on".into(), Purpose::Person);
        assert!(report(&mut pass, &mut memory, id, SendStep::Ready));
        for (text, settled) in [("go", 0), ("go\n on", 1)] {
            let heard = Heard { process, at: at(9), text: text.into(), framed: false };
            assert_eq!(settle(&mut pass, &mut memory, &[heard]).len(), settled);
        }
        let kinds = Vec::from_iter(pass.out.log.iter().map(|it| it.kind));
        assert_eq!(kinds, [EventKind::Sent, EventKind::Confirmed]);
    }
}
