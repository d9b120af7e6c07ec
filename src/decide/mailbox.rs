//! Holds text for a session until it may go, and hands it to the gate one mail at a time.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::recover::Wish;
use super::{Pass, progress, usage_limit};
use crate::model::prose::LastWords;
use crate::model::{
    Action, Activity, Delay, Job, Mail, MailId, Memory, Obstacle, Purpose, Queued, Rest, Route,
    Session, SessionKey, Span, Stage, State,
};

/// An obstacle that outlasts a redraw or a scan is one for a person.
const BLOCKED_FOR: Span = Span::secs(5);
/// How long the transcript has to confirm an Enter before the one repeat.
const REPEAT_ENTER: Span = Span::secs(5);

/// A text that has begun no turn by then, like `/model`, begins none.
const TURN_SHOWS: Span = Span::secs(2);
const EARLIER_FIRST: &str = "an earlier message goes first";

/// Any prompt would be a retry, and one that no cap counts.
pub const IN_ERROR: &str = "the session has an error, and only the daemon or a person may retry it";

pub fn queue(
    pass: &Pass,
    memory: &mut Memory,
    key: SessionKey,
    text: String,
    purpose: Purpose,
) -> MailId {
    memory.fleet.last_mail += 1;
    let id = MailId(memory.fleet.last_mail);
    let recovery = purpose.is_recovery();
    let session = memory.sessions.get(&key);
    let incident = session.and_then(|session| session.incident.as_ref());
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
        staggered: false,
        expires: (!recovery).then(|| pass.now + pass.policy.settings.mailbox.expire),
        stage: Stage::Waiting,
        intended_at: None,
        stepped_at: pass.now,
        enters: 0,
        counted: false,
        hold: None,
        stuck: None,
        answers: None,
        rest: None,
        is_followed: false,
        origin: None,
        delay_told: false,
        busy: false,
    };
    memory.mailbox.insert(id, mail);
    id
}

/// Makes the recovery mail that is waiting match what the rules wish for now.
pub fn sync(pass: &mut Pass, memory: &mut Memory, mut wishes: Vec<Wish>) {
    let sessions = &memory.sessions;
    memory.mailbox.retain(|_, mail| {
        let session = &sessions[&mail.session];
        if mail.purpose == Purpose::WrapUp && mail.stage == Stage::Waiting {
            // To a session at rest it would be a prompt, and start a turn.
            return session.state == State::Working && !session.is_held();
        }
        if !mail.purpose.is_recovery()
            || mail.stage != Stage::Waiting
            || session.state == State::Unknown
        {
            return true;
        }
        let same_error = session.incident.as_ref().map(|open| &open.error) == mail.error.as_ref();
        let same_text = mail.text == retry_text(pass, session);
        let wished = |wish: &Wish| (wish.key, wish.purpose) == (mail.session, mail.purpose);
        match wishes.iter().position(wished).filter(|_| same_error && same_text) {
            Some(index) => mail.staggered |= wishes.remove(index).staggered,
            None => {
                pass.log(
                    Some(session),
                    "withdrawn",
                    format!("the {} is no longer called for", mail.purpose),
                );
                return false;
            }
        }
        true
    });
    for wish in wishes {
        let session = &memory.sessions[&wish.key];
        pass.log(Some(session), wish.purpose.into(), &wish.reason);
        let text = retry_text(pass, session);
        let id = queue(pass, memory, wish.key, text, wish.purpose);
        memory.mailbox.entry(id).and_modify(|mail| mail.staggered = wish.staggered);
    }
}

pub fn retry_text(pass: &Pass, session: &Session) -> String {
    let seen = &session.seen;
    seen.tags
        .retry_with
        .clone()
        .or_else(|| super::queue::retry_text(pass, session))
        .unwrap_or_else(|| pass.policy.terms(seen).message.to_owned())
}

pub fn dispatch(pass: &mut Pass, memory: &mut Memory) {
    // What has begun comes first; then what someone wrote, which makes a `continue` needless.
    let mut order: Vec<_> = (memory.mailbox.iter())
        .map(|(&id, mail)| {
            (mail.stage == Stage::Waiting && !mail.busy, mail.purpose.is_recovery(), id)
        })
        .collect();
    order.sort();
    let mut taken = BTreeSet::new();
    for (.., id) in order {
        let mail = &memory.mailbox[&id];
        let key = mail.session;
        let wait = if mail.busy || mail.stage != Stage::Waiting {
            None
        } else if taken.contains(&key) {
            Some(EARLIER_FIRST.to_owned())
        } else {
            objection(memory, mail)
                .or_else(|| turn_to_begin(pass, memory, mail))
                .or_else(|| turn_to_come(pass, memory, mail))
        };
        let (Some(mail), Some(session)) = (memory.mailbox.get_mut(&id), memory.sessions.get(&key))
        else {
            continue;
        };
        match wait {
            Some(reason) => wait_for(mail, reason),
            None => {
                taken.insert(key);
                hand_over(pass, id, mail, session);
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
    } else if session.is_closing() || (mail.purpose != Purpose::Person && session.is_held()) {
        Some("a ceiling holds the session, or it is being stopped".into())
    } else if matches!(mail.purpose, Purpose::Agent | Purpose::Heartbeat | Purpose::Wake)
        && session.seen.activity.failure().is_some()
    {
        Some(IN_ERROR.into())
    } else if mail.purpose == Purpose::WrapUp {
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
    let sent_at = session
        .attended_at
        .max(session.own_prompt_at)
        .filter(|&at| at > session.since && at > mail.stepped_at)?;
    (!pass.reached(sent_at + TURN_SHOWS)).then(|| EARLIER_FIRST.into())
}

/// Sessions that come due together would be throttled together, so they take turns.
fn turn_to_come(pass: &mut Pass, memory: &Memory, mail: &Mail) -> Option<String> {
    let retry_at = mail.hold.as_ref().and_then(|hold| hold.retry_at);
    if !mail.staggered || retry_at.is_some_and(|at| at > pass.now) {
        return None;
    }
    if mail.purpose == Purpose::Resume
        && let Some(leader) = usage_limit::leader(pass, memory, &memory.sessions[&mail.session])
    {
        return Some(format!("{} goes first, to show that the limit is over", leader.seen.name));
    }
    let stagger = pass.policy.settings.usage_limit.stagger;
    let at_gate = |other: &Mail| other.staggered && other.busy && other.stage == Stage::Waiting;
    let too_soon = memory.fleet.released_at.is_some_and(|at| !pass.reached(at + stagger));
    (too_soon || memory.mailbox.values().any(at_gate)).then(|| "sessions resume one by one".into())
}

fn wait_for(mail: &mut Mail, reason: String) {
    // A need that is open keeps the words of the obstacle that opened it.
    if !mail.hold.as_ref().is_some_and(|hold| hold.escalated) {
        let blocked_since =
            mail.hold.as_ref().and_then(|hold| hold.blocked_since).filter(|_| mail.staggered);
        mail.hold =
            Some(Delay { reason, blocked_since, retry_at: None, brief: false, escalated: false });
    }
}

fn hand_over(pass: &mut Pass, id: MailId, mail: &mut Mail, session: &Session) {
    let retry_at = mail.hold.as_ref().and_then(|hold| hold.retry_at);
    if mail.busy || progress::is_spent(mail) || retry_at.is_some_and(|at| !pass.reached(at)) {
        return;
    }
    if mail.stage == Stage::Submitted && !pass.reached(mail.stepped_at + REPEAT_ENTER) {
        return;
    }
    if let Route::None(reason) = &session.seen.route {
        return hold(pass, mail, session, Obstacle::Blocked(reason.clone()));
    }
    let job =
        Job::new(id, mail.text.clone(), session, pass.policy.terms(&session.seen).human_grace);
    mail.busy = true;
    mail.hold
        .take_if(|hold| hold.retry_at.is_none() && hold.blocked_since.is_none() && !hold.escalated);
    let action = if mail.stage == Stage::Waiting { Action::Send(job) } else { Action::Finish(job) };
    pass.out.actions.push(action);
}

/// Notes an obstacle, and when to look again. The longer it has stood, the less often.
pub fn hold(pass: &mut Pass, mail: &mut Mail, session: &Session, obstacle: Obstacle) {
    let before = mail.hold.take();
    let mut escalated = before.as_ref().is_some_and(|hold| hold.escalated);
    let (reason, blocked_since, retry_at) = match obstacle {
        Obstacle::Typing { until } => (obstacle.into_words(), None, until),
        Obstacle::Blocked(reason) => {
            let since = before.as_ref().and_then(|hold| hold.blocked_since).unwrap_or(pass.now);
            let stood = Span::between(since, pass.now);
            escalated |= stood >= BLOCKED_FOR;
            (reason, Some(since), pass.now + stood.times(0.2).clamp(Span::secs(1), Span::secs(30)))
        }
    };
    if before.is_none_or(|hold| hold.reason != reason && !hold.escalated) {
        pass.log(Some(session), "held", format!("nothing is typed: {reason}"));
    }
    pass.reached(retry_at);
    mail.hold =
        Some(Delay { reason, blocked_since, retry_at: Some(retry_at), brief: false, escalated });
}

/// Nothing more is done for it until its transcript has had time to confirm it.
pub fn entrust(pass: &Pass, mail: &mut Mail, to: &str) {
    mail.hold = Some(Delay {
        reason: format!("{to} has taken it, and its transcript does not show it yet"),
        blocked_since: None,
        retry_at: Some(pass.now + Span::mins(1)),
        brief: false,
        escalated: false,
    });
}

/// For what is normally over in a moment. If it lasts, it is an obstacle like any other.
pub fn look_again(pass: &mut Pass, mail: &mut Mail, reason: &str, after: Span) {
    let before = mail.hold.take();
    let since =
        before.as_ref().filter(|hold| hold.reason == reason).and_then(|hold| hold.blocked_since);
    let stood = Span::between(since.unwrap_or(pass.now), pass.now);
    let retry_at = pass.now + after.max(stood.min(Span::mins(10)));
    pass.reached(retry_at);
    mail.hold = Some(Delay {
        reason: reason.into(),
        blocked_since: since.or(Some(pass.now)),
        retry_at: Some(retry_at),
        brief: stood < BLOCKED_FOR,
        escalated: stood >= BLOCKED_FOR || before.is_some_and(|hold| hold.escalated),
    });
}
