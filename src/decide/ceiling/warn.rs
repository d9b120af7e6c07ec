//! Tells the person and the working agents that a ceiling is near.

use std::collections::HashSet;

use super::{covered, subject};
use crate::decide::{Pass, mailbox, notice};
use crate::model::{Ceiling, Gauge, Memory, Purpose, Session, SessionKey, Span, State};

pub fn update(pass: &mut Pass, memory: &mut Memory, ceilings: &[(Ceiling, Option<Gauge>)]) {
    for (ceiling, gauge) in ceilings {
        of_deadline(pass, memory, ceiling);
        let warn_at = pass.policy.settings.ceiling.warn_at;
        if let Some(gauge) =
            gauge.as_ref().filter(|it| it.is_reached(warn_at) && !it.is_reached(100))
            && pass.now < ceiling.ends
        {
            of_budget(pass, memory, ceiling, gauge);
        }
    }
    let ids: HashSet<&String> = ceilings.iter().map(|(ceiling, _)| &ceiling.id).collect();
    memory.fleet.warned.retain(|id, _| ids.contains(id));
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
        ask_to_wrap_up(pass, memory, ceiling, "deadline", &text);
    }
}

fn of_budget(pass: &mut Pass, memory: &mut Memory, ceiling: &Ceiling, gauge: &Gauge) {
    let used = format!("{} of the budget of {}", gauge.used(), gauge.budget);
    // A fleet's ceiling never ends, and is of no concern once its members have.
    let matters = !ceiling.scope.is_fleet()
        || covered(&ceiling.scope, memory, pass.policy).iter().any(|it| it.is_live());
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
    let can_hear = |it: &&Session| {
        it.is_supervised()
            && it.state == State::Working
            && !(it.is_held() || it.seen.one_shot || it.seen.tags.queues || memory.is_paused(it))
    };
    let working = covered(&ceiling.scope, memory, pass.policy).into_iter().filter(can_hear);
    let keys: Vec<SessionKey> = working.map(|session| session.key).collect();
    for key in keys {
        let told = memory.fleet.warned.entry(ceiling.id.clone()).or_default();
        if told.insert(format!("{about} {key}")) {
            pass.log(memory.sessions.get(&key), "wrap-up", format!("its {about} is near"));
            mailbox::queue(pass, memory, key, format!("[fleet-atc] {text}"), Purpose::WrapUp);
        }
    }
}
