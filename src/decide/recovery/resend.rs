//! Keeps the mailbox equal to the sends that recovery wants.

use std::collections::BTreeMap;

use crate::decide::pass::Pass;
use crate::decide::send::mailbox;
use crate::model::{Event, Memory, Purpose, Session, SessionKey, Stage, State};

/// A send that is wanted now. It is withdrawn as soon as a pass stops wanting it.
pub struct WantedSend {
    pub key: SessionKey,
    pub purpose: Purpose,
    pub staggered: bool,
    pub reason: String,
}

/// Makes the recovery mail that is waiting match what the rules want now.
pub fn sync(pass: &mut Pass, memory: &mut Memory, wanted: Vec<WantedSend>) {
    let mut wanted = BTreeMap::from_iter(wanted.into_iter().map(|it| (it.key, it)));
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
        let is_wanted = wanted.get(&mail.session).is_some_and(|it| it.purpose == mail.purpose);
        match (is_wanted && same_error && same_text).then(|| wanted.remove(&mail.session)).flatten()
        {
            Some(send) => mail.staggered |= send.staggered,
            None => {
                pass.log(Some(session), Event::Withdrawn(mail.purpose));
                return false;
            }
        }
        true
    });
    for send in wanted.into_values() {
        let session = &memory.sessions[&send.key];
        pass.log(Some(session), Event::Recovering(send.purpose, &send.reason));
        let text = text(pass, session, send.purpose);
        let id = mailbox::queue(pass, memory, send.key, text, send.purpose);
        memory.mailbox.get_mut(&id).into_iter().for_each(|mail| mail.staggered = send.staggered);
    }
}

fn text(pass: &Pass, session: &Session, purpose: Purpose) -> String {
    match purpose {
        Purpose::Compact => pass.policy.dialect(session.seen.engine).compact.clone(),
        _ => pass.retry_text(session),
    }
}
