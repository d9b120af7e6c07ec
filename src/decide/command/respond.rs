//! The `answer` verb: finds the need, and sees which way its answer has to go.

use crate::decide::needs::{answer, thread};
use crate::decide::pass::Pass;
use crate::decide::queue::item;
use crate::model::{Caller, Denial, Effect, Exit, Memory, NeedId, text, turn_down};

/// It takes a dialog's answers all at once.
pub fn take(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    written: &str,
    words: &[String],
    as_text: bool,
) -> Result<Effect, Denial> {
    let need = thread::open(memory, id(memory, written)?)?.fields.clone();
    let is_brain = matches!(caller, Caller::Agent(key) if memory.brain_name(key).is_some())
        || matches!(caller, Caller::AgentElsewhere { is_brain: true, .. });
    if is_brain && (memory.person.present || need.note.is_some()) {
        let why = need.note.as_ref().map_or("the person is present", |_| "it has been escalated");
        turn_down!(Refused, "{why}, so {} is for the person to answer", need.id);
    }
    let Some(choices) = answer::read(memory, &need, 0, words, as_text)? else {
        let written = words.join(" ");
        if item::of(memory, need.id).is_some() {
            item::answer(pass, memory, caller, need.id, &written, None)?;
            return Ok(Effect::Answering(need.id));
        }
        return answer::by_message(pass, memory, caller, &need, &written).map(Effect::Queued);
    };
    let questions = need.questions.len();
    if choices.len() < questions {
        turn_down!(Usage, "{} has {questions} questions; give one answer for each", need.id);
    }
    answer::begin(pass, memory, caller, &need, choices)
}

/// A session's name will not do, since it would stand for whatever is being asked by now.
fn id(memory: &Memory, written: &str) -> Result<NeedId, Denial> {
    NeedId::try_from(memory.hub.without_own_name(written).trim().to_lowercase()).map_err(|_| {
        let key = memory.find(written).ok().map(|session| session.key);
        let theirs = memory.needs.values().find(|need| key.is_some() && need.fields.key == key);
        let hint = theirs.map_or("`fleet-atc needs` lists them".into(), |need| {
            format!("that session's is {}: {}", need.fields.id, text::clip(&need.fields.text, 200))
        });
        Exit::Usage.because(format!("{written:?} is not a need's id, like k7; {hint}"))
    })
}
