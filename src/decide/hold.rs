//! Warns as a ceiling comes near, holds the sessions that it covers once it is reached, and lets
//! them go again.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use super::ceiling::{Spending, covered, covers, in_force, keys, subject};
use super::{Pass, mailbox, members, notice};
use crate::model::{
    Ceiling, Gauge, Memory, NeedKind, Observation, Purpose, Restraint, Scope, Session, SessionKey,
    Span, State,
};

/// Returns a restraint for each ceiling of a fleet that has been reached, since its members are
/// ended and not held.
pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation) -> Vec<Restraint> {
    let spending = Spending::new(memory, &observation.tallies, pass.policy);
    let gauged = |ceiling: Ceiling| {
        let spend = spending.under(&ceiling);
        let gauge = ceiling.budget.zip(spend).map(|(budget, spend)| Gauge::new(budget, spend));
        (ceiling, gauge)
    };
    let own = in_force(memory, pass.policy, pass.now).into_iter().map(gauged);
    let ceilings: Vec<_> = own.chain(members::ceilings(observation)).collect();
    let mut reached: Vec<Restraint> = ceilings
        .iter()
        .filter_map(|(ceiling, _)| approach_deadline(pass, memory, ceiling))
        .collect();
    let running: Vec<_> =
        ceilings.iter().filter(|(ceiling, _)| !pass.reached(ceiling.ends)).collect();

    // Holds are lifted before others are imposed, so that no send slips in between two budgets. A
    // count that is not complete can impose a hold, and cannot lift one.
    let binding = running.iter().filter(|(ceiling, gauge)| {
        ceiling.budget.is_some()
            && (observation.counting || gauge.as_ref().is_none_or(|gauge| gauge.is_reached(100)))
    });
    release(pass, memory, &binding.map(|(ceiling, _)| &ceiling.id).collect());
    for (ceiling, gauge) in running {
        match gauge {
            Some(gauge) if gauge.is_reached(100) => {
                reached.extend(exhaust(pass, memory, ceiling, gauge))
            }
            Some(gauge) if gauge.is_reached(pass.policy.settings.ceiling.warn_at) => {
                warn(pass, memory, ceiling, gauge)
            }
            _ => {}
        }
    }

    let ended: Vec<Ceiling> =
        memory.fleet.limits.extract_if(.., |limit| limit.ends <= pass.now).collect();
    for limit in ended {
        pass.log(
            None,
            "limit-ended",
            format!("the limit on {}", subject(&limit.scope, memory, pass.policy)),
        );
    }
    let ids: HashSet<&String> = ceilings.iter().map(|(ceiling, _)| &ceiling.id).collect();
    memory.fleet.warned.retain(|id, _| ids.contains(id));
    pass.out.ceilings = ceilings;
    reached
}

fn approach_deadline(pass: &mut Pass, memory: &mut Memory, ceiling: &Ceiling) -> Option<Restraint> {
    let deadline = ceiling.deadline?;
    let lead =
        pass.policy.settings.ceiling.wrap_up.min(Span::between(ceiling.since, deadline).times(0.5));
    if pass.reached(deadline) {
        return expire(pass, memory, ceiling, deadline);
    } else if lead > Span::ZERO && pass.reached(deadline - lead) {
        let text = format!(
            "You will be stopped at {}. Finish the step that you are on, save your work, and note what is left to do.",
            pass.clock(deadline)
        );
        ask_to_wrap_up(pass, memory, ceiling, "deadline", &text);
    }
    None
}

/// `binding` has the ids of the budgets that still hold their sessions.
fn release(pass: &mut Pass, memory: &mut Memory, binding: &BTreeSet<&String>) {
    for session in memory.sessions.values_mut() {
        let person_at = session.person_at();
        let is_lifted = |held: &mut Restraint| match held.lasts_from {
            Some(deadline) => person_at > Some(deadline),
            None => !held.scope.is_fleet() && !binding.contains(&held.ceiling),
        };
        if let Some(lifted) = session.restraint.take_if(|held| session.ignored || is_lifted(held)) {
            let why = lifted
                .lasts_from
                .map_or("its budget no longer binds it", |_| "a person has taken it up again");
            pass.log(Some(session), "lifted", why);
        }
    }
}

fn restraint(
    pass: &Pass,
    ceiling: &Ceiling,
    kind: NeedKind,
    reason: String,
    remedy: String,
) -> Restraint {
    Restraint {
        ceiling: ceiling.id.clone(),
        scope: ceiling.scope.clone(),
        kind,
        reason,
        remedy,
        at: pass.now,
        lasts_from: None,
        affected: false,
        tries: 0,
        tried_at: None,
        obstacle: None,
        rested: false,
        deferred_until: None,
        busy: false,
    }
}

fn hold(pass: &mut Pass, session: &mut Session, held: &Restraint) {
    let affected = !matches!(session.state, State::Idle | State::Ended | State::Lost);
    session.restraint = Some(Restraint { affected, ..held.clone() });
    pass.log(Some(session), held.kind.into(), &held.reason);
}

fn exhaust(
    pass: &mut Pass,
    memory: &mut Memory,
    ceiling: &Ceiling,
    gauge: &Gauge,
) -> Option<Restraint> {
    let subject = subject(&ceiling.scope, memory, pass.policy);
    let period = ceiling.key.as_ref().map_or("", |_| "daily ");
    let reason = format!(
        "The {period}budget of {} for {subject} is used up ({} spent).",
        gauge.budget,
        gauge.used()
    );
    let remedy = match (&ceiling.key, &ceiling.scope) {
        (Some(key), _) => format!(
            "To carry on before midnight, raise {key} in the policy and reload that; then prompt or resume each session."
        ),
        (None, scope) => {
            let target = match scope {
                Scope::Session(key) => format!(" {key}"),
                Scope::Account(dir) => format!(
                    " --account {}",
                    shlex::try_quote(&dir.to_string_lossy()).unwrap_or_default()
                ),
                Scope::All | Scope::Rule(_) | Scope::Brain(_) | Scope::Fleet { .. } => {
                    String::new()
                }
            };
            format!(
                "To carry on, run `fleet-atc limit{target} --clear` or give it a new --budget; then prompt or resume each session."
            )
        }
    };
    let imposed = restraint(pass, ceiling, NeedKind::Budget, reason, remedy);
    if ceiling.scope.is_fleet() {
        return Some(imposed);
    }
    for (_, session) in memory.sessions.range_mut(keys(&ceiling.scope)) {
        match &mut session.restraint {
            // The figure goes on rising until every turn has stopped.
            Some(held) if held.ceiling == ceiling.id => held.reason.clone_from(&imposed.reason),
            Some(_) => {}
            None => {
                if session.is_supervised() && covers(&ceiling.scope, session, pass.policy) {
                    hold(pass, session, &imposed)
                }
            }
        }
    }
    None
}

/// What a person has begun since the deadline is their own work, and is left alone.
fn expire(
    pass: &mut Pass,
    memory: &mut Memory,
    ceiling: &Ceiling,
    deadline: Timestamp,
) -> Option<Restraint> {
    let reason = format!(
        "The deadline of {} for {} has passed.",
        pass.clock(deadline),
        subject(&ceiling.scope, memory, pass.policy)
    );
    let remedy = "To carry on, prompt or resume each session yourself; `fleet-atc resume` lets retries go on.";
    let imposed = restraint(pass, ceiling, NeedKind::Deadline, reason, remedy.into());
    if ceiling.scope.is_fleet() {
        return Some(imposed);
    }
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
            hold(pass, session, &imposed);
        }
        if let Some(held) = &mut session.restraint {
            (held.lasts_from, held.remedy) = (Some(deadline), remedy.to_owned());
        }
    }
    None
}

fn warn(pass: &mut Pass, memory: &mut Memory, ceiling: &Ceiling, gauge: &Gauge) {
    let used = format!("{} of the budget of {}", gauge.used(), gauge.budget);
    // A fleet's ceiling never ends, and is of no concern once its members have.
    let is_covered =
        |session: &Session| session.is_live() && covers(&ceiling.scope, session, pass.policy);
    let matters = !ceiling.scope.is_fleet() || memory.sessions.values().any(is_covered);
    if matters && memory.fleet.warned.entry(ceiling.id.clone()).or_default().insert("person".into())
    {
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
    let working = covered(&ceiling.scope, memory, pass.policy).filter(is_working);
    let keys: Vec<SessionKey> = working
        .filter(|session| !memory.is_paused(session) && !session.seen.tags.queues)
        .map(|session| session.key)
        .collect();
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
