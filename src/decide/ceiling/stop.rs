//! The stop machine. Whatever spends under a hold is stopped by the gentlest means that works:
//! an interrupt first, and an end only if that fails or the session starts again by itself.

use jiff::Timestamp;

use super::{alerts, hold};
use crate::decide::{Pass, notice};
use crate::model::{
    Action, Activity, AncestorKind, End, EndReason, Job, MailId, Memory, Notice, Observation,
    ProcessId, Scope, Session, SessionKey, Span, State, Stop, StopOrder, StopResult, StopStage,
    StopStep, Stopped,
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
const TRY_AGAIN: Span = Span::secs(30);
/// The longest that a person's typing puts a stop off.
const YIELDS_FOR: Span = Span::secs(10);

pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    let stopped = memory.sessions.values().filter(|it| it.stop.as_ref().is_some_and(|it| !it.busy));
    for key in Vec::from_iter(stopped.map(|session| session.key)) {
        // One stage can lead straight to another, as from a person's prompt to its interrupt.
        for _ in 0..3 {
            let Some(stage) = next_stage(pass, memory, &memory.sessions[&key]) else { break };
            memory.sessions.entry(key).and_modify(|session| enter(pass, session, stage));
        }
        memory.sessions.entry(key).and_modify(|session| let_go(pass, session));
        if let Some(step) = next_step(pass, memory, &memory.sessions[&key], observation) {
            begin(pass, memory, key, step);
        }
    }
}

/// Until when a person's own prompt runs under a budget.
pub fn grace_ends(pass: &Pass, memory: &Memory, session: &Session) -> Option<Timestamp> {
    let hold = session.hold().filter(|hold| !hold.scope.is_fleet())?;
    // A run that a person starts cannot be told from the first of a loop.
    let is_scripted = session.seen.one_shot && session.owner.is_none();
    let at = hold::person_at(memory, session).filter(|&at| at > hold.at && !is_scripted)?;
    Some(at + pass.policy.terms(&session.seen).human_grace)
}

/// Whether it shows signs of spending. Of its replies and lines, only those after `mark` count.
fn spends(session: &Session, mark: Timestamp) -> bool {
    let seen = &session.seen;
    let has_written = |after: Timestamp| seen.progress_at > Some(after);
    let is_at_work = match seen.activity {
        Activity::Working { .. } => true,
        // Subagents can go on behind a dialog.
        Activity::Asking(_) => has_written(mark.max(seen.since) + QUIET),
        Activity::Unknown => has_written(mark),
        _ => false,
    };
    session.is_live() && !seen.tags.is_suspended && (is_at_work || session.replied_at > Some(mark))
}

/// `None` if it stays as it is.
fn next_stage(pass: &mut Pass, memory: &Memory, session: &Session) -> Option<StopStage> {
    let (stop, seen, now) = (session.stop.as_ref()?, &session.seen, pass.now);
    let is_taken_up = |at: Timestamp| hold::person_at(memory, session) > Some(at);
    let afresh = StopStage::AT_REST;
    match &stop.stage {
        // The daemon that signalled it may have died before it saw the result.
        StopStage::Ending { why, .. } | StopStage::Failed { why, .. } if !session.is_live() => {
            Some(StopStage::Ended { at: now, why: why.clone(), how: End::Exited { draft: None } })
        }
        StopStage::Held { interrupted_at: Some(at), .. } if is_taken_up(*at) => Some(afresh),
        StopStage::Held { interrupted_at, spared_until } => match grace_ends(pass, memory, session)
        {
            Some(until) if !pass.reached(until) => (*spared_until != Some(until))
                .then_some(StopStage::Held { interrupted_at: None, spared_until: Some(until) }),
            _ => from_held(pass, memory, session, *interrupted_at),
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
                None if *tries > 1 && session.replied_at > Some(at + LANDS) => {
                    ending(EndReason::WentOn)
                }
                None if *tries >= TRIES && pass.reached(at + BETWEEN_TRIES) => {
                    ending(EndReason::WentOn)
                }
                None => None,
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
            (session.is_live() && !seen.tags.is_suspended && pass.reached(*at + LANDS))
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
        && session.was_working
        && !session.seen.tags.is_suspended
}

fn from_held(
    pass: &mut Pass,
    memory: &Memory,
    session: &Session,
    interrupted_at: Option<Timestamp>,
) -> Option<StopStage> {
    let (hold, seen, since) = (session.hold()?, &session.seen, pass.now);
    let grace_ends = grace_ends(pass, memory, session);
    if !session.is_live() || seen.tags.is_suspended {
        return None;
    }
    let ending = |why| Some(StopStage::Ending { since, why });
    if seen.one_shot {
        // An owner that is still at work would answer its end by starting another.
        let is_early = |owner: &Session| match owner.stop.as_ref().map(|stop| &stop.stage) {
            Some(StopStage::Interrupting { since, .. }) => {
                owner.state == State::Working && !pass.reached(*since + OWNER_FIRST)
            }
            _ => false,
        };
        if memory.owners(session).any(is_early) {
            return None;
        }
        let is_own_tool = session.owner.is_some() && !has_launcher(session);
        let is_next = session.is_loop() && seen.attached_at > hold.at && !is_own_tool;
        return ending(if is_next { EndReason::NextRun } else { EndReason::NoControls });
    }
    let mark = interrupted_at.map(|at| at + LANDS).max(grace_ends).unwrap_or(hold.at).max(hold.at);
    let is_spending = spends(session, mark) || (interrupted_at.is_none() && is_doubtful(session));
    if !is_spending || (seen.since > hold.at && !pass.reached(seen.since + PROMPT_LANDS)) {
        None
    } else if let Some(at) = interrupted_at {
        ending(if seen.since > at + QUIET { EndReason::Restarted } else { EndReason::WentOn })
    } else if !seen.route.has_controls() || matches!(seen.activity, Activity::Asking(_)) {
        ending(EndReason::NoControls)
    } else {
        Some(StopStage::Interrupting { since, tries: 0, tried_at: None, obstacle: None })
    }
}

fn enter(pass: &mut Pass, session: &mut Session, stage: StopStage) {
    let Some(stop) = &mut session.stop else { return };
    if stop.end() == Some(&End::Suspended) {
        // Only a person's `fg` brings it back.
        session.attended_at = Some(pass.now);
        pass.out.actions.push(Action::RestoreTerminal(session.seen.process));
    }
    stop.stage = stage;
    let is_unfinished = stop.is_unfinished();
    stop.hold.iter_mut().for_each(|hold| hold.affected |= is_unfinished);
    if let StopStage::Held { spared_until: Some(until), .. } = stop.stage {
        pass.log(
            Some(session),
            "deferred",
            format!("a person's own prompt may run until {}", pass.clock(until)),
        );
    }
}

/// Drops a stop that has no more reason, and lets its loop go on.
fn let_go(pass: &mut Pass, session: &mut Session) {
    let is_moot = |stop: &mut Stop| {
        let holds_loop = stop.end().is_some() && !stop.held_runs.is_empty() && !stop.is_by_hand();
        stop.hold.is_none() && (stop.end_reason().is_none() || holds_loop)
    };
    if let Some(stop) = session.stop.take_if(is_moot) {
        release(pass, session, &stop);
    }
}

fn release(pass: &mut Pass, session: &Session, stop: &Stop) {
    for &run in &stop.held_runs {
        pass.log(Some(session), "released", format!("its loop goes on, with pid {}", run.pid));
        pass.out.actions.push(Action::Release(run));
    }
}

/// Lets a loop go on that a person has stopped. Returns whether it was one.
pub fn take_back(pass: &mut Pass, session: &mut Session) -> bool {
    let is_waiting = session.is_loop() && session.may_go_on() && !session.is_held();
    let stop = session.stop.take_if(|stop| is_waiting && stop.is_by_hand() && stop.end().is_some());
    stop.inspect(|stop| release(pass, session, stop)).is_some()
}

/// Whether what may start its next run starts nothing else, and so can be watched.
fn has_launcher(session: &Session) -> bool {
    session.runs.as_ref().is_some_and(|runs| runs.waits_on != AncestorKind::Manager)
}

/// Whether its launcher is watched for a next run, which is to be held back.
pub fn awaits_run(session: &Session) -> bool {
    let Some(stop) = session
        .stop
        .as_ref()
        .filter(|_| !session.is_live() && session.may_go_on() && has_launcher(session))
    else {
        return false;
    };
    // A fleet's hooks refuse the next run, which may also belong to another fleet.
    let is_held = stop.hold.as_ref().is_some_and(|hold| !hold.scope.is_fleet());
    (is_held || (stop.is_by_hand() && session.is_loop()))
        && !matches!(stop.end(), Some(End::LoopHeld(_) | End::LoopBroken))
}

fn next_step(
    pass: &mut Pass,
    memory: &Memory,
    session: &Session,
    observation: &Observation,
) -> Option<StopStep> {
    let stop = session.stop.as_ref()?;
    // A launcher may start others beside the run that is held, or end that one and go on.
    let is_behind = matches!(stop.end(), Some(End::LoopHeld(_)))
        && has_launcher(session)
        && session.may_go_on()
        && !is_loose(session);
    if awaits_run(session) || is_behind {
        // A rule could be meant for a run in another directory.
        let is_for_all = stop.hold.as_ref().is_some_and(|hold| hold.scope == Scope::All)
            && !pass.policy.ignores_any();
        return Some(StopStep::HoldLoop {
            origin: session.runs.as_ref()?.origin.clone(),
            since: stop.hold.as_ref().map_or(session.seen.attached_at, |hold| hold.at),
            dir: (!is_for_all).then(|| session.seen.cwd.clone()),
            held: held_runs(memory).collect(),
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
            EndReason::Member(place) if super::members::is_open(observation, place) => None,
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

fn held_runs(memory: &Memory) -> impl Iterator<Item = ProcessId> {
    memory.sessions.values().filter_map(|it| it.stop.as_ref()).flat_map(|it| &it.held_runs).copied()
}

fn begin(pass: &mut Pass, memory: &mut Memory, key: SessionKey, step: StopStep) {
    let order = order(pass, memory, &memory.sessions[&key], step);
    let Some(session) = memory.sessions.get_mut(&key) else { return };
    session.stop.iter_mut().for_each(|stop| stop.busy = true);
    if let StopStep::End(why) = &order.step {
        pass.log(Some(session), "stop", why.to_string());
    }
    pass.out.actions.push(Action::Stop(order.into()));
}

pub fn order(pass: &Pass, memory: &Memory, session: &Session, step: StopStep) -> StopOrder {
    let grace = pass.policy.terms(&session.seen).human_grace;
    let since = match session.stop.as_ref().map(|stop| &stop.stage) {
        _ if matches!(&step, StopStep::End(why) if why.is_by_hand()) => None,
        Some(StopStage::Interrupting { since, tries: 0, .. } | StopStage::Ending { since, .. }) => {
            Some(*since)
        }
        _ => None,
    };
    StopOrder {
        key: session.key,
        step,
        job: Job::new(MailId(0), String::new(), session, grace),
        yields_until: since.filter(|_| memory.fleet.present).map(|at| at + grace.min(YIELDS_FOR)),
        stop_command: session.seen.stop_command.clone(),
        kill_after: pass.policy.settings.ceiling.kill_after,
    }
}

/// Ends a session because a person wants that.
pub fn by_hand(pass: &mut Pass, memory: &mut Memory, key: SessionKey, why: EndReason) {
    let Some(session) = memory.sessions.get_mut(&key) else { return };
    let (at, is_live, before) = (pass.now, session.is_live(), session.stop.take());
    let held = before.as_ref().and_then(Stop::end).filter(|it| matches!(it, End::LoopHeld(_)));
    let stage = match held.cloned() {
        None if is_live => StopStage::Ending { since: at, why: why.clone() },
        how => StopStage::Ended {
            at,
            why: why.clone(),
            how: how.unwrap_or(End::Exited { draft: None }),
        },
    };
    let (hold, held_runs, busy) =
        before.map(|stop| (stop.hold, stop.held_runs, stop.busy)).unwrap_or_default();
    let is_due = !busy && matches!(stage, StopStage::Ending { .. });
    session.stop = Some(Stop { hold, stage, held_runs, busy });
    if is_due {
        begin(pass, memory, key, StopStep::End(why));
    }
}

/// Takes the result of one order.
pub fn carried_out(pass: &mut Pass, memory: &mut Memory, whom: &Stopped, result: StopResult) {
    let key = match whom {
        Stopped::Session(key) => Some(*key),
        Stopped::Member(place) if let Some(it) = memory.fleet.member_stops.get_mut(&place.id()) => {
            advance(pass.now, &mut it.stop, result.clone());
            return match result {
                StopResult::Failed(error) => {
                    pass.log(None, "stop-failed", format!("{place}: {error}"))
                }
                _ => pass.log(None, "stopped", format!("the {place} was ended")),
            };
        }
        Stopped::Member(place) => {
            let why = EndReason::Member(place.clone());
            let is_it = |it: &&Session| it.stop.as_ref().and_then(Stop::end_reason) == Some(&why);
            memory.sessions.values().find(is_it).map(|session| session.key)
        }
    };
    let session = key.and_then(|key| memory.sessions.get_mut(&key));
    let Some(session) = session.filter(|session| session.stop.is_some()) else {
        // Its hold was lifted in the very instant.
        if let StopResult::Ended(End::LoopHeld(run)) = result {
            pass.out.actions.push(Action::Release(run));
        }
        return;
    };
    session.stop.iter_mut().for_each(|stop| advance(pass.now, stop, result.clone()));
    let (name, is_told) =
        (&session.seen.name, session.hold().is_some_and(|it| alerts::is_told(&memory.needs, it)));
    match (result, session.stop.as_ref().map(|stop| &stop.stage)) {
        (StopResult::NoRun, _) => {}
        (StopResult::Interrupted, stage) => {
            let reason = session.hold().map_or("", |hold| &hold.reason);
            if is_told && matches!(stage, Some(StopStage::Interrupting { tries: 1, .. })) {
                // A person who is present has just watched it happen.
                let text = format!("{name} was interrupted. {reason}");
                memory.fleet.notices.push(Notice { text, waits_until: Some(pass.now) });
            }
            pass.log(Some(session), "interrupted", reason);
            session.touched_at = Some(pass.now);
        }
        (StopResult::Failed(error), Some(StopStage::Interrupting { .. })) => {
            pass.log(Some(session), "held", format!("it cannot be interrupted: {error}"));
        }
        (StopResult::Failed(error), _) => pass.log(Some(session), "stop-failed", error),
        (StopResult::Ended(_), _) => {
            let text = format!("{name} {}.", alerts::fate(session));
            pass.log(Some(session), "stopped", &text);
            // A script that starts one run after another must not ring the phone for each.
            if is_told
                && !session.seen.one_shot
                && !session.hold().is_some_and(|it| it.scope.is_fleet())
            {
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
            StopStage::Interrupting {
                since: *since,
                tries: tries + 1,
                tried_at,
                obstacle: Some(error),
            }
        }
        (
            StopResult::Failed(error),
            StopStage::Ending { .. } | StopStage::Failed { .. },
            Some(why),
        ) => StopStage::Failed { why, error, retry_at: now + TRY_AGAIN },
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
