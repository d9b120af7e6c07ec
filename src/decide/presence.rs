//! Whether a person is present, and whether their pauses still hold.

use super::Pass;
use crate::model::{Memory, Observation, Pause, Presence};

pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    let fleet = &mut memory.fleet;
    fleet
        .stated
        .take_if(|stated| matches!(*stated, Presence::Back { until } if pass.reached(until)));
    let present_for = pass.policy.settings.notify.present_for;
    let (present, reason) = match (fleet.stated, observation.client_used_at) {
        (Some(Presence::Away), _) => (false, "the person said so".into()),
        (Some(Presence::Back { .. }), _) => (true, "the person said so".into()),
        (None, Some(at)) if !pass.reached(at + present_for) => {
            (true, "a tmux client is in use".into())
        }
        (None, _) => (false, format!("no attached tmux client has been used for {present_for}")),
    };
    if present != std::mem::replace(&mut fleet.present, present) {
        pass.log(None, if present { "present" } else { "away" }, reason);
    }

    if lapse(pass, &mut fleet.pause) {
        pass.log(None, "unpaused", "the pause on all sessions ran out");
    }
    for session in memory.sessions.values_mut() {
        if lapse(pass, &mut session.pause) {
            pass.log(Some(session), "unpaused", "its pause ran out");
        }
    }
}

fn lapse(pass: &mut Pass, pause: &mut Option<Pause>) -> bool {
    pause.take_if(|pause| pause.until.is_some_and(|until| pass.reached(until))).is_some()
}
