//! Takes an agent's word that something needs a person: `escalate`, or a brain's `NEED:` line.

use super::escalate::{Wanted, Wants};
use super::{Pass, command, notice, push, thread};
use crate::model::{Caller, Denial, Exit, Memory, NeedId, NeedKind, Plea, SessionKey, Span, text};

/// Open pleas of one session, so that an agent in a loop cannot keep a phone ringing.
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
        let mut needs = memory.needs.values().map(|need| &need.fields);
        needs.find(|need| need.key == key && need.kind.is_question()).map(|need| need.id)
    };
    if let Some(id) = NeedId::try_from(first.to_lowercase()).ok().or_else(asked_by) {
        let need = &thread::open(memory, id)?.fields;
        if need.kind != NeedKind::Idle {
            return Ok(hand_on(pass, memory, caller, id, &words[1..].join(" ")));
        }
    }
    let written = pass.policy.redactor.excerpt(&words.join(" "));
    match caller {
        _ if text::squeezed(&written).is_empty() => {
            Err(Exit::Usage.because("say what needs a person"))
        }
        _ if words.len() == 1 && memory.named(first).is_ok() => {
            Err(Exit::Missing
                .because(format!("{first} has no question open; say what needs a person")))
        }
        Caller::Agent(key) => plead(pass, memory, key, written),
        Caller::Person | Caller::Phone => {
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
    let sender = command::sender(memory, caller);
    let Some(need) = memory.needs.get_mut(&id).filter(|need| need.fields.note.is_none()) else {
        return format!("{id} has already been escalated.");
    };
    let reason = Some(pass.policy.redactor.excerpt(reason)).filter(|reason| !reason.is_empty());
    let note = format!(
        "Escalated by {sender}{}",
        reason.map_or(".".into(), |reason| format!(": {reason}"))
    );
    pass.log(
        need.fields.key.and_then(|key| memory.sessions.get(&key)),
        "escalated",
        format!("{id}: {note}"),
    );
    (need.fields.note, need.quiet) = (Some(text::clip(&text::one_line(&note), 500)), false);
    push::repeat(pass, memory, id);
    format!("Escalated {id} to the person.")
}

fn plead(
    pass: &Pass,
    memory: &mut Memory,
    key: SessionKey,
    text: String,
) -> Result<String, Denial> {
    let own = || memory.fleet.pleas.iter().filter(|plea| plea.key == key);
    if own().any(|plea| plea.text == text) {
        return Ok("That has already been escalated.".into());
    } else if own().count() >= MOST {
        return Err(
            Exit::Refused.because(format!("{MOST} escalations from this session are still open"))
        );
    }
    memory.fleet.pleas.push(Plea { key, text, at: pass.now, unseen_at: pass.now });
    Ok("Escalated to the person. Their answer will come as a message.".into())
}

pub fn is_plea(memory: &Memory, id: NeedId) -> bool {
    memory.needs.get(&id).is_some_and(|need| need.cause.starts_with("plea "))
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let mut lines = Vec::new();
    for brain in memory.fleet.brains.values_mut() {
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
        pass.log(memory.sessions.get(&key), "brain", format!("NEED: {line} ({outcome})"));
    }

    let is_answered = |plea: &mut Plea| {
        let cause = plea.cause();
        let need = memory.needs.values().find(|need| need.cause == cause);
        need.and_then(|need| memory.threads.get(&need.fields.id))
            .is_some_and(|thread| thread.answered)
    };
    let answered: Vec<SessionKey> =
        memory.fleet.pleas.extract_if(.., is_answered).map(|plea| plea.key).collect();
    memory.fleet.pleas.retain_mut(|plea| {
        // The answer to one of its pleas is none to the others.
        if answered.contains(&plea.key) {
            plea.unseen_at = pass.now;
        }
        let session = memory.sessions.get(&plea.key);
        !pass.reached(plea.at + LASTS)
            && session.is_some_and(|it| it.person_at() <= Some(plea.unseen_at))
    });
}

pub fn wants(memory: &Memory, wants: &mut Wants) {
    for plea in &memory.fleet.pleas {
        let Some(session) = memory.sessions.get(&plea.key) else { continue };
        let need = Wanted::about(session, NeedKind::Ask, plea.text.clone(), false);
        wants.insert(plea.cause(), need.noting(format!("Escalated by {}.", session.seen.name)));
    }
}
