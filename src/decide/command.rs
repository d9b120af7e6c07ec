//! Carries out what a caller asks for, if that caller may ask it.

use super::ceiling::{limit, stop};
use super::{Pass, answer, brain, heartbeat, mailbox, plea};
use crate::model::{
    Activity, Caller, Command, Denial, Done, Effect, EndReason, Exit, MailId, Memory, Pause,
    Presence, Purpose, Route, Session, SessionKey, Span, State, text,
};

const LONGEST_TEXT: usize = 100_000;
/// Messages that may wait for one session.
const MAILBOX_SIZE: usize = 50;

pub fn command(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    command: Command,
) -> Result<Effect, Denial> {
    let agent = match caller {
        Caller::Person | Caller::Phone => None,
        Caller::Agent(key) => memory.sessions.get(&key),
    };
    if let Some(agent) = agent
        && !matches!(
            command,
            Command::Send { raw: false, .. }
                | Command::Step { raw: false, .. }
                | Command::Answer { .. }
                | Command::Escalate { .. }
        )
    {
        let denial = refusal(agent);
        pass.log(Some(agent), "refused", &denial.message);
        return Err(denial);
    }
    let brain = agent.filter(|agent| memory.brain_name(agent.key).is_some()).map(|agent| agent.key);
    let deed = brain.map(|_| describe(&command));
    let effect = carry_out(pass, memory, caller, command);
    if let Some((key, deed)) = brain.zip(deed) {
        let refusal = effect.as_ref().err().map(|denial| format!("; not done: {denial}"));
        pass.log(memory.sessions.get(&key), "brain", deed + &refusal.unwrap_or_default());
    }
    effect
}

/// For the commands that an agent may give.
fn describe(command: &Command) -> String {
    match command {
        Command::Send { session, text, .. } => format!("send {session} {text:?}"),
        Command::Step { key, text, .. } => format!("send {key} {text:?}"),
        Command::Answer { need, words, .. } => format!("answer {need} {:?}", words.join(" ")),
        Command::Escalate { words } => format!("escalate {:?}", words.join(" ")),
        _ => String::new(),
    }
}

fn carry_out(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    command: Command,
) -> Result<Effect, Denial> {
    match command {
        Command::Step { key, text, raw, rest, within } => {
            let key = memory.find(&key.to_string())?.key;
            let id = post(pass, memory, caller, key, &text, raw)?;
            memory.mailbox.entry(id).and_modify(|mail| {
                (mail.rest, mail.is_followed, mail.expires) =
                    (Some(rest), true, Some(pass.now + within));
            });
            Ok(Effect::Queued(id))
        }
        Command::Escalate { words } => {
            plea::escalate(pass, memory, caller, &words).map(Effect::from)
        }
        Command::Appoint { name, charter, session } => {
            brain::appoint(pass, memory, name, charter, session).map(Effect::from)
        }
        Command::Dismiss { name } => Ok(brain::dismiss(pass, memory, &name)),
        Command::Beat { name } => heartbeat::beat(pass, memory, &name).map(Effect::from),
        Command::Send { session, text, raw } => {
            let key = memory.find(&session)?.key;
            post(pass, memory, caller, key, &text, raw).map(Effect::Queued)
        }
        Command::Answer { need, words, as_text } => {
            answer::take(pass, memory, caller, &need, &words, as_text)
        }
        Command::Pause { session, span } => pause(pass, memory, session, span).map(Effect::from),
        Command::Resume { session } => resume(pass, memory, caller, session).map(Effect::from),
        Command::Limit { target, budget, deadline } => {
            limit::set(pass, memory, target, budget, deadline).map(Effect::from)
        }
        Command::Clear { target } => limit::clear(pass, memory, target).map(Effect::from),
        Command::Stop { session } => stop(pass, memory, &session),
        Command::Away => {
            memory.fleet.stated = Some(Presence::Away);
            let quiet = pass.policy.settings.notify.quiet_hours.map(String::from);
            let quiet = quiet.map(|hours| format!(", except in your quiet hours ({hours})"));
            Ok(format!(
                "Away until `fleet-atc back`: questions are pushed{}.",
                quiet.unwrap_or_default()
            )
            .into())
        }
        Command::Back { span } => {
            let until = pass.now + span;
            memory.fleet.stated = Some(Presence::Back { until });
            Ok(Effect::from(format!(
                "Present until {}, and after that while you use tmux: only urgent needs are pushed.",
                pass.clock(until)
            )))
        }
    }
}

/// What an agent is told when it asks for more than it may.
pub fn refusal(agent: &Session) -> Denial {
    Exit::Refused.because(format!(
        "this was run from inside the agent session {}, and an agent may only read, `send` without --raw, `answer` a question and `escalate`; run it from a terminal of your own",
        agent.seen.name
    ))
}

fn pause(
    pass: &mut Pass,
    memory: &mut Memory,
    session: Option<String>,
    span: Option<Span>,
) -> Result<String, Denial> {
    let key = session.map(|wanted| memory.find(&wanted).map(|found| found.key)).transpose()?;
    let pause = Pause { until: span.map(|span| pass.now + span) };
    let who = match key.and_then(|key| memory.sessions.get_mut(&key)) {
        Some(session) => {
            session.pause = Some(pause);
            session.seen.name.clone()
        }
        None => {
            memory.fleet.pause = Some(pause);
            memory.sessions.values_mut().for_each(|session| session.exempt = false);
            "all sessions".to_owned()
        }
    };
    let until = pause.until.map_or("`fleet-atc resume`".into(), |until| pass.clock(until));
    let done = format!("Paused {who} until {until}.");
    pass.log(key.and_then(|key| memory.sessions.get(&key)), "paused", &done);
    Ok(done)
}

fn resume(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    session: Option<String>,
) -> Result<String, Denial> {
    let key = session.map(|wanted| memory.find(&wanted).map(|found| found.key)).transpose()?;
    let is_meant = |each: SessionKey| key.is_none_or(|key| key == each);
    // A word in a chat lifts no ceiling.
    let freed = limit::lift(pass, memory, |each, _| caller == Caller::Person && is_meant(each));
    let meant =
        memory.sessions.values_mut().filter(|it| caller == Caller::Person && is_meant(it.key));
    let loops = meant.filter_map(|session| stop::take_back(pass, session).then_some(())).count();
    let held = memory
        .sessions
        .values()
        .filter(|s| is_meant(s.key) && s.may_go_on() && s.is_held())
        .count();
    let sessions = |count: usize| text::counted(count, "session", "sessions");
    let ceilings = [
        (freed > 0).then(|| format!(" Freed {} from a past deadline.", sessions(freed))),
        (loops > 0).then(|| {
            format!(" Let {} go on.", text::counted(loops, "stopped loop", "stopped loops"))
        }),
        (held > 0)
            .then(|| format!(" A ceiling still holds {}; see `fleet-atc limit`.", sessions(held))),
    ];
    let ceilings: String = ceilings.into_iter().flatten().collect();
    let Some(key) = key else {
        (memory.fleet.pause, memory.fleet.damage, memory.fleet.forgotten_before) =
            Default::default();
        memory.sessions.values_mut().for_each(|session| session.pause = None);
        pass.log(None, "unpaused", "a person lifted every pause");
        return Ok(format!("No session is paused now.{ceilings}"));
    };
    let others = memory.fleet.pause;
    memory.sessions.entry(key).and_modify(|session| (session.pause, session.exempt) = (None, true));
    let session = &memory.sessions[&key];
    pass.log(Some(session), "unpaused", "a person lifted its pause");
    let rest = others.map_or("", |_| " All other sessions stay paused.");
    Ok(format!("{} is not paused now.{rest}{ceilings}", session.seen.name))
}

fn stop(pass: &mut Pass, memory: &mut Memory, wanted: &str) -> Result<Effect, Denial> {
    let key = memory.find(wanted)?.key;
    let Some(session) = memory.sessions.get_mut(&key) else {
        return Err(Exit::Missing.because("it has gone"));
    };
    let name = session.seen.name.clone();
    if session.state == State::Lost {
        // The person knows of the loss, so it needs no more reporting and no revival.
        (session.state, session.seen.activity, session.departure) =
            (State::Ended, Activity::Ended(None), None);
        return Ok(format!("{name} was lost, and will no longer be reported.").into());
    }
    if !(session.is_live() || (session.is_loop() && session.may_go_on())) {
        return Ok(format!("{name} has already exited.").into());
    }
    stop::by_hand(pass, memory, key, EndReason::ByHand);
    Ok(Effect::Done(Done { message: format!("Stopping {name}."), key: Some(key) }))
}

/// The name that goes in front of a caller's text.
pub fn sender(memory: &Memory, caller: Caller) -> String {
    match caller {
        Caller::Person => "person".into(),
        Caller::Phone => "phone".into(),
        Caller::Agent(key) if let Some(name) = memory.brain_name(key) => format!("brain {name}"),
        Caller::Agent(key) => {
            format!("agent {}", memory.sessions.get(&key).map_or("", |agent| &agent.seen.name))
        }
    }
}

/// Puts text in a session's mailbox.
pub fn post(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    key: SessionKey,
    written: &str,
    raw: bool,
) -> Result<MailId, Denial> {
    let session = &memory.sessions[&key];
    let name = &session.seen.name;
    if written.len() > LONGEST_TEXT {
        let advice = "put it in a file and send the file's name";
        return Err(Exit::Usage.because(format!("the text is over {LONGEST_TEXT} bytes; {advice}")));
    }
    if text::squeezed(written).is_empty() {
        return Err(Exit::Usage.because("the text is empty"));
    }
    if session.ignored {
        return Err(Exit::Refused.because(format!("a [[rule]] in the policy ignores {name}")));
    }
    if !session.is_live() {
        return Err(Exit::Missing.because(format!("not delivered: {name} has exited")));
    }
    if let Route::None(reason) = &session.seen.route {
        return Err(Exit::Missing.because(format!("not delivered to {name}, since {reason}")));
    }
    if matches!(caller, Caller::Agent(_)) && session.seen.activity.failure().is_some() {
        return Err(Exit::Refused.because(format!("not sent to {name}: {}", mailbox::IN_ERROR)));
    }
    if memory.mail_for(key).count() >= MAILBOX_SIZE {
        let full = format!("not delivered: {MAILBOX_SIZE} messages are already waiting for {name}");
        return Err(Exit::Missing.because(full));
    }
    let purpose = if matches!(caller, Caller::Agent(_)) { Purpose::Agent } else { Purpose::Person };
    let sender = sender(memory, caller);
    let text = if raw { text::typeable(written) } else { text::relayed(&sender, written) };
    pass.log(Some(session), "queued", format!("a message from {sender}"));
    Ok(mailbox::queue(pass, memory, key, text, purpose))
}
