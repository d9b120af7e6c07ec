//! Takes an answer to a need, if it is one, and its caller may give it.

use super::{dialog, thread};
use crate::decide::pass::Pass;
use crate::decide::send::message;
use crate::model::prose::{LastWords, Request};
use crate::model::{
    Activity, Attempt, Caller, Cause, Choice, Denial, Effect, Event, Exit, Form, MailId, Memory,
    NeedFields, Rest, Session, choose, text, turn_down,
};

const LONGEST_TEXT: usize = 4000;
/// Of an answer's words, as many as are looked for in the transcript.
const COMPARED: usize = 200;

/// The answers to the questions from number `from` on, or `None` if it takes a message.
pub fn read(
    memory: &Memory,
    need: &NeedFields,
    from: usize,
    words: &[String],
    as_text: bool,
) -> Result<Option<Vec<Choice>>, Denial> {
    match need.form {
        // As a message, it would be taken for the option that it spells.
        Some(Form::Text) if as_text && !need.options.is_empty() => {
            Ok(Some(vec![choose::free(&words.join(" "))]))
        }
        Some(Form::Text) => Ok(None),
        Some(_) if words.iter().map(|word| word.chars().count()).sum::<usize>() > LONGEST_TEXT => {
            turn_down!(Usage, "a dialog takes up to {LONGEST_TEXT} characters")
        }
        Some(form) => {
            let parts = need.parts();
            let choices = choose::read(form, parts.get(from..).unwrap_or_default(), words, as_text);
            choices.map(Some).map_err(|why| Exit::Usage.because(why))
        }
        None => {
            let why = match memory.session(need.key).filter(|session| session.is_live()) {
                None => "it is not a question of any one live session".into(),
                Some(session) if let Some(lack) = session.seen.lacks().next() => lack,
                Some(_) => "its dialog can be answered only where it is shown".into(),
            };
            turn_down!(Missing, "{} cannot be answered from here: {why}", need.id)
        }
    }
}

fn asker<'a>(memory: &'a Memory, need: &NeedFields) -> Result<&'a Session, Denial> {
    memory.session(need.key).ok_or(Exit::Missing.because("its session is no longer known"))
}

/// The question in prose whose options this need shows.
fn request<'a>(memory: &'a Memory, need: &NeedFields) -> Option<&'a Request> {
    match &memory.session(need.key)?.seen.activity {
        Activity::Idle(Rest::Finished { words: LastWords::Question(request), .. }) => {
            Some(request).filter(|it| !need.options.is_empty() && it.labels() == need.options)
        }
        _ => None,
    }
}

/// An option's label, number or letter goes as words that say which option that is.
pub fn by_message(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    need: &NeedFields,
    written: &str,
) -> Result<MailId, Denial> {
    let Some(request) = request(memory, need) else {
        return post(pass, memory, caller, need, written);
    };
    let signs = Vec::from_iter(request.alternatives().iter().map(|it| it.sign.as_str()));
    let pick =
        choose::listed(&need.options, &signs, written).map_err(|it| Exit::Usage.because(it))?;
    let words = pick.map_or(written.to_owned(), |pick| request.reply(pick));
    post(pass, memory, caller, need, &words)
}

/// The message is dropped if the session moves on before it can be sent.
fn post(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    need: &NeedFields,
    written: &str,
) -> Result<MailId, Denial> {
    let session = asker(memory, need)?;
    let (key, since) = (session.key, session.since);
    // An escalation stands whatever its session does next, so its answer has to say what it is to.
    let is_escalation =
        memory.needs.get(&need.id).is_some_and(|it| matches!(it.cause, Cause::Escalation(..)));
    if is_escalation && caller.is_agent() {
        turn_down!(Refused, "that has been escalated, and only a person can answer it");
    }
    let about = format!("(on {:?}) ", text::clip(&need.text, 80));
    let about = if is_escalation && !written.trim().is_empty() { &about } else { "" };
    let id = message::post(pass, memory, caller, key, &format!("{about}{written}"), false)?;
    if let Some(mail) = memory.mailbox.get_mut(&id).filter(|_| need.kind.takes_reply()) {
        (mail.answers, mail.rest) = (Some(need.id), Some(since).filter(|_| !is_escalation));
    }
    Ok(id)
}

pub fn begin(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    need: &NeedFields,
    choices: Vec<Choice>,
) -> Result<Effect, Denial> {
    if let (Some(Form::Text), [Choice { text: Some(own), .. }]) = (need.form, &choices[..]) {
        return post(pass, memory, caller, need, own).map(Effect::Queued);
    }
    let session = asker(memory, need)?;
    let (sender, by_agent) = (message::sender(memory, caller), caller.is_agent());
    let approves = need.is_approval().then(|| choices.iter().any(Choice::approves));
    let refusal = match dialog::objection(memory, session, by_agent) {
        _ if by_agent && approves == Some(true) => {
            Some("only a person can approve a permission prompt or a plan")
        }
        other => other,
    };
    if let Some(why) = refusal {
        pass.log(Some(session), Event::AnswerRefused { need: need.id, sender: &sender, why });
        return Err(Exit::Refused.because(why));
    }
    let parts = need.parts();
    let summarise =
        |(choice, part): (&Choice, _)| choice.words(part).collect::<Vec<_>>().join(", ");
    let summary = choices.iter().zip(&parts).map(summarise).collect::<Vec<_>>().join("; ");
    let gives_reason = approves.is_some() && choices.iter().any(|choice| choice.text.is_some());
    let summary = format!("{}{summary}", if gives_reason { "No, with the reason: " } else { "" });
    let typed = |choice: Choice| Choice {
        text: choice.text.map(|it| text::relayed(&sender, &it)),
        ..choice
    };
    let choices: Vec<Choice> = choices.into_iter().map(typed).collect();
    let words = choices.iter().zip(&parts).flat_map(|(choice, part)| choice.words(part));
    let comparable = |it| dialog::comparable(&pass.excerpt(it)).chars().take(COMPARED).collect();
    let attempt = Attempt {
        expected: words.filter(|_| approves.is_none()).map(comparable).collect(),
        summary: text::clip(&pass.excerpt(&summary), 200),
        choices,
        approves,
        by_agent,
        stepped_at: pass.now,
        ..Attempt::default()
    };
    let summary = &attempt.summary;
    pass.log(Some(session), Event::Answer { need: need.id, sender: &sender, summary });
    let thread = thread::of(memory, need.id);
    (thread.answer, thread.attempt) = (Some(format!("{summary} (from {sender})")), Some(attempt));
    Ok(Effect::Answering(need.id))
}
