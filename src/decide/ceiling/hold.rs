//! Holds the sessions that a reached ceiling covers, and lets them go again.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{covered, subject};
use crate::decide::Pass;
use crate::model::{
    Breach, Ceiling, Gauge, Hold, Memory, NeedKind, Scope, Session, SessionKey, State, Stop,
};

const AFTER_DEADLINE: &str = "To carry on, prompt or resume each session yourself; `fleet-atc resume` lets retries and loops go on.";

/// Returns a hold for each ceiling that is reached, budgets first. Those of fleets are not imposed here.
pub fn update(
    pass: &mut Pass,
    memory: &mut Memory,
    ceilings: &[(Ceiling, Option<Gauge>)],
    is_counting: bool,
) -> Vec<Hold> {
    let (mut reached, mut binding) = (Vec::new(), BTreeSet::new());
    for (ceiling, gauge) in ceilings {
        let is_running = !pass.reached(ceiling.ends);
        let used_up = gauge.as_ref().filter(|gauge| is_running && gauge.is_reached(100));
        // A count that is not complete can impose a hold, and cannot lift one.
        let is_unsure =
            is_running && (is_counting || (ceiling.budget.is_some() && gauge.is_none()));
        if let Some(deadline) = ceiling.deadline.filter(|&deadline| pass.reached(deadline)) {
            reached.push(of_deadline(pass, memory, ceiling, deadline));
            binding.insert(&ceiling.id);
        }
        reached.extend(used_up.map(|gauge| of_budget(pass, memory, ceiling, gauge)));
        binding.extend((used_up.is_some() || is_unsure).then_some(&ceiling.id));
    }
    reached.sort_by_key(|hold| hold.kind != NeedKind::Budget);
    // Holds are lifted before others are imposed, so that no send slips in between two budgets.
    release(pass, memory, &binding);
    for hold in &mut reached {
        let breach = || Breach { at: hold.lasts_from.unwrap_or(pass.now), ..Breach::default() };
        hold.at = memory.fleet.breaches.entry(hold.ceiling.clone()).or_insert_with(breach).at;
        if !hold.scope.is_fleet() {
            impose(pass, memory, hold);
        }
    }
    let Memory { sessions, fleet, .. } = memory;
    for hold in sessions.values().filter(|it| it.may_go_on()).filter_map(Session::hold) {
        if binding.insert(&hold.ceiling) && !fleet.breaches.contains_key(&hold.ceiling) {
            fleet
                .breaches
                .insert(hold.ceiling.clone(), Breach { at: hold.at, ..Breach::default() });
        }
    }
    fleet.breaches.retain(|id, _| binding.contains(id));
    reached
}

fn of_budget(pass: &Pass, memory: &Memory, ceiling: &Ceiling, gauge: &Gauge) -> Hold {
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
    new(pass, ceiling, NeedKind::Budget, reason, remedy)
}

fn of_deadline(pass: &Pass, memory: &Memory, ceiling: &Ceiling, deadline: Timestamp) -> Hold {
    let subject = subject(&ceiling.scope, memory, pass.policy);
    let reason = format!("The deadline of {} for {subject} has passed.", pass.clock(deadline));
    Hold {
        // A fleet's deadline stays in force until it is capped again.
        lasts_from: Some(deadline).filter(|_| !ceiling.scope.is_fleet()),
        ..new(pass, ceiling, NeedKind::Deadline, reason, AFTER_DEADLINE.into())
    }
}

fn new(pass: &Pass, ceiling: &Ceiling, kind: NeedKind, reason: String, remedy: String) -> Hold {
    let (ceiling, scope) = (ceiling.id.clone(), ceiling.scope.clone());
    Hold { ceiling, scope, kind, reason, remedy, at: pass.now, lasts_from: None, affected: false }
}

/// `binding` has the ids of the ceilings that still hold their sessions.
fn release(pass: &mut Pass, memory: &mut Memory, binding: &BTreeSet<&String>) {
    let verdict = |session: &Session| {
        let hold = session.hold()?;
        let why = match hold.lasts_from {
            _ if session.ignored => "a rule ignores it",
            Some(deadline) if person_at(memory, session) > Some(deadline) => {
                "a person has taken it up again"
            }
            None if !binding.contains(&hold.ceiling) => "its ceiling no longer binds it",
            _ => return None,
        };
        Some((session.key, why))
    };
    let lifted: Vec<_> = memory.sessions.values().filter_map(verdict).collect();
    for (key, why) in lifted {
        memory.sessions.entry(key).and_modify(|session| lift(pass, session, why));
    }
}

pub fn lift(pass: &mut Pass, session: &mut Session, why: &str) {
    if session.stop.as_mut().and_then(|stop| stop.hold.take()).is_some() {
        pass.log(Some(session), "lifted", why);
    }
}

/// When a person last set it, or its owner, to work.
pub fn person_at(memory: &Memory, session: &Session) -> Option<Timestamp> {
    memory.owners(session).chain([session]).filter_map(Session::person_at).max()
}

fn impose(pass: &mut Pass, memory: &mut Memory, hold: &Hold) {
    // What a person has begun since a deadline is their own work, and is left alone.
    let is_afresh = |session: &Session| {
        let began_at = session.runs.as_ref().map_or(session.seen.attached_at, |runs| runs.since);
        hold.lasts_from.is_some_and(|at| began_at > at || person_at(memory, session) > Some(at))
    };
    let covered = covered(&hold.scope, memory, pass.policy).into_iter();
    let keys: Vec<SessionKey> =
        covered.filter(|it| !it.ignored && !is_afresh(it)).map(|it| it.key).collect();
    for key in keys {
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        let may_go_on = session.may_go_on() || !session.owned.is_empty();
        match session.stop.as_mut().and_then(|stop| stop.hold.as_mut()) {
            Some(held) if held.ceiling == hold.ceiling && hold.lasts_from.is_some() => {
                (held.lasts_from, held.remedy) = (hold.lasts_from, hold.remedy.clone());
            }
            // The figure goes on rising until every turn has stopped.
            Some(held) if held.ceiling == hold.ceiling => held.reason.clone_from(&hold.reason),
            // A deadline has to outlast a budget that lapses at midnight.
            Some(held) if hold.lasts_from.is_none() || held.scope.is_fleet() => {}
            _ if may_go_on => put(pass, session, hold),
            _ => {}
        }
    }
}

/// In place of any other hold. A stop that is under way goes on.
pub fn put(pass: &mut Pass, session: &mut Session, hold: &Hold) {
    let is_at_work = !matches!(session.state, State::Idle | State::Ended | State::Lost);
    let affected = is_at_work || (session.is_loop() && session.may_go_on());
    let hold = Hold { affected, ..hold.clone() };
    pass.log(Some(session), hold.kind.into(), &hold.reason);
    match &mut session.stop {
        Some(stop) => stop.hold = Some(hold),
        None => session.stop = Some(Stop::held(hold)),
    }
}

/// What a held session goes on to start is held with it, even once its ceiling has ended.
pub fn inherit(pass: &mut Pass, memory: &mut Memory) {
    let heir = |session: &Session| {
        let is_free = session.is_held() || session.ignored || !session.may_go_on();
        // A member answers to its own place in its fleet.
        let is_passed_on = |hold: &&Hold| !hold.scope.is_fleet() || session.membership.is_none();
        let hold = memory.owners(session).find_map(Session::hold).filter(is_passed_on)?;
        let is_lifted = hold.lasts_from.is_some_and(|at| session.person_at() > Some(at));
        (!is_free && !is_lifted).then(|| (session.key, hold.clone()))
    };
    let heirs: Vec<_> = memory.sessions.values().filter_map(heir).collect();
    for (key, hold) in heirs {
        memory.sessions.entry(key).and_modify(|session| put(pass, session, &hold));
    }
}
