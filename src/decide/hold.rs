//! Warns as a ceiling comes near, holds the sessions that it covers once it is reached, and lets
//! them go again.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::ceiling::{covers, in_force, spent, subject};
use super::{Pass, mailbox, notice};
use crate::model::{
    Budget, Ceiling, Memory, NeedKind, Observation, Purpose, Restraint, Scope, Session, SessionKey,
    Span, Spend, State,
};

pub fn update(pass: &mut Pass, memory: &mut Memory, observation: &Observation) {
    let ceilings = in_force(memory, pass.policy, pass.now);
    ceilings.iter().for_each(|ceiling| approach_deadline(pass, memory, ceiling));
    let running = ceilings.iter().filter(|ceiling| !pass.reached(ceiling.ends));
    let budgets: Vec<(&Ceiling, Budget)> =
        running.filter_map(|ceiling| Some((ceiling, ceiling.budget?))).collect();
    let spends: Vec<_> = budgets
        .iter()
        .map(|(ceiling, _)| spent(ceiling, memory, &observation.tallies, pass.policy))
        .collect();
    let budgets = || budgets.iter().copied().zip(spends.iter().copied());

    // Holds are lifted before others are imposed, so that no send slips in between two budgets. A
    // count that is not complete can impose a hold, and cannot lift one.
    let binds = |budget: Budget, spend: Option<Spend>| {
        observation.counting || spend.is_none_or(|spend| budget.is_reached(spend, 100))
    };
    let binding = budgets().filter(|&((_, budget), spend)| binds(budget, spend));
    release(pass, memory, &binding.map(|((ceiling, _), _)| &ceiling.id).collect());
    for ((ceiling, budget), spend) in budgets() {
        let reached = |percent| spend.filter(|&spend| budget.is_reached(spend, percent));
        if let Some(spend) = reached(100) {
            exhaust(pass, memory, ceiling, budget, spend);
        } else if let Some(spend) = reached(pass.policy.settings.ceiling.warn_at) {
            warn(pass, memory, ceiling, budget, spend);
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
    memory.fleet.warned.retain(|id, _| ceilings.iter().any(|ceiling| ceiling.id == *id));
}

fn approach_deadline(pass: &mut Pass, memory: &mut Memory, ceiling: &Ceiling) {
    let Some(deadline) = ceiling.deadline else { return };
    let lead =
        pass.policy.settings.ceiling.wrap_up.min(Span::between(ceiling.since, deadline).times(0.5));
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

/// `binding` has the ids of the budgets that still hold their sessions.
fn release(pass: &mut Pass, memory: &mut Memory, binding: &BTreeSet<&String>) {
    for session in memory.sessions.values_mut() {
        let person_at = session.person_at();
        let is_lifted = |held: &mut Restraint| match held.lasts_from {
            Some(deadline) => person_at > Some(deadline),
            None => !binding.contains(&held.ceiling),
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
        scope: ceiling.scope.clone(),
        kind,
        reason: reason.to_owned(),
        remedy: remedy.to_owned(),
        at: pass.now,
        lasts_from: None,
        affected: !matches!(session.state, State::Idle | State::Ended | State::Lost),
        tries: 0,
        tried_at: None,
        obstacle: None,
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
            "To carry on before midnight, raise {key} and reload the policy; then prompt or resume each session."
        ),
        (None, scope) => {
            let target = match scope {
                Scope::Session(key) => format!(" {key}"),
                Scope::Account(dir) => format!(" --account {}", dir.display()),
                Scope::All | Scope::Rule(_) => String::new(),
            };
            format!(
                "To carry on, run `fleet-atc limit{target} --clear` or give it a new --budget; then prompt or resume each session."
            )
        }
    };
    // The figure goes on rising until every turn has stopped.
    let restraints = memory.sessions.values_mut().filter_map(|session| session.restraint.as_mut());
    restraints
        .filter(|held| held.ceiling == ceiling.id)
        .for_each(|held| held.reason.clone_from(&reason));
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
    let remedy = "To carry on, prompt or resume each session yourself; `fleet-atc resume` lets retries go on.";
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
