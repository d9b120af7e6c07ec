//! The one send with which a person gets a session going again. It is not the person's own prompt,
//! so it lifts no hold and earns no grace, and it neither counts against a cap nor resets one.

use jiff::Timestamp;

use crate::decide::pass::Pass;
use crate::decide::send::mailbox;
use crate::model::{
    Ability, Cause, ChannelId, Fault, Handling, MailId, Memory, Need, NeedKind, Purpose, Session,
    SessionKey, Span, State,
};

/// A send that has been confirmed has started its turn by then, if it ever will.
const TURN_SHOWS: Span = Span::secs(20);
/// A bare "continue" would ask for more of the same.
const AFTER_LOOP: &str =
    "[fleet-atc] You were stopped for repeating yourself. Carry on, and try another way.";

/// The sessions that a retry for this need would go to, or why there is none.
pub fn targets(pass: &mut Pass, memory: &Memory, need: &Need) -> Result<Vec<SessionKey>, String> {
    let fault_of = |it: &Session| it.seen.activity.failure().map(|failure| failure.fault);
    let (meant, most) = match &need.cause {
        // The rest follow the one that gets through.
        Cause::Outage { provider, is_exhausted: true, .. } => {
            let mut theirs = memory.live().filter(|it| it.seen.provider == *provider);
            if let Some(tried) = theirs.find(|it| is_being_tried(pass, memory, it)) {
                return Err(format!("{} is being retried already", tried.seen.name));
            }
            let is_in_it = |it: &Session| {
                it.seen.provider == *provider && fault_of(it) == Some(Fault::Transient)
            };
            (memory.keys_where(is_in_it), 1)
        }
        Cause::Account(fault, dir) => {
            let has_it = |it: &Session| it.seen.account.dir == *dir && fault_of(it) == Some(*fault);
            (memory.keys_where(has_it), usize::MAX)
        }
        Cause::Incident(..) | Cause::Listed(_) | Cause::Loop(..) => {
            (Vec::from_iter(need.fields.key), 1)
        }
        Cause::Work(..) => (Vec::new(), 0),
        _ => (Vec::from_iter(need.fields.key.filter(|_| need.fields.kind == NeedKind::Stall)), 1),
    };
    let (mut able, mut why) = (Vec::new(), "no session of it is stuck now".to_owned());
    for session in meant.into_iter().filter_map(|key| memory.session(key)) {
        match objection(pass, memory, session) {
            Some(objection) => why = format!("{} {objection}", session.seen.name),
            None => able.push(session.key),
        }
    }
    able.truncate(most);
    if able.is_empty() { Err(why) } else { Ok(able) }
}

/// A person's retry of its error is on its way, or has yet to show how it went.
fn is_being_tried(pass: &mut Pass, memory: &Memory, session: &Session) -> bool {
    let is_open = |at: Timestamp| session.state == State::Working || !pass.reached(at + TURN_SHOWS);
    let sent_at = match session.incident.as_deref().map(|it| it.handling) {
        Some(Handling::Answered(Purpose::Nudge, at)) => Some(at),
        _ => None,
    };
    memory.mail_for(session.key).any(|it| it.purpose == Purpose::Nudge)
        || sent_at.is_some_and(is_open)
}

/// What follows its name in saying why a retry would be no use.
fn objection(pass: &mut Pass, memory: &Memory, session: &Session) -> Option<&'static str> {
    let failure = session.seen.activity.failure();
    let sent_at = match session.incident.as_deref().map(|it| it.handling) {
        Some(Handling::Answered(_, at)) if failure.is_some() => Some(at),
        _ => session.contact.own_prompt_at.filter(|&at| failure.is_none() && at > session.since),
    };
    let is_lasting =
        |fault| matches!(fault, Fault::Auth | Fault::Context | Fault::Refusal | Fault::BadRequest);
    Some(if !session.is_supervised() {
        "has exited, or a rule ignores it"
    } else if session.is_held() || session.is_closing() {
        "is held by a ceiling, or is being stopped"
    } else if memory.is_paused(session) {
        "is paused"
    } else if !session.seen.activity.is_at_prompt() {
        "is not at its prompt"
    } else if !session.seen.routes.can(Ability::Send) {
        "cannot be sent any text"
    } else if failure.is_some_and(|it| is_lasting(it.fault)) {
        "has an error that a retry cannot fix"
    } else if failure.and_then(|it| it.resets_at).is_some_and(|at| !pass.reached(at)) {
        "has a usage limit that has not reset"
    } else if memory.mail_for(session.key).any(|it| it.purpose.is_recovery())
        || sent_at.is_some_and(|at| !pass.reached(at + TURN_SHOWS))
    {
        "is being retried already"
    } else {
        return None;
    })
}

/// For a session at its prompt. It is dropped if the session moves on before it can be sent.
pub fn send(pass: &Pass, memory: &mut Memory, key: SessionKey, by: Option<&ChannelId>) -> MailId {
    let session = &memory.sessions[&key];
    let has_looped =
        memory.needs.values().any(|it| matches!(it.cause, Cause::Loop(its, _) if its == key));
    let text = if has_looped { AFTER_LOOP.into() } else { pass.retry_text(session) };
    let (since, expires) = (session.since, pass.now + pass.policy.settings.mailbox.expire);
    let id = mailbox::queue(pass, memory, key, text, Purpose::Nudge);
    memory.mailbox.get_mut(&id).into_iter().for_each(|mail| {
        (mail.rest, mail.expires, mail.origin) = (Some(since), Some(expires), by.cloned());
    });
    id
}
