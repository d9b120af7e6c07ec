//! Sets and clears the ceilings that a person gives with `limit`.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Spending, hold};
use crate::decide::{Pass, ceiling};
use crate::model::{
    Budget, Ceiling, Denial, Exit, Hold, Memory, Observation, SessionKey, Span, Target,
};

/// A limit with no deadline ends by itself, so that a forgotten one cannot stop next week's work.
const LASTS: Span = Span::hours(24);

/// What is not given stays as it was for that scope; a budget that is given counts from now.
pub fn set(
    pass: &mut Pass,
    memory: &mut Memory,
    target: Target,
    budget: Option<Budget>,
    deadline: Option<Timestamp>,
) -> Result<String, Denial> {
    let scope = ceiling::scope(memory, target)?;
    if let Some(past) = deadline.filter(|&deadline| deadline < pass.now - Span::secs(5)) {
        return Err(Exit::Usage
            .because(format!("{} has already passed; name a later time", pass.clock(past))));
    }
    let before = memory
        .fleet
        .limits
        .extract_if(.., |limit| limit.scope == scope)
        .next()
        .filter(|limit| limit.ends > pass.now);
    let kept = before.as_ref().filter(|limit| budget.is_none() && limit.budget.is_some());
    let deadline = deadline.or(before.as_ref().and_then(|limit| limit.deadline));
    let limit = Ceiling {
        id: kept.map_or(format!("limit {scope:?} {}", pass.now), |limit| limit.id.clone()),
        since: kept.map_or(pass.now, |limit| limit.since),
        budget: budget.or(kept.and_then(|limit| limit.budget)),
        deadline,
        ends: deadline.unwrap_or(pass.now + LASTS),
        key: None,
        rebase: kept.and_then(|limit| limit.rebase),
        scope,
    };
    // A deadline that has moved is worth another word to the agents.
    memory
        .fleet
        .warned
        .entry(limit.id.clone())
        .and_modify(|told| told.retain(|whom| !whom.starts_with("deadline")));
    let done = format!(
        "on {}: {}",
        ceiling::subject(&limit.scope, memory, pass.policy),
        terms(pass, &limit)
    );
    pass.log(None, "limit", &done);
    memory.fleet.limits.push(limit);
    Ok(done)
}

pub fn terms(pass: &Pass, limit: &Ceiling) -> String {
    let until = limit.deadline.map(|at| format!("until {}", pass.clock(at)));
    limit.budget.map(String::from).into_iter().chain(until).collect::<Vec<_>>().join(", ")
}

pub fn clear(pass: &mut Pass, memory: &mut Memory, target: Target) -> Result<String, Denial> {
    let scope = ceiling::scope(memory, target)?;
    let subject = ceiling::subject(&scope, memory, pass.policy);
    let had = memory.fleet.limits.extract_if(.., |limit| limit.scope == scope).count() > 0;
    let lifted = lift(pass, memory, |_, held| held.scope == scope) > 0;
    let done = if had || lifted {
        format!("Cleared the limit on {subject}.")
    } else {
        format!("There was no limit on {subject}.")
    };
    pass.log(None, "limit", &done);
    let alone = ceiling::in_force(memory, pass.policy, pass.now).is_empty();
    Ok(if alone {
        done
    } else {
        format!("{done} Other ceilings are in force; `fleet-atc limit` lists them.")
    })
}

/// Frees these of the sessions that a past deadline still holds, and returns how many they were.
pub fn lift(
    pass: &mut Pass,
    memory: &mut Memory,
    is_meant: impl Fn(SessionKey, &Hold) -> bool,
) -> usize {
    let is_freed = |key, hold: &Hold| hold.lasts_from.is_some() && is_meant(key, hold);
    let named =
        memory.sessions.values().filter(|it| it.hold().is_some_and(|hold| is_freed(it.key, hold)));
    let family = named.flat_map(|session| memory.family(session.key));
    let keys: BTreeSet<SessionKey> = family
        .filter(|it| it.hold().is_some_and(|hold| hold.lasts_from.is_some()))
        .map(|it| it.key)
        .collect();
    for session in memory.sessions.values_mut().filter(|it| keys.contains(&it.key)) {
        hold::lift(pass, session, "a person lifted the hold of a past deadline");
        // Or its owner's hold would pass to it again.
        session.attended_at = session.attended_at.max(session.owner.map(|_| pass.now));
    }
    keys.len()
}

pub fn expire(pass: &mut Pass, memory: &mut Memory) {
    let ended: Vec<Ceiling> =
        memory.fleet.limits.extract_if(.., |limit| limit.ends <= pass.now).collect();
    for limit in ended {
        let subject = ceiling::subject(&limit.scope, memory, pass.policy);
        pass.log(None, "limit-ended", format!("the limit on {subject}"));
    }
}

/// After the clock is set back, new replies are dated before a limit's start. So the limit starts
/// again now, and leaves out the older replies that this takes in.
pub fn rebase(pass: &Pass, memory: &mut Memory, observation: &Observation) {
    for index in 0..memory.fleet.limits.len() {
        let limit = &memory.fleet.limits[index];
        let (since, mut rebase) = (limit.since.min(pass.now), limit.rebase.unwrap_or_default());
        if since < limit.since {
            rebase.from.get_or_insert(limit.since);
        } else if let Some(from) = rebase.from.filter(|_| !observation.counting) {
            let spending = Spending::new(memory, &observation.tallies, pass.policy);
            let counts =
                spending.since(&limit.scope, since).zip(spending.since(&limit.scope, from));
            let Some((new, old)) = counts else { continue };
            rebase.usd += new.usd - old.usd;
            rebase.tokens += new.tokens.saturating_sub(old.tokens);
            rebase.from = None;
        } else {
            continue;
        }
        let limit = &mut memory.fleet.limits[index];
        (limit.since, limit.rebase) = (since, limit.budget.map(|_| rebase));
    }
}
