//! The stop machine. Whatever spends under a hold is stopped by the gentlest means that works:
//! an interrupt first, and an end only if that fails or the session starts again by itself.

use jiff::Timestamp;

use super::hold;
use crate::decide::pass::Pass;
use crate::model::{
    Ability, Action, Activity, CeilingId, End, EndReason, Event, Memory, Quota, QuotaWindow,
    Recipient, Scope, Session, SessionKey, Span, Stop, StopOrder, StopStage, StopStep,
};

/// In vim mode the first Escape only leaves insert mode, and a queued message starts a new turn.
const TRIES: u8 = 3;
/// Two Escapes closer than this would clear a draft or open the rewind menu.
const BETWEEN_TRIES: Span = Span::millis(1200);
/// A key that could not be sent is tried once more, in case the screen was being redrawn.
const AFTER_OBSTACLE: Span = Span::millis(300);
/// A reply that was on its way at an interrupt is logged within this time.
const LANDS: Span = Span::millis(300);
/// An interrupt has worked once it is followed by this much quiet.
const QUIET: Span = Span::secs(3);
/// A turn shows as begun before its transcript says who began it.
const PROMPT_LANDS: Span = Span::millis(700);
/// Time for two interrupts of a session, before the runs of its tools are ended.
const OWNER_FIRST: Span = Span::millis(1600);
pub const TRY_AGAIN: Span = Span::secs(30);
/// The longest that a person's typing puts a stop off.
const YIELDS_FOR: Span = Span::secs(10);

pub fn update(pass: &mut Pass, memory: &mut Memory) {
    for key in memory.awake_where(|it| it.stop.as_deref().is_some_and(|it| !it.busy)) {
        // One stage can lead straight to another, as from a person's prompt to its interrupt.
        for _ in 0..3 {
            let Some(stage) = next_stage(pass, memory, &memory.sessions[&key]) else { break };
            memory.sessions.change(key, |session| enter(pass, session, stage));
        }
        memory.sessions.change(key, |session| let_go(pass, session));
        if let Some(step) = next_step(pass, memory, &memory.sessions[&key]) {
            begin(pass, memory, key, step);
        }
    }
}

/// Until when a person's own prompt runs under a budget or a reserve.
pub fn grace_ends(pass: &Pass, memory: &Memory, session: &Session) -> Option<Timestamp> {
    let hold = session.hold().filter(|hold| !hold.scope.is_fleet())?;
    // A run that a person starts cannot be told from the first of a loop.
    let is_scripted = session.seen.is_one_shot() && session.owner.is_none();
    let at = hold::person_at(memory, session).filter(|&at| at > hold.at && !is_scripted)?;
    let ends = at + pass.terms(session).human_grace;
    // A reserve is kept for the person, so their whole turn may use it.
    let turn = memory.owners(session).last().unwrap_or(session);
    let is_used_up =
        memory.quota_of(turn).and_then(Quota::fullest).is_some_and(QuotaWindow::is_full);
    Some(match (&hold.ceiling, &turn.seen.activity) {
        (_, Activity::Working(_)) if is_used_up && pass.policy.stops_overage() => ends,
        (CeilingId::Reserve { period, .. }, Activity::Working(_)) => {
            if turn.seen.since <= ends.max(at + QUIET) { ends.max(*period) } else { ends }
        }
        (CeilingId::Reserve { .. }, _) => ends.max(turn.seen.since + LANDS),
        _ => ends,
    })
}

/// Whether it shows signs of spending. Of its replies and lines, only those after `mark` count.
fn spends(session: &Session, mark: Timestamp) -> bool {
    let seen = &session.seen;
    let has_written = |after: Timestamp| seen.progress_at > Some(after);
    let is_at_work = match &seen.activity {
        Activity::Working(_) => true,
        Activity::Failed(failure) => failure.subagents_work,
        // Subagents can go on behind a dialog.
        Activity::Asking(_) => has_written(mark.max(seen.since) + QUIET),
        Activity::Unknown => has_written(mark),
        _ => false,
    };
    session.is_live()
        && !seen.details.is_suspended
        && (is_at_work || session.replied_at > Some(mark))
}

/// `None` if it stays as it is.
fn next_stage(pass: &mut Pass, memory: &Memory, session: &Session) -> Option<StopStage> {
    let (stop, seen, now) = (session.stop.as_deref()?, &session.seen, pass.now);
    let is_taken_up = |at: Timestamp| hold::person_at(memory, session) > Some(at);
    let afresh = StopStage::AT_REST;
    match &stop.stage {
        // The daemon that signalled it may have died before it saw the result.
        StopStage::Ending { why, .. } | StopStage::Failed { why, .. } if !session.is_live() => {
            Some(StopStage::Ended { at: now, why: why.clone(), how: End::Exited { draft: None } })
        }
        StopStage::Held { interrupted_at: Some(at), .. } if is_taken_up(*at) => Some(afresh),
        StopStage::Held { spared_until, .. } => match grace_ends(pass, memory, session) {
            Some(until) if !pass.reached(until) => (*spared_until != Some(until))
                .then_some(StopStage::Held { interrupted_at: None, spared_until: Some(until) }),
            _ => from_held(pass, memory, session),
        },
        StopStage::Interrupting { since, .. } if is_taken_up(*since) => Some(afresh),
        StopStage::Interrupting { tries, tried_at, obstacle, since } => {
            let Some(at) = *tried_at else {
                return (!session.is_live() || pass.reached(*since + QUIET + YIELDS_FOR))
                    .then_some(afresh);
            };
            let ending = |why| Some(StopStage::Ending { since: *since, why });
            let goes_on = spends(session, at + LANDS);
            match obstacle {
                Some(_) if !is_doubtful(session) && !spends(session, stop.hold.as_ref()?.at) => {
                    Some(afresh)
                }
                Some(obstacle) if *tries > 1 => ending(EndReason::Obstacle(obstacle.clone())),
                Some(_) => None,
                None if !goes_on => (!session.is_live() || pass.reached(at + QUIET))
                    .then_some(StopStage::Held { interrupted_at: Some(at), spared_until: None }),
                None => {
                    let has_replied = *tries > 1 && session.replied_at > Some(at + LANDS);
                    let went_on =
                        has_replied || (*tries >= TRIES && pass.reached(at + BETWEEN_TRIES));
                    ending(EndReason::WentOn).filter(|_| went_on)
                }
            }
        }
        StopStage::Ending { why, since } => {
            (is_optional(why) && (stop.hold.is_none() || is_taken_up(*since))).then_some(afresh)
        }
        StopStage::Failed { why, retry_at, .. } => {
            let is_moot = stop.hold.is_none()
                || !(is_doubtful(session) || spends(session, *retry_at - TRY_AGAIN));
            (is_optional(why) && is_moot).then_some(afresh)
        }
        StopStage::Ended { at, why, how: End::LeftOpen } => {
            // With no ceiling on it, whoever starts it again may.
            if is_taken_up(*at) || (stop.hold.is_none() && seen.prompted_at > Some(*at)) {
                return Some(afresh);
            }
            let is_new = seen.since > *at + LANDS || session.replied_at > Some(*at + LANDS);
            let goes_on = spends(session, *at + LANDS) && (is_new || pass.reached(*at + QUIET));
            let began_anew = seen.since > *at && !pass.reached(seen.since + PROMPT_LANDS);
            (goes_on && !began_anew).then(|| StopStage::Ending { since: now, why: why.clone() })
        }
        StopStage::Ended { at, how: End::Suspended, .. } => {
            (session.is_live() && !seen.details.is_suspended && pass.reached(*at + LANDS))
                .then_some(afresh)
        }
        // Something has let it go on, as `timeout` does before it ends a command.
        StopStage::Ended { at, how: End::LoopHeld(_), .. } => (is_loose(session)
            && seen.progress_at > Some(*at + LANDS))
        .then_some(StopStage::Ending { since: now, why: EndReason::NoControls }),
        StopStage::Ended { .. } => None,
    }
}

/// It is a run that has begun its work, and is not suspended.
fn is_loose(session: &Session) -> bool {
    spends(session, Timestamp::MAX) && session.seen.progress_at > Some(session.seen.attached_at)
}

/// An ending for such a reason is dropped when the spending has ended by itself.
fn is_optional(why: &EndReason) -> bool {
    !why.is_by_hand() && !matches!(why, EndReason::Member(_))
}

/// It was at work when that was last known.
fn is_doubtful(session: &Session) -> bool {
    session.seen.activity == Activity::Unknown
        && session.last_known.was_working
        && !session.seen.details.is_suspended
}

fn from_held(pass: &mut Pass, memory: &Memory, session: &Session) -> Option<StopStage> {
    let &StopStage::Held { interrupted_at, .. } = session.stop_stage()? else { return None };
    let (hold, seen, since) = (session.hold()?, &session.seen, pass.now);
    let grace_ends = grace_ends(pass, memory, session);
    if !session.is_live() || seen.details.is_suspended {
        return None;
    }
    let ending = |why| Some(StopStage::Ending { since, why });
    if seen.is_one_shot() {
        // An owner that is still at work would answer its end by starting another.
        let is_early = |owner: &Session| match owner.stop_stage() {
            Some(StopStage::Interrupting { since, .. }) => {
                owner.is_working() && !pass.reached(*since + OWNER_FIRST)
            }
            _ => false,
        };
        if memory.owners(session).any(is_early) {
            return None;
        }
        let is_own_tool = session.owner.is_some() && !session.has_launcher();
        let is_next = session.is_loop() && seen.attached_at > hold.at && !is_own_tool;
        return ending(if is_next { EndReason::NextRun } else { EndReason::NoControls });
    }
    let mark = interrupted_at.map(|at| at + LANDS).max(grace_ends).unwrap_or(hold.at).max(hold.at);
    let is_spending = spends(session, mark) || (interrupted_at.is_none() && is_doubtful(session));
    if !is_spending || (seen.since > hold.at && !pass.reached(seen.since + PROMPT_LANDS)) {
        None
    } else if let Some(at) = interrupted_at {
        ending(if seen.since > at + QUIET { EndReason::Restarted } else { EndReason::WentOn })
    } else if !seen.routes.can(Ability::Interrupt) || matches!(seen.activity, Activity::Asking(_)) {
        ending(EndReason::NoControls)
    } else {
        Some(StopStage::Interrupting { since, tries: 0, tried_at: None, obstacle: None })
    }
}

fn enter(pass: &mut Pass, session: &mut Session, stage: StopStage) {
    let Some(stop) = &mut session.stop else { return };
    if stop.end() == Some(&End::Suspended) {
        // Only a person's `fg` brings it back.
        session.contact.attended_at = Some(pass.now);
        pass.act(Action::RestoreTerminal(session.seen.process));
    }
    stop.stage = stage;
    let is_unfinished = stop.is_unfinished();
    stop.hold.iter_mut().for_each(|hold| hold.affected |= is_unfinished);
    if let StopStage::Held { spared_until: Some(until), .. } = stop.stage {
        pass.log(Some(session), Event::Deferred { until });
    }
}

/// Drops a stop that has no more reason, and lets its loop go on.
fn let_go(pass: &mut Pass, session: &mut Session) {
    let is_moot = |stop: &mut Stop| {
        let holds_loop = stop.end().is_some() && !stop.held_runs.is_empty() && !stop.is_by_hand();
        stop.hold.is_none() && (stop.end_reason().is_none() || holds_loop)
    };
    if let Some(stop) = session.stop.take_if(|stop| is_moot(stop)) {
        release(pass, session, &stop);
    }
}

fn release(pass: &mut Pass, session: &Session, stop: &Stop) {
    for &run in &stop.held_runs {
        pass.log(Some(session), Event::LoopReleased(run));
        pass.act(Action::Release(run));
    }
}

/// Lets a loop go on that a person has stopped. Returns whether it was one.
pub fn take_back(pass: &mut Pass, session: &mut Session) -> bool {
    let is_waiting = session.is_loop() && session.may_go_on() && !session.is_held();
    let stop = session.stop.take_if(|stop| is_waiting && stop.is_by_hand() && stop.end().is_some());
    stop.inspect(|stop| release(pass, session, stop)).is_some()
}

fn next_step(pass: &mut Pass, memory: &Memory, session: &Session) -> Option<StopStep> {
    let stop = session.stop.as_deref()?;
    // A launcher may start others beside the run that is held, or end that one and go on.
    let is_behind = matches!(stop.end(), Some(End::LoopHeld(_)))
        && session.has_launcher()
        && session.may_go_on()
        && !is_loose(session);
    if session.awaits_run() || is_behind {
        // A rule could be meant for a run in another directory.
        let is_for_all = stop.hold.as_ref().is_some_and(|hold| hold.scope == Scope::All)
            && !pass.policy.ignores_any();
        let stops = memory.sessions.awake().flat_map(|it| &it.stop);
        return Some(StopStep::HoldLoop {
            origin: session.runs.as_deref()?.origin.clone(),
            since: stop.hold.as_ref().map_or(session.seen.attached_at, |hold| hold.at),
            dir: (!is_for_all).then(|| session.seen.cwd.clone()),
            held: stops.flat_map(|it| it.held_runs.iter().copied()).collect(),
        });
    }
    match &stop.stage {
        StopStage::Interrupting { tried_at: None, .. } => Some(StopStep::Interrupt),
        StopStage::Interrupting { tried_at: Some(at), obstacle: Some(_), .. } => {
            pass.reached(*at + AFTER_OBSTACLE).then_some(StopStep::Interrupt)
        }
        StopStage::Interrupting { tried_at: Some(at), .. } => (spends(session, *at + LANDS)
            && pass.reached(*at + BETWEEN_TRIES))
        .then_some(StopStep::Interrupt),
        _ => match due(pass, stop)? {
            // Members are ended in the order of their swarms.
            EndReason::Member(place)
                if pass.observation.members().any(|it| it.place == *place && it.is_open()) =>
            {
                None
            }
            why => Some(StopStep::End(why.clone())),
        },
    }
}

/// Whether an order that is under way should go on. An end that has begun is seen through.
pub fn is_wanted(session: &Session, step: &StopStep) -> bool {
    match step {
        StopStep::Interrupt => session.is_held(),
        StopStep::End(_) => true,
        // A run that has begun its work has slipped past the watch, and needs an order of its own.
        StopStep::HoldLoop { .. } if is_loose(session) => false,
        StopStep::HoldLoop { .. } => session.is_held() || session.is_stopped_by_hand(),
    }
}

/// Why it is to be ended now, if it is.
pub fn due<'a>(pass: &mut Pass, stop: &'a Stop) -> Option<&'a EndReason> {
    match &stop.stage {
        StopStage::Ending { why, .. } => Some(why),
        StopStage::Failed { why, retry_at, .. } => pass.reached(*retry_at).then_some(why),
        _ => None,
    }
}

fn begin(pass: &mut Pass, memory: &mut Memory, key: SessionKey, step: StopStep) {
    let order = order(pass, memory, &memory.sessions[&key], step);
    let Some(session) = memory.sessions.get_mut(&key) else { return };
    let Some(stop) = &mut session.stop else { return };
    stop.busy = true;
    // If this daemon dies before the result, the next has to reckon with a key that has gone in.
    if let StopStage::Interrupting { tried_at, obstacle, .. } = &mut stop.stage {
        (*tried_at, *obstacle) = (Some(pass.now), None);
    }
    if let StopStep::End(why) = &order.step {
        pass.log(Some(session), Event::Stopping(why));
    }
    pass.act(Action::Stop(order.into()));
}

pub fn order(pass: &Pass, memory: &Memory, session: &Session, step: StopStep) -> StopOrder {
    let grace = pass.terms(session).human_grace;
    let since = match session.stop_stage() {
        _ if matches!(&step, StopStep::End(why) if why.is_by_hand()) => None,
        Some(StopStage::Interrupting { since, tries: 0, .. } | StopStage::Ending { since, .. }) => {
            Some(*since)
        }
        _ => None,
    };
    StopOrder {
        key: session.key,
        step,
        to: Recipient::new(session, grace),
        yields_until: since.filter(|_| memory.person.present).map(|at| at + grace.min(YIELDS_FOR)),
        stop_command: session.seen.stop_command.clone(),
        kill_after: pass.policy.settings.ceiling.kill_after,
    }
}

/// Ends a session because a person wants that.
pub fn by_hand(pass: &mut Pass, memory: &mut Memory, key: SessionKey, why: EndReason) {
    let Some(session) = memory.sessions.get_mut(&key) else { return };
    let (at, is_live, stop) = (pass.now, session.is_live(), session.stop.get_or_insert_default());
    let ended = |how| StopStage::Ended { at, why: why.clone(), how };
    stop.stage = match stop.end() {
        Some(held @ End::LoopHeld(_)) => ended(held.clone()),
        _ if is_live => StopStage::Ending { since: at, why: why.clone() },
        _ => ended(End::Exited { draft: None }),
    };
    if !stop.busy && stop.end().is_none() {
        begin(pass, memory, key, StopStep::End(why));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::ceiling::scope;
    use crate::decide::testing::*;
    use crate::model::{Budget, Gauge, Spend};

    #[test]
    fn an_interrupt_whose_result_was_lost_is_repeated_only_if_the_work_goes_on() {
        let policy = policy("budget.day = '10 tokens'");
        for (afterwards, keys) in [(IDLE, [1, 0, 0]), (WORKING, [1, 0, 1])] {
            let mut memory = memory([WORKING]);
            let gauge = Gauge::new(Budget::Tokens(10), Spend { tokens: 10, ..Spend::default() });
            let ceilings = [(scope::in_force(&memory, &policy, at(5)).remove(0), Some(gauge))];
            let pressed = [5, 6, 7].map(|second| {
                let pass = &mut Pass::new(&policy, at(second));
                hold::update(pass, &mut memory, &ceilings);
                update(pass, &mut memory);
                // As the next daemon finds it.
                let session = first(&mut memory);
                session.stop.as_mut().unwrap().busy = false;
                session.seen.activity = afterwards.clone();
                pass.out.actions.len()
            });
            assert_eq!(pressed, keys);
        }
    }
}
