//! Keeps the mailbox equal to the sends that recovery wants, and makes those take turns.

use super::usage_limit;
use crate::decide::pass::Pass;
use crate::decide::send::mailbox;
use crate::model::{Event, Mail, Memory, Purpose, Session, SessionKey, Stage, State};

/// A send that is wanted now. It is withdrawn as soon as a pass stops wanting it.
pub struct WantedSend {
    pub key: SessionKey,
    pub purpose: Purpose,
    pub staggered: bool,
    pub reason: String,
}

/// Makes the recovery mail that is waiting match what the rules want now.
pub fn sync(pass: &mut Pass, memory: &mut Memory, mut wanted: Vec<WantedSend>) {
    let sessions = &memory.sessions;
    memory.mailbox.retain(|_, mail| {
        let session = &sessions[&mail.session];
        if mail.purpose.joins_turn() && mail.stage == Stage::Waiting {
            // To a session at rest it would be a prompt, and start a turn.
            return session.state == State::Working && !session.is_held();
        }
        let is_ours = mail.purpose.is_recovery() && mail.stage == Stage::Waiting;
        if !is_ours || mail.purpose == Purpose::Nudge || session.state == State::Unknown {
            return true;
        }
        let same_error = session.incident.as_deref().map(|open| &open.error) == mail.error.as_ref();
        let same_text = mail.text == text(pass, session, mail.purpose);
        let is_wanted =
            |send: &WantedSend| (send.key, send.purpose) == (mail.session, mail.purpose);
        match wanted.iter().position(is_wanted).filter(|_| same_error && same_text) {
            Some(index) => mail.staggered |= wanted.remove(index).staggered,
            None => {
                pass.log(Some(session), Event::Withdrawn(mail.purpose));
                return false;
            }
        }
        true
    });
    for send in wanted {
        let session = &memory.sessions[&send.key];
        pass.log(Some(session), Event::Recovering(send.purpose, &send.reason));
        let text = text(pass, session, send.purpose);
        let id = mailbox::queue(pass, memory, send.key, text, send.purpose);
        memory.mailbox.entry(id).and_modify(|mail| mail.staggered = send.staggered);
    }
}

fn text(pass: &Pass, session: &Session, purpose: Purpose) -> String {
    match purpose {
        Purpose::Compact => pass.policy.dialect(session.seen.engine).compact.clone(),
        _ => pass.retry_text(session),
    }
}

/// Sessions that come due together would be throttled together, so they take turns.
pub fn turn_to_come(pass: &mut Pass, memory: &Memory, mail: &Mail) -> Option<String> {
    if !mail.staggered || mail.retry_at() > Some(pass.now) {
        return None;
    }
    if mail.purpose == Purpose::Resume
        && let Some(leader) = usage_limit::leader(pass, memory, mail.session)
    {
        return Some(format!("{} goes first, to show that the limit is over", leader.seen.name));
    }
    let stagger = pass.policy.settings.usage_limit.stagger;
    let at_gate = |other: &Mail| other.staggered && other.busy && other.stage == Stage::Waiting;
    let too_soon = memory.clock.released_at.is_some_and(|at| !pass.reached(at + stagger));
    (too_soon || memory.mailbox.values().any(at_gate)).then(|| "sessions resume one by one".into())
}
