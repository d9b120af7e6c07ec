//! Takes the result of one step of a stop.

use jiff::Timestamp;

use super::{alerts, fate, stop};
use crate::decide::pass::{Pass, notice};
use crate::model::{
    Action, End, EndReason, Event, Hold, Memory, Notice, Session, Stop, StopResult, StopStage,
    StopSubject,
};

/// Takes the result of one order.
pub fn carried_out(pass: &mut Pass, memory: &mut Memory, whom: &StopSubject, result: StopResult) {
    let key = match whom {
        StopSubject::Session(key) => Some(*key),
        StopSubject::Member(place)
            if let Some(it) = memory.ceilings.member_stops.get_mut(&place.id()) =>
        {
            advance(pass.now, &mut it.stop, result.clone());
            return match result {
                StopResult::Failed(error) => pass.log(None, Event::StopFailed(Some(place), &error)),
                _ => pass.log(None, Event::MemberStopped(place)),
            };
        }
        StopSubject::Member(place) => {
            let why = EndReason::Member(place.clone());
            let is_it = |it: &&Session| it.stop.as_deref().and_then(Stop::end_reason) == Some(&why);
            memory.sessions.values().find(is_it).map(|session| session.key)
        }
    };
    let session = key.and_then(|key| memory.sessions.get_mut(&key));
    let Some(session) = session.filter(|session| session.stop.is_some()) else {
        // Its hold was lifted in the very instant.
        if let StopResult::Ended(End::LoopHeld(run)) = result {
            pass.act(Action::Release(run));
        }
        return;
    };
    session.stop.iter_mut().for_each(|stop| advance(pass.now, stop, result.clone()));
    let (name, is_told) = (
        &session.seen.name,
        session.hold().is_some_and(|it| alerts::is_told(&memory.needs, &memory.dismissed, it)),
    );
    match (result, session.stop_stage()) {
        (StopResult::NoRun, _) => {}
        (StopResult::Interrupted, stage) => {
            if let Some(Hold { reason, .. }) = session.hold().filter(|_| is_told)
                && matches!(stage, Some(StopStage::Interrupting { tries: 1, .. }))
            {
                // A person who is present has just watched it happen.
                let text = format!("{name} was interrupted. {reason}");
                memory.notify.notices.push(Notice {
                    text,
                    waits_until: Some(pass.now),
                    topic: None,
                });
            }
            pass.log(Some(session), Event::Interrupted(session.hold()));
            session.contact.touched_at = Some(pass.now);
        }
        (StopResult::Failed(error), Some(StopStage::Interrupting { .. })) => {
            pass.log(Some(session), Event::NotInterrupted(&error));
        }
        (StopResult::Failed(error), _) => pass.log(Some(session), Event::StopFailed(None, &error)),
        (StopResult::Ended(_), _) => {
            let text = format!("{name} {}.", fate::of(session));
            pass.log(Some(session), Event::Stopped(&text));
            // A script that starts one run after another must not ring the phone for each.
            if is_told && !session.seen.is_one_shot() && !session.is_held_by_fleet() {
                notice(pass, memory, text);
            }
        }
    }
}

fn advance(now: Timestamp, stop: &mut Stop, result: StopResult) {
    let (why, tried_at) = (stop.end_reason().cloned(), Some(now));
    stop.busy = false;
    if let StopResult::Ended(End::LoopHeld(run)) = result
        && !stop.held_runs.contains(&run)
    {
        stop.held_runs.push(run);
    }
    stop.stage = match (result, &stop.stage, why) {
        (StopResult::Ended(how @ (End::LoopHeld(_) | End::LoopBroken)), _, why) => {
            stop.hold.iter_mut().for_each(|hold| hold.affected = true);
            let why = why.filter(EndReason::is_by_hand).unwrap_or(EndReason::NextRun);
            StopStage::Ended { at: now, why, how }
        }
        (StopResult::Ended(how), _, Some(why)) => StopStage::Ended { at: now, why, how },
        (StopResult::Failed(error), StopStage::Interrupting { since, tries, .. }, _) => {
            let obstacle = Some(error);
            StopStage::Interrupting { since: *since, tries: tries + 1, tried_at, obstacle }
        }
        (StopResult::Failed(error), _, Some(why)) if stop.end().is_none() => {
            StopStage::Failed { why, error, retry_at: now + stop::TRY_AGAIN }
        }
        (StopResult::Interrupted, StopStage::Interrupting { since, tries, .. }, _) => {
            StopStage::Interrupting { since: *since, tries: tries + 1, tried_at, obstacle: None }
        }
        // A person is writing in it, so it was interrupted in place of being ended.
        (StopResult::Interrupted, StopStage::Ending { since, .. }, Some(EndReason::Restarted)) => {
            StopStage::Interrupting { since: *since, tries: 1, tried_at, obstacle: None }
        }
        (_, stage, _) => stage.clone(),
    };
}
