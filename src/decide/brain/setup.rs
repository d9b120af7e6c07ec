//! Sets a brain up and tears it down, and says which session it is.

use crate::decide::ceiling::stop;
use crate::decide::pass::Pass;
use crate::model::{
    Ability, Brain, BrainSetup, Denial, Done, Effect, EndReason, Event, Memory, Session, State,
    Told, turn_down,
};

/// A brain that has been set up keeps what it has been told.
pub fn set_up(
    pass: &mut Pass,
    memory: &mut Memory,
    name: String,
    setup: BrainSetup,
    session: Option<String>,
) -> Result<String, Denial> {
    let session = session.map(|wanted| memory.find(&wanted)).transpose()?;
    if let Some(session) = session {
        let other = memory.brain_name(session.key).filter(|other| *other != name);
        let fault = match (session.seen.routes.able(Ability::Send), other) {
            _ if !session.is_supervised() => Some("it has exited, or a rule ignores it".into()),
            (Err(why), _) => Some(why.to_string()),
            (_, other) => other.map(|other| format!("it is the brain {other}")),
        };
        if let Some(why) = fault {
            turn_down!(Usage, "{} cannot be the brain: {why}", session.seen.name);
        }
    }
    let key = session.map(|session| session.key);
    if memory.brains.get(&name).is_none_or(|old| old.setup != setup || key.is_some()) {
        pass.log(None, Event::BrainSetUp(&name, setup.heartbeat_source));
    }
    let brain = memory.brains.entry(name.clone()).or_insert_with(|| Brain {
        setup: setup.clone(),
        session: None,
        beat_at: pass.now,
        due: false,
        nudged_at: None,
        told: Told { finished_until: pass.now, ..Told::default() },
        nudge: None,
        heard_until: pass.now,
        restarts: Vec::new(),
    });
    (brain.session, brain.setup) = (key.or(brain.session), setup);
    bind(pass, memory);
    Ok(name)
}

/// A session that we started for it is ended. One that was adopted goes on as any other.
pub fn tear_down(pass: &mut Pass, memory: &mut Memory, name: &str) -> Effect {
    let Some(brain) = memory.brains.remove(name) else {
        return format!("There is no brain {name}.").into();
    };
    pass.log(None, Event::BrainTornDown(name));
    let nudge = brain.nudge.map(|(id, _)| id);
    memory.mailbox.retain(|&id, mail| mail.busy || nudge != Some(id));
    let message = format!("{name} is no longer a brain.");
    let own = brain.session.filter(|_| !brain.setup.adopted);
    match memory.session_mut(own) {
        Some(session) if session.is_live() => {
            let (key, message) = (session.key, format!("{message} Its session was ended."));
            stop::by_hand(pass, memory, key, EndReason::BrainRemoved);
            Effect::Done(Done { message, key: Some(key.into()) })
        }
        Some(session) => {
            session.write_off();
            message.into()
        }
        None => message.into(),
    }
}

/// A brain with no live session is the one that runs in its folder, which serves nothing else.
pub fn bind(pass: &mut Pass, memory: &mut Memory) {
    let Memory { brains, sessions, .. } = memory;
    for (name, brain) in brains {
        let is_live =
            brain.session.and_then(|key| sessions.get(&key)).is_some_and(Session::is_live);
        let is_there = |it: &&Session| {
            it.is_live() && !it.seen.is_one_shot() && it.seen.cwd == brain.setup.dir
        };
        let found = (!is_live).then(|| sessions.values().find(is_there).map(|it| it.key));
        if let Some(found) = found.flatten() {
            let before = brain.session.replace(found).and_then(|key| sessions.get_mut(&key));
            before.into_iter().filter(|old| old.state == State::Lost).for_each(Session::write_off);
            brain.setup.adopted = false;
        }
        let Some(session) = brain.session.and_then(|key| sessions.get_mut(&key)) else { continue };

        if session.brain.as_ref() != Some(name) {
            session.brain = Some(name.clone());
            pass.log(Some(session), Event::BrainBound(name));
        }
    }
}
