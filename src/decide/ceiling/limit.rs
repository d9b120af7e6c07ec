//! Sets and clears the ceilings that a person gives with `limit`.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::scope::Spending;
use super::shared::{self, Edit};
use super::{hold, scope};
use crate::decide::pass::Pass;
use crate::model::{
    Budget, Ceiling, CeilingId, Denial, Event, Hold, Lift, LimitTarget, Memory, NeedKind, Reserve,
    Scope, Session, SessionKey, Span, Warned, turn_down,
};

/// A limit with no deadline ends by itself, so that a forgotten one cannot stop next week's work.
const LASTS: Span = Span::hours(24);

/// What is not given stays as it was for that scope; a budget that is given counts from now.
pub fn set(
    pass: &mut Pass,
    memory: &mut Memory,
    target: LimitTarget,
    budget: Option<Budget>,
    deadline: Option<Timestamp>,
    keep: Option<Reserve>,
) -> Result<String, Denial> {
    let scope = scope::of(memory, target)?;
    if keep.is_some() {
        stop_awaiting_resets(pass, memory, &scope);
    }
    if let Some(past) = deadline.filter(|&deadline| deadline < pass.now - Span::secs(5)) {
        turn_down!(Usage, "{} has already passed; name a later time", pass.clock(past));
    }
    let before = memory.ceilings.limits.extract_if(.., |limit| limit.scope == scope).next();
    let before = before.filter(|limit| limit.ends > pass.now);
    let kept = before.as_ref().filter(|limit| budget.is_none() && limit.budget.is_some());
    let deadline = deadline.or(before.as_ref().and_then(|limit| limit.deadline));
    let limit = Ceiling {
        id: kept.map_or(CeilingId::Limit(scope.clone(), pass.now), |limit| limit.id.clone()),
        since: kept.map_or(pass.now, |limit| limit.since),
        budget: budget.or(kept.and_then(|limit| limit.budget)),
        deadline,
        ends: deadline.unwrap_or(pass.now + LASTS),
        rebase: kept.and_then(|limit| limit.rebase),
        keep: keep.or(before.as_ref().and_then(|limit| limit.keep)),
        scope,
    };
    let edit = if kept.is_some() { Edit::Amended } else { Edit::Afresh };
    shared::note(pass, &mut memory.hub, &limit.scope, edit);
    Ok(put(pass, memory, limit, ""))
}

/// In place of any other on its scope. `origin` ends the log's line.
pub fn put(pass: &mut Pass, memory: &mut Memory, limit: Ceiling, origin: &str) -> String {
    memory.ceilings.limits.retain(|it| it.scope != limit.scope);
    // A deadline that has moved is worth another word to the agents.
    memory.ceilings.warned.entry(limit.id.clone()).and_modify(|told| {
        told.retain(|whom| !matches!(whom, Warned::Session(_, NeedKind::Deadline)))
    });
    let subject = scope::subject_of(&limit, memory, pass.policy);
    let done = format!("on {subject}: {}", terms(pass, &limit));
    pass.log(None, Event::Limit(&format!("{done}{origin}")));
    memory.ceilings.limits.push(limit);
    done
}

pub fn terms(pass: &Pass, limit: &Ceiling) -> String {
    let keep = limit.keep.map(|it| format!("keep {it}"));
    let until = limit.deadline.map(|at| format!("until {}", pass.clock(at)));
    limit
        .budget
        .map(|it| it.to_string())
        .into_iter()
        .chain(keep)
        .chain(until)
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn clear(pass: &mut Pass, memory: &mut Memory, target: LimitTarget) -> Result<String, Denial> {
    let scope = scope::of(memory, target)?;
    shared::note(pass, &mut memory.hub, &scope, Edit::Afresh);
    let done = remove(pass, memory, &scope, "");
    let alone = scope::in_force(memory, pass.policy, pass.now).is_empty();
    let others =
        if alone { "" } else { " Other ceilings are in force; `fleet-atc limit` lists them." };
    Ok(done + others)
}

pub fn remove(pass: &mut Pass, memory: &mut Memory, scope: &Scope, origin: &str) -> String {
    let subject = scope::subject(scope, memory, pass.policy);
    stop_awaiting_resets(pass, memory, scope);
    let had = memory.ceilings.limits.extract_if(.., |limit| limit.scope == *scope).count() > 0;
    let lifted = lift(pass, memory, |it| it.hold().is_some_and(|hold| hold.scope == *scope)) > 0;
    let done = if had || lifted {
        format!("Cleared the limit on {subject}{origin}.")
    } else {
        format!("There was no limit on {subject}.")
    };
    pass.log(None, Event::Limit(&done));
    done
}

/// A person has changed a reserve, so what it had interrupted carries on as soon as none holds it.
pub fn stop_awaiting_resets(pass: &Pass, memory: &mut Memory, scope: &Scope) {
    let covered = scope::covered(scope, memory, pass.policy);
    for key in Vec::from_iter(covered.iter().map(|it| it.key)) {
        let awaited = memory.session_mut(key).and_then(|it| it.awaits_reset.as_deref_mut());
        awaited.into_iter().for_each(|it| it.at = pass.now);
    }
}

/// Frees these of the sessions that a past deadline still holds, and returns how many they were.
pub fn lift(pass: &mut Pass, memory: &mut Memory, is_meant: impl Fn(&Session) -> bool) -> usize {
    let is_past = |it: &&Session| it.hold().is_some_and(|hold| hold.lasts_from.is_some());
    let named = memory.sessions.values().filter(is_past).filter(|it| is_meant(it));
    let family = named.flat_map(|session| memory.family(session.key));
    let keys: BTreeSet<SessionKey> = family.filter(is_past).map(|it| it.key).collect();
    for session in memory.sessions.awake_mut().filter(|it| keys.contains(&it.key)) {
        hold::lift(pass, session, Lift::ByHand);
        // Or its owner's hold would pass to it again.
        session.contact.attended_at =
            session.contact.attended_at.max(session.owner.map(|_| pass.now));
    }
    keys.len()
}

pub fn expire(pass: &mut Pass, memory: &mut Memory) {
    let ended: Vec<Ceiling> =
        memory.ceilings.limits.extract_if(.., |limit| limit.ends <= pass.now).collect();
    for limit in ended {
        let whom = scope::subject(&limit.scope, memory, pass.policy);
        pass.log(None, Event::LimitEnded { subject: &whom });
        memory.ceilings.lapsed.push(limit);
    }
    let holds = || memory.sessions.awake().filter_map(Session::hold);
    let is_past = |hold: &&Hold| hold.lasts_from.is_some();
    memory.ceilings.lapsed.retain(|it| holds().filter(is_past).any(|hold| hold.ceiling == it.id));
}

/// After the clock is set back, new replies are dated before a limit's start. So the limit starts
/// again now, and leaves out the older replies that this takes in.
pub fn rebase(pass: &Pass, memory: &mut Memory) {
    for index in 0..memory.ceilings.limits.len() {
        let limit = &memory.ceilings.limits[index];
        let (since, mut rebase) = (limit.since.min(pass.now), limit.rebase.unwrap_or_default());
        if since < limit.since {
            rebase.from.get_or_insert(limit.since);
        } else if let Some(from) = rebase.from.filter(|_| !pass.observation.counting) {
            let spending = Spending::new(memory, &pass.observation.tallies, pass.policy);
            let counts =
                spending.since(&limit.scope, since).zip(spending.since(&limit.scope, from));
            let Some((new, old)) = counts else { continue };
            rebase.usd += new.usd - old.usd;
            rebase.tokens += new.tokens.saturating_sub(old.tokens);
            rebase.from = None;
        } else {
            continue;
        }
        let limit = &mut memory.ceilings.limits[index];
        (limit.since, limit.rebase) = (since, limit.budget.map(|_| rebase));
    }
}
