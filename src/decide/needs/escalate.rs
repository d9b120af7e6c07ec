//! Takes an agent's word that something needs a person: `escalate`, or a brain's `NEED:` line.

use super::thread;
use crate::decide::pass::{Pass, Tell, notice};
use crate::decide::send::message;
use crate::decide::want::{Wanted, Wants};
use crate::model::{
    Caller, Denial, Escalation, Event, Memory, NeedId, NeedKind, SessionKey, Span, text, turn_down,
};

/// Open escalations of one session, so that an agent in a loop cannot keep a phone ringing.
const MOST: usize = 5;
const LASTS: Span = Span::hours(24);

/// The first word may be the id of a need, or a session that has a question open.
pub fn escalate(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    words: &[String],
) -> Result<String, Denial> {
    let first = words.first().map_or("", |word| word.trim());
    let asked_by = || {
        let key = Some(memory.named(first).ok()?.key);
        let mut needs = memory.open_needs();
        needs.find(|need| need.key == key && need.kind.is_question()).map(|need| need.id)
    };
    if let Some(id) = NeedId::try_from(first.to_lowercase()).ok().or_else(asked_by) {
        let need = &thread::open(memory, id)?.fields;
        if need.kind != NeedKind::Idle {
            return Ok(hand_on(pass, memory, caller, id, &words[1..].join(" ")));
        }
    }
    let written = pass.excerpt(&words.join(" "));
    match caller {
        _ if text::squeezed(&written).is_empty() => {
            turn_down!(Usage, "say what needs a person")
        }
        _ if words.len() == 1 && memory.named(first).is_ok() => {
            turn_down!(Missing, "{first} has no question open; say what needs a person")
        }
        Caller::Agent(key) => open(pass, memory, key, written),
        Caller::Person | Caller::Phone | Caller::AgentElsewhere { .. } => {
            notice(pass, memory, written);
            Ok("That is on its way, as a notice.".into())
        }
    }
}

/// A need is escalated once.
fn hand_on(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    id: NeedId,
    reason: &str,
) -> String {
    let sender = message::sender(memory, caller);
    let Some(need) = memory.needs.get_mut(&id).filter(|need| need.fields.note.is_none()) else {
        return format!("{id} has already been escalated.");
    };
    let note = match pass.excerpt(reason).as_str() {
        "" => format!("Escalated by {sender}."),
        reason => format!("Escalated by {sender}: {reason}"),
    };
    let session = need.fields.key.and_then(|key| memory.sessions.get(&key));
    pass.log(session, Event::Escalated(id, &note));
    (need.fields.note, need.quiet) = (Some(text::clip(&text::one_line(&note), 500)), false);
    pass.to_tell.push(Tell::Escalated(id));
    format!("Escalated {id} to the person.")
}

fn open(pass: &Pass, memory: &mut Memory, key: SessionKey, text: String) -> Result<String, Denial> {
    let own = || memory.escalations.iter().filter(|escalation| escalation.key == key);
    if own().any(|escalation| escalation.text == text) {
        return Ok("That has already been escalated.".into());
    } else if own().count() >= MOST {
        turn_down!(Refused, "{MOST} escalations from this session are still open");
    }
    memory.escalations.push(Escalation { key, text, at: pass.now, unseen_at: pass.now });
    Ok("Escalated to the person. Their answer will come as a message.".into())
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let mut lines = Vec::new();
    for brain in memory.brains.values_mut() {
        let Some(session) = brain.session.and_then(|key| memory.sessions.get(&key)) else {
            continue;
        };
        let new: Vec<_> =
            session.seen.flagged.iter().filter(|(at, _)| *at > brain.heard_until).collect();
        brain.heard_until = new.last().map_or(brain.heard_until, |(at, _)| *at);
        lines.extend(new.into_iter().map(|(_, line)| (session.key, line.clone())));
    }
    for (key, line) in lines {
        let (first, rest) = line.split_once([' ', ':']).unwrap_or((&line, ""));
        let is_about = |id: &NeedId| thread::open(memory, *id).is_ok();
        let words = match NeedId::try_from(first.to_owned()).ok().filter(is_about) {
            Some(id) => vec![id.to_string(), rest.trim_start_matches([' ', '-', '—', ':']).into()],
            None => vec![line.clone()],
        };
        let outcome = escalate(pass, memory, Caller::Agent(key), &words)
            .unwrap_or_else(|denial| denial.message);
        pass.log(memory.sessions.get(&key), Event::BrainNeed { line: &line, outcome: &outcome });
    }

    let is_answered = |escalation: &mut Escalation| {
        let cause = escalation.cause();
        let need = memory.needs.values().find(|need| need.cause == cause);
        need.and_then(|need| memory.threads.get(&need.fields.id))
            .is_some_and(|thread| thread.answered)
    };
    let answered: Vec<SessionKey> =
        memory.escalations.extract_if(.., is_answered).map(|escalation| escalation.key).collect();
    memory.escalations.retain_mut(|escalation| {
        // The answer to one of its escalations is none to the others.
        if answered.contains(&escalation.key) {
            escalation.unseen_at = pass.now;
        }
        let session = memory.sessions.get(&escalation.key);
        !pass.reached(escalation.at + LASTS)
            && session.is_some_and(|it| it.person_at() <= Some(escalation.unseen_at))
    });
}

pub fn wants(memory: &Memory, wants: &mut Wants) {
    for escalation in &memory.escalations {
        let Some(session) = memory.sessions.get(&escalation.key) else { continue };
        let need = Wanted::about(session, NeedKind::Ask, escalation.text.clone());
        let note = Some(format!("Escalated by {}.", session.seen.name));
        wants.insert(escalation.cause(), Wanted { note, ..need });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn an_agent_cannot_keep_a_phone_ringing() {
        let (policy, mut memory) = (policy(""), memory([WORKING]));
        let pass = &mut Pass::new(&policy, at(0));
        let mut ask = |n| escalate(pass, &mut memory, Caller::Agent(S1), &[format!("may I {n}?")]);
        assert!((0..MOST).chain([0]).all(|n| ask(n).is_ok()));
        assert_eq!(ask(MOST).unwrap_err().exit, Exit::Refused);
    }
}
