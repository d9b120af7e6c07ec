//! One rule for every budget and deadline: which are in force, whom each covers, and what has been
//! spent under it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use jiff::{Timestamp, ToSpan};
use rust_decimal::Decimal;

use super::shared;
use crate::model::{
    Budget, Ceiling, CeilingId, Denial, Gauged, LimitTarget, Memory, Scope, Session, SessionId,
    Span, Spend, State, Tallies, Tally,
};
use crate::policy::Policy;

/// Those that `limit` gave, and today's from the policy.
pub fn in_force(memory: &Memory, policy: &Policy, now: Timestamp) -> Vec<Ceiling> {
    let today = policy.zone.to_datetime(now).date();
    let midnight = |days: i64| {
        policy.zone.to_timestamp(today.saturating_add(days.days()).into()).unwrap_or(now)
    };
    let (since, ends) = (midnight(0), midnight(1));
    let daily = |scope: Scope, written: Budget| {
        let raised = memory.ceilings.raised.get(&CeilingId::Daily(scope.clone(), today, written));
        let budget = raised.copied().unwrap_or(written);
        let id = CeilingId::Daily(scope.clone(), today, budget);
        Ceiling {
            id,
            scope,
            since,
            budget: Some(budget),
            deadline: None,
            ends,
            rebase: None,
            keep: None,
        }
    };
    let day = policy.settings.budget.day.map(|budget| daily(Scope::All, budget));
    let groups = policy.group_budgets().map(|(index, budget)| daily(Scope::Rule(index), budget));
    let budget_of = |session: &Session| policy.terms(&session.seen).session_budget;
    let is_open = |session: &Session| !session.ignored && session.may_go_on();
    let each = policy.has_session_budget().then(|| memory.sessions.values());
    let open = each.into_iter().flatten().filter(|session| {
        let has_heirs =
            || !session.owned.is_empty() && memory.family(session.key).into_iter().any(is_open);
        is_open(session) || session.is_held() || has_heirs()
    });
    let sessions = open.filter_map(|session| {
        // The same budget on its owner is always reached first.
        let budget = budget_of(session)
            .filter(|&own| !memory.owners(session).any(|it| budget_of(it) == Some(own)))?;
        Some(daily(Scope::Session(session.key), budget))
    });
    let of_brain = |name: &String| daily(Scope::Brain(name.clone()), policy.settings.brain.budget);
    let (limits, brains) = (memory.ceilings.limits.iter().cloned(), memory.brains.keys());
    limits.chain(day).chain(groups).chain(sessions).chain(brains.map(of_brain)).collect()
}

/// The times from which the meter has to count.
pub fn starts<'a>(ceilings: impl IntoIterator<Item = &'a Ceiling>) -> BTreeSet<Timestamp> {
    let budgets = ceilings.into_iter().filter(|it| it.budget.is_some());
    budgets.flat_map(|it| [Some(it.since), it.rebase.and_then(|it| it.from)]).flatten().collect()
}

/// The scope that a person means.
pub fn of(memory: &Memory, target: LimitTarget) -> Result<Scope, Denial> {
    Ok(match target {
        LimitTarget::All => Scope::All,
        LimitTarget::Session(wanted) => Scope::Session(memory.find(&wanted)?.key),
        LimitTarget::Account(dir) => Scope::Account(dir),
    })
}

/// A session is under every ceiling that its owner is under.
pub fn covers(scope: &Scope, session: &Session, memory: &Memory, policy: &Policy) -> bool {
    names(scope, session, policy) || memory.owners(session).any(|it| names(scope, it, policy))
}

fn names(scope: &Scope, session: &Session, policy: &Policy) -> bool {
    let seen = &session.seen;
    match scope {
        Scope::All => true,
        Scope::Session(key) => *key == session.key,
        Scope::Account(dir) => *dir == seen.account.dir,
        Scope::Fleet { .. } => session.membership.as_ref().is_some_and(|place| scope.has(place)),
        Scope::Brain(name) => session.brain.as_ref() == Some(name),
        Scope::Rule(index) => policy.rule_matches(*index, seen.engine, &seen.cwd, Some(seen)),
    }
}

/// In the order of their keys. Each session can have a ceiling of its own, so that takes no search.
pub fn covered<'a>(scope: &Scope, memory: &'a Memory, policy: &Policy) -> Vec<&'a Session> {
    let Scope::Session(key) = scope else {
        return memory.sessions.values().filter(|it| covers(scope, it, memory, policy)).collect();
    };
    let mut family = memory.family(*key);
    family.sort_by_key(|session| session.key);
    family
}

/// For a conversation that no session is known to have held.
pub fn covers_stray(scope: &Scope, tally: &Tally, policy: &Policy) -> bool {
    match scope {
        Scope::All => true,
        Scope::Account(dir) => tally.conversation.account == *dir,
        Scope::Rule(index) => {
            policy.rule_matches(*index, tally.conversation.engine, &tally.cwd, None)
        }
        // A fleet's ledgers have its count, since other hosts add to it.
        Scope::Session(_) | Scope::Brain(_) | Scope::Fleet { .. } => false,
    }
}

/// The tallies, arranged so that a ceiling on one session looks at no other's.
pub struct Spending<'a> {
    memory: &'a Memory,
    tallies: &'a Tallies,
    policy: &'a Policy,
    by_id: HashMap<&'a SessionId, Vec<(Timestamp, &'a Tally)>>,
    holders: OnceCell<BTreeMap<&'a SessionId, &'a Session>>,
}

impl<'a> Spending<'a> {
    pub fn new(memory: &'a Memory, tallies: &'a Tallies, policy: &'a Policy) -> Spending<'a> {
        let mut by_id: HashMap<_, Vec<_>> = HashMap::new();
        for (&since, tallies) in tallies {
            for tally in tallies {
                by_id.entry(&tally.conversation.id).or_default().push((since, tally));
            }
        }
        Spending { memory, tallies, policy, by_id, holders: OnceCell::new() }
    }

    /// `None` until the meter has counted from this ceiling's start.
    pub fn under(&self, ceiling: &Ceiling) -> Option<Spend> {
        let hub = Some(&self.memory.hub).filter(|hub| hub.shares_ceiling(&ceiling.id));
        Some(self.on_this_host(ceiling)? + hub.map(shared::elsewhere).unwrap_or_default())
    }

    pub fn on_this_host(&self, ceiling: &Ceiling) -> Option<Spend> {
        let rebase = ceiling.rebase.unwrap_or_default();
        let spend = self.since(&ceiling.scope, rebase.from.unwrap_or(ceiling.since))?;
        Some(Spend {
            usd: (spend.usd - rebase.usd).max(Decimal::ZERO),
            tokens: spend.tokens.saturating_sub(rebase.tokens),
            ..spend
        })
    }

    pub fn since(&self, scope: &Scope, since: Timestamp) -> Option<Spend> {
        let all = self.tallies.get(&since)?.iter();
        let tallies: Vec<&Tally> = match scope {
            Scope::All => all.collect(),
            Scope::Fleet { .. } => Vec::new(),
            Scope::Session(_) | Scope::Brain(_) => {
                let sessions = self.covered(scope).into_iter();
                let held: BTreeSet<_> = sessions
                    .flat_map(|it| it.conversations.iter().map(|id| (id, &it.seen.account.dir)))
                    .collect();
                held.into_iter().flat_map(|(id, dir)| self.of(id, dir, since)).collect()
            }
            Scope::Account(_) | Scope::Rule(_) => {
                let holders = self.holders.get_or_init(|| self.memory.holders());
                let is_under = |tally: &&Tally| {
                    let holder = holders.get(&tally.conversation.id);
                    match holder.filter(|it| it.has_held(&tally.conversation)) {
                        Some(session) => covers(scope, session, self.memory, self.policy),
                        None => covers_stray(scope, tally, self.policy),
                    }
                };
                all.filter(is_under).collect()
            }
        };
        Some(tallies.iter().map(|tally| tally.spend).sum())
    }

    pub fn covered(&self, scope: &Scope) -> Vec<&Session> {
        covered(scope, self.memory, self.policy)
    }

    /// Whether the meter has counted from then, and found nothing of this session's.
    pub fn is_blank(&self, session: &Session, since: Timestamp) -> bool {
        let has_none = |id| self.of(id, &session.seen.account.dir, since).is_empty();
        self.tallies.contains_key(&since) && session.conversations.iter().all(has_none)
    }

    fn of(&self, id: &SessionId, account: &PathBuf, since: Timestamp) -> Vec<&Tally> {
        let tallies = self.by_id.get(id).into_iter().flatten();
        let its =
            tallies.filter(|(from, it)| *from == since && it.conversation.account == *account);
        its.map(|(_, tally)| *tally).collect()
    }
}

/// How much all sessions together can spend before any budget could come to its warning or its
/// end. `None` if there is no such budget.
pub fn headroom(
    ceilings: &[Gauged],
    memory: &Memory,
    policy: &Policy,
    now: Timestamp,
) -> Option<Spend> {
    if !memory.ceilings.breaches.is_empty() {
        // Under a ceiling that has been reached, every reply matters.
        return Some(Spend { usd: u32::MAX.into(), tokens: 1, unpriced_tokens: 0 });
    }
    // One that rests just below its own budget would have every reply of the others looked at.
    let may_spend = |it: &Session| it.state != State::Idle || now < it.since + Span::mins(1);
    let open = ceilings.iter().filter(|(it, _)| {
        it.scope == Scope::All || covered(&it.scope, memory, policy).into_iter().any(may_spend)
    });
    let rooms = open.filter_map(|(ceiling, gauge)| {
        let gauge = gauge.as_ref()?;
        let mut marks = [policy.settings.ceiling.warn_at.min(100), 100].into_iter();
        let room = gauge.short_of(marks.find(|&percent| !gauge.is_reached(percent))?)?;
        // Other hosts spend meanwhile, and learn of our spend only by our turns.
        let is_shared = memory.hub.shares_ceiling(&ceiling.id);
        let parts = if is_shared { 2 * memory.hub.heard().count() as u64 + 1 } else { 1 };
        Some(match room {
            Budget::Usd(usd) => Budget::Usd(usd / Decimal::from(parts)),
            Budget::Tokens(tokens) => Budget::Tokens(tokens.div_ceil(parts)),
        })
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

/// As `subject`, for a ceiling that may be on other hosts too.
pub fn subject_of(ceiling: &Ceiling, memory: &Memory, policy: &Policy) -> String {
    let hosts = if memory.hub.shares_ceiling(&ceiling.id) { " on all hosts" } else { "" };
    subject(&ceiling.scope, memory, policy) + hosts
}

/// Whom a ceiling is on, in words.
pub fn subject(scope: &Scope, memory: &Memory, policy: &Policy) -> String {
    match scope {
        Scope::All => "all sessions".into(),
        Scope::Session(key) => {
            memory.session(*key).map_or(key.to_string(), |it| it.seen.name.clone())
        }
        Scope::Account(dir) => format!("the account {}", dir.display()),
        Scope::Fleet { fleet, swarm: None } => format!("the fleet {fleet}"),
        Scope::Fleet { swarm: Some(swarm), .. } => format!("the swarm {swarm}"),
        Scope::Brain(name) => format!("the brain {name}"),
        Scope::Rule(index) => format!("the sessions of {}", policy.rule_label(*index)),
    }
}
