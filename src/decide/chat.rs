//! Carries out what the person writes in a chat, and writes back.

use super::{Pass, answer, brain, buttons, command, outbox, push, queue, thread};
use crate::model::{
    Activity, Alert, Caller, ChannelId, Command, Denial, Effect, Exit, Mail, MailId, Memory,
    NeedId, NeedKind, Outcome, Rest, Session, Span, State, Thread, text,
};

const HELP: &str = "\
Write one of these:
status
needs
NAME: text for that session
k7: your answer to need k7
pause [NAME]
resume [NAME]
stop NAME";
/// Questions that `needs` puts again, each with its buttons.
const REPEATED: usize = 5;
const AWAITED_FOR: Span = Span::hours(24);

/// `age` is set if the message has been a long time on its way.
pub fn take(
    pass: &mut Pass,
    memory: &mut Memory,
    channel: &ChannelId,
    written: &str,
    reply_to: Option<&str>,
    age: Option<Span>,
) {
    let written = written.trim();
    let is_about = |(_, thread): &(&NeedId, &Thread)| {
        thread.messages.get(channel).is_some_and(|ids| ids.iter().any(|id| Some(&**id) == reply_to))
    };
    let replied = memory.threads.iter().find(is_about).map(|(&id, _)| (id, written));
    let addressed = || {
        let (id, words) = written.split_once([':', ' ', '\n'])?;
        let id = NeedId::try_from(id.to_lowercase()).ok();
        id.filter(|id| memory.named(&id.to_string()).is_err())
            .zip(Some(words.trim_start_matches([':', ' '])))
    };
    pass.log(None, "phone", text::clip(&pass.policy.redactor.excerpt(written), 200));
    // An answer is tied to its question, and so is as good late as early.
    let result = match (replied.or_else(addressed), age) {
        (Some((id, words)), _) => respond(pass, memory, channel, id, words),
        (None, Some(age)) => Err(Exit::Missing.because(format!(
            "{:?} was written {} ago, so it was not carried out",
            pass.policy.redactor.clip(written, 60),
            age.rough()
        ))),
        (None, None) => obey(pass, memory, channel, written),
    };
    if let Some(words) = result.unwrap_or_else(|denial| Some(denial.message)) {
        outbox::reply(pass, memory, channel, &words);
    }
}

type Said = Result<Option<String>, Denial>;

fn respond(
    pass: &mut Pass,
    memory: &mut Memory,
    channel: &ChannelId,
    id: NeedId,
    words: &str,
) -> Said {
    let need = thread::open(memory, id)?.fields.clone();
    let from = memory.threads.get(&id).map_or(0, |thread| thread.draft.len());
    match answer::read(memory, &need, from, &[words.to_owned()], false)? {
        Some(choices) => buttons::advance(pass, memory, &need, channel, choices)?,
        None if queue::matter::of(memory, id).is_some() => {
            queue::matter::answer(pass, memory, Caller::Phone, id, words, Some(channel))?
        }
        None => {
            let mail = answer::by_message(pass, memory, Caller::Phone, &need, words)?;
            follow(memory, mail, channel);
        }
    }
    Ok(None)
}

fn follow(memory: &mut Memory, mail: MailId, channel: &ChannelId) {
    memory.mailbox.entry(mail).and_modify(|mail| mail.origin = Some(channel.clone()));
}

fn obey(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId, written: &str) -> Said {
    // A name can hold a colon of its own, so the longest one that exists is meant.
    let line = written.lines().next().unwrap_or_default();
    let colons: Vec<usize> = line.match_indices(':').map(|(at, _)| at).take(4).collect();
    let known = colons.iter().rev().find(|&&at| memory.named(&written[..at]).is_ok());
    let (verb, name) = written.split_once(char::is_whitespace).unwrap_or((written, ""));
    let verb = verb.trim_start_matches('/').trim_end_matches('.').to_lowercase();
    let is_verb =
        ["pause", "resume", "stop"].contains(&verb.as_str()) && memory.named(name).is_ok();
    if let Some(&at) = known.or(colons.first()).filter(|_| !is_verb) {
        let key = memory.named(&written[..at])?.key;
        // It reads like an answer, and would reach the session only after the dialog, as one to
        // whatever comes next.
        let is_asking = memory.sessions[&key].state == State::Asking;
        let mut needs = memory.needs.values().map(|need| &need.fields);
        if let Some(id) = needs
            .find(|need| is_asking && need.key == Some(key) && need.kind == NeedKind::Ask)
            .map(|it| it.id)
        {
            push::again(
                pass,
                memory,
                id,
                channel,
                Some(format!("Your text was not sent. Answer {id} first.")),
            );
            return Ok(None);
        }
        let mail = command::post(pass, memory, Caller::Phone, key, &written[at + 1..], false)?;
        follow(memory, mail, channel);
        return Ok(None);
    }
    let session = || match name.trim() {
        "" => Ok(None),
        name => memory.named(name).map(|session| Some(session.key.to_string())),
    };
    let order = match (verb.as_str(), name.is_empty()) {
        ("status", true) => return Ok(Some(status(pass, memory))),
        ("needs", true) => return Ok(Some(needs(pass, memory, channel))),
        ("help", true) | ("start", _) if verb == "help" || written.starts_with('/') => {
            return Ok(Some(HELP.into()));
        }
        ("pause", _) => Command::Pause { session: session()?, span: None },
        ("resume", _) => Command::Resume { session: session()? },
        ("stop", true) => return Err(Exit::Usage.because("Which session? Write stop NAME.")),
        ("stop", false) => Command::Stop { session: session()?.unwrap_or_default() },
        _ => {
            let nobody = || Exit::Usage.because(format!("That went to no session. {HELP}"));
            let mut brains =
                memory.fleet.brains.values().filter_map(|it| memory.sessions.get(&it.session?));
            let brain = brain::on_duty(memory).map(|(_, it)| it).or(brains.find(|it| it.is_live()));
            let key = brain.filter(|_| verb != "stop").ok_or_else(nobody)?.key;
            let mail = command::post(pass, memory, Caller::Phone, key, written, false)?;
            follow(memory, mail, channel);
            return Ok(None);
        }
    };
    match command::command(pass, memory, Caller::Phone, order)? {
        Effect::Done(done) => {
            Ok(Some(done.message.replace("`fleet-atc resume`", "you write resume")))
        }
        Effect::Queued(_) | Effect::Answering(_) => Ok(None),
    }
}

fn status(pass: &Pass, memory: &Memory) -> String {
    let mut sessions: Vec<&Session> =
        memory.sessions.values().filter(|it| it.is_listed(pass.now) && !it.ignored).collect();
    let is_calm = |it: &Session| {
        matches!(
            it.seen.activity,
            Activity::Working { .. } | Activity::Idle(_) | Activity::Ended(_)
        )
    };
    sessions.sort_by_key(|session| is_calm(session));
    let line = |session: &&Session| {
        let paused = if memory.is_paused(session) { ", paused" } else { "" };
        let held = match session.is_held() {
            true if session.is_unstopped() => ", over its ceiling",
            true => ", held by a ceiling",
            false => "",
        };
        let age = Span::between(session.since, pass.now).rough();
        let needs = memory
            .needs
            .values()
            .map(|need| &need.fields)
            .filter(|it| it.key == Some(session.key) && it.kind != NeedKind::Idle);
        let needs: String = needs.map(|need| format!(", {}", need.id)).collect();
        format!("{}: {} for {age}{paused}{held}{needs}", session.seen.name, session.state)
    };
    let head = format!(
        "{}, {}.",
        text::counted(sessions.len(), "session", "sessions"),
        text::counted(memory.pressing_needs(), "need", "needs")
    );
    let problems = memory.problems().map(|problem| format!("Problem: {problem}"));
    [head]
        .into_iter()
        .chain(problems)
        .chain(sessions.iter().map(line))
        .collect::<Vec<_>>()
        .join("\n")
}

fn needs(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId) -> String {
    let Some(viewer) = pass.policy.channel(channel) else { return String::new() };
    let pressing = memory.needs.values().filter(|need| need.fields.kind != NeedKind::Idle);
    let needs: Vec<_> = pressing.map(|need| viewer.view(&need.fields)).collect();
    let asks = needs.iter().filter(|need| need.kind.is_question());
    asks.take(REPEATED).for_each(|need| push::again(pass, memory, need.id, channel, None));
    let lines = needs.iter().map(|need| {
        let words = text::clip(&text::one_line(&need.text), 100);
        format!("{} {} {}: {words}", need.id, need.name, need.kind.headline())
    });
    let list = lines.collect::<Vec<_>>().join("\n");
    if list.is_empty() { "Nothing needs you.".into() } else { list }
}

/// Tells the phone that a text came from how it went.
pub fn report(pass: &Pass, memory: &mut Memory, mail: &Mail, outcome: &Outcome) {
    let Some((channel, session)) = mail.origin.as_ref().zip(memory.sessions.get_mut(&mail.session))
    else {
        return;
    };
    let name = &session.seen.name;
    let words = match outcome {
        Outcome::Failed(why) => format!("Not delivered to {name}: {why}."),
        Outcome::Confirmed if mail.answers.is_some() => format!("Delivered to {name}."),
        Outcome::Confirmed => {
            session.awaited = Some((channel.clone(), mail.intended_at.unwrap_or(pass.now)));
            format!(
                "Delivered to {name}: {:?}. Its reply follows when its turn ends.",
                pass.policy.redactor.clip(mail.text.trim(), 60)
            )
        }
    };
    outbox::reply(pass, memory, channel, &words);
}

/// Says which texts have to wait, and brings back the replies of turns that have ended.
pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let mut delays = Vec::new();
    for mail in memory.mailbox.values_mut().filter(|mail| !mail.delay_told && !mail.busy) {
        if let Some((channel, hold)) =
            mail.origin.as_ref().zip(mail.hold.as_ref().filter(|it| !it.brief))
        {
            let name = &memory.sessions[&mail.session].seen.name;
            let words = format!(
                "Queued for {name}, since {}. It goes as soon as that is safe.",
                hold.reason
            );
            delays.push((channel.clone(), words));
            mail.delay_told = true;
        }
    }
    delays.iter().for_each(|(channel, words)| outbox::reply(pass, memory, channel, words));

    let mut replies = Vec::new();
    for session in memory.sessions.values_mut() {
        session.awaited.take_if(|(_, since)| pass.now > *since + AWAITED_FOR);
        let Some((channel, since)) = session.awaited.clone() else { continue };
        let (what, words) = match &session.seen.activity {
            Activity::Lost(_) | Activity::Ended(_) => ("has exited without a reply", None),
            _ if session.since < since => continue,
            Activity::Idle(Rest::Finished { .. }) => {
                let words = session.seen.last_words.clone();
                let words =
                    words.filter(|_| pass.policy.channel(&channel).is_some_and(|it| it.excerpts));
                (words.as_ref().map_or("has finished its turn", |_| "replies"), words)
            }
            Activity::Idle(_) => ("was interrupted before it replied", None),
            _ => continue,
        };
        let title = format!("{} {what}", session.seen.name);
        replies.push((channel, Alert::Reply { title, text: words.unwrap_or_default() }));
        session.awaited = None;
    }
    for (channel, alert) in replies {
        outbox::enqueue(pass, memory, &channel, alert);
    }
}
