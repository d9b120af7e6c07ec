//! One rule for every budget and deadline: which are in force, how each stands, and which sessions
//! it holds.

use std::collections::BTreeSet;

use jiff::{Timestamp, ToSpan};

use super::{Pass, mailbox, notice};
use crate::model::{
    Budget, Ceiling, Memory, NeedKind, Purpose, Restraint, Scope, Session, SessionKey, Span, Spend,
    State, Tallies, Tally,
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
    memory.fleet.limits.iter().cloned().chain(day).chain(groups).chain(sessions).collect()
}

/// The times from which the meter has to count.
pub fn starts(memory: &Memory, policy: &Policy, now: Timestamp) -> BTreeSet<Timestamp> {
    in_force(memory, policy, now)
        .iter()
        .filter(|ceiling| ceiling.budget.is_some())
        .map(|ceiling| ceiling.since)
        .collect()
}

pub fn covers(scope: &Scope, session: &Session, policy: &Policy) -> bool {
    let seen = &session.seen;
    match scope {
        Scope::All => true,
        Scope::Session(key) => *key == session.key,
        Scope::Account(dir) => *dir == seen.account.dir,
        Scope::Rule(index) => policy.rule_matches(*index, seen.engine, &seen.cwd, Some(&seen.name)),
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
            Scope::Account(dir) => *dir == conversation.account,
            Scope::Session(key) => {
                memory.sessions.get(key).is_some_and(|session| session.has_held(conversation))
            }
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
        Scope::Rule(index) => format!("the sessions of {}", policy.rule_label(*index)),
    }
}

pub fn update(pass: &mut Pass, memory: &mut Memory, tallies: &Tallies) {
    let ceilings = in_force(memory, pass.policy, pass.now);
    let mut standing = BTreeSet::new();
    for ceiling in &ceilings {
        let over = pass.reached(ceiling.ends);
        if let Some(budget) = ceiling.budget.filter(|_| !over) {
            match spent(ceiling, memory, tallies, pass.policy) {
                Some(spend) if budget.is_reached(spend, 100) => {
                    exhaust(pass, memory, ceiling, budget, spend)
                }
                Some(spend) => {
                    if budget.is_reached(spend, pass.policy.settings.ceiling.warn_at) {
                        warn(pass, memory, ceiling, budget, spend);
                    }
                    continue;
                }
                None => {}
            }
            standing.insert(&ceiling.id);
        }
    }
    for ceiling in &ceilings {
        let Some(deadline) = ceiling.deadline else { continue };
        let lead = pass
            .policy
            .settings
            .ceiling
            .wrap_up
            .min(Span::between(ceiling.since, deadline).times(0.5));
        if pass.reached(deadline) {
            expire(pass, memory, ceiling, deadline);
        } else if lead > Span::ZERO && pass.reached(deadline - lead) {
            let text = format!(
                "You will be stopped at {}. Finish the step that you are on, save your work, and note what is left to do.",
                pass.clock(deadline)
            );
            ask_to_wrap_up(pass, memory, ceiling, "deadline", &text);
        }
    }
    let (ended, limits): (Vec<_>, _) = std::mem::take(&mut memory.fleet.limits)
        .into_iter()
        .partition(|limit| limit.ends <= pass.now);
    memory.fleet.limits = limits;
    for limit in ended {
        pass.log(
            None,
            "limit-ended",
            format!("the limit on {}", subject(&limit.scope, memory, pass.policy)),
        );
    }
    memory.fleet.warned.retain(|id, _| ceilings.iter().any(|ceiling| ceiling.id == *id));
    for session in memory.sessions.values_mut() {
        let person_at = session.person_at();
        let is_lifted = |held: &mut Restraint| match held.lasts_from {
            Some(deadline) => person_at > Some(deadline),
            None => !standing.contains(&held.ceiling),
        };
        if let Some(lifted) = session.restraint.take_if(|held| session.ignored || is_lifted(held)) {
            let why = lifted
                .lasts_from
                .map_or("its budget no longer binds it", |_| "a person has taken it up again");
            pass.log(Some(session), "released", why);
        }
    }
}

fn hold(
    pass: &mut Pass,
    session: &mut Session,
    ceiling: &Ceiling,
    kind: NeedKind,
    reason: &str,
    remedy: &str,
) {
    session.restraint = Some(Restraint {
        ceiling: ceiling.id.clone(),
        kind,
        reason: reason.to_owned(),
        remedy: remedy.to_owned(),
        at: pass.now,
        lasts_from: None,
        affected: !matches!(session.state, State::Idle | State::Ended | State::Lost),
        tries: 0,
        tried_at: None,
        rested: false,
        deferred_until: None,
        busy: false,
    });
    pass.log(Some(session), kind.into(), reason);
}

fn exhaust(pass: &mut Pass, memory: &mut Memory, ceiling: &Ceiling, budget: Budget, spend: Spend) {
    let subject = subject(&ceiling.scope, memory, pass.policy);
    let period = ceiling.key.as_ref().map_or("", |_| "daily ");
    let reason = format!(
        "The {period}budget of {budget} for {subject} is used up ({} spent).",
        budget.measure(spend)
    );
    let remedy = match (&ceiling.key, &ceiling.scope) {
        (Some(key), _) => format!(
            "To carry on before midnight, raise {key} and reload the policy; then prompt the session."
        ),
        (None, scope) => {
            let target = match scope {
                Scope::Session(key) => format!(" {key}"),
                Scope::Account(dir) => format!(" --account {}", dir.display()),
                Scope::All | Scope::Rule(_) => String::new(),
            };
            format!(
                "To carry on, run `fleet-atc limit{target} --clear` or give it a new --budget; then prompt the session."
            )
        }
    };
    let free = memory
        .sessions
        .values_mut()
        .filter(|session| session.is_supervised() && session.restraint.is_none());
    for session in free.filter(|session| covers(&ceiling.scope, session, pass.policy)) {
        hold(pass, session, ceiling, NeedKind::Budget, &reason, &remedy);
    }
}

/// What a person has begun since the deadline is their own work, and is left alone.
fn expire(pass: &mut Pass, memory: &mut Memory, ceiling: &Ceiling, deadline: Timestamp) {
    let reason = format!(
        "The deadline of {} for {} has passed.",
        pass.clock(deadline),
        subject(&ceiling.scope, memory, pass.policy)
    );
    let remedy = "To carry on, prompt the session yourself, or run `fleet-atc resume`.";
    for session in
        memory.sessions.values_mut().filter(|session| covers(&ceiling.scope, session, pass.policy))
    {
        let is_later = session.person_at() > Some(deadline) || session.seen.attached_at > deadline;
        let stopped_by_it =
            session.restraint.as_ref().is_some_and(|held| held.ceiling == ceiling.id);
        if is_later || !(stopped_by_it || session.is_supervised()) {
            continue;
        }
        if !stopped_by_it {
            hold(pass, session, ceiling, NeedKind::Deadline, &reason, remedy);
        }
        if let Some(held) = &mut session.restraint {
            (held.lasts_from, held.remedy) = (Some(deadline), remedy.to_owned());
        }
    }
}

fn warn(pass: &mut Pass, memory: &mut Memory, ceiling: &Ceiling, budget: Budget, spend: Spend) {
    let used = format!("{} of the budget of {budget}", budget.measure(spend));
    if memory.fleet.warned.entry(ceiling.id.clone()).or_default().insert("person".into()) {
        let text = format!(
            "{used} for {} is spent. Work will be stopped when it is used up.",
            subject(&ceiling.scope, memory, pass.policy)
        );
        notice(pass, memory, text);
    }
    let text = format!(
        "{used} is spent, and you will be stopped when it is used up. Save your work at the next good point, and carry on if there is more to do."
    );
    ask_to_wrap_up(pass, memory, ceiling, "budget", &text);
}

/// Once for each session that is working; one that starts later is told then.
fn ask_to_wrap_up(
    pass: &mut Pass,
    memory: &mut Memory,
    ceiling: &Ceiling,
    about: &str,
    text: &str,
) {
    let is_working = |session: &&Session| {
        session.is_supervised() && session.state == State::Working && session.restraint.is_none()
    };
    let working = memory
        .sessions
        .values()
        .filter(is_working)
        .filter(|session| covers(&ceiling.scope, session, pass.policy));
    let keys: Vec<SessionKey> =
        working.filter(|session| !memory.is_paused(session)).map(|session| session.key).collect();
    for key in keys {
        if memory
            .fleet
            .warned
            .entry(ceiling.id.clone())
            .or_default()
            .insert(format!("{about} {key}"))
        {
            pass.log(memory.sessions.get(&key), "wrap-up", format!("its {about} is near"));
            mailbox::queue(pass, memory, key, format!("[fleet-atc] {text}"), Purpose::WrapUp);
        }
    }
}
