//! Takes an answer to a need, has it put into its dialog while that very dialog is open, and follows
//! it to the transcript.

use super::thread::{self, ALREADY_ANSWERED, NO_LONGER_ASKED};
use super::{Pass, command, outbox, plea, push, queue};
use crate::model::{
    Action, Attempt, Caller, Choice, Denial, Effect, Errand, Exit, Form, Job, MailId, Memory,
    NeedFields, NeedId, Report, Session, Span, Stage, State, Thread, choose, text,
};

/// By then a dialog has surely been on the screen for a while.
const DRAWN: Span = Span::secs(5);
const CONFIRMED_WITHIN: Span = Span::secs(10);
/// An approved command is in the transcript only when it ends. A refusal would be there by now.
const REFUSAL_WITHIN: Span = Span::secs(1);
const LONGEST_TEXT: usize = 4000;
/// Of an answer's words, as many as are looked for in the transcript.
const COMPARED: usize = 200;

/// The `answer` verb, which takes a dialog's answers all at once.
pub fn take(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    written: &str,
    words: &[String],
    as_text: bool,
) -> Result<Effect, Denial> {
    let need = thread::open(memory, id(memory, written)?)?.fields.clone();
    let is_brain = matches!(caller, Caller::Agent(key) if memory.brain_name(key).is_some());
    if is_brain && (memory.fleet.present || need.note.is_some()) {
        let why = need.note.as_ref().map_or("the person is present", |_| "it has been escalated");
        return Err(
            Exit::Refused.because(format!("{why}, so {} is for the person to answer", need.id))
        );
    }
    let Some(choices) = read(memory, &need, 0, words, as_text)? else {
        if queue::matter::of(memory, need.id).is_some() {
            queue::matter::answer(pass, memory, caller, need.id, &words.join(" "), None)?;
            return Ok(Effect::Answering(need.id));
        }
        return by_message(pass, memory, caller, &need, &words.join(" ")).map(Effect::Queued);
    };
    if choices.len() < need.questions.len() {
        return Err(Exit::Usage.because(format!(
            "{} has {} questions; give one answer for each",
            need.id,
            need.questions.len()
        )));
    }
    begin(pass, memory, caller, &need, choices)
}

/// A session's name will not do, since it would stand for whatever is being asked by now.
fn id(memory: &Memory, written: &str) -> Result<NeedId, Denial> {
    NeedId::try_from(written.trim().to_lowercase()).map_err(|_| {
        let key = memory.find(written).ok().map(|session| session.key);
        let theirs = memory.needs.values().find(|need| key.is_some() && need.fields.key == key);
        let hint = theirs.map_or("`fleet-atc needs` lists them".into(), |need| {
            format!("that session's is {}: {}", need.fields.id, text::clip(&need.fields.text, 200))
        });
        Exit::Usage.because(format!("{written:?} is not a need's id, like k7; {hint}"))
    })
}

/// The answers to the questions from number `from` on, or `None` if it takes a message.
pub fn read(
    memory: &Memory,
    need: &NeedFields,
    from: usize,
    words: &[String],
    as_text: bool,
) -> Result<Option<Vec<Choice>>, Denial> {
    match need.form {
        Some(Form::Text) => Ok(None),
        Some(_) if words.iter().map(|word| word.chars().count()).sum::<usize>() > LONGEST_TEXT => {
            Err(Exit::Usage.because(format!("a dialog takes up to {LONGEST_TEXT} characters")))
        }
        Some(form) => {
            let parts = need.parts();
            let choices = choose::read(form, parts.get(from..).unwrap_or_default(), words, as_text);
            choices.map(Some).map_err(|why| Exit::Usage.because(why))
        }
        None => {
            let session = need.key.and_then(|key| memory.sessions.get(&key));
            let why = match session.filter(|session| session.is_live()) {
                None => "it is not a question of any one live session",
                Some(session) => (session.seen.missing.first())
                    .map_or("its dialog can be answered only where it is shown", String::as_str),
            };
            Err(Exit::Missing.because(format!("{} cannot be answered from here: {why}", need.id)))
        }
    }
}

/// The message is dropped if the session moves on before it can be sent.
pub fn by_message(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    need: &NeedFields,
    written: &str,
) -> Result<MailId, Denial> {
    let session = memory.find(&need.key.map(String::from).unwrap_or_default())?;
    let (key, since) = (session.key, session.since);
    // A plea stands whatever its session does next, so its answer has to say what it is to.
    let is_plea = plea::is_plea(memory, need.id);
    if is_plea && matches!(caller, Caller::Agent(_)) {
        return Err(
            Exit::Refused.because("that has been escalated, and only a person can answer it")
        );
    }
    let about = format!("(on {:?}) ", text::clip(&need.text, 80));
    let about = if is_plea && !written.trim().is_empty() { &about } else { "" };
    let id = command::post(pass, memory, caller, key, &format!("{about}{written}"), false)?;
    if let Some(mail) = memory.mailbox.get_mut(&id).filter(|_| need.kind.takes_reply()) {
        (mail.answers, mail.rest) = (Some(need.id), Some(since).filter(|_| !is_plea));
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
    let session = memory.find(&need.key.map(String::from).unwrap_or_default())?;
    let (sender, by_agent) = (command::sender(memory, caller), matches!(caller, Caller::Agent(_)));
    let approves = need.is_approval().then(|| choices.iter().any(Choice::approves));
    let refusal = match objection(memory, session, by_agent) {
        _ if by_agent && approves == Some(true) => {
            Some("only a person can approve a permission prompt or a plan")
        }
        other => other,
    };
    if let Some(why) = refusal {
        pass.log(
            Some(session),
            "refused",
            format!("an answer to {} from {sender}: {why}", need.id),
        );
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
    let expected = words
        .filter(|_| approves.is_none())
        .map(|it| comparable(&pass.policy.redactor.excerpt(it)));
    let attempt = Attempt {
        expected: expected.map(|it| it.chars().take(COMPARED).collect()).collect(),
        summary: text::clip(&pass.policy.redactor.excerpt(&summary), 200),
        choices,
        approves,
        by_agent,
        origin: None,
        stage: Stage::Waiting,
        stepped_at: pass.now,
        failure: None,
        busy: false,
    };
    pass.log(Some(session), "answer", format!("{} from {sender}: {}", need.id, attempt.summary));
    let thread = thread::of(memory, need.id);
    (thread.answer, thread.attempt) =
        (Some(format!("{} (from {sender})", attempt.summary)), Some(attempt));
    Ok(Effect::Answering(need.id))
}

/// An engine may put quotes around an answer, and escape those within it.
fn comparable(words: &str) -> String {
    text::squeezed(words).replace(['"', '\\'], "")
}

fn objection(memory: &Memory, session: &Session, by_agent: bool) -> Option<&'static str> {
    if session.is_closing() {
        Some("the session is being stopped")
    } else if by_agent && memory.is_paused(session) {
        Some("the session is paused")
    } else {
        (by_agent && session.is_held()).then_some("a ceiling holds the session")
    }
}

fn is_asked(session: &Session, thread: &Thread) -> bool {
    session
        .seen
        .activity
        .dialog()
        .zip(thread.dialog.as_ref())
        .is_some_and(|(open, ours)| open.call == ours.call)
}

/// Leave for one key, which is given only while the engine's files show the same call waiting.
pub fn answer_step(pass: &mut Pass, memory: &mut Memory, id: NeedId, step: &Report) -> bool {
    let key = memory.threads.get(&id).and_then(|thread| {
        let session = memory.sessions.get(&thread.key?)?;
        let by_agent = thread.attempt.as_ref()?.by_agent;
        (is_asked(session, thread) && objection(memory, session, by_agent).is_none())
            .then_some(session.key)
    });
    let attempt = memory.threads.get_mut(&id).and_then(|thread| thread.attempt.as_mut());
    let Some((attempt, session)) = attempt.zip(key.and_then(|key| memory.sessions.get_mut(&key)))
    else {
        return false;
    };
    attempt.stage = if *step == Report::Submitted { Stage::Submitted } else { Stage::Intended };
    (attempt.stepped_at, session.touched_at) = (pass.now, Some(pass.now));
    session.agent_answered_at = attempt.by_agent.then_some(pass.now);
    true
}

/// Takes the word that the last key has gone, or why it never did.
pub fn answer_ended(memory: &mut Memory, id: NeedId, result: Result<(), String>) {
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
    Late(&'static str),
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
            session.map_or(Some(Fate::Late(NO_LONGER_ASKED)), |it| fate(pass, it, thread, attempt));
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
    let Some((attempt, dialog)) = thread.attempt.as_mut().zip(session.seen.activity.dialog())
    else {
        return;
    };
    let grace =
        if attempt.by_agent { pass.policy.terms(&session.seen).human_grace } else { Span::ZERO };
    let job = Job::new(MailId(0), String::new(), session, grace);
    attempt.busy = true;
    let is_new = pass.now
        < session.seen.progress_at.map_or(session.since, |at| at.max(session.since)) + DRAWN;
    let errand =
        Errand { need, job, dialog: dialog.clone(), choices: attempt.choices.clone(), is_new };
    pass.out.actions.push(Action::Answer(errand.into()));
}

fn fate(pass: &mut Pass, session: &Session, thread: &Thread, attempt: &Attempt) -> Option<Fate> {
    let sent = attempt.stage == Stage::Submitted && attempt.failure.is_none();
    let (dialog, is_open) = (thread.dialog.as_ref()?, is_asked(session, thread));
    let from = if sent { attempt.stepped_at } else { thread.asked_at };
    if let Some(result) = dialog
        .resolution(&session.seen.resolutions, from)
        .filter(|_| !is_open || !dialog.unrecorded)
    {
        let said = comparable(&result.said);
        let is_ours = result.refused == (attempt.approves == Some(false))
            && attempt.expected.iter().all(|words| said.contains(words));
        return Some(match result.refused && result.said.is_empty() {
            _ if sent && is_ours => Fate::Delivered,
            true => Fate::Late(NO_LONGER_ASKED),
            false => Fate::Late(ALREADY_ANSWERED),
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
        _ if !session.is_live() && !sent => Some(Fate::Late(NO_LONGER_ASKED)),
        _ if !pass.reached(attempt.stepped_at + REFUSAL_WITHIN) => None,
        Some(true) if session.is_live() && sent => Some(Fate::Delivered),
        Some(_) if !sent && session.state == State::Working => Some(Fate::Late(ALREADY_ANSWERED)),
        _ if !sent => Some(Fate::Late(NO_LONGER_ASKED)),
        _ => is_overdue.then(|| {
            Fate::Failed(
                "its dialog has closed, and its transcript does not show the answer".into(),
            )
        }),
    }
}

fn conclude(pass: &mut Pass, memory: &mut Memory, id: NeedId, fate: Fate) {
    let Some(thread) = memory.threads.get_mut(&id) else { return };
    let Some(attempt) = thread.attempt.take() else { return };
    (thread.draft, thread.ticked) = Default::default();
    thread.answered = matches!(fate, Fate::Delivered | Fate::Noted | Fate::Late(ALREADY_ANSWERED));
    thread.answer.take_if(|_| !matches!(fate, Fate::Delivered | Fate::Noted));
    let (name, may_retry) = (&thread.name, matches!(fate, Fate::Failed(_)));
    let outcome = match fate {
        Fate::Delivered => Ok(format!("Delivered to {name}: {}", attempt.summary)),
        Fate::Noted => Ok(format!(
            "Delivered to {name}: {}\nIts dialog has another question.",
            attempt.summary
        )),
        Fate::Late(words) => Err(thread::too_late(id, Some(thread), words)),
        Fate::Failed(why) => Err(Exit::Missing.because(format!("not delivered to {name}: {why}"))),
    };
    let session = thread.key.and_then(|key| memory.sessions.get(&key));
    let (action, words) = match &outcome {
        Ok(words) => ("answered", words),
        Err(denial) => ("unanswered", &denial.message),
    };
    pass.log(session, action, words);
    match attempt.origin {
        // Its button is spent, so the question is put again with the reason.
        Some(channel)
            if may_retry && session.is_some_and(|it| is_asked(it, &memory.threads[&id])) =>
        {
            push::again(pass, memory, id, &channel, Some(text::sentence(words)));
        }
        Some(channel) => outbox::reply(pass, memory, &channel, words),
        None => {}
    }
    pass.out.answered.push((id, outcome));
}
