//! What a member has spent, and what its end line says.

use crate::decide::ceiling::stop;
use crate::decide::pass::Pass;
use crate::model::{
    Amount, EndLine, EndReason, EndState, Member, MemberStopOrder, Membership, Memory, NeedKind,
    Observation, Session, Stop, StopStep, text,
};

/// What the meter has counted for it, in the unit of the budget that governs it.
fn total(member: &Member, observation: &Observation) -> Option<Amount> {
    Some(Amount::of(*observation.periods.get(&member.period)?, member.budget.as_ref()))
}

/// The part of that which is in no ledger yet.
pub fn unreported(member: &Member, observation: &Observation) -> Option<Amount> {
    let reported = member.reported.as_ref().map(|(total, _)| total);
    // A total that another writer keeps in the budget's own unit is not ours to replace.
    let is_theirs =
        |budget: &Amount| !budget.is_metered() && reported.is_some_and(|r| r.unit == budget.unit);
    let more = total(member, observation)?.beyond(reported);
    (!more.value.is_zero() && !member.budget.as_ref().is_some_and(is_theirs)).then_some(more)
}

/// The total for its next line, if there is anything to report.
pub fn new_total(member: &Member, observation: &Observation) -> Option<Amount> {
    unreported(member, observation).and(total(member, observation))
}

pub fn line(pass: &Pass, member: &Member, state: EndState, session: Option<&Session>) -> EndLine {
    let summary = session.and_then(|it| Some(text::clip(it.seen.last_words.as_ref()?, 500)));
    let total = new_total(member, pass.observation);
    EndLine { place: member.place.clone(), state, total, summary }
}

/// The stop that a fleet's ceiling has begun for this member.
pub fn stop_of<'a>(
    memory: &'a Memory,
    place: &Membership,
    session: Option<&'a Session>,
) -> Option<&'a Stop> {
    let own = memory.ceilings.member_stops.get(&place.id()).map(|it| &it.stop);
    let stop = own.or_else(|| session?.stop.as_deref())?;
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

/// The state `stopped` is that of a person's own stop.
pub fn order(
    pass: &Pass,
    memory: &Memory,
    member: &Member,
    state: EndState,
    session: Option<&Session>,
) -> MemberStopOrder {
    let session = session.filter(|session| session.is_live());
    let why = match state {
        EndState::Stopped => EndReason::ByHand,
        _ => EndReason::Member(member.place.clone()),
    };
    MemberStopOrder {
        end_line: line(pass, member, state, session),
        stop_method: member.stop_method.clone(),
        session: session.map(|session| stop::order(pass, memory, session, StopStep::End(why))),
    }
}
