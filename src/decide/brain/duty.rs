//! Says which brain is on duty, and which questions are for it.

use crate::model::{Ability, Brain, Memory, NeedFields, Session, State};

/// Its session, or why it cannot take a question.
pub fn fit<'a>(memory: &'a Memory, brain: &Brain) -> Result<&'a Session, String> {
    let session = memory.session(brain.session);
    let session = session.filter(|session| session.is_live()).ok_or("it is not running")?;
    let has_alarm = session.incident.as_deref().is_some_and(|incident| incident.alarm.is_some());
    match (session.seen.routes.able(Ability::Send), session.state) {
        _ if session.ignored => Err("a rule ignores it".into()),
        _ if session.is_held() || session.is_closing() => Err("a ceiling holds it".into()),
        _ if memory.is_paused(session) => Err("it is paused".into()),
        (_, state @ (State::Asking | State::Limited | State::Stalled | State::Looping)) => {
            Err(format!("it is {state}"))
        }
        (_, State::Error) if has_alarm => Err("it has an error".into()),
        (Err(_), State::Unknown) => Err("its state is not known".into()),
        (Err(why), _) => Err(why.to_string()),
        _ => Ok(session),
    }
}

/// The first by name that is fit. Any others stand by, so that nothing is answered or paid for twice.
pub fn on_duty(memory: &Memory) -> Option<(&String, &Session)> {
    memory.brains.iter().find_map(|(name, brain)| Some((name, fit(memory, brain).ok()?)))
}

/// Whether a question is one for the brain that is on duty.
pub fn is_asked(memory: &Memory, need: &NeedFields) -> bool {
    let is_free =
        |it: &Session| it.contact.awaited.is_none() && !it.is_held() && !memory.is_paused(it);
    let asker = memory.session(need.key).filter(|it| memory.brain_name(it.key).is_none());
    need.is_for_brain() && asker.is_some_and(is_free) && !memory.person.present
}
