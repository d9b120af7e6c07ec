//! One rule for every budget and deadline: which are in force, whom each covers, and what has been
//! spent under it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use jiff::{Timestamp, ToSpan};

use crate::model::{
    Budget, Ceiling, Denial, Memory, Scope, Session, SessionKey, Spend, Tallies, Tally, Target,
};
use crate::policy::Policy;

/// Those that `limit` gave, and today's from the policy.
pub fn in_force(memory: &Memory, policy: &Policy, now: Timestamp) -> Vec<Ceiling> {
    let today = policy.zone.to_datetime(now).date();
    let midnight = |days: i64| {
        policy.zone.to_timestamp(today.saturating_add(days.days()).into()).unwrap_or(now)
    };
    let (since, ends) = (midnight(0), midnight(1));
    let daily = |key: &str, scope: Scope, budget: Budget| Ceiling {
        id: format!("{key} {scope:?} {today} {budget}"),
        scope,
        since,
        budget: Some(budget),
        deadline: None,
        ends,
        key: Some(key.to_owned()),
    };
    let day =
        policy.settings.budget.day.map(|budget| daily("day under [budget]", Scope::All, budget));
    let groups = policy
        .group_budgets()
        .map(|(index, budget)| daily("budget in its [[rule]]", Scope::Rule(index), budget));
    let held_or_live = memory
        .sessions
        .values()
        .filter(|session| session.is_supervised() || session.restraint.is_some());
    let sessions = held_or_live.filter_map(|session| {
        let budget = policy.terms(&session.seen).session_budget?;
        Some(daily(
            "session under [budget], or session_budget in a [[rule]],",
            Scope::Session(session.key),
            budget,
        ))
    });
    let brains = memory.fleet.brains.keys().map(|name| {
        daily("budget under [brain]", Scope::Brain(name.clone()), policy.settings.brain.budget)
    });
    memory
        .fleet
        .limits
        .iter()
        .cloned()
        .chain(day)
        .chain(groups)
        .chain(sessions)
        .chain(brains)
        .collect()
}

/// The times from which the meter has to count.
pub fn starts(ceilings: &[Ceiling]) -> BTreeSet<Timestamp> {
    ceilings
        .iter()
        .filter(|ceiling| ceiling.budget.is_some())
        .map(|ceiling| ceiling.since)
        .collect()
}

/// The scope that a person means.
pub fn scope(memory: &Memory, target: Target) -> Result<Scope, Denial> {
    Ok(match target {
        Target::All => Scope::All,
        Target::Session(wanted) => Scope::Session(memory.find(&wanted)?.key),
        Target::Account(dir) => Scope::Account(dir),
    })
}

pub fn covers(scope: &Scope, session: &Session, policy: &Policy) -> bool {
    let seen = &session.seen;
    match scope {
        Scope::All => true,
        Scope::Session(key) => *key == session.key,
        Scope::Account(dir) => *dir == seen.account.dir,
        Scope::Fleet { .. } => session.membership.as_ref().is_some_and(|place| scope.has(place)),
        Scope::Brain(name) => session.brain.as_ref() == Some(name),
        Scope::Rule(index) => {
            seen.names().any(|name| policy.rule_matches(*index, seen.engine, &seen.cwd, Some(name)))
        }
    }
}

/// In the order of their keys. Each session can have a ceiling of its own, so that takes no search.
pub fn covered<'a>(
    scope: &'a Scope,
    memory: &'a Memory,
    policy: &'a Policy,
) -> impl Iterator<Item = &'a Session> {
    let sessions = memory.sessions.range(keys(scope)).map(|(_, session)| session);
    sessions.filter(|session| covers(scope, session, policy))
}

/// The keys among which a scope's sessions are.
pub fn keys(scope: &Scope) -> RangeInclusive<SessionKey> {
    match scope {
        Scope::Session(key) => *key..=*key,
        _ => SessionKey(0)..=SessionKey(u64::MAX),
    }
}

/// `None` until the meter has counted from this ceiling's start.
pub fn spent(
    ceiling: &Ceiling,
    memory: &Memory,
    tallies: &Tallies,
    policy: &Policy,
) -> Option<Spend> {
    let counts = |tally: &&Tally| {
        let conversation = &tally.conversation;
        match &ceiling.scope {
            Scope::All => true,
            // Its ledgers have the count, since other hosts add to it.
            Scope::Fleet { .. } => false,
            Scope::Account(dir) => *dir == conversation.account,
            Scope::Session(key) => {
                memory.sessions.get(key).is_some_and(|session| session.has_held(conversation))
            }
            Scope::Brain(_) => memory.sessions.values().any(|session| {
                covers(&ceiling.scope, session, policy) && session.has_held(conversation)
            }),
            Scope::Rule(index) => {
                match memory.sessions.values().find(|session| session.has_held(conversation)) {
                    Some(session) => covers(&ceiling.scope, session, policy),
                    None => policy.rule_matches(*index, conversation.engine, &tally.cwd, None),
                }
            }
        }
    };
    Some(tallies.get(&ceiling.since)?.iter().filter(counts).map(|tally| tally.spend).sum())
}

/// Whom a ceiling is on, in words.
pub fn subject(scope: &Scope, memory: &Memory, policy: &Policy) -> String {
    match scope {
        Scope::All => "all sessions".into(),
        Scope::Session(key) => {
            memory.sessions.get(key).map_or(key.to_string(), |session| session.seen.name.clone())
        }
        Scope::Account(dir) => format!("the account {}", dir.display()),
        Scope::Fleet { fleet, swarm: None } => format!("the fleet {fleet}"),
        Scope::Fleet { swarm: Some(swarm), .. } => format!("the swarm {swarm}"),
        Scope::Brain(name) => format!("the brain {name}"),
        Scope::Rule(index) => format!("the sessions of {}", policy.rule_label(*index)),
    }
}
