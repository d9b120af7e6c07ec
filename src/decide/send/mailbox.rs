//! Holds text for a session until it may go, and hands it to the gate one mail at a time.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::decide::pass::{Pass, next_id};
use crate::model::prose::LastWords;
use crate::model::{
    Ability, Action, Activity, Delay, Event, Mail, MailId, Memory, Obstacle, Purpose, Queued,
    Recipient, Rest, Routes, SendOrder, Session, SessionKey, Span, Stage, State,
};

/// An obstacle that outlasts a redraw or a scan is one for a person.
const BLOCKED_FOR: Span = Span::secs(5);
/// How long the transcript has to confirm an Enter before the one repeat.
const REPEAT_ENTER: Span = Span::secs(5);

/// A text that has begun no turn by then, like `/model`, begins none.
const TURN_SHOWS: Span = Span::secs(2);
/// Sends that are under way at once. More would only wait for each other, in tmux and for descriptors.
const AT_GATE: usize = 48;
const EARLIER_FIRST: &str = "an earlier message goes first";

/// Any prompt would be a retry, and one that no cap counts.
pub const IN_ERROR: &str = "the session has an error, and only the daemon or a person may retry it";
pub const IN_OVERAGE: &str = "its subscription is used up, and any work is billed";

pub fn queue(
    pass: &Pass,
    memory: &mut Memory,
    key: SessionKey,
    text: String,
    purpose: Purpose,
) -> MailId {
    let id = MailId(next_id(&mut memory.last.mail));
    let recovery = purpose.is_recovery();
    let session = memory.sessions.get(&key);
    let incident = session.and_then(|session| session.incident.as_deref());
    let queued = match session.map(|session| &session.seen.activity) {
        Some(activity) if activity.is_at_prompt() => Queued::AtPrompt,
        Some(Activity::Asking(_)) => Queued::AtDialog,
        _ => Queued::InTurn,
    };
    let mail = Mail {
        session: key,
        text,
        purpose,
        queued,
        error: incident.filter(|_| recovery).map(|incident| incident.error.clone()),
        expires: (!recovery).then(|| pass.now + pass.policy.settings.mailbox.expire),
        stepped_at: pass.now,
        ..Mail::default()
    };
    memory.mailbox.insert(id, mail);
    id
}

/// Makes some mail wait for its turn.
pub trait Turns {
    /// Why this one has to wait, if it does.
    fn objection(&mut self, pass: &mut Pass, memory: &Memory, mail: &Mail) -> Option<String>;

    /// This one has just gone to the gate.
    fn note(&mut self, mail: &Mail);
}

pub fn dispatch(pass: &mut Pass, memory: &mut Memory, turns: &mut impl Turns) {
    let mut room = AT_GATE.saturating_sub(memory.mailbox.values().filter(|it| it.busy).count());
    // What has begun comes first; then what someone wrote, which makes a `continue` needless.
    let place = |(&id, mail): (&MailId, &Mail)| (!mail.has_begun(), mail.purpose.is_recovery(), id);
    let mut order = Vec::from_iter(memory.mailbox.iter().map(place));
    order.sort();
    let mut taken = BTreeSet::new();
    for (.., id) in order {
        let mail = &memory.mailbox[&id];
        let key = mail.session;
        let wait = if mail.has_begun() {
            None
        } else if taken.contains(&key) {
            Some(EARLIER_FIRST.to_owned())
        } else {
            objection(memory, mail)
                .or_else(|| turn_to_begin(pass, memory, mail))
                .or_else(|| turns.objection(pass, memory, mail))
        };
        let Some(mail) = memory.mailbox.get_mut(&id) else { continue };
        let Some(session) = memory.sessions.get(&key) else { continue };
        match wait {
            Some(reason) => wait_for(mail, reason),
            None => {
                taken.insert(key);
                // The result of any that is at the gate brings on another pass.
                if !mail.busy && (room > 0 || mail.has_begun()) {
                    hand_over(pass, id, mail, session);
                    room = room.saturating_sub(mail.busy.into());
                    turns.note(mail);
                }
            }
        }
    }
}

/// Why no key may be sent for this mail now, by what the engine and the person have said.
pub fn objection(memory: &Memory, mail: &Mail) -> Option<String> {
    let session = &memory.sessions[&mail.session];
    if mail.purpose != Purpose::Person && memory.is_paused(session) {
        Some("the session is paused".into())
    } else if session.ignored {
        Some("a rule ignores the session".into())
    } else if session.in_overage
        && !matches!(mail.purpose, Purpose::Person | Purpose::Nudge)
        && !mail.purpose.joins_turn()
    {
        Some(IN_OVERAGE.into())
    } else if session.is_closing() || (mail.purpose != Purpose::Person && session.is_held()) {
        Some("a ceiling holds the session, or it is being stopped".into())
    } else if mail.purpose != Purpose::Person
        && !mail.purpose.is_recovery()
        && !mail.purpose.joins_turn()
        && session.seen.activity.failure().is_some()
    {
        Some(IN_ERROR.into())
    } else if mail.purpose.joins_turn() {
        (session.state != State::Working).then(|| format!("the session is {}", session.state))
    } else if !session.seen.activity.is_at_prompt() {
        Some(format!("the session is {}, not at its prompt", session.state))
    } else {
        unfinished(mail, session).map(String::from)
    }
}

/// A text that was written before a turn came to a halt is no reply to that halt.
fn unfinished(mail: &Mail, session: &Session) -> Option<&'static str> {
    let is_message = matches!(mail.purpose, Purpose::Person | Purpose::Agent);
    if !is_message || mail.rest.is_some() || mail.stage != Stage::Waiting {
        return None;
    }
    let is_early =
        |halt: Option<Timestamp>| mail.queued != Queued::AtPrompt || halt > Some(mail.stepped_at);
    match &session.seen.activity {
        Activity::Idle(Rest::Finished {
            words: LastWords::Question(_) | LastWords::Waiting(_),
            ..
        }) => is_early(session.seen.output_at).then_some("the session has asked a question since"),
        // Whoever writes to a session at a dialog knows that a refusal will end its turn.
        Activity::Idle(Rest::Interrupted)
            if mail.queued == Queued::AtDialog && !session.is_held() =>
        {
            None
        }
        Activity::Idle(Rest::Interrupted) => {
            is_early(Some(session.since)).then_some("the session's turn was interrupted")
        }
        activity => {
            is_early(Some(activity.failure()?.at)).then_some("the session's turn has met an error")
        }
    }
}

/// A session can still seem to be at its prompt when its transcript has confirmed the last text.
fn turn_to_begin(pass: &mut Pass, memory: &Memory, mail: &Mail) -> Option<String> {
    let session = &memory.sessions[&mail.session];
    let sent_at = session.contact.attended_at.max(session.contact.own_prompt_at);
    let sent_at = sent_at.filter(|&at| at > session.since && at > mail.stepped_at)?;
    (!pass.reached(sent_at + TURN_SHOWS)).then(|| EARLIER_FIRST.into())
}

fn wait_for(mail: &mut Mail, reason: String) {
    // A need that is open keeps the words of the obstacle that opened it.
    if !mail.is_blocked() {
        let blocked_since =
            mail.delay.as_ref().and_then(|delay| delay.blocked_since).filter(|_| mail.staggered);
        mail.delay = Some(Delay { reason, blocked_since, ..Delay::default() });
    }
}

fn hand_over(pass: &mut Pass, id: MailId, mail: &mut Mail, session: &Session) {
    if mail.busy || mail.is_spent() || mail.retry_at().is_some_and(|at| !pass.reached(at)) {
        return;
    }
    if mail.stage == Stage::Submitted && !pass.reached(mail.stepped_at + REPEAT_ENTER) {
        return;
    }
    if let Err(why) = session.seen.routes.able(Ability::Send) {
        return delay(pass, mail, session, Obstacle::Blocked(why.to_string()));
    }
    let mut to = Recipient::new(session, pass.terms(session).human_grace);
    to.returned_prompt = session.returned_prompt(mail).cloned();
    if mail.purpose == Purpose::Compact {
        to.routes = Routes::Open(to.routes.with(Ability::Compact).cloned().collect());
    }
    let order = SendOrder { mail: id, text: mail.text.clone(), to };
    mail.busy = true;
    mail.delay.take_if(|it| it.retry_at.is_none() && it.blocked_since.is_none() && !it.escalated);
    let action = if mail.stage == Stage::Waiting { Action::Send } else { Action::Finish };
    pass.act(action(order));
}

/// Notes an obstacle, and when to look again. The longer it has stood, the less often.
pub fn delay(pass: &mut Pass, mail: &mut Mail, session: &Session, obstacle: Obstacle) {
    let before = mail.delay.take();
    let mut escalated = before.as_ref().is_some_and(|delay| delay.escalated);
    let (reason, blocked_since, retry_at) = match obstacle {
        Obstacle::Typing { until } => (obstacle.to_string(), None, until),
        Obstacle::Blocked(reason) | Obstacle::Unusable(reason) => {
            let since = before.as_ref().and_then(|delay| delay.blocked_since).unwrap_or(pass.now);
            let stood = Span::between(since, pass.now);
            escalated |= stood >= BLOCKED_FOR;
            (reason, Some(since), pass.now + stood.times(0.2).clamp(Span::secs(1), Span::secs(30)))
        }
    };
    if before.is_none_or(|delay| delay.reason != reason && !delay.escalated) {
        pass.log(Some(session), Event::NotTyped(&reason));
    }
    pass.reached(retry_at);
    mail.delay =
        Some(Delay { reason, blocked_since, retry_at: Some(retry_at), brief: false, escalated });
}

/// Nothing more is done for it until its transcript has had time to confirm it.
pub fn entrust(pass: &Pass, mail: &mut Mail, to: &str) {
    let reason = format!("{to} has taken it, and its transcript does not show it yet");
    mail.delay =
        Some(Delay { reason, retry_at: Some(pass.now + Span::mins(1)), ..Delay::default() });
}

/// For what is normally over in a moment. If it lasts, it is an obstacle like any other.
pub fn look_again(pass: &mut Pass, mail: &mut Mail, reason: &str, after: Span) {
    let before = mail.delay.take().unwrap_or_default();
    let since = before.blocked_since.filter(|_| before.reason == reason);
    let stood = Span::between(since.unwrap_or(pass.now), pass.now);
    let retry_at = pass.now + after.max(stood.min(Span::mins(10)));
    pass.reached(retry_at);
    mail.delay = Some(Delay {
        reason: reason.into(),
        blocked_since: since.or(Some(pass.now)),
        retry_at: Some(retry_at),
        brief: stood < BLOCKED_FOR,
        escalated: stood >= BLOCKED_FOR || before.escalated,
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    struct AllAtOnce;

    impl Turns for AllAtOnce {
        fn objection(&mut self, _: &mut Pass, _: &Memory, _: &Mail) -> Option<String> {
            None
        }

        fn note(&mut self, _: &Mail) {}
    }

    #[test]
    fn a_crowd_goes_through_the_gate_in_turn_and_a_person_s_text_first() {
        let (policy, mut memory) = (policy(""), memory(vec![IDLE; 100]));
        let mut pass = Pass::new(&policy, at(9));
        for key in 1..=100 {
            let purpose = if key == 100 { Purpose::Person } else { Purpose::Retry };
            queue(&pass, &mut memory, SessionKey(key), "go".into(), purpose);
        }
        dispatch(&mut pass, &mut memory, &mut AllAtOnce);
        dispatch(&mut pass, &mut memory, &mut AllAtOnce);
        assert!(pass.out.actions.len() == AT_GATE && memory.mailbox[&MailId(100)].busy);
        memory.mailbox.remove(&MailId(1));
        dispatch(&mut pass, &mut memory, &mut AllAtOnce);
        assert_eq!(pass.out.actions.len(), AT_GATE + 1);
    }

    #[test]
    fn a_pause_holds_all_but_a_persons_own_text() {
        for (purpose, sends) in [(Purpose::Person, 1), (Purpose::Agent, 0), (Purpose::Wake, 0)] {
            let (policy, mut memory) = (policy(""), memory([IDLE]));
            let mut pass = Pass::new(&policy, at(9));
            memory.pause = Some(Pause { until: None });
            queue(&pass, &mut memory, S1, "go".into(), purpose);
            dispatch(&mut pass, &mut memory, &mut AllAtOnce);
            assert_eq!(pass.out.actions.len(), sends, "{purpose}");
        }
    }
}
