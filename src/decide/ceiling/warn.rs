//! Tells the person and the working agents that a ceiling is near.

use std::collections::BTreeSet;

use super::scope::{covered, subject_of};
use super::shared;
use crate::decide::pass::{Pass, notice_once};
use crate::decide::send::mailbox;
use crate::model::{
    Ceiling, CeilingId, Event, Gauge, Gauged, Memory, NeedKind, Purpose, Scope, Session,
    SessionKey, Span, State, Warned,
};

pub fn update(pass: &mut Pass, memory: &mut Memory, ceilings: &[Gauged]) {
    for (ceiling, gauge) in ceilings {
        of_deadline(pass, memory, ceiling);
        let warn_at = pass.policy.settings.ceiling.warn_at;
        let near = gauge.as_ref().filter(|it| it.is_reached(warn_at) && !it.is_reached(100));
        if let Some(gauge) = near.filter(|_| pass.now < ceiling.ends) {
            of_budget(pass, memory, ceiling, gauge);
        }
    }
    let ids: BTreeSet<&CeilingId> = ceilings.iter().map(|(ceiling, _)| &ceiling.id).collect();
    memory.ceilings.warned.retain(|id, _| ids.contains(id) || id.is_open_reserve(&memory.quotas));
}

fn of_deadline(pass: &mut Pass, memory: &mut Memory, ceiling: &Ceiling) {
    let Some(deadline) = ceiling.deadline.filter(|&at| pass.now < at) else { return };
    let lead =
        pass.policy.settings.ceiling.wrap_up.min(Span::between(ceiling.since, deadline).times(0.5));
    if lead > Span::ZERO && pass.reached(deadline - lead) {
        let text = format!(
            "You will be stopped at {}. Finish the step that you are on, save your work, and note what is left to do.",
            pass.clock(deadline)
        );
        ask_to_wrap_up(pass, memory, &ceiling.id, &ceiling.scope, NeedKind::Deadline, &text);
    }
}

fn of_budget(pass: &mut Pass, memory: &mut Memory, ceiling: &Ceiling, gauge: &Gauge) {
    let used = format!("{} of the budget of {}", gauge.used(), gauge.budget);
    // A fleet's ceiling never ends, and is of no concern once its members have.
    let matters = !ceiling.scope.is_fleet()
        || covered(&ceiling.scope, memory, pass.policy).iter().any(|it| it.is_live());
    if matters
        && memory.ceilings.warned.entry(ceiling.id.clone()).or_default().insert(Warned::Person)
    {
        let subject = subject_of(ceiling, memory, pass.policy);
        let text =
            format!("{used} for {subject} is spent. Work will be stopped when it is used up.");
        let topic = shared::topic(memory, &ceiling.id, "near");
        notice_once(pass, memory, text, topic);
    }
    let text = format!(
        "{used} is spent, and you will be stopped when it is used up. Save your work at the next good point, and carry on if there is more to do."
    );
    ask_to_wrap_up(pass, memory, &ceiling.id, &ceiling.scope, NeedKind::Budget, &text);
}

/// Once for each session that is working; one that starts later is told then.
pub fn ask_to_wrap_up(
    pass: &mut Pass,
    memory: &mut Memory,
    id: &CeilingId,
    scope: &Scope,
    about: NeedKind,
    text: &str,
) {
    let can_hear = |it: &&Session| {
        let is_deaf = it.seen.is_one_shot() || it.seen.details.queues_text;
        let is_spared = it.is_held() || memory.is_paused(it);
        it.is_supervised() && it.state == State::Working && !is_deaf && !is_spared
    };
    let working = covered(scope, memory, pass.policy).into_iter().filter(can_hear);
    let keys: Vec<SessionKey> = working.map(|session| session.key).collect();
    for key in keys {
        let told = memory.ceilings.warned.entry(id.clone()).or_default();
        if told.insert(Warned::Session(key, about)) {
            pass.log(memory.session(key), Event::WrapUp(about));
            mailbox::queue(pass, memory, key, format!("[fleet-atc] {text}"), Purpose::WrapUp);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::testing::*;

    #[test]
    fn the_person_and_each_working_agent_are_told_once() {
        let (policy, mut memory) = (policy("budget.day = '10 tokens'"), memory([WORKING, IDLE]));
        let ceiling = super::super::scope::in_force(&memory, &policy, at(0)).remove(0);
        for (tokens, told) in [(7, 0), (8, 1), (9, 1)] {
            let gauge = Gauge::new(Budget::Tokens(10), Spend { tokens, ..Spend::default() });
            update(&mut Pass::new(&policy, at(0)), &mut memory, &[(ceiling.clone(), Some(gauge))]);
            assert_eq!((memory.notify.notices.len(), memory.mailbox.len()), (told, told));
        }
    }
}
