//! Whether a person is present, and whether their pauses still hold.

use jiff::Timestamp;

use crate::decide::pass::Pass;
use crate::model::{Event, Memory, PaneRef, Pause, Presence, Session, Sign, Span, Stop, StopStage};

/// The time that a CLI on a busy machine may take to read a key of ours.
const OWN_KEY: Span = Span::secs(3);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    let sign = latest_sign(pass, memory);
    let person = &mut memory.person;
    person.stated.take_if(|it| matches!(*it, Presence::Back { until } if pass.reached(until)));
    let present_for = pass.policy.settings.notify.present_for;
    let sign = match (person.stated, sign) {
        (Some(stated), _) => Sign::Said { is_present: stated != Presence::Away },
        (None, Some((at, sign))) if !pass.reached(at + present_for) => sign,
        (None, _) => Sign::NoneFor(present_for),
    };
    if sign.is_present() != std::mem::replace(&mut person.present, sign.is_present()) {
        pass.log(None, Event::Presence(sign));
    }

    if lapse(pass, &mut memory.pause) {
        pass.log(None, Event::Unpaused { is_all: true, by_hand: false });
    }
    for session in memory.sessions.awake_mut() {
        if lapse(pass, &mut session.pause) {
            pass.log(Some(session), Event::Unpaused { is_all: false, by_hand: false });
        }
    }
}

/// The last sign of a person, and what it was. One from before the clock was set back tells nothing.
fn latest_sign(pass: &Pass, memory: &Memory) -> Option<(Timestamp, Sign)> {
    let recent = pass.now - pass.policy.settings.notify.present_for..=pass.now;
    let inputs = pass.observation.pane_inputs.iter().filter(|(_, at)| recent.contains(at));
    let by_person = inputs.filter(|(pane, at)| !may_be_ours(memory, pane, *at)).map(|(_, at)| *at);
    let signs = [
        (pass.observation.client_used_at, Sign::Client),
        (by_person.max(), Sign::ControlClient),
        (pass.observation.typed_at, Sign::Terminal),
    ];
    let signs = signs.into_iter().filter_map(|(at, sign)| Some((at?, sign)));
    signs.filter(|(at, _)| recent.contains(at)).max()
}

/// The keys of a stop are recorded only once it is over.
fn may_be_ours(memory: &Memory, pane: &PaneRef, input_at: Timestamp) -> bool {
    let is_there = |it: &&Session| it.last_known.pane.as_ref() == Some(pane);
    memory.sessions.values().filter(is_there).any(|session| {
        let ended_at = match session.stop.as_deref() {
            Some(stop) if stop.is_unfinished() => return true,
            Some(Stop { stage: StopStage::Ended { at, .. }, .. }) => Some(*at),
            _ => None,
        };
        session.contact.touched_at.max(ended_at).is_some_and(|at| input_at <= at + OWN_KEY)
    })
}

fn lapse(pass: &mut Pass, pause: &mut Option<Pause>) -> bool {
    pause.take_if(|pause| pause.until.is_some_and(|until| pass.reached(until))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn a_timed_pause_ends_on_time_and_wakes_the_daemon_for_it() {
        let (policy, mut memory) = (policy(""), memory([]));
        memory.pause = Some(Pause { until: Some(at(60)) });
        for (now, wake) in [(59, Some(at(60))), (60, None)] {
            let mut pass = Pass::new(&policy, at(now));
            update(&mut pass, &mut memory);
            assert_eq!((pass.out.wake, memory.pause.is_some()), (wake, wake.is_some()));
        }
    }
}
