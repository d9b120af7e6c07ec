//! One rule for every budget and deadline: which are in force, whom each covers, and what has been
//! spent under it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use jiff::{Timestamp, ToSpan};

use crate::model::{
    Budget, Ceiling, Denial, Gauge, Memory, Scope, Session, SessionId, SessionKey, Span, Spend,
    State, Tallies, Tally, Target,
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
    let day = policy.settings.budget.day.map(|budget| daily("`budget.day`", Scope::All, budget));
    let groups = policy
        .group_budgets()
        .map(|(index, budget)| daily("its rule's `budget`", Scope::Rule(index), budget));
    let held_or_live = memory
        .sessions
        .values()
        .filter(|session| session.is_supervised() || session.restraint.is_some());
    let sessions = held_or_live.filter_map(|session| {
        let budget = policy.terms(&session.seen).session_budget?;
        Some(daily(
            "`budget.session` (or its rule's `session_budget`)",
            Scope::Session(session.key),
            budget,
        ))
    });
    let brains = memory.fleet.brains.keys().map(|name| {
        daily("`brain.budget`", Scope::Brain(name.clone()), policy.settings.brain.budget)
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
pub fn starts<'a>(ceilings: impl IntoIterator<Item = &'a Ceiling>) -> BTreeSet<Timestamp> {
    ceilings
        .into_iter()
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

/// The tallies, arranged so that a ceiling on one session looks at no other's.
pub struct Spending<'a> {
    memory: &'a Memory,
    tallies: &'a Tallies,
    policy: &'a Policy,
    by_id: HashMap<(Timestamp, &'a SessionId), Vec<&'a Tally>>,
    holders: OnceCell<BTreeMap<&'a SessionId, &'a Session>>,
}

impl<'a> Spending<'a> {
    pub fn new(memory: &'a Memory, tallies: &'a Tallies, policy: &'a Policy) -> Spending<'a> {
        let mut by_id: HashMap<_, Vec<_>> = HashMap::new();
        for (&since, tallies) in tallies {
            tallies
                .iter()
                .for_each(|it| by_id.entry((since, &it.conversation.id)).or_default().push(it));
        }
        Spending { memory, tallies, policy, by_id, holders: OnceCell::new() }
    }

    /// `None` until the meter has counted from this ceiling's start.
    pub fn under(&self, Ceiling { scope, since, .. }: &Ceiling) -> Option<Spend> {
        let all = self.tallies.get(since)?.iter();
        let tallies: Vec<&Tally> = match scope {
            Scope::All => all.collect(),
            // Its ledgers have the count, since other hosts add to it.
            Scope::Fleet { .. } => Vec::new(),
            Scope::Account(dir) => all.filter(|it| it.conversation.account == *dir).collect(),
            Scope::Session(_) | Scope::Brain(_) => {
                let sessions = covered(scope, self.memory, self.policy);
                let held: BTreeSet<_> = sessions
                    .flat_map(|it| it.conversations.iter().map(|id| (id, &it.seen.account.dir)))
                    .collect();
                let its = |(id, dir): (_, &PathBuf)| {
                    let tallies = self.by_id.get(&(*since, id)).into_iter().flatten().copied();
                    Vec::from_iter(tallies.filter(|it| it.conversation.account == *dir))
                };
                held.into_iter().flat_map(its).collect()
            }
            Scope::Rule(index) => {
                let holders = self.holders.get_or_init(|| self.memory.holders());
                let is_under = |Tally { conversation, cwd, .. }: &&Tally| match holders
                    .get(&conversation.id)
                    .filter(|it| it.has_held(conversation))
                {
                    Some(session) => covers(scope, session, self.policy),
                    None => self.policy.rule_matches(*index, conversation.engine, cwd, None),
                };
                all.filter(is_under).collect()
            }
        };
        Some(tallies.iter().map(|tally| tally.spend).sum())
    }
}

/// How much all sessions together can spend before any budget could come to its warning or its
/// end. `None` if there is no such budget.
pub fn headroom(
    ceilings: &[(Ceiling, Option<Gauge>)],
    memory: &Memory,
    policy: &Policy,
    now: Timestamp,
) -> Option<Spend> {
    // One that rests just below its own budget would have every reply of the others looked at.
    let may_spend = |it: &Session| it.state != State::Idle || now < it.since + Span::mins(1);
    let open = ceilings.iter().filter(|(it, _)| covered(&it.scope, memory, policy).any(may_spend));
    let rooms = open.filter_map(|(_, gauge)| {
        let gauge = gauge.as_ref()?;
        let mut marks = [policy.settings.ceiling.warn_at.min(100), 100].into_iter();
        gauge.short_of(marks.find(|&percent| !gauge.is_reached(percent))?)
    });
    let far = Spend { usd: u32::MAX.into(), tokens: u64::MAX / 2, unpriced_tokens: 0 };
    rooms.fold(None, |least, room| {
        let least = least.unwrap_or(far);
        Some(match room {
            Budget::Usd(usd) => Spend { usd: usd.min(least.usd), ..least },
            Budget::Tokens(tokens) => Spend { tokens: tokens.min(least.tokens), ..least },
        })
    })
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
