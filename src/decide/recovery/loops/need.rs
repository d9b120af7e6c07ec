//! Tells the person of a loop: what is repeated, what that has cost, and whether it has stopped.

use jiff::Timestamp;

use super::interrupt;
use crate::decide::pass::Pass;
use crate::decide::want::{Wanted, Wants};
use crate::model::{Ability, Activity, Cause, FoundLoop, Memory, NeedKind, Session, Span, State};
use crate::policy::LoopAction;

/// An alert goes out once, so it waits this long to say what the interrupt did and the meter found.
const OUTCOME_SHOWS: Span = Span::secs(2);
/// The same, while an interrupt has yet to work.
const SECOND_TRY_SHOWS: Span = Span::secs(6);
/// The meter has read a loop's last reply by then.
const COUNTED_WITHIN: Span = Span::mins(1);

/// The times from which the meter has to count, for the cost of each loop.
pub fn cost_starts(memory: &Memory, now: Timestamp) -> impl Iterator<Item = Timestamp> {
    let found = memory.sessions.awake().filter_map(Session::found_loop);
    let recent = found.filter(move |it| now < it.at.max(it.repetition.at) + COUNTED_WITHIN);
    recent.map(|it| it.repetition.since)
}

pub fn count_cost(pass: &Pass, session: &Session, found: &mut FoundLoop) {
    let tallies = pass.observation.tallies.get(&found.repetition.since).into_iter().flatten();
    let own = tallies.filter(|it| session.has_held(&it.conversation)).map(|it| it.spend);
    found.cost = own.reduce(|a, b| a + b).or(found.cost);
}

pub fn wants(pass: &mut Pass, memory: &Memory, wants: &mut Wants) {
    for session in memory.sessions.awake() {
        let Some(found) = session.found_loop() else { continue };
        if session.state == State::Looping {
            wants.remove(&Cause::State(NeedKind::Idle, session.key, session.since));
        }
        let cause = Cause::Loop(session.key, found.at);
        let is_open = memory.needs.values().any(|need| need.cause == cause);
        let is_wanted = session.is_listed(pass.now) && !session.is_stopped_by_hand();
        let is_undecided = found.interrupts > 0 && goes_on(pass, session, found);
        let wait = if is_undecided { SECOND_TRY_SHOWS } else { OUTCOME_SHOWS };
        if is_wanted && (is_open || pass.reached(found.at + wait)) {
            let text = describe(pass, memory, session, found);
            wants.insert(cause, Wanted::about(session, NeedKind::Stall, text));
        }
    }
}

fn describe(pass: &Pass, memory: &Memory, session: &Session, found: &FoundLoop) -> String {
    let (repetition, since) = (&found.repetition, pass.clock(found.repetition.since));
    let cost = match found.cost {
        Some(cost) => format!(
            "has cost {cost} ({} tokens) since {since}",
            crate::model::text::number(cost.tokens)
        ),
        None => format!("began at {since}, and its cost is not known"),
    };
    let who = if repetition.in_subagent { "A subagent" } else { "It" };
    let fate = fate(pass, memory, session, found);
    format!("It is in a loop, {fate}. The loop {cost}. {who} has {}", repetition.describe())
}

fn fate(pass: &Pass, memory: &Memory, session: &Session, found: &FoundLoop) -> String {
    let stop = format!("`fleet-atc stop {}` ends it", session.key);
    match (goes_on(pass, session, found), found.interrupts) {
        (false, 0) => "and has stopped for now".into(),
        (false, _) if interrupt::is_by_ending(session) => "so its run was ended".into(),
        (false, _) => "and was interrupted".into(),
        (true, 1..) => format!("and an interrupt has not stopped it yet; {stop}"),
        (true, 0) if pass.policy.settings.loops.action == LoopAction::Alert => {
            format!("and is left to run, as loop.action is \"alert\"; {stop}")
        }
        (true, 0) if memory.is_paused(session) => {
            format!("and is left to run, as it is paused; {stop}")
        }
        (true, 0) => match session.seen.routes.able(Ability::Interrupt) {
            Err(why) => format!("and cannot be interrupted, as {why}; {stop}"),
            Ok(_) if found.repetition.is_out_of_reach => format!(
                "in a background subagent, which only the plugin can interrupt (`fleet-atc plugin install`); {stop}"
            ),
            Ok(_) => format!("and goes on; {stop}"),
        },
    }
}

fn goes_on(pass: &Pass, session: &Session, found: &FoundLoop) -> bool {
    matches!(session.seen.activity, Activity::Working(_))
        || session.restarts_by().is_some_and(|at| pass.now < at)
        || (found.repetition.in_subagent && pass.now < found.repetition.at + interrupt::LANDS)
}
