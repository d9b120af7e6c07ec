//! Keeps OpenFleet's ledgers true: ties members to sessions, reports their spend, and marks those
//! that are lost.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use rust_decimal::Decimal;

use super::ceiling::members::{end_state, stop_of};
use super::{Pass, notice};
use crate::model::{
    Action, Activity, Amount, Ceiling, Chore, End, EndState, Farewell, Gauge, Life, Member, Memory,
    Observation, ProcessId, Scope, Session, Span, State, text,
};

/// Between the spend lines of a member that is at work.
const REPORT_EVERY: Span = Span::secs(30);

pub fn all(observation: &Observation) -> impl Iterator<Item = &Member> {
    observation.rolls.iter().flat_map(|roll| &roll.members)
}

/// Gives each session its membership. One that has exited keeps its last.
pub fn enrol(memory: &mut Memory, observation: &Observation) {
    let mut open: Vec<&Member> = all(observation).filter(|member| member.is_open()).collect();
    open.sort_by_key(|member| member.stint.from);
    let running: HashMap<ProcessId, &Member> =
        open.into_iter().filter_map(|member| Some((member.process?, member))).collect();
    for session in memory.sessions.values_mut() {
        let is_its = |member: &&Member| Some(&member.place) == session.membership.as_ref();
        if let Some(member) = running.get(&session.seen.process) {
            // A thread outlives its end in its server, and can come back as another member.
            if session.membership.replace(member.place.clone()) != session.membership {
                session
                    .stop
                    .take_if(|stop| matches!(stop.end(), Some(End::Exited { .. } | End::LeftOpen)));
            }
        } else if session.is_live() && session.state != State::Unknown {
            // On its way out it has ended as a member, and still runs.
            let is_leaving = all(observation).find(is_its).is_some_and(|member| {
                member.stint.until.is_some_and(|end| end > session.seen.attached_at)
            });
            session.membership.take_if(|_| !is_leaving);
        } else if session.state == State::Lost
            && all(observation).find(is_its).is_some_and(|member| {
                matches!(member.end, Some(EndState::Stopped | EndState::Budget | EndState::Timeout))
            })
        {
            // Some tool has had to kill it.
            (session.state, session.seen.activity, session.departure) =
                (State::Ended, Activity::Ended(None), None);
        }
    }
}

/// What the meter has counted for it, in the unit of the budget that governs it.
fn total(member: &Member, observation: &Observation) -> Option<Amount> {
    Some(Amount::of(*observation.stints.get(&member.stint)?, member.budget.as_ref()))
}

/// The part of that which is in no ledger yet.
fn unreported(member: &Member, observation: &Observation) -> Option<Amount> {
    let reported = member.reported.as_ref().map(|(total, _)| total);
    // A total that another writer keeps in the budget's own unit is not ours to replace.
    let is_theirs =
        |budget: &Amount| !budget.is_metered() && reported.is_some_and(|r| r.unit == budget.unit);
    let more = total(member, observation)?.beyond(reported);
    (!more.value.is_zero() && !member.budget.as_ref().is_some_and(is_theirs)).then_some(more)
}

/// The ceilings of every fleet and swarm, each with all that has been spent under it.
pub fn ceilings(observation: &Observation) -> Vec<(Ceiling, Option<Gauge>)> {
    let mut ceilings = Vec::new();
    for roll in &observation.rolls {
        let mut pending: HashMap<(Option<&String>, String), Decimal> = HashMap::new();
        for member in roll.members.iter().filter(|_| !roll.bounds.is_empty()) {
            let Some(more) = unreported(member, observation) else { continue };
            for group in member.place.swarms.iter().map(Some).chain([None]) {
                *pending.entry((group, more.unit.clone())).or_default() += more.value;
            }
        }
        ceilings.extend(roll.bounds.iter().map(|bound| {
            let mut gauge = bound.gauge.clone();
            if let Some(Gauge { budget, spent }) = &mut gauge {
                let more = pending.get(&(bound.swarm.as_ref(), budget.unit.clone()));
                *spent = spent.saturating_add(more.copied().unwrap_or_default());
            }
            let scope = Scope::Fleet { fleet: roll.fleet.clone(), swarm: bound.swarm.clone() };
            let budget = gauge.as_ref().map(|gauge| gauge.budget.to_string());
            let ceiling = Ceiling {
                id: format!("{scope:?} {budget:?} {:?}", bound.until),
                scope,
                since: bound.since,
                budget: None,
                deadline: bound.until,
                ends: Timestamp::MAX,
                key: None,
                rebase: None,
            };
            (ceiling, gauge)
        }));
    }
    ceilings
}

/// By the id of the member that each is, or last was.
pub fn sessions(memory: &Memory) -> HashMap<String, &Session> {
    let (live, exited): (Vec<_>, Vec<_>) = memory.sessions.values().partition(|it| it.is_live());
    let sessions = exited.into_iter().chain(live);
    sessions.filter_map(|session| Some((session.membership.as_ref()?.id(), session))).collect()
}

pub fn farewell(
    member: &Member,
    state: EndState,
    session: Option<&Session>,
    observation: &Observation,
) -> Farewell {
    Farewell {
        place: member.place.clone(),
        state,
        total: unreported(member, observation).and(total(member, observation)),
        summary: session
            .and_then(|session| Some(text::clip(session.seen.last_words.as_ref()?, 500))),
    }
}

/// Asks for the lines that the ledgers lack.
pub fn report(pass: &mut Pass, memory: &Memory, observation: &Observation) {
    let successors = observation.rolls.iter().flat_map(|roll| roll.successors.clone());
    pass.out.actions.extend(successors.map(|it| Action::Enter(Chore::Start(it))));
    let sessions = sessions(memory);
    for member in all(observation) {
        let session = sessions.get(&member.place.id()).copied();
        let stop = stop_of(memory, &member.place, session);
        if stop.is_some_and(|stop| stop.busy) {
            continue;
        }
        let by_hand = session.filter(|it| it.is_ending()).map(|_| EndState::Stopped);
        // We may have stopped it, and then died or failed to write that.
        let (state, tell) = match (stop, member.life) {
            _ if !member.is_open() => (None, false),
            (Some(stop), _) if matches!(stop.end(), Some(End::Exited { .. } | End::LeftOpen)) => {
                (Some(end_state(stop)), false)
            }
            (Some(stop), Life::Gone { .. }) => (Some(end_state(stop)), false),
            (None, Life::Gone { at, witnessed }) if pass.reached(at) => {
                let state = if member.is_done { EndState::Done } else { EndState::Lost };
                (by_hand.or(Some(state)), witnessed && session.is_none() && !member.is_done)
            }
            _ => (None, false),
        };
        if let Some(state) = state {
            let farewell = farewell(member, state, session, observation);
            pass.out.actions.push(Action::Enter(Chore::End { farewell, tell }));
        } else if let Some(total) = unreported(member, observation).and(total(member, observation))
        {
            let rests =
                session.map_or(!member.is_open(), |session| session.state != State::Working);
            let last = member.reported.as_ref().map(|(_, at)| *at).filter(|&at| at <= pass.now);
            if rests || last.is_none_or(|at| pass.reached(at + REPORT_EVERY)) {
                pass.out.actions.push(Action::Enter(Chore::Spend(member.place.clone(), total)));
            }
        }
    }
}

/// Takes the news that a line has been written.
pub fn entered(pass: &mut Pass, memory: &mut Memory, chore: Chore) {
    match chore {
        Chore::Spend(..) => {}
        Chore::Start(it) => {
            let (old, fleet) = (it.continues, it.fleet);
            let text = format!("{old} works on after its end, as a new member of {fleet}");
            pass.log(None, "member-started", text);
        }
        Chore::Close { fleet, swarm } => {
            pass.log(None, "swarm-ended", format!("the swarm {swarm} of the fleet {fleet}"));
        }
        Chore::End { farewell: Farewell { place, state, .. }, tell } => {
            let session = sessions(memory).get(&place.id()).copied();
            pass.log(session, "member-ended", format!("{place}: {state}"));
            if tell {
                let text = format!("The {place} is gone, and nothing recorded its end.");
                notice(pass, memory, text);
            }
        }
    }
}

/// Adds to each member's spend that of the sessions which it owns, and which are no members themselves.
pub fn widen(memory: &Memory, observation: &mut Observation) {
    if observation.rolls.is_empty() {
        return;
    }
    let all = all(observation).flat_map(|member| member.stint.conversations.iter().cloned());
    let (sessions, taken): (_, HashSet<_>) = (sessions(memory), all.collect());
    for member in observation.rolls.iter_mut().flat_map(|roll| &mut roll.members) {
        let Some(owner) = sessions.get(&member.place.id()).filter(|it| !it.owned.is_empty()) else {
            continue;
        };
        let is_its = |it: &&Session| {
            let mut above = memory.owners(it).filter_map(|it| it.membership.as_ref());
            it.key != owner.key && above.next() == Some(&member.place)
        };
        let owned =
            memory.family(owner.key).into_iter().filter(is_its).flat_map(|it| &it.conversations);
        member.stint.conversations.extend(owned.filter(|id| !taken.contains(*id)).cloned());
    }
}
