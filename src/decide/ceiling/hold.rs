//! Holds the sessions that a reached ceiling covers, and lets them go again.

use std::collections::BTreeSet;

use itertools::Itertools;
use jiff::Timestamp;

use super::scope::{covered, subject_of};
use crate::decide::pass::Pass;
use crate::model::{
    Breach, Ceiling, CeilingId, Ceilings, Event, Gauge, Gauged, Hold, Lift, Memory, NeedKind,
    Scope, Session, SessionKey, State,
};

const AFTER_DEADLINE: &str = "To carry on, type a new prompt into a session. To let automatic retries and loops go on too, run `fleet-atc resume`.";

/// Returns a hold for each ceiling that is reached, budgets first. Those of fleets are not imposed here.
pub fn update(pass: &mut Pass, memory: &mut Memory, ceilings: &[Gauged]) -> Vec<Hold> {
    let is_counting = pass.observation.counting;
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
        hold.at = memory.ceilings.breaches.entry(hold.ceiling.clone()).or_insert_with(breach).at;
        if !hold.scope.is_fleet() {
            impose(pass, memory, hold);
        }
    }
    let Memory { sessions, ceilings: Ceilings { breaches, .. }, .. } = memory;
    for hold in sessions.awake().filter(|it| it.may_go_on()).filter_map(Session::hold) {
        if binding.insert(&hold.ceiling) && !breaches.contains_key(&hold.ceiling) {
            breaches.insert(hold.ceiling.clone(), Breach { at: hold.at, ..Breach::default() });
        }
    }
    breaches.retain(|id, _| binding.contains(id));
    reached
}

fn of_budget(pass: &Pass, memory: &Memory, ceiling: &Ceiling, gauge: &Gauge) -> Hold {
    let subject = subject_of(ceiling, memory, pass.policy);
    let period = if ceiling.is_daily() { "daily " } else { "" };
    let (budget, used) = (&gauge.budget, gauge.used());
    let reason = match gauge.spent < budget.value {
        true => format!(
            "All that can be spent here of the budget of {budget} for {subject} is used up ({used} spent). The rest is set aside for {}, out of reach.",
            memory.hub.unheard().join(", ")
        ),
        false => format!("The {period}budget of {budget} for {subject} is used up ({used} spent)."),
    };
    let (key, target) = match &ceiling.scope {
        Scope::Session(key) => {
            ("`budget.session` (or its rule's `session_budget`)", format!(" {key}"))
        }
        Scope::Account(dir) => {
            let dir = dir.to_string_lossy();
            ("", format!(" --account {}", shlex::try_quote(&dir).unwrap_or_default()))
        }
        Scope::Rule(_) => ("its rule's `budget`", String::new()),
        Scope::Brain(_) => ("`brain.budget`", String::new()),
        Scope::All | Scope::Fleet { .. } => ("`budget.day`", String::new()),
    };
    let how = match ceiling.is_daily() {
        true => format!(" before midnight, raise {key} in the policy and reload that"),
        false => format!(", run `fleet-atc limit{target} --clear` or give it a new --budget"),
    };
    let others = match memory.hub.shares_ceiling(&ceiling.id) {
        true => "The other hosts stop their sessions too; only this one's are named here. ",
        false => "",
    };
    let remedy = format!("{others}To carry on{how}; then type a new prompt into each session.");
    new(pass, ceiling, NeedKind::Budget, reason, remedy)
}

fn of_deadline(pass: &Pass, memory: &Memory, ceiling: &Ceiling, deadline: Timestamp) -> Hold {
    let subject = subject_of(ceiling, memory, pass.policy);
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
fn release(pass: &mut Pass, memory: &mut Memory, binding: &BTreeSet<&CeilingId>) {
    let verdict = |session: &Session| {
        let hold = session.hold()?;
        let why = match hold.lasts_from {
            _ if session.ignored => Lift::Ignored,
            Some(deadline) if person_at(memory, session) > Some(deadline) => Lift::TakenUp,
            None if hold.ceiling.is_reserve() => return None,
            None if !binding.contains(&hold.ceiling) => Lift::NotBinding,
            _ => return None,
        };
        Some((session.key, why))
    };
    let lifted: Vec<_> = memory.sessions.awake().filter_map(verdict).collect();
    for (key, why) in lifted {
        memory.sessions.change(key, |session| lift(pass, session, why));
    }
}

pub fn lift(pass: &mut Pass, session: &mut Session, why: Lift) {
    if session.stop.as_deref_mut().and_then(|stop| stop.hold.take()).is_some() {
        pass.log(Some(session), Event::Lifted(why));
    }
}

/// When a person last set it, or its owner, to work.
pub fn person_at(memory: &Memory, session: &Session) -> Option<Timestamp> {
    memory.owners(session).chain([session]).filter_map(Session::person_at).max()
}

fn impose(pass: &mut Pass, memory: &mut Memory, hold: &Hold) {
    // What a person has begun since a deadline is their own work, and is left alone.
    let is_afresh = |session: &Session| {
        let began_at = session.runs.as_deref().map_or(session.seen.attached_at, |runs| runs.since);
        hold.lasts_from.is_some_and(|at| began_at > at || person_at(memory, session) > Some(at))
    };
    let covered = covered(&hold.scope, memory, pass.policy).into_iter();
    let keys: Vec<SessionKey> =
        covered.filter(|it| !it.ignored && !is_afresh(it)).map(|it| it.key).collect();
    for key in keys {
        let Some(session) = memory.sessions.get_mut(&key) else { continue };
        let may_go_on = session.may_go_on() || !session.owned.is_empty();
        match session.stop.as_deref_mut().and_then(|stop| stop.hold.as_mut()) {
            Some(held) if held.ceiling == hold.ceiling && hold.lasts_from.is_some() => {
                (held.lasts_from, held.remedy) = (hold.lasts_from, hold.remedy.clone());
            }
            // The figure goes on rising until every turn has stopped.
            Some(held) if held.ceiling == hold.ceiling => held.reason.clone_from(&hold.reason),
            // A reserve would let it go at the reset, and its own prompts run on.
            Some(held) if held.ceiling.is_reserve() && may_go_on => put(pass, session, hold),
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
    pass.log(Some(session), Event::Held(&hold));
    session.stop.get_or_insert_default().hold = Some(hold);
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
    let heirs: Vec<_> = memory.sessions.awake().filter_map(heir).collect();
    for (key, hold) in heirs {
        memory.sessions.change(key, |session| put(pass, session, &hold));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn a_count_that_is_not_complete_lifts_no_hold() {
        let (policy, mut memory) = (policy("budget.day = '10 tokens'"), memory([WORKING]));
        let ceiling = super::super::scope::in_force(&memory, &policy, at(0)).remove(0);
        for (tokens, is_counting, is_held) in [(10, true, true), (0, true, true), (0, false, false)]
        {
            let gauge = Gauge::new(Budget::Tokens(10), Spend { tokens, ..Spend::default() });
            let ceilings = [(ceiling.clone(), Some(gauge))];
            let observation = &Observation { counting: is_counting, ..Observation::default() };
            update(&mut Pass { observation, ..Pass::new(&policy, at(0)) }, &mut memory, &ceilings);
            assert_eq!(first(&mut memory).is_held(), is_held);
        }
    }
}
