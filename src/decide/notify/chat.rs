//! Carries out what the person writes in a chat, and writes back.

use clap::ValueEnum;
use itertools::Itertools;

use super::{lists, outbox, push, taps};
use crate::decide::brain::duty;
use crate::decide::command::{self, revive};
use crate::decide::needs::{answer, thread};
use crate::decide::pass::{Pass, Tell};
use crate::decide::send::message;
use crate::model::{
    Action, Activity, Alert, Caller, ChannelId, ChatList, Command, CostPeriod, Delay, Denial,
    Effect, Event, Exit, Inquiry, Mail, Memory, NeedFields, NeedId, NeedKind, Outcome,
    Presentation, Purpose, Rest, Span, State, Thread, WriteUp, text, turn_down,
};

const HELP: &str = "\
Write one of these:
status
needs
screen NAME
explain NAME
cost [today]
quota
report
NAME: text for that session
k7: your answer to need k7
pause [NAME]
resume [NAME]
stop NAME
revive NAME";
/// The commands that are followed by a name.
pub const NAMING: [&str; 6] = ["pause", "resume", "stop", "revive", "screen", "explain"];
/// With no name, each host has a part in these.
pub const FOR_ALL_HOSTS: [&str; 4] = ["pause", "resume", "needs", "status"];
/// Those that `needs` puts again, each with its buttons.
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
        let id = NeedId::try_from(memory.hub.without_own_name(id).to_lowercase()).ok();
        id.filter(|id| memory.named(&id.to_string()).is_err())
            .zip(Some(words.trim_start_matches([':', ' '])))
    };
    pass.log(None, Event::PhoneText(&text::clip(&pass.excerpt(written), 200)));
    // An answer is tied to its question, and so is as good late as early.
    let result = match (replied.or_else(addressed), age) {
        (Some((id, words)), _) => respond(pass, memory, channel, id, words),
        (None, Some(age)) => {
            let (words, age) = (pass.policy.redactor.clip(written, 60), age.rough());
            let why = format!("{words:?} was written {age} ago, so it was not carried out");
            Err(Exit::Missing.because(why))
        }
        (None, None) => obey(pass, memory, channel, written),
    };
    if let Some(words) = result.unwrap_or_else(|denial| Some(denial.message)) {
        outbox::reply(pass, memory, channel, &words);
    }
}

type Said = Result<Option<String>, Denial>;

fn respond(pass: &mut Pass, memory: &mut Memory, on: &ChannelId, id: NeedId, words: &str) -> Said {
    let need = thread::open(memory, id)?.fields.clone();
    let from = memory.threads.get(&id).map_or(0, |thread| thread.draft.len());
    if let Some(choices) = answer::read(memory, &need, from, &[words.to_owned()], false)? {
        taps::advance(pass, memory, &need, on, choices).map(|()| None)
    } else {
        taps::in_words(pass, memory, &need, on, words).map(|()| None)
    }
}

fn obey(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId, written: &str) -> Said {
    // A name can hold a colon of its own, so the longest one that exists is meant.
    let line = written.lines().next().unwrap_or_default();
    let colons: Vec<usize> = line.match_indices(':').map(|(at, _)| at).take(4).collect();
    let known = colons.iter().rev().find(|&&at| memory.named(&written[..at]).is_ok());
    let (verb, name) = verb_and_rest(written);
    let is_verb = NAMING.contains(&verb.as_str()) && memory.named(name).is_ok();
    if let Some(&at) = known.or(colons.first()).filter(|_| !is_verb) {
        let key = memory.named(&written[..at])?.key;
        // It reads like an answer, and would reach the session only after the dialog, as one to
        // whatever comes next.
        let is_asking = memory.sessions[&key].state == State::Asking;
        let is_its =
            |it: &&NeedFields| is_asking && it.key == Some(key) && it.kind == NeedKind::Ask;
        let asked = memory.open_needs().find(is_its).map(|need| need.id);
        if let Some(id) = asked {
            let note = format!("Your text was not sent. Answer {id} first.");
            push::send(pass, memory, id, channel, Presentation::again(Some(note)));
            return Ok(None);
        }
        let mail = message::post(pass, memory, Caller::Phone, key, &written[at + 1..], false)?;
        taps::follow(memory, mail, channel);
        return Ok(None);
    }
    let session = || match name.trim() {
        "" => Ok(None),
        name => memory.named(name).map(|session| Some(session.key.to_string())),
    };
    // A sentence that merely starts with such a word is for the brain.
    let is_command = is_verb || !name.trim().contains(char::is_whitespace);
    let period = if name.is_empty() {
        Ok(CostPeriod::default())
    } else {
        CostPeriod::from_str(name.trim(), true)
    };
    let mut ask = |inquiry| {
        pass.act(Action::Report(WriteUp::Asked(channel.clone(), inquiry)));
        Ok(None)
    };
    let order = match (verb.as_str(), name.is_empty()) {
        ("status", true) => return list(pass, memory, channel, ChatList::Status),
        ("needs", true) => {
            ask_again(pass, memory, channel);
            return list(pass, memory, channel, ChatList::Needs);
        }
        ("help", true) | ("start", _) if verb == "help" || written.starts_with('/') => {
            return Ok(Some(HELP.into()));
        }
        ("pause", _) => Command::Pause { session: session()?, span: None },
        ("resume", _) => Command::Resume { session: session()? },
        (verb, true) if NAMING.contains(&verb) => {
            turn_down!(Usage, "Which session? Write {verb} NAME.")
        }
        ("quota", true) => return ask(Inquiry::Quota),
        ("report", true) => return ask(Inquiry::Report),
        ("cost", _) if let Ok(period) = period => return ask(Inquiry::Cost(period)),
        ("screen", _) if is_command => return ask(Inquiry::Screen(memory.named(name)?.key)),
        ("explain", _) if is_command => return ask(Inquiry::Explain(memory.named(name)?.key)),
        ("revive", _) if is_command => {
            let key = memory.named(name)?.key;
            return revive::begin(pass, memory, Caller::Phone, key, Some(channel)).map(Some);
        }
        ("stop", false) => Command::Stop { session: session()?.unwrap_or_default() },
        _ => {
            let nobody = || Exit::Usage.because(format!("That went to no session. {HELP}"));
            let mut brains =
                memory.brains.values().filter_map(|it| memory.sessions.get(&it.session?));
            let brain = duty::on_duty(memory).map(|(_, it)| it).or(brains.find(|it| it.is_live()));
            let key = brain.filter(|_| verb != "stop").ok_or_else(nobody)?.key;
            let mail = message::post(pass, memory, Caller::Phone, key, written, false)?;
            taps::follow(memory, mail, channel);
            return Ok(None);
        }
    };
    let others = memory.hub.heard().map(|it| it.0).filter(|_| name.is_empty()).join(", ");
    let others = if others.is_empty() { others } else { format!(" The same goes for {others}.") };
    match command::take(pass, memory, Caller::Phone, order)? {
        Effect::Done(done) => Ok(Some(done.message + &others)),
        _ => Ok(None),
    }
}

/// In lower case, without the slash or the full stop that a phone may add.
pub fn verb_and_rest(written: &str) -> (String, &str) {
    let (verb, rest) = written.split_once(char::is_whitespace).unwrap_or((written, ""));
    (verb.trim_start_matches('/').trim_end_matches('.').to_lowercase(), rest)
}

/// This host's part in a word for all of them. Another host replies.
pub fn follow(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId, written: &str) {
    let order = match verb_and_rest(written.trim()).0.as_str() {
        "pause" => Command::Pause { session: None, span: None },
        "resume" => Command::Resume { session: None },
        "needs" => return ask_again(pass, memory, channel),
        _ => return,
    };
    // Neither can fail when it names no session.
    let _ = command::take(pass, memory, Caller::Phone, order);
}

fn ask_again(pass: &mut Pass, memory: &mut Memory, channel: &ChannelId) {
    let asks = memory.pressing().filter(|need| need.kind.is_question() || !need.actions.is_empty());
    for id in Vec::from_iter(asks.take(REPEATED).map(|need| need.id)) {
        push::send(pass, memory, id, channel, Presentation::again(None));
    }
}

fn list(pass: &mut Pass, memory: &Memory, channel: &ChannelId, list: ChatList) -> Said {
    if !memory.hub.hosts.is_empty() {
        pass.act(Action::Report(WriteUp::Asked(channel.clone(), Inquiry::List(list))));
        return Ok(None);
    }
    Ok(Some(lists::of(list, memory, pass.policy, channel, pass.now)))
}

/// Tells the phone that a text came from how it went.
pub fn report(pass: &mut Pass, memory: &mut Memory, mail: &Mail, outcome: &Outcome) {
    let Some(channel) = &mail.origin else { return };
    let Some(session) = memory.sessions.get_mut(&mail.session) else { return };
    let name = &session.seen.name;
    let words = match outcome {
        Outcome::Failed(why) => format!("Not delivered to {name}: {why}."),
        Outcome::Confirmed if mail.answers.is_some() => format!("Delivered to {name}."),
        Outcome::Confirmed if mail.purpose == Purpose::Nudge => format!("Told {name} to continue."),
        Outcome::Confirmed => {
            session.contact.awaited = Some((channel.clone(), mail.intended_at.unwrap_or(pass.now)));
            let text = pass.policy.redactor.clip(mail.text.trim(), 60);
            format!("Delivered to {name}: {text:?}. Its reply follows when its turn ends.")
        }
    };
    outbox::reply(pass, memory, channel, &words);
    // The button that was pressed for it is spent.
    let need = mail.answers.and_then(|id| thread::open(memory, id).ok());
    if let Some(need) = need.filter(|it| !it.fields.replies().is_empty()) {
        pass.to_tell.push(Tell::Again(
            need.fields.id,
            channel.clone(),
            "Please answer again.".into(),
        ));
    }
}

/// Says which texts have to wait, and brings back the replies of turns that have ended.
pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let mut delays = Vec::new();
    for mail in memory.mailbox.values_mut().filter(|mail| !mail.delay_told && !mail.busy) {
        if let (Some(channel), Some(Delay { reason, brief: false, .. })) =
            (&mail.origin, &mail.delay)
        {
            let name = &memory.sessions[&mail.session].seen.name;
            let words =
                format!("Queued for {name}, since {reason}. It goes as soon as that is safe.");
            delays.push((channel.clone(), words));
            mail.delay_told = true;
        }
    }
    delays.iter().for_each(|(channel, words)| outbox::reply(pass, memory, channel, words));

    let mut replies = Vec::new();
    for session in memory.sessions.awake_mut() {
        session.contact.awaited.take_if(|(_, since)| pass.now > *since + AWAITED_FOR);
        let Some((channel, since)) = session.contact.awaited.clone() else { continue };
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
        session.contact.awaited = None;
    }
    for (channel, alert) in replies {
        outbox::enqueue(pass, memory, &channel, alert);
    }
}
