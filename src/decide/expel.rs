//! OpenFleet's rule 6. A member that is over a ceiling is ended, and not merely held, and those in
//! nested swarms go first.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::escalate::{Wanted, Wants};
use super::{Pass, enforce, members, stopped};
use crate::model::{
    Action, Chore, EndState, Ending, Enforced, Expulsion, Life, Member, Membership, Memory,
    NeedKind, Observation, Restraint, Roll, Scope, Session, Span, Warrant,
};

/// How long the account of a stop stays among the needs.
const TOLD_FOR: Span = Span::hours(24);

/// `reached` has a restraint for each ceiling of a fleet or a swarm that has been reached.
pub fn update(
    pass: &mut Pass,
    memory: &mut Memory,
    observation: &Observation,
    mut reached: Vec<Restraint>,
) {
    // A budget outranks a deadline.
    reached.sort_by_key(|held| held.kind != NeedKind::Budget);
    let sessions = members::sessions(memory);
    let mut due = BTreeMap::new();
    for roll in &observation.rolls {
        for member in roll.members.iter().filter(|member| member.is_open()) {
            let session = sessions.get(&member.place.id()).filter(|session| session.is_live());
            let is_spared =
                matches!(member.life, Life::Gone { .. }) || session.is_some_and(|s| s.ignored);
            if let Some(held) =
                reached.iter().find(|held| held.scope.has(&member.place)).filter(|_| !is_spared)
            {
                let held = Restraint { remedy: remedy(roll, held), affected: true, ..held.clone() };
                due.insert(member.place.id(), (member, session.map(|session| session.key), held));
            }
        }
        close_swarms(pass, roll, &reached);
    }
    forget(pass, memory, observation, |id| due.contains_key(id), &reached);

    for (id, (member, key, held)) in &due {
        let session = key.and_then(|key| memory.sessions.get_mut(&key));
        let expulsion = memory.fleet.expulsions.entry(id.clone()).or_insert_with(|| {
            let title = members::title(&member.place);
            pass.log(
                session.as_deref(),
                held.kind.into(),
                format!("{} That ends the {title}.", held.reason),
            );
            let ending = Ending::new(format!("it is {title}"), false, pass.now);
            Expulsion { place: member.place.clone(), key: *key, held: held.clone(), ending }
        });
        expulsion.held = Restraint { at: expulsion.held.at, ..held.clone() };
        expulsion.key = key.or(expulsion.key);
        session.into_iter().for_each(|session| session.restraint = Some(expulsion.held.clone()));
    }

    // One that cannot be stopped, or not yet, holds up nobody above it.
    let expulsions = &memory.fleet.expulsions;
    let pending = due.iter().filter(|(id, _)| {
        let ending = &expulsions[*id].ending;
        ending.busy || (!ending.done && pass.reached(ending.next_try))
    });
    let pending: Vec<&Member> = pending.map(|(_, (member, ..))| *member).collect();
    let above = |Membership { fleet, swarms, .. }: &Membership| -> Vec<(String, Vec<String>)> {
        (0..swarms.len()).map(|depth| (fleet.clone(), swarms[..depth].to_vec())).collect()
    };
    // One whose process has just gone is no longer due, and its end line is still to come.
    let leaving = expulsions.values().filter(|it| it.ending.busy).map(|it| &it.place);
    let waiting: HashSet<_> =
        pending.iter().map(|it| &it.place).chain(leaving).flat_map(above).collect();
    for member in pending {
        let Some(expulsion) = memory.fleet.expulsions.get_mut(&member.place.id()) else { continue };
        if expulsion.ending.busy
            || waiting.contains(&(member.place.fleet.clone(), member.place.swarms.clone()))
        {
            continue;
        }
        expulsion.ending.busy = true;
        let session = expulsion.key.and_then(|key| memory.sessions.get(&key));
        let warrant = warrant(pass, member, expulsion.state(), session, observation);
        pass.out.actions.push(Action::Expel(Box::new(warrant)));
    }
}

/// Only a person's own stop, whose state is `stopped`, does not wait for their typing.
pub fn warrant(
    pass: &Pass,
    member: &Member,
    state: EndState,
    session: Option<&Session>,
    observation: &Observation,
) -> Warrant {
    let session = session.filter(|session| session.is_live());
    Warrant {
        farewell: members::farewell(member, state, session, observation),
        means: member.means.clone(),
        order: session.map(|session| enforce::order(pass, session, state == EndState::Stopped)),
    }
}

fn remedy(roll: &Roll, held: &Restraint) -> String {
    let Scope::Fleet { swarm, .. } = &held.scope else { return String::new() };
    let bound = roll.bounds.iter().find(|bound| bound.swarm == *swarm);
    bound.map_or(String::new(), |bound| {
        bound.remedies[usize::from(held.kind != NeedKind::Budget)].clone()
    })
}

/// Those that the ceiling has emptied of this host's members. These lines go in before any member
/// above is stopped.
fn close_swarms(pass: &mut Pass, roll: &Roll, reached: &[Restraint]) {
    let cut_short =
        roll.members.iter().filter(|member| member.end.is_some_and(|end| end != EndState::Done));
    let touched: HashSet<&String> = cut_short.flat_map(|member| &member.place.swarms).collect();
    for path in &roll.unclosed {
        let place =
            Membership { fleet: roll.fleet.clone(), member: String::new(), swarms: path.clone() };
        if let Some(swarm) = path.last().filter(|swarm| touched.contains(swarm))
            && reached.iter().any(|held| held.scope.has(&place))
        {
            pass.out
                .actions
                .push(Action::Enter(Chore::Close { fleet: place.fleet, swarm: swarm.clone() }));
        }
    }
}

/// Drops what is no longer called for, and the accounts of stops that a person has dealt with.
fn forget(
    pass: &mut Pass,
    memory: &mut Memory,
    observation: &Observation,
    is_due: impl Fn(&String) -> bool,
    reached: &[Restraint],
) {
    let known: BTreeMap<String, &Member> =
        members::all(observation).map(|m| (m.place.id(), m)).collect();
    let sessions = &mut memory.sessions;
    memory.fleet.expulsions.retain(|id, Expulsion { key, held, ending, .. }| {
        let Some(member) = known.get(id) else { return ending.busy };
        if ending.busy || is_due(id) {
            return true;
        }
        // The daemon that stopped it may have died before it saw the result.
        let is_gone = !member.is_open() || matches!(member.life, Life::Gone { .. });
        (ending.done, ending.failure) = (ending.done || is_gone, None);
        let session = key.and_then(|key| sessions.get_mut(&key));
        let is_resumed =
            session.as_ref().is_some_and(|s| s.is_live() && s.seen.attached_at > held.at);
        if let Some(session) = session.filter(|session| !session.is_live()) {
            session.ending.get_or_insert_with(|| ending.clone());
        }
        let stands = reached.iter().any(|each| each.ceiling == held.ceiling)
            && pass.now < held.at + TOLD_FOR;
        ending.done && (member.is_open() || (stands && !is_resumed))
    });
    let expelled: BTreeSet<_> =
        memory.fleet.expulsions.values().filter_map(|each| each.key).collect();
    for session in sessions.values_mut().filter(|s| s.is_live() && !expelled.contains(&s.key)) {
        if session.restraint.take_if(|held| held.scope.is_fleet()).is_some() {
            pass.log(Some(session), "lifted", "its fleet's ceiling no longer binds it");
        }
    }
}

/// Takes the result of one try.
pub fn expelled(pass: &mut Pass, memory: &mut Memory, place: &Membership, result: Enforced) {
    let Some(Expulsion { key, ending, held, .. }) = memory.fleet.expulsions.get_mut(&place.id())
    else {
        return;
    };
    let (session, title) = (key.and_then(|key| memory.sessions.get(&key)), members::title(place));
    ending.busy = false;
    match result {
        Enforced::Deferred { until } => {
            if std::mem::replace(&mut ending.next_try, until) <= held.at {
                pass.log(session, "deferred", enforce::DEFERRED);
            }
        }
        Enforced::Failed(reason) => {
            pass.log(session, "stop-failed", format!("{title}: {reason}"));
            (ending.failure, ending.next_try) = (Some(reason), pass.now + enforce::RETRY_ENDING);
        }
        Enforced::Interrupted => {}
        Enforced::Ended { draft } => {
            (ending.done, ending.failure, ending.draft) = (true, None, draft);
            pass.log(session, "stopped", format!("the {title} was ended"));
        }
    }
}

/// One need for each ceiling, and one for each member that its engine will not stop.
pub fn wants(pass: &mut Pass, memory: &Memory, open: &BTreeSet<&str>, wants: &mut Wants) {
    let mut groups: BTreeMap<String, Vec<&Expulsion>> = BTreeMap::new();
    let about = |expulsion: &Expulsion, count: usize, text: String| {
        let (kind, session) =
            (expulsion.held.kind, expulsion.key.and_then(|key| memory.sessions.get(&key)));
        match session.filter(|_| count == 1) {
            Some(session) => Wanted::about(session, kind, text, false),
            None if count == 1 => Wanted::named(expulsion.place.member.clone(), kind, text),
            None => Wanted::named(expulsion.place.fleet.clone(), kind, text),
        }
    };
    for (id, expulsion @ Expulsion { place, held, ending, .. }) in &memory.fleet.expulsions {
        groups.entry(stopped::cause(held)).or_default().push(expulsion);
        if let Some(failure) = &ending.failure {
            let text = format!(
                "The {} could NOT be stopped, and may still be spending: {failure}",
                members::title(place)
            );
            wants.insert(format!("unstoppable {id}"), about(expulsion, 1, text));
        }
    }
    for (cause, group) in groups {
        let held = &group[0].held;
        let is_stopping = |each: &&Expulsion| {
            let is_leaving = each
                .key
                .and_then(|key| memory.sessions.get(&key))
                .is_some_and(|s| s.ending.is_none());
            each.ending.failure.is_none() && (!each.ending.done || is_leaving)
        };
        if !open.contains(cause.as_str())
            && group.iter().any(is_stopping)
            && !pass.reached(held.at + stopped::SETTLE)
        {
            continue;
        }
        let line = |each: &&Expulsion| {
            let session = each.key.and_then(|key| memory.sessions.get(&key));
            let fate = match (&each.ending, session) {
                (Ending { done: true, .. }, Some(session)) if session.ending.is_some() => {
                    stopped::fate(session)
                }
                (Ending { done: true, .. }, _) => "was ended".into(),
                (Ending { failure: Some(_), .. }, _) => "could not be stopped".into(),
                _ => "will be ended once nobody is typing in it".into(),
            };
            format!(
                "\n{} {fate}.",
                session.map_or(&each.place.member, |session| &session.seen.name)
            )
        };
        let text = format!(
            "{} {}{}",
            held.reason,
            held.remedy,
            group.iter().map(line).collect::<String>()
        );
        wants.insert(cause, about(group[0], group.len(), text));
    }
}
