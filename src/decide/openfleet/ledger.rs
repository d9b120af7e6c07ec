//! Keeps OpenFleet's ledgers true: ties members to sessions, reports their spend, and marks those
//! that are lost.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use rust_decimal::Decimal;

use super::end;
use crate::decide::pass::{Pass, notice};
use crate::model::{
    Action, Ceiling, CeilingId, End, EndLine, EndState, Event, Gauge, Gauged, LedgerWrite,
    Liveness, Member, Memory, Observation, ProcessId, Scope, Session, Span, State, Stop,
};

/// Between the spend lines of a member that is at work.
const REPORT_EVERY: Span = Span::secs(30);

/// Gives each session its membership. One that has exited keeps its last.
pub fn enrol(memory: &mut Memory, observation: &Observation) {
    let mut open: Vec<&Member> = observation.members().filter(|member| member.is_open()).collect();
    open.sort_by_key(|member| member.period.from);
    let running: HashMap<ProcessId, &Member> =
        open.into_iter().filter_map(|member| Some((member.process?, member))).collect();
    running.keys().for_each(|&process| memory.sessions.wake_process(process));
    for session in memory.sessions.awake_mut() {
        let is_its = |member: &&Member| Some(&member.place) == session.membership.as_ref();
        if let Some(member) = running.get(&session.seen.process) {
            // A thread outlives its end in its server, and can come back as another member.
            if session.membership.replace(member.place.clone()) != session.membership {
                session.stop.take_if(|stop| has_ended(stop));
            }
        } else if session.is_live() && session.state != State::Unknown {
            // On its way out it has ended as a member, and still runs.
            let is_leaving = observation.members().find(is_its).is_some_and(|member| {
                member.period.until.is_some_and(|end| end > session.seen.attached_at)
            });
            session.membership.take_if(|_| !is_leaving);
        } else if session.state == State::Lost
            && observation.members().find(is_its).is_some_and(|member| {
                matches!(member.end, Some(EndState::Stopped | EndState::Budget | EndState::Timeout))
            })
        {
            // Some tool has had to kill it.
            session.write_off();
        }
    }
}

/// A suspended session, or a loop that is held, may go on as the same member.
fn has_ended(stop: &Stop) -> bool {
    matches!(stop.end(), Some(End::Exited { .. } | End::LeftOpen))
}

/// The ceilings of every fleet and swarm, each with all that has been spent under it.
pub fn ceilings(observation: &Observation) -> Vec<Gauged> {
    let mut ceilings = Vec::new();
    for fleet in &observation.fleet_states {
        let mut pending: HashMap<(Option<&String>, String), Decimal> = HashMap::new();
        for member in fleet.members.iter().filter(|_| !fleet.ceilings.is_empty()) {
            let Some(more) = end::unreported(member, observation) else { continue };
            for group in member.place.swarms.iter().map(Some).chain([None]) {
                *pending.entry((group, more.unit.clone())).or_default() += more.value;
            }
        }
        ceilings.extend(fleet.ceilings.iter().map(|bound| {
            let mut gauge = bound.gauge.clone();
            if let Some(Gauge { budget, spent, .. }) = &mut gauge {
                let more = pending.get(&(bound.swarm.as_ref(), budget.unit.clone()));
                *spent = spent.saturating_add(more.copied().unwrap_or_default());
            }
            let scope = Scope::Fleet { fleet: fleet.fleet.clone(), swarm: bound.swarm.clone() };
            let budget = gauge.as_ref().map(|gauge| gauge.budget.clone());
            let ceiling = Ceiling {
                id: CeilingId::Fleet(scope.clone(), budget, bound.until),
                scope,
                since: bound.since,
                budget: None,
                deadline: bound.until,
                ends: Timestamp::MAX,
                rebase: None,
                keep: None,
            };
            (ceiling, gauge)
        }));
    }
    ceilings
}

/// Asks for the lines that the ledgers lack.
pub fn report(pass: &mut Pass, memory: &Memory) {
    if pass.observation.fleet_states.is_empty() {
        return;
    }
    let successors =
        pass.observation.fleet_states.iter().flat_map(|fleet| fleet.successors.clone());
    pass.out.actions.extend(successors.map(|it| Action::WriteLedger(LedgerWrite::Start(it))));
    let sessions = memory.by_member();
    for member in pass.observation.members() {
        let session = sessions.get(&member.place.id()).copied();
        let stop = end::stop_of(memory, &member.place, session);
        if stop.is_some_and(|stop| stop.busy) {
            continue;
        }
        let by_hand = session.filter(|it| it.is_ending()).map(|_| EndState::Stopped);
        // We may have stopped it, and then died or failed to write that.
        let (state, tell) = match (stop, member.liveness) {
            _ if !member.is_open() => (None, false),
            (Some(stop), _) if has_ended(stop) => (Some(end::end_state(stop)), false),
            (Some(stop), Liveness::Gone { .. }) => (Some(end::end_state(stop)), false),
            (None, Liveness::Gone { at, witnessed }) if pass.reached(at) => {
                let state = if member.is_done { EndState::Done } else { EndState::Lost };
                (by_hand.or(Some(state)), witnessed && session.is_none() && !member.is_done)
            }
            _ => (None, false),
        };
        if let Some(state) = state {
            let end_line = end::line(pass, member, state, session);
            pass.act(Action::WriteLedger(LedgerWrite::End { end_line, tell }));
        } else if let Some(total) = end::new_total(member, pass.observation) {
            let rests = session.map_or(!member.is_open(), |session| !session.is_working());
            let last = member.reported.as_ref().map(|(_, at)| *at).filter(|&at| at <= pass.now);
            if rests || last.is_none_or(|at| pass.reached(at + REPORT_EVERY)) {
                pass.act(Action::WriteLedger(LedgerWrite::Spend(member.place.clone(), total)));
            }
        }
    }
}

/// Takes the news that a line has been written.
pub fn entered(pass: &mut Pass, memory: &mut Memory, write: LedgerWrite) {
    match write {
        LedgerWrite::Spend(..) => {}
        LedgerWrite::Start(it) => pass.log(None, Event::MemberStarted(&it)),
        LedgerWrite::Close { fleet, swarm } => {
            pass.log(None, Event::SwarmEnded { fleet: &fleet, swarm: &swarm });
        }
        LedgerWrite::End { end_line: EndLine { place, state, .. }, tell } => {
            let session = memory.by_member().get(&place.id()).copied();
            pass.log(session, Event::MemberEnded(&place, state));
            if tell {
                let text = format!("The {place} is gone, and nothing recorded its end.");
                notice(pass, memory, text);
            }
        }
    }
}

/// Adds to each member's spend that of the sessions which it owns, and which are no members themselves.
pub fn widen(memory: &Memory, observation: &mut Observation) {
    if observation.fleet_states.is_empty() {
        return;
    }
    let all = observation.members().flat_map(|member| member.period.conversations.iter().cloned());
    let (sessions, taken): (_, HashSet<_>) = (memory.by_member(), all.collect());
    for member in observation.fleet_states.iter_mut().flat_map(|fleet| &mut fleet.members) {
        let Some(owner) = sessions.get(&member.place.id()).filter(|it| !it.owned.is_empty()) else {
            continue;
        };
        let is_its = |it: &&Session| {
            let mut above = memory.owners(it).filter_map(|it| it.membership.as_ref());
            it.key != owner.key && above.next() == Some(&member.place)
        };
        let owned =
            memory.family(owner.key).into_iter().filter(is_its).flat_map(|it| &it.conversations);
        member.period.conversations.extend(owned.filter(|id| !taken.contains(*id)).cloned());
    }
}
