//! Starts a brain again when it is lost.

use std::sync::Arc;

use crate::decide::pass::{Pass, notice};
use crate::decide::session::liveness;
use crate::model::{Action, Event, Memory, Revival, Span, State, Topic, text};

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    for name in Vec::from_iter(memory.brains.keys().cloned()) {
        let Some(lost) = memory.brains[&name].session.and_then(|key| memory.sessions.get(&key))
        else {
            continue;
        };
        let has_exited = lost.state == State::Ended && !lost.is_ending() && lost.since == pass.now;
        let noticed = &mut memory.notify.noticed;
        if has_exited && noticed.insert(Topic::BrainExit(name.clone()), pass.now) != Some(pass.now)
        {
            let text = format!(
                "The brain {name} has exited, so questions go to you. `fleet-atc brain setup {name}` starts it again."
            );
            notice(pass, memory, text);
            continue;
        }
        let is_new =
            lost.state == State::Lost && !lost.ignored && liveness::revival(lost).is_none();
        if !is_new || !pass.reached(lost.since + liveness::GATHER) {
            continue;
        }
        let (key, is_paused) = (lost.key, memory.is_paused(lost));
        let Some(brain) = memory.brains.get_mut(&name) else { continue };
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        brain.restarts.retain(|&at| pass.now < at + Span::hours(24));
        let launch = session.seen.relaunch.clone().and_then(Result::ok).map(Arc::unwrap_or_clone);
        let times = text::counted(brain.restarts.len(), "time", "times");
        let is_spent = brain.restarts.len() >= pass.policy.settings.brain.max_restarts as usize;
        let objections = [
            (session.is_held(), "a ceiling holds it".to_owned()),
            (is_paused, "it is paused".into()),
            (brain.setup.adopted && launch.is_none(), "how it was started is not known".into()),
            (is_spent, format!("it has been restarted {times} in a day (max_restarts)")),
        ];
        if let Some((_, why)) = objections.into_iter().find(|(applies, _)| *applies) {
            liveness::set_revival(session, Revival::Refused(why));
            continue;
        }
        brain.restarts.push(pass.now);
        // It may have died with a question half dealt with.
        brain.told.needs.clear();
        liveness::set_revival(session, Revival::Started(pass.now));
        pass.log(Some(session), Event::BrainRestarted { of_the_day: brain.restarts.len() });
        let setup = brain.setup.clone();
        pass.act(Action::Restart { key, name: name.clone(), setup, launch });
        notice(pass, memory, format!("The brain {name} was lost, and is being started again."));
    }
}
