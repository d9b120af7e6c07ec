//! Whether a person is present, and whether their pauses still hold.

use jiff::Timestamp;

use super::Pass;
use crate::model::{Memory, Observation, PaneRef, Pause, Presence, Session, Span, Stop, StopStage};

/// The time that a CLI on a busy machine may take to read a key of ours.
const OWN_KEY: Span = Span::secs(3);

pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    let sign = latest_sign(pass, memory, observation);
    let fleet = &mut memory.fleet;
    fleet
        .stated
        .take_if(|stated| matches!(*stated, Presence::Back { until } if pass.reached(until)));
    let present_for = pass.policy.settings.notify.present_for;
    let (present, reason) = match (fleet.stated, sign) {
        (Some(Presence::Away), _) => (false, "the person said so".into()),
        (Some(Presence::Back { .. }), _) => (true, "the person said so".into()),
        (None, Some((at, sign))) if !pass.reached(at + present_for) => (true, sign.into()),
        (None, _) => (
            false,
            format!("nobody has used a tmux client or typed to a session for {present_for}"),
        ),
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

/// The last sign of a person, and what it was. One from before the clock was set back tells nothing.
fn latest_sign(
    pass: &Pass,
    memory: &Memory,
    observation: &Observation,
) -> Option<(Timestamp, &'static str)> {
    let recent = pass.now - pass.policy.settings.notify.present_for..=pass.now;
    let inputs = observation.pane_inputs.iter().filter(|(_, at)| recent.contains(at));
    let by_person = inputs.filter(|(pane, at)| !may_be_ours(memory, pane, *at)).map(|(_, at)| *at);
    let signs = [
        (observation.client_used_at, "a tmux client is in use"),
        (by_person.max(), "someone is typing at a tmux client in control mode"),
        (observation.typed_at, "someone is typing to a session outside tmux"),
    ];
    signs
        .into_iter()
        .filter_map(|(at, sign)| Some((at.filter(|at| recent.contains(at))?, sign)))
        .max()
}

/// The keys of a stop are recorded only once it is over.
fn may_be_ours(memory: &Memory, pane: &PaneRef, input_at: Timestamp) -> bool {
    let is_there = |it: &&Session| it.last_pane.as_ref() == Some(pane);
    memory.sessions.values().filter(is_there).any(|session| {
        let ended_at = match &session.stop {
            Some(stop) if stop.is_unfinished() => return true,
            Some(Stop { stage: StopStage::Ended { at, .. }, .. }) => Some(*at),
            _ => None,
        };
        session.touched_at.max(ended_at).is_some_and(|at| input_at <= at + OWN_KEY)
    })
}

fn lapse(pass: &mut Pass, pause: &mut Option<Pause>) -> bool {
    pause.take_if(|pause| pause.until.is_some_and(|until| pass.reached(until))).is_some()
}
