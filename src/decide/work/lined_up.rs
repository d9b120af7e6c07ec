//! What goals and sequences share: their place in a session, and their mail.

use crate::decide::pass::Pass;
use crate::model::{Mail, MailId, Memory, Session, SessionKey, Span, Stage, Work};

/// A text that has begun no turn by then, like `/model`, begins none.
pub const TURN_SHOWS: Span = Span::secs(3);

/// Lends a session's work beside the rest of the memory. A session with none costs a pass nothing.
pub fn change<T>(
    memory: &mut Memory,
    key: SessionKey,
    change: impl FnOnce(&mut Memory, &mut Work) -> T,
) -> T {
    let mut work = memory.session_mut(key).and_then(|it| it.work.take()).unwrap_or_default();
    let result = change(memory, &mut work);
    if let Some(session) = memory.session_mut(key) {
        session.work = (!work.is_empty()).then_some(work);
    }
    result
}

/// A key may have been pressed for it, so it has to be followed to its end.
pub fn is_past_recall(memory: &Memory, id: MailId) -> bool {
    memory.mailbox.get(&id).is_some_and(|mail| mail.stage != Stage::Waiting)
}

/// Takes back a mail of which nothing has been typed. The gate then gets no leave for it.
pub fn recall(memory: &mut Memory, id: MailId) -> Option<Mail> {
    if is_past_recall(memory, id) { None } else { memory.mailbox.remove(&id) }
}

/// A session can still seem to be in its last rest when a text has just reached it.
pub fn may_be_starting(pass: &mut Pass, session: &Session) -> bool {
    let sent_at = session.contact.attended_at.max(session.contact.own_prompt_at);
    sent_at.is_some_and(|at| at >= session.since && !pass.reached(at + TURN_SHOWS))
}
