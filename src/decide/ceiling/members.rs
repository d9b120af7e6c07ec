//! OpenFleet's rule 6. A member that is over a ceiling is ended, and not merely held, and those in
//! nested swarms go first.

use std::collections::{BTreeSet, HashSet};

use super::{hold, stop};
use crate::decide::{Pass, members};
use crate::model::{
    Action, Chore, End, EndReason, EndState, Hold, Life, Member, MemberStop, Membership, Memory,
    NeedKind, Observation, Roll, Scope, Session, Span, Stop, StopStage, StopStep, Warrant,
};

/// How long the account of a stop stays among the needs.
const TOLD_FOR: Span = Span::hours(24);

fn runs(member: &Member) -> bool {
    member.is_open() && !matches!(member.life, Life::Gone { .. })
}

pub fn is_open(observation: &Observation, place: &Membership) -> bool {
    members::all(observation).any(|member| member.place == *place && member.is_open())
}

/// Puts each member that is under a reached ceiling on its way to being ended.
pub fn hold(pass: &mut Pass, memory: &mut Memory, observation: &Observation, reached: &[Hold]) {
    let sessions = members::sessions(memory);
    let mut due = Vec::new();
    for roll in &observation.rolls {
        for member in roll.members.iter().filter(|member| runs(member)) {
            let session = sessions.get(&member.place.id()).filter(|session| session.is_live());
            let hold = reached.iter().find(|hold| hold.scope.has(&member.place));
            if let Some(hold) = hold.filter(|_| !session.is_some_and(|it| it.ignored)) {
                let hold = Hold { remedy: remedy(roll, hold), affected: true, ..hold.clone() };
                due.push((&member.place, session.map(|session| session.key), hold));
            }
        }
    }
    forget(pass, memory, observation, &due.iter().map(|(place, ..)| place.id()).collect(), reached);
    for (place, key, hold) in due {
        let (id, why) = (place.id(), EndReason::Member(place.clone()));
        // A stop that began before its session was known is seen through where it began.
        let key = key.filter(|_| !memory.fleet.member_stops.contains_key(&id));
        let session = key.and_then(|key| memory.sessions.get_mut(&key));
        let before = session
            .as_ref()
            .map_or(memory.fleet.member_stops.get(&id).map(|it| &it.stop), |it| it.stop.as_ref());
        if !before.and_then(|stop| stop.hold.as_ref()).is_some_and(|it| it.scope.is_fleet()) {
            pass.log(
                session.as_deref(),
                hold.kind.into(),
                format!("{} That ends the {place}.", hold.reason),
            );
        }
        let is_suspended = session.as_ref().is_some_and(|it| it.seen.tags.is_suspended);
        let new = || Stop::held(hold.clone());
        let stop = match session {
            Some(session) => session.stop.get_or_insert_with(new),
            None => {
                let stops = memory.fleet.member_stops.entry(id);
                &mut stops.or_insert_with(|| MemberStop { place: place.clone(), stop: new() }).stop
            }
        };
        // One that is suspended spends nothing, and may hold a draft.
        if stop.end_reason().is_none() && !stop.busy && !is_suspended {
            stop.stage = StopStage::Ending { since: pass.now, why };
        }
        stop.hold = Some(hold);
    }
}

fn remedy(roll: &Roll, hold: &Hold) -> String {
    let Scope::Fleet { swarm, .. } = &hold.scope else { return String::new() };
    let bound = roll.bounds.iter().find(|bound| bound.swarm == *swarm);
    bound.map_or(String::new(), |bound| {
        bound.remedies[usize::from(hold.kind != NeedKind::Budget)].clone()
    })
}

/// Drops what is no longer called for, and the accounts of stops that a person has dealt with.
fn forget(
    pass: &mut Pass,
    memory: &mut Memory,
    observation: &Observation,
    due: &BTreeSet<String>,
    reached: &[Hold],
) {
    let open: BTreeSet<String> =
        members::all(observation).filter(|it| it.is_open()).map(|it| it.place.id()).collect();
    let running: BTreeSet<String> =
        members::all(observation).filter(|it| runs(it)).map(|it| it.place.id()).collect();
    memory.fleet.member_stops.retain(|id, MemberStop { place, stop }| {
        if stop.busy || due.contains(id) {
            return true;
        }
        // The daemon that stopped it may have died before it saw the result.
        if stop.end().is_none() && !running.contains(id) {
            let (why, how) = (EndReason::Member(place.clone()), End::Exited { draft: None });
            stop.stage = StopStage::Ended { at: pass.now, why, how };
        }
        let stands = stop.hold.as_ref().is_some_and(|hold| {
            reached.iter().any(|it| it.ceiling == hold.ceiling) && pass.now < hold.at + TOLD_FOR
        });
        stop.end().is_some() && (stands || open.contains(id))
    });
    let is_free = |session: &&Session| {
        let Some(stop) = session.stop.as_ref().filter(|stop| !stop.busy && session.is_live())
        else {
            return false;
        };
        let is_due = match (stop.end_reason(), &session.membership) {
            (Some(EndReason::Member(place)), _) => {
                // One that has ended as a member is still to be seen off as a session.
                stop.end().is_some()
                    || due.contains(&place.id())
                    || (stop.hold.is_some() && !running.contains(&place.id()))
            }
            _ if !session.hold().is_some_and(|hold| hold.scope.is_fleet()) => true,
            (_, Some(place)) => due.contains(&place.id()),
            (_, None) => memory.owners(session).any(Session::is_held),
        };
        !is_due
    };
    for key in Vec::from_iter(memory.sessions.values().filter(is_free).map(|it| it.key)) {
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        hold::lift(pass, session, "its fleet's ceiling no longer binds it");
        session.stop.take_if(|stop| !stop.is_by_hand());
    }
}

/// The stop that a fleet's ceiling has begun for this member.
pub fn stop_of<'a>(
    memory: &'a Memory,
    place: &Membership,
    session: Option<&'a Session>,
) -> Option<&'a Stop> {
    let own = memory.fleet.member_stops.get(&place.id()).map(|it| &it.stop);
    let stop = own.or_else(|| session?.stop.as_ref())?;
    matches!(stop.end_reason(), Some(EndReason::Member(_))).then_some(stop)
}

/// What its end line says.
pub fn end_state(stop: &Stop) -> EndState {
    match stop.hold.as_ref().map(|hold| hold.kind) {
        Some(NeedKind::Budget) => EndState::Budget,
        Some(_) => EndState::Timeout,
        None => EndState::Stopped,
    }
}

/// Orders the ends that are due. A member that cannot be stopped, or not yet, holds up nobody above it.
pub fn dispatch(pass: &mut Pass, memory: &mut Memory, observation: &Observation, reached: &[Hold]) {
    if !reached.iter().any(|hold| hold.scope.is_fleet()) {
        return;
    }
    observation.rolls.iter().for_each(|roll| close_swarms(pass, roll, reached));
    let sessions = members::sessions(memory);
    let (mut waiting, mut due) = (HashSet::new(), Vec::new());
    for member in members::all(observation) {
        let (place, session) = (&member.place, sessions.get(&member.place.id()).copied());
        let Some(stop) = stop_of(memory, place, session) else { continue };
        let is_due = !stop.busy && member.is_open() && stop::due(pass, stop).is_some();
        // One whose process has just gone is busy until its end line is written.
        if is_due || stop.busy {
            waiting.extend(
                (0..place.swarms.len()).map(|depth| (&place.fleet, &place.swarms[..depth])),
            );
        }
        if is_due {
            due.push((member, session.map(|it| it.key), end_state(stop)));
        }
    }
    due.retain(|(it, ..)| !waiting.contains(&(&it.place.fleet, &it.place.swarms[..])));
    for (member, key, state) in due {
        let session = key.and_then(|key| memory.sessions.get(&key));
        let warrant = warrant(pass, memory, member, state, session, observation);
        let own = memory.fleet.member_stops.get_mut(&member.place.id()).map(|it| &mut it.stop);
        let stop = own.or_else(|| memory.sessions.get_mut(&key?)?.stop.as_mut());
        stop.into_iter().for_each(|stop| stop.busy = true);
        pass.out.actions.push(Action::Expel(warrant.into()));
    }
}

/// The state `stopped` is that of a person's own stop.
pub fn warrant(
    pass: &Pass,
    memory: &Memory,
    member: &Member,
    state: EndState,
    session: Option<&Session>,
    observation: &Observation,
) -> Warrant {
    let session = session.filter(|session| session.is_live());
    let why = match state {
        EndState::Stopped => EndReason::ByHand,
        _ => EndReason::Member(member.place.clone()),
    };
    Warrant {
        farewell: members::farewell(member, state, session, observation),
        means: member.means.clone(),
        order: session.map(|session| stop::order(pass, memory, session, StopStep::End(why))),
    }
}

/// Those that the ceiling has emptied of this host's members. These lines go in before any member
/// above is stopped.
fn close_swarms(pass: &mut Pass, roll: &Roll, reached: &[Hold]) {
    let cut_short =
        roll.members.iter().filter(|member| member.end.is_some_and(|end| end != EndState::Done));
    let touched: HashSet<&String> = cut_short.flat_map(|member| &member.place.swarms).collect();
    for path in &roll.unclosed {
        let place =
            Membership { fleet: roll.fleet.clone(), member: String::new(), swarms: path.clone() };
        if let Some(swarm) = path.last().filter(|swarm| touched.contains(swarm))
            && reached.iter().any(|hold| hold.scope.has(&place))
        {
            let close = Chore::Close { fleet: place.fleet, swarm: swarm.clone() };
            pass.out.actions.push(Action::Enter(close));
        }
    }
}
