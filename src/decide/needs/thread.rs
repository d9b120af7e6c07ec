//! Remembers what became of a need, for whoever answers it late.

use crate::decide::pass::Pass;
use crate::model::{Denial, Exit, Form, Memory, Need, NeedId, Span, State, Thread, turn_down};

/// Longer than any service keeps a reply.
const KEPT_FOR: Span = Span::hours(48);
const MOST: usize = 2000;

/// Why an answer is not wanted.
#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Late {
    #[strum(to_string = "already answered")]
    Answered,
    #[strum(to_string = "no longer being asked")]
    Withdrawn,
}

/// For a need that is open.
pub fn of(memory: &mut Memory, id: NeedId) -> &mut Thread {
    let need = memory.needs.get(&id).map(|need| &need.fields);
    let session = need.and_then(|need| memory.sessions.get(&need.key?));
    let is_dialog = need.is_some_and(|need| need.form.is_some_and(|form| form != Form::Text));
    memory.threads.entry(id).or_insert_with(|| Thread {
        name: need.map(|need| need.name.clone()).unwrap_or_default(),
        key: session.map(|session| session.key),
        dialog: session.and_then(|it| it.seen.activity.dialog()).filter(|_| is_dialog).cloned(),
        asked_at: session.map(|session| session.since).unwrap_or_default(),
        ..Thread::default()
    })
}

/// The need, or the words for why it cannot be answered any more.
pub fn open(memory: &Memory, id: NeedId) -> Result<&Need, Denial> {
    let thread = memory.threads.get(&id);
    let is_taken = thread.is_some_and(|thread| thread.answered || thread.attempt.is_some())
        || memory.mailbox.values().any(|mail| mail.answers == Some(id));
    let fate = match memory.needs.get(&id) {
        _ if is_taken => Late::Answered,
        Some(need) => return Ok(need),
        None if (1..=memory.last.need).contains(&id.0) => Late::Withdrawn,
        None => turn_down!(Missing, "there is no need {id}; `needs` lists them"),
    };
    Err(too_late(id, thread, fate))
}

pub fn too_late(id: NeedId, thread: Option<&Thread>, fate: Late) -> Denial {
    let name = thread.map_or(String::new(), |thread| format!(" ({})", thread.name));
    let answer = thread.and_then(|thread| thread.answer.as_ref());
    let answer = answer.map_or(", so this was not sent".into(), |answer| format!(": {answer}"));
    Exit::Missing.because(format!("{id}{name} is {fate}{answer}"))
}

/// A session that has set to work again has had its answer.
pub fn close(pass: &Pass, memory: &mut Memory, need: &Need) {
    let session = memory.session(need.fields.key);
    let went_on = session
        .is_some_and(|it| it.state == State::Working || it.person_at() > Some(need.fields.since));
    if let Some(thread) = memory.threads.get_mut(&need.fields.id) {
        thread.closed_at = Some(pass.now);
        thread.answered |= went_on && thread.dialog.as_ref().is_none_or(|dialog| dialog.unrecorded);
    }
}

pub fn update(pass: &Pass, memory: &mut Memory) {
    let asks = memory.open_needs().filter(|need| need.kind.is_question());
    for id in asks.map(|need| need.id).collect::<Vec<_>>() {
        of(memory, id);
    }
    let Memory { threads, sessions, .. } = memory;
    let is_unexplained =
        |it: &&mut Thread| it.closed_at.is_some() && it.attempt.is_none() && it.answer.is_none();
    for thread in threads.values_mut().filter(is_unexplained) {
        let session = thread.key.and_then(|key| sessions.get(&key));
        let Some((session, dialog)) = session.zip(thread.dialog.as_ref()) else { continue };
        // A dialog that was merely cancelled has no words, and ends the turn.
        if let Some(found) = dialog.resolution(&session.seen.resolutions, thread.asked_at) {
            (thread.answered, thread.dialog) = (!found.refused || !found.said.is_empty(), None);
        }
    }
    let mut excess = threads.len().saturating_sub(MOST);
    threads.retain(|_, thread| {
        let Some(closed_at) = thread.closed_at.filter(|_| thread.attempt.is_none()) else {
            return true;
        };
        let is_spare = excess > 0;
        excess -= usize::from(is_spare);
        !is_spare && pass.now < closed_at + KEPT_FOR
    });
}
