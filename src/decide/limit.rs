//! Sets and clears the ceilings that a person gives with `limit`.

use jiff::Timestamp;

use super::{Pass, ceiling};
use crate::model::{Budget, Ceiling, Denial, Exit, Memory, Restraint, SessionKey, Span, Target};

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
    is_meant: impl Fn(SessionKey, &Restraint) -> bool,
) -> usize {
    let mut count = 0;
    for session in memory.sessions.values_mut() {
        if session
            .restraint
            .take_if(|held| held.lasts_from.is_some() && is_meant(session.key, held))
            .is_some()
        {
            pass.log(Some(session), "lifted", "a person lifted the hold of a past deadline");
            count += 1;
        }
    }
    count
}
