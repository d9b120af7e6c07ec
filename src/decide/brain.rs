//! Says which session is a brain and which brain is on duty, keeps questions for it for a while, and
//! starts it again when it is lost.

use std::sync::Arc;

use super::liveness::{self, GATHER};
use super::{Pass, ceiling, notice};
use crate::model::{
    Action, Activity, Brain, Charter, Denial, Done, Effect, EndReason, Exit, Memory, NeedFields,
    Revival, Route, Session, Span, State, Tidings, text,
};

/// A brain that has been set up keeps what it has been told.
pub fn appoint(
    pass: &mut Pass,
    memory: &mut Memory,
    name: String,
    charter: Charter,
    session: Option<String>,
) -> Result<String, Denial> {
    let session = session.map(|wanted| memory.find(&wanted)).transpose()?;
    if let Some(session) = session {
        let other = memory.brain_name(session.key).filter(|other| *other != name);
        let fault = match (&session.seen.route, other) {
            _ if !session.is_supervised() => Some("it has exited, or a rule ignores it".into()),
            (Route::None(why), _) => Some(why.clone()),
            (_, other) => other.map(|other| format!("it is the brain {other}")),
        };
        if let Some(why) = fault {
            return Err(
                Exit::Usage.because(format!("{} cannot be the brain: {why}", session.seen.name))
            );
        }
    }
    let key = session.map(|session| session.key);
    if memory.fleet.brains.get(&name).is_none_or(|old| old.charter != charter || key.is_some()) {
        pass.log(None, "brain-setup", format!("{name}, with heartbeats from: {}", charter.pacer));
    }
    let brain = memory.fleet.brains.entry(name.clone()).or_insert_with(|| Brain {
        charter: charter.clone(),
        session: None,
        beat_at: pass.now,
        due: false,
        nudged_at: None,
        told: Tidings { finished_until: pass.now, ..Tidings::default() },
        nudge: None,
        heard_until: pass.now,
        restarts: Vec::new(),
    });
    (brain.session, brain.charter) = (key.or(brain.session), charter);
    bind(pass, memory);
    Ok(name)
}

/// A session that we started for it is ended. One that was adopted goes on as any other.
pub fn dismiss(pass: &mut Pass, memory: &mut Memory, name: &str) -> Effect {
    let Some(brain) = memory.fleet.brains.remove(name) else {
        return format!("There is no brain {name}.").into();
    };
    pass.log(None, "brain-teardown", name);
    memory
        .mailbox
        .retain(|id, mail| mail.busy || brain.nudge.as_ref().is_none_or(|(nudge, _)| nudge != id));
    let message = format!("{name} is no longer a brain.");
    let own = brain.session.filter(|_| !brain.charter.adopted);
    match own.and_then(|key| memory.sessions.get_mut(&key)) {
        Some(session) if session.is_live() => {
            let (key, message) = (session.key, format!("{message} Its session was ended."));
            ceiling::stop::by_hand(pass, memory, key, EndReason::BrainRemoved);
            Effect::Done(Done { message, key: Some(key) })
        }
        Some(session) => {
            retire(session);
            message.into()
        }
        None => message.into(),
    }
}

fn retire(session: &mut Session) {
    (session.state, session.seen.activity, session.departure) =
        (State::Ended, Activity::Ended(None), None);
}

/// A brain with no live session is the one that runs in its folder, which serves nothing else.
pub fn bind(pass: &mut Pass, memory: &mut Memory) {
    let Memory { fleet, sessions, .. } = memory;
    for (name, brain) in &mut fleet.brains {
        let is_live =
            brain.session.and_then(|key| sessions.get(&key)).is_some_and(Session::is_live);
        let is_there =
            |it: &&Session| it.is_live() && !it.seen.one_shot && it.seen.cwd == brain.charter.dir;
        if let Some(found) = sessions.values().find(is_there).map(|it| it.key).filter(|_| !is_live)
        {
            let before = brain.session.replace(found).and_then(|key| sessions.get_mut(&key));
            before.into_iter().filter(|old| old.state == State::Lost).for_each(retire);
            brain.charter.adopted = false;
        }
        let Some(session) = brain.session.and_then(|key| sessions.get_mut(&key)) else { continue };

        if session.brain.as_ref() != Some(name) {
            session.brain = Some(name.clone());
            pass.log(Some(session), "brain", format!("it is the brain {name}"));
        }
    }
}

/// Its session, or why it cannot take a question.
pub fn fit<'a>(memory: &'a Memory, brain: &Brain) -> Result<&'a Session, String> {
    let session = brain.session.and_then(|key| memory.sessions.get(&key));
    let session = session.filter(|session| session.is_live()).ok_or("it is not running")?;
    let has_alarm = session.incident.as_ref().is_some_and(|incident| incident.alarm.is_some());
    match (&session.seen.route, session.state) {
        _ if session.ignored => Err("a rule ignores it".into()),
        _ if session.is_held() || session.is_closing() => Err("a ceiling holds it".into()),
        _ if memory.is_paused(session) => Err("it is paused".into()),
        (_, state @ (State::Asking | State::Limited | State::Stalled)) => {
            Err(format!("it is {state}"))
        }
        (_, State::Error) if has_alarm => Err("it has an error".into()),
        (Route::None(_), State::Unknown) => Err("its state is not known".into()),
        (Route::None(why), _) => Err(why.clone()),
        _ => Ok(session),
    }
}

/// The first by name that is fit. Any others stand by, so that nothing is answered or paid for twice.
pub fn on_duty(memory: &Memory) -> Option<(&String, &Session)> {
    memory.fleet.brains.iter().find_map(|(name, brain)| Some((name, fit(memory, brain).ok()?)))
}

/// Whether a question is one for the brain that is on duty.
pub fn is_asked(memory: &Memory, need: &NeedFields) -> bool {
    let session = need.key.and_then(|key| memory.sessions.get(&key));
    let is_workers = session.is_some_and(|it| {
        memory.brain_name(it.key).is_none()
            && it.awaited.is_none()
            && !it.is_held()
            && !memory.is_paused(it)
    });
    need.is_for_brain() && is_workers && !memory.fleet.present
}

pub fn restart(pass: &mut Pass, memory: &mut Memory) {
    let names: Vec<String> = memory.fleet.brains.keys().cloned().collect();
    for name in names {
        let lost = memory.fleet.brains[&name].session.and_then(|key| memory.sessions.get(&key));
        if lost
            .is_some_and(|it| it.state == State::Ended && !it.is_ending() && it.since == pass.now)
            && memory.fleet.noticed.insert(format!("exit {name}"), pass.now) != Some(pass.now)
        {
            let text = format!(
                "The brain {name} has exited, so questions go to you. `fleet-atc brain setup {name}` starts it again."
            );
            notice(pass, memory, text);
            continue;
        }
        let is_new = |it: &&Session| {
            it.state == State::Lost && !it.ignored && liveness::revival(it).is_none()
        };
        let Some(lost) = lost.filter(is_new).filter(|it| pass.reached(it.since + GATHER)) else {
            continue;
        };
        let (key, is_paused) = (lost.key, memory.is_paused(lost));
        let Some((brain, session)) =
            memory.fleet.brains.get_mut(&name).zip(memory.sessions.get_mut(&key))
        else {
            continue;
        };
        brain.restarts.retain(|&at| pass.now < at + Span::hours(24));
        let launch = session.seen.relaunch.clone().and_then(Result::ok).map(Arc::unwrap_or_clone);
        let times = text::counted(brain.restarts.len(), "time", "times");
        let objections = [
            (session.is_held(), "a ceiling holds it".to_owned()),
            (is_paused, "it is paused".into()),
            (brain.charter.adopted && launch.is_none(), "how it was started is not known".into()),
            (
                brain.restarts.len() >= pass.policy.settings.brain.max_restarts as usize,
                format!("it has been restarted {times} in a day (max_restarts)"),
            ),
        ];
        if let Some((_, why)) = objections.into_iter().find(|(applies, _)| *applies) {
            liveness::set_revival(session, Revival::Refused(why));
            continue;
        }
        brain.restarts.push(pass.now);
        // It may have died with a question half dealt with.
        brain.told.needs.clear();
        liveness::set_revival(session, Revival::Started(pass.now));
        pass.log(Some(session), "restart", format!("restart {} of the day", brain.restarts.len()));
        pass.out.actions.push(Action::Restart {
            key,
            name: name.clone(),
            charter: brain.charter.clone(),
            launch,
        });
        notice(pass, memory, format!("The brain {name} was lost, and is being started again."));
    }
}
