//! Carries out what a caller asks for, if that caller may ask it.

mod pause;
pub mod remedy;
mod respond;
mod retry;
pub mod revive;

use crate::decide::brain::{heartbeat, setup};
use crate::decide::ceiling::{limit, stop};
use crate::decide::needs::escalate;
use crate::decide::pass::Pass;
use crate::decide::send::message;
use crate::decide::work;
use crate::model::{
    Caller, Command, Denial, Done, Effect, EndReason, Event, Exit, LimitTarget, Memory, Presence,
    Session, State,
};

pub fn take(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    command: Command,
) -> Result<Effect, Denial> {
    let agent = match caller {
        Caller::Person | Caller::Phone | Caller::AgentElsewhere { .. } => None,
        Caller::Agent(key) => memory.sessions.get(&key),
    };
    if let Some(agent) = agent.filter(|_| !is_for_agents(&command)) {
        let denial = refusal(agent);
        pass.log(Some(agent), Event::Refused(&denial));
        return Err(denial);
    }
    let brain = agent.filter(|agent| memory.brain_name(agent.key).is_some()).map(|agent| agent.key);
    let logged = brain.map(|key| (key, command.clone()));
    let effect = carry_out(pass, memory, caller, command);
    if let Some((key, command)) = logged {
        pass.log(memory.session(key), Event::BrainCommand(&command, effect.as_ref().err()));
    }
    effect
}

fn is_for_agents(command: &Command) -> bool {
    match command {
        Command::Send { raw, .. } => !raw,
        Command::Work(command) => command.is_for_agents(),
        _ => matches!(command, Command::Answer { .. } | Command::Escalate { .. }),
    }
}

/// Another host's command is checked here, whatever that host has checked.
pub fn relayed(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    command: Command,
) -> Result<Effect, Denial> {
    let denial = match caller {
        _ if !command.may_cross_hub() => stays_at_home(),
        Caller::Agent(_) => {
            Exit::Refused.because("another host cannot speak for an agent of this one")
        }
        Caller::AgentElsewhere { key, .. } if !is_for_agents(&command) => {
            refusal_of(&key.to_string())
        }
        _ => return take(pass, memory, caller, command),
    };
    pass.log(None, Event::Refused(&denial));
    Err(denial)
}

pub fn stays_at_home() -> Denial {
    Exit::Refused.because(
        "that never crosses the hub: run --raw, `goal` and `sequence` on the session's own host",
    )
}

fn carry_out(
    pass: &mut Pass,
    memory: &mut Memory,
    caller: Caller,
    command: Command,
) -> Result<Effect, Denial> {
    Ok(match command {
        Command::Send { session, text, raw } => {
            let key = memory.find(&session)?.key;
            Effect::Queued(message::post(pass, memory, caller, key, &text, raw)?)
        }
        Command::Work(command) => work::command(pass, memory, caller, command)?,
        Command::Answer { need, words, as_text } => {
            respond::take(pass, memory, caller, &need, &words, as_text)?
        }
        Command::Escalate { words } => escalate::escalate(pass, memory, caller, &words)?.into(),
        Command::SetUpBrain { name, setup, session } => {
            setup::set_up(pass, memory, name, setup, session)?.into()
        }
        Command::TearDownBrain { name } => setup::tear_down(pass, memory, &name),
        Command::Heartbeat { name } => heartbeat::beat(pass, memory, &name)?.into(),
        Command::Pause { session, span } => {
            pause::pause(pass, memory, caller, session, span)?.into()
        }
        Command::Resume { session } => pause::resume(pass, memory, caller, session)?.into(),
        Command::Limit { target, budget, deadline, keep } => {
            let key = if let LimitTarget::Session(it) = &target {
                Some(memory.find(it)?.key.into())
            } else {
                None
            };
            Effect::Done(Done {
                message: limit::set(pass, memory, target, budget, deadline, keep)?,
                key,
            })
        }
        Command::Clear { target } => limit::clear(pass, memory, target)?.into(),
        Command::Stop { session } => stop(pass, memory, &session)?,
        Command::Revive { session } => {
            let key = memory.find(&session)?.key;
            let message = revive::begin(pass, memory, caller, key, None)?;
            Effect::Done(Done { message, key: Some(key.into()) })
        }
        Command::Remedy { need, remedy } => {
            remedy::take(pass, memory, caller, (need.id, remedy), None)?
        }
        Command::Away => {
            memory.person.stated = Some(Presence::Away);
            let quiet = pass.policy.settings.notify.quiet_hours.map(String::from);
            let quiet =
                quiet.map_or(String::new(), |it| format!(", except in your quiet hours ({it})"));
            format!("Away until `fleet-atc back`: questions are pushed{quiet}.").into()
        }
        Command::Back { span } => {
            memory.person.stated = Some(Presence::Back { until: pass.now + span });
            let until = pass.clock(pass.now + span);
            format!("Present until {until}, and after that while you use tmux: only urgent needs are pushed.").into()
        }
    })
}

/// What an agent is told when it asks for more than it may.
pub fn refusal(agent: &Session) -> Denial {
    refusal_of(&agent.seen.name)
}

fn refusal_of(name: &str) -> Denial {
    Exit::Refused.because(format!(
        "this was run from inside the agent session {name}, and an agent may only read, `send` or `sequence` without --raw, `answer` a question and `escalate`; run it from a terminal of your own"
    ))
}

fn stop(pass: &mut Pass, memory: &mut Memory, wanted: &str) -> Result<Effect, Denial> {
    let session = memory.find(wanted)?;
    let (key, name) = (session.key, session.seen.name.clone());
    if session.state == State::Lost {
        // The person knows of the loss, so it needs no more reporting and no revival.
        memory.sessions.change(key, Session::write_off);
        return Ok(format!("{name} was lost, and will no longer be reported.").into());
    }
    if !(session.is_live() || (session.is_loop() && session.may_go_on())) {
        return Ok(format!("{name} has already exited.").into());
    }
    stop::by_hand(pass, memory, key, EndReason::ByHand);
    Ok(Effect::Done(Done { message: format!("Stopping {name}."), key: Some(key.into()) }))
}
