//! Has an answer put into its dialog while that very dialog is open, and follows it to the transcript.

use super::thread;
use super::thread::Late;
use crate::decide::pass::{Pass, Tell};
use crate::model::{
    Action, AnswerOrder, Attempt, Event, Exit, Memory, NeedId, Recipient, SendStep, Session, Span,
    Stage, State, Thread, text,
};

/// By then a dialog has surely been on the screen for a while.
const DRAWN: Span = Span::secs(5);

const CONFIRMED_WITHIN: Span = Span::secs(10);

/// An approved command is in the transcript only when it ends. A refusal would be there by now.
const REFUSAL_WITHIN: Span = Span::secs(1);

/// An engine may put quotes around an answer, and escape those within it.
pub fn comparable(words: &str) -> String {
    text::squeezed(words).replace(['"', '\\'], "")
}

pub fn objection(memory: &Memory, session: &Session, by_agent: bool) -> Option<&'static str> {
    if session.is_closing() {
        Some("the session is being stopped")
    } else if by_agent && memory.is_paused(session) {
        Some("the session is paused")
    } else {
        (by_agent && session.is_held()).then_some("a ceiling holds the session")
    }
}

fn is_asked(session: &Session, thread: &Thread) -> bool {
    let both = session.seen.activity.dialog().zip(thread.dialog.as_ref());
    both.is_some_and(|(open, ours)| open.call == ours.call)
}

/// Leave for one key, which is given only while the engine's files show the same call waiting.
pub fn step(pass: &mut Pass, memory: &mut Memory, id: NeedId, step: &SendStep) -> bool {
    let Some(thread) = memory.threads.get(&id) else { return false };
    let by_agent = thread.attempt.as_ref().is_some_and(|attempt| attempt.by_agent);
    let is_ready =
        |it: &&Session| is_asked(it, thread) && objection(memory, it, by_agent).is_none();
    let key = memory.session(thread.key).filter(is_ready).map(|it| it.key);
    let attempt = memory.threads.get_mut(&id).and_then(|thread| thread.attempt.as_mut());
    let session = key.and_then(|key| memory.sessions.get_mut(&key));
    let Some((attempt, session)) = attempt.zip(session) else { return false };
    attempt.stage = if *step == SendStep::Submitted { Stage::Submitted } else { Stage::Intended };
    (attempt.stepped_at, session.contact.touched_at) = (pass.now, Some(pass.now));
    session.contact.agent_answered_at = attempt.by_agent.then_some(pass.now);
    true
}

/// Takes the word that the last key has gone, or why it never did.
pub fn ended(memory: &mut Memory, id: NeedId, result: Result<(), String>) {
    if let Some(attempt) = memory.threads.get_mut(&id).and_then(|thread| thread.attempt.as_mut()) {
        attempt.stage = if result.is_ok() { Stage::Submitted } else { attempt.stage };
        (attempt.busy, attempt.failure) = (false, result.err());
    }
}

enum Fate {
    Delivered,
    /// The dialog has it, and goes on to its next question.
    Noted,
    /// Someone else got there first, or the question was withdrawn.
    Late(Late),
    Failed(String),
}

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let mut fates = Vec::new();
    for (&id, thread) in &mut memory.threads {
        let Some(attempt) = thread.attempt.as_ref().filter(|attempt| !attempt.busy) else {
            continue;
        };
        let session = thread.key.and_then(|key| memory.sessions.get(&key));
        let fate =
            session.map_or(Some(Fate::Late(Late::Withdrawn)), |it| fate(pass, it, thread, attempt));
        fates.extend(fate.map(|fate| (id, fate)));
        let is_next = attempt.stage == Stage::Waiting && attempt.failure.is_none();
        if let Some(session) = session.filter(|session| is_next && is_asked(session, thread)) {
            hand_over(pass, id, thread, session);
        }
    }
    for (id, fate) in fates {
        conclude(pass, memory, id, fate);
    }
}

/// A person who answers from elsewhere is not kept out by their own typing.
fn hand_over(pass: &mut Pass, need: NeedId, thread: &mut Thread, session: &Session) {
    let Some(attempt) = &mut thread.attempt else { return };
    let Some(dialog) = session.seen.activity.dialog().cloned() else { return };
    let grace = if attempt.by_agent { pass.terms(session).human_grace } else { Span::ZERO };
    let to = Recipient::new(session, grace);
    attempt.busy = true;
    let is_new = pass.now
        < session.seen.progress_at.map_or(session.since, |at| at.max(session.since)) + DRAWN;
    let order = AnswerOrder { need, to, dialog, choices: attempt.choices.clone(), is_new };
    pass.act(Action::Answer(order.into()));
}

fn fate(pass: &mut Pass, session: &Session, thread: &Thread, attempt: &Attempt) -> Option<Fate> {
    let sent = attempt.stage == Stage::Submitted && attempt.failure.is_none();
    let (dialog, is_open) = (thread.dialog.as_ref()?, is_asked(session, thread));
    let from = if sent { attempt.stepped_at } else { thread.asked_at };
    let result = dialog.resolution(&session.seen.resolutions, from);
    if let Some(result) = result.filter(|_| !is_open || !dialog.unrecorded) {
        let said = comparable(&result.said);
        let is_ours = result.refused == (attempt.approves == Some(false))
            && attempt.expected.iter().all(|words| said.contains(words));
        return Some(match result.refused && result.said.is_empty() {
            _ if sent && is_ours => Fate::Delivered,
            true => Fate::Late(Late::Withdrawn),
            false => Fate::Late(Late::Answered),
        });
    }
    let is_overdue = pass.reached(attempt.stepped_at + CONFIRMED_WITHIN);
    if is_open || session.state == State::Unknown {
        let why = match (&attempt.failure, attempt.stage) {
            (Some(failure), _) => failure,
            (None, Stage::Intended) => "the daemon was restarted in the middle of it",
            (None, Stage::Submitted) if is_overdue && is_open => {
                "its dialog did not take the last key"
            }
            (None, _) if is_overdue && !is_open => "the session's state is not known",
            (None, _) => return None,
        };
        return Some(Fate::Failed(why.into()));
    }
    match attempt.approves {
        _ if sent && dialog.paged && session.state == State::Asking => Some(Fate::Noted),
        _ if !session.is_live() && !sent => Some(Fate::Late(Late::Withdrawn)),
        _ if !pass.reached(attempt.stepped_at + REFUSAL_WITHIN) => None,
        Some(true) if session.is_live() && sent => Some(Fate::Delivered),
        Some(_) if !sent && session.state == State::Working => Some(Fate::Late(Late::Answered)),
        _ if !sent => Some(Fate::Late(Late::Withdrawn)),
        _ => {
            let why = "its dialog has closed, and its transcript does not show the answer";
            is_overdue.then(|| Fate::Failed(why.into()))
        }
    }
}

fn conclude(pass: &mut Pass, memory: &mut Memory, id: NeedId, fate: Fate) {
    let Some(thread) = memory.threads.get_mut(&id) else { return };
    let Some(attempt) = thread.attempt.take() else { return };
    (thread.draft, thread.ticked) = Default::default();
    thread.answered = matches!(fate, Fate::Delivered | Fate::Noted | Fate::Late(Late::Answered));
    thread.answer.take_if(|_| !matches!(fate, Fate::Delivered | Fate::Noted));
    let (name, may_retry) = (&thread.name, matches!(fate, Fate::Failed(_)));
    let delivered = format!("Delivered to {name}: {}", attempt.summary);
    let outcome = match fate {
        Fate::Delivered => Ok(delivered),
        Fate::Noted => Ok(delivered + "\nIts dialog has another question."),
        Fate::Late(words) => Err(thread::too_late(id, Some(thread), words)),
        Fate::Failed(why) => Err(Exit::Missing.because(format!("not delivered to {name}: {why}"))),
    };
    let thread = &memory.threads[&id];
    let (session, words) = (memory.session(thread.key), outcome.clone().map_err(|it| it.message));
    pass.log(session, Event::Answered(words.as_deref().map_err(String::as_str)));
    let (Ok(words) | Err(words)) = words;
    // Its button is spent, so the question is put again with the reason.
    let asks_again = may_retry && session.is_some_and(|it| is_asked(it, thread));
    pass.to_tell.extend(attempt.origin.map(|channel| match asks_again {
        true => Tell::Again(id, channel, text::sentence(&words)),
        false => Tell::Reply(channel, words),
    }));
    pass.out.answered.push((id, outcome));
}
