//! OpenFleet's rule 6. A member that is over a ceiling is ended, and not merely held, and those in
//! nested swarms go first.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};

use super::{end, nesting};
use crate::decide::ceiling::{hold, stop};
use crate::decide::pass::Pass;
use crate::model::{
    Action, End, EndReason, EndState, Event, FleetState, Hold, LedgerWrite, Lift, Liveness, Member,
    MemberStop, Membership, Memory, NeedKind, Scope, Session, Span, Stop, StopStage,
};

/// How long the account of a stop stays among the needs.
const TOLD_FOR: Span = Span::hours(24);

fn runs(member: &Member) -> bool {
    member.is_open() && !matches!(member.liveness, Liveness::Gone { .. })
}

/// Puts each member that is under a reached ceiling on its way to being ended.
pub fn hold(pass: &mut Pass, memory: &mut Memory, reached: &[Hold]) {
    let sessions = LazyCell::new(|| memory.by_member());
    let mut due = Vec::new();
    for fleet in &pass.observation.fleet_states {
        for member in fleet.members.iter().filter(|member| runs(member)) {
            let session = sessions.get(&member.place.id()).filter(|session| session.is_live());
            let hold = reached.iter().find(|hold| hold.scope.has(&member.place));
            if let Some(hold) = hold.filter(|_| !session.is_some_and(|it| it.ignored)) {
                let hold = Hold { remedy: remedy(fleet, hold), affected: true, ..hold.clone() };
                due.push((&member.place, session.map(|session| session.key), hold));
            }
        }
    }
    drop(sessions);
    forget(pass, memory, &due.iter().map(|(place, ..)| place.id()).collect(), reached);
    for (place, key, hold) in due {
        let (id, why) = (place.id(), EndReason::Member(place.clone()));
        // A stop that began before its session was known is seen through where it began.
        let key = key.filter(|_| !memory.ceilings.member_stops.contains_key(&id));
        let session = key.and_then(|key| memory.sessions.get_mut(&key));
        let own = memory.ceilings.member_stops.get(&id).map(|it| &it.stop);
        let before = session.as_ref().map_or(own, |it| it.stop.as_deref());
        if !before.and_then(|stop| stop.hold.as_ref()).is_some_and(|it| it.scope.is_fleet()) {
            pass.log(session.as_deref(), Event::MemberHeld(&hold, place));
        }
        let is_suspended = session.as_ref().is_some_and(|it| it.seen.details.is_suspended);
        let new = || MemberStop { place: place.clone(), stop: Stop::default() };
        let stop = match session {
            Some(session) => session.stop.get_or_insert_default(),
            None => &mut memory.ceilings.member_stops.entry(id).or_insert_with(new).stop,
        };
        // One that is suspended spends nothing, and may hold a draft.
        if stop.end_reason().is_none() && !stop.busy && !is_suspended {
            stop.stage = StopStage::Ending { since: pass.now, why };
        }
        stop.hold = Some(hold);
    }
}

fn remedy(fleet: &FleetState, hold: &Hold) -> String {
    let Scope::Fleet { swarm, .. } = &hold.scope else { return String::new() };
    let bound = fleet.ceilings.iter().find(|bound| bound.swarm == *swarm);
    bound.map_or(String::new(), |bound| {
        bound.remedies[usize::from(hold.kind != NeedKind::Budget)].clone()
    })
}

/// Drops what is no longer called for, and the accounts of stops that a person has dealt with.
fn forget(pass: &mut Pass, memory: &mut Memory, due: &BTreeSet<String>, reached: &[Hold]) {
    let open = || pass.observation.members().filter(|it| it.is_open());
    let running = BTreeSet::from_iter(open().filter(|it| runs(it)).map(|it| it.place.id()));
    let open = BTreeSet::from_iter(open().map(|it| it.place.id()));
    memory.ceilings.member_stops.retain(|id, MemberStop { place, stop }| {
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
    let is_free = |session: &Session| {
        let Some(stop) = session.stop.as_deref().filter(|stop| !stop.busy && session.is_live())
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
            _ if !session.is_held_by_fleet() => true,
            (_, Some(place)) => due.contains(&place.id()),
            (_, None) => memory.owners(session).any(Session::is_held),
        };
        !is_due
    };
    for key in memory.awake_where(is_free) {
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        hold::lift(pass, session, Lift::FleetNotBinding);
        session.stop.take_if(|stop| !stop.is_by_hand());
    }
}

/// Orders the ends that are due. A member that cannot be stopped, or not yet, holds up nobody above it.
pub fn dispatch(pass: &mut Pass, memory: &mut Memory, reached: &[Hold]) {
    if !reached.iter().any(|hold| hold.scope.is_fleet()) {
        return;
    }
    pass.observation.fleet_states.iter().for_each(|fleet| close_swarms(pass, fleet, reached));
    let sessions = memory.by_member();
    let (mut waiting, mut due) = (nesting::Pending::default(), Vec::new());
    for member in pass.observation.members() {
        let (place, session) = (&member.place, sessions.get(&member.place.id()).copied());
        let Some(stop) = end::stop_of(memory, place, session) else { continue };
        let is_due = !stop.busy && member.is_open() && stop::due(pass, stop).is_some();
        // One whose process has just gone is busy until its end line is written.
        if is_due || stop.busy {
            waiting.add(place);
        }
        if is_due {
            due.push((member, session.map(|it| it.key), end::end_state(stop)));
        }
    }
    due.retain(|(it, ..)| !waiting.is_below(&it.place));
    for (member, key, state) in due {
        let session = memory.session(key);
        let order = end::order(pass, memory, member, state, session);
        let own = memory.ceilings.member_stops.get_mut(&member.place.id()).map(|it| &mut it.stop);
        let stop = own.or_else(|| memory.sessions.get_mut(&key?)?.stop.as_deref_mut());
        stop.into_iter().for_each(|stop| stop.busy = true);
        pass.act(Action::EndMember(order.into()));
    }
}

/// Those that the ceiling has emptied of this host's members. These lines go in before any member
/// above is stopped.
fn close_swarms(pass: &mut Pass, fleet: &FleetState, reached: &[Hold]) {
    let cut_short =
        fleet.members.iter().filter(|it| it.end.is_some_and(|end| end != EndState::Done));
    let touched: HashSet<&String> = cut_short.flat_map(|member| &member.place.swarms).collect();
    for path in &fleet.unclosed {
        let (fleet, swarms) = (fleet.fleet.clone(), path.clone());
        let place = Membership { fleet, member: String::new(), swarms };
        if let Some(swarm) = path.last().filter(|swarm| touched.contains(swarm))
            && reached.iter().any(|hold| hold.scope.has(&place))
        {
            let close = LedgerWrite::Close { fleet: place.fleet, swarm: swarm.clone() };
            pass.act(Action::WriteLedger(close));
        }
    }
}
